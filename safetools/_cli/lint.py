"""`safetools lint`."""

import sys
from dataclasses import replace

import click

from safetools._base.errors import SchemaError
from safetools._base.findings import Finding
from safetools._base.policy import Policy
from safetools._check.requests import RequestsCheck
from safetools._check.sets import RenamesInUse, check_set, too_many
from safetools._cli import formats
from safetools._cli.options import (
    COULD_NOT_CHECK,
    CouldNotCheck,
    McpServer,
    Policies,
    mcp_options,
    policy_options,
)
from safetools._cli.targets import Target, all_targets, display_name, tool_sets, with_tool_files
from safetools._files.loading import no_tools
from safetools._tools.declaration import RequestFile, ToolSet


@click.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@mcp_options
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(formats.FORMATS)),
    default="text",
    show_default=True,
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option(
    "--one-set/--per-file",
    default=True,
    show_default=True,
    help="Check a folder as one set, as the toolbox loads it, or each of its files alone.",
)
@click.option(
    "--skip-other-files",
    is_flag=True,
    help="Pass over a named file that is about something else, or another product's.",
)
@policy_options
def lint(
    targets: tuple[str, ...],
    servers: list[McpServer],
    format_name: str,
    strict: bool,
    one_set: bool,
    skip_other_files: bool,
    policies: Policies,
) -> None:
    """Check tools as they would be sent.

    A TARGET is a file of tools or of whole requests, an OpenAPI document, a folder, - for standard
    input, or package.module:NAME. The exit status is 0 with no errors, 1 with errors, and 2 if
    something could not be checked.
    """
    run = _Run(policies)
    named = all_targets(targets, servers)
    for target in with_tool_files(named) if skip_other_files else named:
        run.check(target, merged=one_set, needs_tools=not skip_other_files)
    run.finish()
    if report := formats.FORMATS[format_name](run.findings):
        click.echo(report)
    if format_name == "text":
        click.echo(formats.summary(run.findings, run.totals))
    if not run.totals.is_complete:
        sys.exit(COULD_NOT_CHECK)
    sys.exit(int(any(strict or finding.severity == "error" for finding in run.findings)))


class _Run:
    """The findings and the totals of one command."""

    def __init__(self, policies: Policies) -> None:
        self.findings: list[Finding] = []
        self.totals = formats.Totals()
        self._policies = policies
        self._renames: dict[Policy, tuple[RenamesInUse, str]] = {}

    def check(self, target: Target, *, merged: bool, needs_tools: bool) -> None:
        try:
            policy = self._policies.for_target(target)
        except CouldNotCheck as error:
            error.show()
            self.totals.is_complete = False
            return
        name, has_any = display_name(target), False
        renames, _ = self._renames.setdefault(policy, (RenamesInUse(policy), name))
        for tools in tool_sets(target, merged=merged, is_named=needs_tools):
            if isinstance(tools, SchemaError):
                self._could_not_read(tools)
                has_any = True
                continue
            has_any |= self._check_set(tools, name, policy, renames)
            for file in tools.request_files:
                has_any |= self._check_requests(file, policy, renames)
        if needs_tools and not has_any:
            self._could_not_read(no_tools(name))

    def finish(self) -> None:
        """Report the entries of a rename map that none of the targets has used."""
        for policy, (renames, target) in self._renames.items() if self.totals.is_complete else ():
            for finding in renames.unused():
                file, line = self._policies.place_of(policy, finding.name) or (target, None)
                self.findings.append(replace(finding, file=file, line=line))

    def _check_set(
        self, tools: ToolSet, target: str, policy: Policy, renames: RenamesInUse
    ) -> bool:
        checked, found = check_set(tools, policy)
        found += too_many(len(checked), policy)
        renames.add(checked)
        file = next((each.origin.file for each in tools.declarations if each.origin), target)
        self._report([each if each.file else replace(each, file=file) for each in found])
        self.totals.tools += len(checked)
        self.totals.without_parameters += sum(not each.declaration.schema_keys for each in checked)
        self.totals.passed_over += sum(not each.is_partly_read for each in tools.passed_over)
        return not tools.is_empty

    def _check_requests(self, file: RequestFile, policy: Policy, renames: RenamesInUse) -> bool:
        requests, is_whole = RequestsCheck(policy, renames), True
        try:
            for request in file.read():
                requests.add(request)
        except SchemaError as error:
            self._could_not_read(error)
            is_whole = False
        self._report(requests.findings())
        self.totals.requests += requests.requests
        self.totals.passed_over += is_whole and not requests.requests
        return bool(requests.requests) or not is_whole

    def _report(self, findings: list[Finding]) -> None:
        self.findings += sorted(
            findings, key=lambda each: (each.file or "", each.line or 0, each.column or 0)
        )

    def _could_not_read(self, error: SchemaError) -> None:
        self.findings += error.findings
        self.totals.is_complete = False
