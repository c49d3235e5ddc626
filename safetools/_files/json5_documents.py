"""Reads JSON5, which includes JSON with comments.

`pyjson5` parses. It tells no places and lets a repeated key pass, so a scan of the text, which is
by then known to be well formed, does those two.
"""

import math
import re
from typing import IO, Any

import pyjson5

from safetools._files.documents import MAX_NESTING, Document, Unreadable, count_punctuation, whole
from safetools._files.json_documents import JsonText, decoded

_COMMENT = r"//[^\r\n\u2028\u2029]*+|/\*.*?\*/"
_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_NOT_SYNTAX = re.compile(f"{_STRING}|{_COMMENT}", re.DOTALL)
_TOKEN = re.compile(rf"{_STRING}|{_COMMENT}|[\[\]{{}}]|[^\s\ufeff,:\[\]{{}}/]++", re.DOTALL)
_NEAR = re.compile(r"(.*?)(?: starting)? near (\d+)")


def read_json5(stream: IO[bytes]) -> list[Document]:
    return _Json5Text(decoded(whole(stream))).documents()


class _Json5Text(JsonText):
    """The text of one JSON5 value."""

    _FILLER = re.compile(rf"(?:[\s\ufeff,:]|{_COMMENT})*+", re.DOTALL)

    def documents(self) -> list[Document]:
        if self._skip(0) == len(self._text):
            return []
        count_punctuation(self._text, ",[{")
        try:
            content = pyjson5.decode(self._text, MAX_NESTING)
        except pyjson5.Json5NestingTooDeep:
            raise RecursionError from None
        except pyjson5.Json5DecoderException as error:
            raise self._fault(str(error.message)) from None
        if _keys_in(content) != _NOT_SYNTAX.sub("", self._text).count(":"):
            raise self._suspect()
        return [Document(content, self.locate, self.spelling)]

    def _fault(self, message: str) -> Unreadable:
        near = _NEAR.match(message)
        cause = re.sub(r"b'(.*?)'", r"\1", near[1] if near else message).lower()
        hint = "look for a missing comma, bracket or quote, or for a file that was cut off"
        place = self._place(max(int(near[2]) - 1, 0)) if near else None
        return Unreadable(f"this is not valid JSON5: {cause}", hint, place)

    def _key_at(self, start: int) -> tuple[str, int]:
        end = self._end_of(start)
        (key,) = pyjson5.decode(f"{{{self._text[start:end]}:0}}")
        return key, end

    def _end_of(self, start: int) -> int:
        depth = 0
        for token in _TOKEN.finditer(self._text, start):
            depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
            if not depth:
                return token.end()
        return len(self._text)


def _keys_in(content: Any) -> float:
    """The number of keys at all depths, or NaN if there is a number that JSON cannot hold."""
    count, pending = 0, [content]
    for value in pending:
        if type(value) is dict:
            count += len(value)
            pending += value.values()
        elif type(value) is list:
            pending += value
        elif type(value) is float and not math.isfinite(value):
            return math.nan
    return count
