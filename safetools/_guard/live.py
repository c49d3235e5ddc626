"""Checks and translates the frames of one websocket: a Live session, or a live interaction."""

import functools
import json
from collections.abc import Iterable
from typing import Any, Protocol

from safetools._base.errors import SchemaError
from safetools._base.fields import Json, each, edit, get, without
from safetools._base.rule_table import Backend
from safetools._check.placement import Destination
from safetools._guard.exchange import restored_text
from safetools._guard.generate.parts import AnswerParts, HistoryParts
from safetools._guard.generate.reading import finish_reason, note_call, note_part
from safetools._guard.generate.request import tools_to_wire, without_misplaced_media
from safetools._guard.guard import Guard
from safetools._guard.interactions.events import Events
from safetools._guard.interactions.reading import note_event
from safetools._guard.interactions.steps import Steps
from safetools._guard.known import NO_TOOLS, UNSEEN, KnownTools
from safetools._guard.scope import CallTranslator, Scope
from safetools._guard.turns.attempts import Attempts
from safetools._guard.turns.transcript import ANY_TOOL, Expectation, Reply, SentRequest
from safetools._guard.untranslated import check_untranslated


class _Protocol(Protocol):
    """What translates the frames of one websocket."""

    def to_wire(self, frame: Json) -> Any: ...

    def from_wire(self, frame: Any) -> Any: ...


class Conversation:
    """Both directions of one websocket. Its first frame says which protocol it speaks."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._protocol: _Protocol | None = None
        self.has_token = False  # an ephemeral one, in which tools may be locked

    def outgoing(self, text: str) -> str:
        frame = json.loads(text)
        if self._protocol is None:
            if "event_type" in frame or "events" in frame:
                self._protocol = _LiveInteraction(self._guard)
            else:
                self._protocol = _LiveSession(self._guard, UNSEEN if self.has_token else NO_TOOLS)
        try:
            translated = self._protocol.to_wire(frame)
        except SchemaError as error:
            self._guard.note_refusal(error)
            raise
        return text if translated is frame else json.dumps(translated)

    def incoming(self, text: str) -> str:
        if self._protocol is None:
            return text
        return restored_text(self._guard, text, self._protocol.from_wire)


class ObservedConversation(Conversation):
    """A websocket under `observe`: every frame is read, and goes on as it came."""

    def outgoing(self, text: str) -> str:
        with self._guard.logging_errors_if_observing():
            super().outgoing(text)
        return text

    def incoming(self, text: str) -> str:
        with self._guard.logging_errors_if_observing():
            super().incoming(text)
        return text


class _SocketTurns:
    """The turns of one websocket. A call ends a turn, since the model then waits for its result."""

    def __init__(self) -> None:
        self.start_again()

    def start_again(self) -> None:
        self.reply = Reply()
        self._has_counted_call = False
        self._has_run = frozenset[str]()

    def after_frame(
        self, scope: Scope, sent: SentRequest, frame: Any, *, is_complete: bool
    ) -> None:
        sent = sent._replace(expectation=Expectation(has_run=self._has_run))
        attempts, is_counted = Attempts(scope, sent), self._has_counted_call
        attempts.reply = self.reply
        self._has_counted_call = self.reply.first.has_whole_call
        if not (is_complete or self._has_counted_call):
            return
        if is_complete:
            self.start_again()
        if not is_counted or attempts.verdict().kind.is_lost:
            attempts.end(frame)

    def after_result(self, names: Iterable[object]) -> None:
        has_run = self._has_run.union(str(name or ANY_TOOL) for name in names)
        if self._has_counted_call:
            self.start_again()
        self._has_run = has_run


class _LiveSession:
    """A session of the Live API."""

    def __init__(self, guard: Guard, offered: KnownTools) -> None:
        self._guard = guard
        self._offered = offered
        self._earlier = NO_TOOLS  # a call to a tool that was replaced may be under way
        self._sent = SentRequest("live", "", None)
        self._turns = _SocketTurns()

    def _translator(self) -> CallTranslator:
        """The translator for one frame. Each gets its own, since the toolbox may change."""
        return CallTranslator(Scope(self._guard, self._offered, self._earlier))

    def to_wire(self, frame: Json) -> Any:
        guard = self._guard
        offered, earlier = self._offered, self._earlier

        def declare(holder: Json) -> Json:
            nonlocal offered, earlier
            check_untranslated(guard, without(holder, "tools"))
            backend = Backend.of(str(holder.get("model", self._sent.resource)))
            holder, declared = tools_to_wire(guard, holder, Destination(backend, is_live=True))
            if setup:
                offered = declared.over(offered)
            else:
                offered, earlier = declared.beside(offered.others), offered.over(earlier)
            return holder

        if setup := get(frame, "setup"):
            handle = get(setup, "sessionResumption", "handle")
            offered = guard.memory.recall("live", handle).over(offered)
        check_untranslated(guard, without(frame, "setup", "contextUpdate", "toolResponse"))
        frame = edit(frame, ("setup",), declare)
        frame = edit(frame, ("contextUpdate", "tools"), declare)
        if guard.keeps_history:
            history = HistoryParts(Scope(guard, offered, earlier))
            frame = edit(frame, ("clientContent", "turns"), history.content)
            frame = edit(frame, ("toolResponse", "functionResponses"), history.result)
        self._offered, self._earlier = offered, earlier
        place = functools.partial(without_misplaced_media, model=self._sent.model)
        frame = edit(frame, ("toolResponse", "functionResponses"), place)
        if results := each(frame, "toolResponse", "functionResponses"):
            self._turns.after_result(result.get("name") for result in results)
        if setup:
            self._sent = SentRequest("live", str(get(setup, "model")), frame)
        return frame

    def from_wire(self, frame: Any) -> Any:
        handle = get(frame, "sessionResumptionUpdate", "newHandle")
        self._guard.memory.remember("live", handle, self._offered)
        translator = self._translator()
        self._judge(frame, translator.scope)
        parts = AnswerParts(translator)
        translated = edit(frame, ("toolCall", "functionCalls"), parts.call)
        return edit(translated, ("serverContent", "modelTurn", "parts"), parts.part)

    def _judge(self, frame: Any, scope: Scope) -> None:
        content, reply = get(frame, "serverContent"), self._turns.reply
        reply.note_usage(None, get(frame, "usageMetadata", "totalTokenCount"))
        for call in each(frame, "toolCall", "functionCalls"):
            note_call(reply.first, call)
        for part in each(content, "modelTurn", "parts"):
            note_part(reply.first, part)
        if get(content, "outputTranscription", "text"):
            reply.first.has_media = True
        reason = reply.first.finish_reason = finish_reason(get(content, "turnCompleteReason"))
        if get(content, "interrupted") and not reason:  # it had no time to make its call
            self._turns.start_again()
        else:
            goes_on = get(content, "interactionStatus") == "IN_PROGRESS"
            is_idle = get(content, "interactionStatus") == "IDLE"
            is_complete = bool(reason or is_idle or (get(content, "turnComplete") and not goes_on))
            self._turns.after_frame(scope, self._sent, frame, is_complete=is_complete)


class _LiveInteraction:
    """The websocket of an interaction.

    Tools that are declared on it must need no rename, since any client may connect to their calls.
    The calls of an interaction that was created over HTTP are translated by its tools.
    """

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._sent: SentRequest | None = None  # set once tools are declared here
        self._turns = _SocketTurns()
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
        if functions := [tool for tool in each(event, "tools") if tool.get("type") == "function"]:
            self._steps.declare(self._guard.checker.check(functions, is_gemini=False))
            self._sent = SentRequest("live", str(event.get("model") or ""), event)
        if event.get("event_type") == "function_result":
            self._turns.after_result([event.get("name")])
        if not self._guard.keeps_history:
            return event
        return self._steps.to_wire(edit(event, ("input",), self._steps.to_wire))

    def from_wire(self, frame: Any) -> Any:
        received = each(frame, "events") if get(frame, "events") else each(frame)
        for event in received:
            self._judge(event)
        events = [translated for event in received for translated in self._events.feed(event)]
        return frame if events == received else {"events": events}

    def _judge(self, event: Json) -> None:
        """Judge by the tools of this socket. An interaction made over HTTP is judged there."""
        if self._sent is None:
            return
        if event.get("event_type") == "output.interrupted":
            self._turns.start_again()
        note_event(reply := self._turns.reply, event)
        is_complete = bool(reply.first.finish_reason) or event.get("status") == "idle"
        self._turns.after_frame(self._steps.scope, self._sent, event, is_complete=is_complete)
