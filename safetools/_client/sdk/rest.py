"""The hook on the SDK's REST requests: generate, token counts, caches and batches.

They stand in for `_request` and `_async_request` of `BaseApiClient`. That is below `request` and
its like, which OpenInference wraps to record a request, so that tracers see original names. It is
also below the merge of `extra_body`, and above the SDK's retries.
"""

import contextlib
import copy
import functools
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from typing import Any

from google.genai.errors import APIError

from safetools._base.errors import UnsupportedSDKError
from safetools._client.sdk.relay import relay, relay_async
from safetools._guard.exchange import Exchange
from safetools._guard.guard import Guard
from safetools._guard.routes import begin
from safetools._guard.turns.attempts import RetryBudget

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
    exchange, transmit = _begin(guard, transmit, http_request, http_options, stream)
    with _explaining(exchange):
        for _ in exchange.attempts():
            with exchange.falling_back():
                if stream:
                    return _streamed(exchange, transmit(), transmit)
                response = _restored(exchange, transmit())
    return response


async def send_async(
    guard: Guard,
    transmit: Transmit,
    http_request: Any,
    http_options: Any = None,
    stream: bool = False,
) -> Any:
    exchange, transmit = _begin(guard, transmit, http_request, http_options, stream)
    with _explaining(exchange):
        for _ in exchange.attempts():
            with exchange.falling_back():
                if stream:
                    return _streamed(exchange, await transmit(), transmit)
                response = _restored(exchange, await transmit())
    return response


def _begin(
    guard: Guard, transmit: Transmit, request: Any, options: Any, stream: bool
) -> tuple[Exchange, Transmit]:
    """The exchange for a request, and a function that sends one attempt at it."""
    if getattr(request, "safetools_is_checked", False):  # by a `GuardedClient`, under `install`
        return Exchange(guard, {}), functools.partial(transmit, request, options, stream=stream)
    budget = RetryBudget(request.timeout)
    exchange = begin(guard, getattr(request, "safetools_path", request.url), request.data, budget)

    def attempt() -> Any:
        checked = object.__new__(type(request))
        vars(checked).update(vars(request), data=exchange.body, safetools_is_checked=True)
        checked.timeout = budget.next_timeout()
        return transmit(checked, options, stream=stream)

    return exchange, attempt


@contextlib.contextmanager
def _explaining(exchange: Exchange) -> Iterator[None]:
    """Add the exchange's notes to a 400 that is raised in this block."""
    try:
        yield
    except APIError as error:
        for note in exchange.notes(str(error)) if error.code == 400 else ():
            error.add_note(note)
        raise


def _restored(exchange: Exchange, response: Any) -> Any:
    if not exchange.reads_answers:
        return response
    texts = getattr(response, "response_stream", response)
    if isinstance(texts, list | tuple) and all(isinstance(text, str | bytes) for text in texts):
        response.response_stream = type(texts)(exchange.restore(text) for text in texts)
    elif texts is not None:
        _refuse(exchange, texts)
    return response


def _streamed(exchange: Exchange, first: Any, transmit: Transmit) -> Any:
    """A copy of the response `first` in original names, which may go on in another attempt's."""
    if not exchange.reads_answers:
        return first
    if not (hasattr(first, "segments") and hasattr(first, "async_segments")):
        _refuse(exchange, first)
        return first
    streamed = copy.copy(first)
    headers = streamed.headers = copy.copy(first.headers)

    def going_on_with(response: Any) -> Any:
        headers.clear()
        headers.update(response.headers)
        return response

    def chunks(is_retry: bool) -> Generator[Any, None, None]:
        with _explaining(exchange):
            yield from (going_on_with(transmit()) if is_retry else first).segments()

    async def chunks_async(is_retry: bool) -> AsyncGenerator[Any, None]:
        with _explaining(exchange):
            response = going_on_with(await transmit()) if is_retry else first
            async with contextlib.aclosing(response.async_segments()) as segments:
                async for chunk in segments:
                    yield chunk

    streamed.segments = functools.partial(relay, exchange, chunks)
    streamed.async_segments = functools.partial(relay_async, exchange, chunks_async)
    return streamed


def _refuse(exchange: Exchange, answer: object) -> None:
    with exchange.guard.logging_errors_if_observing():
        raise UnsupportedSDKError(
            f"google-genai gave an answer as a {type(answer).__name__}, in a form that the guard "
            "cannot read, so its keys cannot be translated"
        )
