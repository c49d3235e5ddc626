"""Reads what the command line names: a file, a folder, `-`, `module:NAME` or a server."""

# ruff: noqa: PTH110, PTH112 (`Path` raises on a name that is too long)

import contextlib
import functools
import importlib
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from safetools._base.errors import SchemaError
from safetools._cli.options import CouldNotCheck, McpServer
from safetools._files import loading
from safetools._files.documents import Unreadable
from safetools._files.formats import read_any
from safetools._tools.declaration import ToolSet
from safetools._tools.shapes import read_tools
from safetools._tools.size import MAX_BYTES

TOOL_FILES = r"(?i)(^|/)(tools/.+|([^/]*[-_.])?tools)\.(json[cl5]?|ndjson|ya?ml|toml)$"
_PYTHON_NAME = re.compile(r"(?P<module>[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)")


Target = str | McpServer


def all_targets(paths: Iterable[str], servers: Iterable[McpServer]) -> list[Target]:
    targets: list[Target] = [*paths, *servers]
    if not targets:
        raise click.UsageError("Missing argument 'TARGET', or --mcp.")
    return list(dict.fromkeys(targets))


def with_tool_files(targets: list[Target]) -> list[Target]:
    """For the pre-commit hook: a changed `pyproject.toml` adds the tool files that it governs."""
    settings = (Path(t) for t in targets if isinstance(t, str) and t.endswith("pyproject.toml"))
    files = (file for each in settings for file in loading.files_in(each.parent))
    governed = (str(file) for file in files if re.search(TOOL_FILES, file.as_posix()))
    return list(dict.fromkeys([*targets, *governed]))


def tool_sets(target: Target, *, merged: bool, is_named: bool) -> Iterator[ToolSet | SchemaError]:
    """Each set of tools in a target, or why it cannot be read.

    A folder has one for each file, unless it is `merged`.
    """
    try:
        if isinstance(target, McpServer) or not os.path.isdir(target):
            yield _read(target, is_named=is_named)
            return
        if merged:
            try:
                yield loading.read_folder(Path(target), may_be_others=not is_named)
                return
            except SchemaError as error:  # the other files are still checked, each alone
                yield error
        for file in loading.files_in(Path(target)):
            try:
                yield loading.read_file(
                    file, is_named=False, may_be_blank=True, may_be_others=not is_named
                )
            except SchemaError as error:
                yield from () if merged else [error]
    except SchemaError as error:
        yield error


def one_set(target: Target) -> ToolSet:
    """A target as one set, as the toolbox would load it."""
    try:
        if isinstance(target, str) and os.path.isdir(target):
            return loading.read_path(Path(target))
        return loading.require_tools(display_name(target), _read(target))
    except SchemaError as error:
        raise CouldNotCheck(str(error)) from None


def display_name(target: Target) -> str:
    if isinstance(target, McpServer):
        from safetools._cli.sources.servers import server_name

        return server_name(target.address)
    return "<stdin>" if target == "-" else target


def _read(target: Target, *, is_named: bool = True) -> ToolSet:
    # The sources import asyncio, which a lint of files has no use for.
    if isinstance(target, McpServer):
        from safetools._cli.sources.servers import read_server

        return read_server(target)
    tools = _read_written(target, is_named=is_named)
    if tools.api_document:
        from safetools._cli.sources.openapi import read_api

        return read_api(tools.api_document)
    return tools


def _read_written(target: str, *, is_named: bool) -> ToolSet:
    if target == "-":
        raw = sys.stdin.buffer.read(MAX_BYTES + 1)
        return loading.read_stream(display_name(target), lambda: io.BytesIO(raw), read_any)
    if not os.path.exists(target):
        if os.path.exists(file := target.rpartition(":")[0]) and file.endswith((".py", ".ipynb")):
            target = file  # its error says how to name a module
        elif named := _PYTHON_NAME.fullmatch(target):
            return _import(target, named["module"], named["name"])
        is_named = True
    return loading.read_file(
        Path(target), is_named=is_named, may_be_blank=True, may_be_others=not is_named
    )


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
        if not tools.is_empty:
            return tools
        message = "holds no tools"
    raise loading.file_error(target, Unreadable(message))
