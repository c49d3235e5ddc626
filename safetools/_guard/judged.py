"""The exchange for a model's turn, which retries a lost one. Each API has a subclass.

A stream can be retried only while the caller has nothing but thoughts from it. So while a retry is
possible, chunks are held for as long as they could still be a leak. A call that must not run is
held until the stream ends, and is then dropped. A retry that could repeat a call is held whole.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from safetools._base.errors import TranslationError
from safetools._base.fields import Json
from safetools._guard.exchange import Exchange
from safetools._guard.turns.attempts import Attempts
from safetools._guard.turns.transcript import BegunCall, Reply


class JudgedExchange(Exchange):
    """A request for a turn. A subclass gives the layout of one API, in the first six methods."""

    reads_answers = True

    def __init__(self, body: Json, attempts: Attempts) -> None:
        super().__init__(attempts.scope.guard, body)
        self._attempts = attempts
        self._given_up: list[Json] = []  # the answer or the chunks of the loss that is retried
        self._begin_attempt()

    def _note(self, reply: Reply, answer: Json) -> None:
        """Add what a whole answer, or a chunk of a stream, says to `reply`."""
        raise NotImplementedError

    def _translated(self, answer: Json) -> list[Json]:
        """A whole answer or a chunk in original names. A chunk may become none, or several."""
        raise NotImplementedError

    def _rest(self) -> list[Json]:
        """What `_translated` still holds at the end of a stream."""
        return []

    def _withholds(self, call: BegunCall) -> bool:
        """Whether `_translated` keeps a call's arguments back until the call is closed."""
        return False

    def _is_harmless(self, chunk: Json) -> bool:
        """Whether the caller can have this chunk even if its attempt is given up."""
        return False

    def _begin_attempt(self) -> None:
        self._held: list[Json] = []
        self._waits_for_the_end: bool | None = None  # settled once the turn has a finish reason
        self._last: Any = None
        self._has_raised = self._has_shown = False

    @property
    def is_retrying(self) -> bool:
        return self._attempts.is_retrying

    def attempts(self) -> Iterator[bool]:
        yield False
        while self.is_retrying:
            self._attempts.begin_another()
            self._begin_attempt()
            yield True

    def fall_back(self) -> bool:
        if self._has_shown or not self._attempts.fall_back():
            return False
        self._begin_attempt()
        self._held = self._given_up
        return True

    def translate(self, answer: Any) -> Any:
        if not isinstance(answer, dict):
            return answer
        self._read(answer)
        try:
            (translated,) = self._translated(answer)
        except TranslationError:
            self._end_without_acting(answer)
            raise
        self._attempts.end(answer)
        return self._standing([translated])[0]

    def restore_chunk(self, chunk: Any) -> Iterable[Any]:
        if self.is_retrying:
            return ()
        if not isinstance(chunk, dict):
            return [chunk]
        reply = self._attempts.reply
        reply.is_stream = True
        if not self._waits_for_the_end:
            self._last = chunk
        self._read(chunk)
        may_go_ahead = not self._held
        try:
            self._held += self._translated(chunk)
        except Exception as error:
            self._note_error(error)
            raise
        if reply.is_final:
            return self.end_of_stream()
        if self._waits(chunk, may_go_ahead):
            return ()
        if not (self._has_shown or (may_go_ahead and self._is_harmless(chunk))):
            self._has_shown, self._attempts.can_be_resent = True, False
        # The caller may leave the stream here, so judge the turn unless its cost is yet to come.
        is_over = "error" in chunk or reply.tokens is not None
        if is_over and self._has_ended and not reply.continuation:
            self._end_without_acting(chunk)
        return self._release()

    def end_of_stream(self) -> Iterable[Any]:
        if self.is_retrying:
            return ()
        reply = self._attempts.reply
        reply.is_stream = reply.is_final = True
        try:
            self._held += self._rest()
            held = self._release()
            self._attempts.end(self._last)
        except Exception as error:
            self._note_error(error)
            raise
        held = self._standing(held)
        return () if self.is_retrying else held

    def before_error(self) -> Iterable[Any]:
        held = self._release()
        is_wrong = self._waits_for_the_end and self._attempts.reply.has_wrong_call
        return () if is_wrong or self._attempts.must_not_repeat else held

    def close(self) -> None:
        """Judge a turn that was not read to its end, if enough of it was."""
        reply = self._attempts.reply
        has_call = any(said.has_whole_call for said in reply.candidates.values())
        if (
            reply.is_final
            or reply.continuation
            or self._has_ended
            or (self._has_raised and has_call)
        ):
            self._end_without_acting(self._last)

    @property
    def _has_ended(self) -> bool:
        return self._attempts.reply.has_ended(self._attempts.sent.expectation.candidates)

    def _waits(self, chunk: Json, may_go_ahead: bool) -> bool:
        attempts, reply = self._attempts, self._attempts.reply
        if attempts.must_not_repeat:
            return True
        if not attempts.may_act:
            return False
        if self._waits_for_the_end is None and self._has_ended and not reply.continuation:
            self._waits_for_the_end = attempts.would_act()
        if not self._waits_for_the_end and reply.has_wrong_call and attempts.would_act():
            self._waits_for_the_end = True
        if self._waits_for_the_end:
            return True
        is_under_way = self._waits_for_the_end is False or "error" in chunk
        if is_under_way or self._has_shown:
            return False
        if not attempts.may_retry or (may_go_ahead and self._is_harmless(chunk)):
            return False
        open_calls = [call for call in reply.first_calls if not call.is_closed]
        return any(map(self._withholds, open_calls)) or attempts.may_be_a_leak

    def _read(self, answer: Json) -> None:
        self._note(self._attempts.reply, answer)
        if not self._attempts.is_judged:
            self._attempts.inspect_calls()

    def _standing(self, answers: list[Json]) -> list[Json]:
        """What the caller gets for an attempt that has ended, if no later one is better."""
        if not self._attempts.is_overruled:
            self._given_up = answers
        return self._given_up

    def _release(self) -> list[Json]:
        held, self._held = self._held, []
        return held

    def _end_without_acting(self, answer: Any) -> None:
        self._attempts.can_be_resent = False
        self._attempts.end(answer, may_raise=False)

    def _note_error(self, error: Exception) -> None:
        self._has_raised = True
        if isinstance(error, TranslationError):
            error.response = error.response or self._last
            self.guard.note_refusal(error)
