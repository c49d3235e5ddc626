"""The exchange of inline batches, whose requests each have tools of their own."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from safetools._base.errors import TranslationError
from safetools._base.fields import Json, each, edit, get, keys_in, replace, without
from safetools._base.names import quoted
from safetools._check.tool import CheckedTool
from safetools._guard.exchange import Exchange
from safetools._guard.generate.parts import Candidates
from safetools._guard.generate.reading import expectation, note_answer, past_of
from safetools._guard.generate.request import request_to_wire
from safetools._guard.guard import Guard
from safetools._guard.history import FunctionCall
from safetools._guard.known import NO_TOOLS, UNSEEN, KnownTools
from safetools._guard.memory import Cache
from safetools._guard.refused.faults import blamed
from safetools._guard.refused.notes import notes_on_request
from safetools._guard.scope import Scope
from safetools._guard.transcript import Expectation, SentRequest
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.loss import end_unretried
from safetools._guard.untranslated import check_untranslated

_ENTRIES = ("batch", "inputConfig", "requests", "requests")
_OUTPUTS = (("metadata", "output", "inlinedResponses"), ("response", "inlinedResponses"))
_REQUEST_INDEX = re.compile(r"requests\[(\d{1,9})\]")
_FAILED_PRECONDITION = 9


class Asked(NamedTuple):
    """What one request of a batch expects, and the tools whose results it ends with."""

    expectation: Expectation = Expectation()
    has_run: frozenset[str] = frozenset()


# By a batch's name: each request with the hash of its metadata, and whether it has been counted.
_ASKED = Cache[list[tuple[int | None, Asked]]](32_000_000)
_COUNTED = Cache[bool]()
_Requests = dict[tuple[KnownTools, Asked], None]  # the distinct ones, in order


class BatchExchange(Exchange):
    """Creates, gets or lists batches."""

    reads_answers = True

    def __init__(self, guard: Guard, body: Json, model: str) -> None:
        self._model = model
        self.guard = guard
        self._requests: list[tuple[Json, Scope]] = []
        self._expectations: list[tuple[int | None, Asked]] = []
        check_untranslated(guard, edit(body, (*_ENTRIES, "request"), lambda request: {}))
        super().__init__(guard, edit(body, _ENTRIES, self._entry))

    def _entry(self, entry: Json) -> Any:
        def translate(request: Json) -> Json:
            wire, scope = request_to_wire(self.guard, request, self._model)
            asked = Asked(expectation(wire), past_of(wire, scope).just_run)
            self._requests.append((wire, scope))
            self._expectations.append((_metadata(entry), asked))
            return wire

        return edit(entry, ("request",), translate)

    def notes(self, rejection: str) -> Iterable[str]:
        named = [int(index) for index in _REQUEST_INDEX.findall(rejection)]
        requests = [self._requests[i] for i in named if i < len(self._requests)] or self._requests
        distinct = {scope.offered: (request, scope) for request, scope in requests}
        notes = (
            notes_on_request(rejection, body, scope, blamed(body, self._model, rejection))
            for body, scope in list(distinct.values())[:5]
        )
        return dict.fromkeys(note for some in notes for note in some)

    def translate(self, answer: Any) -> Any:
        guard = self.guard
        if self._requests:
            name = get(answer, "name")
            guard.memory.remember("batch", name, *(scope.offered for _, scope in self._requests))
            size = 100 * len(self._expectations)
            guard.memory[_ASKED].put(str(name), self._expectations, size)
        answer = edit(answer, ("operations",), lambda batch: _Answers(guard, batch, True).batch)
        return edit(answer, (), lambda batch: _Answers(guard, batch, False).batch)


class _Answers:
    """One batch in original names.

    Its answers may come in any order (https://github.com/googleapis/python-genai/issues/1909), so
    each is matched to its request by the metadata that it echoes, or else by the tools it calls.
    """

    def __init__(self, guard: Guard, batch: Json, is_listed: bool) -> None:
        self._guard = guard
        self._is_listed = is_listed
        self._model = str(get(batch, "metadata", "model") or "")
        sent = guard.memory.recall_all("batch", batch.get("name")) or [UNSEEN]
        name = str(batch.get("name"))
        expectations = guard.memory[_ASKED].get(name) or [(None, Asked())] * len(sent)
        self._by_metadata: dict[int | None, _Requests] = defaultdict(dict)
        self._all: _Requests = {}
        for known, (metadata, expected) in zip(sent, expectations, strict=False):
            self._by_metadata[metadata][known, expected] = self._all[known, expected] = None
        self._matched: dict[int | None, tuple[Scope, SentRequest]] = {}
        self._done: tuple[Any, Any] = (None, None)
        has_answers = any(each(batch, *path, "inlinedResponses") for path in _OUTPUTS)
        # A batch may be polled, and its answers are counted once.
        self._is_news = has_answers and guard.memory[_COUNTED].add(name, True)
        for path in _OUTPUTS:
            batch = edit(
                batch, path, lambda output: replace(output, "inlinedResponses", self._list)
            )
        self.batch = batch

    def _match(self, entry: Json) -> tuple[Scope, SentRequest]:
        """The tools of the requests that an answer may belong to, and what they all expect."""
        metadata = _metadata(entry)
        key = metadata if metadata in self._by_metadata else None
        if key not in self._matched:
            requests = self._all if key is None else self._by_metadata[key]
            asked = [one.expectation for _, one in requests]
            choices = {one.allowed for one in asked}
            expected = Expectation(
                allowed=choices.pop() if len(choices) == 1 else None,
                must_call=all(one.must_call for one in asked),
                wants_json=any(one.wants_json for one in asked),
            )
            has_run = {name for _, one in requests for name in one.has_run}
            scope = _BatchScope(self._guard, [known for known, _ in requests])
            self._matched[key] = scope, SentRequest("batch", self._model, None, expected, has_run)
        return self._matched[key]

    def _list(self, entries: Any) -> Any:
        if entries != self._done[0]:  # the server sends the same answers in two places
            self._done = entries, edit(entries, (), self._entry)
            self._is_news &= not entries
        return entries if self._done[1] is self._done[0] else self._done[1]

    def _entry(self, entry: Json) -> Any:
        def restored(response: Json) -> Any:
            attempt = Attempt(*self._match(entry))
            note_answer(attempt.reply, response)
            attempt.last_chunk, attempt.reply.is_final = response, True
            if self._is_news:
                end_unretried(attempt, may_raise=False)  # an error would hide the other answers
            return Candidates(attempt.scope, {}).translate(response, attempt.is_not_made)

        try:
            return edit(entry, ("response",), restored)
        except TranslationError as error:
            if not self._is_listed:
                raise
            # One batch must not hide the others, and its aliases must not pass for originals.
            failure = {"code": _FAILED_PRECONDITION, "message": f"safetools: {error}"}
            return {**without(entry, "response"), "error": failure}


class _BatchScope(Scope):
    """The tools of all the requests that an answer may belong to."""

    def __init__(self, guard: Guard, sets: Sequence[KnownTools]) -> None:
        others = NO_TOOLS.others
        for known in sets:
            others |= known.others
        tools = dict.fromkeys(tool for known in sets for tool in known.tools)
        super().__init__(guard, sets[0] if len(sets) == 1 else KnownTools(tools, 0, others))
        self._namesakes = defaultdict[str, list[CheckedTool]](list)
        for tool in tools:
            self._namesakes[tool.plan.name].append(tool)

    def namesakes(self, name: object) -> list[CheckedTool]:
        called = self.called(name)
        return self._namesakes.get(called.plan.name, [called]) if called else []

    def from_wire(self, call: FunctionCall) -> FunctionCall:
        tools = self.namesakes(call.name)
        if len(tools) < 2:
            return super().from_wire(call)
        readings = [(self.translated_by(tool, call), tool) for tool in tools]
        fitting = [
            reading
            for reading, tool in readings
            if all(key in tool.property_names for key in keys_in(reading.args))
        ]
        first, *rest = fitting or [reading for reading, _ in readings]
        if any(reading != first for reading in rest):
            raise TranslationError(
                f"the batch has several tools that go by {quoted(call.name)}, and this call fits "
                "more than one; give each request its own `metadata`"
            )
        return first


def _metadata(entry: Json) -> int | None:
    metadata = entry.get("metadata")
    return hash(json.dumps(metadata, sort_keys=True, default=str)) if metadata else None
