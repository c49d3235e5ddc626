"""The hook on the websockets of Live and of live interactions.

The SDK hands a dict of keywords to `websockets.connect`, and one of them makes the connection.
"""

import contextlib
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from safetools._guard.guard import Guard
from safetools._guard.live import Conversation, ObservedConversation


class _GuardedFactory:
    """Makes a connection with `create`, and guards it."""

    def __init__(self, create: Any, guard: Guard) -> None:
        self.create = create
        self._guard = guard

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        connection = self.create(*args, **kwargs)
        kind = ObservedConversation if self._guard.observes else Conversation
        _guard(connection, kind(self._guard))
        return connection


def guarded_options(options: dict[str, Any], guard: Guard) -> dict[str, Any]:
    """`options` with `guard` on the connection, in place of any other guard."""
    create = options.get("create_connection") or ClientConnection
    if isinstance(create, _GuardedFactory):
        create = create.create
    return {**options, "create_connection": _GuardedFactory(create, guard)}


def _guard(connection: Any, conversation: Conversation) -> None:
    """Replace `send` and `recv`. A proxy would not do: the event loop holds this very object."""
    send, recv = connection.send, connection.recv

    async def guarded_send(message: str, *args: Any, **kwargs: Any) -> None:
        # An ephemeral token may have tools locked in it, and has a path of its own.
        conversation.has_token = "Constrained" in getattr(connection.request, "path", "")
        await send(conversation.outgoing(message), *args, **kwargs)

    async def guarded_recv(*args: Any, **kwargs: Any) -> str | bytes:
        while True:
            frame: str | bytes = await recv(*args, **kwargs)
            text = frame if isinstance(frame, str) else frame.decode(errors="replace")
            restored, answer = conversation.incoming(text)
            if answer:
                with contextlib.suppress(ConnectionClosed):  # the next `recv` says so
                    await send(answer)
            if restored is text:
                return frame
            if isinstance(restored, str):
                return restored if isinstance(frame, str) else restored.encode()

    connection.send, connection.recv = guarded_send, guarded_recv
