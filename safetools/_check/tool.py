"""Checks one declaration: renames it, and runs the rules on the result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from safetools._base.findings import Finding
from safetools._base.locks import lazy
from safetools._base.names import is_tool_name, quoted
from safetools._base.policy import Policy, can_rename
from safetools._base.rule_table import (
    CHECKS,
    PRECAUTION,
    REQUEST_CHECKS,
    RULES,
    Backend,
    Check,
    Defect,
    Field,
    Rule,
    Subject,
    property_rule,
)
from safetools._base.turn import NameSafety
from safetools._check.placement import Destination, Move, place
from safetools._check.rename.aliases import wire_tool_name
from safetools._check.rename.renaming import Aliases, choose_aliases, wire_schema
from safetools._check.rename.translate import UNCHANGED, Plan, Translator
from safetools._check.rules.names import refused_names
from safetools._check.rules.structure import title_annotation
from safetools._check.rules.tools import ToolToSend
from safetools._schema.graph import Graph
from safetools._schema.node import Node, NodeDefect, pointer
from safetools._schema.outline import Outlines
from safetools._schema.snapshot import LimitError
from safetools._schema.typed import beyond_typed_schema
from safetools._tools.declaration import Declaration


class CheckedSchema(NamedTuple):
    """One schema of a tool: as it was written, its aliases, and as it is sent."""

    graph: Graph
    aliases: Aliases
    wire: Any


class Rename(NamedTuple):
    """One property that goes out under an alias."""

    path: str
    name: str
    alias: str
    key: str  # the declaration's key for the schema
    node: Node


@dataclass(eq=False)
class CheckedTool:
    """A declaration with its plan and its findings. The plan is sound only if none is an error."""

    declaration: Declaration
    plan: Plan
    findings: list[Finding]
    schemas: dict[str, CheckedSchema]  # by the declaration's key; more than one only by mistake
    move: Move | None = None  # of its wire schema, for the request that it was checked for

    @lazy
    def wire_fields(self) -> dict[str, Any]:
        """What replaces the declaration's fields on the wire. Empty if nothing is renamed."""
        plan = self.plan
        if plan.name == plan.original_name and plan._translator is UNCHANGED:
            return {}
        return {"name": plan.name, **{key: each.wire for key, each in self.schemas.items()}}

    @lazy
    def property_names(self) -> dict[str, None]:
        """The names that are declared at any depth, in order."""
        return {name: None for each in self.schemas.values() for name in each.graph.property_names}

    @lazy
    def aliases(self) -> set[tuple[str, str]]:
        """Each renamed property's name, with its alias."""
        return {(rename.name, rename.alias) for rename in self.renames()}

    @lazy
    def renamed_keys(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.aliases)

    @lazy
    def declared_keys(self) -> frozenset[str]:
        """The names that are declared at any depth, and their aliases."""
        return frozenset([*self.property_names, *(alias for _, alias in self.aliases)])

    @lazy
    def name_safety(self) -> NameSafety:
        """Whether it has a name that is known to do harm, and whether that goes out as it is."""
        pairs = [
            (name, aliases.get(node, {}).get(name, name))
            for graph, aliases, _ in self.schemas.values()
            for node in graph.objects
            for name in node.properties
        ]
        if not is_tool_name(self.plan.name) or any(_does_harm(wire) for _, wire in pairs):
            return "unsafe"
        is_cured = not is_tool_name(self.plan.original_name) or any(_does_harm(n) for n, _ in pairs)
        return "renamed" if is_cured else "clean"

    @property
    def graph(self) -> Graph | None:
        """The original schema that the plan follows."""
        return next((each.graph for each in reversed(self.schemas.values())), None)

    @lazy
    def is_flat(self) -> bool:
        """Whether all its properties are those of one object."""
        return not self.graph or len(self.graph.objects) < 2

    @lazy
    def outlines(self) -> Outlines | None:
        """Which keys that schema takes at each place of a call's arguments."""
        return Outlines(self.graph) if self.graph else None

    def detached(self) -> "CheckedTool":
        """This tool with only its name and schemas, and sharing nothing with the caller's."""
        given, copies = self.declaration, {k: each.graph.schema for k, each in self.schemas.items()}
        own = Declaration(given.name, copies, list(copies), given.is_gemini)
        own.checks_itself = given.checks_itself
        return CheckedTool(own, self.plan, [], self.schemas, self.move)

    def renames(self) -> Iterator[Rename]:
        for key, (graph, aliases, _) in self.schemas.items():
            for parent in graph.objects if aliases else ():
                for name, alias in aliases.get(parent, {}).items():
                    if node := parent.properties.get(name):
                        yield Rename(graph.path(node), name, alias, key, node)


def _does_harm(name: str) -> bool:
    return property_rule(name) not in (None, PRECAUTION)


def check(
    declaration: Declaration, policy: Policy, *, structure: bool, is_guarded: bool = True
) -> CheckedTool:
    """Rename one tool, and run the rules on it. Without `structure`, only those for requests.

    If it `is_guarded` on its way, a fault that a move cures is only a warning.
    """
    name = declaration.name
    schemas, past_limits = {}, {}
    findings: list[Finding] = []
    wire, translator = None, UNCHANGED
    for key in declaration.schema_keys:
        try:
            graph = Graph(declaration.fields[key], typed=declaration.is_typed(key))
            schemas[key], own_translator, defects = _check_schema(
                graph, policy, structure, is_guarded
            )
        except LimitError as limit:
            past_limits[key] = str(limit)
            continue
        wire, translator = schemas[key].wire, own_translator or translator
        for rule, defect in defects:
            findings.append(_about_schema(rule, declaration, key, graph, defect))
    tool = ToolToSend(declaration, wire_tool_name(name, policy), past_limits)
    about_tool = []
    for rule, run, _ in (CHECKS if structure else REQUEST_CHECKS)[Subject.TOOL]:
        if rule.name not in policy.ignore:
            for defect in run(tool):
                about_tool.append(rule.finding(defect))
    plan = Plan(tool.wire_name, wire, name, translator)
    return CheckedTool(declaration, plan, about_tool + findings, schemas)


def _check_schema(
    graph: Graph, policy: Policy, structure: bool, is_guarded: bool
) -> tuple[CheckedSchema, Translator | None, list[tuple[Rule, NodeDefect]]]:
    defects = []
    rules = _rules_for(graph, policy) if structure else REQUEST_CHECKS[Subject.SCHEMA]
    for rule, run, moves_on in rules:
        for defect in run(graph) if rule.name not in policy.ignore else ():
            if moves_on and is_guarded:
                where = " on Vertex" if moves_on is Backend.VERTEX else ""
                hint = f"the guard moves it to the JSON field{where}; without it, {defect.hint}"
                defect = defect._replace(hint=hint, is_warning=True)
            defects.append((rule, defect))
    aliases: Aliases = {}
    wire, translator = graph.schema, None
    if can_rename(policy) and (renaming := choose_aliases(graph, policy)):
        aliases = renaming.aliases
        unsafe = {
            (rule, each): None
            for rule, run, _ in CHECKS[Subject.RENAMING]
            for each in run(renaming)
        }
        defects += [each for each in unsafe if each[0].name not in policy.ignore]
        if not [rule for rule, each in unsafe if rule.severity == "error" and not each.is_warning]:
            wire, translator = wire_schema(renaming), Translator(renaming)
    defects += refused_names(graph, aliases, policy)
    return CheckedSchema(graph, aliases, wire), translator, defects


def _rules_for(graph: Graph, policy: Policy) -> Iterator[Check]:
    """The rules for the field that a schema is written in, and for the one that it is moved to."""
    is_json = not graph.typed or place(graph, Destination(), policy.ignore)
    is_typed = graph.typed and not graph.hides_names
    # The other rules on `parameters` make no sense for what is really JSON Schema.
    is_beyond = is_typed and beyond_typed_schema(graph)
    for each in CHECKS[Subject.SCHEMA]:
        if each.rule.field is Field.TYPED:
            if is_typed and (not is_beyond or each.rule.name == "needs-json-schema"):
                yield each
        elif is_json or each.rule.field is not Field.JSON:
            yield each


def place_tool(tool: CheckedTool, to: Destination, policy: Policy) -> list[Finding]:
    """Set a tool's `move`. Gives the findings on what cannot arrive there."""
    if len(tool.schemas) != 1:
        return []
    ((key, (graph, _, wire)),) = tool.schemas.items()
    sent = graph if wire is graph.schema else Graph(wire, typed=graph.typed)
    tool.move = place(sent, to, policy.ignore)
    if not to.is_live or (graph.typed and not place(graph, Destination(to.backend), policy.ignore)):
        return []
    found = (
        _about_schema(rule, tool.declaration, key, graph, defect)
        for rule, run, _ in CHECKS[Subject.LIVE_SCHEMA]
        for defect in run(graph)
    )
    return not_ignored(found, policy)


def suspects(tool: CheckedTool) -> list[Finding]:
    """The findings that the policy has let through, and that may make a turn lose its call."""
    found: list[Finding] = []
    for key, (graph, aliases, _) in tool.schemas.items():
        defects = list(refused_names(graph, aliases, Policy()))
        if not graph.typed:
            defects += ((RULES["title-annotation"], each) for each in title_annotation(graph))
        found += (_about_schema(rule, tool.declaration, key, graph, each) for rule, each in defects)
    return found


def forbidden_renames(tool: CheckedTool, where: str, hint: str) -> Iterator[Finding]:
    """An error for each of a tool's renames, where its calls cannot be translated back."""
    declaration, rule = tool.declaration, RULES["unsafe-rename"]
    if (name := declaration.name) != tool.plan.name:
        message = f"the tool cannot be renamed to {quoted(tool.plan.name)} {where}"
        yield rule.finding(Defect(message, hint, declaration.at("name"), name, name))
    for rename in tool.renames():
        message = f"cannot be renamed to {quoted(rename.alias)} {where}"
        defect, graph = NodeDefect(rename.node, message, hint), tool.schemas[rename.key].graph
        yield _about_schema(rule, declaration, rename.key, graph, defect)


def not_ignored(findings: Iterable[Finding], policy: Policy) -> list[Finding]:
    return [finding for finding in findings if finding.rule not in policy.ignore]


def _about_schema(
    rule: Rule, declaration: Declaration, key: str, graph: Graph, defect: NodeDefect
) -> Finding:
    node = defect.node
    steps, path = (*node.steps, *defect.at), graph.path(node)
    is_property = node.keyword == "properties"
    name = str(node.key if is_property else "") if defect.name is None else defect.name
    message = f"{path or (quoted('') if is_property else 'the schema')} {defect.message}"
    origin, place = declaration.at(key, *steps), (declaration.name, name, path, pointer(steps))
    is_warning = defect.is_warning or (defect.is_unenforced and declaration.checks_itself)
    return rule.finding(Defect(message, defect.hint, origin, *place, is_warning))
