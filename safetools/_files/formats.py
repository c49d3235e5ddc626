"""The file formats, by extension."""

import datetime
import functools
import importlib
import io
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import IO, Any

from safetools._base.findings import Step
from safetools._base.locks import IMPORT_LOCK
from safetools._files.documents import Document, Unreadable, count_punctuation, not_utf8, whole
from safetools._files.json_documents import read_json, read_json_lines

Format = Callable[[IO[bytes]], Iterable[Document]]

# A comment, a text or a table's header, which is passed over, or else a number or a boolean.
_TOML_LITERAL = re.compile(
    r"""\#[^\n]*+ | "{3}(?:\\.|[^\\])*?"{3,5} | '{3}.*?'{3,5} | "(?:\\.|[^"\\])*+" | '[^']*+'
      | ^[ \t]*+ \[\[? [\w. -]*+ \]\]? (?=[ \t]*+(?:\#[^\n]*+)?\r?\n\s*+[^\s,\]])
      | (?<=[=\[,\s]) ( [-+\d][\w.+-]*+ | true | false ) (?=[ \t]*+[,\]}\#\r\n])""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def _imported(module: str) -> Any:
    """A parser's module, imported on first use because each takes a while."""
    with IMPORT_LOCK:
        return importlib.import_module(module)


def read_yaml(stream: IO[bytes]) -> Iterable[Document]:
    read: Format = _imported("safetools._files.yaml_documents").read_yaml
    return read(stream)


def read_json5(stream: IO[bytes]) -> Iterable[Document]:
    read: Format = _imported("safetools._files.json5_documents").read_json5
    return read(stream)


def read_toml(stream: IO[bytes]) -> list[Document]:
    tomllib = _imported("tomllib")
    try:
        text = whole(stream).decode("utf-8-sig")
        if "\0" in text:
            raise not_utf8("TOML")
        count_punctuation(text, ",[{=" * 3)  # its parser needs more time and memory for each
        content = tomllib.loads(text + "\n")  # or a last line has no number
    except UnicodeDecodeError:
        raise not_utf8("TOML") from None
    except tomllib.TOMLDecodeError as error:
        hint = "a key needs quotes unless it has only letters, digits, `_` and `-`"
        raise Unreadable(f"this is not valid TOML: {error}", hint) from None

    @functools.cache
    def all_in_quotes() -> Any:
        """The document with texts for its numbers, since `tomllib` keeps no spelling."""
        quoted = _TOML_LITERAL.sub(lambda each: f'"{each[1]}"' if each[1] else each[0], text + "\n")
        return tomllib.loads(quoted)

    def spelling(steps: Sequence[Step]) -> str:
        return str(functools.reduce(operator.getitem, steps, all_in_quotes()))

    return [Document(_dates_as_text(content), lambda steps: None, spelling)] if content else []


def _dates_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _dates_as_text(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_dates_as_text(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z")
    return value


def read_any(stream: IO[bytes]) -> list[Document]:
    """Read standard input, which has no extension. If no format fits, the fault is JSON's."""
    raw = whole(stream)
    try:
        return read_json(io.BytesIO(raw))
    except Unreadable as fault:
        is_bracketed = raw.lstrip()[:1] in (b"{", b"[")
        try:
            return list((read_json_lines if is_bracketed else read_yaml)(io.BytesIO(raw)))
        except Unreadable as other:
            raise fault if is_bracketed else other from None


FORMATS: dict[str, Format] = {
    ".json": read_json,
    ".jsonc": read_json5,
    ".json5": read_json5,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".yaml": read_yaml,
    ".yml": read_yaml,
    ".toml": read_toml,
}
EXTENSIONS = ", ".join(FORMATS)
