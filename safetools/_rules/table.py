"""What is known about each rule. The lint, `safetools rules` and the docs all read this table."""

import enum
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from safetools._findings import Severity
from safetools._schema.graph import Graph
from safetools._schema.node import Problem

SchemaCheck = Callable[[Graph], Iterator[Problem]]
C = TypeVar("C", bound=SchemaCheck)


class Grade(enum.StrEnum):
    DOCUMENTED = "documented by Google"
    REPORTED = "reported by two or more independent projects"
    SINGLE = "a single report"
    PRECAUTION = "a precaution"
    OWN = "needed by the guard itself"


class Field(enum.StrEnum):
    """The schema field that a rule is about."""

    TYPED = "parameters"
    JSON = "parameters_json_schema"
    BOTH = "both"
    NEITHER = "-"


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    field: Field
    grade: Grade
    sources: Sequence[str]
    explanation: str
    check: SchemaCheck | None = None  # for the structure rules, which never stop a request

    @property
    def summary(self) -> str:
        return " ".join(self.explanation.partition("\n\n")[0].split())


RULES: dict[str, Rule] = {}


def describe(
    name: str, severity: Severity, field: Field, grade: Grade, *sources: str, text: str
) -> None:
    """Enter a rule whose findings come from elsewhere in the pipeline."""
    RULES[name] = Rule(name, severity, field, grade, sources, inspect.cleandoc(text))


def rule(
    name: str, severity: Severity, field: Field, grade: Grade, *sources: str
) -> Callable[[C], C]:
    """Enter a structure rule. The function's docstring is its explanation."""

    def enter(check: C) -> C:
        RULES[name] = Rule(
            name, severity, field, grade, sources, inspect.getdoc(check) or "", check
        )
        return check

    return enter


def github(path: str) -> str:
    return f"https://github.com/{path}"
