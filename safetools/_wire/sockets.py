"""The frames of one websocket: a Live session, or a live interaction."""

import json
from typing import Any

from safetools._wire.collapse import MALFORMED, report
from safetools._wire.contents import Calls, plan_tools
from safetools._wire.events import Events
from safetools._wire.exchange import Exchange
from safetools._wire.fields import Json, each, edit, get, without
from safetools._wire.guard import Guard, Scope
from safetools._wire.interactions import InteractionExchange
from safetools._wire.plans import NO_PLANS
from safetools._wire.strays import check_strays


class Conversation:
    """The first frame says which of the two protocols this is."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._protocol: _Live | _LiveInteraction | None = None

    def outgoing(self, text: str) -> str:
        if text.startswith('{"realtime_input"'):  # audio and video, many times a second
            return text
        frame = json.loads(text)
        if self._protocol is None:
            is_interaction = "event_type" in frame or "events" in frame
            self._protocol = (_LiveInteraction if is_interaction else _Live)(self._guard)
        translated = self._protocol.send(frame)
        return text if translated is frame else json.dumps(translated)

    def incoming(self, text: str) -> str:
        return self._protocol.restore(text) if self._protocol else text


class _Live(Exchange):
    _OF_INTEREST = (
        "toolCall",
        "functionCall",
        "tool_call",
        "function_call",
        "esumption",
        MALFORMED,
    )

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._plans = NO_PLANS
        self._model = ""

    def send(self, frame: Json) -> Any:
        guard = self._guard
        plans = self._plans

        def declare(holder: Json) -> Json:
            nonlocal plans
            check_strays(guard, without(holder, "tools"))
            holder, declared = plan_tools(guard, holder)
            plans = declared.over(plans)  # a call to a tool that was replaced may be under way
            return holder

        if setup := get(frame, "setup"):
            self._model = str(get(setup, "model")).rpartition("/")[2]
            plans = guard.memory.recall("live", get(setup, "sessionResumption", "handle"))
        check_strays(guard, without(frame, "setup", "contextUpdate", "toolResponse"))
        frame = edit(frame, ("setup",), declare)
        frame = edit(frame, ("contextUpdate", "tools"), declare)
        calls = Calls(Scope(guard, plans), to_wire=True)
        frame = edit(frame, ("clientContent", "turns", "parts"), calls.part)
        frame = edit(frame, ("toolResponse", "functionResponses"), calls.result)
        self._plans = plans
        return frame

    def concerns(self, text: str) -> bool:
        return any(word in text for word in self._OF_INTEREST)

    def translate(self, answer: Any) -> Any:
        scope = Scope(self._guard, self._plans)
        handle = get(answer, "sessionResumptionUpdate", "newHandle")
        self._guard.memory.remember("live", handle, self._plans)
        if get(answer, "serverContent", "turnCompleteReason") == MALFORMED:
            report(scope, self._model, answer)
        calls = Calls(scope, to_wire=False)
        answer = edit(answer, ("toolCall", "functionCalls"), calls.call)
        return edit(answer, ("serverContent", "modelTurn", "parts"), calls.part)


class _LiveInteraction(Exchange):
    """Tools declared on this socket must need no rename: any client may connect to their calls.

    The calls of an interaction that was created over HTTP are translated by its plans.
    """

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._attach(None)

    def _attach(self, interaction_id: str | None) -> None:
        self._exchange = InteractionExchange(self._guard, {}, interaction_id)
        self._events = Events(self._exchange)

    def send(self, frame: Json) -> Any:
        check_strays(self._guard, frame)
        return edit(frame, ("events",) if "events" in frame else (), self._send_event)

    def _send_event(self, event: Json) -> Any:
        if event.get("event_type") == "interaction.connect":
            self._attach(event.get("id"))
        exchange = self._exchange
        functions = [tool for tool in each(event, "tools") if tool.get("type") == "function"]
        if functions:
            declared = self._guard.planner.plans(functions, is_gemini=False)
            exchange.scope.plans = declared.over(exchange.scope.plans)
            self._guard.memory.remember(
                "interaction", exchange.interaction_id, exchange.scope.plans
            )
        event = edit(event, ("input",), lambda step: exchange.step(step, to_wire=True))
        return exchange.step(event, to_wire=True)

    def concerns(self, text: str) -> bool:
        return self._guard.can_rename

    def translate(self, answer: Any) -> Any:
        received = list(each(answer, "events") if get(answer, "events") else each(answer))
        events = [translated for event in received for translated in self._events.feed(event)]
        return answer if events == received else {"events": events}
