"""Passes a stream's chunks through an exchange, and switches to the stream of a retry."""

import contextlib
import weakref
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from typing import Any

from safetools._guard.exchange import Exchange


def relay(
    exchange: Exchange, chunks_of: Callable[[bool], Generator[Any, None, None]]
) -> Generator[Any, None, None]:
    """The chunks for the caller. `chunks_of` gives those of one attempt, told if it is a retry."""
    with _closing(exchange):
        try:
            for is_retry in exchange.attempts():
                with exchange.falling_back(), contextlib.closing(chunks_of(is_retry)) as chunks:
                    for chunk in chunks:
                        yield from exchange.restore_chunk(chunk)
                yield from exchange.end_of_stream()
        except Exception:
            yield from exchange.before_error()
            raise


async def relay_async(
    exchange: Exchange, chunks_of: Callable[[bool], AsyncGenerator[Any, None]]
) -> AsyncGenerator[Any, None]:
    with _closing(exchange):
        try:
            for is_retry in exchange.attempts():
                with exchange.falling_back():
                    async with contextlib.aclosing(chunks_of(is_retry)) as chunks:
                        async for chunk in chunks:
                            for restored in exchange.restore_chunk(chunk):
                                yield restored
                for restored in exchange.end_of_stream():
                    yield restored
        except Exception:
            for restored in exchange.before_error():
                yield restored
            raise


@contextlib.contextmanager
def _closing(exchange: Exchange) -> Iterator[None]:
    """Close an exchange at the end of the block, unless the garbage collector ends it.

    Closing may call `on_turn`, and the collector can strike while the thread holds any lock. It
    clears weak references to its garbage first, which is how it is recognised.
    """
    witness: set[None] = set()
    is_alive = weakref.ref(witness, lambda reference: None)
    try:
        yield
    finally:
        if is_alive() is not None:
            exchange.close()
