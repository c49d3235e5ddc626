"""Translates the steps of one interaction, to wire names and back."""

from typing import Any

from safetools._base.fields import Json, each, edit
from safetools._guard.earlier import EarlierCalls
from safetools._guard.history import CallIdentity, FunctionCall
from safetools._guard.known import NO_TOOLS, UNSEEN, KnownTools, OtherTools, builtins
from safetools._guard.memory import Memory
from safetools._guard.scope import IsNotMade, Scope, with_call, with_names
from safetools._guard.untranslated import found_tools
from safetools._schema.snapshot import snapshot
from safetools._tools.keys import is_client_search

# The fields in which a step of each type holds declarations.
DECLARING = {
    "system_input": ("added_tools", "removed_tools"),
    **dict.fromkeys(
        ("tool_search_result", "function_result", "mcp_server_tool_result"), ("result",)
    ),
}


def is_function(tool: Json) -> bool:
    """Whether a tool is one that the client runs: a function, or a tool search of its own."""
    is_search = is_client_search(tool) and "name" in tool
    return is_search or (tool.get("type") == "function" and "function" not in tool)


def tools_in(holder: Json, field: str) -> list[Json]:
    return found_tools(holder) if field == "result" else each(holder, field)


def builtins_among(tools: list[Json]) -> OtherTools:
    others = builtins(tool.get("type") for tool in tools if tool.get("type") != "function")
    return others | OtherTools(finds_tools=any(map(is_client_search, tools)))


def recall_conversation(memory: Memory, interaction_id: object) -> tuple[KnownTools, KnownTools]:
    """The tools that a conversation has had up to an interaction, and those that steps added."""
    sets = memory.recall_all("interaction", interaction_id)
    return (sets[1], sets[2]) if sets else (UNSEEN if interaction_id else NO_TOOLS, NO_TOOLS)


class Steps:
    """Translates an interaction, its steps and their deltas."""

    def __init__(
        self, scope: Scope, interaction_id: str | None, added: KnownTools = NO_TOOLS
    ) -> None:
        self._added = added
        self.scope = scope
        self.interaction_id = interaction_id
        self.is_not_made: IsNotMade = lambda key: False
        self._earlier = EarlierCalls(scope)

    def declare(self, tools: KnownTools) -> None:
        """Add tools to those that the interaction has."""
        self.scope.offered = tools.over(self.scope.offered)
        self._remember()

    def _remember(self) -> None:
        scope = self.scope
        sets = scope.offered, scope.offered.over(scope.earlier), self._added
        scope.guard.memory.remember("interaction", self.interaction_id, *sets)

    def request_to_wire(self, request: Json) -> Any:
        return self._everywhere(request, self.to_wire, self.scope.wire_name)

    def interaction_from_wire(self, interaction: Json) -> Any:
        if self.interaction_id is None and isinstance(interaction.get("id"), str):
            self.interaction_id = interaction["id"]
            self._remember()
        interaction = edit(interaction, ("tools",), self._original_declaration)
        return self._everywhere(interaction, self.from_wire, self.scope.original_name)

    def _everywhere(self, holder: Json, step: Any, name: Any) -> Any:
        for field in ("input", "steps", "outputs"):
            holder = edit(holder, (field,), step)
        choice = ("generation_config", "tool_choice", "allowed_tools")
        return edit(holder, choice, lambda allowed: with_names(allowed, "tools", name))

    def to_wire(self, step: Json) -> Any:
        """A step, or an event of the websocket."""
        match _kind(step):
            case "function_call":
                given = FunctionCall(step.get("name"), step.get("arguments"))
                written = self._earlier.call(given, _identity(_id(step)))
                return with_call(step, "arguments", given, written)
            case "function_result":
                return self._earlier.result(step, _id(step), "result")
            case "tool_search_call":
                return _with_searched_names(step, self.scope.wire_name)
            case None:  # a turn, which holds its steps
                return edit(step, ("content",), self.to_wire)
        return step

    def from_wire(self, step: Json) -> Any:
        """A step, a step's delta, or an event of the websocket."""
        match kind := _kind(step):
            case "function_call":
                written = FunctionCall(step.get("name"), step.get("arguments"))
                given = self.call(written, _id(step))
                return with_call(step, "arguments", written, given)
            case "function_result":
                step = with_names(step, "name", self.scope.original_name)
            case "tool_search_call":
                return _with_searched_names(step, self.scope.original_name)
            case None:
                return edit(step, ("content",), self.from_wire)
        for field in DECLARING.get(str(kind), ()):
            if tools_in(step, field):
                step = edit(step, (field,), self._original_declaration)
        return step

    def call(self, written: FunctionCall, call_id: str | None) -> FunctionCall:
        is_not_made = self.is_not_made(call_key(call_id, written.name))
        return self.scope.receive(written, _identity(call_id), is_not_made=is_not_made)

    def _original_declaration(self, echo: Json) -> Json:
        tool = self.scope.called(echo.get("name")) if is_function(echo) else None
        if tool is None or not tool.wire_fields:
            return echo
        original = {**echo, "name": tool.plan.original_name}
        if "parameters" in echo:
            for schema in tool.declaration.fields.values():
                original["parameters"] = snapshot(schema)
        return original


def _kind(step: Json) -> Any:
    return step.get("type", step.get("event_type"))


def _identity(call_id: str | None) -> CallIdentity:
    return CallIdentity(call_id, context=call_id)


def call_id_of(step: Json) -> Any:
    """The id of the call that a step makes or answers, as it was written."""
    return step.get("call_id") or step.get("id")


def call_key(call_id: object, name: object) -> tuple[str, str]:
    """A call's key in `Transcript.call_at`. A stream's last event may have the call again."""
    return str(call_id or ""), str(name)


def _id(step: Json) -> str | None:
    return str(call_id) if (call_id := call_id_of(step)) else None


def _with_searched_names(step: Json, translate: Any) -> Any:
    return edit(step, ("arguments",), lambda a: with_names(a, "function_names", translate))
