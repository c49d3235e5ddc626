"""The hook on the HTTP clients that interactions, agents and triggers are sent through."""

import contextlib
import functools
import json
from typing import Any
from urllib.parse import quote

import wrapt

from safetools._client.sdk.errands import in_time, in_time_async
from safetools._client.sdk.event_stream import EventReader, EventStream, as_bytes
from safetools._client.sdk.relay import relay, relay_async
from safetools._guard.exchange import Exchange
from safetools._guard.flow import (
    Deadline,
    Errand,
    Flow,
    Received,
    run_flow,
    run_flow_async,
)
from safetools._guard.guard import Guard
from safetools._guard.routes import begin

# These describe bytes that are about to be replaced.
_STALE_HEADERS = ("content-length", "content-encoding", "transfer-encoding")


class _Guarded(wrapt.BaseObjectProxy):  # type: ignore[type-arg]
    """A proxy of an HTTP client."""

    def __init__(self, wrapped: Any, guard: Guard, owners: object = None) -> None:
        super().__init__(wrapped)
        self._self_owners = owners  # kept alive, since they close the client when collected
        self._self_guard = guard

    def __copy__(self) -> Any:
        return type(self)(self.__wrapped__, self._self_guard, self._self_owners)

    def build_request(self, *args: Any, **kwargs: Any) -> Any:
        # A refusal here is outside the SDK's retry loop. The request is translated only in `send`,
        # since the SDK's hooks may still change it.
        request = self.__wrapped__.build_request(*args, **kwargs)
        _HttpCall(self, request, {})
        return request


class _HttpCall:
    """One request of the SDK: its exchange, and the means to send that exchange's requests."""

    def __init__(self, client: _Guarded, request: Any, options: dict[str, Any]) -> None:
        self._send = functools.partial(client.__wrapped__.send, **options)
        self._request, path = request, request.url.raw_path.decode("ascii")
        self._body = {} if "/upload/" in path else _json_body(request)
        self._timeouts = request.extensions.get("timeout") or {}
        deadline = Deadline(self._timeouts.get("read"))
        self.exchange = begin(client._self_guard, path, self._body, deadline)

    def send(self) -> Any:
        body = self.exchange.body
        return self._send(self._request if body is self._body else self._like(Errand(body, None)))

    def _like(self, errand: Errand) -> Any:
        """A request like the SDK's, for an errand."""
        request, extensions = self._request, dict(self._request.extensions)
        if left := errand.timeout:
            extensions["timeout"] = {k: min(v or left, left) for k, v in self._timeouts.items()}
        parts = {"headers": _fresh(request.headers), "extensions": extensions}
        if errand.deletes:
            url = request.url.copy_with(path=f"{request.url.path}/{quote(errand.deletes, safe='')}")
            return type(request)("DELETE", url.copy_remove_param("alt"), **parts)
        return type(request)(request.method, request.url, content=json.dumps(errand.body), **parts)

    def run(self, errand: Errand) -> Received:
        return in_time(self._read, errand)

    async def run_async(self, errand: Errand) -> Received:
        return await in_time_async(self._read_async, errand)

    def _read(self, errand: Errand) -> Received:
        reader, deadline = EventReader(), Deadline(errand.timeout)
        with contextlib.closing(self._send(self._like(errand))) as response:
            if not _is_event_stream(response):
                return _whole(response, response.read())
            with contextlib.suppress(Exception):  # its id is needed even so, to delete it
                for piece in response.iter_bytes():
                    if reader.keep(deadline.in_time(piece)):
                        break
                return Received(reader.events(), response, is_stream=True)
        return Received(reader.events(), None, is_stream=True)

    async def _read_async(self, errand: Errand) -> Received:
        reader = EventReader()
        async with contextlib.aclosing(await self._send(self._like(errand))) as response:
            if not _is_event_stream(response):
                return _whole(response, await response.aread())
            with contextlib.suppress(Exception):
                async for piece in response.aiter_bytes():
                    if reader.keep(piece):
                        break
                return Received(reader.events(), response, is_stream=True)
        return Received(reader.events(), None, is_stream=True)

    def reader(self, relay: Any, first: Any, run: Any) -> Any:
        """What stands in for `first`, the method that every reading of a response goes through."""
        return lambda chunk_size=None: relay(
            self.exchange.inside(EventStream), first(), run, lambda retry: None
        )


class _GuardedHttpClient(_Guarded):
    """The sync HTTP client, with the guard on `send`."""

    def send(self, request: Any, **options: Any) -> Any:
        call = _HttpCall(self, request, options)
        response = call.send()
        if not call.exchange.reads_answers:
            return response
        if _is_event_stream(response):
            response.iter_bytes = call.reader(relay, response.iter_bytes, call.run)
            return response
        with contextlib.closing(response):
            response.read()
        return run_flow(_restored(call.exchange, response), call.run)

    def close(self) -> None:  # the SDK checks for it on the class
        self.__wrapped__.close()


class _GuardedAsyncHttpClient(_Guarded):
    """The async HTTP client, with the guard on `send`."""

    async def send(self, request: Any, **options: Any) -> Any:
        call = _HttpCall(self, request, options)
        response = await call.send()
        if not call.exchange.reads_answers:
            return response
        if _is_event_stream(response):
            response.aiter_bytes = call.reader(relay_async, response.aiter_bytes, call.run_async)
            return response
        async with contextlib.aclosing(response):
            await response.aread()
        return await run_flow_async(_restored(call.exchange, response), call.run_async)

    async def aclose(self) -> None:
        await self.__wrapped__.aclose()


def _guarded(proxy: type, client: Any, guard: Guard) -> Any:
    """`client` in a proxy, unless it has one already."""
    return client if client is None or bare(client) is not client else proxy(client, guard)


guarded = functools.partial(_guarded, _GuardedHttpClient)
guarded_async = functools.partial(_guarded, _GuardedAsyncHttpClient)


def bare(client: Any) -> Any:
    """The HTTP client itself, if this is a guard's proxy of one."""
    return client.__wrapped__ if issubclass(type(client), _Guarded) else client


def _json_body(request: Any) -> Any:
    try:
        return json.loads(request.content)
    except (ValueError, RuntimeError):  # no body, or an upload that is yet to be read
        return {}


def _fresh(headers: Any) -> Any:
    headers = headers.copy()
    for name in _STALE_HEADERS:
        headers.pop(name, None)
    return headers


def _whole(response: Any, content: bytes) -> Received:
    """The answer to an errand. An error is read too, since it may be a lost turn."""
    status = None if response.is_success else response.status_code
    with contextlib.suppress(ValueError):
        return Received([json.loads(content)], response, status=status)
    return Received([], status=status)


def _is_event_stream(response: Any) -> bool:
    kind = response.headers.get("content-type", "").lower()
    return response.is_success and "text/event-stream" in kind


def _restored(exchange: Exchange, response: Any) -> Flow[Any]:
    """A whole response in original names: this one, or that of a retry."""
    text, status = response.text, response.status_code
    final = (
        yield from exchange.restore(text)
        if response.is_success
        else exchange.rejected(text, status)
    )
    if final:
        content = b"".join(map(as_bytes, final.chunks)) if final.is_stream else None
        content = content or json.dumps(final.chunks[0]).encode()
        return _with_content(final.response or response, content)
    if status == 400 and (notes := list(exchange.notes(text))):
        raise _sdk_error(response, notes)  # they cannot be added to the one that the SDK would make
    return response


def _sdk_error(response: Any, notes: list[str]) -> BaseException:
    from google.genai._gaos.errors import GenAiDefaultError
    from google.genai._gaos.lib.compat_errors import wrap_sdk_error

    error = wrap_sdk_error(GenAiDefaultError("API error occurred", response, response.text))
    for note in notes:
        error.add_note(note)
    return error


def _with_content(response: Any, content: bytes) -> Any:
    replacement = type(response)(
        response.status_code,
        headers=_fresh(response.headers),
        request=response.request,
        extensions=response.extensions,
        history=response.history,
        content=content,
    )
    with contextlib.suppress(RuntimeError):  # a mock's response has none
        replacement.elapsed = response.elapsed
    return replacement
