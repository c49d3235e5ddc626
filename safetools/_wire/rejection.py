"""Says which tool a 400 is about. The server names a declaration only by its index."""

import re
from collections.abc import Iterator
from typing import Any

from safetools._check.one import check
from safetools._names import printable, quoted
from safetools._wire.fields import get
from safetools._wire.guard import Scope
from safetools._wire.strays import listed

_DECLARATION = re.compile(
    r"(?:tools\[(\d{1,6})\]\.)?function_?declarations\[(\d{1,6})\]", re.IGNORECASE
)
_TOO_MANY_STATES = (
    "safetools: Gemini publishes no threshold for this. Long enums, wide bounds on numbers and "
    "array lengths, formats, and many optional properties all add states; send fewer or simpler "
    "tools."
)


def add_notes(error: Exception, request: Any, scope: Scope) -> None:
    """`request` is the body as it was sent."""
    if getattr(error, "code", None) != 400:
        return
    text = str(error)
    if "too many states" in text.lower():
        error.add_note(_TOO_MANY_STATES)
    places = {match.groups(): match[0] for match in _DECLARATION.finditer(text)}
    for (group, index), place in places.items():
        for wire_name in _names_at(request, group, int(index)):
            if tool := scope.tool(wire_name, to_wire=False):
                findings = check(tool.declaration, scope.guard.policy, structure=True).findings
                headline = f"safetools: {place} is the tool {quoted(tool.plan.original_name)}"
                error.add_note("\n".join([printable(headline), *map(str, findings)]))


def _names_at(request: Any, group: str | None, index: int) -> Iterator[Any]:
    tools = listed(get(request, "tools"))
    for tool in tools if group is None else tools[int(group) : int(group) + 1]:
        for declaration in listed(get(tool, "functionDeclarations"))[index : index + 1]:
            yield get(declaration, "name")
