"""Reads what the command line names: a file, a folder, `-`, or `package.module:NAME`."""

# ruff: noqa: PTH110, PTH112 (`Path` raises on a name that is too long)

import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from safetools._cli.options import CouldNotCheck
from safetools._declarations import files
from safetools._declarations.declaration import ToolSet
from safetools._declarations.documents import Document, Unreadable
from safetools._declarations.json_documents import read_json, read_json_lines
from safetools._declarations.shapes import read_tools
from safetools._errors import ToolFileError
from safetools._findings import Finding

_PYTHON_NAME = re.compile(r"(?P<module>[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)")


def tool_sets(target: str, *, merged: bool) -> Iterator[ToolSet | ToolFileError]:
    """Each set of tools in a target, or why it cannot be read.

    A folder has one for each file, unless it is `merged`.
    """
    try:
        if not os.path.isdir(target):
            yield _read(target)
            return
        if merged:
            try:
                yield _read(target)
                return
            except ToolFileError as error:  # the other files are still checked, each alone
                yield error
        is_empty = True
        for file in files.tool_files(Path(target)):
            try:
                yield files.read_file(file, is_named=False)
            except files.NoToolsError:
                continue
            except ToolFileError as error:
                yield from () if merged else [error]
            is_empty = False
        if is_empty and not merged:
            raise files.no_tools_in_folder(Path(target))
    except ToolFileError as error:
        yield error


def one_set(target: str) -> ToolSet:
    """A target as one set, as the toolbox would load it."""
    try:
        return _read(target)
    except ToolFileError as error:
        raise CouldNotCheck("\n".join(map(str, error.findings))) from None


def _read(target: str) -> ToolSet:
    if target == "-":
        return files.read_bytes(sys.stdin.buffer.read(files.MAX_BYTES + 1), "<stdin>", _piped)
    if os.path.isdir(target):
        return files.read_path(Path(target))
    if not os.path.exists(target) and (named := _PYTHON_NAME.fullmatch(target)):
        return _import(target, named["module"], named["name"])
    return files.read_file(Path(target))


def _piped(raw: bytes) -> list[Document]:
    """Standard input has no extension. If no format fits, the fault is given as JSON's."""
    try:
        return read_json(raw)
    except Unreadable as fault:
        is_bracketed = raw.lstrip()[:1] in (b"{", b"[")
        try:
            return read_json_lines(raw) if is_bracketed else files.read_yaml(raw)
        except Unreadable as other:
            raise fault if is_bracketed else other from None


def _import(target: str, module: str, name: str) -> ToolSet:
    sys.path.insert(0, str(Path.cwd()))
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is for the report
            tools = read_tools(
                functools.reduce(getattr, name.split("."), importlib.import_module(module))
            )
    except (Exception, SystemExit) as error:
        message = f"cannot be imported: {type(error).__name__}: {error}"
    else:
        if tools != ToolSet():
            return tools
        message = "holds no tools"
    raise ToolFileError([Finding("malformed-schema", "error", message=message, file=target)])
