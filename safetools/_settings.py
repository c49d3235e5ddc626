"""The keywords that `GuardedClient` and `install` share."""

import inspect
from collections.abc import Mapping
from typing import Any

from safetools._guard.guard import Guard, OnMalformed
from safetools._policy import OPTIONS, Policy, resolve
from safetools._toolbox.toolbox import Toolbox


class Settings:
    """Checked keywords, from which a guard is made."""

    def __init__(
        self,
        tools: object,
        policy: Policy | None,
        options: Mapping[str, Any],
        on_malformed: OnMalformed,
        retry_malformed: int,
    ) -> None:
        if on_malformed not in ("log", "raise") and not callable(on_malformed):
            raise ValueError(
                f'on_malformed must be "log", "raise" or a function, not {on_malformed!r}'
            )
        if inspect.iscoroutinefunction(on_malformed):
            raise TypeError("on_malformed is never awaited, so it must be a plain function")
        if type(retry_malformed) is not int or retry_malformed < 0:
            raise ValueError(f"retry_malformed must be a count, 0 or more, not {retry_malformed!r}")
        self._policy = resolve(policy, options)
        self._on_malformed = on_malformed
        self._retry_malformed = retry_malformed
        self.toolbox = Toolbox(tools, policy=self._policy)
        self._first_contents = self.toolbox._contents

    def guard(self) -> Guard:
        return Guard(self._policy, self.toolbox._known, self._on_malformed, self._retry_malformed)

    def differences(self, other: "Settings") -> list[str]:
        """The keywords that were given another value."""
        mine, theirs = self._values(), other._values()
        return [keyword for keyword in mine if mine[keyword] != theirs[keyword]]

    def _values(self) -> dict[str, object]:
        return {
            **{option: getattr(self._policy, option) for option in sorted(OPTIONS)},
            "tools": [entry.sdk_object() for entry in self._first_contents.entries],
            "on_malformed": self._on_malformed,
            "retry_malformed": self._retry_malformed,
        }
