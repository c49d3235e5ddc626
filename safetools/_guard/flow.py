"""`Flow`: logic that needs HTTP requests, and leaves the sending of them to a hook.

A flow is a generator, like httpx's `auth_flow`. It yields an `Errand`, and is sent what was
`Received`. So one piece of logic serves sync and async clients.
"""

import math
import time
import traceback
from collections.abc import Awaitable, Callable, Generator
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Errand(NamedTuple):
    """One HTTP request. With no `timeout`, it has that of the caller's request."""

    body: Any
    timeout: float | None
    deletes: str = ""  # the id of an interaction, in place of a body


class Received(NamedTuple):
    """What came of an errand. `chunks` are the JSON of a stream, or a whole answer as one item."""

    chunks: list[Any]
    response: Any = None  # that of an errand, for its headers; `None` if the errand failed
    is_stream: bool = False
    status: int | None = None  # of an HTTP error
    error: Exception | None = None  # what sending the caller's own request has raised

    @property
    def rejection(self) -> str:
        """The text of a 400."""
        return str(self.error) if self.error and self.status == 400 else ""

    def discard(self) -> None:
        """Free the request behind an error. The SDK's frames hold both, in a cycle."""
        if self.error:
            traceback.clear_frames(self.error.__traceback__)
            self.error.__traceback__ = None


Flow = Generator[Errand, Received, T]


def finished(result: T) -> Flow[T]:
    """A flow that sends no request, and returns `result`."""
    yield from ()
    return result


def run_flow(flow: Flow[T], send: Callable[[Errand], Received]) -> T:
    try:
        errand = next(flow)
        while True:
            errand = flow.send(send(errand))
    except StopIteration as stop:
        result: T = stop.value
        return result


async def run_flow_async(flow: Flow[T], send: Callable[[Errand], Awaitable[Received]]) -> T:
    try:
        errand = next(flow)
        while True:
            errand = flow.send(await send(errand))
    except StopIteration as stop:
        result: T = stop.value
        return result


class Deadline:
    """The time that is left of one request's timeout, in seconds."""

    def __init__(self, timeout: float | None) -> None:
        self._latest_start = time.monotonic()
        self._end = self._latest_start + (timeout or math.inf)

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    @property
    def leaves_time(self) -> bool:
        """Whether another attempt, as long as the latest, would end in time."""
        return self.seconds_left > time.monotonic() - self._latest_start

    def in_time(self, chunk: Any) -> Any:
        """Return a chunk of a retry, or raise `TimeoutError` if the time is up."""
        if self.seconds_left < 0:
            raise TimeoutError
        return chunk

    def begin_retry(self) -> float | None:
        """Note that a retry begins, and give its timeout."""
        self._latest_start = time.monotonic()
        # To the HTTP clients, 0 can mean no limit.
        return None if self._end == math.inf else max(self.seconds_left, 0.001)
