"""The result type, errors and limits that the readers of all file formats share."""

from collections.abc import Callable, Sequence
from typing import IO, Any, NamedTuple

from safetools._base.findings import Locate, Step
from safetools._tools.size import MAX_BYTES, MAX_VALUES

# Counting punctuation is quick, but takes in texts too. The exact limit applies after parsing.
MAX_PUNCTUATION = 3 * MAX_VALUES
MAX_NESTING = 500  # for the parsers that do not stop at Python's own limit on recursion


class Document(NamedTuple):
    """One top-level value of a file. `punctuation` estimates how many values it has."""

    content: Any
    locate: Locate
    spelling: Callable[[Sequence[Step]], str]  # of the number or boolean at a place
    punctuation: int = 0


class Unreadable(Exception):
    """Why a file is not valid in its format, and where, counting from 1."""

    def __init__(self, message: str, hint: str = "", place: tuple[int, int] | None = None) -> None:
        super().__init__(message)
        self.message, self.hint, self.place = message, hint, place


class TooLarge(Unreadable):
    """A file that is past a limit."""

    def __init__(self, limit: str = f"{MAX_VALUES:,} values", line: int | None = None) -> None:
        what = "line" if line else "file"
        super().__init__(f"the {what} is over {limit}", "split it up", (line, 1) if line else None)


def whole(stream: IO[bytes]) -> bytes:
    if len(raw := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise TooLarge(f"{MAX_BYTES // 10**6} MB")
    return raw


def count_punctuation(text: str, punctuation: str, line: int | None = None) -> int:
    """Count the punctuation that begins a value, and refuse a text that has too many to parse."""
    if (count := sum(map(text.count, punctuation))) > MAX_PUNCTUATION:
        raise TooLarge(line=line)
    return count


def not_utf8(format_name: str) -> Unreadable:
    return Unreadable(f"the file is not UTF-8, as {format_name} must be", "save it as UTF-8")


def repeated_key(key: str, place: tuple[int, int] | None) -> Unreadable:
    hint = "keep one of the two; otherwise the first would be lost without a word"
    return Unreadable(f"the key {key!r} is repeated", hint, place)
