"""One function declaration, whatever shape it came in."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from safetools._base.findings import Finding, Origin, Step
from safetools._base.rule_table import RULES, Defect


def unreadable(defect: Defect) -> Finding:
    """The finding for what cannot be read as tools."""
    return RULES["malformed-schema"].finding(defect)


@dataclass(slots=True)
class Declaration:
    """One function as it was written, not yet checked. `fields` still belongs to the caller."""

    name: str
    fields: Mapping[str, Any]
    schema_keys: list[str]  # more than one only by mistake
    is_gemini: bool = True  # only then is `parameters` the typed Schema
    origin: Origin | None = None
    function: Callable[..., Any] | None = None
    checks_itself: bool = False  # an MCP server or pydantic validates its arguments too

    def is_typed(self, schema_key: str) -> bool:
        return self.is_gemini and schema_key == "parameters"

    def at(self, *steps: Step) -> Origin | None:
        return self.origin.below(*steps) if self.origin else None


class PassedOver(NamedTuple):
    """A file that is not read as tools. `key` is what suggests that it has some all the same."""

    file: str
    key: str | None = None
    is_partly_read: bool = False


class ApiDocument(NamedTuple):
    """An OpenAPI document. Only the command line makes tools of it, and only if it is named."""

    content: dict[str, Any]
    origin: Origin


class RequestFile(NamedTuple):
    """A file of whole requests, such as a batch. `read` gives each one's tools, as it comes."""

    file: str
    read: "Callable[[], Iterator[RequestTools | PassedOver]]"


class RequestTools(NamedTuple):
    """The tools of one request in a file."""

    tools: Any
    origin: Origin


@dataclass(slots=True)
class ToolSet:
    """Tools as they were read, findings on what could not be, and the files beside them."""

    declarations: list[Declaration] = field(default_factory=list)
    builtins: list[tuple[Mapping[str, Any], Origin | None]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)
    request_files: list[RequestFile] = field(default_factory=list)
    api_document: ApiDocument | None = None
    operations: dict[str, str] = field(default_factory=dict)  # by tool, such as "GET /pets"
    texts: dict[str, bytes] = field(default_factory=dict)  # by file, if it would parse when cut off
    is_measured: bool = False  # and found to be within the limits on a set

    @property
    def is_empty(self) -> bool:
        return not (self.declarations or self.builtins or self.findings)

    def served(self) -> "ToolSet":
        """These tools, noted as those of a server that checks arguments for itself."""
        for declaration in self.declarations:
            declaration.checks_itself = True
        return self

    def extend(self, other: "ToolSet") -> None:
        self.declarations += other.declarations
        self.builtins += other.builtins
        self.findings += other.findings
        self.passed_over += other.passed_over
        self.request_files += other.request_files
        self.texts |= other.texts
