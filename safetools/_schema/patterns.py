"""Regular expressions from a schema, which are foreign input."""

import functools
import math
import re
import time
from typing import Any

from safetools._locks import IMPORT_LOCK

_SECONDS = 0.25
_SLOW = 0.02
# `regex` unrolls counted repeats when it compiles, so their product is memory.
_MOST_REPEATS = 20_000
_REPEAT = re.compile(r"(\)?)\{(\d+)")


class Matcher:
    """Matches patterns for one task, with one allowance of time for all the slow ones."""

    def __init__(self) -> None:
        self.timed_out: set[str] = set()
        self._compiled: dict[str, Any] = {}
        self._patience = 4 * _SECONDS

    @property
    def is_spent(self) -> bool:
        """Whether the time is up, so that no further search gives a verdict."""
        return self._patience < 0

    def search(self, pattern: str, text: str) -> bool | None:
        """Whether `text` matches, or `None` if the pattern cannot be compiled or does not end."""
        if pattern in self.timed_out or self.is_spent:
            self.timed_out.add(pattern)
            return None
        start = time.thread_time()
        try:
            if pattern not in self._compiled:  # a task may have more than the cache holds
                self._compiled[pattern] = _compile(pattern)
            compiled = self._compiled[pattern]
            if compiled is None:
                return None
            # Its clock is the process's. Holding the GIL keeps other threads from running it down.
            return compiled.search(text, timeout=_SECONDS, concurrent=False) is not None
        except (TimeoutError, MemoryError):
            self.timed_out.add(pattern)
            return None
        finally:
            if (spent := time.thread_time() - start) > _SLOW:
                self._patience -= spent


@functools.lru_cache(maxsize=256)
def _compile(pattern: str) -> Any:
    repeats = [(group, int(count[:12]) or 1) for group, count in _REPEAT.findall(pattern)]
    of_groups = math.prod(count for group, count in repeats if group)
    if of_groups * sum((count for group, count in repeats if not group), 1) > _MOST_REPEATS:
        return None
    with IMPORT_LOCK:
        import regex  # slow to import, and few schemas need it

        try:
            return regex.compile(pattern, regex.V0, cache_pattern=False)
        except Exception:  # besides `regex.error`, bad patterns give ValueError, RecursionError...
            return None
