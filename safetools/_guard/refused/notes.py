"""Adds notes to a 400 that name the tool, or the place in the history, that caused it."""

import re
from collections.abc import Iterator
from typing import Any

from safetools._base.fields import get, listed
from safetools._base.names import printable, quoted
from safetools._check.tool import check
from safetools._guard.refused.faults import Found
from safetools._guard.scope import Scope

_DECLARATION = re.compile(
    r"(?:tools\[(\d{1,6})\]\.)?function_?declarations\[(\d{1,6})\]|tools[\[.](\d{1,6})\]?",
    re.IGNORECASE,
)
# See https://github.com/bethington/ghidra-mcp/issues/440
_STATES = (
    "Long enums, wide bounds on numbers and array lengths, formats, and many optional properties "
    "all add states; send fewer or simpler tools."
)


def notes_on_request(
    rejection: str, request: Any, scope: Scope, found: list[Found]
) -> Iterator[str]:
    """Notes that say what a 400 may be about. `found` are the faults of its history."""
    yield from (printable(f"safetools: {fault}") for fault in found)
    places = {match.groups(): match[0] for match in _DECLARATION.finditer(rejection)}
    if "too many states" in rejection.lower():
        yield f"safetools: Gemini publishes no threshold for this. {_STATES}"
    for indexes, place in places.items():
        for wire_name in _names_at(request, *indexes):
            if tool := scope.called(wire_name):
                findings = check(tool.declaration, scope.guard.policy, structure=True).findings
                headline = f"safetools: {place} is the tool {quoted(tool.plan.original_name)}"
                yield "\n".join([printable(headline), *map(str, findings)])


def _names_at(request: Any, group: str | None, index: str | None, tool: str | None) -> list[Any]:
    tools = listed(get(request, "tools"))
    groups = [listed(get(each, "functionDeclarations")) for each in tools]
    if index is None:
        found = tools[int(tool or 0) :][:1]
    elif not any(groups):  # an interaction's functions, which the server puts into one group
        found = [each for each in tools if get(each, "type") == "function"][int(index) :][:1]
    else:
        chosen = groups if group is None else groups[int(group) :][:1]
        found = [each for declarations in chosen for each in declarations[int(index) :][:1]]
    return [get(each, "name") for each in found]
