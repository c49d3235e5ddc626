"""The events of a streamed interaction.

Argument text arrives in pieces that split a key anywhere. The pieces of a renamed tool are held
until its step stops, and go on as one. Nothing else is ever held back.
"""

import json
from typing import NamedTuple

from safetools._errors import TranslationError
from safetools._names import quoted
from safetools._wire.fields import Json, edit, get
from safetools._wire.interactions import InteractionExchange
from safetools._wire.memory import token_key


class _HeldCall(NamedTuple):
    name: str | None  # `None` if the stream was resumed after the step began
    events: list[Json]


class Events:
    def __init__(self, exchange: InteractionExchange) -> None:
        self._exchange = exchange
        self._scope = exchange.scope
        self._names = exchange.guard.memory.streamed_calls
        self._held: dict[str, _HeldCall | None] = {}  # by step; `None` for one that passes
        if token := exchange.body.get("continuation_token"):
            carried = json.loads(exchange.guard.memory.held_text.get(token_key(token)) or "{}")
            self._held = {index: held and _HeldCall(*held) for index, held in carried.items()}

    def feed(self, event: Json) -> list[Json]:
        """The events to hand on in place of this one."""
        try:
            return self._feed(event, str(event.get("index")))
        except TranslationError as error:
            error.response = error.response or event
            raise

    def finish(self) -> list[Json]:
        return [event for index in list(self._held) for event in self._release(index)]

    def _feed(self, event: Json, index: str) -> list[Json]:
        exchange = self._exchange
        released = []
        state = event.get("interaction") or event
        if token := get(state, "continuation_token"):  # another request may go on from here
            text = json.dumps(self._held)
            exchange.guard.memory.held_text.put(token_key(token), text, len(text))
        match event.get("event_type"):
            case "step.start":
                released = self._release(index)
                self._start(index, event.get("step"))
            case "step.delta" if get(event, "delta", "type") == "arguments_delta":
                if index not in self._held:
                    self._hold(index, self._names.get((exchange.interaction_id, index)))
                if held := self._held[index]:
                    held.events.append(event)
                    return []
            case "step.stop":
                released = self._release(index)
            case "interaction.completed" if get(state, "status") == "requires_continuation":
                self._held.clear()
            case "interaction.completed":
                released = self.finish()
            case "error":  # the caller is about to learn why the calls were not completed
                self._held.clear()
            case "function_call" | "function_result":
                return [exchange.step(event, to_wire=False)]
        for name in ("step", "delta"):
            event = edit(event, (name,), lambda step: exchange.step(step, to_wire=False))
        return [*released, edit(event, ("interaction",), exchange.interaction)]

    def _start(self, index: str, step: object) -> None:
        name = get(step, "name")
        if get(step, "type") != "function_call" or not isinstance(name, str):
            self._held[index] = None
            return
        if interaction_id := self._exchange.interaction_id:
            self._names.put((interaction_id, index), name, len(interaction_id) + len(name))
        self._hold(index, name)

    def _hold(self, index: str, name: str | None) -> None:
        self._held[index] = _HeldCall(name, []) if self._scope.may_be_renamed(name) else None

    def _release(self, index: str) -> list[Json]:
        held = self._held.pop(index, None)
        if held is None:
            return []
        text = "".join(event["delta"].get("arguments") or "" for event in held.events)
        if not text.strip():
            return held.events
        try:
            translated = self._translate(held.name, text)
        except TranslationError as error:
            error.response = held.events
            raise
        last = held.events[-1]  # a stream that is resumed from its id repeats none of the text
        return [{**last, "delta": {**last["delta"], "arguments": translated}}]

    def _translate(self, name: str | None, text: str) -> str:
        try:
            call = {"name": name, "arguments": json.loads(text)}
        except (ValueError, RecursionError):
            message = f"the streamed arguments of {quoted(name or 'a tool')} are not whole JSON"
            raise TranslationError(f"{message}, so their keys cannot be translated") from None
        tool = self._scope.tool(name, to_wire=False)
        translated = self._scope.call(call, "arguments", tool, to_wire=False)
        return (
            text if translated is call else json.dumps(translated["arguments"], ensure_ascii=False)
        )
