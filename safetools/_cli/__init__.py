"""The `safetools` command."""

import io
import sys

import click

from safetools import __version__
from safetools._cli.bisect import bisect
from safetools._cli.lint import lint
from safetools._cli.plan import plan
from safetools._cli.report import report
from safetools._cli.rules import rules
from safetools._cli.run import run


@click.group(
    commands=[lint, plan, rules, bisect, run, report],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="safetools")
def main() -> None:
    """Check tool declarations before Gemini sees them."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the console
