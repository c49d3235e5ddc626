"""Prints findings as text, JSON, GitHub annotations or SARIF, with each name escaped."""

import dataclasses
import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from safetools import __version__
from safetools._base.findings import Finding, place, sentence
from safetools._base.names import counted, printable
from safetools._base.ranking import by_weight, for_reading, tally
from safetools._base.rule_table import RULES, Rule

_COLOURS = {"error": "red", "warning": "yellow"}


def sarif_log(findings: Sequence[Finding]) -> dict[str, Any]:
    """Findings as SARIF 2.1.0, with all that GitHub's code scanning marks as required.

    See https://docs.github.com/en/code-security/reference/code-scanning/sarif-files/sarif-support.
    """
    driver = {"name": "safetools", "version": __version__, "rules": [*map(_rule, RULES.values())]}
    seen: Counter[str] = Counter()
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, seen) for finding in findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [run]}


def _message(text: str) -> dict[str, str]:
    """A message whose text stays text. In SARIF, `{0}` is a placeholder and `[a](b)` a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}


def _rule(rule: Rule) -> dict[str, Any]:
    evidence = "\n".join([f"Evidence: {rule.grade}.", *rule.sources])
    return {
        "id": rule.name,
        "shortDescription": _message(rule.summary),
        "fullDescription": _message(rule.explanation),
        "help": _message(f"{rule.explanation}\n\n{evidence}"),
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(finding: Finding, seen: Counter[str]) -> dict[str, Any]:
    path = Path(finding.file or ".")
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    line, column = finding.line or 1, finding.column or 1
    region = {"startLine": line, "startColumn": column, "endLine": line, "endColumn": column + 1}
    # It leaves the line out, so that an alert keeps its identity when the file is edited above it.
    identity = ascii((finding.rule, uri, finding.tool, finding.pointer, finding.name))
    digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
    seen[digest] += 1
    hint = f"\nhelp: {printable(finding.hint)}" if finding.hint else ""
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": _message(sentence(finding) + hint),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
        # `primaryLocationLineHash` is left for GitHub to compute.
        "partialFingerprints": {"safetoolsFinding/v1": f"{digest}:{seen[digest]}"},
    }


@dataclasses.dataclass
class Totals:
    """What a run of the lint has covered."""

    tools: int = 0
    without_parameters: int = 0
    requests: int = 0
    passed_over: int = 0
    is_complete: bool = True


def text(findings: Sequence[Finding]) -> str:
    """The report for people. `click.echo` drops its colours unless it writes to a terminal."""
    lines = []
    for finding in for_reading(findings):
        where = printable(f"{place(finding) or '<tools>'}:")
        label = click.style(
            f"{finding.severity}[{finding.rule}]", _COLOURS[finding.severity], bold=True
        )
        lines.append(f"{click.style(where, bold=True)} {label} {sentence(finding)}")
        if finding.hint:
            lines.append(f"  {click.style('help:', 'cyan')} {printable(finding.hint)}")
    return "\n".join(lines)


def summary(findings: Sequence[Finding], totals: Totals) -> str:
    report = by_weight(findings)
    tools, bare = counted(totals.tools, "tool"), totals.without_parameters
    tools += f" ({bare} with no parameters to check)" if bare else ""
    covered = [tools] if totals.tools or not totals.requests else []
    if totals.requests:
        covered.append(counted(totals.requests, "request"))
    errors = counted(len(findings) - len(report.warnings), "error")
    found = f"{errors}, {counted(len(report.warnings), 'warning')}" if findings else "no findings"
    sentences = [f"Checked {' and '.join(covered)}: {found}."]
    if len(report.precautions) > 1:
        if report.keywords:
            sentences.append(f"Hard keywords: {tally(report.keywords)}.")
        sentences.append(f"Precautions: {tally(report.precautions)}.")
    if totals.passed_over:
        sentences.append(f"{counted(totals.passed_over, 'file')} passed over.")
    if not totals.is_complete:
        sentences.append("Not everything could be checked.")
    return " ".join(sentences)


def table(
    heads: Sequence[str], rows: Sequence[Sequence[str]], to_the_right: Container[int] = ()
) -> list[str]:
    """The lines of a table, or none if it has no rows."""
    cells = [[printable(cell) for cell in row] for row in (heads, *rows)] if rows else []
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    forms = [
        f"{'>' if index in to_the_right else '<'}{width}" for index, width in enumerate(widths)
    ]
    return ["  ".join(map(format, row, forms)).rstrip() for row in cells]


def json_text(value: object) -> str:
    """Indented JSON, with `##` escaped: a CI runner obeys `##[` even inside a string."""
    return json.dumps(value, indent=2, default=str).replace("##", "#\\u0023")


def as_json(findings: Sequence[Finding]) -> str:
    return json_text([dataclasses.asdict(finding) for finding in findings])


def github(findings: Sequence[Finding]) -> str:
    lines = []
    for finding in findings:
        known = {"file": finding.file, "line": finding.line, "col": finding.column}
        fields = {"title": f"safetools ({finding.rule})", **{k: v for k, v in known.items() if v}}
        properties = ",".join(f"{key}={_property(str(value))}" for key, value in fields.items())
        message = sentence(finding).replace("%", "%25")
        if finding.hint:
            message += "%0Ahelp: " + printable(finding.hint).replace("%", "%25")
        lines.append(f"::{finding.severity} {properties}::{message}")
    return "\n".join(lines)


def _property(value: str) -> str:
    return printable(value).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")


def sarif(findings: Sequence[Finding]) -> str:
    return json_text(sarif_log(findings))


FORMATS: dict[str, Callable[[Sequence[Finding]], str]] = {
    "text": text,
    "json": as_json,
    "github": github,
    "sarif": sarif,
}
