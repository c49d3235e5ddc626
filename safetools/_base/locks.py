"""Locks and a lazy attribute that are safe across `fork`."""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


def fork_safe_lock() -> threading.RLock:
    """A lock that `fork` waits for. It lasts as long as the process, so make few."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire,
            after_in_parent=lock.release,
            after_in_child=lock._at_fork_reinit,  # type: ignore[attr-defined]
        )
    return lock


# For every short change to shared state. Nothing is logged, imported or called back under it.
STATE_LOCK = fork_safe_lock()

# For imports on first use, which hold locks of their own.
IMPORT_LOCK = fork_safe_lock()


class lazy(Generic[T]):
    """An attribute that is computed on first use.

    `functools.cached_property` does the same, but before Python 3.12 under one lock for all
    instances, which threads queue for and a fork can leave held.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
