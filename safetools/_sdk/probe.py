"""Fails closed: tries, once a process and with no network, that the SDK still sends via the guard.

Each trial sends a tool with a refused name to a transport that reaches nothing. If the guard sees
the request, it raises before the transport does.
"""

import contextlib
import functools
import ssl
import sys
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, NoReturn

from google import genai
from google.genai import client as sdk

from safetools._errors import SchemaNameError, UnsupportedSDKError
from safetools._policy import Policy
from safetools._sdk.api_client import GuardedApiClient
from safetools._sdk.base import WiredClient
from safetools._wire.guard import Guard

_KNOWN_TO_WORK = "google-genai 2.34 and 3.12"
_SEAM = (
    *("request", "request_streamed", "async_request", "async_request_streamed", "_http_options"),
    *("_httpx_client", "_async_httpx_client", "_websocket_ssl_ctx"),
)
_DECLARATION = {"name": "probe", "parameters": {"type": "object", "properties": {"in": {}}}}
_GENERATE: dict[str, Any] = {
    "model": "probe",
    "contents": "probe",
    "config": {
        "tools": [{"function_declarations": [_DECLARATION]}],
        "automatic_function_calling": {"disable": True},
    },
}
_INTERACT = {"model": "probe", "input": "probe", "tools": [{"type": "function", **_DECLARATION}]}


class _Nowhere:
    """A transport for either HTTP library, sync or async."""

    def handle_request(self, request: Any) -> NoReturn:
        raise RuntimeError("a request went past the guard")

    async def handle_async_request(self, request: Any) -> NoReturn:
        self.handle_request(request)

    def close(self) -> None:
        pass

    async def aclose(self) -> None:
        pass


class _SeenByGuard(Exception):
    pass


class _SocketOptions(dict[str, Any]):
    """Only the guard looks into the options, for a `create_connection` of the user's own."""

    def get(self, key: str, default: Any = None) -> NoReturn:
        raise _SeenByGuard


def check_sdk() -> None:
    _check_rest_and_websocket()
    # Importing the generated resources takes about a second, which most services need not spend.
    if "google.genai._gaos.google_genai" in sys.modules:
        check_http_exit()


@functools.cache
def _check_rest_and_websocket() -> None:
    with _client() as client:
        api_client: Any = client._api_client
        if type(api_client) is not GuardedApiClient:
            raise RuntimeError("Client.__init__ no longer calls _get_api_client")
        for name in _SEAM:
            getattr(api_client.__wrapped__, name)
        api_client._websocket_ssl_ctx = _SocketOptions()

        async def stream() -> None:
            await anext(await client.aio.models.generate_content_stream(**_GENERATE), None)

        _try(lambda: client.models.generate_content(**_GENERATE))
        _try(lambda: list(client.models.generate_content_stream(**_GENERATE)))
        _try(lambda: _run(client.aio.models.generate_content(**_GENERATE)))
        _try(lambda: _run(stream()))
        _try(lambda: _run(client.aio.live.connect(model="probe").__aenter__()))


@functools.cache
def check_http_exit() -> None:
    with _client() as client:
        _try(lambda: client.interactions.create(**_INTERACT))  # type: ignore[call-overload]
        _try(lambda: _run(client.aio.interactions.create(**_INTERACT)))  # type: ignore[call-overload]


@contextlib.contextmanager
def _client() -> Iterator[WiredClient]:
    no_trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # spares loading the certificates
    transport = {"transport": _Nowhere(), "verify": no_trust}
    arguments = {
        "vertexai": False,
        "api_key": "probe",
        "debug_config": sdk.DebugConfig(client_mode=None),
        "http_options": {
            "base_url": "https:///",  # with no host, not even a websocket could be opened
            "client_args": transport,
            "async_client_args": {**transport, "ssl": no_trust},
            "retry_options": {"attempts": 1},
        },
    }
    try:
        with WiredClient(Guard(Policy()), None, arguments) as client:
            yield client  # type: ignore[misc]
            _run(client.aio.aclose())
    except Exception as error:
        raise UnsupportedSDKError(
            f"the guard cannot see what google-genai {genai.__version__} sends ({error}); "
            f"{_KNOWN_TO_WORK} are known to work"
        ) from error


def _try(send: Callable[[], object]) -> None:
    """A call that simply returns has been replaced by a test's mock, and sends nothing."""
    with contextlib.suppress(SchemaNameError, _SeenByGuard):
        send()


def _run(coroutine: Coroutine[Any, Any, Any]) -> None:
    """Run a coroutine that has nothing to wait for, whether or not an event loop is running."""
    with contextlib.closing(coroutine), contextlib.suppress(StopIteration):
        coroutine.send(None)
