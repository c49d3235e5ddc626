"""The exchange of the Interactions API."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

from safetools._base.fields import Json, edit, get
from safetools._base.lru import fingerprint
from safetools._guard.checker import on_the_wire
from safetools._guard.entries import Entry, after_the_prompt, entries, is_partial
from safetools._guard.exchange import parsed
from safetools._guard.flow import Deadline, Flow, Received
from safetools._guard.guard import Guard
from safetools._guard.interactions import editing, reading
from safetools._guard.interactions.events import Events
from safetools._guard.interactions.steps import (
    DECLARING,
    Steps,
    builtins_among,
    is_function,
    recall_conversation,
    tools_in,
)
from safetools._guard.judged import JudgedExchange
from safetools._guard.known import NO_TOOLS, UNSEEN, OtherTools
from safetools._guard.memory import Cache, Memory
from safetools._guard.refused.mending import note_rejection
from safetools._guard.scope import Scope
from safetools._guard.transcript import Reply, SentRequest
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.outcomes import FILTERED, MALFORMED, UNEXPECTED
from safetools._guard.turns.past import Past
from safetools._guard.untranslated import check_untranslated

# The fields of a request that is never sent again, and why.
_SENT_ONCE = {
    "background": "it runs in the background",
    "webhook_config": "its webhook would be called twice",
}
_RETRIED_BY_THE_SDK = (408, 409, 429)


class _StoredTurn(NamedTuple):
    """What has been said and called in an interaction that the server holds."""

    entries: list[Entry]
    previous_id: object


# Both by an interaction's id.
_STORED_TURNS = Cache[_StoredTurn]()
_ATTEMPTS_TO_FETCH = Cache[Attempt]()


class InteractionExchange(JudgedExchange):
    """Creates an interaction or, given its id, gets or cancels one."""

    _note = staticmethod(reading.note)
    _with_feedback = staticmethod(editing.with_feedback)
    _chunks_if_won = staticmethod(editing.after_attempts)
    _with_text_first = staticmethod(editing.with_text_first)

    def __init__(
        self,
        guard: Guard,
        body: Json,
        deadline: Deadline,
        interaction_id: str | None = None,
        last_event_id: str | None = None,
    ) -> None:
        self.guard = guard
        self._declared = self._added = self._removed = NO_TOOLS
        self._on_the_wire: set[int] = set()
        body = self._declare(body, "tools")
        body = edit(body, ("input",), self._declare_in_step)
        check_untranslated(guard, body, apart_from=self._on_the_wire)

        self._scope = self._scope_of(body, interaction_id)
        body = Steps(self._scope, interaction_id).request_to_wire(body)
        memory = guard.memory
        past = Past(self._scope, lambda: _history(body, memory), is_partial=is_partial(body))
        if interaction_id:
            first = self._fetched(interaction_id, is_resumed=bool(last_event_id))
        else:
            first = self._created(body, past)
        super().__init__(first, past, deadline)
        self.body = body
        self._steps = Steps(self._scope, interaction_id, self._added)
        self._events = Events(self._steps, body.get("continuation_token"), last_event_id)

    def _scope_of(self, body: Json, interaction_id: str | None) -> Scope:
        """The tools that the model may call, and those of the interactions before this one.

        `tools` hold for one interaction (https://ai.google.dev/gemini-api/docs/interactions), but
        a model that is given none may go on calling the earlier ones. Tools that a step has added
        stay, as the step does, until another removes them. Whether that also removes one which
        `tools` lists is not documented, so such a tool counts as offered.
        """
        memory, previous_id = self.guard.memory, body.get("previous_interaction_id")
        earlier, added = recall_conversation(memory, interaction_id or previous_id)
        removed = self._removed.by_name.keys()
        self._added = self._added.over(added.less(removed))
        if earlier is UNSEEN and (self._declared.others | self._added.others).finds_tools:
            self._added = self._added.over(UNSEEN)  # another worker may have seen it find some
        offered = self._added.over(self._declared)
        if not body.get("tools"):
            offered = offered.over(
                memory.recall("interaction", interaction_id or previous_id).less(removed)
            )
        offered = offered.over(memory.recall("cache", body.get("cached_content")))
        if body.get("agent") and not self._declared.tools:  # its own may be the toolbox's
            offered = offered.over(UNSEEN)
        if body.get("agent") or body.get("environment"):
            offered = offered.beside(OtherTools(has_unlisted_names=True, has_effects=True))
        return Scope(self.guard, offered, earlier.over(self._removed))

    def _declare(self, holder: Json, field: str) -> Any:
        if not (tools := tools_in(holder, field)):
            return holder
        functions = list(filter(is_function, tools))
        known = self.guard.checker.check(functions, is_gemini=False)
        others = builtins_among(tools)
        if field == "tools":
            self._declared = known.beside(others)
        elif field == "removed_tools":
            self._added = self._added.less(known.by_name.keys())
            self._removed = known.over(self._removed)
        else:
            self._added = known.beside(others).over(self._added)
            self._removed = self._removed.less(known.by_name.keys())
        wire = dict(zip(map(id, functions), on_the_wire(functions, known), strict=True))
        self._on_the_wire.update(map(id, wire.values()))
        return edit(holder, (field,), lambda tool: wire.get(id(tool), tool))

    def _declare_in_step(self, step: Json) -> Any:
        if "type" not in step:  # a turn, which holds its steps
            return edit(step, ("content",), self._declare_in_step)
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
        """The attempt for an interaction that is fetched. It is counted unless it already was."""
        created = self.guard.memory[_ATTEMPTS_TO_FETCH].get(interaction_id)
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
        """Retry an HTTP error that reports a lost turn. If none helps, the SDK raises the error."""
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
        request, taken.chunks = taken.sent.body, []
        if taken.wrong_calls() or not taken.is_judged or memory[_ATTEMPTS_TO_FETCH].get(name):
            memory[_ATTEMPTS_TO_FETCH].put(name, taken, len(str(request)))
        if taken.reply.calls and self.body.get("input") and request.get("store") is not False:
            history = entries(self.body)
            since = history[max(after_the_prompt(history) - 1, 0) :]
            said = [one if one.kind == "call" else one._replace(value=None) for one in since]
            said += (Entry("call", "", str(c.name), c.arguments) for c in taken.reply.calls)
            stored = _StoredTurn(said, request.get("previous_interaction_id"))
            memory[_STORED_TURNS].put(name, stored, len(fingerprint(stored) or b""))

    def _note_end(self, reply: Reply) -> None:
        if self._first.sent.body.get("background") and not reply.has_ended:
            reply.is_unfinished = True  # it runs on without its stream

    def _translated(self, chunks: list[Json], *, is_last: bool = False) -> list[Json]:
        self._steps.is_not_made = self._taken.is_not_made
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
        """An `error` event, without which the SDK would use its continuation token."""
        error = get(self._first.last_chunk, "error") or {"message": "safetools ended this stream"}
        return [{"event_type": "error", "error": error}] * self._events.is_resumable

    def notes(self, rejection: str) -> Iterable[str]:
        if self._first.is_judged:  # it is a lost turn, or was only fetched
            return ()
        return note_rejection(self._first.sent, self._scope, rejection)


def _history(request: Json, memory: Memory) -> list[Entry]:
    """A request's history, with the interactions before it as far back as they are remembered."""
    turns, seen = [entries(request)], set()
    name = str(request.get("previous_interaction_id"))
    while name not in seen and (stored := memory[_STORED_TURNS].get(name)):
        seen.add(name)
        turns.append(stored.entries)
        name = str(stored.previous_id)
    return [entry for turn in reversed(turns) for entry in turn]
