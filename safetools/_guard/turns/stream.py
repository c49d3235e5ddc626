"""`Stream`: which chunks of a first attempt the caller can have now, and which are held."""

import enum

from safetools._base.fields import Json
from safetools._guard.refused.faults import MISSING_SIGNATURE
from safetools._guard.transcript import BegunCall
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.leaks import may_become_a_leak
from safetools._guard.turns.outcomes import can_leak
from safetools._guard.turns.wrong_calls import may_turn_out_wrong


class State(enum.IntEnum):
    """How far a stream has come. It only moves down this list."""

    HOLDING_BACK = 0  # the caller has had at most thoughts, so a retry can replace the turn
    SHOWING_TEXT = 1  # it has had text, so a retry can only follow that
    HANDING_ON = 2  # it has had something that no retry can follow, such as a call
    BROKEN = 3  # it has had a bare chunk, one with no parts, for which a chat drops the turn
    OVER = 4


class Stream:
    """The state of a first attempt's stream, with the chunks that it holds."""

    def __init__(self, attempt: Attempt) -> None:
        self.state = State.HOLDING_BACK
        self._held: list[tuple[Json, State]] = []
        self._attempt = attempt

    def take(self, chunk: Json, leads_to: State) -> list[Json]:
        """The chunks to hand on, now that the attempt's reply has one that `leads_to` a state."""
        must_hold = self._must_hold(leads_to)
        self._held.append((chunk, leads_to))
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

    def _must_hold(self, state: State) -> bool:
        attempt, reply = self._attempt, self._attempt.reply
        guard = attempt.scope.guard
        if guard.on_malformed == "log" and not guard.retries:
            return False
        is_about_a_call = state is State.HANDING_ON or self._held
        if is_about_a_call and any(map(self._must_wait, attempt.calls_in_doubt())):
            return True
        if reply.has_ended or reply.is_unfinished:
            return attempt.is_lost or reply.first.finish_reason == MISSING_SIGNATURE
        if reply.first.calls and attempt.sent.expectation.is_automatic and guard.retries:
            # It would run this call now, and lose its result to a wrong one that follows.
            return self.state <= State.SHOWING_TEXT
        if state is State.BROKEN:
            return attempt.offers_functions
        if state is State.HANDING_ON and self._held and self._held[0][1] is State.BROKEN:
            return not attempt.sent.expectation.streams_arguments  # the end is near
        is_harmless = state is State.HOLDING_BACK and not self._held
        if is_harmless or self.state > State.HOLDING_BACK:
            return False
        return bool(guard.retries) and not attempt.sent.obstacle and self._may_be_a_leak()

    def _must_wait(self, call: BegunCall) -> bool:
        """Whether to hold a call in doubt. A caller that asks for pieces gets the harmless ones."""
        attempt = self._attempt
        if not attempt.sent.expectation.streams_arguments:
            return True
        return attempt.is_wrong(call) or may_turn_out_wrong(call, attempt.scope)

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
