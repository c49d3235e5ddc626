"""The exchange of the Interactions API."""

import copy
from collections.abc import Iterable
from typing import Any

from safetools._base.fields import Json, each, edit, get, listed
from safetools._guard.checker import on_the_wire
from safetools._guard.exchange import Flow, Received, parsed
from safetools._guard.generate.request import builtins
from safetools._guard.guard import Guard
from safetools._guard.interactions import editing, reading
from safetools._guard.interactions.events import Events
from safetools._guard.interactions.steps import DECLARING, Steps, is_function, recall_conversation
from safetools._guard.judged import JudgedExchange
from safetools._guard.known import NO_TOOLS, UNSEEN, OtherTools
from safetools._guard.memory import Memory, StoredCalls
from safetools._guard.refused.mending import Mending
from safetools._guard.scope import Scope
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.limits import Deadline
from safetools._guard.turns.outcomes import FILTERED, MALFORMED, UNEXPECTED
from safetools._guard.turns.past import Past
from safetools._guard.turns.transcript import Reply, SentRequest
from safetools._guard.turns.wrong_calls import correction
from safetools._guard.untranslated import check_untranslated

# The fields of a request that is never sent again, and why.
_SENT_ONCE = {
    "background": "it runs in the background",
    "webhook_config": "its webhook would be called twice",
}
_RETRIED_BY_THE_SDK = (408, 409, 429)


class InteractionExchange(JudgedExchange):
    """Creates an interaction or, given its id, gets or cancels one."""

    _note = staticmethod(reading.note)
    _with_feedback = staticmethod(editing.with_feedback)
    _without = staticmethod(editing.without_calls)

    def __init__(
        self,
        guard: Guard,
        body: Json,
        deadline: Deadline,
        interaction_id: str | None = None,
        last_event_id: str | None = None,
    ) -> None:
        self.guard = guard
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
        if stored := memory.stored_calls(body.get("previous_interaction_id")):
            body = editing.with_results(body, stored.errors)
        past = Past(self._scope, lambda: _with_stored_calls(body, memory))
        if interaction_id:
            first = self._fetched(interaction_id, is_resumed=bool(last_event_id))
        else:
            first = self._created(body, past)
        super().__init__(first, past, deadline)
        self.body = body
        self._steps = Steps(self._scope, interaction_id, self._added)
        self._events = Events(self._steps, body.get("continuation_token"), last_event_id)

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

    def _created(self, body: Json, past: Past) -> Attempt:
        model, expected = body.get("model") or body.get("agent") or "", reading.expectation(body)
        obstacle = next((why for field, why in _SENT_ONCE.items() if body.get(field)), "")
        obstacle = "its input is silent" if expected.may_be_silent else obstacle
        sent = SentRequest("interactions", str(model), body, expected, past, obstacle)
        first = Attempt(self._scope, sent)
        if token := body.get("continuation_token"):
            first.go_on_from(token)
        return first

    def _fetched(self, interaction_id: str, *, is_resumed: bool) -> Attempt:
        """The attempt that is fetched. It is counted only if its creation has left that undone."""
        created = self.guard.memory.attempts_to_fetch.get(interaction_id)
        sent = created.sent if created else SentRequest("interactions", "", {})
        fetched = Attempt(self._scope, sent._replace(obstacle="it was only fetched"))
        fetched.is_judged = created is None or created.is_judged
        if created and is_resumed:
            fetched.reply.candidates = copy.deepcopy(created.reply.candidates)
        return fetched

    def _restored(self, answer: Json, *, may_raise: bool = True) -> Flow[Received]:
        try:
            return (yield from super()._restored(answer, may_raise=may_raise))
        finally:
            self._remember()

    def rejected(self, text: str, status: int) -> Flow[Received | None]:
        """An error may be a lost turn. If that stands, the SDK raises its own exception."""
        answer = parsed(text)
        if str(get(answer, "error", "code")) not in MALFORMED | UNEXPECTED | FILTERED:
            return None
        if status in _RETRIED_BY_THE_SDK or status >= 500:
            self._first.sent = self._first.sent._replace(obstacle="the SDK retries such an error")
        final = yield from self._restored(answer, may_raise=False)
        return final if final.response else None

    def close(self) -> None:
        super().close()
        self._remember()

    def _remember(self) -> None:
        """Keep what a later request needs of the interaction that the caller has."""
        if not (name := self._steps.interaction_id):
            return
        memory, taken = self.guard.memory, self._taken
        wrong = taken.calls_to_take_out()
        if wrong or not taken.is_judged or memory.attempts_to_fetch.get(name):
            memory.attempts_to_fetch.put(name, taken, len(str(taken.sent.body)))
        if taken.reply.calls and taken.sent.body and taken.sent.body.get("store") is not False:
            steps = [editing.call_step(call) for call in taken.reply.calls if call not in wrong]
            errors = [
                editing.error_step(call, correction(call, self._scope, taken.sent.expectation))
                for call in wrong
            ]
            memory.store_calls(name, StoredCalls(steps, errors, _answered_id(taken.sent.body)))

    def _note_end(self, reply: Reply) -> None:
        if self._first.sent.body.get("background") and not reply.has_ended:
            reply.is_unfinished = True  # it runs on without its stream

    def _translated(self, chunks: list[Json], *, is_last: bool = False) -> list[Json]:
        if not self._taken.reply.is_stream:
            return list(map(self._steps.interaction_from_wire, chunks))
        events = [event for chunk in chunks for event in self._events.feed(chunk)]
        return events + self._events.finish() if is_last else events

    def _with_usage(self, chunks: list[Json], usage: Json) -> list[Json]:
        initial = get(self._first.reply.usage, "total_input_tokens")
        return editing.with_usage(chunks, {**usage, "initial_input_tokens": initial})

    def _stored_as(self, reply: Reply) -> str | None:
        return None if self.body.get("store") is False else reply.response_id

    def _no_resuming(self) -> list[Json]:
        """Once it has a continuation token, the SDK goes on unless it gets an `error` event."""
        error = get(self._first.last_chunk, "error") or {"message": "safetools ended this stream"}
        return [{"event_type": "error", "error": error}] * self._events.is_resumable

    def notes(self, rejection: str, second: str | None = None) -> Iterable[str]:
        if self._first.is_judged:  # it is a lost turn, or was only fetched
            return ()
        return Mending(self._scope, self._first.sent).note_refusal(rejection)


def _answered_id(request: Json) -> object:
    """The interaction whose calls a request answers, if it does."""
    has_results = any(step.get("type") == "function_result" for step in each(request, "input"))
    return request.get("previous_interaction_id") if has_results else None


def _with_stored_calls(request: Json, memory: Memory) -> Json:
    """A request with the calls that led to it before its input, as far as they are remembered."""
    steps, seen, name = listed(request.get("input")), set(), _answered_id(request)
    while name not in seen and (stored := memory.stored_calls(name)):
        seen.add(name)
        steps, name = [*stored.steps, *steps], stored.answered_id
    return {**request, "input": steps}
