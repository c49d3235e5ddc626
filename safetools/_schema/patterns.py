"""Matches a schema's regular expressions within a time limit, since one may never end."""

import functools
import math
import re
import time
from collections.abc import Callable
from typing import Any

from safetools._base.locks import IMPORT_LOCK

_SECONDS = 0.25
_SLOW, _SLOW_TO_COMPILE = 0.001, 0.02  # quicker work does not count against the allowance
MOST_KEY_SEARCHES = 250_000
# `regex` unrolls counted repeats when it compiles, so their product is memory.
_MOST_REPEATS = 20_000
_REPEAT = re.compile(r"(\)?)\{(\d+)")
# Where Python would take more than ECMA-262 does. `\w` stays wide: pydantic's schemas mean it so.
_AS_IN_ECMA = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    r"\d": r"\p{posix_digit}",
    r"\D": r"\P{posix_digit}",
}
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]\\])*+\]?|[$.]", re.DOTALL)
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_FLAGS = re.compile(r"\(\?([a-z]+)[-:)]")


class Matcher:
    """Matches patterns for one plan, request or turn, with one allowance for all of them."""

    def __init__(self) -> None:
        self.timed_out: set[str] = set()
        self.is_spent = False  # then no further search gives a verdict
        self._compiled: dict[str, Any] = {}
        self._keys: dict[tuple[str, str], bool | None] = {}
        self._seconds_left = 4 * _SECONDS

    @property
    def has_tried_too_many(self) -> bool:
        return len(self._keys) >= MOST_KEY_SEARCHES

    def search_key(self, pattern: str, key: str) -> bool | None:
        """`search`, for `patternProperties`, which tries every pattern on every key."""
        if (pattern, key) not in self._keys:
            self.is_spent = self.is_spent or self.has_tried_too_many
            if self.is_spent:
                return self.search(pattern, key)
            self._keys[pattern, key] = self.search(pattern, key)
        return self._keys[pattern, key]

    def search(self, pattern: str, text: str) -> bool | None:
        """Whether `text` matches, or `None` if the pattern cannot be compiled or does not end."""
        if pattern in self.timed_out or self.is_spent:
            self.timed_out.add(pattern)
            return None
        if not self.can_compile(pattern):
            return None
        compiled = self._compiled[pattern]
        try:
            # Its clock is the process's. Holding the GIL keeps other threads from running it down.
            found = self._timed(_SLOW, compiled.search, text, timeout=_SECONDS, concurrent=False)
        except (TimeoutError, MemoryError):
            self.timed_out.add(pattern)
            return None
        return found is not None

    def can_compile(self, pattern: str) -> bool:
        if pattern not in self._compiled:  # a task may have more than the cache holds
            self._compiled[pattern] = self._timed(_SLOW_TO_COMPILE, _compile, pattern)
        return self._compiled[pattern] is not None

    def _timed(self, slow: float, work: Callable[..., Any], text: str, **options: Any) -> Any:
        start = time.thread_time()
        try:
            return work(text, **options)
        finally:
            if (spent := time.thread_time() - start) > slow:
                self._seconds_left -= spent
                self.is_spent = self.is_spent or self._seconds_left < 0


@functools.lru_cache(maxsize=256)
def _compile(pattern: str) -> Any:
    repeats = [(group, int(count[:12]) or 1) for group, count in _REPEAT.findall(pattern)]
    of_groups = math.prod(count for group, count in repeats if group)
    if of_groups * sum((count for group, count in repeats if not group), 1) > _MOST_REPEATS:
        return None
    with IMPORT_LOCK:
        import regex  # slow to import, and few schemas need it

        try:
            return regex.compile(_as_in_ecma(pattern), regex.V0, cache_pattern=False)
        except Exception:  # besides `regex.error`, bad patterns give ValueError, RecursionError...
            return None


def _as_in_ecma(pattern: str) -> str:
    """The pattern with the meaning that JSON Schema gives it, unless its own flags say more."""
    flags = "".join(_FLAGS.findall(pattern))
    kept = {sign for flag, sign in (("m", "$"), ("s", ".")) if flag in flags}

    def rewrite(token: re.Match[str]) -> str:
        if token[0].startswith("["):
            return _ESCAPE.sub(rewrite, token[0])
        return token[0] if token[0] in kept else _AS_IN_ECMA.get(token[0], token[0])

    return _TOKEN.sub(rewrite, pattern)
