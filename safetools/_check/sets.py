"""Checks tools as a set."""

from collections.abc import Iterable

from safetools._check.tool import CheckedTool, check, not_ignored
from safetools._declarations.declaration import Origin, ToolSet, finding_at
from safetools._findings import Finding, place
from safetools._names import quoted
from safetools._policy import Policy
from safetools._rename.aliases import cased_name
from safetools._rename.plan import Plan

MAX_TOOLS = 512


def check_set(
    tools: ToolSet, policy: Policy, *, structure: bool = True
) -> tuple[list[CheckedTool], list[Finding]]:
    """Check each tool, and that no two share a wire name."""
    checked = [
        check(declaration, policy, structure=structure) for declaration in tools.declarations
    ]
    findings = [
        *not_ignored(tools.findings, policy),
        *(f for each in checked for f in each.findings),
    ]
    findings += duplicates(((each.plan, each.declaration.at("name")) for each in checked), policy)
    return checked, findings


def duplicates(tools: Iterable[tuple[Plan, Origin | None]], policy: Policy) -> list[Finding]:
    first: dict[str, tuple[Plan, Origin | None]] = {}
    findings = []
    for tool in tools:
        earlier = first.setdefault(tool[0].name, tool)
        if earlier is tool:
            continue
        (later, origin), name = tool, tool[0].original_name
        message = "another tool has this name"
        if earlier[0].original_name != name:
            other = quoted(earlier[0].original_name)
            message = f"would be sent as {quoted(later.name)}, and so would {other}"
        if earlier[1]:
            message += f", at {place(finding_at(earlier[1], 'duplicate-tool', 'error'))}"
        about = {"tool": name, "name": name, "message": message}
        hint = "remove or rename one of the two"
        findings.append(finding_at(origin, "duplicate-tool", "error", hint=hint, **about))
    return not_ignored(findings, policy)


def too_many(count: int, policy: Policy) -> list[Finding]:
    if count <= MAX_TOOLS:
        return []
    message = f"there are {count} tools, and a request may have {MAX_TOOLS}"
    hint = "send a part of them with each request, for example with `toolbox.select`"
    return not_ignored([Finding("too-many-tools", "error", message=message, hint=hint)], policy)


def unused_renames(checked: list[CheckedTool], policy: Policy) -> list[Finding]:
    if not policy.rename and not policy.rename_tools:
        return []
    objects = (node for each in checked for graph in each.graphs.values() for node in graph.objects)
    properties = {cased_name(name, policy) for node in objects for name in node.properties}
    tools = {each.declaration.name for each in checked}
    hint = "remove the entry, or correct it: it maps your name to the one that Gemini sees"
    if policy.case:
        hint += "; `rename` takes names as they are after `case`"
    findings = [
        Finding("unused-rename", "warning", name=name, message=message, hint=hint)
        for option, noun, used in (
            ("rename", "property", properties),
            ("rename_tools", "tool", tools),
        )
        for name in getattr(policy, option)
        if name not in used
        for message in [f"`{option}` has {quoted(name)}, and no {noun} has that name"]
    ]
    return not_ignored(findings, policy)
