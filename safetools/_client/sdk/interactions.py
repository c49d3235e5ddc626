"""Hooks on the public methods of interactions, which let them work with the toolbox."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import pydantic
from google.genai import types

from safetools._base.errors import raise_errors
from safetools._base.fields import Json, edit, get, listed, replace
from safetools._check.placement import interaction_fields
from safetools._guard.guard import Guard
from safetools._guard.interactions.reading import note_event
from safetools._guard.interactions.steps import DECLARING
from safetools._guard.transcript import STREAMED, Reply
from safetools._schema.snapshot import members
from safetools._tools.shapes import read_tools


def call_with_steps(guard: Guard, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `create` or `get`. It takes the toolbox's tools, and gives steps for `respond`."""
    with guard.logging_errors_if_observing():
        kwargs = replace(replace(kwargs, "tools", _as_interaction_tools), "input", _with_tools)
        kwargs = replace(kwargs, "input", _with_arguments)
    result = method(*args, **kwargs)
    if not (kwargs.get("stream") or get(kwargs, "request", "body", "stream")):
        return result
    if inspect.iscoroutine(result):
        return _awaited(guard, result)
    return _with_whole_calls(guard, result)


def _as_interaction_tools(tools: Any) -> Any:
    """A list of tools, in which each `types.Tool` is replaced by those that it holds."""
    if not any(isinstance(tool, types.Tool) for tool in listed(tools)):
        return tools
    return [
        new
        for tool in listed(tools)
        for new in (_held_by(tool) if isinstance(tool, types.Tool) else [tool])
    ]


def _held_by(tool: types.Tool) -> Iterator[Json]:
    read = read_tools({"function_declarations": tool.function_declarations})
    raise_errors(read.findings)
    yield from map(interaction_fields, read.declarations)
    builtins = tool.model_dump(mode="json", exclude_none=True, exclude={"function_declarations"})
    for kind, settings in builtins.items():
        if not isinstance(settings, dict):
            raise TypeError(f"give `{kind}` to an interaction in that API's own form")
        yield {"type": kind, **{key: _setting(key, value) for key, value in settings.items()}}


def _setting(key: str, value: Any) -> Any:
    """A setting of a built-in tool, as Interactions write it."""
    if key == "environment":
        return value.lower().removeprefix("environment_")
    if key in ("search_types", "disabled_safety_policies"):
        return [name.lower() for name in value]
    return value


def _with_tools(steps: Any) -> Any:
    """An input, with the toolbox's tools in the steps that add, remove or find tools."""

    def converted(step: Any) -> Any:
        for field in DECLARING.get(str(step.get("type")), ()):
            step = replace(step, field, _as_interaction_tools)
        return step

    return edit(steps, (), converted)


def _with_arguments(steps: Any) -> Any:
    """An input in which each step that began a call in a stream has that call's arguments."""

    def whole(step: Any) -> Any:
        fields = members(step) or {}
        call = None if fields.get("arguments") else fields.get(STREAMED)
        arguments = call and call.arguments
        return step.model_copy(update={"arguments": arguments}) if arguments else step

    has_any = isinstance(steps, list) and any(STREAMED in (members(one) or ()) for one in steps)
    return list(map(whole, steps)) if has_any else steps


async def _awaited(guard: Guard, result: Any) -> Any:
    return _with_whole_calls(guard, await result)


def _with_whole_calls(guard: Guard, stream: Any) -> Any:
    """A stream in which the step that begins a call gains its arguments, for `respond`.

    They are kept beside the step's fields, since a caller that joins the pieces itself would
    otherwise get them twice.
    """
    reply = Reply()

    def note(event: Any) -> None:
        if not isinstance(event, pydantic.BaseModel):
            return
        fields = event.model_dump(warnings=False)
        note_event(reply, fields)
        if get(fields, "step", "type") == "function_call" and fields["event_type"] == "step.start":
            vars(vars(event)["step"])[STREAMED] = reply.first.calls[-1]

    def noted(event: Any) -> Any:
        with guard.logging_errors_if_observing():
            note(event)
        return event

    def each_noted(events: Any) -> Iterator[Any]:
        with contextlib.closing(events):
            yield from map(noted, events)

    async def each_noted_async(events: Any) -> AsyncIterator[Any]:
        async with contextlib.aclosing(events):
            async for event in events:
                yield noted(event)

    events = getattr(stream, "generator", None)
    if inspect.isgenerator(events):
        stream.generator = each_noted(events)
    elif inspect.isasyncgen(events):
        stream.generator = each_noted_async(events)
    return stream
