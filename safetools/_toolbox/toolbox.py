"""`Toolbox`: a service's tools and their handlers."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, Unpack, overload

from google.genai import types

from safetools._base.errors import raise_errors
from safetools._base.findings import Finding, Origin
from safetools._base.locks import STATE_LOCK
from safetools._base.log import log_finding
from safetools._base.policy import Options, Policy, own_or_launchers
from safetools._base.rule_table import RULES
from safetools._check.sets import too_many
from safetools._files.loading import read_path, refuse_if_cut_off
from safetools._toolbox.dispatch import (
    Calls,
    Dispatch,
    OnError,
    Only,
    Steps,
    run_in_order,
    run_together,
)
from safetools._toolbox.handlers import Fallback, Handler, dict_handler, fallback_handlers
from safetools._toolbox.mcp import mcp_handler
from safetools._toolbox.registered import (
    RegisteredTool,
    Source,
    ToolboxState,
    log_changes,
    log_left_out,
    register,
    register_valid,
    without_clashes,
)
from safetools._tools import mcp_listing
from safetools._tools.declaration import ToolSet
from safetools._tools.shapes import AnyTools, read_tools

H = TypeVar("H", bound=Callable[[Any], Any])
F = TypeVar("F", bound=Fallback)
# The SDK asks for lists of unions, which a type checker takes no plain `list[types.Tool]` for.
Tools = list[Any]
Parts = list[types.Part | Any]
ResultSteps = list[Any]  # of dicts

_NAME_THE_SERVER = (
    "to replace a server's earlier session, give `add_mcp` the same `server=` each time"
)


class Toolbox:
    """Linted tools and their handlers, in original names. Clients and threads can share one.

    Each addition is all or nothing: if it raises, the toolbox is as it was.
    """

    def __init__(
        self,
        tools: AnyTools | None = None,
        *,
        policy: Policy | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._policy = own_or_launchers(policy, options)
        self._observes = False  # set for the toolbox of a client that observes
        self._contents = ToolboxState()
        self._mcp_names: dict[Source, set[str]] = {}
        self._texts: dict[Path, bytes] = {}  # of the files that a reload could find cut off
        if tools is not None:
            self.add(tools)

    # What it holds

    def add(self, tools: AnyTools) -> None:
        """Add one tool or many. A Python function needs no handler: `respond` calls it."""
        self._put(read_tools(tools), lambda origin: Source("code"), replaces=lambda source: False)

    def load(self, path: str | os.PathLike[str]) -> None:
        """Add the tools of a file or folder, in place of those that it brought before."""
        root = _absolute(path)
        tools = read_path(Path(path))
        texts = {_absolute(file): text for file, text in tools.texts.items()}
        for file, text in texts.items():
            refuse_if_cut_off(str(file), text, self._texts.get(file, b""))
        self._put(
            tools,
            lambda origin: Source("file", _absolute(origin.file) if origin else root),
            replaces=lambda old: isinstance(old.name, Path) and old.name.is_relative_to(root),
        )
        in_use = {tool.source.name for tool in self._contents.tools}
        self._texts = {file: text for file, text in (self._texts | texts).items() if file in in_use}

    async def add_mcp(
        self,
        session: mcp_listing.Session,
        prefix: str = "",
        *,
        server: str | None = None,
        include: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        skip_invalid: bool = False,
        media: bool = True,
    ) -> list[Finding]:
        """Add the tools of an MCP session, in place of those that it brought before.

        Args:
            session: A connected session or client, of the `mcp` package or of FastMCP.
            prefix: Goes before each tool's name, to keep two servers apart.
            server: A name for the server. A new session under it replaces the old one's tools.
            include: Add only these tools, by the server's own names.
            exclude: Add all but these.
            skip_invalid: Leave out each tool that has an error, and do not refuse the server.
            media: Send images and documents in results as media. If false, they are only named.

        Returns:
            The errors of the tools that `skip_invalid` has left out.
        """
        unnamed = Source("mcp", id(session))  # its handlers keep the session, and so its id, alive
        source = unnamed if server is None else Source("mcp", server)
        seen = self._names_seen(source)
        listed = mcp_listing.chosen(await mcp_listing.list_tools(session), include, exclude, seen)
        tools = read_tools([mcp_listing.declaration(tool, prefix) for tool in listed]).served()
        handlers = {
            prefix + tool["name"]: mcp_handler(session, tool["name"], prefix, media=media)
            for tool in listed
        }
        left_out = self._put(
            tools,
            lambda origin: source,
            replaces=lambda old: old in (source, unnamed),
            handlers=handlers,
            skip_invalid=skip_invalid,
        )
        log_left_out(left_out)
        return left_out

    def remove(self, *names: str) -> None:
        """Remove tools, and their handlers."""
        self._change(lambda contents: contents.without(names))

    @property
    def names(self) -> tuple[str, ...]:
        """The names of its functions, in the order that they were added."""
        return tuple(self._contents.functions)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._contents.functions

    def __getitem__(self, name: str) -> Mapping[str, Any]:
        """A tool's declaration as it was written, read-only. Raises `UnknownToolError`."""
        return self._contents.named(name).written

    # What a request offers

    @property
    def tools(self) -> Tools:
        """A fresh `list[types.Tool]` of every tool, for a `config` or a guarded interaction."""
        return self._hand_out(self._contents.tools)

    def select(self, *names: str) -> Tools:
        """Like `tools`, but only the named ones, in the given order."""
        chosen = map(self._contents.named, names)
        return self._hand_out(list({id(tool): tool for tool in chosen}.values()))

    # Answering calls

    def handler(self, name: str) -> Callable[[H], H]:
        """Register the decorated function, which takes one dict, as a tool's implementation."""
        self._contents.named(name)

        def decorate(function: H) -> H:
            handler = dict_handler(function)
            self._change(lambda contents: contents.with_handler(name, handler))
            return function

        return decorate

    def fallback(self, function: F) -> F:
        """Register the decorated function for every tool that has no handler of its own.

        It takes the tool's declaration, as `toolbox[name]` gives it, and the arguments.
        """
        handlers = fallback_handlers(function)
        self._change(lambda contents: replace(contents, fallback=handlers))
        return function

    @overload
    def respond(
        self, calls: Calls, *, only: Only = None, on_error: OnError | None = None
    ) -> Parts: ...

    @overload
    def respond(
        self, calls: Steps, *, only: Only = None, on_error: OnError | None = None
    ) -> ResultSteps: ...

    def respond(
        self, calls: Calls | Steps, *, only: Only = None, on_error: OnError | None = None
    ) -> list[Any]:
        """Validate and run a turn's calls, in order, and return one result for each.

        Wrong arguments, an unknown tool and a `ToolError` give an error result.

        Args:
            calls: A response's `function_calls`, which get parts. Or an interaction's steps of the
                type `function_call`, or all the events of its stream, which get `function_result`
                steps.
            only: The tools that may run, as names or as `select` gave them. Any other is unknown.
                A guarded client's own toolbox needs none, to refuse what a request did not offer,
                unless a client's tool search may have found it in another worker.
            on_error: Turns any other exception into text for the model. Without it, that is raised,
                with the responses of the calls that did finish as its `finished_responses`.
        """
        dispatch = Dispatch(calls, self._contents, only)
        dispatch.refuse_async_handlers()
        return run_in_order(dispatch.jobs(), on_error)

    @overload
    async def arespond(
        self, calls: Calls, *, only: Only = None, on_error: OnError | None = None
    ) -> Parts: ...

    @overload
    async def arespond(
        self, calls: Steps, *, only: Only = None, on_error: OnError | None = None
    ) -> ResultSteps: ...

    async def arespond(
        self, calls: Calls | Steps, *, only: Only = None, on_error: OnError | None = None
    ) -> list[Any]:
        """Like `respond`, but the calls run concurrently, and plain handlers in threads."""
        return await run_together(Dispatch(calls, self._contents, only).jobs, on_error)

    def _to_lint(self) -> tuple[ToolSet, Policy]:
        """What `lint` and `assert_clean` check for a toolbox."""
        checked = (tool.checked for tool in self._contents.tools if tool.checked)
        return ToolSet([tool.declaration for tool in checked], is_measured=True), self._policy

    def _names_seen(self, server: Source) -> set[str]:
        """Every name that a server has had. A session with no tools left is forgotten."""
        in_use = {server, *(tool.source for tool in self._contents.tools)}
        for source in list(self._mcp_names):
            if source not in in_use and not isinstance(source.name, str):
                self._mcp_names.pop(source, None)
        return self._mcp_names.setdefault(server, set())

    def _refuse(self, findings: Sequence[Finding]) -> None:
        """Raise the errors. An observer logs instead those that a policy could turn off."""
        if self._observes:
            raise_errors(each for each in findings if not RULES[each.rule].can_be_ignored)
            for finding in findings:
                log_finding(finding)
        else:
            raise_errors(findings, self._policy)

    def _change(
        self, change: Callable[[ToolboxState], ToolboxState]
    ) -> tuple[ToolboxState, ToolboxState]:
        """Replace the state. `change` runs outside the lock, and again if another came first."""
        while True:
            before = self._contents
            after = change(before)
            with STATE_LOCK:
                if self._contents is before:
                    self._contents = after
                    return before, after

    def _put(
        self,
        tools: ToolSet,
        source: Callable[[Origin | None], Source],
        replaces: Callable[[Source], bool],
        handlers: Mapping[str, Handler] | None = None,
        skip_invalid: bool = False,
    ) -> list[Finding]:
        """Add tools, and give the errors of those that were left out."""
        arguments = tools, self._policy, source, handlers or {}
        if skip_invalid:
            added, warnings, invalid = register_valid(*arguments)
        else:
            (added, warnings), invalid = register(*arguments, self._refuse), []
        clashes: list[Finding] = []

        def change(contents: ToolboxState) -> ToolboxState:
            staying = [tool for tool in contents.tools if not replaces(tool.source)]
            fitting, clashes[:] = without_clashes(staying, added, self._policy)
            if handlers:
                hint = f"give one of them a `prefix`; or, {_NAME_THE_SERVER}"
                clashes[:] = [replace(finding, hint=hint) for finding in clashes]
            if not skip_invalid:
                self._refuse(clashes)
            return contents.with_tools(fitting if skip_invalid else added, replaces)

        log_changes(*self._change(change))
        for finding in warnings:
            log_finding(finding)
        return invalid + clashes if skip_invalid else []

    def _hand_out(self, tools: Sequence[RegisteredTool]) -> list[types.Tool]:
        functions = [tool for tool in tools if tool.checked]
        self._refuse(too_many(len(functions), self._policy))
        declarations = [tool.sdk_object() for tool in functions]
        builtins = [tool.sdk_object() for tool in tools if not tool.checked]
        return (
            [types.Tool(function_declarations=declarations), *builtins] if functions else builtins
        )


def _absolute(path: str | os.PathLike[str]) -> Path:
    # Links are not resolved: a mounted config is updated by pointing its link elsewhere.
    return Path(os.path.abspath(path))  # noqa: PTH100
