"""Judges the turns of one websocket, and says which calls the guard answers itself."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from safetools._guard.entries import ANY_TOOL
from safetools._guard.scope import IsNotMade, Scope
from safetools._guard.transcript import BegunCall, Expectation, Reply, SentRequest
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.loss import end_unretried
from safetools._guard.turns.wrong_calls import correction

_SILENCE_IS_FINE = Expectation(may_be_silent=True)
_MOST_CORRECTIONS = 10  # in a row. Past that the application gets the call
Corrections = list[tuple[BegunCall, str]]


class Incoming(NamedTuple):
    """What becomes of a server's frame: the caller's frame, if any, and the guard's own answer."""

    frame: Any
    answer: Any = None


class SocketTurns:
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
    ) -> Corrections:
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
