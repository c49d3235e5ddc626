"""The probe: an experiment, with no network, on whether the SDK still sends through the guard.

On a round trip in memory, `in` must go out as `in_` and come back as `in`. If it does not, the
same trip with a plain client tells whether the guard or the probe is at fault. Tracers and mocks
must not notice, so a trip calls the SDK's functions beneath their wrappers, and is put off while a
mock hides one.
"""

import asyncio
import contextlib
import importlib
import json
import re
import ssl
import sys
import types
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, NamedTuple

from google.genai import version

from safetools._base.errors import UnsupportedSDKError
from safetools._base.log import first_time, log
from safetools._base.policy import Policy
from safetools._client.sdk.hooks import HOOKS, BaseApiClient, Client, Exit, Use
from safetools._client.sdk.own_code import KNOWN_TO_WORK, sdks_own
from safetools._client.sdk.patches import standing_in
from safetools._client.sdk.proxy import ProxiedClient, own_api_client
from safetools._guard.guard import Guard

_REQUIRED = Use.METHOD, Use.ATTRIBUTE, Use.CALLER, Use.NEEDED
_KEY = re.compile(r"""["'](in_?)\\?["']""")
_TOOL = {
    "name": "probe",
    "parameters": {"type": "object", "properties": {"in": {"type": "string"}}},
}
_CONFIG = {"tools": [{"function_declarations": [_TOOL]}]}
_GENERATE = {"contents": "probe", "config": _CONFIG}
_INTERACT = {"input": "probe", "tools": [{"type": "function", **_TOOL}]}


class _Trip(NamedTuple):
    """One call of a client's resource, such as `aio.models`."""

    exit: Exit
    resource: str
    method: str
    arguments: dict[str, Any]


_TRIPS = [
    *(
        _Trip(exit, api + resource, method, arguments)
        for api in ("", "aio.")
        for exit, resource, method, arguments in (
            (Exit.REST, "models", "_generate_content", _GENERATE),
            (Exit.REST, "models", "_generate_content_stream", _GENERATE),
            (Exit.HTTP, "interactions", "create", _INTERACT),
            (Exit.HTTP, "interactions", "create", {**_INTERACT, "stream": True}),
        )
    ),
    _Trip(Exit.WEBSOCKET, "aio.live", "connect", {"config": _CONFIG}),
]
_faults: dict[tuple[Exit, str], str | None] = {}  # of the exits that have been probed


class _Mocked(Exception):
    """A mock stands where the probe would have to go."""


def require(exit: Exit, way: str = "proxy") -> None:
    """Raise `UnsupportedSDKError` unless the guard sees what goes through `exit`."""
    # A patch hooks the names that the proxy does, except for this exit.
    way = way if exit is Exit.HTTP else "proxy"
    if (exit, way) not in _faults:
        with contextlib.suppress(_Mocked):
            _faults[exit, way] = _missing_name(exit, way) or _fault(exit, way)
    if fault := _faults.get((exit, way)):
        raise UnsupportedSDKError(
            f"the guard cannot see what google-genai {version.__version__} sends and receives "
            f"for {exit.value} ({fault}); {KNOWN_TO_WORK}"
        )


def _missing_name(exit: Exit, way: str) -> str | None:
    for hook in HOOKS:
        if hook.exit is exit and way in hook.way and hook.use in _REQUIRED:
            owner = hook.owner
            if owner is None or not (hook.use is Use.ATTRIBUTE or hasattr(owner, hook.name)):
                return f"it has no {hook.place}"
    return None


def _fault(exit: Exit, way: str) -> str | None:
    trips = [trip for trip in _TRIPS if trip.exit is exit]
    guarded = _keys_seen(trips, Guard(Policy(auto_rename=True), mode="trial"), way)
    for trip, seen in zip(trips, guarded, strict=True):
        if seen == "sent in_, and gave in":
            continue
        name = f"{trip.resource}.{trip.method}"
        (control,) = _keys_seen([trip], None, "patch")
        if control == "sent in, and gave in" or (seen.startswith("sent") and seen != control):
            return f"for a property named in, {name} {seen}"
        if first_time("probe_failed"):
            log("warning", "safetools.probe_failed", trip=name, cause=control)
    return None


def _keys_seen(trips: list[_Trip], guard: Guard | None, way: str) -> list[str]:
    """For each trip, the keys that the server and the caller got, or what was raised."""
    parts = vars(sys.modules[Client.__module__])
    if any(hasattr(part, "mock_calls") for name, part in parts.items() if name != "Client"):
        raise _Mocked
    seen, client, server = [], None, _EchoServer()
    with standing_in(guard if way == "patch" else None):
        for trip in trips:
            try:
                client = client or _client(server, guard if way == "proxy" else None)
                answers = _make(trip, client)
                keys = _KEY.findall(str([each.model_dump() for each in answers]))
                seen.append(f"sent {server.key}, and gave {' '.join(sorted({*keys})) or 'no key'}")
            except _Mocked:
                raise
            except Exception as error:
                seen.append(f"raised {type(error).__name__}: {error}")
    return seen


def _client(server: "_EchoServer", guard: Guard | None) -> Client:
    no_trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # spares loading the certificates
    options = {
        "base_url": "https://127.0.0.1:0",  # never connected to, and nothing can listen there
        "client_args": {"verify": no_trust},
        "async_client_args": {"ssl": no_trust, "create_connection": lambda: _Socket(server)},
        "retry_options": {"attempts": 1},
        **server.http_clients(),
    }
    settings = sys.modules[Client.__module__].DebugConfig(client_mode=None)
    arguments = {"vertexai": False, "api_key": "probe", "debug_config": settings}
    client = ProxiedClient(guard, None, {**arguments, "http_options": options})
    senders = (name for name in vars(BaseApiClient) if "request" in name)
    untraced = {name: _untraced(BaseApiClient, name) for name in senders}
    own_api_client(client).__class__ = type("Untraced", (BaseApiClient,), untraced)
    return client


def _untraced(owner: type, name: str) -> Any:
    """The lowest definition of a method, since one that overrides it would call its wrappers."""
    *_, member = (vars(each)[name] for each in owner.__mro__ if name in vars(each))
    if isinstance(member, staticmethod | classmethod | property):
        return member
    if function := sdks_own(member):
        return function
    raise _Mocked


def _make(trip: _Trip, client: Client) -> list[Any]:
    """The answers of one trip."""
    resource: Any = client
    for name in trip.resource.split("."):
        resource = getattr(resource, name)
    function = _untraced(type(resource), trip.method)
    if trip.exit is Exit.WEBSOCKET:
        function = _first_message(function)
    result = function(resource, model="probe", **trip.arguments)
    if isinstance(result, Coroutine):
        result = _run(result)
    if isinstance(result, AsyncIterator):
        return list(_run(_collect(result)))
    return list(result) if isinstance(result, Iterator) else [result]


def _first_message(connect: Any) -> Any:
    """A function that runs a copy of `AsyncLive.connect` on a `_Socket`, and reads once."""
    names = {**connect.__globals__, "ws_connect": _Socket.connect}
    copy = types.FunctionType(connect.__code__, names, closure=connect.__closure__)
    copy.__kwdefaults__ = connect.__kwdefaults__

    async def first_message(*args: Any, **kwargs: Any) -> Any:
        async with contextlib.asynccontextmanager(copy)(*args, **kwargs) as session:
            return await _untraced(type(session), "_receive")(session)

    return first_message


async def _collect(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


def _run(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Run a coroutine that has nothing to wait for, whether or not an event loop is running."""
    running = asyncio._get_running_loop()
    asyncio._set_running_loop(_Loop())  # type: ignore[abstract]
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    finally:
        coroutine.close()
        asyncio._set_running_loop(running)
    raise RuntimeError("the SDK waited for something")


class _Loop(asyncio.AbstractEventLoop):
    """An event loop that can open nothing, and does at once what is meant for a thread."""

    async def run_in_executor(self, executor: Any, work: Any, *args: Any) -> Any:  # type: ignore[override]
        return work(*args)


class _EchoServer:
    """A server in memory, whose model calls the tool with the key that it was sent."""

    key = "nothing"

    def call(self, request: str) -> dict[str, Any]:
        self.key = _KEY.findall(request)[0]
        return {"name": "probe", "args": {self.key: "probe"}}

    def http_clients(self) -> dict[str, Any]:
        """Clients with a `send` of their own, which httpx would log and tracers would record."""
        httpx = importlib.import_module(
            "httpx" if version.__version__.startswith(("1.", "2.")) else "httpx2"
        )

        def send(request: Any, **options: Any) -> Any:
            url, body = str(request.url), request.content.decode()
            answers = self._answers(url, body)
            if "alt=sse" not in url and not json.loads(body).get("stream"):
                return httpx.Response(200, json=answers[0], request=request)
            text = "".join(f"data: {json.dumps(each)}\n\n" for each in answers)
            headers = {"content-type": "text/event-stream"}
            return httpx.Response(200, headers=headers, text=text, request=request)

        async def send_async(request: Any, **options: Any) -> Any:
            return send(request, **options)

        offline = {"transport": httpx.MockTransport(send), "trust_env": False}
        client, async_client = httpx.Client(**offline), httpx.AsyncClient(**offline)
        client.send, async_client.send = send, send_async
        return {"httpx_client": client, "httpx_async_client": async_client}

    def _answers(self, url: str, request: str) -> list[dict[str, Any]]:
        call = self.call(request)
        if "interactions" not in url:
            content = {"parts": [{"functionCall": call}]}
            return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]
        step = {"type": "function_call", "id": "1", "name": "probe", "arguments": call["args"]}
        if json.loads(request).get("stream"):
            return [{"event_type": "step.start", "index": 0, "step": step}]
        return [{"id": "probe", "status": "requires_action", "steps": [step]}]


class _Socket:
    """A websocket to a `_EchoServer`."""

    request = None

    def __init__(self, server: _EchoServer) -> None:
        self._server = server

    @staticmethod
    def connect(uri: str, *, create_connection: Any, **options: Any) -> Any:
        return contextlib.nullcontext(create_connection())

    async def send(self, frame: str) -> None:
        self._frames = [{"toolCall": {"functionCalls": [self._server.call(frame)]}}, {}]

    async def recv(self, **options: Any) -> bytes:
        return json.dumps(self._frames.pop()).encode()
