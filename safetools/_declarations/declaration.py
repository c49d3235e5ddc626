"""One function declaration, whatever shape it came in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from safetools._findings import Finding, Severity
from safetools._schema.node import Step

Locate = Callable[[Sequence[Step]], tuple[int, int] | None]


class Origin(NamedTuple):
    """A place in a file. `locate` gives the line and column, and is called only for a finding."""

    file: str
    locate: Locate
    steps: tuple[Step, ...] = ()

    def below(self, *steps: Step) -> "Origin":
        return Origin(self.file, self.locate, (*self.steps, *steps))


def finding_at(origin: Origin | None, rule: str, severity: Severity, **fields: Any) -> Finding:
    if origin:
        line, column = origin.locate(origin.steps) or (None, None)
        fields.update(file=origin.file, line=line, column=column)
    return Finding(rule, severity, **fields)


@dataclass(slots=True)
class Declaration:
    """`fields` is the declaration as it was written, and still belongs to the caller."""

    name: str
    fields: Mapping[str, Any]
    schema_keys: list[str]  # more than one only by mistake
    is_gemini: bool = True  # only then is `parameters` the typed Schema
    origin: Origin | None = None
    function: Callable[..., Any] | None = None

    def is_typed(self, schema_key: str) -> bool:
        return self.is_gemini and schema_key == "parameters"

    def at(self, *steps: Step) -> Origin | None:
        return self.origin.below(*steps) if self.origin else None


@dataclass(slots=True)
class ToolSet:
    declarations: list[Declaration] = field(default_factory=list)
    builtins: list[tuple[Mapping[str, Any], Origin | None]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # entries that could not be read
