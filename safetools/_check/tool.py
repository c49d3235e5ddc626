"""Checks one declaration."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from safetools._declarations.declaration import Declaration, finding_at
from safetools._findings import Finding
from safetools._locks import lazy
from safetools._names import quoted
from safetools._policy import Policy, can_rename
from safetools._rename.aliases import wire_tool_name
from safetools._rename.plan import UNCHANGED, Plan
from safetools._rename.rewrite import rewrite
from safetools._rules import RULES
from safetools._rules.names import refused_properties, refused_tool_name
from safetools._rules.structure import title_annotation
from safetools._rules.table import Field
from safetools._rules.typed import needs_json_schema
from safetools._rules.wellformed import misspelling_of, stray_properties
from safetools._schema.graph import Graph
from safetools._schema.node import Node, Problem, pointer
from safetools._schema.snapshot import LimitError, snapshot
from safetools._schema.walk import kind_of

_DESCRIPTION = frozenset({"description"})


class Rename(NamedTuple):
    path: str
    name: str
    alias: str
    node: Node


@dataclass(eq=False)
class CheckedTool:
    """A declaration with its plan and its findings. The plan is sound only if none is an error."""

    declaration: Declaration
    plan: Plan
    findings: list[Finding]
    graphs: dict[str, Graph]  # by schema key

    @lazy
    def wire_fields(self) -> dict[str, Any]:
        """What replaces the declaration's fields on the wire. Empty if nothing is renamed."""
        plan = self.plan
        if plan.name == plan.original_name and plan._translator is UNCHANGED:
            return {}
        return {"name": plan.name, **{key: graph.schema for key, graph in self.graphs.items()}}

    @lazy
    def property_names(self) -> dict[str, None]:
        """The names that are declared at any depth, in order."""
        objects = (node for graph in self.graphs.values() for node in graph.objects)
        return dict.fromkeys(name for node in objects for name in node.properties)

    @property
    def graph(self) -> Graph | None:
        """The schema that the plan follows."""
        return next(reversed(self.graphs.values()), None)

    def detached(self) -> "CheckedTool":
        """This tool with only its name and schemas, and sharing nothing with the caller's."""
        given = self.declaration
        schemas = {key: snapshot(given.fields[key]) for key in self.graphs}
        own = Declaration(given.name, schemas, list(schemas), given.is_gemini)
        return CheckedTool(own, self.plan, [], self.graphs)

    def renames(self) -> Iterator[Rename]:
        for graph in self.graphs.values():
            for parent in graph.objects:
                for name, alias in parent.aliases.items():
                    if node := parent.properties.get(name):
                        yield Rename(graph.path(node), name, alias, node)


def check(declaration: Declaration, policy: Policy, *, structure: bool) -> CheckedTool:
    """Without `structure`, only names, limits and whatever hides names are checked."""
    name = declaration.name
    wire_name = wire_tool_name(name, policy)
    findings: list[Finding] = []
    if refusal := refused_tool_name(name, wire_name):
        findings.append(_about_tool(declaration, "invalid-tool-name", "name", *refusal))
    if structure:
        findings += _field_faults(declaration)

    graphs = {}
    schema, translator = None, UNCHANGED
    for key in declaration.schema_keys:
        try:
            graph = graphs[key] = Graph(declaration.fields[key], typed=declaration.is_typed(key))
        except LimitError as limit:
            hint = "split the tool, or share definitions with `$ref`"
            findings.append(
                _about_tool(declaration, "size-limit", key, f"the schema {limit}", hint)
            )
            continue
        # The structure rules come first: they speak of the schema as it was written.
        problems = [*graph.problems, *stray_properties(graph)]
        if structure:
            problems += _structure(graph, policy)
        if can_rename(policy):
            rewritten = rewrite(graph, policy)
            problems += rewritten.problems
            translator = rewritten.translator or translator
        problems += refused_properties(graph, policy)
        if problems:
            wanted = (problem for problem in problems if problem.rule not in policy.ignore)
            findings += (_about_schema(declaration, key, graph, problem) for problem in wanted)
        schema = graph.schema
    if findings:
        findings = not_ignored(findings, policy)
    return CheckedTool(declaration, Plan(wire_name, schema, name, translator), findings, graphs)


def suspects(declaration: Declaration, policy: Policy) -> list[Finding]:
    """What `policy` lets through that is known or feared to make a turn collapse."""
    return [
        _about_schema(declaration, key, graph, problem)
        for key, graph in check(declaration, policy, structure=False).graphs.items()
        for problem in (
            *refused_properties(graph, Policy()),
            *(() if graph.typed else title_annotation(graph)),
        )
    ]


def not_ignored(findings: Iterable[Finding], policy: Policy) -> list[Finding]:
    return [finding for finding in findings if finding.rule not in policy.ignore]


def _field_faults(declaration: Declaration) -> Iterator[Finding]:
    if len(keys := declaration.schema_keys) > 1:
        message = f"has a schema under both `{keys[0]}` and `{keys[1]}`"
        yield _about_tool(declaration, "both-schema-fields", keys[1], message, "keep one")
    if not isinstance(description := declaration.fields.get("description"), str | None):
        message = f"has {kind_of(description)} as its description"
        yield _about_tool(
            declaration, "malformed-schema", "description", message, "put it in quotes"
        )
    for key in declaration.fields:
        if misspelling_of(key, _DESCRIPTION, declaration.fields):
            message, hint = f"has {quoted(key)}, which is not sent", "write `description`"
            finding = _about_tool(declaration, "malformed-schema", key, message, hint)
            yield replace(finding, severity="warning")


def _structure(graph: Graph, policy: Policy) -> Iterator[Problem]:
    field = Field.JSON
    if graph.typed:
        if (problem := needs_json_schema(graph)) is None:
            field = Field.TYPED
        elif not graph.problems:
            yield problem
    for rule in RULES.values():
        if rule.check and rule.field in (field, Field.BOTH) and rule.name not in policy.ignore:
            yield from rule.check(graph)


def _about_tool(declaration: Declaration, rule: str, key: str, message: str, hint: str) -> Finding:
    name = declaration.name
    about = {"tool": name, "name": name, "message": message, "hint": hint}
    return finding_at(declaration.at(key), rule, RULES[rule].severity, **about)


def _about_schema(declaration: Declaration, key: str, graph: Graph, problem: Problem) -> Finding:
    node = problem.node
    steps = (*node.steps, *problem.at)
    path = graph.path(node)
    is_property = node.keyword == "properties"
    about: dict[str, Any] = {
        "tool": declaration.name,
        "name": (node.key if is_property else "") if problem.name is None else problem.name,
        "path": path,
        "pointer": pointer(steps),
        "message": f"{path or (quoted('') if is_property else 'the schema')} {problem.message}",
        "hint": problem.hint,
    }
    severity = problem.severity or RULES[problem.rule].severity
    return finding_at(declaration.at(key, *steps), problem.rule, severity, **about)
