"""`safetools bisect`."""

import itertools
import sys
from typing import TYPE_CHECKING

import click

from safetools._base.names import counted, printable
from safetools._bisect.search import expected_calls
from safetools._check.placement import gemini_fields
from safetools._cli.options import CouldNotCheck, Policies, policy_options
from safetools._cli.targets import one_set

if TYPE_CHECKING:
    from safetools._bisect.experiment import FailingRequest


@click.command()
@click.argument("target", required=False)
@click.option("--model", help="The model on which the turn collapses.")
@click.option("--prompt", help="A prompt that makes it collapse.")
@click.option(
    "--incident",
    metavar="FILE",
    help="What MalformedCallError.save wrote, in place of TARGET, --model and --prompt.",
)
@click.option(
    "--confirm",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="Equal requests that must fail for the fault to count as steady.",
)
@click.option(
    "--max-calls",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    help="Send no more requests than this.",
)
@click.option("--dry-run", is_flag=True, help="Send nothing, and say how many requests to expect.")
@policy_options
def bisect(
    target: str | None,
    model: str | None,
    prompt: str | None,
    incident: str | None,
    confirm: int,
    max_calls: int,
    dry_run: bool,
    policies: Policies,
) -> None:
    """Find the declaration that makes a turn collapse. This sends paid requests.

    The policy's renames apply to every trial, and its refusals do not. The key or project comes
    from the SDK's environment variables, such as GEMINI_API_KEY. The exit status is 0 if a tool was
    found, 1 if not, and 2 on an error.
    """
    try:
        request = _request(target, model, prompt, incident, policies)
    except (OSError, ValueError) as error:
        raise CouldNotCheck("\n".join(map(printable, str(error).split("\n")))) from None
    if dry_run:
        expected = min(expected_calls(request.declarations, confirm), max_calls)
        click.echo(
            f"{counted(len(request.declarations), 'tool')}: expect up to {expected} requests for "
            "one guilty property, more for a pair of tools or a fault that shows only sometimes, "
            f"and never more than {max_calls}."
        )
        return

    from google.genai.client import Client

    from safetools._bisect.experiment import run

    numbers = itertools.count(1)

    def show(trial: object) -> None:
        click.echo(f"{next(numbers):3}  {trial}", err=True)

    try:
        with Client() as client:
            diagnosis = run(client, request, confirm, max_calls, None, show)
    except Exception as error:  # no key, no network, or an error from the API
        raise CouldNotCheck(printable(f"{type(error).__name__}: {error}")) from None
    click.echo(diagnosis)
    sys.exit(int(diagnosis.outcome != "found"))


def _request(
    target: str | None,
    model: str | None,
    prompt: str | None,
    incident: str | None,
    policies: Policies,
) -> "FailingRequest":
    from safetools._bisect.experiment import GivenRequest, IncidentRequest

    if incident is not None:
        if target is not None or prompt is not None:
            raise click.UsageError("an incident has its own tools and prompt")
        request = IncidentRequest(incident, policies.for_target("."))
        request.model = model or request.model
        return request
    if target is None or model is None or prompt is None:
        raise click.UsageError("give TARGET, --model and --prompt, or --incident")
    tools = one_set(target)
    if tools.findings or not tools.declarations:
        raise ValueError(
            "\n".join(map(str, tools.findings)) or "there are no function declarations"
        )
    given = [*map(gemini_fields, tools.declarations), *(fields for fields, _ in tools.builtins)]
    return GivenRequest(model, prompt, given, None, policies.for_target(target))
