"""Keeps one of the guard's own requests inside its timeout.

An HTTP client's timeout is for each read, so a stream that stalls near its end could take twice
as long.
"""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Awaitable, Callable

from safetools._guard.flow import Errand, Received

_FAILED = Received([])


def in_time(read: Callable[[Errand], Received], errand: Errand) -> Received:
    """What `read` gives. A blocked read cannot be stopped, so it is left to end in a thread."""
    done = [_FAILED]

    def work() -> None:
        with contextlib.suppress(Exception):
            done.append(read(errand))

    if errand.timeout is None:
        work()
        return done[-1]
    thread = threading.Thread(
        None, contextvars.copy_context().run, "safetools-retry", [work], daemon=True
    )
    with contextlib.suppress(RuntimeError):  # the process may have no thread to spare
        thread.start()
        thread.join(errand.timeout)
    return done[-1]


async def in_time_async(read: Callable[[Errand], Awaitable[Received]], errand: Errand) -> Received:
    with contextlib.suppress(Exception):
        if errand.timeout is None:
            return await read(errand)
        async with asyncio.timeout(errand.timeout):
            return await read(errand)
    return _FAILED
