"""The hook on the SDK's REST requests: generate, token counts, caches and batches.

They stand in for `_request` and `_async_request` of `BaseApiClient`. That is below `request` and
its like, which OpenInference wraps to record a request, so that tracers see original names. It is
also below the merge of `extra_body`, and above the SDK's retries.
"""

import contextlib
import copy
import json
from collections.abc import AsyncGenerator, Callable
from typing import Any

from google.genai import types
from google.genai.errors import APIError

from safetools._base.errors import UnsupportedSDKError
from safetools._base.fields import each
from safetools._client.sdk.errands import in_time, in_time_async
from safetools._client.sdk.relay import relay, relay_async
from safetools._guard.exchange import Exchange
from safetools._guard.flow import (
    Deadline,
    Errand,
    Flow,
    Received,
    finished,
    run_flow,
    run_flow_async,
)
from safetools._guard.guard import Guard
from safetools._guard.routes import begin

Transmit = Callable[..., Any]


def build_request(
    guard: Guard, build: Transmit, http_method: str, path: str, *args: Any, **kwargs: Any
) -> Any:
    """Note the path on the request, since the URL of a gateway need not end in it."""
    request = build(http_method, path, *args, **kwargs)
    request.safetools_path = path
    return request


def send(
    guard: Guard,
    transmit: Transmit,
    http_request: Any,
    http_options: Any = None,
    stream: bool = False,
) -> Any:
    call = _RestCall(guard, transmit, http_request, http_options, stream)
    sent = run_flow(call.exchange.send(), call.send)
    return run_flow(call.accepted(sent), call.run)


async def send_async(
    guard: Guard,
    transmit: Transmit,
    http_request: Any,
    http_options: Any = None,
    stream: bool = False,
) -> Any:
    call = _RestCall(guard, transmit, http_request, http_options, stream)
    sent = await run_flow_async(call.exchange.send(), call.send_async)
    return await run_flow_async(call.accepted(sent), call.run_async)


class _RestCall:
    """One call of the SDK: its exchange, and the means to send that exchange's requests."""

    def __init__(
        self, guard: Guard, transmit: Transmit, request: Any, options: Any, stream: bool
    ) -> None:
        self._transmit, self._request, self._is_stream = transmit, request, stream
        self._options = options
        if getattr(request, "safetools_is_checked", False):  # by a `GuardedClient`, under `install`
            self.exchange = Exchange(guard, request.data)
        else:
            path = getattr(request, "safetools_path", request.url)
            is_automatic = "+afc" in request.headers.get("x-goog-api-client", "")  # the SDK's tag
            deadline = Deadline(request.timeout)
            self.exchange = begin(guard, path, request.data, deadline, is_automatic=is_automatic)

    def _send(self, errand: Errand, options: Any) -> Any:
        checked = object.__new__(type(self._request))
        timeout = errand.timeout or self._request.timeout
        changes = {"data": errand.body, "timeout": timeout, "safetools_is_checked": True}
        vars(checked).update(vars(self._request), **changes)
        return self._transmit(checked, options, stream=self._is_stream)

    # The caller's request, which has the SDK's retries, and which the SDK reads

    def send(self, errand: Errand) -> Received:
        try:
            return Received([], self._send(errand, self._options))
        except Exception as error:
            return _failure(error)

    async def send_async(self, errand: Errand) -> Received:
        try:
            return Received([], await self._send(errand, self._options))
        except Exception as error:
            return _failure(error)

    def accepted(self, sent: Received) -> Flow[Any]:
        """What the SDK gets in place of its response. Raises if the request has failed."""
        if sent.error:
            raise sent.error
        if self._is_stream:
            return finished(self._streamed(sent.response))
        return _restored(self.exchange, sent.response)

    # The guard's own requests, each of which is sent once and read to its end

    def _send_once(self, errand: Errand) -> Any:
        return self._send(
            errand, types.HttpOptions(retry_options=types.HttpRetryOptions(attempts=1))
        )

    def run(self, errand: Errand) -> Received:
        return in_time(self._read, errand)

    async def run_async(self, errand: Errand) -> Received:
        return await in_time_async(self._read_async, errand)

    def _read(self, errand: Errand) -> Received:
        try:
            deadline, sent = Deadline(errand.timeout), self._send_once(errand)
            return self._received(list(map(deadline.in_time, sent.segments())), sent)
        except APIError as error:
            return Received([], status=error.code)

    async def _read_async(self, errand: Errand) -> Received:
        try:
            sent = await self._send_once(errand)
            async with contextlib.aclosing(sent.async_segments()) as segments:
                return self._received([chunk async for chunk in segments], sent)
        except APIError as error:
            return Received([], status=error.code)

    def _received(self, chunks: list[Any], response: Any) -> Received:
        statuses = (error.get("code") for error in each(chunks, "error"))  # a stream can end in one
        return Received(chunks, response, self._is_stream, next(statuses, None))

    def _streamed(self, first: Any) -> Any:
        """A copy of the response `first` in original names, which may end as a retry's does."""
        exchange = self.exchange
        if not exchange.reads_answers:
            return first
        if not (hasattr(first, "segments") and hasattr(first, "async_segments")):
            _refuse(exchange, first)
            return first
        streamed = copy.copy(first)
        streamed.headers = headers = dict(first.headers)

        def going_on_with(response: Any) -> None:
            headers.clear()  # to name `streamed` here would keep the request alive in a cycle
            headers.update(response.headers)

        def segments_async() -> AsyncGenerator[Any, None]:
            return relay_async(exchange, first.async_segments(), self.run_async, going_on_with)

        streamed.segments = lambda: relay(exchange, first.segments(), self.run, going_on_with)
        streamed.async_segments = segments_async
        return streamed


def _failure(error: Exception) -> Received:
    return Received([], status=error.code if isinstance(error, APIError) else None, error=error)


def _restored(exchange: Exchange, response: Any) -> Flow[Any]:
    """A whole response in original names: this one, or that of a retry."""
    texts: Any = getattr(response, "response_stream", response)
    if not exchange.reads_answers or texts in (None, [], ()):
        return response
    if type(texts) not in (list, tuple) or type(texts[0]) not in (str, bytes):
        _refuse(exchange, texts)
    elif final := (yield from exchange.restore(texts[0])):
        response = final.response or response
        response.response_stream = type(texts)(map(json.dumps, final.chunks))
    return response


def _refuse(exchange: Exchange, answer: object) -> None:
    with exchange.guard.logging_errors_if_observing():
        raise UnsupportedSDKError(
            f"google-genai gave an answer as a {type(answer).__name__}, in a form that the guard "
            "cannot read, so its keys cannot be translated"
        )
