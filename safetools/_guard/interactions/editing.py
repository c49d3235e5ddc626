"""Builds the request of a retry for Interactions, and the answer of one that is taken."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from safetools._base.fields import Json, each, edit, get, listed, without
from safetools._guard.entries import CONTENT_TYPES
from safetools._guard.interactions.steps import call_id_of
from safetools._guard.transcript import BegunCall, SentRequest
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.feedback import Feedback, repeated_text


def error_step(call: BegunCall, error: str) -> Json:
    about = {"call_id": call.call_id, "name": call.name, "result": error, "is_error": True}
    return {"type": "function_result", **about}


def _input_steps(request: Json) -> list[Any]:
    """A request's input as steps. It may be a text, or the blocks of one message."""
    given = listed(request.get("input"))
    blocks = [{"type": "text", "text": item} if isinstance(item, str) else item for item in given]
    is_message = blocks and all(get(block, "type") in CONTENT_TYPES for block in blocks)
    return [{"type": "user_input", "content": blocks}] if is_message else blocks


def with_feedback(lost: Attempt, feedback: Feedback) -> SentRequest:
    request = lost.sent.body
    shown, errors, line = feedback
    steps = [*(_received_steps(shown) if shown else ()), *(error_step(*error) for error in errors)]
    steps += [{"type": "user_input", "content": [{"type": "text", "text": line}]}] * bool(line)
    body = {**request, "input": [*_input_steps(request), *steps]} if steps else request
    return lost.sent._replace(body=body)


def _received_steps(attempt: Attempt) -> list[Json]:
    """An attempt's steps as they came: whole, in the event that ends a stream, or in pieces."""
    whole = [*attempt.chunks, *each(attempt.chunks, "interaction")]
    if steps := [*each(whole, "steps"), *each(whole, "outputs")]:
        return steps
    return list(map(_assembled, _events_by_step(attempt)))


def _events_by_step(attempt: Attempt) -> list[list[Json]]:
    events = defaultdict[str, list[Json]](list)
    for event in attempt.chunks:
        if "index" in event:
            events[str(event["index"])].append(event)
    return list(events.values())


def _assembled(events: list[Json]) -> Json:
    """The step that these events bring."""
    step: Json = {**next(iter(each(events, "step")), {})}
    blocks, texts = list(map(dict, each(step, "content"))), []
    for delta in each(events, "delta"):
        kind = str(delta.get("type"))
        if kind == "arguments_delta":
            texts.append(str(delta.get("arguments") or ""))
        elif kind == "text" and blocks and blocks[-1].get("type") == "text":
            blocks[-1]["text"] = f"{blocks[-1].get('text') or ''}{delta.get('text') or ''}"
        elif kind in CONTENT_TYPES:
            blocks.append(dict(delta))
        elif kind == "thought_summary":
            step["summary"] = [*each(step, "summary"), *each(delta, "content")]
        elif kind.endswith("annotation_delta") and blocks:
            blocks[-1]["annotations"] = each([blocks[-1], delta], "annotations")
        else:  # a signature, or the fields of a built-in tool's call or result
            step |= without(delta, "type")
    with contextlib.suppress(ValueError, RecursionError):
        step["arguments"] = json.loads("".join(texts))
    return {**step, "content": blocks} if blocks else step


def after_attempts(followed: list[Attempt], retry: Attempt) -> list[Json]:
    """The chunks to deliver when a retry is taken.

    First come the steps of the `followed` attempts, without their calls, and then the retry's.
    """
    attempts = [*followed, retry]
    kept = [step for at, one in enumerate(followed, 1) for step in _kept(one, attempts[at:])]
    if not kept:
        return retry.chunks

    def joined(interaction: Json) -> Json:
        return _with_steps_first(interaction, [step for step, _ in kept])

    if not retry.reply.is_stream:
        return list(map(joined, retry.chunks))
    # Their ids are those of an interaction that is deleted, so no stream can be resumed from them.
    earlier = [
        {**without(event, "event_id"), "index": index}
        for index, (_, events) in enumerate(kept)
        for event in events
    ]
    later = [
        {**event, "index": event["index"] + len(kept)}
        if isinstance(event.get("index"), int)
        else edit(event, ("interaction",), joined)
        for event in retry.chunks
    ]
    start = next((at for at, event in enumerate(later) if "index" in event), len(later))
    return [*later[:start], *earlier, *later[start:]]


def _with_steps_first(interaction: Json, steps: list[Json]) -> Json:
    field = next((name for name in ("steps", "outputs") if interaction.get(name)), None)
    return {**interaction, field: [*steps, *interaction[field]]} if field else interaction


def with_text_first(interaction: Json, text: str) -> Json:
    step = {"type": "model_output", "content": [{"type": "text", "text": text}]}
    return _with_steps_first(interaction, [step])


def _kept(attempt: Attempt, later: list[Attempt]) -> Iterator[tuple[Json, list[Json]]]:
    """Each step of a lost attempt that the caller gets, with its events if it has any.

    Left out are its calls, and a text that a `later` attempt begins with.
    """
    call_ids = [call.call_id for call in attempt.reply.calls]
    is_said_again = any(repeated_text(one.text, [attempt.text]) for one in later)
    streamed = [(_assembled(events), events) for events in _events_by_step(attempt)]
    for step, events in streamed or [(step, []) for step in _received_steps(attempt)]:
        blocks = each(step, "content")
        is_text = bool(blocks) and all(block.get("type") == "text" for block in blocks)
        is_call = step.get("type") == "function_call" and call_id_of(step) in call_ids
        if not (is_call or (is_text and is_said_again)):
            yield step, events


def with_usage(chunks: list[Json], usage: Json) -> list[Json]:
    def summed(chunk: Json) -> Any:
        if chunk.get("event_type") == "interaction.completed":
            return edit(chunk, ("interaction",), summed)
        return chunk if "event_type" in chunk else {**chunk, "usage": usage}

    return list(map(summed, chunks))
