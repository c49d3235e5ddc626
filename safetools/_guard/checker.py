"""Checks the declarations of a request, and remembers the outcome by their content."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from safetools._base.errors import raise_errors
from safetools._base.fields import Json, without
from safetools._base.findings import Finding
from safetools._base.log import log_finding
from safetools._base.lru import Lru, fingerprint
from safetools._base.policy import Policy
from safetools._base.rule_table import NO_KNOWN_FAILURE, PRECAUTION, RULES
from safetools._check.placement import JSON_FIELD, Destination, Move
from safetools._check.sets import duplicates
from safetools._check.tool import CheckedTool, check, not_ignored, place_tool, suspects
from safetools._guard.known import NO_TOOLS, KnownTools, log_move, log_renames
from safetools._guard.stand_in import refuse_if_packed, unpacked
from safetools._schema.snapshot import LimitError, snapshot
from safetools._tools.declaration import Declaration
from safetools._tools.keys import SCHEMA_KEYS
from safetools._tools.shapes import read_tools

# "observe" sends everything as it is. A trial, of `bisect` or of the probe, renames, sends a tool
# that it cannot rename as it is, and logs nothing.
Mode = Literal["guard", "observe", "trial"]
OnFinding = Callable[[Finding, bool], None]  # told whether `auto_rename` would settle it

_CACHE_BYTES = 64_000_000


class _CheckedSet(NamedTuple):
    """A set of declarations that has been checked, kept for comparing with the next request's.

    Sets are compared with `==`, which is five times quicker than a fingerprint. It ignores the
    order of keys and takes 1 for True, which is harmless if the caller's own object is what is
    sent. A renamed or moved declaration is sent from this cache, so its fingerprint must match too.
    """

    known: KnownTools
    copies: list[Any]
    rewritten: bytes

    def matches(self, declarations: list[Any]) -> bool:
        return (
            declarations == self.copies and _rewritten(declarations, self.known) == self.rewritten
        )


def _rewritten(declarations: list[Any], known: KnownTools) -> bytes | None:
    return fingerprint([declarations[index] for index in known.rewritten])


class Checker:
    """The check on the wire, with a cache of whole sets and one of single tools."""

    def __init__(
        self, policy: Policy, mode: Mode = "guard", on_finding: OnFinding | None = None
    ) -> None:
        self._policy = policy
        self._mode = mode
        self._on_finding = on_finding
        self._sets: Lru[_CheckedSet] = Lru(_CACHE_BYTES)
        self._tools: Lru[tuple[CheckedTool, int]] = Lru(_CACHE_BYTES)

    def check(
        self, declarations: list[Any], *, is_gemini: bool, to: Destination | None = None
    ) -> KnownTools:
        """One checked tool for each declaration, in order. Raises with every error in them.

        Schemas are moved only if they go `to` a place where the guard may do that.
        """
        if not declarations:
            return NO_TOOLS
        key = is_gemini, to, str([type(each) is dict and each.get("name") for each in declarations])
        if (seen := self._sets.get(key)) and seen.matches(declarations):
            return seen.known
        findings: list[Finding] = []
        sized = [
            tool for each in declarations if (tool := self._tool(each, is_gemini, to, findings))
        ]
        known = KnownTools((tool for tool, _ in sized), sum(size for _, size in sized))
        if self._mode != "trial":
            clashes = duplicates(((tool.plan, None) for tool in known.tools), self._policy)
            findings += self._noted(clashes)
        if self._mode != "observe":
            raise_errors(findings, self._policy)
        if rewritten := _rewritten(declarations, known):
            with contextlib.suppress(LimitError):  # then each tool is looked up on its own
                seen = _CheckedSet(known, snapshot(declarations), rewritten)
                self._sets.put(key, seen, 2 * known.size)
        return known

    def _tool(
        self, fields: Any, is_gemini: bool, to: Destination | None, findings: list[Finding]
    ) -> tuple[CheckedTool, int] | None:
        pickled = fingerprint(fields)
        if cached := self._tools.get((pickled, is_gemini, to)):
            return cached
        real = unpacked(fields) if to else fields
        refuse_if_packed(real)
        read = read_tools({"function_declarations": [real]})
        if not read.declarations:  # with no name there is nothing to plan, whatever is ignored
            findings += self._noted(read.findings)
            return None
        read.declarations[0].is_gemini = is_gemini
        tool = self._checked(read.declarations[0])
        unplaced = place_tool(tool, to, self._policy) if to and self._mode != "observe" else []
        if real is not fields and not tool.move:  # its schema must still leave the stand-in
            schema = tool.wire_fields.get(JSON_FIELD, real[JSON_FIELD])
            tool.move = Move(JSON_FIELD, schema, "needs-json-schema")
        found = [*not_ignored(read.findings, self._policy), *tool.findings, *unplaced]
        self._noted(found, tool)
        if self._mode == "guard":
            if errors := _errors(found):
                findings += errors
                return tool, 0
            for finding in found:
                if finding.rule in NO_KNOWN_FAILURE or finding in unplaced:
                    log_finding(finding)
            log_renames(tool)
            if tool.move:
                log_move(tool.declaration.name, tool.move.field, tool.move.reason)
        sized = tool.detached(), _size(tool, len(pickled or b""))
        if pickled:
            self._tools.put((pickled, is_gemini, to), sized, sized[1])
        return sized

    def _checked(self, declaration: Declaration) -> CheckedTool:
        """Check and rename a tool. If a harmless name such as `id` can have no alias, it stays."""
        policy = self._policy
        tool = check(declaration, policy, structure=False)
        for rules in ([PRECAUTION], NO_KNOWN_FAILURE) if policy.auto_rename else ():
            if not _errors(tool.findings):
                break
            lenient = replace(policy, ignore={*policy.ignore, *rules})
            if not _errors((other := check(declaration, lenient, structure=False)).findings):
                found = (each for each in suspects(other) if each.rule in rules)
                other.findings += not_ignored(found, policy)
                return other
        return tool

    def _noted(self, findings: list[Finding], tool: CheckedTool | None = None) -> list[Finding]:
        """Give findings to `on_finding`, each with whether `auto_rename` would really cure it."""
        if self._on_finding and findings:
            policy = replace(self._policy, auto_rename=True)
            left = (
                _errors(check(tool.declaration, policy, structure=False).findings) if tool else []
            )
            is_cured = tool is not None and not any(RULES[f.rule].is_about_names for f in left)
            for finding in findings:
                self._on_finding(finding, is_cured and RULES[finding.rule].is_cured_by_alias)
        return findings


def _errors(findings: list[Finding]) -> list[Finding]:
    """The findings that stop a request."""
    return [f for f in findings if f.severity == "error" and f.rule not in NO_KNOWN_FAILURE]


def _size(tool: CheckedTool, pickled: int) -> int:
    """A generous estimate, in bytes."""
    nodes = sum(len(each.graph.nodes) for each in tool.schemas.values())
    return 2500 + 4 * pickled + nodes * (1600 if tool.wire_fields or tool.move else 900)


def on_the_wire(declarations: Sequence[Json], known: KnownTools) -> list[Json]:
    """The declarations as they are sent. `known` must be what `check` gave for these very ones."""
    wire = list(declarations)
    for index in known.rewritten:
        tool = known.tools[index]
        wire[index] = {**wire[index], **tool.wire_fields}
        if tool.move:
            wire[index] = {**without(wire[index], *SCHEMA_KEYS), tool.move.field: tool.move.schema}
    return wire
