"""The keywords that `GuardedClient` and `install` share."""

from collections.abc import Mapping
from typing import Any

from safetools._policy import OPTIONS, Policy, resolve
from safetools._toolbox.toolbox import Toolbox
from safetools._wire.guard import Guard, OnMalformed


class Settings:
    """Checked keywords, from which a guard is made."""

    def __init__(
        self,
        tools: object,
        policy: Policy | None,
        options: Mapping[str, Any],
        on_malformed: OnMalformed,
    ) -> None:
        if on_malformed not in ("log", "raise"):
            raise ValueError(f'on_malformed must be "log" or "raise", not {on_malformed!r}')
        self._policy = resolve(policy, options)
        self._on_malformed = on_malformed
        self.toolbox = Toolbox(tools, policy=self._policy)
        self._first_contents = self.toolbox._contents

    def guard(self) -> Guard:
        return Guard(self._policy, self.toolbox._plans, self._on_malformed)

    def differences(self, other: "Settings") -> list[str]:
        """The keywords that were given another value."""
        mine, theirs = self._values(), other._values()
        return [keyword for keyword in mine if mine[keyword] != theirs[keyword]]

    def _values(self) -> dict[str, object]:
        return {
            **{option: getattr(self._policy, option) for option in sorted(OPTIONS)},
            "tools": [entry.sdk_object() for entry in self._first_contents.entries],
            "on_malformed": self._on_malformed,
        }
