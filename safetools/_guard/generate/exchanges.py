"""The exchanges of generate, its stream, token counts and caches."""

from collections.abc import Iterable
from typing import Any

from safetools._base.fields import Json, each, edit, get, without
from safetools._guard.exchange import Exchange
from safetools._guard.generate.parts import Candidates
from safetools._guard.generate.reading import expectation, note_answer
from safetools._guard.generate.request import request_to_wire
from safetools._guard.guard import Guard
from safetools._guard.judged import JudgedExchange
from safetools._guard.rejection import notes_on_request
from safetools._guard.turns.attempts import Attempts, RetryBudget
from safetools._guard.turns.outcomes import MALFORMED_CALL
from safetools._guard.turns.transcript import Reply, SentRequest

_SDK_RECONNECTS = 3
_ABOUT_A_CALL = ("function", "_CALL", "continuation")  # in keys and in finish reasons


class _ContentsExchange(Exchange):
    """A request with `contents` and `tools`."""

    def __init__(self, guard: Guard, body: Json, model: str) -> None:
        self._model = model
        body, self._scope = request_to_wire(guard, body, model)
        super().__init__(guard, body)

    def notes(self, rejection: str) -> Iterable[str]:
        request = get(self.body, "generateContentRequest") or self.body
        return notes_on_request(rejection, request, self._scope)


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

    def __init__(self, guard: Guard, body: Json, resource: str, budget: RetryBudget) -> None:
        body, scope = request_to_wire(guard, body, resource)
        sent = SentRequest("generate", resource, body, expectation(body))
        attempts = Attempts(scope, sent, budget)
        if token := body.get("continuationToken"):
            attempts.go_on_from(token)
        super().__init__(body, attempts)

    def _begin_attempt(self) -> None:
        super()._begin_attempt()
        allowed = self._attempts.sent.expectation.allowed
        self._candidates = Candidates(self._attempts.scope, allowed, self.body)

    def restore(self, text: str) -> str:
        """The answer to a request with no functions is parsed only if it may be about a call."""
        is_plain_text = isinstance(text, str) and not any(word in text for word in _ABOUT_A_CALL)
        return text if is_plain_text and not self._attempts.is_counted else super().restore(text)

    def _note(self, reply: Reply, answer: Json) -> None:
        note_answer(reply, answer)

    def _translated(self, answer: Json) -> list[Json]:
        return [self._candidates.translate(answer)]

    def _is_harmless(self, chunk: Json) -> bool:
        """Only thoughts are. A chat would keep a signature, and send it with the good turn's."""
        parts = each(chunk, "candidates", "content", "parts")
        has_ended = any(said.finish_reason for said in self._attempts.reply.candidates.values())
        are_thoughts = all(
            part.get("thought") and not get(part, "thoughtSignature") for part in parts
        )
        return are_thoughts and not has_ended

    def end_of_stream(self) -> Iterable[Any]:
        # The SDK sends a continuation again, a few times, if its stream ends with nothing in it.
        reply = self._attempts.reply
        is_stalled = not (reply.has_parts or self._has_ended or reply.continuation)
        reply.stalls = reply.stalls + 1 if is_stalled else 0
        if 0 < reply.stalls <= _SDK_RECONNECTS:
            reply.continuation = self.body.get("continuationToken")
        return super().end_of_stream()

    def before_error(self) -> Iterable[Any]:
        """Also keeps the SDK from answering an error of the guard's with another request.

        Once it has a continuation token, the SDK takes any error for a dropped connection (see
        `Models.generate_content_stream`). A finish reason stops that.
        """
        yield from super().before_error()
        if self._has_raised and self._candidates.is_resumable:
            reason = MALFORMED_CALL if self._attempts.is_judged else "OTHER"
            yield {"candidates": [{"finishReason": reason}]}

    def notes(self, rejection: str) -> Iterable[str]:
        attempts = self._attempts
        return notes_on_request(rejection, self.body, attempts.scope, attempts.sent.model)
