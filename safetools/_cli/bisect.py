"""`safetools bisect`."""

import itertools
import sys

import click

from safetools._bisect.search import expected_calls
from safetools._cli.options import CouldNotCheck
from safetools._cli.targets import one_set
from safetools._declarations.sdk_form import gemini_fields
from safetools._names import counted, printable


@click.command()
@click.argument("target")
@click.option("--model", required=True, help="The model on which the turn collapses.")
@click.option("--prompt", required=True, help="A prompt that makes it collapse.")
@click.option(
    "--confirm",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="Equal requests that must fail first.",
)
@click.option(
    "--max-calls",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    help="Send no more requests than this.",
)
@click.option("--dry-run", is_flag=True, help="Send nothing, and say how many requests to expect.")
def bisect(
    target: str, model: str, prompt: str, confirm: int, max_calls: int, dry_run: bool
) -> None:
    """Find the declaration that makes a turn collapse. This sends paid requests.

    The key or project comes from the SDK's environment variables, such as GEMINI_API_KEY. The exit
    status is 0 if a tool was found, 1 if not, and 2 on an error.
    """
    tools = one_set(target)
    if tools.findings or not tools.declarations:
        raise CouldNotCheck(
            "\n".join(map(str, tools.findings)) or "there are no function declarations"
        )
    if dry_run:
        expected = min(expected_calls(tools.declarations, confirm), max_calls)
        click.echo(
            f"{counted(len(tools.declarations), 'tool')}: expect up to {expected} requests for one "
            f"guilty property, more for a pair of tools, and never more than {max_calls}."
        )
        return

    from google import genai

    from safetools._bisect import experiment

    numbers = itertools.count(1)
    try:
        with genai.Client() as client:
            diagnosis = experiment.bisect(
                client,
                model=model,
                contents=prompt,
                tools=[*map(gemini_fields, tools.declarations), *(f for f, _ in tools.builtins)],
                confirm=confirm,
                max_calls=max_calls,
                on_call=lambda trial: click.echo(f"{next(numbers):3}  {trial}", err=True),
            )
    except Exception as error:  # no key, no network, or an error from the API
        raise CouldNotCheck(printable(f"{type(error).__name__}: {error}")) from None
    click.echo(diagnosis)
    sys.exit(int(diagnosis.outcome != "found"))
