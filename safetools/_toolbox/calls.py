"""Reads what `respond` is given: calls of generate, or an interaction's steps or events."""

from collections.abc import AsyncIterable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

import pydantic
from google.genai import types

from safetools._base.names import quoted
from safetools._guard.interactions.reading import note_event
from safetools._guard.interactions.steps import call_id_of
from safetools._guard.transcript import STREAMED, BegunCall, Reply
from safetools._schema.snapshot import members


class AskedCall(NamedTuple):
    """A call, and the form that its result must have."""

    call: types.FunctionCall
    form: Literal["part", "step", "event"] = "part"


def read_calls(given: Any) -> list[AskedCall]:
    """Raises `TypeError` for what is no call, and `ValueError` for a call that is not whole."""
    if isinstance(given, types.GenerateContentResponse):
        raise TypeError("pass `response.function_calls`, not the response")
    if isinstance(given, AsyncIterable):
        raise TypeError("pass the stream's events: `[event async for event in stream]`")
    items = [given] if members(given) is not None else list(given or ())
    if items and all(map(_is_of_a_stream, items)):
        return [AskedCall(_whole(call), "step") for call in _calls_of_a_stream(items)]
    return [_read(item, f"calls[{index}]") for index, item in enumerate(items)]


def _is_of_a_stream(item: Any) -> bool:
    kind = (members(item) or {}).get("event_type")
    return kind is not None and kind != "function_call"


def _calls_of_a_stream(events: Iterable[Any]) -> list[BegunCall]:
    reply = Reply()
    for event in events:
        note_event(reply, event.model_dump() if isinstance(event, pydantic.BaseModel) else event)
    return reply.calls


def _read(item: Any, place: str) -> AskedCall:
    fields = members(item) or {}
    kind = fields.get("type", fields.get("event_type"))
    if isinstance(item, types.FunctionCall):
        return AskedCall(item)
    if isinstance(item, Mapping) and kind is None and "name" in item:
        return AskedCall(_validated(item, place))
    if kind != "function_call":
        found = f"a step of the type {quoted(kind)}" if kind else f"a {type(item).__name__}"
        raise TypeError(
            f"{place} is {found}, and not a call; pass `response.function_calls`, an interaction's "
            'steps of the type "function_call", or all the events of its stream'
        )
    for key in fields.keys() & {"args", "input", "parameters", "params"}:
        raise TypeError(f"{place} is a step with `{key}`, which must be `arguments`")
    args = fields.get("arguments")
    call = BegunCall(fields.get("name"), args=args, call_id=call_id_of(dict(fields)))
    if isinstance(args, str):  # as a stream's pieces give it
        call.args, call.argument_text = None, [args]
    if not args:
        call = fields.get(STREAMED, call)
    return AskedCall(_whole(call, place), "step" if "type" in fields else "event")


def _whole(call: BegunCall, place: str = "the stream") -> types.FunctionCall:
    if not call.is_whole:
        raise ValueError(
            f"the arguments of the call to {quoted(call.name)} are not whole; read its stream to "
            "the end first, and answer no call of a stream that has failed"
        )
    return _validated({"id": call.call_id, "name": call.name, "args": call.arguments}, place)


def _validated(fields: Mapping[str, Any], place: str) -> types.FunctionCall:
    try:
        return types.FunctionCall.model_validate(fields)
    except pydantic.ValidationError as error:  # whose text shows the values
        faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
    raise TypeError(f"{place} is not a call ({'; '.join(faults)})")
