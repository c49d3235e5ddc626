"""Lays out a fake turn as the answer of each API."""

import json
import re
from collections.abc import Iterator
from typing import Any

from safetools._base.fields import Json
from safetools._check.rename import json_path
from safetools._schema.node import Step
from safetools.testing._answers import Utterance

_PIECE = 3  # characters of argument text an event, so that keys are split
SIGNATURES = ("c2lnbmF0dXJl", "dmVydGV4LXNpZ25lZCEh")  # of the Developer API, and of Vertex
_GEMINI_3 = re.compile(r"gemini-[3-9]")
# What Interactions and Live say in place of a finish reason of generate.
_STATUSES = {"STOP": "completed", "MAX_TOKENS": "incomplete", None: "in_progress"}
_ERROR_CODES = {"SAFETY": "safety", "MALFORMED_RESPONSE": "malformed_tool_call"}
_LIVE_REASONS = {"SAFETY": "GENERATED_CONTENT_SAFETY", "MAX_TOKENS": "MAX_REGENERATION_REACHED"}


def tokens(value: object) -> int:
    """A stand-in for a count of tokens."""
    return len(str(value)) // 4


def _function_calls(turn: Utterance) -> list[Json]:
    return [
        {"id": f"call-{number}", "name": call.name, "args": dict(call.args)}
        for number, call in enumerate(turn.calls, turn.first_call)
    ]


def _texts(turn: Utterance) -> list[Json]:
    return [{"text": turn.text}] if turn.text else []


def _usage(turn: Utterance, prompt: str, answer: str, total: str) -> Json:
    written = 1 + tokens([turn.text, *turn.calls])
    return {prompt: turn.prompt_tokens, answer: written, total: turn.prompt_tokens + written}


def _candidate(parts: list[Json], **more: Any) -> Json:
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}]}


def _last_chunk(turn: Utterance, parts: list[Json]) -> Json:
    """The chunk with the finish reason."""
    ending = {"finishReason": turn.finish_reason} if turn.finish_reason else {}
    if turn.finish_reason == "MALFORMED_FUNCTION_CALL":
        ending["finishMessage"] = f"Malformed function call: {turn.text}"
    elif turn.calls:
        ending["finishMessage"] = "Model generated function call(s)."
    return _candidate(parts, **ending) if parts else {"candidates": [ending]}


def _parts(turn: Utterance, signature: str) -> list[Json]:
    calls: list[Json] = [{"functionCall": call} for call in _function_calls(turn)]
    if calls:
        calls[0]["thoughtSignature"] = signature
    thoughts = [{"text": turn.thought, "thought": True}] if turn.thought else []
    return [*thoughts, *_texts(turn), *calls]


def generated(
    turn: Utterance, model: str, *, stream: bool, in_pieces: bool, is_vertex: bool
) -> list[Json]:
    """The chunks of a stream or, as the one item, a whole answer.

    As recorded, a stream ends in a chunk of its own, except after a call before Gemini 3.
    """
    ends_apart = (
        _GEMINI_3.match(model) if turn.calls else turn.text and turn.finish_reason == "STOP"
    )
    signature = SIGNATURES[is_vertex]
    if stream and turn.calls and in_pieces:
        chunks = [*_in_pieces(turn, signature), _last_chunk(turn, [{"text": ""}])]
    elif stream and ends_apart:
        chunks = [_candidate(_parts(turn, signature)), _last_chunk(turn, [{"text": ""}])]
    else:
        chunks = [_last_chunk(turn, _parts(turn, signature))]
    usage = _usage(turn, "promptTokenCount", "candidatesTokenCount", "totalTokenCount")
    about = {"usageMetadata": usage, "modelVersion": model, "responseId": f"response-{turn.number}"}
    return [chunk | about for chunk in chunks]


def _in_pieces(turn: Utterance, signature: str) -> Iterator[Json]:
    """A turn as Vertex streams arguments: the name once, then each value with its path."""
    yield from (_candidate([text]) for text in _texts(turn))
    for call in turn.calls:
        signed = {"thoughtSignature": signature} if call is turn.calls[0] else {}
        yield _candidate([{"functionCall": {"name": call.name, "willContinue": True}, **signed}])
        for arg in _partial_args(call.args, []):
            yield _candidate([{"functionCall": {"partialArgs": [arg], "willContinue": True}}])
        yield _candidate([{"functionCall": {}}])


def _partial_args(value: Any, steps: list[Step]) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _partial_args(inner, [*steps, step])
    else:
        fields = {str: "stringValue", bool: "boolValue", type(None): "nullValue"}
        field = fields.get(type(value), "numberValue")
        yield {"jsonPath": json_path.write(steps), field: "NULL_VALUE" if value is None else value}


def live_frames(turn: Utterance) -> list[Json]:
    said = [{"serverContent": {"modelTurn": {"role": "model", "parts": [p]}}} for p in _texts(turn)]
    if turn.calls:
        return [*said, {"toolCall": {"functionCalls": _function_calls(turn)}}]
    reason = (
        {}
        if turn.finish_reason == "STOP"
        else {"turnCompleteReason": _LIVE_REASONS.get(str(turn.finish_reason), turn.finish_reason)}
    )
    usage = _usage(turn, "promptTokenCount", "responseTokenCount", "totalTokenCount")
    return [*said, {"serverContent": {"turnComplete": True, **reason}, "usageMetadata": usage}]


def interaction(turn: Utterance, interaction_id: str, request: Json) -> Json:
    said = [{"type": "model_output", "content": [{"type": "text", **p}]} for p in _texts(turn)]
    calls = [
        {"type": "function_call", "id": call["id"], "name": call["name"], "arguments": call["args"]}
        for call in _function_calls(turn)
    ]
    reason = turn.finish_reason
    ending: Json = {"status": "requires_action" if calls else _STATUSES.get(reason, "failed")}
    if reason not in _STATUSES:
        code = _ERROR_CODES.get(str(reason), "malformed_function_call")
        said, ending["errors"] = [], [{"code": code, "message": turn.text or code}]
    return {
        **{key: request[key] for key in ("model", "tools") if key in request},
        "id": interaction_id,
        **ending,
        "steps": [*said, *calls],
        "usage": _usage(turn, "total_input_tokens", "total_output_tokens", "total_tokens"),
    }


def interaction_events(whole: Json) -> list[Json]:
    summary = {"id": whole["id"], "status": whole["status"]}
    events: list[Json] = [
        {"event_type": "interaction.created", "interaction": {**summary, "status": "in_progress"}}
    ]
    for index, step in enumerate(whole["steps"]):
        if step["type"] == "function_call":
            text, start = json.dumps(step["arguments"]), {**step, "arguments": {}}
            pieces = (text[at : at + _PIECE] for at in range(0, len(text), _PIECE))
            deltas = [{"type": "arguments_delta", "arguments": piece} for piece in pieces]
        else:
            start, deltas = {"type": step["type"]}, step["content"]
        events.append({"event_type": "step.start", "index": index, "step": start})
        events += ({"event_type": "step.delta", "index": index, "delta": each} for each in deltas)
        events.append({"event_type": "step.stop", "index": index})
    if "errors" in whole:
        events.append({"event_type": "error", "error": whole["errors"][0]})
    elif whole["status"] != "in_progress":
        ended = {**summary, "usage": whole["usage"]}
        events.append({"event_type": "interaction.completed", "interaction": ended})
    return [{**event, "event_id": str(number)} for number, event in enumerate(events)]
