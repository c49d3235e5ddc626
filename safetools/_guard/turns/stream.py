"""`Stream`: which chunks of a first attempt the caller can have now, and which are held."""

import enum

from safetools._base.fields import Json
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.leaks import may_become_a_leak
from safetools._guard.turns.outcomes import can_leak
from safetools._guard.turns.wrong_calls import may_turn_out_wrong


class State(enum.IntEnum):
    """How far a stream has come. It only moves down this list."""

    HOLDING_BACK = 0  # the caller has had at most thoughts, so a retry can replace the turn
    SHOWING_TEXT = 1  # it has had text, so a retry can only add calls
    HANDING_ON = 2  # it has had something that no retry can follow, such as a call
    OVER = 3


class Stream:
    """The state of a first attempt's stream, with the chunks that it holds."""

    def __init__(self, attempt: Attempt) -> None:
        self.state = State.HOLDING_BACK
        self._held: list[tuple[Json, State]] = []
        self._attempt = attempt

    def take(self, chunk: Json, leads_to: State | None) -> list[Json]:
        """The chunks to hand on, now that the attempt's reply has this one.

        `leads_to` is the state once the caller has it, or `None` for a bare chunk, with no parts.
        A chat drops a turn that has such a chunk, so no retry can follow one.
        """
        must_hold = self._must_hold(leads_to)
        self._held.append((chunk, State.HANDING_ON if leads_to is None else leads_to))
        return [] if must_hold else self._release()

    def end(self) -> list[Json]:
        """The chunks that were still held."""
        self.state = State.OVER
        return self._release()

    def _release(self) -> list[Json]:
        chunks = []
        for chunk, state in self._held:
            chunks.append(chunk)
            self.state = max(self.state, state)
        self._held.clear()
        return chunks

    def _must_hold(self, state: State | None) -> bool:
        attempt, reply = self._attempt, self._attempt.reply
        guard = attempt.scope.guard
        if guard.on_malformed == "log" and not guard.retries:
            return bool(attempt.calls_to_take_out())
        is_about_a_call = state is State.HANDING_ON or self._held
        if is_about_a_call and (attempt.wrong_calls() or self._has_call_in_doubt()):
            return True
        if reply.has_ended or reply.is_unfinished:
            return attempt.is_lost
        if self.state >= State.HANDING_ON or not guard.retries or attempt.sent.obstacle:
            return False
        if state is None:
            return attempt.offers_functions
        is_harmless = state is State.HOLDING_BACK and not self._held
        return self.state is State.HOLDING_BACK and not is_harmless and self._may_be_a_leak()

    def _has_call_in_doubt(self) -> bool:
        attempt, reply = self._attempt, self._attempt.reply
        if not (open_calls := [call for call in reply.calls if not call.is_closed]):
            return False
        if self._held or not attempt.sent.expectation.streams_arguments:
            return True
        return any(may_turn_out_wrong(call, attempt.scope) for call in open_calls)

    def _may_be_a_leak(self) -> bool:
        """Whether what the attempt has brought so far is nothing, or could still be a leak."""
        sent, offered = self._attempt.sent, self._attempt.scope.callable_tools
        candidates = self._attempt.reply.candidates.values()
        return can_leak(sent.expectation, offered) and all(
            not (said.calls or said.has_media or said.has_used_builtin)
            and may_become_a_leak(said.text, offered, sent.has_run)
            for said in candidates
            if not said.finish_reason
        )
