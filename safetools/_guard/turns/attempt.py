"""`Attempt`: one time that a request is sent, with its outcome. `Loss`: a lost one that stands."""

import copy
import json
import time
from pathlib import Path
from typing import Any, cast

from safetools._base.errors import MalformedCallError
from safetools._base.findings import Finding
from safetools._base.incident import write_incident_once
from safetools._base.locks import lazy
from safetools._base.log import first_time, log
from safetools._base.names import counted, printable, quoted
from safetools._base.policy import as_options
from safetools._base.rule_table import PRECAUTION
from safetools._base.turn import LossKind, Turn
from safetools._check.tool import suspects
from safetools._guard.memory import token_key
from safetools._guard.refused.faults import causes_of_silence
from safetools._guard.scope import Scope
from safetools._guard.turns.loops import log_loops
from safetools._guard.turns.outcomes import Verdict, judge
from safetools._guard.turns.transcript import BegunCall, Reply, SentRequest
from safetools._guard.turns.wrong_calls import fault_of, log_wrong_calls

_BYTES_PER_PIECE = 100
_MOST_NAMED = 20
_MOST_INCIDENTS = 3  # of each kind


class Attempt:
    """One answer to a request. An API fills `reply`, and calls `end` or `count` when that is over.

    A request that offers no function has no `Turn`, and only a call can be a loss in it.
    """

    def __init__(self, scope: Scope, sent: SentRequest, number: int = 1) -> None:
        self.scope, self.sent, self.number = scope, sent, number
        self.reply = Reply(expected=sent.expectation.candidates)
        self.last_chunk: Any = None  # or the whole answer
        self.offers_functions = scope.offered.may_have_functions or scope.guard.mode == "trial"
        self.is_judged = False

    def followed_by(self, body: Any) -> "Attempt":
        return Attempt(self.scope, self.sent._replace(body=body), self.number + 1)

    def wrong_calls(self) -> list[BegunCall]:
        return [c for c in self.reply.calls if fault_of(c, self.scope, self.sent.expectation)]

    def calls_to_take_out(self) -> list[BegunCall]:
        """The wrong calls that must not reach the application."""
        return list(filter(self._must_not_arrive, self.wrong_calls()))

    def _must_not_arrive(self, call: BegunCall) -> bool:
        guard = self.scope.guard
        is_withheld = call.fault == "unexpected" and self.scope.is_registered(call.name)
        is_acted_on = guard.on_malformed != "log" and call.fault in guard.act_on
        return guard.mode == "guard" and (is_withheld or is_acted_on)

    def verdict(self) -> Verdict | None:
        """The outcome that the turn has if it ends as it stands, if it then has one."""
        return self._final_verdict if self.reply.is_final else self._verdict()

    @lazy
    def _final_verdict(self) -> Verdict | None:
        return self._verdict()

    def _verdict(self) -> Verdict | None:
        reply, wrong = self.reply, self.wrong_calls()
        if reply.is_unfinished or (reply.continuation and not wrong and self.number == 1):
            return None
        verdict = judge(reply, self.sent, self.scope.callable_tools)
        kind = verdict.kind.name
        if self.offers_functions:
            is_expected = kind == "empty" and self.sent.expectation.may_be_silent
        else:
            is_expected = not verdict.kind.tried_to_call and self.number == 1
        return None if is_expected else verdict

    @property
    def is_lost(self) -> bool:
        verdict = self.verdict()
        return verdict is not None and verdict.kind.is_lost

    def end(self, *, may_raise: bool) -> None:
        """Give the attempt its outcome, once, and report a loss. No retry follows."""
        if self.is_judged:
            return
        if not (verdict := self.count(retried=False)):
            self._keep_for_the_next_request()
        elif verdict.kind.is_lost:
            Loss(self).report(may_raise=may_raise)
        elif verdict.kind.is_healthy:
            self.scope.guard.backoff.reset(self.sent.model)

    def count(
        self, *, retried: bool, first: "Attempt | None" = None, is_taken: bool = True
    ) -> Verdict | None:
        """Log what is odd about the turn, and give it to `on_turn` and the record.

        A retry's line also says what its `first` attempt was, and whether it took that one's place.
        """
        if not (verdict := self.verdict()):
            return None
        self.is_judged, scope, guard = True, self.scope, self.scope.guard
        log_wrong_calls(self.reply, scope, self.sent.model)
        if self.number == 1 and self.sent.expectation.follows_results:
            log_loops(self.reply, scope, self.sent)
        if self.offers_functions and (guard.on_turn or guard.recorders):
            lost = first.verdict() if first and first is not self else None
            of_a_retry = {"first": lost.kind.name, "is_taken": is_taken} if lost else {}
            guard.count(self._turn(verdict, retried), **of_a_retry)
        if retried:
            about = {**self.about(verdict), "attempt": self.number, "tokens": self.reply.tokens}
            log("warning", "safetools.retried", **about)
        return verdict

    def about(self, verdict: Verdict) -> dict[str, Any]:
        """The fields that each log event on a lost turn has."""
        tool = self.scope.name_to_show(verdict.tools[0]) if verdict.tools else None
        return {"model": self.sent.model, "kind": verdict.kind.name, "tool": tool}

    def _turn(self, verdict: Verdict, retried: bool) -> Turn:
        return Turn(
            time=time.time(),
            api=self.sent.api,
            model=self.sent.model,
            response_id=self.reply.response_id,
            outcome=verdict.kind.name,
            is_lost=verdict.kind.is_lost,
            finish_reason=verdict.turn.reason,
            tools=tuple(dict.fromkeys(map(self.scope.name_to_show, verdict.tools))),
            attempt=self.number,
            retried=retried,
            tokens=self.reply.tokens,
            names=self.scope.callable_tools.name_safety,
            label=self.scope.guard.label or "",
        )

    # A turn that the SDK continues in another request

    def go_on_from(self, token: object) -> None:
        """Take up the turn that the request with this continuation token goes on with."""
        obstacle = self.sent.obstacle or "it goes on with a turn that the caller has a part of"
        self.sent = self.sent._replace(obstacle=obstacle)
        earlier = self.scope.guard.memory.replies_so_far.get(token_key(token))
        if earlier is None:  # its beginning is not known, so silence now may follow an answer
            self.is_judged = True
            return
        self.reply.candidates = copy.deepcopy(earlier.candidates)
        self.reply.earlier_tokens, self.reply.stalls = earlier.tokens or 0, earlier.stalls

    def _keep_for_the_next_request(self) -> None:
        if self.reply.continuation:
            pieces = (text for said in self.reply.candidates.values() for text in said.text)
            size = sum(_BYTES_PER_PIECE + len(text) for text in pieces)
            key = token_key(self.reply.continuation)
            self.scope.guard.memory.replies_so_far.put(key, self.reply, size)


class Loss:
    """A lost turn that stands after `attempts` in all. `obstacle` is what kept a retry from it."""

    def __init__(self, lost: Attempt, attempts: int = 0, obstacle: str = "") -> None:
        verdict = lost.verdict()
        assert verdict
        self._lost, self._verdict, self._attempts = lost, verdict, attempts or lost.number
        self._about = lost.about(verdict)
        self._advice = verdict.kind.advice
        if obstacle:
            self._advice = f"it was not sent again, since {obstacle}; {self._advice}"
        if verdict.kind.name == "empty":
            causes = causes_of_silence(lost.sent.body, lost.sent.resource)
            self._advice = " ".join(
                [*map(str, causes), *["Otherwise,"] * bool(causes), self._advice]
            )
        self._suspects = found = _suspects(lost.scope, self._about["tool"])
        self._named = [printable(f"{f.tool}: {f.path} [{f.rule}]") for f in found[:_MOST_NAMED]]
        if len(found) > _MOST_NAMED:
            self._named.append(f"and {len(found) - _MOST_NAMED} more")

    def report(self, *, may_raise: bool) -> None:
        """Log it, keep an incident, and do what `on_malformed` says."""
        guard, reason = self._lost.scope.guard, self._verdict.turn.reason
        if guard.mode == "trial":
            return
        about = {**self._about, "finish_reason": reason, "attempts": self._attempts}
        log("warning", "safetools.malformed_call", **about, suspects=self._named, help=self._advice)
        if guard.incidents:
            self._keep_in(guard.incidents)
        if guard.on_malformed not in (None, "log") and self._about["kind"] in guard.act_on:
            self._act(may_raise)

    def _keep_in(self, folder: str) -> None:
        """Save an incident, if this is one of the first few of its kind there."""
        names = (f"{self._about['kind']}-{number + 1}.json" for number in range(_MOST_INCIDENTS))
        try:
            if free := [path for name in names if not (path := Path(folder, name)).exists()]:
                write_incident_once(free, self._error()._without_secrets())
        except OSError as error:
            if first_time("incidents", folder):
                log("warning", "safetools.record_failed", path=folder, cause=error.strerror)

    def _act(self, may_raise: bool) -> None:
        """Raise the error, or give it to `on_malformed`. Unless it `may_raise`, it is dropped."""
        error, on_malformed = self._error(), self._lost.scope.guard.on_malformed
        try:
            if not callable(on_malformed):
                raise error
            on_malformed(error)
        except MalformedCallError as raised:
            if may_raise or raised is not error:
                raise

    def _error(self) -> MalformedCallError:
        """Its text is one sentence, since a framework may show that to an end user."""
        sent = self._lost.sent
        error = MalformedCallError(
            self._headline(),
            self._lost.last_chunk,
            sent.model,
            self._suspects,
            kind=cast(LossKind, self._about["kind"]),
            request=json.loads(json.dumps(sent.body)),  # parts of the body are the guard's own
            attempts=self._attempts,
        )
        for note in (*(f"suspect: {each}" for each in self._named), f"help: {self._advice}"):
            error.add_note(note)
        error._context = _context(self._lost.scope, sent)
        return error

    def _headline(self) -> str:
        tool, reason = self._about["tool"], self._verdict.turn.reason
        details = [f"calling {quoted(tool)}"] if tool else []
        details += [f"ending in {reason}"] if reason else []
        details += [f"after {counted(self._attempts, 'attempt')}"] if self._attempts > 1 else []
        deed = f"{self._about['model']} {self._verdict.kind.headline}"
        return printable(", ".join([deed, *details]))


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
