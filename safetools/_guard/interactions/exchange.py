"""The exchange of the Interactions API."""

import json
from collections.abc import Iterable
from typing import Any

from safetools._base.fields import Json, each, edit, get
from safetools._guard.checker import on_the_wire
from safetools._guard.generate.request import builtins
from safetools._guard.guard import Guard
from safetools._guard.interactions.events import Events
from safetools._guard.interactions.reading import (
    expectation,
    note_error,
    note_event,
    note_interaction,
)
from safetools._guard.interactions.steps import DECLARING, Steps, is_function, recall_conversation
from safetools._guard.judged import JudgedExchange
from safetools._guard.known import NO_TOOLS, UNSEEN, OtherTools
from safetools._guard.rejection import notes_on_request
from safetools._guard.scope import Scope
from safetools._guard.turns.attempts import Attempts, RetryBudget
from safetools._guard.turns.outcomes import FILTERED, MALFORMED, UNEXPECTED
from safetools._guard.turns.transcript import BegunCall, Reply, SentRequest
from safetools._guard.untranslated import check_untranslated

_RETRIED_BY_THE_SDK = (408, 409, 429)


class InteractionExchange(JudgedExchange):
    """Creates an interaction or, given its id, gets or cancels one."""

    def __init__(
        self,
        guard: Guard,
        body: Json,
        budget: RetryBudget,
        interaction_id: str | None = None,
        last_event_id: str | None = None,
    ) -> None:
        self.guard = guard
        self._given_id = interaction_id
        self._last_event_id = last_event_id
        others = (tool.get("type") for tool in each(body, "tools") if not is_function(tool))
        self._declared = NO_TOOLS.beside(builtins(others))
        self._added = NO_TOOLS
        self._on_the_wire: set[int] = set()
        body = self._declare(body, "tools")
        body = edit(body, ("input",), self._declare_in_step)
        check_untranslated(guard, body, apart_from=self._on_the_wire)

        # `tools` hold for one interaction: https://ai.google.dev/gemini-api/docs/interactions.
        # Those that a step has added stay, as the step does.
        memory, earlier_id = guard.memory, interaction_id or body.get("previous_interaction_id")
        earlier, added = recall_conversation(memory, earlier_id)
        self._added = self._added.over(added)
        offered = self._added.over(self._declared).over(
            memory.recall("interaction", interaction_id)
        )
        offered = offered.over(memory.recall("cache", body.get("cached_content")))
        if body.get("agent"):  # an agent has tools of its own
            offered = offered.over(UNSEEN)
        if body.get("agent") or body.get("environment"):
            offered = offered.beside(OtherTools(has_effects=True))
        self._scope = Scope(guard, offered, earlier)
        if guard.keeps_history:
            body = Steps(self._scope, interaction_id).request_to_wire(body)
        super().__init__(body, self._attempts_of(self._scope, body, budget))

    def _declare(self, holder: Json, field: str) -> Any:
        functions = list(filter(is_function, each(holder, field)))
        known = self.guard.checker.check(functions, is_gemini=False)
        if field == "tools":
            self._declared = known.over(self._declared)
        elif field != "removed_tools":
            self._added = known.over(self._added)
        wire = dict(zip(map(id, functions), on_the_wire(functions, known), strict=True))
        self._on_the_wire.update(map(id, wire.values()))
        return edit(holder, (field,), lambda tool: wire.get(id(tool), tool))

    def _declare_in_step(self, step: Json) -> Json:
        for field in DECLARING.get(str(step.get("type")), ()):
            step = self._declare(step, field)
        return step

    def _attempts_of(self, scope: Scope, body: Json, budget: RetryBudget) -> Attempts:
        """New attempts or, for an interaction that is fetched, those that are yet to be judged."""
        sent = SentRequest(
            "interactions",
            str(body.get("model") or body.get("agent") or ""),
            body,
            expectation(body),
        )
        attempts = Attempts(scope, sent, None if body.get("background") else budget)
        if token := body.get("continuation_token"):
            attempts.go_on_from(token)
        if self._given_id:
            waiting: Attempts | None = self.guard.memory.streams.get((self._given_id, "waiting"))
            attempts.is_judged = True  # by whoever created it
            attempts = waiting or attempts
            attempts.can_be_resent = False
        return attempts

    def _begin_attempt(self) -> None:
        super()._begin_attempt()
        allowed = self._attempts.sent.expectation.allowed
        self._steps = Steps(self._scope, self._given_id, allowed, self._added)
        self._events = Events(self._steps, self.body.get("continuation_token"), self._last_event_id)
        self._is_reading = self._is_stream = False
        self._is_resumable = bool(self.body.get("continuation_token"))

    def translate(self, answer: Any) -> Any:
        self._start_reading()
        translated = super().translate(answer)
        self._wait_for_the_outcome()
        return translated

    def restore_chunk(self, chunk: Any) -> Iterable[Any]:
        self._start_reading(is_stream=True)
        return super().restore_chunk(chunk)

    def _start_reading(self, *, is_stream: bool = False) -> None:
        """An interaction that is fetched comes from its beginning, unless a stream is resumed."""
        if not self._is_reading and self._given_id:
            attempts = self._attempts
            attempts.reply = attempts.reply if is_stream and self._last_event_id else Reply()
            attempts.reply.is_final = attempts.reply.is_unfinished = False
        self._is_reading, self._is_stream = True, is_stream

    def _note(self, reply: Reply, answer: Json) -> None:
        (note_event if self._is_stream else note_interaction)(reply, answer)
        self._is_resumable |= bool(reply.continuation)

    def _translated(self, answer: Json) -> list[Json]:
        if self._is_stream:
            return self._events.feed(answer)
        return [self._steps.interaction_from_wire(answer)]

    def _withholds(self, call: BegunCall) -> bool:
        return self._scope.may_be_renamed(call.name)

    def _rest(self) -> list[Json]:
        return self._events.finish()

    def end_of_stream(self) -> Iterable[Any]:
        if self._attempts.sent.body.get("background") and not self._has_ended:
            self._attempts.reply.is_unfinished = True  # it runs on without its stream
        return super().end_of_stream()

    def before_error(self) -> Iterable[Any]:
        """Also keeps the SDK from answering an error of the guard's with another request.

        Once it has a continuation token, the SDK takes any error for a dropped connection. An
        `error` event stops that.
        """
        yield from super().before_error()
        if self._has_raised and self._is_resumable:
            error = get(self._last, "error") or {"message": "safetools has ended this stream"}
            yield {"event_type": "error", "error": error}

    def close(self) -> None:
        super().close()
        self._wait_for_the_outcome()

    def _wait_for_the_outcome(self) -> None:
        """Keep an interaction that has no outcome yet, so that `get` can give it one."""
        if not self._attempts.is_judged and (name := self._steps.interaction_id):
            size = len(str(self._attempts.sent.body))
            self.guard.memory.streams.put((name, "waiting"), self._attempts, size)

    def rejected(self, text: str, status: int) -> None:
        try:
            errors = each(json.loads(text), "error")
        except ValueError:
            return
        if errors and str(errors[0].get("code")) in MALFORMED | UNEXPECTED | FILTERED:
            self._start_reading()
            note_error(self._attempts.reply, errors[0])
            if status in _RETRIED_BY_THE_SDK or status >= 500:
                self._attempts.can_be_resent = False
            self._attempts.end({"error": errors[0]}, may_raise=False)  # the SDK raises its own

    def notes(self, rejection: str) -> Iterable[str]:
        return notes_on_request(rejection, self.body, self._scope)
