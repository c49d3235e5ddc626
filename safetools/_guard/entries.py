"""Reads a request's history into one flat list, in one form for generate and Interactions."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from safetools._base.fields import each, get, listed
from safetools._guard.history import MODEL_ROLES

ANY_TOOL = "*"  # the name of a result that does not name its tool
CONTENT_TYPES = ("text", "image", "audio", "video", "document")  # of an interaction's message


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


def steps_in(item: Any) -> list[Any]:
    """The steps in an item of an interaction's input, which is a step or a whole turn."""
    is_turn = get(item, "role") and not get(item, "type")
    return listed(item.get("content")) if is_turn else [item]


def _steps(steps: Iterable[tuple[int, Any]]) -> Iterator[Entry]:
    names: dict[str, str] = {}
    for index, item in steps:
        for step in steps_in(item):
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
    """The index of the first entry after the user last spoke, or 0 if the user has not.

    A content that follows a result directly does not count as the user speaking, since frameworks
    put a tool's media and their own reminders there.
    """
    after, follows_a_result = 0, False
    for index, entry in enumerate(history, 1):
        if entry.kind != "prompt":
            follows_a_result = entry.kind == "result"
        elif not follows_a_result:
            after = index
    return after
