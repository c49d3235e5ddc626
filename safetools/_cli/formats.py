"""Findings as a report. Names are foreign text, and stay text in every format."""

import dataclasses
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from safetools._findings import Finding, place
from safetools._names import counted, printable
from safetools._rules import RULES

_COLOURS = {"error": "red", "warning": "yellow"}


def _sentence(finding: Finding) -> str:
    return printable(f"{finding.tool}: {finding.message}" if finding.tool else finding.message)


def text(findings: Sequence[Finding]) -> str:
    """With colour codes, which `click.echo` drops unless it writes to a terminal."""
    lines = []
    for finding in findings:
        # A CI runner takes a line that begins with `::` for a command.
        where = printable(place(finding) or "<tools>").lstrip().replace("::", ":\\x3a")
        label = click.style(
            f"{finding.severity}[{finding.rule}]", _COLOURS[finding.severity], bold=True
        )
        lines.append(f"{click.style(where, bold=True)}: {label} {_sentence(finding)}")
        if finding.hint:
            lines.append(f"  {click.style('help:', 'cyan')} {printable(finding.hint)}")
    return "\n".join(lines)


def summary(findings: Sequence[Finding], tools: int, is_complete: bool) -> str:
    errors = sum(finding.severity == "error" for finding in findings)
    found = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"
    rest = "" if is_complete else " Not everything could be checked."
    return f"Checked {counted(tools, 'tool')}: {found if findings else 'no findings'}.{rest}"


def as_json(findings: Sequence[Finding]) -> str:
    return json.dumps([dataclasses.asdict(finding) for finding in findings], indent=2)


def github(findings: Sequence[Finding]) -> str:
    lines = []
    for finding in findings:
        known = {"file": finding.file, "line": finding.line, "col": finding.column}
        fields = {"title": f"safetools ({finding.rule})", **{k: v for k, v in known.items() if v}}
        properties = ",".join(f"{key}={_property(str(value))}" for key, value in fields.items())
        message = _sentence(finding).replace("%", "%25")
        if finding.hint:
            message += "%0Ahelp: " + printable(finding.hint).replace("%", "%25")
        lines.append(f"::{finding.severity} {properties}::{message}")
    return "\n".join(lines)


def _property(value: str) -> str:
    return printable(value).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")


def sarif(findings: Sequence[Finding]) -> str:
    from importlib.metadata import version

    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.explanation},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in RULES.values()
    ]
    run = {
        "tool": {"driver": {"name": "safetools", "version": version("safetools"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(finding) for finding in findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _sarif_result(finding: Finding) -> dict[str, Any]:
    message = _sentence(finding) + (f"\nhelp: {printable(finding.hint)}" if finding.hint else "")
    # In SARIF, `[text](target)` is a link.
    message = message.replace("](", "\\](")
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": message},
    }
    if finding.file:
        path = Path(finding.file)
        uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
        location: dict[str, Any] = {"artifactLocation": {"uri": uri}}
        if finding.line:
            location["region"] = {"startLine": finding.line, "startColumn": finding.column}
        result["locations"] = [{"physicalLocation": location}]
    return result


FORMATS: dict[str, Callable[[Sequence[Finding]], str]] = {
    "text": text,
    "json": as_json,
    "github": github,
    "sarif": sarif,
}
