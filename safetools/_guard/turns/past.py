"""Reads the calls and results in a request's history, so that no retry runs a tool twice."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from safetools._base.errors import TranslationError
from safetools._base.fields import each, get, listed
from safetools._base.locks import lazy
from safetools._guard.history import MODEL_ROLES, FunctionCall
from safetools._guard.scope import Scope
from safetools._guard.turns.transcript import ANY_TOOL, BegunCall
from safetools._schema.typed import as_number

CONTENT_TYPES = ("text", "image", "audio", "video", "document")  # of an interaction's message
_Arguments = frozenset[tuple[str, object]]


class Entry(NamedTuple):
    """One part of a content, or one step of an interaction."""

    kind: Literal["prompt", "answer", "call", "result"]
    place: str
    name: str = ""
    value: Any = None  # a call's arguments, or a result
    call_id: object = None  # on Interactions


def is_partial(request: Any) -> bool:
    """Whether the server may hold the start of a request's history."""
    return bool(get(request, "cachedContent") or get(request, "previous_interaction_id"))


def entries(request: Any, latest: int = 0) -> list[Entry]:
    """A request's history, or its `latest` few contents or steps."""
    field, read = ("input", _steps) if get(request, "input") else ("contents", _parts)
    items = get(request, field)
    items = items if isinstance(items, list) else listed(items)
    start = max(len(items) - latest, 0) if latest else 0
    return list(read(enumerate(items[start:], start)))


def _parts(contents: Iterable[tuple[int, Any]]) -> Iterator[Entry]:
    for index, content in contents:
        place, found = f"contents[{index}]", []
        for part in each(content, "parts"):
            if call := get(part, "functionCall"):
                found.append(Entry("call", place, str(call.get("name") or ""), _written(call)))
            elif result := get(part, "functionResponse"):
                name = str(result.get("name") or ANY_TOOL)
                found.append(Entry("result", place, name, result.get("response")))
        yield from (entry for entry in found if entry.name)  # not the pieces of a streamed call
        if not found:
            yield Entry("answer" if get(content, "role") in MODEL_ROLES else "prompt", place)


def _written(call: Any) -> Any:
    return None if get(call, "willContinue") else call.get("args")


def _steps(steps: Iterable[tuple[int, Any]]) -> Iterator[Entry]:
    names: dict[str, str] = {}
    for index, item in steps:
        is_turn = get(item, "role") and not get(item, "type")  # it holds its steps
        for step in listed(item.get("content")) if is_turn else [item]:
            place, kind = f"input[{index}]", get(step, "type")
            if kind == "function_call":
                name = names[str(step.get("id"))] = str(step.get("name"))
                yield Entry("call", place, name, step.get("arguments"), step.get("id"))
            elif kind == "function_result":
                call_id = step.get("call_id")
                name = str(step.get("name") or names.get(str(call_id), ANY_TOOL))
                yield Entry("result", place, name, step.get("result"), call_id)
            elif kind == "model_output" or get(item, "role") in MODEL_ROLES:
                yield Entry("answer", place)
            elif kind in (None, "user_input", *CONTENT_TYPES):
                yield Entry("prompt", place)


def after_the_prompt(history: list[Entry]) -> int:
    """The place after the user last spoke, or 0.

    What follows a result with no word of the model's between is no prompt. Frameworks put a tool's
    media there, and their own reminders.
    """
    after, follows_a_result = 0, False
    for index, entry in enumerate(history, 1):
        if entry.kind != "prompt":
            follows_a_result = entry.kind == "result"
        elif not follows_a_result:
            after = index
    return after


class Past:
    """The calls that have run since the user last spoke. `request` is asked only when they are."""

    def __init__(self, scope: Scope, request: Callable[[], Any]) -> None:
        self._scope, self._request = scope, request

    @lazy
    def _history(self) -> list[Entry]:
        return entries(self._request())

    @lazy
    def _latest(self) -> list[Entry]:
        return self._history[after_the_prompt(self._history) :]

    @property
    def is_whole(self) -> bool:
        """Whether the request shows them all."""
        return not is_partial(self._request()) or len(self._latest) < len(self._history)

    @lazy
    def just_run(self) -> frozenset[str]:
        """The tools that the model may be telling of: those whose results it has just had."""
        if self._history and self._history[-1].kind == "prompt":
            return frozenset()
        return frozenset(entry.name for entry in self._latest if entry.kind == "result")

    def __contains__(self, tool: object) -> bool:
        return tool in self.just_run

    def is_repeated_by(self, calls: list[BegunCall], *, by_name: bool) -> bool:
        """Whether one of `calls` has run, or `by_name`, whether its tool has.

        Two calls are one if the arguments of either are among the other's, since a model may
        spell a default out.
        """
        for call in calls:
            name, own = self._normalised(call.name, call.arguments)
            for earlier in (*self._arguments.get(name, ()), *self._arguments.get(ANY_TOOL, ())):
                if by_name or own <= earlier or earlier <= own:
                    return True
        return False

    @lazy
    def _arguments(self) -> dict[str, set[_Arguments]]:
        """Those of each tool's calls. Of a result with no call none are known, so any may be."""
        found, unanswered = defaultdict[str, set[_Arguments]](set), Counter[str]()
        for entry in self._latest:
            name = self._scope.original_name(entry.name)
            if entry.kind == "call":
                found[name].add(self._normalised(entry.name, entry.value)[1])
                unanswered.update([name, ANY_TOOL])
            elif entry.kind == "result":
                unanswered.subtract({name, ANY_TOOL})
                if unanswered[name] < 0:
                    found[name].add(frozenset())
        return found

    def _normalised(self, name: Any, args: Any) -> tuple[str, _Arguments]:
        """A call as a handler would get it, so that `"5"`, `5.0` and `5` are one argument."""
        with contextlib.suppress(TranslationError, RecursionError):
            original = self._scope.from_wire(FunctionCall(name, args)).args
            return str(self._scope.original_name(name)), frozenset(_leaves(original or {}, ""))
        return str(self._scope.original_name(name)), frozenset()


def _leaves(value: Any, path: str) -> Iterator[tuple[str, object]]:
    """Each plain value with its path. An array's length counts too, since it is no default."""
    if isinstance(value, list | tuple):
        yield path, len(value)
    if isinstance(value, dict | list | tuple):
        for step, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(member, f"{path}/{step}")
    else:
        yield path, as_number(value)
