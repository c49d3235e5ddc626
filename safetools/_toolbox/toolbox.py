"""The tools that a service has registered."""

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, Unpack

from google.genai import types

from safetools._check.sets import duplicates, too_many
from safetools._declarations.declaration import Origin, ToolSet
from safetools._declarations.files import read_path
from safetools._declarations.shapes import read_tools
from safetools._errors import UnknownToolError, raise_errors
from safetools._guard.known import KnownTools
from safetools._log import first_time, log
from safetools._policy import Options, Policy, resolve, unknown
from safetools._toolbox import mcp
from safetools._toolbox.entry import Entry, entries_for
from safetools._toolbox.handlers import Handler, dict_handler
from safetools._toolbox.turn import OnError, Turn

H = TypeVar("H", bound=Callable[[Any], Any])
# The SDK asks for a list of a union, which a type checker will not take `list[types.Tool]` for.
Tools = list[Any]


class _Contents:
    """Never changed, only replaced, so a reader on another thread sees one set or the other."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = list(entries)
        self.functions = {e.known.plan.original_name: e for e in self.entries if e.known}
        self.known = KnownTools(entry.known for entry in self.entries if entry.known)

    def named(self, name: str) -> Entry:
        if not isinstance(name, str):
            raise TypeError(f"give each tool's name as a string of its own, not {name!r}")
        if name not in self.functions:
            raise UnknownToolError(unknown("tool", name, self.functions))
        return self.functions[name]


class Toolbox:
    """Linted tools and their handlers, in original names. Usually `GuardedClient.toolbox`.

    Each addition is all or nothing: if it raises, the toolbox is as it was.
    """

    def __init__(
        self, tools: object = None, *, policy: Policy | None = None, **options: Unpack[Options]
    ) -> None:
        self._policy = resolve(policy, options)
        self._contents = _Contents()
        self._handlers: dict[str, Handler] = {}
        self._lock = threading.Lock()
        if tools is not None:
            self.add(tools)

    def add(self, tools: object) -> None:
        """Add one tool or many. A Python callable is its own handler."""
        self._put(read_tools(tools), lambda origin: None, replaces=lambda source: False)

    def load(self, path: str | os.PathLike[str]) -> None:
        """Add the tools of a file or folder, in place of those that it brought before."""
        root = _absolute(path)
        self._put(
            read_path(Path(path)),
            lambda origin: _absolute(origin.file) if origin else root,
            replaces=lambda source: isinstance(source, Path) and source.is_relative_to(root),
        )

    async def add_mcp(self, session: Any, prefix: str = "") -> None:
        """Add the tools of an MCP session, in place of those that it brought before."""
        declarations, handlers = await mcp.list_tools(session, prefix)
        source = ("mcp", id(session))  # its handlers keep the session, and so its id, alive
        self._put(
            read_tools(declarations), lambda origin: source, lambda old: old == source, handlers
        )

    def remove(self, *names: str) -> None:
        """Remove tools, and their handlers."""
        with self._lock:
            gone = {id(self._contents.named(name)) for name in names}
            self._contents = _Contents(e for e in self._contents.entries if id(e) not in gone)
            self._handlers = {k: v for k, v in self._handlers.items() if k not in names}

    @property
    def tools(self) -> Tools:
        """A fresh `list[types.Tool]` of every tool, for a request's `config`."""
        return self._hand_out(self._contents.entries)

    def select(self, *names: str) -> Tools:
        """Like `tools`, but only the named ones, in the given order."""
        entries = map(self._contents.named, names)
        return self._hand_out(list({id(entry): entry for entry in entries}.values()))

    def handler(self, name: str) -> Callable[[H], H]:
        """Register the decorated function, which takes one dict, as a tool's implementation."""
        self._contents.named(name)

        def register(function: H) -> H:
            handler = dict_handler(function)
            with self._lock:
                self._handlers = {**self._handlers, name: handler}
            return function

        return register

    def respond(
        self, calls: Iterable[types.FunctionCall] | None, *, on_error: OnError | None = None
    ) -> list[types.Part]:
        """Validate and run a turn's calls, in order, and return one function response for each.

        Wrong arguments, an unknown tool and a `ToolError` give an error result. Any other
        exception is raised, unless `on_error` turns it into text for the model.
        """
        return self._turn(calls).run(on_error)

    async def arespond(
        self, calls: Iterable[types.FunctionCall] | None, *, on_error: OnError | None = None
    ) -> list[types.Part]:
        """Like `respond`, but the calls run concurrently, and plain handlers in threads."""
        return await self._turn(calls).run_concurrently(on_error)

    def _turn(self, calls: Iterable[types.FunctionCall] | None) -> Turn:
        with self._lock:
            functions, handlers = self._contents.functions, self._handlers
        return Turn(calls, functions, handlers)

    def _known(self) -> KnownTools:
        return self._contents.known

    def _put(
        self,
        tools: ToolSet,
        source: Callable[[Origin | None], Hashable],
        replaces: Callable[[Hashable], bool],
        handlers: Mapping[str, Handler] | None = None,
    ) -> None:
        added, warnings = entries_for(tools, self._policy, source, handlers or {})
        with self._lock:
            entries = [*(e for e in self._contents.entries if not replaces(e.source)), *added]
            planned = ((entry.known.plan, entry.origin) for entry in entries if entry.known)
            raise_errors(duplicates(planned, self._policy))
            self._contents = _Contents(entries)
        for finding in warnings:
            if first_time("finding", finding.rule, finding.tool, finding.pointer):
                about = {
                    key: getattr(finding, key) for key in ("rule", "tool", "path", "file", "line")
                }
                log("warning", "safetools.finding", **about, help=finding.hint)

    def _hand_out(self, entries: Sequence[Entry]) -> list[types.Tool]:
        functions = [entry for entry in entries if entry.known]
        raise_errors(too_many(len(functions), self._policy))
        declarations = [entry.sdk_object() for entry in functions]
        builtins = [entry.sdk_object() for entry in entries if not entry.known]
        return (
            [types.Tool(function_declarations=declarations), *builtins] if functions else builtins
        )


def _absolute(path: str | os.PathLike[str]) -> Path:
    # Links are not resolved: a mounted config is updated by pointing its link elsewhere.
    return Path(os.path.abspath(path))  # noqa: PTH100
