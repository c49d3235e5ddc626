"""`lint`, `assert_clean` and `plan`, and the check of a set of tools behind them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

from safetools._base.errors import raise_errors
from safetools._base.findings import Finding, Origin
from safetools._base.policy import Options, Policy, resolve
from safetools._base.rule_table import RULES, Defect
from safetools._check.rename.aliases import cased_name
from safetools._check.rename.translate import Plan
from safetools._check.rules.sets import (
    duplicate_tool,
    too_many_tools,
    unchecked_file,
    unused_rename,
)
from safetools._check.tool import CheckedTool, check, not_ignored
from safetools._tools.declaration import PassedOver, ToolSet
from safetools._tools.shapes import AnyTools, read_tools
from safetools._tools.size import Size


def check_set(
    tools: ToolSet, policy: Policy, *, structure: bool = True, is_guarded: bool = True
) -> tuple[list[CheckedTool], list[Finding]]:
    """Check each tool, and that no two share a wire name. A set past a limit is not looked into."""
    findings = [*not_ignored(tools.findings, policy), *unchecked(tools.passed_over, policy)]
    if not tools.is_measured and (past_limit := Size().add(tools)):
        return [], [*findings, past_limit]
    checked = [
        check(each, policy, structure=structure, is_guarded=is_guarded)
        for each in tools.declarations
    ]
    findings += (finding for each in checked for finding in each.findings)
    findings += duplicates(((each.plan, each.declaration.at("name")) for each in checked), policy)
    return checked, [_with_operation(each, tools.operations.get(each.tool)) for each in findings]


def _with_operation(finding: Finding, operation: str | None) -> Finding:
    return replace(finding, message=f"{finding.message} ({operation})") if operation else finding


def duplicates(tools: Iterable[tuple[Plan, Origin | None]], policy: Policy) -> list[Finding]:
    return _findings("duplicate-tool", duplicate_tool(tools), policy)


def too_many(count: int, policy: Policy, origin: Origin | None = None) -> list[Finding]:
    return _findings("too-many-tools", too_many_tools(count, origin), policy)


def unchecked(passed_over: Iterable[PassedOver], policy: Policy) -> list[Finding]:
    return _findings("unchecked-file", unchecked_file(passed_over), policy)


class RenamesInUse:
    """Which entries of a policy's maps some tool has a use for, over any number of sets."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._properties: set[str] = set()
        self._tools: set[str] = set()

    def add(self, tools: Iterable[CheckedTool]) -> None:
        policy = self._policy
        for tool in tools if policy.rename or policy.rename_tools else ():
            names = (cased_name(name, policy) for name in tool.property_names)
            self._properties |= policy.rename.keys() & names
            self._tools |= policy.rename_tools.keys() & {tool.declaration.name}

    def unused(self) -> list[Finding]:
        defects = unused_rename(self._policy, self._properties, self._tools)
        return _findings("unused-rename", defects, self._policy)


def _findings(rule: str, defects: Iterable[Defect], policy: Policy) -> list[Finding]:
    return [] if rule in policy.ignore else list(map(RULES[rule].finding, defects))


def lint(
    tools: AnyTools, *, policy: Policy | None = None, **options: Unpack[Options]
) -> list[Finding]:
    """Every finding on `tools` as they would be sent. Needs no client, key or network.

    A `Toolbox` is checked under its own policy, unless `policy` is given.
    """
    return _linted(tools, policy, options)[0]


def _linted(tools: Any, policy: Policy | None, options: Options) -> tuple[list[Finding], Policy]:
    is_toolbox = hasattr(type(tools), "_to_lint")  # its class would load the SDK
    read, own = tools._to_lint() if is_toolbox else (read_tools(tools), None)
    policy = resolve(policy or own, options)
    checked, findings = check_set(read, policy)
    renames = RenamesInUse(policy)
    renames.add(checked)
    count = 0 if is_toolbox else len(checked)  # it may hold more than one request can offer
    return [*findings, *too_many(count, policy), *renames.unused()], policy


def assert_clean(
    tools: AnyTools, *, policy: Policy | None = None, **options: Unpack[Options]
) -> None:
    """Raise `SchemaError`, or `SchemaNameError` for a name, if `lint` finds an error."""
    raise_errors(*_linted(tools, policy, options))


def plan(
    declaration: AnyTools, *, policy: Policy | None = None, **options: Unpack[Options]
) -> Plan:
    """The wire form of one tool, and its translation both ways, for use with any client."""
    policy = resolve(policy, options)
    tools = read_tools(declaration)
    raise_errors(not_ignored(tools.findings, policy))
    if len(tools.declarations) != 1:
        raise ValueError(f"plan() takes one function declaration, not {len(tools.declarations)}")
    checked = check(tools.declarations[0], policy, structure=False)
    raise_errors(checked.findings, policy)
    return checked.plan
