"""`safetools report`."""

import datetime
import gzip
import io
import itertools
import json
import math
import os
import re
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from safetools._base.fields import Json
from safetools._base.names import counted, printable
from safetools._cli.formats import json_text, table
from safetools._cli.options import CouldNotCheck, text_or_json
from safetools._report.counts import Counts, UnreadableRecord
from safetools._report.summary import percent, summary

_MOST_NAMED = 5
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _moment(context: click.Context, option: click.Parameter, text: str | None) -> float:
    if text is None:
        return -math.inf
    if spans := re.fullmatch(r"(?:\d+(?:\.\d+)?[smhdw])+", text) and re.findall(
        r"([\d.]+)(.)", text
    ):
        return time.time() - sum(float(count) * _SECONDS[unit] for count, unit in spans)
    try:
        return datetime.datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise click.BadParameter(
            "give a span such as 90m or 2d, or a time such as 2026-12-01T09:00"
        ) from None


@click.command()
@click.argument(
    "files",
    nargs=-1,
    required=True,
    metavar="FILE...",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
)
@click.option("--since", metavar="SPAN|TIME", callback=_moment, help="Leave out older turns: 2h.")
@text_or_json
def report(files: tuple[str, ...], since: float, format_name: str) -> None:
    """Say how many requests were lost, what was won back, and whether a change has helped.

    A FILE is one that --record wrote, a log with such lines in it, or - for standard input. One
    with .gz in its name is unpacked.
    """
    counts = Counts(since)
    for file in {os.path.realpath(file): file for file in files}.values():
        opener: Any = gzip.open if ".gz" in Path(file).suffixes else click.open_file
        try:
            with opener(file, "rb") as stream:
                raw = io.BufferedReader(stream)
                encoding = json.detect_encoding(raw.peek(4))
                counts.read(file, io.TextIOWrapper(raw, encoding, errors="replace"))
        except EOFError:
            counts.cut_off_files.append(file)
        except UnreadableRecord as error:
            raise CouldNotCheck(printable(str(error))) from None
        except (OSError, zlib.error) as error:
            raise CouldNotCheck(printable(f"{file}: {error}")) from None
    figures = summary(counts)
    click.echo(json_text(figures) if format_name == "json" else _text(figures))


def _text(figures: Json) -> str:
    sections = [
        _groups(figures["groups"]),
        _details(figures),
        _findings(figures["findings"]),
        [figures["conclusion"]],
    ]
    return "\n\n".join(filter(None, ("\n".join(map(printable, each)) for each in sections)))


def _groups(groups: list[Json]) -> list[str]:
    def with_share(group: Json, key: str) -> str:
        return f"{group[key]:,} ({percent(group[key] / (group['first_attempts'] or 1))})"

    rows = [
        (
            *(group["model"], group["label"], group["names"], f"{group['first_attempts']:,}"),
            *(
                with_share(group, "first_attempts_lost"),
                f"{group['first_attempts_lost'] - group['still_lost']:,}",
            ),
            *(with_share(group, "still_lost"), f"{group['retry_tokens']:,}"),
        )
        for group in groups
    ]
    heads = "REQUESTS", "LOST AT FIRST", "WON BACK", "STILL LOST", "EXTRA TOKENS"
    return table(("MODEL", "LABEL", "NAMES", *heads), rows, to_the_right=range(3, 8))


def _details(figures: Json) -> Iterator[str]:
    for each in figures["surges"]:
        yield (
            f"Lately, {each['model']} lost {each['lost']} of its last {each['latest']} requests "
            "at first. --since shows such a time alone."
        )
    for each in figures["changes"]:
        before, after = (each[side] or "the unlabelled" for side in ("before", "after"))
        yield f"Calls that {each['model']} still lost, from {before} to {after}: {each['loses']}."
    yield from map(_rejections, figures["rejections"])
    kinds = sum((Counter(group["kinds"]) for group in figures["groups"]), Counter[str]())
    if kinds:
        yield f"Lost turns: {', '.join(f'{kind} {n:,}' for kind, n in kinds.most_common())}."
    most = figures["tools"][:_MOST_NAMED]
    if tools := ", ".join(f"{each['tool']} ({each['lost']:,})" for each in most):
        yield f"Tools that lose most: {tools}."
    if refused := _some(f"{each['tool']} ({each['error']})" for each in figures["refusals"]):
        yield f"Refused: {refused}."
    if figures["torn_lines"]:
        yield f"Skipped {counted(figures['torn_lines'], 'torn line')}."
    for file in figures["cut_off_files"]:
        yield f"{file} is cut off, and was read as far as it goes."


def _rejections(each: Json) -> str:
    faults = ", ".join(f"{fault} {count:,}" for fault, count in each["faults"].items())
    parts = [f"{each['saved']:,} saved by a mend", f"{each['stood']:,} failed"]
    if each["mendable"]:
        parts.append(f"of which the guard would have mended {each['mendable']:,}")
    side = f"{each['model']} rejects, with {each['label']}"
    return f"Requests that {side}: {', '.join(parts)}{f' ({faults})' if faults else ''}."


def _findings(findings: list[Json]) -> Iterator[str]:
    places = defaultdict(list)
    for each in findings:
        key = f"{each['severity']}[{each['rule']}]", " or ".join(each["settled_by"])
        places[key].append(f"{each['tool']}: {each['path']}" if each["path"] else each["tool"])
    for (label, flags), found in places.items():
        yield f"{label} {_some(found)}"
        change = "change the declaration; `safetools lint --auto-rename` says how"
        yield f"  help: {f'pass {flags}' if flags else change}"


def _some(items: Iterable[str]) -> str:
    rest = iter(items)
    named, others = list(itertools.islice(rest, _MOST_NAMED)), sum(1 for _ in rest)
    return ", ".join([*named, f"and {others:,} more"] if others else named)
