"""A turn in the form of each API."""

import json
from collections.abc import Iterator
from typing import Any

from safetools._schema.node import Step
from safetools._wire import json_path
from safetools._wire.collapse import MALFORMED
from safetools._wire.fields import Json
from safetools.testing._answers import Call, Turn

_PIECE = 3  # characters of argument text an event, so that keys are split
_SIGNATURE = "c2lnbmF0dXJl"


def _function_call(call: Call, number: int) -> Json:
    return {"id": f"call-{number}", "name": call.name, "args": dict(call.args)}


def _candidate(parts: list[Json], **more: Any) -> Json:
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}]}


def generated(turn: Turn) -> Json:
    parts: list[Json] = [{"functionCall": _function_call(c, n)} for n, c in enumerate(turn.calls)]
    if parts:
        parts[0]["thoughtSignature"] = _SIGNATURE
    reason = MALFORMED if turn.is_malformed else "STOP"
    return _candidate(parts or [{"text": turn.text}], finishReason=reason)


def generated_in_pieces(turn: Turn) -> Iterator[Json]:
    """As Vertex streams arguments: the name once, then each value with its path."""
    for call in turn.calls:
        yield _candidate([{"functionCall": {"name": call.name, "willContinue": True}}])
        for arg in _partial_args(call.args, []):
            yield _candidate([{"functionCall": {"partialArgs": [arg], "willContinue": True}}])
        yield _candidate([{"functionCall": {}}])
    yield _candidate([{"text": ""}], finishReason="STOP")


def _partial_args(value: Any, steps: list[Step]) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _partial_args(inner, [*steps, step])
    else:
        fields = {str: "stringValue", bool: "boolValue", type(None): "nullValue"}
        field = fields.get(type(value), "numberValue")
        yield {"jsonPath": json_path.write(steps), field: "NULL_VALUE" if value is None else value}


def live_frames(turn: Turn) -> list[Json]:
    if turn.calls:
        calls = [_function_call(call, number) for number, call in enumerate(turn.calls)]
        return [{"toolCall": {"functionCalls": calls}}]
    reason = {"turnCompleteReason": MALFORMED} if turn.is_malformed else {}
    return [
        {"serverContent": {"modelTurn": {"role": "model", "parts": [{"text": turn.text}]}}},
        {"serverContent": {"turnComplete": True, **reason}},
    ]


def interaction(turn: Turn, interaction_id: str, request: Json) -> Json:
    steps: list[Json] = [
        {
            "type": "function_call",
            "id": f"call-{n}",
            "name": call.name,
            "arguments": dict(call.args),
        }
        for n, call in enumerate(turn.calls)
    ]
    return {
        **{key: request[key] for key in ("model", "tools") if key in request},
        "id": interaction_id,
        "status": "requires_action" if steps else "completed",
        "steps": steps
        or [{"type": "model_output", "content": [{"type": "text", "text": turn.text}]}],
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
    events.append({"event_type": "interaction.completed", "interaction": summary})
    return [{**event, "event_id": str(number)} for number, event in enumerate(events)]
