"""Translates the events of a streamed interaction.

Argument text arrives in pieces that split a key anywhere. The pieces of a renamed tool are held
until its step stops, and go on as one.
"""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from safetools._base.errors import TranslationError
from safetools._base.fields import Json, edit, get
from safetools._base.names import quoted
from safetools._guard.history import FunctionCall
from safetools._guard.interactions.steps import Steps
from safetools._guard.memory import Cache, token_key

_BYTES_PER_EVENT = 700


@dataclass
class OpenCall:
    """A call whose step has not stopped."""

    name: str | None  # `None` if the stream was resumed after the step began
    call_id: str | None
    is_held: bool
    pieces: list[Json] = field(default_factory=list)


# By the place where a stream goes on: each call with its index, and its number of pieces so far.
_OPEN_CALLS = Cache[list[tuple[str, OpenCall, int]]]()


class Events:
    """Translates one stream, which may go on from a continuation token or from an event's id."""

    def __init__(self, steps: Steps, token: object = None, last_event_id: object = None) -> None:
        self._steps = steps
        self._memory = steps.scope.guard.memory[_OPEN_CALLS]
        self.is_resumable = bool(token)  # the SDK has a continuation token
        self._new_bytes = 0
        self._other_steps: set[str] = set()
        key = token_key(token) if token else (steps.interaction_id, "after", last_event_id)
        self._calls: dict[str, OpenCall] = {
            index: replace(call, pieces=call.pieces[:count])
            for index, call, count in self._memory.get(key) or ()
        }

    def feed(self, event: Json) -> list[Json]:
        """The events to hand on in place of this one."""
        try:
            events = self._feed(event, str(event.get("index")))
        except TranslationError as error:
            error.response = error.response or event
            raise
        # The caller may resume from any event that it sees, and the server will not repeat the
        # text that came before that.
        if events and self._calls and event.get("event_id") is not None:
            self._keep((self._steps.interaction_id, "after", event["event_id"]))
        return events

    def finish(self) -> list[Json]:
        return [event for index in list(self._calls) for event in self._close(index)]

    def _keep(self, key: Any) -> None:
        calls = [(index, call, len(call.pieces)) for index, call in self._calls.items()]
        self._memory.put(key, calls, self._new_bytes)  # the pieces are shared, so each counts once
        self._new_bytes = 0

    def _feed(self, event: Json, index: str) -> list[Json]:
        steps = self._steps
        released = []
        state = event.get("interaction") or event
        if token := get(state, "continuation_token"):  # another request may go on from here
            self.is_resumable = True
            self._keep(token_key(token))
        match event.get("event_type"):
            case "step.start":
                released = self._close(index)
                self._start(index, event.get("step"))
            case "step.delta" if get(event, "delta", "type") == "arguments_delta":
                if index in self._other_steps and index not in self._calls:
                    return [event]
                call = self._calls.get(index) or self._open(index, None, None)
                call.pieces.append(event)
                self._new_bytes += _BYTES_PER_EVENT + len(str(event["delta"].get("arguments")))
                return [] if call.is_held else [event]
            case "step.stop":
                released = self._close(index)
            case "interaction.completed" if get(state, "status") == "requires_continuation":
                self._calls.clear()
            case "interaction.completed":
                released = self.finish()
            case "error":  # the caller is about to learn why the calls were not completed
                self._keep((steps.interaction_id, "after", event.get("event_id", "")))
                self._calls.clear()
            case "function_call" | "function_result":
                return [steps.from_wire(event)]
        for name in ("step", "delta"):
            event = edit(event, (name,), steps.from_wire)
        return [*released, edit(event, ("interaction",), steps.interaction_from_wire)]

    def _start(self, index: str, step: object) -> None:
        if get(step, "type") == "function_call" and isinstance(get(step, "name"), str):
            self._open(index, get(step, "name"), get(step, "id"))
        else:  # a tool that the server runs has streamed arguments too
            self._other_steps.add(index)

    def _open(self, index: str, name: str | None, call_id: str | None) -> OpenCall:
        self._calls[index] = OpenCall(name, call_id, self._steps.scope.may_be_renamed(name))
        return self._calls[index]

    def _close(self, index: str) -> list[Json]:
        call = self._calls.pop(index, None)
        if call is None:
            return []
        text = "".join(str(event["delta"].get("arguments") or "") for event in call.pieces)
        try:
            translated = self._translate(call, text) if text.strip() else None
        except TranslationError as error:
            error.response = call.pieces
            if call.is_held:
                raise
        if not call.is_held:
            return []
        if translated is None:
            return call.pieces
        last = call.pieces[-1]  # a stream that is resumed from its id repeats none of the text
        return [{**last, "delta": {**last["delta"], "arguments": translated}}]

    def _translate(self, call: OpenCall, text: str) -> str:
        try:
            written = FunctionCall(call.name, json.loads(text))
        except (ValueError, RecursionError):
            name = quoted(call.name or "a tool")
            error = TranslationError(
                f"the streamed arguments of {name} are not whole JSON, so their keys cannot be "
                "translated"
            )
            error._tool = str(self._steps.scope.original_name(call.name) or "")
            raise error from None
        given = self._steps.call(written, call.call_id)
        return text if given.args is written.args else json.dumps(given.args, ensure_ascii=False)
