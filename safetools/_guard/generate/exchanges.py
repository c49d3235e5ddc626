"""The exchanges of generate, its stream, token counts and caches."""

from collections.abc import Iterable
from typing import Any

from safetools._base.fields import Json, edit, get, without
from safetools._guard.exchange import Exchange
from safetools._guard.flow import Deadline, Errand, Flow, Received, finished
from safetools._guard.generate import editing
from safetools._guard.generate.parts import Candidates
from safetools._guard.generate.reading import expectation, note_answer, past_of
from safetools._guard.generate.request import request_to_wire
from safetools._guard.guard import Guard
from safetools._guard.judged import JudgedExchange
from safetools._guard.refused import mending
from safetools._guard.refused.faults import MISSING_SIGNATURE, blamed
from safetools._guard.refused.notes import notes_on_request
from safetools._guard.transcript import Reply, SentRequest
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.feedback import Feedback
from safetools._guard.turns.outcomes import MALFORMED_CALL
from safetools._guard.turns.stream import State

_SDK_RECONNECTS = 3
_ABOUT_A_CALL = ("function", "_CALL", "_SIGNATURE", "continuation")  # in keys and in finish reasons


class _ContentsExchange(Exchange):
    """A request with `contents` and `tools`."""

    def __init__(self, guard: Guard, body: Json, model: str) -> None:
        self._model = model
        body, self._scope = request_to_wire(guard, body, model)
        super().__init__(guard, body)

    def notes(self, rejection: str) -> Iterable[str]:
        request = get(self.body, "generateContentRequest") or self.body
        return notes_on_request(
            rejection, request, self._scope, blamed(request, self._model, rejection)
        )


class CountExchange(_ContentsExchange):
    """Counts tokens. The Developer API counts tools only inside `generateContentRequest`."""

    def __init__(self, guard: Guard, body: Json, model: str) -> None:
        outer = without(body, "generateContentRequest")
        super().__init__(guard, outer if len(outer) < len(body) else body, model)
        if len(outer) < len(body):
            self.body = edit({**body, **self.body}, ("generateContentRequest",), self._inner)

    def _inner(self, request: Json) -> Json:
        request, self._scope = request_to_wire(self.guard, request, self._model)
        return request


class CacheExchange(_ContentsExchange):
    """Creates a cache, and remembers its tools."""

    reads_answers = True

    def translate(self, answer: Any) -> Any:
        self.guard.memory.remember("cache", get(answer, "name"), self._scope.offered)
        return answer


class GenerateExchange(JudgedExchange):
    """Generates content, whole or as a stream."""

    _note = staticmethod(note_answer)
    _chunks_if_won = staticmethod(editing.after_attempts)
    _with_text_first = staticmethod(editing.with_text_first)

    def __init__(
        self,
        guard: Guard,
        body: Json,
        resource: str,
        deadline: Deadline,
        *,
        is_automatic: bool = False,
    ) -> None:
        body, scope = request_to_wire(guard, body, resource)
        past, expected = past_of(body, scope), expectation(body, is_automatic=is_automatic)
        first = Attempt(scope, SentRequest("generate", resource, body, expected, past))
        if token := body.get("continuationToken"):
            first.go_on_from(token)
        super().__init__(first, past, deadline)
        self._candidates = Candidates(scope, body)

    def send(self) -> Flow[Received]:
        first = self._first
        received, first.sent = yield from mending.send_mended(
            first.sent, first.scope, self._deadline
        )
        return received

    def notes(self, rejection: str) -> Iterable[str]:
        return mending.note_rejection(self._first.sent, self._first.scope, rejection)

    def _settled(self, held: list[Json], shown: State, *, may_raise: bool = True) -> Flow[Received]:
        """A turn that ends for a missing signature counts as a rejection, and is mended."""
        first = self._first
        is_rejected = first.reply.first.finish_reason == MISSING_SIGNATURE and not first.is_judged
        if is_rejected and shown is State.HOLDING_BACK:
            return self._settled_after_a_mend(held)
        return super()._settled(held, shown, may_raise=may_raise)

    def _settled_after_a_mend(self, held: list[Json]) -> Flow[Received]:
        signed = (yield from self._signed()) or Received(held)
        rest = yield from super()._settled(signed.chunks, State.HOLDING_BACK)
        return rest._replace(response=rest.response or signed.response)

    def _signed(self) -> Flow[Received | None]:
        """Send the request again, mended. If that is served, it becomes the first attempt."""
        scope, mended = self._first.scope, mending.mend(self._first.sent, MISSING_SIGNATURE)
        if not (mended.faults and mending.may_mend(scope, self._deadline)):
            return None
        received = yield Errand(mended.sent.body, self._deadline.begin_retry())
        again = self._read_retry(Attempt(scope, mended.sent), received)
        if again.reply.is_unfinished or again.reply.first.finish_reason == MISSING_SIGNATURE:
            return None
        mending.note_mend(mended, scope)
        self._first = self._taken = again
        again.last_chunk = next(reversed(received.chunks), None)
        return received

    def _with_feedback(self, lost: Attempt, feedback: Feedback) -> SentRequest:
        """The request of a retry. After silence, the faults that may have caused it are mended."""
        sent = lost.sent._replace(mends=())
        if lost.outcome.kind.name == "empty":
            mended = mending.mend(lost.sent)
            if any(each.fault.can_be_silent for each in mended.faults):
                mending.log_mends(mended)
                sent = mended.sent
        return sent._replace(body=editing.with_feedback(sent.body, feedback))

    def restore(self, text: str) -> Flow[Received | None]:
        """Restore a whole answer. With no function offered, it is parsed only if it may matter."""
        may_matter = self._first.offers_functions or not isinstance(text, str)
        if may_matter or any(word in text for word in _ABOUT_A_CALL):
            return super().restore(text)
        return finished(None)

    def _note_end(self, reply: Reply) -> None:
        # The SDK sends a continuation again, a few times, if its stream ends with nothing in it.
        is_stalled = not (reply.has_parts or reply.has_ended or reply.continuation)
        reply.stalls = reply.stalls + 1 if is_stalled else 0
        if 0 < reply.stalls <= _SDK_RECONNECTS:
            reply.continuation = self.body.get("continuationToken")

    def _translated(self, chunks: list[Json], *, is_last: bool = False) -> list[Json]:
        if is_last or self._stream.state >= State.HANDING_ON or self._first.reply.continuation:
            return [self._candidates.translate(chunk, self._taken.is_not_made) for chunk in chunks]
        return chunks  # there is nothing but text so far

    def _chunks_if_lost(self, held: list[Json], shown: State) -> list[Json]:
        """The chunks to deliver when no retry has helped.

        If the turn has a call, they are folded, or a chat would run the call and then drop the
        turn.
        """
        reply = self._first.reply
        can_be_kept = reply.is_stream and reply.calls and shown is not State.BROKEN
        return editing.folded(held) if can_be_kept else held

    def _chunks_if_failed(self, held: list[Json]) -> list[Json]:
        """Automatic calling gets no call if one is wrong, since its `KeyError` hides the error."""
        first = self._first
        would_raise = any(map(first.needs_another_name, first.wrong_calls()))
        is_hidden = would_raise and first.sent.expectation.is_automatic
        return editing.without_calls(held) if is_hidden else held

    def _with_usage(self, chunks: list[Json], usage: Json) -> list[Json]:
        *earlier, last = chunks or editing.folded([{}])
        return [*earlier, {**last, "usageMetadata": usage}]

    def _no_resuming(self) -> list[Json]:
        """A chunk with a finish reason, without which the SDK would use its continuation token."""
        reason = MALFORMED_CALL if self._first.is_lost else "OTHER"
        return [{"candidates": [{"finishReason": reason}]}] * self._candidates.is_resumable
