"""`Diagnosis` and `Trial`: the results of `bisect`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from safetools._base.frozen import FrozenMap
from safetools._base.names import counted, printable

Outcome = Literal["found", "not-reproduced", "intermittent", "out-of-calls"]

_NO_RENAME = FrozenMap()
_MOST_NAMED = 4


@dataclass(frozen=True)
class Trial:
    """One request: why it was sent, with which tools and renames, and whether it failed."""

    purpose: str
    tools: tuple[str, ...]
    rename: Mapping[str, str]
    failed: bool

    def __str__(self) -> str:
        tools = (
            ", ".join(self.tools)
            if 0 < len(self.tools) <= _MOST_NAMED
            else counted(len(self.tools), "tool")
        )
        renamed = (
            ", ".join(self.rename)
            if len(self.rename) <= _MOST_NAMED
            else counted(len(self.rename), "name")
        )
        change = f", renaming {renamed}" if renamed else ""
        return printable(
            f"{self.purpose}: {tools}{change}: {'failed' if self.failed else 'passed'}"
        )


@dataclass(frozen=True)
class Diagnosis:
    """The result of `safetools.bisect`. It prints as a short report.

    Attributes:
        tools: The tools that fail alone or together. Empty unless they were checked to.
        properties: The paths of the properties whose renaming cures that.
        rename: A map that was seen to cure it, ready for `GuardedClient(rename=...)`.
        remark: What else the trials showed.
    """

    outcome: Outcome
    tools: tuple[str, ...] = ()
    properties: tuple[str, ...] = ()
    rename: Mapping[str, str] = _NO_RENAME
    trials: tuple[Trial, ...] = ()
    remark: str = ""

    @property
    def calls(self) -> int:
        """How many requests were sent, not counting the SDK's own retries."""
        return len(self.trials)

    def __str__(self) -> str:
        lines = [f"{self.outcome}, after {counted(self.calls, 'request')}"]
        if self.tools:
            label = "tool" if len(self.tools) == 1 else "tools that fail only together"
            lines.append(f"{label}: {', '.join(self.tools)}")
        if self.rename:
            lines.append(f"property: {', '.join(self.properties)}")
            lines.append(
                f"fix: GuardedClient(rename={json.dumps(self.rename, ensure_ascii=False)})"
            )
        return "\n  ".join(map(printable, filter(None, [*lines, self.remark])))
