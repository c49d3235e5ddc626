"""`Conversation`: one websocket, whose frames go to the protocol that it speaks."""

import json
from typing import Any, Protocol

from safetools._base.errors import SchemaError, TranslationError
from safetools._base.fields import Json, get
from safetools._guard.exchange import parsed
from safetools._guard.guard import Guard
from safetools._guard.known import NO_TOOLS, UNSEEN
from safetools._guard.sockets.interaction import LiveInteraction
from safetools._guard.sockets.session import LiveSession
from safetools._guard.sockets.turns import Incoming


class _Protocol(Protocol):
    """What translates the frames of one websocket."""

    def to_wire(self, frame: Json) -> Any: ...

    def from_wire(self, frame: Any) -> Incoming: ...


class Conversation:
    """Both directions of one websocket. Its first frame says which protocol it speaks."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._protocol: _Protocol | None = None
        self._model = ""
        self.has_token = False  # an ephemeral one, in which tools may be locked

    def outgoing(self, text: str) -> str:
        frame = json.loads(text)
        if self._protocol is None:
            self._model = str(get(frame, "setup", "model") or "")
            if "event_type" in frame or "events" in frame:
                self._protocol = LiveInteraction(self._guard)
            else:
                self._protocol = LiveSession(self._guard, UNSEEN if self.has_token else NO_TOOLS)
        try:
            translated = self._protocol.to_wire(frame)
        except SchemaError as error:
            self._guard.note_refusal(error, "live", self._model)
            raise
        return text if translated is frame else json.dumps(translated)

    def incoming(self, text: str) -> Incoming:
        frame: Any = text
        try:
            if self._protocol is None or not isinstance(frame := parsed(text), dict):
                return Incoming(text)
            restored, answer = self._protocol.from_wire(frame)
        except TranslationError as error:
            self._guard.note_untranslated(error, frame, "live", self._model)
            raise
        restored = text if restored is frame else restored and json.dumps(restored)
        return Incoming(restored, answer and json.dumps(answer))


class ObservedConversation(Conversation):
    """A websocket under `observe`: every frame is read, and goes on as it came."""

    def outgoing(self, text: str) -> str:
        with self._guard.logging_errors_if_observing():
            super().outgoing(text)
        return text

    def incoming(self, text: str) -> Incoming:
        with self._guard.logging_errors_if_observing():
            super().incoming(text)
        return Incoming(text)
