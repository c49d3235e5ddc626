"""`Finding`, one fault that the lint reports, and its place in a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from safetools._base.names import printable, shortened

Severity = Literal["error", "warning"]
Step = str | int
Locate = Callable[[Sequence[Step]], tuple[int, int] | None]


class Origin(NamedTuple):
    """A place in a file. `locate` gives the line and column, and is called only for a finding."""

    file: str
    locate: Locate = lambda steps: None
    steps: tuple[Step, ...] = ()

    def below(self, *steps: Step) -> "Origin":
        return Origin(self.file, self.locate, (*self.steps, *steps))

    def place(self) -> tuple[str, int | None, int | None]:
        line, column = self.locate(self.steps) or (None, None)
        return self.file, line, column

    def __str__(self) -> str:
        return _joined(*self.place())


@dataclass(frozen=True)
class Finding:
    """One defect in one place, in the application's own names.

    `path` is the place in a call's arguments (`relations[].from`), and `pointer` a JSON Pointer
    into the schema as it was written. Both are empty for a finding about a whole tool.
    """

    rule: str
    severity: Severity
    tool: str = ""
    name: str = ""
    path: str = ""
    pointer: str = ""
    message: str = ""
    hint: str = ""
    file: str | None = None
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        parts = (place(self), self.tool, f"{self.message} [{self.rule}]")
        text = printable(": ".join(map(shortened, filter(None, parts))))
        return f"{text}\n  help: {printable(shortened(self.hint))}" if self.hint else text


def place(finding: Finding) -> str:
    """`file:line:column`, as far as it is known."""
    return _joined(finding.file, finding.line, finding.column)


def _joined(*parts: object) -> str:
    return ":".join(str(part) for part in parts if part is not None)


def sentence(finding: Finding) -> str:
    """The tool and the message, as one line of plain text."""
    return printable(f"{finding.tool}: {finding.message}" if finding.tool else finding.message)
