"""The Interactions API: its requests, and the interactions and steps that come back."""

from typing import Any

from safetools._schema.snapshot import snapshot
from safetools._wire.exchange import Exchange
from safetools._wire.fields import Json, each, edit
from safetools._wire.guard import Guard, Scope
from safetools._wire.planner import on_the_wire
from safetools._wire.plans import NO_PLANS, ONLY_BUILTINS, UNSEEN
from safetools._wire.strays import check_strays

# The fields in which a step of each type holds declarations.
_DECLARING = {"system_input": ("added_tools", "removed_tools"), "tool_search_result": ("result",)}


def _is_function(tool: Json) -> bool:
    return tool.get("type") == "function" and "function" not in tool


class InteractionExchange(Exchange):
    """Creates an interaction or, given its id, gets or cancels one."""

    def __init__(self, guard: Guard, body: Json, interaction_id: str | None = None) -> None:
        self.guard = guard
        self.interaction_id = interaction_id
        self._declared = ONLY_BUILTINS if body.get("tools") else NO_PLANS
        self._translated: set[int] = set()
        body = self._plan(body, "tools")
        body = edit(body, ("input",), self._plan_step)
        check_strays(guard, body, apart_from=self._translated)

        memory = guard.memory
        earlier = memory.recall(
            "interaction", interaction_id or body.get("previous_interaction_id")
        )
        earlier = earlier.over(memory.recall("cache", body.get("cached_content")))
        if body.get("agent"):  # an agent has tools of its own
            earlier = earlier.over(UNSEEN)
        self.scope = Scope(guard, self._declared.over(earlier))
        self.body = self._translate_calls(body, to_wire=True) if guard.can_rename else body

    def _plan(self, holder: Json, field: str) -> Json:
        functions = list(filter(_is_function, each(holder, field)))
        plans = self.guard.planner.plans(functions, is_gemini=False)
        if field != "removed_tools":
            self._declared = plans.over(self._declared)
        wire = dict(zip(map(id, functions), on_the_wire(functions, plans), strict=True))
        self._translated.update(map(id, wire.values()))
        return edit(holder, (field,), lambda tool: wire.get(id(tool), tool))  # type: ignore[no-any-return]

    def _plan_step(self, step: Json) -> Json:
        for field in _DECLARING.get(str(step.get("type")), ()):
            step = self._plan(step, field)
        return step

    def concerns(self, text: str) -> bool:
        return self.guard.can_rename

    def translate(self, answer: Any) -> Any:
        return edit(answer, (), self.interaction)

    def interaction(self, interaction: Json) -> Any:
        if self.interaction_id is None and isinstance(interaction.get("id"), str):
            self.interaction_id = interaction["id"]
            self.guard.memory.remember("interaction", self.interaction_id, self.scope.plans)
        interaction = edit(interaction, ("tools",), self._original_declaration)
        return self._translate_calls(interaction, to_wire=False)

    def _translate_calls(self, holder: Json, *, to_wire: bool) -> Any:
        for field in ("input", "steps", "outputs"):
            holder = edit(holder, (field,), lambda step: self.step(step, to_wire=to_wire))
        return edit(
            holder,
            ("generation_config", "tool_choice", "allowed_tools"),
            lambda allowed: self.scope.names(allowed, "tools", to_wire=to_wire),
        )

    def step(self, step: Json, *, to_wire: bool) -> Any:
        """Translate a step, a step's delta, or an event of the websocket."""
        scope = self.scope
        match kind := step.get("type", step.get("event_type")):
            case "function_call":
                tool = scope.tool(step.get("name"), to_wire=to_wire)
                return scope.call(step, "arguments", tool, to_wire=to_wire)
            case "function_result":
                return scope.named(step, to_wire=to_wire)
            case "tool_search_call":
                return edit(
                    step,
                    ("arguments",),
                    lambda a: scope.names(a, "function_names", to_wire=to_wire),
                )
            case None:  # a turn, which holds its steps
                return edit(step, ("content",), lambda inner: self.step(inner, to_wire=to_wire))
        for field in () if to_wire else _DECLARING.get(str(kind), ()):
            step = edit(step, (field,), self._original_declaration)
        return step

    def _original_declaration(self, echo: Json) -> Json:
        tool = self.scope.tool(echo.get("name"), to_wire=False) if _is_function(echo) else None
        if tool is None or not tool.is_renamed:
            return echo
        original = {**echo, "name": tool.plan.original_name}
        if "parameters" in echo:
            for schema in tool.declaration.fields.values():
                original["parameters"] = snapshot(schema)
        return original
