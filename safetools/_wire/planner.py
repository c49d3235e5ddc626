"""Checks the declarations of a request, and remembers the outcome by their content."""

import contextlib
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

from safetools._check.one import Checked, check, kept
from safetools._check.sets import duplicates
from safetools._declarations.shapes import read_tools
from safetools._errors import raise_errors
from safetools._findings import Finding
from safetools._lru import Lru
from safetools._policy import Policy
from safetools._schema.snapshot import LimitError, snapshot
from safetools._wire.fields import Json
from safetools._wire.plans import NO_PLANS, KnownTool, Plans, known_tool

_CACHE_BYTES = 64_000_000


def _fingerprint(value: object) -> bytes | None:
    """Equal only for equal content, unlike `id` or `==`. The bytes are never loaded."""
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except Exception:  # too deep, or not plain data: it is checked every time
        return None


class _Tool(NamedTuple):
    known: KnownTool
    copy: Json | None  # of the whole declaration, if it goes out as it is


class _Set(NamedTuple):
    """A request's declarations, in the form that is quickest to compare with the next one's.

    `==` ignores order and takes 1 for True. That changes no name, so it will do for a declaration
    that goes out as the caller's own object. A renamed one goes out as the schema that is kept
    here, and must match to the byte.
    """

    plans: Plans
    copies: list[Json | None]
    renamed: bytes | None

    def matches(self, declarations: Sequence[Any]) -> bool:
        unchanged = list(declarations)
        for index in self.plans.renamed:
            unchanged[index] = None
        if unchanged != self.copies:
            return False
        return not self.plans.renamed or self.renamed == _of_renamed(declarations, self.plans)


def _name(declaration: Any) -> str | None:
    name = declaration.get("name") if isinstance(declaration, dict) else None
    return name if isinstance(name, str) else None


def _of_renamed(declarations: Sequence[Any], plans: Plans) -> bytes | None:
    return _fingerprint([declarations[index] for index in plans.renamed])


class Planner:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._sets: Lru[_Set] = Lru(_CACHE_BYTES)
        self._tools: Lru[_Tool] = Lru(_CACHE_BYTES)

    def plans(self, declarations: Sequence[Any], *, is_gemini: bool) -> Plans:
        """One known tool for each declaration, in order. Raises with every error in them."""
        if not declarations:
            return NO_PLANS
        # Any cheap key will do, since a hit is compared in full.
        key = is_gemini, len(declarations), _name(declarations[0]), _name(declarations[-1])
        if (latest := self._sets.get(key)) and latest.matches(declarations):
            return latest.plans
        findings: list[Finding] = []
        tools = [tool for each in declarations if (tool := self._tool(each, is_gemini, findings))]
        plans = Plans(tool.known for tool in tools)
        findings += duplicates(((tool.plan, None) for tool in plans.tools), self._policy)
        raise_errors(findings)
        if renamed := _of_renamed(declarations, plans):
            latest = _Set(plans, [tool.copy for tool in tools], renamed)
            self._sets.put(key, latest, plans.size + len(renamed))
        return plans

    def _tool(self, fields: Any, is_gemini: bool, findings: list[Finding]) -> _Tool | None:
        fingerprint = _fingerprint(fields)
        if tool := self._tools.get((fingerprint, is_gemini)):
            return tool
        read = read_tools({"function_declarations": [fields]})
        if not read.declarations:  # with no name there is nothing to plan, whatever is ignored
            findings += read.findings
            return None
        read.declarations[0].is_gemini = is_gemini
        checked = check(read.declarations[0], self._policy, structure=False)
        if errors := [*kept(read.findings, self._policy), *checked.findings]:
            findings += errors
            return _Tool(KnownTool(checked.plan, checked.declaration, {}), None)
        known = known_tool(checked, _size(checked, len(fingerprint or b"")))
        tool = _Tool(known, None if known.is_renamed else _copy(known, checked.declaration.fields))
        if fingerprint:
            self._tools.put((fingerprint, is_gemini), tool, known.size)
        return tool


def _copy(known: KnownTool, fields: Any) -> Json | None:
    schemas = known.declaration.fields  # these have been copied already
    with contextlib.suppress(LimitError):  # an output schema may be of any size
        return {**snapshot({k: v for k, v in fields.items() if k not in schemas}), **schemas}
    return None


def _size(checked: Checked, pickled: int) -> int:
    """A generous estimate, in bytes. A renamed tool also keeps its graph and its original."""
    nodes = sum(len(graph.nodes) for graph in checked.graphs.values())
    return 2500 + 4 * pickled + nodes * (1600 if checked.is_renamed else 300)


def on_the_wire(declarations: Sequence[Json], plans: Plans) -> list[Json]:
    """`plans` must be the planner's for these very declarations."""
    wire = list(declarations)
    for index in plans.renamed:
        wire[index] = {**wire[index], **plans.tools[index].wire_fields}
    return wire
