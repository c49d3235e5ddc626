"""Checks the declarations of a request, and remembers the outcome by their exact content."""

import pickle
from collections.abc import Sequence
from typing import Any

from safetools._check import Checked, check, duplicates, kept
from safetools._declarations.shapes import read_tools
from safetools._errors import raise_errors
from safetools._findings import Finding
from safetools._lru import Lru
from safetools._policy import Policy
from safetools._wire.fields import Json
from safetools._wire.plans import NO_PLANS, KnownTool, Plans, known_tool

_CACHE_BYTES = 64_000_000


def _fingerprint(value: object) -> bytes | None:
    """Equal only for equal content, unlike `id`, and unlike `==`, to which `1` is `True`.

    The bytes are never loaded.
    """
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except Exception:  # too deep, or not plain data: it is checked every time
        return None


def _size(checked: Checked, pickled: int) -> int:
    """A generous estimate, in bytes. A renamed tool also keeps its graph and its original."""
    nodes = sum(len(graph.nodes) for graph in checked.graphs.values())
    return 2500 + 4 * pickled + nodes * (1600 if checked.is_renamed else 300)


class Planner:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._sets: Lru[Plans] = Lru(_CACHE_BYTES)
        self._tools: Lru[KnownTool] = Lru(_CACHE_BYTES)

    def plans(self, declarations: Sequence[Any], *, is_gemini: bool) -> Plans:
        """One known tool for each declaration, in order. Raises with every error in them."""
        if not declarations:
            return NO_PLANS
        fingerprint = _fingerprint(declarations)
        if plans := self._sets.get((fingerprint, is_gemini)):
            return plans
        findings: list[Finding] = []
        found = (self._tool(declaration, is_gemini, findings) for declaration in declarations)
        plans = Plans(filter(None, found))
        findings += duplicates(((tool.plan, None) for tool in plans.tools), self._policy)
        raise_errors(findings)
        if fingerprint:
            self._sets.put((fingerprint, is_gemini), plans, plans.size + len(fingerprint))
        return plans

    def _tool(self, fields: Any, is_gemini: bool, findings: list[Finding]) -> KnownTool | None:
        fingerprint = _fingerprint(fields)
        if tool := self._tools.get((fingerprint, is_gemini)):
            return tool
        read = read_tools({"function_declarations": fields})
        if not read.declarations:  # with no name there is nothing to plan, whatever is ignored
            findings += read.findings
            return None
        read.declarations[0].is_gemini = is_gemini
        checked = check(read.declarations[0], self._policy, structure=False)
        if own := [*kept(read.findings, self._policy), *checked.findings]:
            findings += own
            return KnownTool(checked.plan, checked.declaration, {})
        tool = known_tool(checked, _size(checked, len(fingerprint or b"")))
        if fingerprint:
            self._tools.put((fingerprint, is_gemini), tool, tool.size)
        return tool


def on_the_wire(declaration: Json, tool: KnownTool) -> Json:
    return {**declaration, **tool.wire_fields} if tool.wire_fields else declaration
