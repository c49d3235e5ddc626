"""Checks and translates the frames of one websocket: a Live session, or a live interaction."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from safetools._base.errors import SchemaError, TranslationError
from safetools._base.fields import Json, each, edit, get, replace, without
from safetools._base.log import log
from safetools._base.rule_table import Backend
from safetools._check.placement import Destination
from safetools._guard.entries import ANY_TOOL
from safetools._guard.exchange import parsed
from safetools._guard.generate.editing import error_response
from safetools._guard.generate.media import without_misplaced_media
from safetools._guard.generate.parts import AnswerParts, HistoryParts
from safetools._guard.generate.reading import TOKEN_FIELDS, finish_reason, note_call, note_part
from safetools._guard.generate.request import tools_to_wire
from safetools._guard.guard import Guard
from safetools._guard.interactions.editing import error_step
from safetools._guard.interactions.events import Events
from safetools._guard.interactions.reading import note_event
from safetools._guard.interactions.steps import Steps, builtins_among, is_function, tools_in
from safetools._guard.known import NO_TOOLS, UNSEEN, KnownTools
from safetools._guard.scope import IsNotMade, Scope
from safetools._guard.transcript import BegunCall, Expectation, Reply, SentRequest
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.loss import end_unretried
from safetools._guard.turns.wrong_calls import correction
from safetools._guard.untranslated import check_untranslated

_SILENCE_IS_FINE = Expectation(may_be_silent=True)
_MOST_CORRECTIONS = 10  # in a row. Past that the application gets the call
_Corrections = list[tuple[BegunCall, str]]


class Incoming(NamedTuple):
    """What becomes of a server's frame: the caller's frame, if any, and the guard's own answer."""

    frame: Any
    answer: Any = None


class _Protocol(Protocol):
    """What translates the frames of one websocket."""

    def to_wire(self, frame: Json) -> Any: ...

    def from_wire(self, frame: Any) -> Incoming: ...


class Conversation:
    """Both directions of one websocket. Its first frame says which protocol it speaks."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._protocol: _Protocol | None = None
        self._model = ""
        self.has_token = False  # an ephemeral one, in which tools may be locked

    def outgoing(self, text: str) -> str:
        frame = json.loads(text)
        if self._protocol is None:
            self._model = str(get(frame, "setup", "model") or "")
            if "event_type" in frame or "events" in frame:
                self._protocol = _LiveInteraction(self._guard)
            else:
                self._protocol = _LiveSession(self._guard, UNSEEN if self.has_token else NO_TOOLS)
        try:
            translated = self._protocol.to_wire(frame)
        except SchemaError as error:
            self._guard.note_refusal(error, "live", self._model)
            raise
        return text if translated is frame else json.dumps(translated)

    def incoming(self, text: str) -> Incoming:
        frame: Any = text
        try:
            if self._protocol is None or not isinstance(frame := parsed(text), dict):
                return Incoming(text)
            restored, answer = self._protocol.from_wire(frame)
        except TranslationError as error:
            self._guard.note_untranslated(error, frame, "live", self._model)
            raise
        restored = text if restored is frame else restored and json.dumps(restored)
        return Incoming(restored, answer and json.dumps(answer))


class ObservedConversation(Conversation):
    """A websocket under `observe`: every frame is read, and goes on as it came."""

    def outgoing(self, text: str) -> str:
        with self._guard.logging_errors_if_observing():
            super().outgoing(text)
        return text

    def incoming(self, text: str) -> Incoming:
        with self._guard.logging_errors_if_observing():
            super().incoming(text)
        return Incoming(text)


class _SocketTurns:
    """The turns of one websocket. A call ends a turn, since the model then waits for its result."""

    def __init__(self) -> None:
        self.is_not_made: IsNotMade = lambda key: False  # of the calls in the latest frame
        self._corrections = 0  # the turns in a row whose wrong calls the guard has answered
        self.start_again()

    def start_again(self) -> None:
        self.reply = Reply()
        self._awaits_results = False
        self._has_run = frozenset[str]()

    def after_frame(
        self, scope: Scope, sent: SentRequest, frame: Any, *, is_complete: bool
    ) -> _Corrections:
        """Judge a turn that this frame ends. Gives the calls that the guard answers itself."""
        if not (is_complete or self.reply.first.has_whole_call):
            return []
        sent = sent._replace(expectation=_SILENCE_IS_FINE, has_run=self._has_run)
        attempt, guard = Attempt(scope, sent, self._corrections + 1), scope.guard
        attempt.reply, attempt.last_chunk = self.reply, frame
        self.is_not_made, verdict = attempt.is_not_made, attempt.verdict()
        most = _MOST_CORRECTIONS if guard.retry_malformed is None else guard.retries
        wrong = [c for c in self.reply.calls if attempt.must_not_run(c) and attempt.number <= most]
        # What follows a call belongs to the turn that has been counted, unless it is a bad call.
        is_news = not self._awaits_results or (verdict and verdict.kind.surely_meant_a_call)
        self._awaits_results |= len(wrong) < len(self.reply.calls)
        self.reply = Reply()
        if is_complete:
            self.start_again()
        if wrong:
            self._corrections += 1
            attempt.count(retried=True)
        elif is_news and verdict:
            self._corrections = 0
            end_unretried(attempt, may_raise=True)
        return [(call, correction(call, scope, sent.expectation)) for call in wrong]

    def after_result(self, names: Iterable[object]) -> None:
        has_run = self._has_run.union(str(name or ANY_TOOL) for name in names)
        if self._awaits_results:
            self.start_again()
        self._has_run = has_run


class _LiveSession:
    """A session of the Live API."""

    def __init__(self, guard: Guard, offered: KnownTools) -> None:
        self._guard = guard
        self._offered = offered
        self._earlier = NO_TOOLS  # a call to a tool that was replaced may be under way
        self._sent = SentRequest("live", "", None)
        self._names: dict[str, Any] = {}  # of this session's calls as the model wrote them, by id
        self._turns = _SocketTurns()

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
        self._offered, self._earlier = offered, earlier
        history = HistoryParts(scope := Scope(guard, offered, earlier))
        frame = edit(frame, ("clientContent", "turns"), history.content)
        frame = edit(frame, ("toolResponse", "functionResponses"), history.result)

        def place(result: Json) -> Json:
            tool = scope.name_to_show(result.get("name"))
            return without_misplaced_media(self._named(result, scope), self._sent.resource, tool)

        self._note_calls(each(frame, "clientContent", "turns", "parts", "functionCall"))
        frame = edit(frame, ("toolResponse", "functionResponses"), place)
        if results := each(frame, "toolResponse", "functionResponses"):
            self._turns.after_result(result.get("name") for result in results)
        if setup:
            self._sent = SentRequest("live", str(get(setup, "model")), frame)
        return frame

    def _note_calls(self, calls: list[Json]) -> None:
        self._names |= {str(call["id"]): call.get("name") for call in calls if call.get("id")}

    def _named(self, result: Json, scope: Scope) -> Json:
        """A result with its call's name. Gemini fails or is silent after one that fits no call.

        See https://github.com/roomkit-live/roomkit/pull/42 and
        https://github.com/pipecat-ai/pipecat/pull/5497.
        """
        call_id, name = result.get("id"), result.get("name")
        if call_id and str(call_id) not in self._names:
            tool = scope.name_to_show(name) if name else None
            log("warning", "safetools.stray_result", model=self._sent.model, tool=tool)
        elif call_id and not name:
            return {**result, "name": self._names[str(call_id)]}
        return result

    def from_wire(self, frame: Any) -> Incoming:
        self._note_calls(each(frame, "toolCall", "functionCalls"))
        self._note_calls(each(frame, "serverContent", "modelTurn", "parts", "functionCall"))
        handle = get(frame, "sessionResumptionUpdate", "newHandle")
        self._guard.memory.remember("live", handle, self._offered)
        scope = Scope(self._guard, self._offered, self._earlier)  # anew, as the toolbox may change
        answer = None
        if corrections := self._judge(frame, scope):
            responses = [error_response(call, error) for call, error in corrections]
            answer = {"tool_response": {"functionResponses": responses}}
            frame = _without_calls(frame, {id(p) for call, _ in corrections for p in call.pieces})
        parts = AnswerParts(scope)
        parts.is_not_made = self._turns.is_not_made
        frame = edit(frame, ("toolCall", "functionCalls"), parts.call)
        return Incoming(edit(frame, ("serverContent", "modelTurn", "parts"), parts.part), answer)

    def _judge(self, frame: Any, scope: Scope) -> _Corrections:
        content, reply = get(frame, "serverContent"), self._turns.reply
        reply.note_usage(None, get(frame, "usageMetadata"), TOKEN_FIELDS)
        for call in each(frame, "toolCall", "functionCalls"):
            note_call(reply.first, call)
        for part in each(content, "modelTurn", "parts"):
            note_part(reply.first, part)
        if get(content, "outputTranscription", "text"):
            reply.first.has_media = True
        reason = reply.first.finish_reason = finish_reason(get(content, "turnCompleteReason"))
        if get(content, "interrupted") and not reason:  # it had no time to make its call
            self._turns.start_again()
            return []
        goes_on = get(content, "interactionStatus") == "IN_PROGRESS"
        is_idle = get(content, "interactionStatus") == "IDLE"
        is_complete = bool(reason or is_idle or (get(content, "turnComplete") and not goes_on))
        return self._turns.after_frame(scope, self._sent, frame, is_complete=is_complete)


def _without_calls(frame: Json, wrong: set[int]) -> Json | None:
    """A frame less the calls with these `id`s, or `None` if nothing is left."""

    def kept(items: Any) -> list[Json]:
        return [item for item in each(items) if id(get(item, "functionCall") or item) not in wrong]

    frame = edit(frame, ("serverContent", "modelTurn"), lambda turn: replace(turn, "parts", kept))
    frame = edit(frame, ("toolCall",), lambda call: replace(call, "functionCalls", kept))
    has_calls = get(frame, "toolCall", "functionCalls")
    return frame if has_calls else without(frame, "toolCall") or None


def _tools_offered_by(event: Json) -> Iterator[list[Json]]:
    for holder in (event, *each(event, "input")):
        yield from filter(None, (tools_in(holder, f) for f in ("tools", "added_tools", "result")))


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

    def _judge(self, event: Json) -> _Corrections:
        """Judge by the tools of this socket. An interaction made over HTTP is judged there."""
        if self._sent is None:
            return []
        if event.get("event_type") == "output.interrupted":
            self._turns.start_again()
        note_event(reply := self._turns.reply, event)
        is_over = bool(reply.first.finish_reason) or event.get("status") == "idle"
        return self._turns.after_frame(self._steps.scope, self._sent, event, is_complete=is_over)
