"""Edits the requests and the answers of generate, for a retry or around a wrong call."""

from collections.abc import Callable, Iterator
from typing import Any

from safetools._base.fields import Json, each, edit, get, listed, without
from safetools._guard.turns.feedback import Feedback
from safetools._guard.turns.outcomes import FINISH_REASONS
from safetools._guard.turns.transcript import BegunCall, Reply, Transcript
from safetools._guard.turns.wrong_calls import NOT_MADE


def error_response(call: BegunCall, error: str) -> Json:
    named = {"name": call.name, "response": {"error": error}}
    return {"id": call.call_id, **named} if call.call_id else named


def with_feedback(request: Json, feedback: Feedback) -> Json:
    said, errors, line = feedback
    text = [{"text": "".join(said.text)}] if said and said.has_text else []
    contents = [
        {"role": role, "parts": parts}
        for role, parts in (
            ("model", [*text, *(part for call, _ in errors for part in call.parts)]),
            ("user", [{"functionResponse": error_response(*error)} for error in errors]),
            ("user", [{"text": line}] if line else []),
        )
        if parts
    ]
    earlier = listed(request.get("contents"))
    return {**request, "contents": [*earlier, *contents]} if contents else request


def without_calls(wrong: list[BegunCall], reply: Reply, chunks: list[Json]) -> list[Json]:
    """A reply's chunks with one sentence in place of the wrong calls of each candidate."""
    for index, said in reply.candidates.items():
        if own := [call for call in said.calls.values() if call in wrong]:
            replaced = _replacements(own, said, chunks)
            chunks = _with_parts(chunks, lambda part: replaced.get(id(part), part))  # noqa: B023
            if (said.finish_reason or reply.is_final) and len(own) == len(said.calls):
                chunks = _ending_in(FINISH_REASONS[str(own[0].fault)].generate, index, chunks)
    return folded(chunks) if reply.is_stream else chunks


def _replacements(wrong: list[BegunCall], said: Transcript, chunks: list[Json]) -> dict[int, Any]:
    """What takes the place of each part, by its `id`. The first good call gets the signature."""
    parts = [part for call in wrong for part in call.parts]
    replaced: dict[int, Any] = dict.fromkeys(map(id, parts))
    held = each(chunks, "candidates", "content", "parts")
    if earliest := next((part for part in held if id(part) in replaced), None):
        replaced[id(earliest)] = {"text": "\n" * said.has_text + NOT_MADE}
    heir = next((call.parts[0] for call in said.calls.values() if call not in wrong), None)
    signature = next(filter(None, (get(part, "thoughtSignature") for part in parts)), None)
    if heir and signature and not get(heir, "thoughtSignature"):
        replaced[id(heir)] = {**heir, "thoughtSignature": signature}
    return replaced


def _with_parts(chunks: list[Json], change: Callable[[Json], Json | None]) -> list[Json]:
    def content(old: Json) -> Json:
        return {**old, "parts": [new for p in each(old, "parts") if (new := change(p)) is not None]}

    return [edit(chunk, ("candidates", "content"), content) for chunk in chunks]


def _candidates(chunk: Json) -> Iterator[tuple[str, Json]]:
    for place, candidate in enumerate(each(chunk, "candidates")):
        yield str(candidate.get("index", place)), candidate


def _ending_in(reason: str, index: str, chunks: list[Json]) -> list[Json]:
    """The chunks with `reason` as the only finish reason of one candidate, in its last chunk."""
    own = [candidate for chunk in chunks for at, candidate in _candidates(chunk) if at == index]
    ended = {id(candidate): _unended(candidate) for candidate in own}
    for last in own[-1:]:
        ended[id(last)]["finishReason"] = reason
    return [edit(chunk, ("candidates",), lambda old: ended.get(id(old), old)) for chunk in chunks]


def _unended(candidate: Json) -> Json:
    return without(candidate, "finishReason", "finishMessage", "continuationToken")


def after_text(held: list[Json], retry: list[Json]) -> list[Json]:
    """The rest of a first attempt's text, and then the calls of its retry."""
    text = _with_parts(held, lambda p: p if p.get("text") and NOT_MADE not in p["text"] else None)
    calls = _with_parts(retry, lambda part: None if get(part, "functionCall") is None else part)
    return [*(edit(c, ("candidates",), _unended) for c in text if _has_parts(c)), *folded(calls)]


def _has_parts(chunk: Json) -> bool:
    return any(each(chunk, "candidates", "content", "parts"))


def folded(chunks: list[Json]) -> list[Json]:
    """The chunks with each bare one put into the one before. A chat drops a turn that has one.

    If all are bare they get an empty text, which is how Gemini 3 ends a stream after a call.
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
