"""What the lint reports."""

from dataclasses import dataclass
from typing import Literal

from safetools._names import printable

Severity = Literal["error", "warning"]

NAME_RULES = frozenset(
    {
        "keyword",
        "reserved-word",
        "invalid-property-name",
        "invalid-tool-name",
        "duplicate-tool",
        "name-collision",
        "unsafe-rename",
    }
)
RULE_NAMES = NAME_RULES | {
    "unused-rename",
    "size-limit",
    "malformed-schema",
    "unresolved-ref",
    "both-schema-fields",
    "too-many-tools",
    "root-not-object",
    "undefined-required",
    "required-ref-cycle",
    "array-without-items",
    "empty-enum-value",
    "misplaced-keyword",
    "needs-json-schema",
    "missing-type",
    "any-of-siblings",
    "ref-siblings",
    "old-draft-keyword",
    "too-deep",
    "title-annotation",
}
# Past these there is no schema left that could be sent with its meaning intact.
UNIGNORABLE = frozenset({"unsafe-rename", "name-collision", "size-limit"})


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
        text = printable(": ".join(filter(None, parts)))
        return f"{text}\n  help: {printable(self.hint)}" if self.hint else text


def place(finding: Finding) -> str:
    """`file:line:column`, as far as it is known."""
    known = (finding.file, finding.line, finding.column)
    return ":".join(str(part) for part in known if part is not None)
