"""`safetools plan`."""

import dataclasses
import sys
from collections.abc import Container, Iterator
from typing import Any

import click

from safetools._base.names import counted
from safetools._base.rule_table import Backend
from safetools._check.placement import Destination, gemini_fields, place
from safetools._check.sets import check_set
from safetools._check.tool import CheckedTool
from safetools._cli import formats
from safetools._cli.options import McpServer, Policies, mcp_options, policy_options, text_or_json
from safetools._cli.targets import all_targets, one_set

_BACKENDS = {Backend.DEVELOPER_API: "the Developer API", Backend.VERTEX: "Vertex"}


@click.command()
@click.argument("target", required=False)
@mcp_options
@text_or_json
@policy_options
def plan(
    target: str | None,
    servers: list[McpServer],
    format_name: str,
    policies: Policies,
) -> None:
    """Show what Gemini will see: what changes or, as JSON, the wire declarations."""
    findings = []
    declarations: list[tuple[CheckedTool, Container[str]]] = []
    for each in all_targets([] if target is None else [target], servers):
        written, policy = one_set(each), policies.for_target(each)
        tools, found = check_set(written, policy, structure=False)
        declarations += ((tool, policy.ignore) for tool in tools)
        findings += found
    if findings:
        click.echo(formats.text(findings), err=True)
    if any(finding.severity == "error" for finding in findings):
        sys.exit(1)
    if format_name == "json":
        click.echo(formats.json_text([_wire_declaration(*each) for each in declarations]))
        return
    rows = [row for each in declarations for row in _rows(*each)]
    for line in formats.table(("TOOL", "ORIGINAL", "ON THE WIRE"), rows):
        click.echo(line)
    renamed = sum(bool(tool.wire_fields) for tool, _ in declarations)
    click.echo(f"{renamed} of {counted(len(declarations), 'tool')} renamed.")


def _rows(checked: CheckedTool, ignore: Container[str]) -> Iterator[tuple[str, str, str]]:
    name = checked.plan.original_name
    if checked.plan.name != name:
        yield name, "(the tool's name)", checked.plan.name
    if graph := checked.graph:
        moves = {
            label: place(graph, Destination(each), ignore) for each, label in _BACKENDS.items()
        }
        for label, move in moves.items():
            if move:
                yield name, f"(the schema, on {label}, for {move.reason})", move.field
    yield from dict.fromkeys((name, rename.path, rename.alias) for rename in checked.renames())


def _wire_declaration(checked: CheckedTool, ignore: Container[str]) -> dict[str, Any]:
    declaration = checked.declaration
    fields = {**declaration.fields, **checked.wire_fields}
    return gemini_fields(
        dataclasses.replace(declaration, name=checked.plan.name, fields=fields), ignore
    )
