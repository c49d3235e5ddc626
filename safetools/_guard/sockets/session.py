"""Checks and translates the frames of a session of the Live API."""

from typing import Any

from safetools._base.fields import Json, each, edit, get, replace, without
from safetools._base.log import log
from safetools._base.rule_table import Backend
from safetools._check.placement import Destination
from safetools._guard.generate.editing import error_response
from safetools._guard.generate.media import without_misplaced_media
from safetools._guard.generate.parts import AnswerParts, HistoryParts
from safetools._guard.generate.reading import TOKEN_FIELDS, finish_reason, note_call, note_part
from safetools._guard.generate.request import tools_to_wire
from safetools._guard.guard import Guard
from safetools._guard.known import NO_TOOLS, KnownTools
from safetools._guard.scope import Scope
from safetools._guard.sockets.turns import Corrections, Incoming, SocketTurns
from safetools._guard.transcript import SentRequest
from safetools._guard.untranslated import check_untranslated


class LiveSession:
    """A session of the Live API."""

    def __init__(self, guard: Guard, offered: KnownTools) -> None:
        self._guard = guard
        self._offered = offered
        self._earlier = NO_TOOLS  # a call to a tool that was replaced may be under way
        self._sent = SentRequest("live", "", None)
        self._names: dict[str, Any] = {}  # of this session's calls as the model wrote them, by id
        self._turns = SocketTurns()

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

    def _judge(self, frame: Any, scope: Scope) -> Corrections:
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
