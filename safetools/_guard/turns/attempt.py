"""`Attempt`: one time that a request is sent, with its outcome."""

import copy
import time
from collections.abc import Iterator
from typing import Any

from safetools._base.fields import Json
from safetools._base.locks import lazy
from safetools._base.log import log
from safetools._base.turn import Turn
from safetools._guard.memory import Cache, token_key
from safetools._guard.scope import Scope
from safetools._guard.transcript import BegunCall, Reply, SentRequest
from safetools._guard.turns.leaks import prose_before_a_leak
from safetools._guard.turns.loops import log_loops
from safetools._guard.turns.outcomes import Verdict, judge
from safetools._guard.turns.wrong_calls import fault_of, log_wrong_calls

_BYTES_PER_PIECE = 100
_REPLIES_SO_FAR = Cache[Reply]()  # by the continuation token with which a turn goes on


class Attempt:
    """One sending of a request, and its answer. An API fills `reply`, and then calls `count`.

    A request that offers no function has no `Turn`. Its answer is lost only if it tries to call.
    """

    def __init__(self, scope: Scope, sent: SentRequest, number: int = 1) -> None:
        self.scope, self.sent, self.number = scope, sent, number
        self.reply = Reply(expected=sent.expectation.candidates)
        self.chunks: list[Json] = []  # of a lost turn or a retry: those that the caller has not had
        self.last_chunk: Any = None  # or the whole answer
        self.offers_functions = scope.offered.may_have_functions or scope.guard.mode == "trial"
        self.is_judged = False

    @property
    def identity(self) -> Json:
        """The fields that each log event about this turn has."""
        return {"model": self.sent.model, "response_id": self.reply.response_id}

    def calls_in_doubt(self) -> Iterator[BegunCall]:
        """The calls that are wrong or unfinished.

        A stream asks at each chunk, so the calls that are known to be good are not read again.
        """
        for said in self.reply.candidates.values():
            for place in range(said.good_calls, len(said.calls)):
                call = said.calls[place]
                if not call.is_closed or self.is_wrong(call):
                    yield call
                elif place == said.good_calls:
                    said.good_calls += 1

    def wrong_calls(self) -> list[BegunCall]:
        return list(filter(self.is_wrong, self.calls_in_doubt()))

    def is_wrong(self, call: BegunCall) -> bool:
        return fault_of(call, self.scope, self.sent.expectation) is not None

    def must_not_run(self, call: BegunCall) -> bool:
        """Whether a call is wrong, and the settings do not ask to have it handed on as it is."""
        guard = self.scope.guard
        if guard.mode != "guard" or not self.is_wrong(call):
            return False
        is_withheld = call.fault == "unexpected" and self.scope.is_registered(call.name)
        return is_withheld or (guard.on_malformed != "log" and call.fault in guard.act_on)

    def needs_another_name(self, call: BegunCall) -> bool:
        """Whether a call that must not run would do so. One that lacks a required key would not."""
        return self.must_not_run(call) and not call.lacks_required_key

    def is_not_made(self, key: object) -> bool:
        """Whether the call that the reply has at `key` goes on under a name that cannot run."""
        calls = (said.call_at.get(key) for said in self.reply.candidates.values())
        return any(map(self.needs_another_name, filter(None, calls)))

    def verdict(self) -> Verdict | None:
        """The outcome that the turn has if it ends now.

        It is `None` if the turn goes on in another request, met an HTTP error, or was free to be
        silent.
        """
        return self._final_verdict if self.reply.is_final else self._verdict()

    @property
    def outcome(self) -> Verdict:
        """The verdict of an attempt that is known to have one."""
        verdict = self.verdict()
        assert verdict
        return verdict

    @property
    def text(self) -> str:
        return "".join(self.outcome.turn.said.text)

    @property
    def prose_before_its_leak(self) -> str:
        kind, turn = self.outcome
        if kind.name != "leaked" or turn.said.has_used_builtin:  # a built-in's code is no prose
            return ""
        return prose_before_a_leak(self.text, self.scope.callable_tools)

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

    def count(
        self, *, retried: bool, first: "Attempt | None" = None, is_taken: bool = True
    ) -> Verdict | None:
        """Log what is odd about the turn, and give it to `on_turn` and the record.

        A retry's line also says what its `first` attempt was, and whether it took that one's place.
        """
        if not (verdict := self.verdict()):
            return None
        self.is_judged, scope, guard = True, self.scope, self.scope.guard
        log_wrong_calls(self.reply, scope, self.identity)
        if self.number == 1 and self.sent.expectation.follows_results:
            log_loops(self.reply, scope, self.sent, self.identity)
        if self.offers_functions and (guard.on_turn or guard.recorders):
            lost = first.verdict() if first and first is not self else None
            of_a_retry = {"first": lost.kind.name, "is_taken": is_taken} if lost else {}
            guard.count(self._turn(verdict, retried), **of_a_retry)
        if retried:
            about = {
                **self.about(verdict),
                "attempt": self.number,
                "tokens": self.reply.tokens.total,
            }
            log("warning", "safetools.retried", **about)
        return verdict

    def about(self, verdict: Verdict) -> dict[str, Any]:
        """The fields that each log event on a lost turn has."""
        tool = self.scope.name_to_show(verdict.tools[0]) if verdict.tools else None
        return {**self.identity, "kind": verdict.kind.name, "tool": tool}

    def _turn(self, verdict: Verdict, retried: bool) -> Turn:
        tokens = self.reply.tokens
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
            tokens=tokens.total,
            names=self.scope.callable_tools.name_safety,
            label=self.scope.guard.label or "",
            mends=self.sent.mends,
            input_tokens=tokens.input,
            cached_tokens=tokens.cached,
        )

    # A turn that the SDK continues in another request

    def go_on_from(self, token: object) -> None:
        """Take up the turn that the request with this continuation token goes on with."""
        obstacle = self.sent.obstacle or "it goes on with a turn that the caller has a part of"
        self.sent = self.sent._replace(obstacle=obstacle)
        earlier = self.scope.guard.memory[_REPLIES_SO_FAR].get(token_key(token))
        if earlier is None:  # its beginning is not known, so silence now may follow an answer
            self.is_judged = True
            return
        self.reply.candidates = copy.deepcopy(earlier.candidates)
        for said in self.reply.candidates.values():  # an `id()` does not hold for a copy
            said.call_at = {k: call for k, call in said.call_at.items() if not isinstance(k, int)}
        self.reply.earlier_tokens, self.reply.stalls = earlier.tokens, earlier.stalls

    def keep_for_the_next_request(self) -> None:
        if self.reply.continuation:
            size = 0
            for said in self.reply.candidates.values():
                said.parts = []  # a continued turn is not retried
                size += sum(_BYTES_PER_PIECE + len(text) for text in said.text)
            key = token_key(self.reply.continuation)
            self.scope.guard.memory[_REPLIES_SO_FAR].put(key, self.reply, size)
