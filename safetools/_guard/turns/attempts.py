"""Judges each attempt at a request, and then has it retried, logged or raised."""

import copy
import json
import math
import time
from pathlib import Path
from typing import Any, cast

from safetools._base.errors import MalformedCallError
from safetools._base.findings import Finding
from safetools._base.incident import write_incident_once
from safetools._base.log import first_time, log
from safetools._base.names import MAX_TOOL_LENGTH, counted, printable, quoted
from safetools._base.policy import as_options
from safetools._base.rule_table import PRECAUTION
from safetools._base.turn import LossKind, Turn
from safetools._check.tool import suspects
from safetools._guard.known import token_key
from safetools._guard.scope import Scope
from safetools._guard.turns.leaks import may_become_a_leak
from safetools._guard.turns.outcomes import UNEXPECTED, Verdict, can_leak, judge
from safetools._guard.turns.transcript import Reply, SentRequest
from safetools._guard.turns.wrong_calls import inspect_call, log_unknown_tool

_BYTES_PER_PIECE = 100
_TIMER_ERROR = 0.02  # seconds by which a timeout may come early


_MOST_NAMED = 20
_MOST_INCIDENTS = 3  # of each kind
_WAY_BACK = (
    'note: to get such a turn as a plain client does, pass retry_malformed=0, on_malformed="log"'
)


class RetryBudget:
    """The retries that one call of the SDK has had, and the time that its caller gave it."""

    def __init__(self, timeout: float | None) -> None:
        self.timeout = timeout
        self.retries = 0
        self._start = self._latest_start = time.monotonic()

    @property
    def seconds_left(self) -> float:
        return (self.timeout or math.inf) - (time.monotonic() - self._start)

    @property
    def has_time(self) -> bool:
        """Whether another attempt, as long as the latest, would end inside the timeout."""
        return self.seconds_left > time.monotonic() - self._latest_start

    def next_timeout(self) -> float | None:
        """Note that an attempt begins, and give its timeout."""
        self._latest_start = time.monotonic()
        is_shortened = self.retries and self.timeout and self.seconds_left > 0
        return self.seconds_left if is_shortened else self.timeout


class Attempts:
    """The times that one request is sent. An API fills `reply`, and calls `end` when it is over.

    A request that offers no function has no `Turn`, and only a malformed call is a loss in it.
    One without a `budget` is never sent again.
    """

    def __init__(self, scope: Scope, sent: SentRequest, budget: RetryBudget | None = None) -> None:
        self.scope = scope
        self.sent = sent
        self.reply = Reply()
        self._budget = budget or RetryBudget(None)
        self.can_be_resent = budget is not None  # cleared once the caller has some of the answer
        self.is_counted = scope.offered.may_have_functions or scope.guard.mode == "trial"
        self.is_judged = False
        self.is_retrying = False
        self.is_overruled = False  # the caller gets the loss that was given up, and not this turn
        self.must_not_repeat = False  # a call that has run since the user last spoke
        self._number = 1 + self._budget.retries
        self._given_up: tuple[Verdict, Turn, Any] | None = None  # the loss that is being retried
        self._earlier = Reply()  # what the requests that this one continues brought back

    def begin_another(self) -> None:
        self._number += 1
        self._budget.retries += 1
        self.reply = copy.deepcopy(self._earlier)
        self.is_judged = self.is_retrying = self.is_overruled = False

    @property
    def may_retry(self) -> bool:
        return self._obstacle is None

    @property
    def _obstacle(self) -> str | None:
        """Why the request cannot be sent again, if it cannot."""
        guard = self.scope.guard
        if self._number > guard.retries:
            return "no retry is left"
        if not self.can_be_resent:
            return "a part of the answer had been handed on" if self.reply.is_stream else ""
        if guard.retry_malformed is None and self.scope.offered.others.has_effects:
            return "the server may have acted for it; pass retry_malformed if that is safe"
        return None if self._budget.has_time else "its timeout left no time"

    @property
    def may_act(self) -> bool:
        """Whether a loss could be retried, raised or called back with."""
        return self.scope.guard.on_malformed != "log" or self.may_retry

    @property
    def _retries_silence(self) -> bool:
        """Whether this attempt repeats a turn that may have been meant."""
        return bool(self._given_up and self._given_up[0].kind.may_be_meant)

    def inspect_calls(self) -> None:
        for said in self.reply.candidates.values():
            for call in said.calls.values():
                inspect_call(call, self.scope, self.sent)

    def verdict(self) -> Verdict:
        """The outcome that the turn has if it ends as it stands."""
        self.inspect_calls()
        return judge(self.reply, self.sent.expectation, self.scope.callable_tools)

    @property
    def may_be_a_leak(self) -> bool:
        """Whether what the attempt has brought so far could still turn out to be a leak."""
        expected, offered = self.sent.expectation, self.scope.callable_tools
        running = (said for said in self.reply.candidates.values() if not said.finish_reason)
        return can_leak(expected, offered) and all(
            not (said.calls or said.has_media or said.has_used_builtin)
            and may_become_a_leak(said.text, offered, expected.has_run)
            for said in running
        )

    def would_act(self) -> bool:
        """Whether `end` would now do more than count and log."""
        verdict = self.verdict()
        return self._applies(verdict) and (self._would_retry(verdict) or self._is_acted_on(verdict))

    def _would_retry(self, verdict: Verdict) -> bool:
        kind = verdict.kind
        return kind.can_be_retried and kind.name in self.scope.guard.act_on and self.may_retry

    def _is_acted_on(self, verdict: Verdict) -> bool:
        """Whether a turn that stands is raised, or given to the function `on_malformed`."""
        guard = self.scope.guard
        if guard.on_malformed == "log" or verdict.kind.name not in guard.act_on:
            return False
        # An exception would end a Live session.
        return guard.on_malformed is not None or (verdict.is_error and self.sent.api != "live")

    def end(self, answer: Any, *, may_raise: bool = True) -> None:
        """Give the present attempt its outcome, once. Retry a loss, or report it."""
        reply, guard = self.reply, self.scope.guard
        if self.is_judged or reply.is_unfinished:
            return
        self.is_judged = True
        verdict = self.verdict()
        is_repeat = self.must_not_repeat and any(call.has_run_before for call in reply.first_calls)
        if is_repeat and self._given_up:
            self.is_overruled = True
            self._report(*self._given_up, may_raise=may_raise)
            return
        if reply.continuation and not reply.has_wrong_call:
            self._keep_for_the_next_request()
            return
        if verdict.finish_reason in UNEXPECTED and not reply.has_wrong_call:
            log_unknown_tool(self.sent.model, None)
        if not self._applies(verdict):
            return
        self.is_retrying = self._would_retry(verdict)
        if not (verdict.kind.is_lost or guard.on_turn or guard.recorders):
            return
        turn = self._turn(verdict)
        if self.is_counted:
            guard.count(turn)
        if not (kind := verdict.kind).is_lost:
            return
        # A plain client would have returned the empty turn, so no worse loss takes its place.
        self.is_overruled = self._retries_silence and self.can_be_resent and not kind.may_be_meant
        loss = self._given_up if self._given_up and self.is_overruled else (verdict, turn, answer)
        if self.is_retrying:
            self._given_up = loss
            self.must_not_repeat |= kind.may_be_done and bool(self.sent.expectation.has_run)
            log_retry(turn)
        else:
            self._report(*loss, may_raise=may_raise)

    def _report(self, verdict: Verdict, turn: Turn, answer: Any, *, may_raise: bool) -> None:
        advice, guard = verdict.kind.advice, self.scope.guard
        if guard.mode == "trial":
            return
        if verdict.kind.can_be_retried and self._number <= guard.retries and self._obstacle:
            advice = f"it was not sent again, since {self._obstacle}; {advice}"
        loss = Loss(self.scope, self.sent, turn, verdict.kind.headline, advice)
        loss.log()
        if guard.incidents:
            loss.keep_in(guard.incidents, answer)
        if self._is_acted_on(verdict):
            loss.act(answer, may_raise=may_raise)

    def fall_back(self) -> bool:
        """After a retry has failed: whether the loss before it stands, which is then reported.

        It does if the retry ran out of the caller's time, or if the lost turn may have been meant.
        """
        if self._given_up is None or self.is_judged:
            return False
        if not (self._retries_silence or self._budget.seconds_left < _TIMER_ERROR):
            return False
        self.is_judged = True
        self._report(*self._given_up, may_raise=True)
        return True

    def go_on_from(self, token: object) -> None:
        """Take up the turn that the request with this continuation token goes on with."""
        earlier = self.scope.guard.memory.streams.get(("turn", token_key(token)))
        if earlier is None:  # its beginning is not known, so silence now may follow an answer
            self.is_counted = False
            return
        self._number, reply = earlier
        self._earlier = Reply(
            reply.candidates, earlier_tokens=reply.tokens or 0, stalls=reply.stalls
        )
        self.reply = copy.deepcopy(self._earlier)

    def _keep_for_the_next_request(self) -> None:
        pieces = (text for said in self.reply.candidates.values() for text in said.text)
        size = sum(_BYTES_PER_PIECE + len(text) for text in pieces)
        key = "turn", token_key(self.reply.continuation)
        self.scope.guard.memory.streams.put(key, (self._number, self.reply), size)

    def _applies(self, verdict: Verdict) -> bool:
        is_silence = self.sent.api == "live" and verdict.kind.name == "empty"
        return (self.is_counted and not is_silence) or verdict.kind.name == "malformed"

    def _turn(self, verdict: Verdict) -> Turn:
        names = (str(self.scope.original_name(name))[:MAX_TOOL_LENGTH] for name in verdict.tools)
        return Turn(
            time=time.time(),
            api=self.sent.api,
            model=self.sent.model,
            response_id=self.reply.response_id,
            outcome=verdict.kind.name,
            is_lost=verdict.kind.is_lost,
            finish_reason=verdict.finish_reason,
            tools=tuple(dict.fromkeys(names)),
            attempt=self._number,
            retried=self.is_retrying,
            tokens=self.reply.tokens,
            names=self.scope.callable_tools.name_safety,
            label=self.scope.guard.label or "",
        )


def log_retry(turn: Turn) -> None:
    log("warning", "safetools.retried", **_about(turn), attempt=turn.attempt, tokens=turn.tokens)


class Loss:
    """A lost turn that stands. `headline` says what the model did, and `advice` what to try."""

    def __init__(
        self, scope: Scope, sent: SentRequest, turn: Turn, headline: str, advice: str
    ) -> None:
        self._scope, self._sent, self._turn = scope, sent, turn
        self._headline, self._advice = headline, advice
        self._suspects = found = _suspects(scope, _about(turn)["tool"])
        self._named = [printable(f"{f.tool}: {f.path} [{f.rule}]") for f in found[:_MOST_NAMED]]
        if len(found) > _MOST_NAMED:
            self._named.append(f"and {len(found) - _MOST_NAMED} more")

    def log(self) -> None:
        turn = self._turn
        about = {**_about(turn), "finish_reason": turn.finish_reason, "attempts": turn.attempt}
        log("warning", "safetools.malformed_call", **about, suspects=self._named, help=self._advice)

    def keep_in(self, folder: str, answer: Any) -> None:
        """Save an incident, if this is one of the first few of its kind there."""
        names = (f"{self._turn.outcome}-{number}.json" for number in range(1, _MOST_INCIDENTS + 1))
        try:
            if free := [path for name in names if not (path := Path(folder, name)).exists()]:
                write_incident_once(free, self.error(answer)._without_secrets())
        except OSError as error:
            if first_time("incidents", folder):
                log("warning", "safetools.record_failed", path=folder, cause=error.strerror)

    def act(self, answer: Any, *, may_raise: bool) -> None:
        """Raise the error, or give it to `on_malformed`. Unless it `may_raise`, it is dropped."""
        error, on_malformed = self.error(answer), self._scope.guard.on_malformed
        try:
            if not callable(on_malformed):
                raise error
            on_malformed(error)
        except MalformedCallError as raised:
            if may_raise or raised is not error:
                raise

    def error(self, answer: Any) -> MalformedCallError:
        sent, turn = self._sent, self._turn
        lines = [_headline(self._headline, turn), *(f"suspect: {each}" for each in self._named)]
        error = MalformedCallError(
            "\n  ".join([*lines, f"help: {self._advice}", _WAY_BACK]),
            answer,
            sent.model,
            self._suspects,
            kind=cast(LossKind, turn.outcome),
            request=json.loads(json.dumps(sent.body)),  # parts of the body are the guard's own
            attempts=turn.attempt,
        )
        error._context = _context(self._scope, sent)
        return error


def _about(turn: Turn) -> dict[str, Any]:
    return {"model": turn.model, "kind": turn.outcome, "tool": next(iter(turn.tools), None)}


def _headline(deed: str, turn: Turn) -> str:
    details = [f"calling {quoted(tool)}" for tool in turn.tools[:1]]
    details += [f"ending in {turn.finish_reason}"] if turn.finish_reason else []
    details += [f"after {counted(turn.attempt, 'attempt')}"] if turn.attempt > 1 else []
    return printable(", ".join([f"{turn.model} {deed}", *details]))


def _suspects(scope: Scope, failing: str | None) -> list[Finding]:
    found = [each for tool in scope.offered.tools for each in suspects(tool)]
    return sorted(
        found, key=lambda f: (f.tool != failing, f.rule != "keyword", f.rule == PRECAUTION)
    )


def _context(scope: Scope, sent: SentRequest) -> dict[str, Any]:
    """What `bisect` needs to put the request back into the application's names."""
    originals = {
        tool.plan.name: {"name": tool.plan.original_name, **tool.declaration.fields}
        for tool in scope.offered.tools
        if tool.wire_fields
    }
    context = {"api": sent.api, "resource": sent.resource, "originals": originals}
    return {**json.loads(json.dumps(context)), "policy": as_options(scope.guard.policy)}
