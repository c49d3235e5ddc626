"""Builds the request of a retry for generate, and the answer of one that is taken."""

from collections.abc import Callable, Iterator
from typing import Any

from safetools._base.fields import Json, each, edit, get, listed, replace, without
from safetools._guard.transcript import BegunCall
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.feedback import Feedback, repeated_text

_EMPTY_TEXT = {"text": ""}  # it ends a stream, and Vertex rejects it beside other parts


def error_response(call: BegunCall, error: str) -> Json:
    named = {"name": call.name, "response": {"error": error}}
    return {"id": call.call_id, **named} if call.call_id else named


def with_feedback(request: Json, feedback: Feedback) -> Json:
    shown, errors, line = feedback
    contents = [
        {"role": role, "parts": parts}
        for role, parts in (
            ("model", _received_parts(shown) if shown else []),
            ("user", [{"functionResponse": error_response(*error)} for error in errors]),
            ("user", [{"text": line}] if line else []),
        )
        if parts
    ]
    earlier = listed(request.get("contents"))
    return {**request, "contents": [*earlier, *contents]} if contents else request


def _received_parts(attempt: Attempt) -> list[Json]:
    return [part for part in attempt.outcome.turn.said.parts if part not in (_EMPTY_TEXT, {})]


def after_attempts(followed: list[Attempt], retry: Attempt) -> list[Json]:
    """The chunks to deliver when a retry is taken.

    First come the parts of the `followed` attempts, without their calls, and then the retry's.
    """
    earlier: list[Json] = []
    for number, attempt in enumerate(followed):
        chunks = _without_repeats(attempt, followed[:number])
        earlier += without_calls(chunks)
    chunks = _without_repeats(retry, followed)
    if retry.reply.is_stream:
        return folded([*filter(_has_parts, earlier), *chunks])
    firsts = [candidate for chunk in earlier for candidate in each(chunk, "candidates")[:1]]
    parts = each(firsts, "content", "parts")
    about = {key: value for candidate in firsts for key, value in candidate.items()}  # its sources

    def joined(candidate: Json) -> Json:
        content = {"role": "model", "parts": [*parts, *each(candidate, "content", "parts")]}
        return {**about, **candidate, "content": content}

    return edit(chunks, ("candidates",), joined) if parts else chunks


def with_text_first(answer: Json, text: str) -> Any:
    def opened(content: Json) -> Json:
        return {**content, "parts": [{"text": text}, *each(content, "parts")]}

    return edit(answer, ("candidates", "content"), opened)


def _without_repeats(attempt: Attempt, before: list[Attempt]) -> list[Json]:
    """An attempt's chunks, less the text that the caller has from those `before` it.

    A model that was shown its turn may begin with the same words. One that was not has written
    the whole text anew.
    """
    if not before or len(attempt.reply.candidates) > 1:
        return attempt.chunks
    is_anew = not before[0].outcome.turn.has_wrong_call
    left = len(attempt.text) if is_anew else repeated_text(attempt.text, (b.text for b in before))

    def shortened(part: Json) -> Json | None:
        nonlocal left
        if part.get("thought") or not (left > 0 and isinstance(text := part.get("text"), str)):
            return part
        part, left = {**part, "text": text[left:]}, left - len(text)
        return None if part == _EMPTY_TEXT else part

    return [
        edit(chunk, ("candidates",), lambda c: _with_parts(c, shortened))
        for chunk in attempt.chunks
    ]


def without_calls(chunks: list[Json]) -> list[Json]:
    return [edit(chunk, ("candidates",), _less_calls_and_end) for chunk in chunks]


def _less_calls_and_end(candidate: Json) -> Json:
    def kept(part: Json) -> Json | None:
        return None if get(part, "functionCall") is not None or part == _EMPTY_TEXT else part

    return without(
        _with_parts(candidate, kept), "finishReason", "finishMessage", "continuationToken"
    )


def _with_parts(candidate: Json, change: Callable[[Json], Json | None]) -> Any:
    def parts(old: Any) -> list[Json]:
        return [new for part in each(old) if (new := change(part)) is not None]

    return edit(candidate, ("content",), lambda content: replace(content, "parts", parts))


def _candidates(chunk: Json) -> Iterator[tuple[str, Json]]:
    for place, candidate in enumerate(each(chunk, "candidates")):
        yield str(candidate.get("index", place)), candidate


def _has_parts(chunk: Json) -> bool:
    return any(each(chunk, "candidates", "content", "parts"))


def folded(chunks: list[Json]) -> list[Json]:
    """Merge each chunk that has no parts into its neighbour, since a chat drops a turn with one.

    If no chunk has parts, they get an empty text, which is how Gemini 3 ends a stream after a call.
    """
    kept: list[Json] = []
    for chunk in chunks:
        if not kept or "error" in chunk or (_has_parts(chunk) and _has_parts(kept[-1])):
            kept.append(chunk)
        else:
            kept[-1] = _merged(kept[-1], chunk)
    if kept and not _has_parts(kept[0]) and "error" not in kept[0]:
        empty = {"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}}]}
        kept[0] = _merged(empty, kept[0])
    return kept


def _merged(one: Json, other: Json) -> Json:
    """Two chunks as one. At most one of them has parts."""
    candidates = dict(_candidates(one))
    for index, later in _candidates(other):
        later = later if any(each(later, "content", "parts")) else without(later, "content")
        candidates[index] = {**candidates.get(index, {}), **later}
    return {**one, **other, "candidates": list(candidates.values())}
