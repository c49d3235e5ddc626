"""`Backoff`: makes retries rare while they do not help."""

from safetools._guard.memory import Cache, Memory

_FAILURES_BEFORE_A_REST = 10
_ONE_IN = 10  # requests that are still retried after that
_FAILURES = Cache[int]()


class Backoff:
    """Counts the requests in a row that retries have not won, for one model and kind of loss.

    Threads may race for a count, which costs at worst a retry more or less.
    """

    def __init__(self, memory: Memory, model: str, kind: str) -> None:
        self._counts, self._key = memory[_FAILURES], (model, kind)

    @property
    def allows_a_retry(self) -> bool:
        failures = self._counts.get(self._key) or 0
        return failures < _FAILURES_BEFORE_A_REST or (failures + 1) % _ONE_IN == 0

    def note(self, *, was_retried: bool, is_won: bool) -> None:
        """Note how a request ended whose first attempt was lost."""
        if is_won:
            self._counts.put(self._key, 0)
        elif was_retried or not self.allows_a_retry:
            self._counts.put(self._key, (self._counts.get(self._key) or 0) + 1)
