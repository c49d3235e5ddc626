"""What bounds retries: the time that a caller has given, and a model that loses every turn."""

import math
import time
from typing import Any

_FAILURES_BEFORE_A_REST = 10
_ONE_IN = 10  # requests that are still retried after that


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
        """A chunk of a retry. An HTTP client's timeout is for each read, and not for them all."""
        if self.seconds_left < 0:
            raise TimeoutError
        return chunk

    def begin_retry(self) -> float | None:
        """Note that a retry begins, and give its timeout."""
        self._latest_start = time.monotonic()
        # To the HTTP clients, 0 can mean no limit.
        return None if self._end == math.inf else max(self.seconds_left, 0.001)


class Backoff:
    """Counts the requests in a row that retries have not helped, for each model.

    Threads may race for a count, which costs at worst a retry more or less.
    """

    def __init__(self) -> None:
        self._failures: dict[str, int] = {}

    def allows(self, model: str) -> bool:
        failures = self._failures.get(model, 0)
        return failures < _FAILURES_BEFORE_A_REST or (failures + 1) % _ONE_IN == 0

    def note(self, model: str, *, was_retried: bool, is_won: bool) -> None:
        """Note how a request ended whose first attempt was lost."""
        if is_won:
            self.reset(model)
        elif was_retried or not self.allows(model):
            self._failures[model] = self._failures.get(model, 0) + 1

    def reset(self, model: str) -> None:
        self._failures.pop(model, None)
