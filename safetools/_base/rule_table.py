"""The table of rules. The `rule` decorator adds each, where it is written in `_check/rules`.

It stands below the rules themselves so that a policy and an error can ask it about them.
"""

import enum
import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from safetools._base.findings import Finding, Origin, Severity

C = TypeVar("C", bound=Callable[..., Any])


class Subject(enum.Enum):
    """What a rule's function is given, and what it gives back."""

    NAME = enum.auto()  # a property's wire name -> what is wrong with it, or `None`
    SCHEMA = enum.auto()  # a `Graph` -> `NodeDefect`s
    LIVE_SCHEMA = enum.auto()  # the same, for a schema that Live does not take as it is
    RENAMING = enum.auto()  # a `Renaming` -> `NodeDefect`s
    TOOL = enum.auto()  # a `ToolToSend` -> `Defect`s, which its `defect` makes
    SET = enum.auto()  # whatever it needs -> `Defect`s. `_check/sets.py` calls each by name


class Grade(enum.StrEnum):
    """How strong the evidence for a rule is."""

    DOCUMENTED = "documented by Google"
    REPORTED = "reported by two or more independent projects"
    SINGLE = "a single report"
    PRECAUTION = "a precaution"
    OWN = "needed by the guard itself"


class Field(enum.Enum):
    """The field whose schemas a rule is about."""

    BOTH = "either schema field"
    TYPED = "`parameters`"
    JSON = "`parameters_json_schema`"
    NEITHER = "tools as a whole"


class Backend(enum.Flag):
    """The services that serve Gemini, which refuse different things."""

    NEITHER = 0
    DEVELOPER_API = enum.auto()
    VERTEX = enum.auto()
    BOTH = DEVELOPER_API | VERTEX

    @classmethod
    def of(cls, model: str) -> "Backend":
        """The one that a request goes to, by the model's name as the SDK writes it."""
        return cls.VERTEX if model.startswith(("projects/", "publishers/")) else cls.DEVELOPER_API


class Defect(NamedTuple):
    """What a rule has found in a tool or a set. The rule's name and severity make a `Finding`."""

    message: str
    hint: str = ""
    origin: Origin | None = None
    tool: str = ""
    name: str = ""
    path: str = ""
    pointer: str = ""
    is_warning: bool = False  # even if the rule is an error


@dataclass(frozen=True, eq=False)
class Rule:
    """What is known about one kind of defect."""

    name: str
    severity: Severity
    field: Field
    grade: Grade
    sources: Sequence[str]
    explanation: str
    is_about_names: bool  # its errors raise `SchemaNameError`
    can_be_ignored: bool
    is_cured_by_alias: bool  # `auto_rename` settles it

    @property
    def summary(self) -> str:
        return " ".join(self.explanation.partition("\n\n")[0].split())

    def finding(self, defect: Defect) -> Finding:
        message, hint, origin, tool, name, path, pointer, is_warning = defect
        severity = "warning" if is_warning else self.severity
        place = origin.place() if origin else (None, None, None)
        return Finding(self.name, severity, tool, name, path, pointer, message, hint, *place)


class Check(NamedTuple):
    """One function of a rule."""

    rule: Rule
    run: Callable[..., Any]
    moves_on: Backend  # where what it finds is a reason to move the schema out of `parameters`


PRECAUTION = "reserved-word"  # the one error that no report backs
# A name with no known failure fails a check, and never a request.
NO_KNOWN_FAILURE = (PRECAUTION, "invalid-property-name")
RULES: dict[str, Rule] = {}
CHECKS: defaultdict[Subject, list[Check]] = defaultdict(list)
REQUEST_CHECKS: defaultdict[Subject, list[Check]] = defaultdict(list)  # a part of those


def rule(
    name: str,
    severity: Severity,
    grade: Grade,
    *sources: str,
    subject: Subject = Subject.SCHEMA,
    field: Field | None = None,
    on_requests: bool = False,
    moves_on: Backend = Backend.NEITHER,
    is_about_names: bool = False,
    can_be_ignored: bool = True,
    is_cured_by_alias: bool = False,
) -> Callable[[C], C]:
    """Make the decorated function a rule. Its docstring is the rule's page in the manual.

    Every rule runs in `lint` and on an addition to the toolbox. One that is `on_requests` also runs
    in `plan` and on each request, which its errors stop. Rules on a name or a renaming always are.
    A rule on `parameters` with `moves_on` has the guard move the schema, on those back ends.
    """
    field = field or (Field.NEITHER if subject in (Subject.TOOL, Subject.SET) else Field.BOTH)

    def enter(function: C) -> C:
        page = inspect.getdoc(function) or ""
        flags = is_about_names, can_be_ignored, is_cured_by_alias
        RULES[name] = Rule(name, severity, field, grade, sources, page, *flags)
        return part_of(name, subject=subject, on_requests=on_requests, moves_on=moves_on)(function)

    return enter


def part_of(
    name: str,
    *,
    subject: Subject = Subject.SCHEMA,
    on_requests: bool = False,
    moves_on: Backend = Backend.NEITHER,
) -> Callable[[C], C]:
    """Add the decorated function to a rule that has more than one thing to check."""

    def enter(function: C) -> C:
        CHECKS[subject].append(check := Check(RULES[name], function, moves_on))
        if on_requests or subject in (Subject.NAME, Subject.RENAMING):
            REQUEST_CHECKS[subject].append(check)
        name_defects.cache_clear()
        return function

    return enter


@functools.lru_cache(maxsize=16_384)
def name_defects(wire_name: str) -> tuple[tuple[Rule, str], ...]:
    """Each rule that a property's wire name breaks, and what it says."""
    found = []
    for broken, run, _ in CHECKS[Subject.NAME]:
        if defect := run(wire_name):
            found.append((broken, defect))
    return tuple(found)


def property_rule(wire_name: str) -> str | None:
    """The rule that refuses a property's wire name, if one does. A warning refuses nothing."""
    for broken, _ in name_defects(wire_name):
        if broken.severity == "error":
            return broken.name
    return None


def github(path: str) -> str:
    return f"https://github.com/{path}"
