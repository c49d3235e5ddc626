"""The proxy of `BaseApiClient`, which every resource of the SDK sends through.

Chats, automatic function calling and MCP sit above it, and so see original names for free.
"""

import contextlib
import operator
from collections.abc import AsyncIterator, Iterator
from typing import Any

import wrapt
from google.genai import _common, types

from safetools._errors import SafetoolsError, UnsupportedSDKError
from safetools._sdk.http_client import GuardedAsyncHttpClient, GuardedHttpClient
from safetools._sdk.websocket import guarded_connect_options
from safetools._wire.exchange import Exchange
from safetools._wire.guard import Guard
from safetools._wire.routes import begin


def _forwarded(name: str) -> property:
    """What the proxy does with any attribute, but without first raising an `AttributeError`."""
    return property(
        operator.attrgetter(f"__wrapped__.{name}"),
        lambda proxy, value: setattr(proxy.__wrapped__, name, value),
        lambda proxy: delattr(proxy.__wrapped__, name),
    )


class GuardedApiClient(wrapt.BaseObjectProxy):  # type: ignore[type-arg]
    """`owner` is kept alive: it closes the connections when it is collected."""

    # The SDK reads these for every chunk of a stream.
    vertexai = _forwarded("vertexai")
    _verify_response = _forwarded("_verify_response")

    def __init__(self, wrapped: Any, guard: Guard, owner: object = None) -> None:
        super().__init__(wrapped)
        self._self_guard = guard
        self._self_owner = owner
        self._self_http_clients: dict[type, Any] = {}

    def __copy__(self) -> "GuardedApiClient":
        return GuardedApiClient(self.__wrapped__, self._self_guard, self._self_owner)

    # REST

    def request(
        self, http_method: str, path: str, request_dict: Any, http_options: Any = None
    ) -> Any:
        exchange, options = self._begin(path, request_dict, http_options)
        with exchange:
            response = self.__wrapped__.request(http_method, path, exchange.body, options)
        return _restored(exchange, response)

    async def async_request(
        self, http_method: str, path: str, request_dict: Any, http_options: Any = None
    ) -> Any:
        exchange, options = self._begin(path, request_dict, http_options)
        with exchange:
            response = await self.__wrapped__.async_request(
                http_method, path, exchange.body, options
            )
        return _restored(exchange, response)

    def request_streamed(
        self, http_method: str, path: str, request_dict: Any, http_options: Any = None
    ) -> Iterator[Any]:
        exchange, options = self._begin(path, request_dict, http_options)
        chunks = self.__wrapped__.request_streamed(http_method, path, exchange.body, options)
        with exchange, contextlib.closing(chunks):
            for chunk in chunks:
                try:
                    yield _restored(exchange, chunk)
                except SafetoolsError as error:
                    if last := exchange.last_chunk(error):
                        yield chunk.model_copy(update={"body": last})
                    raise

    async def async_request_streamed(
        self, http_method: str, path: str, request_dict: Any, http_options: Any = None
    ) -> AsyncIterator[Any]:
        exchange, options = self._begin(path, request_dict, http_options)
        with exchange:
            send = self.__wrapped__.async_request_streamed
            chunks = await send(http_method, path, exchange.body, options)

        async def restored() -> AsyncIterator[Any]:
            with exchange:
                async with contextlib.aclosing(chunks):
                    async for chunk in chunks:
                        try:
                            yield _restored(exchange, chunk)
                        except SafetoolsError as error:
                            if last := exchange.last_chunk(error):
                                yield chunk.model_copy(update={"body": last})
                            raise

        return restored()

    def _begin(self, path: str, body: Any, options: Any) -> tuple[Exchange, Any]:
        """The SDK merges `extra_body` below this point, so it is merged here in its stead."""
        typed = types.HttpOptions.model_validate(options) if isinstance(options, dict) else options
        extra_body = typed.extra_body if typed else None
        if extra_body is None:
            extra_body = self.__wrapped__._http_options.extra_body
        if extra_body:
            body = {key: value for key, value in body.items() if not key.startswith("_")}
            _common.recursive_dict_update(body, extra_body)
            # The SDK drops keys that begin with `_` from a body, but not from `extra_body`.
            rest = {key: value for key, value in body.items() if key.startswith("_")}
            options = (typed or types.HttpOptions()).model_copy(update={"extra_body": rest})
        return begin(self._self_guard, path, body), options

    # The HTTP client, for interactions, agents and triggers

    @property
    def _httpx_client(self) -> Any:
        return self._guarded(self.__wrapped__._httpx_client, GuardedHttpClient)

    @_httpx_client.setter
    def _httpx_client(self, client: Any) -> None:
        self.__wrapped__._httpx_client = _bare(client)

    @property
    def _async_httpx_client(self) -> Any:
        return self._guarded(self.__wrapped__._async_httpx_client, GuardedAsyncHttpClient)

    @_async_httpx_client.setter
    def _async_httpx_client(self, client: Any) -> None:
        self.__wrapped__._async_httpx_client = _bare(client)

    def _guarded(self, client: Any, proxy: type) -> Any:
        if client is None:
            raise UnsupportedSDKError(
                "with mTLS, google-genai sends interactions, agents and triggers through an HTTP "
                "client of its own making, which the guard cannot see; pass your own in "
                "http_options.httpx_client and http_options.httpx_async_client"
            )
        # The same proxy each time: pydantic-ai compares them with `is`.
        known = self._self_http_clients.get(proxy)
        if known is None or known.__wrapped__ is not client:
            owners = self.__wrapped__, self._self_owner
            known = self._self_http_clients[proxy] = proxy(client, self._self_guard, owners)
        return known

    # Websockets, for Live and live interactions

    @property
    def _websocket_ssl_ctx(self) -> dict[str, Any]:
        return guarded_connect_options(self.__wrapped__._websocket_ssl_ctx, self._self_guard)

    @_websocket_ssl_ctx.setter
    def _websocket_ssl_ctx(self, options: dict[str, Any]) -> None:
        self.__wrapped__._websocket_ssl_ctx = options


def _bare(client: Any) -> Any:
    is_guarded = type(client) in (GuardedHttpClient, GuardedAsyncHttpClient)
    return client.__wrapped__ if is_guarded else client


def _restored(exchange: Exchange, response: Any) -> Any:
    if (text := response.body) and (restored := exchange.restore(text)) is not text:
        response.body = restored
    return response
