"""`safetools run`. The part that runs in each process beneath it is `boot/sitecustomize.py`."""

import json
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from safetools._base.names import printable
from safetools._base.policy import as_options, without_renames
from safetools._base.record import recorder
from safetools._cli.options import CouldNotCheck, Policies, policy_options, split_names
from safetools._guard.guard import Guard
from safetools._guard.turns.outcomes import kinds_of_loss

_BOOT = str(Path(__file__).parent / "boot")
_CANNOT_BE_RUN, _NOT_FOUND = 126, 127  # as in a shell


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--observe", is_flag=True, help="Change and refuse nothing: only log and record.")
@click.option("--record", metavar="FILE", help="Append turns, for `report`; - is standard output.")
@click.option("--label", metavar="NAME", help="Name this deploy in the record.")
@click.option(
    "--incidents",
    metavar="FOLDER",
    help="Keep the first few lost turns of each kind, with their prompts, for `bisect`.",
)
@click.option(
    "--retry-malformed",
    type=click.IntRange(0),
    metavar="COUNT",
    help="How often to send a request again whose turn was lost.  [default: 2]",
)
@click.option(
    "--on-malformed",
    type=click.Choice(["log", "raise"]),
    help="What to do with a turn that is still lost. By default it is logged, and returned.",
)
@click.option(
    "--act-on",
    metavar="KIND,...",
    multiple=True,
    default=["all"],
    show_default=True,
    callback=split_names,
    help="The kinds of loss to retry or raise for.",
)
@policy_options
def run(
    command: tuple[str, ...],
    observe: bool,
    record: str | None,
    label: str | None,
    incidents: str | None,
    retry_malformed: int | None,
    on_malformed: str | None,
    act_on: list[str],
    policies: Policies,
) -> None:
    """Run a command, with the guard in every Python process beneath it.

    For example: safetools run --observe --record turns.jsonl -- uvicorn app:app
    """
    if sys.platform == "win32":
        raise CouldNotCheck(
            "on Windows a process cannot become another, as `run` needs; call safetools.install() "
            "in the program instead"
        )
    policy = policies.for_target()
    if observe and not policies.renames_by_flag:
        policy = without_renames(policy)
    try:
        keywords: dict[str, Any] = {
            "mode": "observe" if observe else "guard",
            "retry_malformed": retry_malformed,
            "on_malformed": on_malformed,
            "label": label,
            "act_on": sorted(kinds_of_loss(act_on)),
        }
        Guard(policy, **keywords)
    except ValueError as error:
        raise CouldNotCheck(str(error)) from None
    settings = {"policy": as_options(policy), "record": _checked(record), **keywords}
    settings["incidents"] = incidents and _private_folder(incidents)
    paths = [_BOOT, *filter(None, [os.environ.get("PYTHONPATH")])]
    _become(
        command,
        SAFETOOLS_RUN=json.dumps(settings),
        SAFETOOLS_BOOT=_BOOT,
        PYTHONPATH=os.pathsep.join(paths),
    )


def _checked(record: str | None) -> str | None:
    """The record's absolute path, once it is known to take lines."""
    if record is None:
        return None
    try:
        recorder(record).check()
    except OSError as error:
        raise CouldNotCheck(printable(f"cannot record to {record}: {error.strerror}")) from None
    return recorder(record).path


def _private_folder(name: str) -> str:
    """The absolute path of a folder that takes files. If it is new, only its owner can enter it."""
    folder = Path(name).absolute()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise CouldNotCheck(
            printable(f"cannot keep incidents in {name}: {error.strerror}")
        ) from None
    return str(folder)


def _become(command: tuple[str, ...], **variables: str) -> None:
    for name in ("SIGPIPE", "SIGXFSZ"):  # Python ignores these, and the command would inherit that
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, {**os.environ, **variables})
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        click.echo(printable(f"Error: cannot run {command[0]}: {cause}"), err=True)
        sys.exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_BE_RUN)
