"""The tools of a running MCP server, for `--mcp`. It works with `mcp` 1.x and 2.x."""

import asyncio
import contextlib
import logging
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO, Any

from safetools._base.fields import Json
from safetools._base.findings import Origin
from safetools._cli.options import TOKEN_VARIABLE, McpServer, origin_of
from safetools._files.documents import Unreadable
from safetools._files.loading import file_error
from safetools._tools import mcp_listing
from safetools._tools.declaration import ToolSet
from safetools._tools.shapes import read_tools
from safetools._tools.size import MAX_BYTES

_SCRIPT_OR_PACKAGE = re.compile(r"@[\w.-]+/[\w.@-]+|[\w./\\:-]+\.(?:py|m?js|ts)")
_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
_LONGEST_CAUSE = 300
_SECONDS_TO_CLOSE = 4


def server_name(address: str) -> str:
    """A short label. The arguments of a command, and the path of a URL, may hold a key."""
    try:
        program, *arguments = _words(address)
    except ValueError:
        program, arguments = "--mcp", []
    scripts = list(filter(_SCRIPT_OR_PACKAGE.fullmatch, arguments))
    program = program.partition("=")[0]
    # What is not a file may be a URL that lacks its scheme.
    name = (
        Path(program).name if shutil.which(program) else re.split("[/?]", program.lstrip("./"))[0]
    )
    return origin_of(address) or " ".join([name, *scripts[:1]])


def _words(command_line: str) -> list[str]:
    # On Windows a backslash belongs to a path, and escapes nothing.
    is_windows = sys.platform == "win32"
    return shlex.split(command_line.replace("\\", "\\\\") if is_windows else command_line)


def read_server(server: McpServer) -> ToolSet:
    """The tools that a command line or a URL offers to a model. Raises `ToolFileError`."""
    name = server_name(server.address)
    try:
        import mcp  # noqa: F401
    except ImportError:
        fault = Unreadable(
            "--mcp needs the `mcp` package", "install safetools with its `mcp` extra"
        )
        raise file_error(name, fault) from None
    causes: list[str] = []
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        logging.disable()  # `mcp` logs each bad line with a traceback, and may log the URL
        try:
            listed = asyncio.run(_list_tools(server, log, causes))
        except Exception as error:
            log.seek(0)
            causes += [_cause(error, server), log.read().strip()]
            cause = _without_secrets("; ".join(dict.fromkeys(filter(None, causes))), server)
            fault = Unreadable(f"the MCP server did not list its tools: {cause}", _hint(server))
            raise file_error(name, fault) from None
        finally:
            logging.disable(logging.NOTSET)
    if not (offered := mcp_listing.for_the_model(listed)):
        raise file_error(name, Unreadable("the MCP server has no tools for a model"))
    return read_tools(list(map(mcp_listing.declaration, offered)), Origin(name)).served()


async def _list_tools(server: McpServer, log: IO[str], causes: list[str]) -> list[Json]:
    import anyio
    import mcp

    address, seconds = server.address.strip(), server.seconds
    transport = _over_http(address, causes) if origin_of(address) else _over_stdio(server, log)
    if hasattr(mcp, "Client"):
        with anyio.fail_after(seconds):
            async with mcp.Client(transport) as client:
                return await mcp_listing.list_tools(client)
    # Cancelled from outside, `mcp` 1.x kills the supervisor before that has ended the server.
    with anyio.fail_after(seconds + _SECONDS_TO_CLOSE):
        async with transport as streams, mcp.ClientSession(*streams[:2]) as session:
            with anyio.fail_after(seconds):
                await session.initialize()
                return await mcp_listing.list_tools(session)


def _over_stdio(server: McpServer, log: Any) -> Any:
    import mcp

    if not (words := _words(server.address)):
        raise ValueError("the command is empty")
    variables = {name: os.environ[name] for name in server.variables}  # `mcp` adds its own few
    words[0] = shutil.which(words[0]) or words[0]  # on Windows, `npx` is `npx.cmd`
    supervised = ["-I", "-S", _SUPERVISOR, *words]
    parameters = mcp.StdioServerParameters(command=sys.executable, args=supervised, env=variables)
    return mcp.stdio_client(parameters, log)


@contextlib.asynccontextmanager
async def _over_http(url: str, causes: list[str]) -> AsyncIterator[Any]:
    from mcp.client import streamable_http

    transports: Any = streamable_http
    if not re.fullmatch("[ -~]*", token := _token()):
        raise ValueError(f"{TOKEN_VARIABLE} has a character that no header can hold")
    http = transports.create_mcp_http_client({"Authorization": f"Bearer {token}"} if token else {})
    http.event_hooks["response"].append(_ResponseWatcher(causes).response)
    if hasattr(transports, "streamable_http_client"):
        async with http, transports.streamable_http_client(url, http_client=http) as streams:
            yield streams
    else:
        connect = transports.streamablehttp_client(url, httpx_client_factory=lambda **_: http)
        async with connect as streams:
            yield streams


class _ResponseWatcher:
    """Notes the HTTP errors that `mcp` would hide, and ends answers that are too long."""

    def __init__(self, causes: list[str]) -> None:
        self._causes = causes
        self._size = 0

    async def response(self, response: Any) -> None:
        if response.status_code >= 300 and response.request.method == "POST":
            self._causes[:] = [f"it answered HTTP {response.status_code}"]
        chunks = response.aiter_bytes

        async def limited(*arguments: Any) -> AsyncIterator[bytes]:
            async for chunk in chunks(*arguments):
                self._size += len(chunk)
                if self._size > MAX_BYTES:
                    self._causes[:] = [f"it sent over {MAX_BYTES // 10**6} MB"]
                    raise ValueError(self._causes[0])
                yield chunk

        response.aiter_bytes = limited


def _cause(error: BaseException, server: McpServer) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"it took over {server.seconds:g} seconds"
    return (
        " ".join(_without_secrets(str(error), server).split())[:_LONGEST_CAUSE]
        or type(error).__name__
    )


def _hint(server: McpServer) -> str:
    if origin_of(server.address):
        return f"give its Streamable HTTP address, and any bearer token in {TOKEN_VARIABLE}"
    return (
        "give a command that serves MCP on standard input; it may need --mcp-env or --mcp-timeout"
    )


def _token() -> str:
    return os.environ.get(TOKEN_VARIABLE, "").strip()


def _without_secrets(text: str, server: McpServer) -> str:
    """What a server has said, less whatever it was given that may be a key."""
    text = re.sub(r"(?i)https?://\S+", lambda url: str(origin_of(url[0])), text)
    label = server_name(server.address)
    given = [word for word in re.split(r"""[\s='"/?&]+""", server.address) if word not in label]
    secrets = [_token(), *(os.environ[name] for name in server.variables)]
    secrets += (word for word in given if not word.startswith("-"))
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", "***", text)
    return text
