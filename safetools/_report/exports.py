"""Turns an export of Cloud Logging back into the lines that the program wrote."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

from safetools._base.fields import listed

Line = tuple[int, str]  # with its number in the file

_PAYLOAD = 'Payload"'


def as_written(lines: Iterable[str]) -> Iterator[Line]:
    """The lines of a log, and then what its entries of Cloud Logging hold, oldest first.

    Raises `json.JSONDecodeError`, with the file's line, for an array of entries that is not whole.
    """
    held: list[tuple[str, Line]] = []
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        if line.startswith('{"version"'):  # a record's own line, as nearly all are
            yield number, line
            continue
        block = _array(line, numbered) if line.rstrip() == "[" else [line]
        if entries := _entries(block, number):
            held += ((_time(entry), (number, _payload(entry))) for entry in entries)
        else:
            yield from enumerate(block, number)
    times = [time for time, _ in held if time]
    if times and times[0] > times[-1]:  # so that entries of one moment are turned round too
        held.reverse()
    yield from (line for _, line in sorted(held, key=lambda each: each[0]))


def _array(first: str, rest: Iterator[Line]) -> list[str]:
    """The lines of an indented array, up to the bracket that closes it."""
    block = [first]
    for _, line in rest:
        block.append(line)
        if line.startswith("]"):
            break
    return block


def _entries(block: list[str], number: int) -> list[dict[str, Any]]:
    if _PAYLOAD not in (text := "".join(block)):
        return []
    with contextlib.suppress(RecursionError):
        try:
            return [each for each in listed(json.loads(text)) if _is_entry(each)]
        except json.JSONDecodeError as error:
            error.lineno += number - 1
            if len(block) > 1:
                raise
    return []


def _is_entry(value: object) -> bool:
    return isinstance(value, dict) and ("jsonPayload" in value or "textPayload" in value)


def _time(entry: dict[str, Any]) -> str:
    """An entry's time as text that sorts, however many decimals it has. It is always in UTC."""
    return str(entry.get("timestamp", "")).removesuffix("Z")


def _payload(entry: dict[str, Any]) -> str:
    if not isinstance(fields := entry.get("jsonPayload"), dict):
        return str(entry.get("textPayload"))
    # Cloud Logging takes a line's `severity`, which a finding has, for the entry's own.
    return json.dumps({"severity": str(entry.get("severity", "")).lower(), **fields})
