"""Reads a file or a folder, and sorts what it finds into tools, requests and other things."""

import contextlib
import io
import os
import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import IO

from safetools._base.errors import SchemaError, ToolFileError
from safetools._base.findings import Origin
from safetools._base.rule_table import RULES, Defect
from safetools._files.documents import MAX_PUNCTUATION, Document, TooLarge, Unreadable, whole
from safetools._files.formats import EXTENSIONS, FORMATS, Format, read_json5, read_toml, read_yaml
from safetools._files.json_documents import read_json, read_json_lines
from safetools._files.other_files import (
    are_only_described,
    function_key,
    function_key_in_text,
    is_api_document,
    is_only_described,
    is_other_yaml,
    key_beside_a_description,
    lists_only_servers,
    other_products_key,
)
from safetools._files.requests import RequestFileDetector, left_over, requests_in
from safetools._files.spellings import restore_spellings
from safetools._tools.declaration import ApiDocument, PassedOver, RequestFile, ToolSet, unreadable
from safetools._tools.shapes import holds_tools, read_tools
from safetools._tools.size import MAX_BYTES, MAX_ENTRIES, Size

_LIST_TOOLS = "list tools, each with `name` and `parameters`, at the top or under `tools`"
_NAME_THE_MODULE = "name the module and its variable, as in `safetools lint package.module:NAME`"
_BLANK: tuple[object, ...] = ([], {}, {"tools": None}, {"tools": []})
_TOOL_WORDS = re.compile(rb"param|(?<!\$s)chema|function|tools|description|\0")  # or UTF-16
_PEEK = 1_000_000


def read_path(path: Path) -> ToolSet:
    """A file or a folder as the one set that the toolbox loads."""
    return require_tools(str(path), read_folder(path) if path.is_dir() else read_file(path))


def require_tools(name: str, tools: ToolSet) -> ToolSet:
    if not tools.is_empty:
        return tools
    if tools.request_files and not os.path.isdir(name):  # noqa: PTH112
        hint = (
            "`safetools lint` checks such a file; to load its tools, list them in one of their own"
        )
        raise file_error(name, Unreadable("the file holds no tools, but whole requests", hint))
    if tools.api_document:
        hint = "`safetools lint` checks it; to load it, give `add_mcp` a `FastMCP.from_openapi`"
        raise file_error(name, Unreadable("the file holds no tools, but an API's operations", hint))
    raise no_tools(name)


def no_tools(name: str) -> ToolFileError:
    if os.path.isdir(name):  # noqa: PTH112 (`Path` raises on a name that is too long)
        return file_error(name, Unreadable("the folder holds no tools", f"it reads {EXTENSIONS}"))
    return file_error(name, Unreadable("the file holds no tools", _LIST_TOOLS))


def read_folder(folder: Path, *, may_be_others: bool = False) -> ToolSet:
    """A folder's files as one set. A blank file is an error, since it may be half written."""
    tools, size, faults = ToolSet(is_measured=True), Size(), []
    for file in files_in(folder):
        try:
            found = read_file(
                file, is_named=False, may_be_blank=may_be_others, may_be_others=may_be_others
            )
        except ToolFileError as error:
            faults += error.findings
            continue
        if past_limit := size.add(found):
            raise SchemaError([past_limit])
        tools.extend(found)
    if faults:
        raise ToolFileError(faults)
    return tools


def files_in(folder: Path) -> list[Path]:
    """The files below `folder`, less hidden and installed ones."""

    def refuse(error: OSError) -> None:
        fault = Unreadable(f"cannot read the folder: {error.strerror}")
        raise file_error(str(error.filename), fault)

    found: list[Path] = []
    visited: set[str] = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited or (visited and "pyvenv.cfg" in files):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "node_modules")
        found += (Path(parent, name) for name in files if not name.startswith("."))
    return sorted(found)


def read_file(
    path: Path, *, is_named: bool = True, may_be_blank: bool = False, may_be_others: bool = False
) -> ToolSet:
    """One file's tools. A file about something else is passed over, unless the user named it.

    If it `may_be_others`, so is one that would be an error, and is plainly another product's.
    """
    name = str(path)

    texts: dict[str, bytes] = {}

    def open_() -> IO[bytes]:
        if parse not in (read_yaml, read_toml):
            return path.open("rb")
        with path.open("rb") as stream:
            return io.BytesIO(texts.setdefault(name, whole(stream)))

    if (parse := FORMATS.get(path.suffix.lower())) is None:
        if not is_named:
            return ToolSet(passed_over=[PassedOver(name, _function_key_in_other_file(path))])
        with _reading(name), open_():
            if path.suffix.lower() in (".py", ".ipynb"):
                raise Unreadable("Python code is not read as a file of tools", _NAME_THE_MODULE)
            hint = f"give it the extension of its format, one of {EXTENSIONS}"
            raise Unreadable("the file's extension names no known format", hint)
    # These extensions are mostly editors' settings, and need not be JSON that we would take.
    if not is_named and parse is read_json5 and _is_other_data(path):
        return ToolSet(passed_over=[PassedOver(name)])
    try:
        tools = read_stream(
            name,
            open_,
            parse,
            is_named=is_named,
            may_be_blank=may_be_blank,
            may_be_others=may_be_others,
        )
    except ToolFileError as error:
        with _reading(name):
            if may_be_others and parse is read_yaml and _is_other_yaml(path):
                return ToolSet(passed_over=[PassedOver(name)])
        if not is_named and error.findings[0].rule == "size-limit" and _is_other_data(path):
            return ToolSet(passed_over=[PassedOver(name)])
        if not is_named and parse is read_json:  # `tsconfig.json` and its like have comments
            with contextlib.suppress(ToolFileError):
                if (lenient := read_stream(name, open_, read_json5, is_named=False)).passed_over:
                    return lenient
        raise
    tools.texts = texts
    return tools


def refuse_if_cut_off(name: str, text: bytes, earlier: bytes) -> None:
    """Raise if a file is the `earlier` one, cut off inside a line. `1000` would read as `1`."""
    rest_of_line = earlier[len(text) :].partition(b"\n")[0]
    if earlier.startswith(text) and rest_of_line.strip() and not text.endswith(b"\n"):
        message = "the file is the one that was loaded before, cut off inside its last line"
        hint = "wait until it is written; if that line is meant so, end it with a line break"
        raise file_error(name, Unreadable(message, hint, (text.count(b"\n") + 1, 1)))


def read_stream(
    name: str,
    open_: Callable[[], IO[bytes]],
    parse: Format,
    *,
    is_named: bool = True,
    may_be_blank: bool = False,
    may_be_others: bool = False,
) -> ToolSet:
    def documents() -> Generator[Document, None, None]:
        with _reading(name), open_() as stream:
            yield from parse(stream)

    as_requests = ToolSet(request_files=[RequestFile(name, lambda: requests_in(name, documents()))])
    held, punctuation, watch = [], 0, RequestFileDetector(name)
    with contextlib.closing(documents()) as each_document:
        for document in each_document:
            held.append(document)
            punctuation += document.punctuation
            if watch.sees_requests_in(document):
                return as_requests
            if (
                punctuation > MAX_PUNCTUATION
                or len(held) > MAX_ENTRIES
                or (len(held) == 1 and _is_huge(name, parse))
            ):
                if not watch.has_plain_tools:
                    return as_requests
                raise file_error(name, TooLarge("the limits on a file of tools"))
    contents = [document.content for document in held]
    if is_named and any(map(lists_only_servers, contents)):
        hint = 'the lint starts no server that a file names; pass --mcp "COMMAND" or --mcp URL'
        raise file_error(name, Unreadable("the file holds no tools, but MCP servers", hint))
    is_doubtful = len(contents) == 1 and is_only_described(contents[0])
    if is_doubtful or holds_tools(contents, is_named=is_named):
        if may_be_others and (key := other_products_key(contents)):
            return ToolSet(passed_over=[PassedOver(name, key)])
        tools = ToolSet(passed_over=list(left_over(name, held)))
        if not is_named and (is_doubtful or are_only_described(contents)):
            tools.passed_over.append(PassedOver(name, "description", is_partly_read=True))
        for document in held:
            earlier = len(tools.declarations)
            read_tools(document.content, Origin(name, document.locate), tools)
            with _reading(name):
                restore_spellings(document, tools.declarations[earlier:])
        return tools
    if len(held) == 1 and is_api_document(contents[0]):
        if is_named:
            return ToolSet(api_document=ApiDocument(contents[0], Origin(name, held[0].locate)))
        return ToolSet(passed_over=[PassedOver(name, "openapi")])
    if is_named or (not may_be_blank and all(each in _BLANK for each in contents)):
        raise (
            no_tools(name)
            if held
            else file_error(name, Unreadable("the file is empty", _LIST_TOOLS))
        )
    key = function_key(contents) or key_beside_a_description(contents)
    return ToolSet(passed_over=[PassedOver(name, key)])


def _is_huge(name: str, parse: Format) -> bool:
    return parse is read_json_lines and Path(name).stat().st_size > MAX_BYTES


def _is_other_data(path: Path) -> bool:
    """Whether a file has none of the words of a tool file, and so need not be parsed."""
    with _reading(str(path)):
        return path.stat().st_size <= MAX_BYTES and not _TOOL_WORDS.search(path.read_bytes())


def _is_other_yaml(path: Path) -> bool:
    return path.stat().st_size <= MAX_BYTES and is_other_yaml(path.read_bytes())


def _function_key_in_other_file(path: Path) -> str | None:
    """A key that shows functions, in a file of an unknown extension.

    Only a file that looks like data is searched, since source code and prose have such keys too.
    """
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(64)
                is_bracketed = start.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[")
                if is_bracketed or FORMATS.keys() & map(str.lower, path.suffixes):
                    return function_key_in_text(start + file.read(_PEEK))
    return None


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    """Turn whatever goes wrong in this block into an error that names the file."""
    try:
        yield
    except Unreadable as fault:
        raise file_error(name, fault) from None
    except OSError as error:
        raise file_error(name, Unreadable(f"cannot read the file: {error.strerror}")) from None
    except RecursionError:
        raise file_error(name, Unreadable("the file is nested too deeply to be read")) from None
    except (ValueError, OverflowError) as error:  # such as a number with thousands of digits
        raise file_error(name, Unreadable(f"a value cannot be read: {error}")) from None


def file_error(file: str, fault: Unreadable) -> ToolFileError:
    defect = Defect(fault.message, fault.hint, Origin(file, lambda steps: fault.place))
    is_too_large = isinstance(fault, TooLarge)
    return ToolFileError(
        [RULES["size-limit"].finding(defect) if is_too_large else unreadable(defect)]
    )
