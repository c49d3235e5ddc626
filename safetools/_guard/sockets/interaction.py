"""Checks and translates the events on an interaction's websocket."""

from collections.abc import Iterator
from typing import Any

from safetools._base.fields import Json, each, edit, get
from safetools._guard.guard import Guard
from safetools._guard.interactions.editing import error_step
from safetools._guard.interactions.events import Events
from safetools._guard.interactions.reading import note_event
from safetools._guard.interactions.steps import Steps, builtins_among, is_function, tools_in
from safetools._guard.scope import Scope
from safetools._guard.sockets.turns import Corrections, Incoming, SocketTurns
from safetools._guard.transcript import SentRequest
from safetools._guard.untranslated import check_untranslated


def _tools_offered_by(event: Json) -> Iterator[list[Json]]:
    for holder in (event, *each(event, "input")):
        yield from filter(None, (tools_in(holder, f) for f in ("tools", "added_tools", "result")))


class LiveInteraction:
    """The websocket of an interaction.

    Tools that are declared on it must need no rename, since any client may connect to their calls.
    The calls of an interaction that was created over HTTP are translated by its tools.
    """

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._sent: SentRequest | None = None  # set once tools are declared here
        self._turns = SocketTurns()
        self._attach({})

    def _attach(self, connect: Json) -> None:
        scope = Scope(self._guard, self._guard.memory.recall("interaction", connect.get("id")))
        self._steps = Steps(scope, connect.get("id"))
        self._events = Events(self._steps, last_event_id=connect.get("last_event_id"))

    def to_wire(self, frame: Json) -> Any:
        check_untranslated(self._guard, frame)
        return edit(frame, ("events",) if "events" in frame else (), self._event_to_wire)

    def _event_to_wire(self, event: Json) -> Any:
        if event.get("event_type") == "interaction.connect":
            self._attach(event)
        for tools in _tools_offered_by(event):
            known = self._guard.checker.check(list(filter(is_function, tools)), is_gemini=False)
            self._steps.declare(known.beside(builtins_among(tools)))
        if any(map(is_function, each(event, "tools"))):
            self._sent = SentRequest("live", str(event.get("model") or ""), event)
        if event.get("event_type") == "function_result":
            self._turns.after_result([event.get("name")])
        return self._steps.to_wire(edit(event, ("input",), self._steps.to_wire))

    def from_wire(self, frame: Any) -> Incoming:
        received = each(frame, "events") if get(frame, "events") else each(frame)
        events, results = [], []
        for event in received:
            if (corrections := self._judge(event)) and event.get("event_type") == "function_call":
                steps = [error_step(call, error) for call, error in corrections]
                results += [{"event_type": step.pop("type"), **step} for step in steps]
            else:
                self._steps.is_not_made = self._turns.is_not_made
                events += self._events.feed(event)
        restored = {"events": events} if events or not results else None
        answer = {"events": results} if results else None
        return Incoming(frame if events == received else restored, answer)

    def _judge(self, event: Json) -> Corrections:
        """Judge by the tools of this socket. An interaction made over HTTP is judged there."""
        if self._sent is None:
            return []
        if event.get("event_type") == "output.interrupted":
            self._turns.start_again()
        note_event(reply := self._turns.reply, event)
        is_over = bool(reply.first.finish_reason) or event.get("status") == "idle"
        return self._turns.after_frame(self._steps.scope, self._sent, event, is_complete=is_over)
