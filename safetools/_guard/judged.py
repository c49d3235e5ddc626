"""The exchange for a model's turn, which wins a lost one back. Each API has a subclass.

The first answer stands, whole, unless a retry can take its place. Chunks stay in wire names until
they are handed on, so no call of an attempt that is given up is translated or remembered.
"""

import functools
from collections.abc import Iterable
from typing import Any

from safetools._base.errors import TranslationError
from safetools._base.fields import Json, each
from safetools._base.turn import Api, NameSafety
from safetools._guard.exchange import Exchange
from safetools._guard.flow import Deadline, Errand, Flow, Received
from safetools._guard.transcript import Reply, SentRequest
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.feedback import Feedback, feedback_on
from safetools._guard.turns.loss import Loss, end_unretried
from safetools._guard.turns.past import Past
from safetools._guard.turns.retries import Action, Decision, backoff_for, decide
from safetools._guard.turns.stream import State, Stream

_SECONDS_TO_DELETE = 2.0
_UNITS_OF_USAGE = ("modality", "type")  # what tells the items of a list in a usage apart


class JudgedExchange(Exchange):
    """A request for a turn. A subclass gives the layout of one API, in the methods that come first.

    `past` is what has run before it, and `deadline` the time that its caller gave it.
    """

    reads_answers = True

    def __init__(self, first: Attempt, past: Past, deadline: Deadline) -> None:
        super().__init__(first.scope.guard, first.sent.body)
        self._first, self._past, self._deadline = first, past, deadline
        self._taken = first  # the attempt that the caller gets
        self._stream = Stream(first)

    def _note(self, reply: Reply, chunk: Json, /) -> State:
        """Add a whole answer, or a chunk of a stream, to `reply`.

        Returns the stream's state once this chunk is delivered.
        """
        raise NotImplementedError

    def _note_end(self, reply: Reply) -> None:
        """Add to `reply` what it means that the server has ended its stream."""

    def _translated(self, chunks: list[Json], *, is_last: bool = False) -> list[Json]:
        """The caller's next chunks in original names. `is_last` if the server sends no more."""
        raise NotImplementedError

    def _with_feedback(self, lost: Attempt, feedback: Feedback, /) -> SentRequest:
        """A request that goes on from that of `lost` with what the model is told."""
        raise NotImplementedError

    def _chunks_if_lost(self, held: list[Json], shown: State) -> list[Json]:
        """The chunks to deliver when no retry has helped."""
        return held

    def _chunks_if_failed(self, held: list[Json]) -> list[Json]:
        """The chunks to deliver before a stream's error."""
        return held

    def _chunks_if_won(self, followed: list[Attempt], retry: Attempt, /) -> list[Json]:
        """The chunks to deliver when `retry` is taken. It goes on from the `followed` attempts."""
        raise NotImplementedError

    def _with_text_first(self, answer: Json, text: str, /) -> Json:
        """A whole answer that begins with `text`."""
        raise NotImplementedError

    def _with_usage(self, chunks: list[Json], usage: Json) -> list[Json]:
        raise NotImplementedError

    def _stored_as(self, reply: Reply) -> str | None:
        """The id under which the server keeps a reply."""
        return None

    def _no_resuming(self) -> list[Json]:
        """The chunks that stop the SDK from resuming a stream after an error of the guard's."""
        raise NotImplementedError

    # What the hooks call

    @property
    def asked(self) -> tuple[Api, str, NameSafety]:
        first = self._first
        return first.sent.api, first.sent.model, first.scope.callable_tools.name_safety

    def _restored(self, answer: Json, *, may_raise: bool = True) -> Flow[Received]:
        self._note(self._first.reply, answer)
        self._first.last_chunk, self._first.reply.is_final = answer, True
        return self._settled([answer], State.HOLDING_BACK, may_raise=may_raise)

    def restore_chunk(self, chunk: Any) -> Iterable[Any]:
        if not isinstance(chunk, dict):
            return [chunk]
        first, reply = self._first, self._first.reply
        reply.is_stream = True
        if not reply.has_ended:
            first.last_chunk = chunk
        if not (released := self._stream.take(chunk, self._note(reply, chunk))):
            return ()
        # The caller may leave the stream here, so judge the turn unless its cost is yet to come.
        if reply.has_ended and (reply.usage or "error" in chunk):
            self._end_unretried()
        try:
            return self._translated(released)
        except TranslationError as error:
            self._stream.end()
            self.guard.note_untranslated(error, chunk, *self.asked)
            if any(call.is_whole for call in reply.calls):
                self._end_unretried()
            raise

    def end_of_stream(self) -> Flow[Received]:
        reply, shown = self._first.reply, self._stream.state
        reply.is_stream = reply.is_final = True
        self._note_end(reply)
        held = self._stream.end()
        held = self._chunks_if_failed(held) if reply.is_unfinished else held
        try:
            return (yield from self._settled(held, shown))
        except TranslationError as error:
            self.guard.note_untranslated(error, self._first.last_chunk, *self.asked)
            raise

    def before_error(self) -> Iterable[Any]:
        if self._stream.state is State.OVER:
            return self._no_resuming()
        return self._translated(self._chunks_if_failed(self._stream.end()))

    def close(self) -> None:
        """Judge a turn that was not read to its end, if enough of it was."""
        if self._first.reply.has_ended or self._first.reply.continuation:
            self._end_unretried()

    # Winning a turn back

    def _settled(self, held: list[Json], shown: State, *, may_raise: bool = True) -> Flow[Received]:
        """Judge the first attempt, retry it if it is lost, and give the chunks to deliver."""
        first = self._first
        if first.is_judged or not first.is_lost:
            self._end_unretried()
            return Received(self._translated(held, is_last=True))
        first.chunks = held
        attempts, received, decision = yield from self._retried(shown)
        if decision.action is Action.TAKE_RETRY:
            *lost, self._taken = attempts
            followed = [one for one in lost if one.outcome.turn.has_wrong_call]
            if shown is State.SHOWING_TEXT and first not in followed:
                followed = [first]
            response, chunks = received.response, self._chunks_if_won(followed, self._taken)
            if prose := _prose_to_keep(first, [*followed, self._taken]):
                chunks = [self._with_text_first(answer, prose) for answer in chunks]
        else:
            response, chunks = None, self._chunks_if_lost(held, shown)
        for name in dict.fromkeys(self._stored_as(one.reply) for one in attempts):
            if name and name != self._stored_as(self._taken.reply):
                yield from self._deleted(name)
        if self._taken is first:
            loss = Loss(first, len(attempts), decision.obstacle)
            loss.report(may_raise=may_raise, retry_status=received.status)
        if usages := [one.reply.usage for one in attempts if one.reply.usage and attempts[1:]]:
            chunks = self._with_usage(chunks, functools.reduce(_summed, usages))
        return Received(
            self._translated(chunks, is_last=True), response, self._taken.reply.is_stream
        )

    def _retried(self, shown: State) -> Flow[tuple[list[Attempt], Received, Decision]]:
        """Retry a lost turn until `decide` says to stop. Gives the last retry's answer too."""
        first = latest = self._first
        attempts, received = [first], Received([])
        while True:
            decision = decide(attempts, shown, self._past, self._deadline)
            is_won = decision.action is Action.TAKE_RETRY
            latest.count(retried=decision.action is Action.RETRY, first=first, is_taken=is_won)
            if decision.action is not Action.RETRY:
                break
            sent = self._with_feedback(latest, feedback_on(latest, self._past))
            received = yield Errand(sent.body, self._deadline.begin_retry())
            latest = self._read_retry(Attempt(first.scope, sent, latest.number + 1), received)
            attempts.append(latest)
        if latest.reply.is_unfinished and received.status:
            about = {"attempt": latest.number, "status": received.status}
            self.guard.record("failed_retry", *self.asked, about)
        backoff_for(first).note(was_retried=latest is not first, is_won=is_won)
        return attempts, received, decision

    def _read_retry(self, retry: Attempt, received: Received) -> Attempt:
        reply = retry.reply
        reply.is_stream, reply.is_final, reply.expected = received.is_stream, True, 1
        retry.chunks = each(received.chunks)
        for chunk in retry.chunks:
            self._note(reply, chunk)
        reply.is_unfinished |= received.response is None
        return retry

    def _deleted(self, name: str) -> Flow[None]:
        if (seconds := min(self._deadline.seconds_left, _SECONDS_TO_DELETE)) > 0:
            yield Errand(None, seconds, deletes=name)

    def _end_unretried(self) -> None:
        end_unretried(self._first, may_raise=False)


def _prose_to_keep(first: Attempt, delivered: list[Attempt]) -> str:
    """What a whole answer said before its leak, unless its retries have said it anew.

    They seldom do so in the same words, so half as much text counts as that.
    """
    if first.reply.is_stream or len(first.reply.candidates) > 1:
        return ""
    prose = first.prose_before_its_leak
    return prose if 2 * sum(len(one.text) for one in delivered) < len(prose) else ""


def _summed(one: Any, other: Any) -> Any:
    """Two usages as one, as the SDK sums those of a continued turn."""
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _summed(one.get(key), other.get(key)) for key in one | other}
    if isinstance(one, list) and isinstance(other, list):
        items: dict[str, Any] = {}
        for item in each([one, other]):
            unit = str([item.get(key) for key in _UNITS_OF_USAGE])
            items[unit] = _summed(items.get(unit), item)
        return list(items.values())
    if type(one) is int and type(other) is int:
        return one + other
    return one if other is None else other
