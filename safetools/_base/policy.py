"""`Policy`: the options that say which names to rename, and which rules to apply."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

from safetools._base.frozen import FrozenMap
from safetools._base.names import Likeness, closest, did_you_mean, printable, quoted
from safetools._base.rule_table import RULES, property_rule

Case = Literal["camel", "snake"]

_NO_RENAMES = FrozenMap()
_NO_NAMES = frozenset[str]()


class Options(TypedDict, total=False):
    """The keywords of `Policy`, which every entry point takes too."""

    case: Case | None
    rename: Mapping[str, str]
    rename_tools: Mapping[str, str]
    auto_rename: bool
    allow: Collection[str]
    ignore: Collection[str]


OPTIONS = frozenset(Options.__annotations__)
RENAMING_OPTIONS = ("case", "rename", "rename_tools", "auto_rename")


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How names go onto the wire: `case`, then `rename`, then `auto_rename`, then the lint.

    Attributes:
        case: Convert identifier-shaped property names to `"camel"` or `"snake"` case.
        rename: Property names, as they are after `case`, to wire names.
        rename_tools: Tool names to wire names.
        auto_rename: Give an alias to every name that would still be refused.
        allow: Property names to send as they are.
        ignore: Rules to turn off. Their names get no alias.
    """

    case: Case | None = None
    rename: Mapping[str, str] = _NO_RENAMES
    rename_tools: Mapping[str, str] = _NO_RENAMES
    auto_rename: bool = False
    allow: Collection[str] = _NO_NAMES
    ignore: Collection[str] = _NO_NAMES

    def __post_init__(self) -> None:
        if self.case not in (None, "camel", "snake"):
            raise ValueError(f'case must be "camel" or "snake", not {self.case!r}')
        if not isinstance(self.auto_rename, bool):
            raise TypeError(f"auto_rename must be true or false, not {self.auto_rename!r}")
        for option in ("rename", "rename_tools"):
            object.__setattr__(self, option, _name_map(option, getattr(self, option)))
        for option in ("allow", "ignore"):
            object.__setattr__(self, option, _name_set(option, getattr(self, option)))
        for rule in sorted(self.ignore):
            if rule not in RULES:
                raise ValueError(unknown("rule", rule, RULES))
            if not RULES[rule].can_be_ignored:
                raise ValueError(f"the rule {quoted(rule)} cannot be ignored")

    @classmethod
    def load(cls, path: str | os.PathLike[str] = "pyproject.toml") -> "Policy":
        """Read `[tool.safetools]`. A file without that table gives the default policy."""
        import tomllib

        try:
            document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            tools = document.get("tool", {})
            table = tools.get("safetools", {}) if isinstance(tools, dict) else {}
            names = tools if isinstance(tools, dict) else ()
            if not table and (
                "safetools" in document
                or closest("safetools", set(names) - {"safetools"}, Likeness.SURE)
            ):
                raise ValueError("the table must be called [tool.safetools]")
            if not isinstance(table, dict):
                raise ValueError("[tool.safetools] must be a table")
            options = {key.replace("-", "_"): value for key, value in table.items()}
            if len(options) < len(table):
                raise ValueError("an option is given twice, with `-` and with `_`")
            return resolve(cls(), options)
        except (TypeError, ValueError) as error:
            raise ValueError(printable(f"{os.fspath(path)}: {error}")) from None


def resolve(policy: Policy | None, options: Mapping[str, Any]) -> Policy:
    """The policy of one call: keywords override `policy`."""
    if policy is not None and not isinstance(policy, Policy):
        raise TypeError(f"policy must be a Policy, such as Policy.load(path), not {policy!r}")
    if not OPTIONS.issuperset(options):
        raise TypeError(unknown("option", min(options.keys() - OPTIONS), OPTIONS))
    if policy is None:
        return Policy(**options)
    return dataclasses.replace(policy, **options) if options else policy


def nearest_settings(*starts: Path) -> Path | None:
    """The `pyproject.toml` in or above the first of these folders that has one."""
    files = (folder / "pyproject.toml" for start in starts for folder in (start, *start.parents))
    return next((file for file in files if file.is_file()), None)


def unread_policy(policy: Policy | None) -> str:
    """A note for an error, if the command line would find options that `policy` lacks."""
    with contextlib.suppress(OSError, ValueError):
        if policy and (file := nearest_settings(Path.cwd())):
            given, written = as_options(policy), as_options(Policy.load(file))
            if any(given.get(option) != value for option, value in written.items()):
                path = quoted(os.path.relpath(file))
                return (
                    f"note: `safetools lint` goes by [tool.safetools] in {path}, which this "
                    f"program was not given; pass policy=Policy.load({path})"
                )
    return ""


launchers_options: dict[str, Any] = {}  # the policy of `safetools run`, in a process beneath it


def own_or_launchers(policy: Policy | None, options: Mapping[str, Any]) -> Policy:
    """The policy of a client or a toolbox. One that is given none takes that of `safetools run`."""
    return resolve(policy, options if policy is not None or options else launchers_options)


def without_renames(policy: Policy) -> Policy:
    return Policy(allow=policy.allow, ignore=policy.ignore)


def as_options(policy: Policy) -> dict[str, Any]:
    """The options that differ from the default, as JSON."""
    values = {option: getattr(policy, option) for option in sorted(OPTIONS)}
    plain: dict[type, Any] = {frozenset: sorted, FrozenMap: dict, bool: bool}
    return {option: plain.get(type(value), str)(value) for option, value in values.items() if value}


def can_rename(policy: Policy) -> bool:
    return any(getattr(policy, option) for option in RENAMING_OPTIONS)


def refusing_rule(policy: Policy, wire_name: str) -> str | None:
    """The rule that, under this policy, keeps a property name off the wire."""
    rule = property_rule(wire_name)
    return None if rule is None or rule in policy.ignore or wire_name in policy.allow else rule


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """A sentence about a mistyped name."""
    choices = sorted(known)
    if question := did_you_mean(name, choices):
        return f"unknown {kind} {quoted(name)}{question}"
    listed = ", ".join(choices[:30]) + (", ..." if len(choices) > 30 else "")
    return f"unknown {kind} {quoted(name)}; the {kind}s are: {printable(listed) or 'none'}"


def _name_map(option: str, names: object) -> FrozenMap:
    if isinstance(names, FrozenMap):
        return names
    if isinstance(names, Mapping) and all(isinstance(n, str) for p in names.items() for n in p):
        return FrozenMap(names)
    raise TypeError(f'{option} must map names to names, like {{"in": "in_"}}, not {names!r}')


def _name_set(option: str, names: object) -> frozenset[str]:
    # A lone string is a collection too, of letters, and that is never what was meant.
    if isinstance(names, Iterable) and not isinstance(names, str | Mapping):
        members = list(names)
        if all(isinstance(name, str) for name in members):
            return frozenset(members)
    raise TypeError(f"{option} must be a list or set of names, not {names!r}")
