"""`decide`: what follows an attempt, in a request whose first attempt was lost."""

import contextlib
import enum
import json
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from safetools._base.errors import TranslationError
from safetools._base.fields import each, get, without
from safetools._guard.flow import Deadline
from safetools._guard.history import FunctionCall
from safetools._guard.transcript import BegunCall
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.backoff import Backoff
from safetools._guard.turns.outcomes import ENDED_BY_ITSELF
from safetools._guard.turns.past import Past, normalised
from safetools._guard.turns.stream import State


class Action(enum.Enum):
    """What the guard does next."""

    RETRY = enum.auto()
    TAKE_RETRY = enum.auto()  # the latest attempt takes the place of the first
    KEEP_FIRST = enum.auto()


class Decision(NamedTuple):
    """An action. `obstacle` says why no retry is made, or why the latest is not taken."""

    action: Action
    obstacle: str = ""


def decide(attempts: list[Attempt], shown: State, past: Past, time: Deadline) -> Decision:
    """Whether to retry, take the latest attempt, or keep the first.

    `shown` is how much of the first attempt the caller has had.
    """
    first, latest = attempts[0], attempts[-1]
    guard, verdict = first.scope.guard, latest.verdict()
    if verdict is None:  # an HTTP error, a dropped line or the timeout
        return Decision(Action.KEEP_FIRST)
    if verdict.kind.is_healthy:
        objection = objection_to(latest, attempts[:-1], shown, past)
        return Decision(Action.KEEP_FIRST, objection) if objection else Decision(Action.TAKE_RETRY)
    is_wanted = verdict.kind.can_be_retried and first.outcome.kind.name in guard.act_on
    if not is_wanted or latest.number > guard.retries:
        return Decision(Action.KEEP_FIRST)
    obstacle = _obstacle(latest, shown, past)
    if not obstacle and latest is first and _is_backed_off(first):
        obstacle = "the latest retries of such turns with this model have all failed"
    if not (obstacle or time.leaves_time):
        obstacle = "its timeout left no time"
    return Decision(Action.KEEP_FIRST if obstacle else Action.RETRY, obstacle)


def objection_to(retry: Attempt, lost: list[Attempt], shown: State, past: Past) -> str:
    """Why a healthy retry cannot take the place of the `lost` attempts, or `""` if it can.

    It must have ended by itself, and have every good call of theirs. What else it may call depends
    on what was lost:

    - after a wrong call, anything, since it is the next step of a tool loop;
    - after a malformed turn, no tool that has run, unless the finish message names that tool and
      the arguments are new;
    - after silence, a leak or a cut-off stream, no tool that has run.
    """
    if not _has_ended_by_itself(retry):
        return "its retry did not come to its end"
    if any(_good_calls(one) - _good_calls(retry) for one in lost):
        return "its retry left out a good call"
    if retry.outcome.kind.name != "called" and not _can_be_followed_by_text(lost, shown):
        return "the text of its retry could not follow its own"
    for kind, turn in (one.outcome for one in lost):
        meant = retry.scope.called(turn.named_tool) if kind.name == "malformed" else None
        for call in () if turn.has_wrong_call else retry.reply.calls:
            is_meant = meant is not None and retry.scope.called(call.name) is meant
            if past.is_repeated_by(call, by_name=not is_meant):
                return "its retry called a tool that had run"
    return ""


def backoff_for(first: Attempt) -> Backoff:
    return Backoff(first.scope.guard.memory, first.sent.model, first.outcome.kind.name)


def _is_backed_off(first: Attempt) -> bool:
    """Whether to skip a retry. Never if a call would then be renamed, as a caller may raise."""
    is_urgent = any(map(first.needs_another_name, first.wrong_calls()))
    return not (is_urgent or backoff_for(first).allows_a_retry)


def _obstacle(lost: Attempt, shown: State, past: Past) -> str:
    """Why a request cannot be sent again, or `""`."""
    (kind, turn), guard = lost.outcome, lost.scope.guard
    if lost.sent.obstacle:
        return lost.sent.obstacle
    if lost.number == 1 and shown > (
        State.SHOWING_TEXT if kind.tried_to_call else State.HOLDING_BACK
    ):
        return "a part of the answer had been handed on"
    if lost.number == 1 and _has_given_its_json(lost):
        return "it had given the JSON that was asked for"
    if guard.retry_malformed is None and lost.scope.offered.others.has_effects:
        return "the server may have acted for it; pass retry_malformed if that is safe"
    if not (turn.has_wrong_call or past.is_whole):
        return "only the server knows which tools have run"
    return ""


def _has_given_its_json(lost: Attempt) -> bool:
    expected = lost.sent.expectation
    with contextlib.suppress(ValueError, RecursionError):
        return expected.wants_json and not expected.must_call and json.loads(lost.text) is not None
    return False


def _has_ended_by_itself(retry: Attempt) -> bool:
    """Whether a retry has come to its end, with no call that would fail the caller."""
    reply, calls = retry.reply, retry.reply.calls
    try:
        for call in calls:
            retry.scope.from_wire(FunctionCall(call.name, call.arguments))
    except TranslationError:
        return False
    said = reply.first  # of several candidates, a chat keeps the first
    return (
        (reply.has_ended or not (reply.is_stream or reply.continuation))
        and said.finish_reason in ENDED_BY_ITSELF
        and bool(said.calls or said.has_text or said.has_media)
        and all(call.is_whole for call in calls)
    )


def _good_calls(attempt: Attempt) -> Counter[Hashable]:
    """The calls that a caller would run, in a form that can be compared."""
    good = (call for call in attempt.reply.first.calls if call.is_whole and not call.fault)
    return Counter(
        (normalised(attempt.scope, call.name, _usable(call, attempt)), _streamed_values(call))
        for call in good
    )


def _usable(call: BegunCall, attempt: Attempt) -> object:
    """The arguments that the caller can use. Automatic calling gives a function no spare key."""
    tool, args = attempt.scope.called(call.name), call.arguments
    if not (attempt.sent.expectation.is_automatic and tool and isinstance(args, dict)):
        return args
    if tool.outlines and tool.outlines.root.admits_others:
        return args
    return {key: value for key, value in args.items() if key in tool.declared_keys}


def _streamed_values(call: BegunCall) -> Hashable:
    """The arguments that came in pieces, wherever their strings were split."""
    values = defaultdict[str, list[str]](list)
    for piece in each(call.pieces, "partialArgs"):
        value = without(piece, "jsonPath", "willContinue").values()
        values[str(get(piece, "jsonPath"))] += map(str, value)
    return frozenset((path, "".join(texts)) for path, texts in values.items())


def _can_be_followed_by_text(lost: list[Attempt], shown: State) -> bool:
    """Whether a retry's text neither doubles what the caller gets of `lost`, nor spoils JSON."""
    if shown > State.HOLDING_BACK and not lost[0].outcome.turn.has_wrong_call:
        return False
    has_prose = any(one.outcome.turn.has_wrong_call and one.text.strip() for one in lost)
    return not (has_prose and lost[0].sent.expectation.wants_json)
