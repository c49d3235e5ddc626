"""The tools that a toolbox holds, and the check of new ones."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import pydantic
from google.genai import types

from safetools._base.errors import SchemaError, UnknownToolError, raise_errors
from safetools._base.findings import Finding, Origin
from safetools._base.locks import lazy
from safetools._base.log import log
from safetools._base.policy import Policy, unknown
from safetools._base.rule_table import RULES, Defect, Field
from safetools._check.placement import gemini_fields, only_on_interactions
from safetools._check.sets import check_set, duplicates
from safetools._check.tool import CheckedTool, not_ignored
from safetools._guard.arguments import ArgumentChecker
from safetools._guard.known import KnownTools, log_renames
from safetools._schema.snapshot import LimitError, frozen, snapshot
from safetools._toolbox.handlers import Handler, callable_handler
from safetools._tools.declaration import Declaration, ToolSet, unreadable
from safetools._tools.size import Size


class Source(NamedTuple):
    """Where a tool came from. A later addition from the same place replaces it."""

    kind: Literal["code", "file", "mcp"]
    name: Hashable = None  # a file's path; a server's name, or the `id` of its session


@dataclass(frozen=True)
class RegisteredTool:
    """A function of the toolbox or, with no `checked`, a built-in tool such as Google Search."""

    checked: CheckedTool | None
    source: Source
    origin: Origin | None
    _pickled: bytes
    written: Mapping[str, Any] = field(default_factory=dict)  # the declaration, read-only
    own_handler: Handler | None = None  # that of a callable or an MCP tool

    def sdk_object(self) -> Any:
        """A copy for the caller to keep. These bytes are our own, and load far faster than a
        deep copy is made."""
        return pickle.loads(self._pickled)

    @lazy
    def parameters(self) -> ArgumentChecker:
        assert self.checked is not None
        return ArgumentChecker(self.checked)


def register(
    tools: ToolSet,
    policy: Policy,
    source: Callable[[Origin | None], Source],
    handlers: Mapping[str, Handler],
    refuse: Callable[[list[Finding]], None],
) -> tuple[list[RegisteredTool], list[Finding]]:
    """Lint an addition. `refuse` raises on errors. Returns the tools and the warnings."""
    checked, findings = check_set(tools, policy)
    refuse([each for each in findings if each.severity == "error"])
    # These are reasons to move a schema, which the toolbox or the guard then does.
    findings = [each for each in findings if RULES[each.rule].field is not Field.TYPED]

    def function_declaration(declaration: Declaration) -> types.FunctionDeclaration:
        made = types.FunctionDeclaration.model_validate(gemini_fields(declaration, policy.ignore))
        vars(made).update(only_on_interactions(declaration.fields))  # which generate does not send
        return made

    registered = []
    unheld: list[Finding] = []
    for each in checked:
        declaration = each.declaration
        origin, name, function = declaration.origin, declaration.name, declaration.function
        log_renames(each)
        tool = RegisteredTool(
            each.detached(),
            source(origin),
            declaration.at("name"),
            _pickled(function_declaration, declaration, unheld, origin, name),
            frozen(declaration.fields),
            callable_handler(function) if function else handlers.get(name),
        )
        registered.append(tool)
    for fields, origin in tools.builtins:
        pickled = _pickled(builtin_tool, fields, unheld, origin, "")
        registered.append(RegisteredTool(None, source(origin), origin, pickled))
    raise_errors(unheld)
    return registered, findings


def builtin_tool(fields: Mapping[str, Any]) -> types.Tool:
    settings = snapshot(fields)
    if "type" in settings:  # as the Interactions API writes it
        settings = {settings.pop("type"): settings}
    # In YAML, `- google_search:` has null for its settings.
    is_bare = len(settings) == 1 and None in settings.values()
    return types.Tool.model_validate({key: {} for key in settings} if is_bare else settings)


def _pickled(
    build: Callable[[Any], types.FunctionDeclaration | types.Tool],
    written: Any,
    findings: list[Finding],
    origin: Origin | None,
    tool: str,
) -> bytes:
    try:
        return pickle.dumps(build(written))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (LimitError, RecursionError):
        cause = "it is too large or too deep"
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        cause = f"it is not plain data: {error}"
    message = f"the SDK cannot hold this tool ({cause})"
    hint = "" if tool else "if only Interactions take it, give it there, beside `toolbox.tools`"
    findings.append(unreadable(Defect(message, hint, origin, tool)))
    return b""


def register_valid(
    tools: ToolSet,
    policy: Policy,
    source: Callable[[Origin | None], Source],
    handlers: Mapping[str, Handler],
) -> tuple[list[RegisteredTool], list[Finding], list[Finding]]:
    """Split new tools into the valid and the invalid. Gives tools, warnings and errors."""
    raise_errors([*not_ignored(tools.findings, policy), *filter(None, [Size().add(tools)])])
    valid, warnings, errors = [], [], []
    for declaration in tools.declarations:
        try:
            alone = ToolSet([declaration], is_measured=True)
            added, found = register(alone, policy, source, handlers, raise_errors)
        except SchemaError as error:
            errors += error.findings
        else:
            valid += added
            warnings += found
    return valid, warnings, errors


def without_clashes(
    staying: Sequence[RegisteredTool], added: Sequence[RegisteredTool], policy: Policy
) -> tuple[list[RegisteredTool], list[Finding]]:
    """The added tools whose wire name no earlier tool has, and the findings on the others."""
    plans = [(tool.checked.plan, tool.origin) for tool in (*staying, *added) if tool.checked]
    if not (clashes := duplicates(plans, policy)):
        return list(added), []
    first = {plan.name: plan for plan, _ in reversed(plans)}
    fitting = [t for t in added if not t.checked or first[t.checked.plan.name] is t.checked.plan]
    return fitting, clashes


def log_left_out(errors: Sequence[Finding]) -> None:
    by_tool = defaultdict(list)
    for error in errors:
        by_tool[error.tool].append(f"{error.path or error.name} [{error.rule}]".strip())
    for tool, findings in by_tool.items():
        log("warning", "safetools.tool_left_out", tool=tool, findings=findings[:20])


@dataclass(frozen=True, eq=False)
class ToolboxState:
    """All the tools and handlers of a toolbox. A change replaces it whole, for other threads."""

    tools: Sequence[RegisteredTool] = ()
    # By tool name, with the source of the tool that each was written for. One outlives its tool, in
    # case a later reload brings that back.
    handlers: Mapping[str, tuple[Source, Handler]] = field(default_factory=dict)
    fallback: Callable[[Mapping[str, Any]], Handler] | None = None

    @lazy
    def functions(self) -> dict[str, RegisteredTool]:
        return {tool.checked.plan.original_name: tool for tool in self.tools if tool.checked}

    @lazy
    def known(self) -> KnownTools:
        return KnownTools(tool.checked for tool in self.tools if tool.checked)

    def named(self, name: str) -> RegisteredTool:
        if not isinstance(name, str):
            raise TypeError(f"give each tool's name as a string of its own, not {name!r}")
        if name not in self.functions:
            raise UnknownToolError(unknown("tool", name, self.functions))
        return self.functions[name]

    def handler_of(self, name: str) -> Handler | None:
        if name in self.handlers:
            return self.handlers[name][1]
        tool = self.functions[name]
        return tool.own_handler or (self.fallback(tool.written) if self.fallback else None)

    def with_handler(self, name: str, handler: Handler) -> "ToolboxState":
        return replace(self, handlers={**self.handlers, name: (self.named(name).source, handler)})

    def with_tools(
        self, added: Sequence[RegisteredTool], replaces: Callable[[Source], bool]
    ) -> "ToolboxState":
        """This state with `added` in place of the tools whose source it `replaces`.

        A handler stays with its name only if the new tool of that name is the old one again.
        """
        handlers = dict(self.handlers)
        for name, tool in ToolboxState(added).functions.items():
            if name in handlers:
                source, handler = handlers.pop(name)
                if replaces(source) or source.kind == tool.source.kind == "file":
                    handlers[name] = tool.source, handler
        staying = (tool for tool in self.tools if not replaces(tool.source))
        return replace(self, tools=[*staying, *added], handlers=handlers)

    def without(self, names: Collection[str]) -> "ToolboxState":
        gone = {id(self.named(name)) for name in names}
        return replace(
            self,
            tools=[tool for tool in self.tools if id(tool) not in gone],
            handlers={name: each for name, each in self.handlers.items() if name not in names},
        )


def log_changes(before: ToolboxState, after: ToolboxState) -> None:
    """Log the tools that a reload has dropped or changed."""
    old, new = before.functions, after.functions
    dropped = [name for name in old if name not in new]
    replaced = (name for name in old if name in new and new[name] is not old[name])
    changed = [name for name in replaced if new[name].written != old[name].written]
    if dropped or changed:
        log(
            "warning" if dropped else "info", "safetools.reloaded", dropped=dropped, changed=changed
        )
