"""Checks a file of whole requests, in memory that does not grow with the file."""

import hashlib
import os
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from safetools._base.findings import Finding
from safetools._base.lru import Lru, fingerprint
from safetools._base.policy import Policy
from safetools._base.rule_table import RULES, Grade
from safetools._check.sets import RenamesInUse, check_set, too_many, unchecked
from safetools._check.tool import forbidden_renames
from safetools._tools.declaration import PassedOver, RequestTools
from safetools._tools.shapes import read_tools

MOST_FINDINGS = 10_000  # of each rule

_NO_RENAME = (
    "no rename can be applied to a file of requests: write it with the `name` and `schema` of "
    "safetools.plan(), and call `from_wire` on the calls that come back"
)


class RequestsCheck:
    """The findings on one file's requests, each of which is a set of its own.

    Equal findings are given once, with a count.
    """

    def __init__(self, policy: Policy, renames: RenamesInUse) -> None:
        self.requests = 0
        self._policy = policy
        self._renames = renames
        self._first: dict[Hashable, Finding] = {}
        self._counts: Counter[Hashable] = Counter()
        self._distinct: Counter[str] = Counter()  # by rule
        self._seen: Lru[list[Hashable]] = Lru(16_000_000)

    def add(self, request: RequestTools | PassedOver) -> None:
        if isinstance(request, PassedOver):
            self._counts.update(self._keep(unchecked([request], self._policy)))
            return
        self.requests += 1
        # Unlike JSON, a pickle does not write out what YAML's anchors share.
        digest = hashlib.sha256(fingerprint(request.tools) or os.urandom(32)).digest()
        if (seen := self._seen.get(digest)) is None:
            seen = self._check(request)
            self._seen.put(digest, seen, 300 * len(seen))
        self._counts.update(seen)

    def findings(self) -> list[Finding]:
        found = []
        for key, finding in self._first.items():
            notes = [f"in {self._counts[key]:,} requests"] if self._counts[key] > 1 else []
            if self._distinct[finding.rule] > MOST_FINDINGS:
                notes.append(f"only {MOST_FINDINGS:,} findings of this rule are listed")
            message = f"{finding.message} ({'; '.join(notes)})" if notes else finding.message
            found.append(replace(finding, message=message))
        return found

    def _check(self, request: RequestTools) -> list[Hashable]:
        checked, findings = check_set(
            read_tools(request.tools, request.origin), self._policy, is_guarded=False
        )
        self._renames.add(checked)
        findings = [*map(_without_advice_to_rename, findings)]
        findings += too_many(len(checked), self._policy, request.origin)
        for tool in checked:
            findings += forbidden_renames(tool, "in this file", _NO_RENAME)
        return self._keep(findings)

    def _keep(self, findings: list[Finding]) -> list[Hashable]:
        keys: dict[Hashable, None] = {}
        for finding in findings:
            # The message on a duplicate has the place of the other tool.
            message = "" if finding.rule == "duplicate-tool" else finding.message
            key = finding.rule, finding.tool, finding.pointer, message
            if key not in self._first:
                self._distinct[finding.rule] += 1
                if self._distinct[finding.rule] > MOST_FINDINGS:
                    continue
                self._first[key] = finding
            keys[key] = None
        return list(keys)


def _without_advice_to_rename(finding: Finding) -> Finding:
    if not RULES[finding.rule].is_cured_by_alias:
        return finding
    is_precaution = RULES[finding.rule].grade is Grade.PRECAUTION
    allow = f'this is a precaution, so you may pass ignore={{"{finding.rule}"}}; otherwise, '
    return replace(finding, hint=allow + _NO_RENAME if is_precaution else _NO_RENAME)
