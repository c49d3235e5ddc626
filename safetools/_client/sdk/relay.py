"""Passes a stream's chunks through an exchange, and runs the errands that its end calls for."""

import contextlib
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from typing import Any

from safetools._guard.exchange import Exchange
from safetools._guard.flow import Errand, Received, run_flow, run_flow_async


def relay(
    exchange: Exchange,
    chunks: Generator[Any, None, None],
    run: Callable[[Errand], Received],
    going_on_with: Callable[[Any], object],
) -> Generator[Any, None, None]:
    """The chunks for the caller. `going_on_with` is told the response of a retry that is taken."""
    with _closing(exchange):
        try:
            with contextlib.closing(chunks):
                for chunk in chunks:
                    yield from exchange.restore_chunk(chunk)
                    if exchange.has_read_all:
                        break
            rest = run_flow(exchange.end_of_stream(), run)
        except Exception:
            yield from exchange.before_error()
            raise
        if rest.response:
            going_on_with(rest.response)
        yield from rest.chunks


async def relay_async(
    exchange: Exchange,
    chunks: AsyncGenerator[Any, None],
    run: Callable[[Errand], Awaitable[Received]],
    going_on_with: Callable[[Any], object],
) -> AsyncGenerator[Any, None]:
    with _closing(exchange):
        try:
            async with contextlib.aclosing(chunks):
                async for chunk in chunks:
                    for restored in exchange.restore_chunk(chunk):
                        yield restored
                    if exchange.has_read_all:
                        break
            rest = await run_flow_async(exchange.end_of_stream(), run)
        except Exception:
            for restored in exchange.before_error():
                yield restored
            raise
        if rest.response:
            going_on_with(rest.response)
        for restored in rest.chunks:
            yield restored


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
