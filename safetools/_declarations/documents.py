"""What the readers of each file format have in common."""

from typing import Any, NamedTuple

from safetools._declarations.declaration import Locate


class Document(NamedTuple):
    content: Any
    locate: Locate


class Unreadable(Exception):
    """Why a file is not valid in its format, and where, counting from 1."""

    def __init__(self, message: str, hint: str = "", place: tuple[int, int] | None = None) -> None:
        super().__init__(message)
        self.message, self.hint, self.place = message, hint, place


def repeated_key(key: str, place: tuple[int, int] | None) -> Unreadable:
    hint = "keep one of the two; otherwise the first would be lost without a word"
    return Unreadable(f"the key {key!r} is repeated", hint, place)


def utf8(raw: bytes, format_name: str) -> str:
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 without a byte-order mark is valid UTF-8, full of these
        raise Unreadable(f"the file is not UTF-8, as {format_name} must be", "save it as UTF-8")
    return text
