"""`decide`: what follows an attempt, in a request whose first attempt was lost."""

import enum
from typing import NamedTuple

from safetools._base.errors import TranslationError
from safetools._guard.history import FunctionCall
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.limits import Deadline
from safetools._guard.turns.outcomes import OutcomeKind
from safetools._guard.turns.past import Past
from safetools._guard.turns.stream import State


class Action(enum.Enum):
    """What the guard does next."""

    RETRY = enum.auto()
    TAKE_RETRY = enum.auto()  # the latest attempt takes the place of the first
    KEEP_FIRST = enum.auto()


class Decision(NamedTuple):
    """An action. `obstacle` says why a retry that is left is not made."""

    action: Action
    obstacle: str = ""


def decide(first: Attempt, latest: Attempt, shown: State, past: Past, time: Deadline) -> Decision:
    """`shown` is how much of the first attempt the caller has had."""
    guard, lost, verdict = first.scope.guard, first.verdict(), latest.verdict()
    if lost is None or verdict is None:  # an HTTP error, a dropped line or the timeout
        return Decision(Action.KEEP_FIRST)
    if latest is not first:
        if past.is_repeated_by(latest.reply.calls, by_name=lost.kind.may_be_done):
            return Decision(Action.KEEP_FIRST, "its retry repeated a call that had run")
        if verdict.kind.is_healthy:
            fits = verdict.kind.name == "called" or shown is State.HOLDING_BACK
            return Decision(Action.TAKE_RETRY if fits and _is_whole(latest) else Action.KEEP_FIRST)
    is_wanted = verdict.kind.can_be_retried and lost.kind.name in guard.act_on
    if not is_wanted or latest.number > guard.retries:
        return Decision(Action.KEEP_FIRST)
    obstacle = _obstacle(first, lost.kind, shown, past) if latest is first else ""
    if not (obstacle or time.leaves_time):
        obstacle = "its timeout left no time"
    return Decision(Action.KEEP_FIRST if obstacle else Action.RETRY, obstacle)


def _obstacle(first: Attempt, kind: OutcomeKind, shown: State, past: Past) -> str:
    """Why a request cannot be sent again, or `""`."""
    guard = first.scope.guard
    if first.sent.obstacle:
        return first.sent.obstacle
    if shown > (State.SHOWING_TEXT if kind.tried_to_call else State.HOLDING_BACK):
        return "a part of the answer had been handed on"
    if guard.retry_malformed is None and first.scope.offered.others.has_effects:
        return "the server may have acted for it; pass retry_malformed if that is safe"
    if kind.may_be_done and not past.is_whole:
        return "only the server knows which tools have run"
    if not guard.backoff.allows(first.sent.model):
        return "the latest retries with this model have all failed"
    return ""


def _is_whole(retry: Attempt) -> bool:
    """Whether a retry has come to its end, with no call that would fail the caller."""
    reply, calls = retry.reply, retry.reply.calls
    try:
        for call in calls:
            retry.scope.from_wire(FunctionCall(call.name, call.arguments))
    except TranslationError:
        return False
    has_ended = reply.has_ended or not (reply.is_stream or reply.continuation)
    said = reply.first  # of several candidates, a chat keeps the first
    return (
        has_ended
        and bool(said.calls or said.has_text or said.has_media)
        and all(call.is_whole for call in calls)
    )
