"""Tool files and folders of them."""

import datetime
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetools._declarations.declaration import Origin, ToolSet
from safetools._declarations.documents import Document, Unreadable, utf8
from safetools._declarations.json_documents import read_json, read_json_lines
from safetools._declarations.recognition import holds_tools
from safetools._declarations.shapes import read_tools
from safetools._errors import ToolFileError
from safetools._findings import Finding

MAX_BYTES = 50_000_000

Format = Callable[[bytes], list[Document]]


class NoToolsError(ToolFileError):
    """A well-formed file without tools. `is_blank` if it holds nothing else either."""

    is_blank = False


def read_yaml(raw: bytes) -> list[Document]:
    from safetools._declarations import yaml_documents  # ruamel is slow to import

    return yaml_documents.read_yaml(raw)


def _read_toml(raw: bytes) -> list[Document]:
    import tomllib

    try:
        content = tomllib.loads(utf8(raw, "TOML") + "\n")  # or a last line has no number
    except tomllib.TOMLDecodeError as error:
        hint = "a key needs quotes unless it has only letters, digits, `_` and `-`"
        raise Unreadable(f"this is not valid TOML: {error}", hint) from None
    return [Document(_dates_as_text(content), lambda steps: None)] if content else []


def _dates_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _dates_as_text(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_dates_as_text(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z")
    return value


_FORMATS: dict[str, Format] = {
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".yaml": read_yaml,
    ".yml": read_yaml,
    ".toml": _read_toml,
}
_EXTENSIONS = ", ".join(_FORMATS)


def tool_files(folder: Path) -> list[Path]:
    """The files below `folder` that have a known extension, less hidden and installed ones."""

    def unreadable(error: OSError) -> None:
        raise _error(str(error.filename), Unreadable(f"cannot read the folder: {error.strerror}"))

    found: list[Path] = []
    visited: set[str] = set()
    for parent, folders, files in os.walk(folder, onerror=unreadable, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited or (visited and "pyvenv.cfg" in files):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "node_modules")
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        found += (path for path in paths if path.suffix.lower() in _FORMATS)
    return sorted(found)


def read_path(path: Path) -> ToolSet:
    """A file, or a folder as one set. In a folder, a file about something else is passed over.

    A blank file is not: it may be in the middle of being written.
    """
    if not path.is_dir():
        return read_file(path)
    tools, faults = ToolSet(), []
    for file in tool_files(path):
        try:
            read_file(file, into=tools, is_named=False)
        except ToolFileError as error:
            if not isinstance(error, NoToolsError) or error.is_blank:
                faults += error.findings
    if faults:
        raise ToolFileError(faults)
    if tools == ToolSet():
        raise no_tools_in_folder(path)
    return tools


def no_tools_in_folder(folder: Path) -> ToolFileError:
    return _error(str(folder), Unreadable("the folder holds no tools", f"it reads {_EXTENSIONS}"))


def read_file(path: Path, into: ToolSet | None = None, *, is_named: bool = True) -> ToolSet:
    """`is_named` is false for a file that was only found in a folder."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise _error(str(path), Unreadable(f"cannot read the file: {cause}")) from None
    parse = _FORMATS.get(path.suffix.lower())
    if parse is None:
        hint = f"give it the extension of its format, one of {_EXTENSIONS}"
        raise _error(str(path), Unreadable("the file's extension names no known format", hint))
    return read_bytes(raw, str(path), parse, into, is_named=is_named)


def read_bytes(
    raw: bytes, file: str, parse: Format, into: ToolSet | None = None, *, is_named: bool = True
) -> ToolSet:
    try:
        if len(raw) > MAX_BYTES:
            raise Unreadable(f"the file is over {MAX_BYTES // 10**6} MB", "split it up")
        documents = parse(raw)
    except Unreadable as fault:
        raise _error(file, fault) from None
    except RecursionError:
        raise _error(file, Unreadable("the file is nested too deeply to be read")) from None
    except (ValueError, OverflowError) as error:  # such as a number with thousands of digits
        raise _error(file, Unreadable(f"a value cannot be read: {error}")) from None
    contents = [document.content for document in documents]
    if not holds_tools(contents, is_expected=is_named):
        hint = "list tools, each with `name` and `parameters`, at the top or under `tools`"
        why = Unreadable("the file holds no tools" if documents else "the file is empty", hint)
        refusal = NoToolsError(_error(file, why).findings)
        refusal.is_blank = all(
            each in ([], {}, {"tools": None}, {"tools": []}) for each in contents
        )
        raise refusal
    tools = into or ToolSet()
    for document in documents:
        read_tools(document.content, Origin(file, document.locate), tools)
    return tools


def _error(file: str, fault: Unreadable) -> ToolFileError:
    line, column = fault.place or (None, None)
    place: dict[str, Any] = {"file": file, "line": line, "column": column}
    finding = Finding("malformed-schema", "error", message=fault.message, hint=fault.hint, **place)
    return ToolFileError([finding])
