"""The hook on the HTTP clients that interactions, agents and triggers are sent through."""

import contextlib
import functools
import json
import re
from collections.abc import AsyncGenerator, Generator, Iterator
from typing import Any

import wrapt

from safetools._base.fields import Json
from safetools._client.sdk.relay import relay, relay_async
from safetools._guard.exchange import Exchange
from safetools._guard.guard import Guard
from safetools._guard.routes import begin
from safetools._guard.turns.attempts import RetryBudget

# These describe bytes that are about to be replaced.
_STALE_HEADERS = ("content-length", "content-encoding", "transfer-encoding")


_BLANK_LINE = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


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
        self._begin(request, {})
        return request

    def _begin(self, request: Any, options: dict[str, Any]) -> tuple[Exchange, Any]:
        """The exchange for a request, and a function that sends one attempt at it."""
        path = request.url.raw_path.decode("ascii")
        body = {} if "/upload/" in path else _json_body(request)
        timeouts = request.extensions.get("timeout") or {}
        # The SDK sends the same object again after an HTTP error, so all its tries share a budget.
        budget = vars(request).setdefault("safetools_budget", RetryBudget(timeouts.get("read")))
        exchange = begin(self._self_guard, path, body, budget)

        def attempt() -> Any:
            sent, extensions, left = request, request.extensions, budget.next_timeout()
            if left != budget.timeout:
                shorter = {step: min(limit or left, left) for step, limit in timeouts.items()}
                extensions = {**extensions, "timeout": shorter}
            if exchange.body is not body or extensions is not request.extensions:
                content = request.content if exchange.body is body else json.dumps(exchange.body)
                parts = {"headers": _fresh(request.headers), "extensions": extensions}
                sent = type(request)(request.method, request.url, content=content, **parts)
            return self.__wrapped__.send(sent, **options)

        return exchange, attempt


class _GuardedHttpClient(_Guarded):
    """The sync HTTP client, with the guard on `send`."""

    def send(self, request: Any, **options: Any) -> Any:
        exchange, transmit = self._begin(request, options)
        if not exchange.reads_answers:
            return transmit()
        result = None
        for _ in exchange.attempts():
            with exchange.falling_back():
                if _is_event_stream(response := transmit()):
                    chunks = functools.partial(_chunks, exchange, response.iter_bytes, transmit)
                    # The SDK, and every way to read a response, gets its bytes from this method.
                    response.iter_bytes = _reader(relay, exchange, chunks)
                    return response
                with contextlib.closing(response):
                    response.read()
                result = _restored(exchange, response) or result
        return result

    def close(self) -> None:  # the SDK checks for it on the class
        self.__wrapped__.close()


class _GuardedAsyncHttpClient(_Guarded):
    """The async HTTP client, with the guard on `send`."""

    async def send(self, request: Any, **options: Any) -> Any:
        exchange, transmit = self._begin(request, options)
        if not exchange.reads_answers:
            return await transmit()
        result = None
        for _ in exchange.attempts():
            with exchange.falling_back():
                if _is_event_stream(response := await transmit()):
                    first = response.aiter_bytes
                    chunks = functools.partial(_chunks_async, exchange, first, transmit)
                    response.aiter_bytes = _reader(relay_async, exchange, chunks)
                    return response
                async with contextlib.aclosing(response):
                    await response.aread()
                result = _restored(exchange, response) or result
        return result

    async def aclose(self) -> None:
        await self.__wrapped__.aclose()


def _guarded(proxy: type, client: Any, guard: Guard) -> Any:
    """`client` in a proxy, unless it has one already."""
    return client if client is None or bare(client) is not client else proxy(client, guard)


guarded = functools.partial(_guarded, _GuardedHttpClient)
guarded_async = functools.partial(_guarded, _GuardedAsyncHttpClient)


def _reader(relay: Any, exchange: Exchange, chunks: Any) -> Any:
    return lambda chunk_size=None: relay(exchange.inside(EventStream), chunks)


def _chunks(
    exchange: Exchange, first: Any, transmit: Any, is_retry: bool
) -> Generator[bytes, None, None]:
    if not is_retry:
        yield from first()
        return
    with contextlib.closing(transmit()) as response:
        if _is_event_stream(response):
            yield from response.iter_bytes()
        else:
            response.read()
            _refuse_retry(exchange, response)


async def _chunks_async(
    exchange: Exchange, first: Any, transmit: Any, is_retry: bool
) -> AsyncGenerator[bytes, None]:
    if not is_retry:
        async for chunk in first():
            yield chunk
        return
    async with contextlib.aclosing(await transmit()) as response:
        if _is_event_stream(response):
            async for chunk in response.aiter_bytes():
                yield chunk
        else:
            await response.aread()
            _refuse_retry(exchange, response)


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


def _is_event_stream(response: Any) -> bool:
    kind = response.headers.get("content-type", "").lower()
    return response.is_success and "text/event-stream" in kind


def _restored(exchange: Exchange, response: Any) -> Any:
    """A whole response in original names, or `None` if an earlier one stands."""
    text = response.text
    if response.is_success:
        restored = exchange.restore(text)
        return response if restored is text else _with_content(response, restored.encode())
    exchange.rejected(text, response.status_code)
    if exchange.fall_back():
        return None
    notes = exchange.notes(text) if response.status_code == 400 and not exchange.is_retrying else ()
    if notes := list(notes):  # they cannot be added to the error that the SDK would raise later
        raise _sdk_error(response, notes)
    return response


def _refuse_retry(exchange: Exchange, response: Any) -> None:
    """Raise for a stream's retry that was not answered with a stream, unless another follows."""
    exchange.rejected(response.text, response.status_code)
    if not exchange.is_retrying:
        raise _sdk_error(response, [])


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


class _Event(dict[str, Any]):
    """An event, with the bytes that it came in."""

    block = b""


class EventStream(Exchange):
    """`inner`, for chunks that are bytes. An event that does not change goes on byte for byte."""

    def __init__(self, inner: Exchange) -> None:
        super().__init__(inner.guard, inner.body)
        self._inner = inner
        self._buffer = bytearray()

    def attempts(self) -> Iterator[bool]:
        return self._inner.attempts()

    def fall_back(self) -> bool:
        if is_given_up := self._inner.fall_back():
            self._buffer.clear()
        return is_given_up

    def restore_chunk(self, chunk: bytes) -> Iterator[bytes]:
        for block in self._split(chunk):
            yield from self._translate(block)

    def end_of_stream(self) -> Iterator[bytes]:
        if self._buffer:
            yield from self.restore_chunk(b"\n\n")
            self._buffer.clear()
        yield from map(_block, self._inner.end_of_stream())

    def before_error(self) -> Iterator[bytes]:
        return map(_block, self._inner.before_error())

    def close(self) -> None:
        self._inner.close()

    def _split(self, chunk: bytes) -> list[bytes]:
        """The whole events that `chunk` completes."""
        searched = max(len(self._buffer) - 3, 0)
        self._buffer += chunk
        blocks, start = [], 0
        for blank in _BLANK_LINE.finditer(bytes(self._buffer[searched:])):
            blocks.append(bytes(self._buffer[start : searched + blank.end()]))
            start = searched + blank.end()
        del self._buffer[:start]
        return blocks

    def _translate(self, block: bytes) -> Iterator[bytes]:
        lines = block.removeprefix(_BYTE_ORDER_MARK).splitlines()
        text = b"\n".join(line[5:] for line in lines if line.startswith(b"data:"))
        try:
            fields = json.loads(text)
        except ValueError:
            fields = None
        if isinstance(fields, dict):
            event = _Event(fields)
            event.block = block
            yield from map(_block, self._inner.restore_chunk(event))
            return
        if text.strip() == b"[DONE]":  # the SDK reads no further
            yield from map(_block, self._inner.end_of_stream())
        if not self._inner.is_retrying:
            yield block


def _block(event: Json) -> bytes:
    if isinstance(event, _Event):
        return event.block
    return f"event: {event.get('event_type')}\ndata: {json.dumps(event)}\n\n".encode()
