"""Translates the calls and results in a content's parts, for generate, batches and Live."""

import functools
from typing import Any

from safetools._base.fields import Json, each, edit, get, replace, spellings
from safetools._base.locks import lazy
from safetools._check.rename import json_path
from safetools._check.rename.translate import masked, written_twice
from safetools._guard.earlier import EarlierCalls
from safetools._guard.generate.reading import argument_paths
from safetools._guard.history import MODEL_ROLES, CallIdentity, FunctionCall
from safetools._guard.memory import Cache, token_key
from safetools._guard.scope import IsNotMade, Scope, with_call, with_names
from safetools._schema.node import Step

_CALL_KEYS, _RESULT_KEYS = spellings("functionCall"), spellings("functionResponse")
FUNCTION_KEYS = frozenset(_CALL_KEYS + _RESULT_KEYS)
_OPEN_CALLS = Cache[tuple[Any, bool]]()  # by the continuation token with which a turn goes on


def _read(call: Json, name: Any) -> FunctionCall:
    return FunctionCall(name, call.get("args"), argument_paths(call))


def _write(call: Json, before: FunctionCall, after: FunctionCall) -> Json:
    call = with_call(call, "args", before, after)
    if after.paths != before.paths:
        paths = iter(after.paths)

        def place(arg: Json) -> Json:
            path = next(paths)
            return replace(arg, "jsonPath", lambda _: path)

        call = edit(call, ("partialArgs",), place)
    return call


def _identity(part: Json, call: Json, context: int, before: CallIdentity) -> CallIdentity:
    """The identity of a call. `before` is that of the one before it in its turn."""
    signature, turn = get(part, "thoughtSignature"), before.signature or before.turn
    return CallIdentity(call.get("id"), signature and token_key(signature), context, turn)


def _context_after(context: int, content: Json) -> int:
    """A running hash of what the user has said.

    The model's turns are left out, since callers split and join them in many ways.
    """
    if content.get("role") not in MODEL_ROLES:
        for part in each(content, "parts"):
            context = hash((context, str(part.get("text"))))
    return context


class HistoryParts:
    """Puts the contents of one history into wire names, in order."""

    def __init__(self, scope: Scope) -> None:
        self._calls = EarlierCalls(scope)
        self._context = 0
        self._role: Any = None
        self._latest = CallIdentity()
        self._name: Any = None  # the later pieces of a streamed call do not repeat its name

    def content(self, content: Json) -> Any:
        if content.get("role") in MODEL_ROLES and self._role not in MODEL_ROLES:
            self._calls.begin_model_turn()
            self._latest = CallIdentity()
        self._context, self._role = _context_after(self._context, content), content.get("role")
        return edit(content, ("parts",), self._part)

    def _part(self, part: Json) -> Json:
        for key, value in part.items():
            if key in _CALL_KEYS and isinstance(value, dict):
                call, self._name = value, value.get("name") or self._name
                given = _read(call, self._name)
                self._latest = _identity(part, call, self._context, self._latest)
                written = self._calls.call(given, self._latest, is_piece=not call.get("name"))
                edited = _write(call, given, written)
            elif key in _RESULT_KEYS and isinstance(value, dict):
                edited = self.result(value)
            else:
                continue
            if edited is not value:
                part = {**part, key: edited}
        return part

    def result(self, result: Json) -> Json:
        return self._calls.result(result, result.get("id"), "response")


class AnswerParts:
    """Puts the parts of one candidate into original names, in order. `contents` is its history."""

    def __init__(self, scope: Scope, contents: Any = ()) -> None:
        self._scope = scope
        self.open_call: tuple[Any, bool] = (None, False)  # the latest name; whether more follows
        self._contents = contents
        self._latest = CallIdentity()
        self._streamed: dict[tuple[Step, ...], Step] = {}
        self._handed_on_as: Any = None  # the name of the open call
        self.is_not_made: IsNotMade = lambda key: False

    @lazy
    def _context(self) -> int:
        return functools.reduce(_context_after, each(self._contents), 0)

    def part(self, part: Json) -> Any:
        if FUNCTION_KEYS.isdisjoint(part):
            return part
        edited = edit(part, ("functionCall",), lambda call: self.call(call, part))
        return edit(edited, ("functionResponse",), self._result)

    def _result(self, result: Json) -> Json:
        return with_names(result, "name", self._scope.original_name)

    def call(self, call: Json, part: Json | None = None) -> Json:
        name = call.get("name")
        if name and self.open_call != (name, True):
            self._streamed = {}
        name = name or self.open_call[0]
        self.open_call = name, bool(get(call, "willContinue"))
        written = _read(call, name)
        self._latest = _identity(part or {}, call, self._context, self._latest)
        is_not_made = self.is_not_made(id(call))
        given = self._scope.receive(written, self._latest, is_not_made=is_not_made)
        if written.paths and given is not written and not is_not_made:
            self._refuse_two_spellings(written, given)
        if is_not_made and given.name != self._handed_on_as:  # its first piece may have gone on
            call = {**call, "name": name}
        self._handed_on_as = given.name
        return _write(call, written, given)

    def _refuse_two_spellings(self, written: FunctionCall, given: FunctionCall) -> None:
        for path, original in zip(written.paths, given.paths, strict=True):
            if isinstance(path, str):
                translated = json_path.parse(original)
                for depth, step in enumerate(json_path.parse(path), 1):
                    first = self._streamed.setdefault(tuple(translated[:depth]), step)
                    if first != step:
                        tool = self._scope.called(written.name)
                        names = tool.property_names if tool else ()
                        raise written_twice([*masked(translated[: depth - 1], names), first], step)


class Candidates:
    """Translates the candidates of one answer to `request`, whole or chunk by chunk."""

    def __init__(self, scope: Scope, request: Json) -> None:
        self._memory = scope.guard.memory[_OPEN_CALLS]
        self._scope = scope
        self._contents = request.get("contents")
        self._parts: dict[str, AnswerParts] = {}
        self._seen_in_chunk = 0
        token = request.get("continuationToken")
        self.is_resumable = bool(token)
        if token and (earlier := self._memory.get(token_key(token))):
            self._parts_of("0").open_call = earlier

    def translate(self, answer: Any, is_not_made: IsNotMade) -> Any:
        self._seen_in_chunk = 0
        return edit(answer, ("candidates",), lambda one: self._candidate(one, is_not_made))

    def _parts_of(self, index: str) -> AnswerParts:
        if index not in self._parts:
            self._parts[index] = AnswerParts(self._scope, self._contents)
        return self._parts[index]

    def _candidate(self, candidate: Json, is_not_made: IsNotMade) -> Any:
        parts = self._parts_of(str(candidate.get("index", self._seen_in_chunk)))
        self._seen_in_chunk += 1
        parts.is_not_made = is_not_made
        translated = edit(candidate, ("content", "parts"), parts.part)
        if token := candidate.get("continuationToken"):
            self.is_resumable = True
            self._memory.put(token_key(token), parts.open_call)
        return translated
