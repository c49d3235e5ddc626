"""`safetools lint`."""

import dataclasses
import sys

import click

from safetools._check.sets import check_set, too_many, unused_renames
from safetools._check.tool import CheckedTool
from safetools._cli import formats
from safetools._cli.options import COULD_NOT_CHECK, CouldNotCheck, Policies, policy_options
from safetools._cli.targets import tool_sets
from safetools._errors import ToolFileError
from safetools._findings import Finding
from safetools._policy import Policy


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(formats.FORMATS)),
    default="text",
    show_default=True,
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--one-set", is_flag=True, help="Check a folder as one set, as the toolbox loads it.")
@policy_options
def lint(
    targets: tuple[str, ...], format_name: str, strict: bool, one_set: bool, policies: Policies
) -> None:
    """Check tools as they would be sent.

    A TARGET is a file, a folder, - for standard input, or package.module:NAME. The exit status is
    0 with no errors, 1 with errors, and 2 if something could not be checked.
    """
    findings: list[Finding] = []
    checked: dict[Policy, list[CheckedTool]] = {}
    is_complete = True
    for target in dict.fromkeys(targets):
        try:
            policy = policies.for_target(target)
        except CouldNotCheck as error:
            error.show()
            is_complete = False
            continue
        for tools in tool_sets(target, merged=one_set):
            if isinstance(tools, ToolFileError):
                findings += tools.findings
                is_complete = False
                continue
            tools_checked, found = check_set(tools, policy)
            found += too_many(len(tools_checked), policy)
            file = next((each.origin.file for each in tools.declarations if each.origin), target)
            found = [each if each.file else dataclasses.replace(each, file=file) for each in found]
            findings += sorted(found, key=lambda each: (each.line or 0, each.column or 0))
            checked.setdefault(policy, []).extend(tools_checked)
    if is_complete:  # an entry of the map need only be used by one of the targets
        findings += (
            f for policy, tools_ in checked.items() for f in unused_renames(tools_, policy)
        )

    if report := formats.FORMATS[format_name](findings):
        click.echo(report)
    if format_name == "text":
        click.echo(formats.summary(findings, sum(map(len, checked.values())), is_complete))
    if not is_complete:
        sys.exit(COULD_NOT_CHECK)
    sys.exit(int(any(strict or finding.severity == "error" for finding in findings)))
