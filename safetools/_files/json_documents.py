"""Reads JSON and JSON Lines, and finds the line of any key."""

import bisect
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import IO, Any, NoReturn

from safetools._base.locks import lazy
from safetools._files.documents import (
    Document,
    TooLarge,
    Unreadable,
    count_punctuation,
    not_utf8,
    repeated_key,
    whole,
)
from safetools._schema.node import Step
from safetools._tools.size import MAX_BYTES

_NEWLINE = re.compile("\r\n?|\n")
_decode_at = json.JSONDecoder().raw_decode


def read_json(stream: IO[bytes]) -> list[Document]:
    text = decoded(whole(stream))
    return [JsonText(text).parse()] if text.strip() else []


def decoded(raw: bytes) -> str:
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:
        raise Unreadable("the file is not UTF-8 or UTF-16", "save it as UTF-8") from None


def read_json_lines(stream: IO[bytes]) -> Iterator[Document]:
    """Read a document a line, as they are asked for, so that the file may be of any size."""
    with io.TextIOWrapper(stream, "utf-8-sig") as text:
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_BYTES + 1), ""), 1):
                if "\0" in line:  # UTF-16 without a byte-order mark is valid UTF-8, full of these
                    raise not_utf8("JSON Lines")
                if len(line) > MAX_BYTES:
                    raise TooLarge(f"{MAX_BYTES // 10**6} MB", number)
                if not line.isspace():
                    yield JsonText(line.rstrip("\n"), number, is_line=True).parse()
        except UnicodeDecodeError:
            raise not_utf8("JSON Lines") from None


class _Suspect(ValueError):
    """Something that `json` would accept, and whose place it does not know."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    built = dict(pairs)
    if len(built) < len(pairs):
        raise _Suspect
    return built


def _constant(name: str) -> NoReturn:
    raise _Suspect


def strict_loads(text: str, **options: Any) -> Any:
    """`json.loads`, which also raises `ValueError` on a repeated key, NaN and Infinity."""
    return json.loads(text, object_pairs_hook=_object, parse_constant=_constant, **options)


class JsonText:
    """The text of one JSON value."""

    _FILLER = re.compile(r"[\s,:]*")

    def __init__(self, text: str, first_line: int = 1, *, is_line: bool = False) -> None:
        self._text = text
        self._first_line = first_line
        self._is_line = is_line
        self._indexes: dict[int, dict[Step, tuple[int, int]]] = {}

    def parse(self) -> Document:
        punctuation = count_punctuation(
            self._text, ",[{", self._first_line if self._is_line else None
        )
        try:
            try:
                content = strict_loads(self._text)
            except _Suspect:
                json.loads(self._text)  # the search below needs the rest to be well formed
                raise self._suspect() from None
        except json.JSONDecodeError as error:
            raise self._syntax_error(error) from None
        return Document(content, self.locate, self.spelling, punctuation)

    def locate(self, steps: Sequence[Step]) -> tuple[int, int]:
        """The place of the last step that exists: a key's own, or an item's."""
        return self._place(self._offsets(steps)[0])

    def spelling(self, steps: Sequence[Step]) -> str:
        start = self._offsets(steps)[1]
        return self._text[start : self._end_of(start)]

    def _offsets(self, steps: Sequence[Step]) -> tuple[int, int]:
        """Where the last step that exists begins, and where its value does."""
        label = value = self._skip(0)
        for step in steps:
            if value not in self._indexes:
                self._indexes[value] = {key: (at, to) for key, at, to in self._members(value)}
            index = self._indexes[value]
            if isinstance(step, str) and step not in index and step.isdecimal():
                step = int(step)
            if step not in index:
                break
            label, value = index[step]
        return label, value

    def _members(self, start: int) -> Iterator[tuple[Step, int, int]]:
        """Each member's key or index, where it begins, and where its value does."""
        text = self._text
        if text[start] not in "{[":
            return
        at, index = self._skip(start + 1), 0
        while text[at] not in "}]":
            key: Step = index
            value = at
            if text[start] == "{":
                key, end = self._key_at(at)
                value = self._skip(end)
            yield key, at, value
            at, index = self._skip(self._end_of(value)), index + 1

    def _key_at(self, start: int) -> tuple[str, int]:
        return _decode_at(self._text, start)

    def _end_of(self, start: int) -> int:
        return _decode_at(self._text, start)[1]

    def _suspect(self) -> Unreadable:
        pending = [self._skip(0)]
        for start in pending:
            if self._text.startswith(
                ("NaN", "Infinity", "-Infinity", "+Inf", "+NaN", "-NaN"), start
            ):
                break
            seen = set()
            for key, at, value in self._members(start):
                if key in seen:
                    return repeated_key(str(key), self._place(at))
                seen.add(key)
                pending.append(value)
        return Unreadable("JSON has no NaN or Infinity", "write a number", self._place(start))

    def _syntax_error(self, error: json.JSONDecodeError) -> Unreadable:
        rest = self._text[error.pos :].strip()
        hint = (
            "look for a missing comma, bracket or quote; comments and trailing commas need .jsonc"
        )
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        if not rest or error.msg.startswith("Unterminated"):
            cause, hint = "it ends too early", "it may have been cut off while it was written"
            if self._is_line:
                hint = "JSON Lines has one whole value a line; other JSON goes in a .json file"
        elif error.msg == "Extra data" and rest[0] in "{[" and not self._is_line:
            cause = "a second value follows the first"
            hint = "if it has one tool a line, it is JSON Lines: give it the extension .jsonl"
        return Unreadable(f"this is not valid JSON: {cause}", hint, self._place(error.pos))

    def _skip(self, at: int) -> int:
        filler = self._FILLER.match(self._text, at)
        return filler.end() if filler else at

    def _place(self, offset: int) -> tuple[int, int]:
        line = bisect.bisect_right(self._line_starts, offset) - 1
        return self._first_line + line, offset - self._line_starts[line] + 1

    @lazy
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in _NEWLINE.finditer(self._text))]
