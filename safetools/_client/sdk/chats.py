"""The hook on a chat's messages, which keeps the result of a tool that has run.

The SDK's chat records a result only together with the answer to it. If that request fails, is
blocked, is silent or is left, the result is gone, and the model may run the tool again. So the
result is put into that chat's history before its next message. If the SDK's chat is not as this
expects, nothing is done, and a mend still saves the conversation.
"""

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from google.genai import types
from google.genai.errors import APIError

from safetools._base.fields import get, listed
from safetools._client.sdk.arguments import call_with_tools
from safetools._guard.guard import Guard
from safetools._guard.refused.faults import is_about_the_history

# An older chat leaves automatic calling to `Models`, whose requests only the private two see.
SENDERS = (
    *("generate_content", "generate_content_stream"),
    *("_generate_content", "_generate_content_stream"),
)


def send_message(guard: Guard, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    chat: Any = getattr(method, "__self__", None)
    with contextlib.suppress(AttributeError, TypeError):
        if not guard.observes:
            histories = chat._curated_history, chat._comprehensive_history
            _results_of(chat).put_back(histories, args[0] if args else kwargs.get("message"))
    return call_with_tools(guard, method, *args, **kwargs)


class _Ending:
    """The end of a history at one moment, and the contents that have been put after it since."""

    def __init__(self, history: list[Any]) -> None:
        self._last = history[-1:]
        self._added: list[Any] = []

    def follow_with(self, history: list[Any], contents: list[Any]) -> None:
        """Put `contents` in place of those that were added, unless the history has gone on."""
        expected = [*self._last, *self._added]
        end = history[-len(expected) :] if self._last else history
        if len(end) == len(expected) and all(map(operator.is_, end, expected)):
            history[len(history) - len(self._added) :] = self._added = contents


class _UnrecordedResults:
    """What one chat has sent with its latest results, and has not recorded if that failed."""

    def __init__(self) -> None:
        self._histories: tuple[list[Any], ...] = ()
        self._endings: list[_Ending] = []
        self._contents: list[types.Content] = []

    def put_back(self, histories: tuple[list[Any], ...], message: Any) -> None:
        """Add them to the histories, less the results that the next message brings itself."""
        self._histories = histories
        if self._endings:
            *before, last = self._contents
            parts = _not_brought(last.parts or [], message)
            contents = [*before, types.Content(role="user", parts=parts)] if parts else []
            for history, ending in zip(histories, self._endings, strict=True):
                ending.follow_with(history, contents)

    def send(self, send: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a method of `Models` for the chat, and note the results that it sends."""
        contents = kwargs.get("contents")
        if not (isinstance(contents, list) and contents and _has_results(contents[-1])):
            return send(*args, **kwargs)
        recorded = self._histories[0]
        places = (at for at, one in enumerate(contents, 1) if one is recorded[-1])
        start = max(places, default=len(contents)) if recorded else 0
        self._contents = contents[start:]
        self._endings = list(map(_Ending, self._histories)) if self._contents else []
        with self._forgetting_if_rejected():
            answer = send(*args, **kwargs)
        if inspect.iscoroutine(answer):
            return self._awaited(answer)
        return self._streamed(answer) if inspect.isgenerator(answer) else answer

    async def _awaited(self, answer: Coroutine[Any, Any, Any]) -> Any:
        with self._forgetting_if_rejected():
            return await answer

    def _streamed(self, chunks: Iterator[Any]) -> Iterator[Any]:
        with self._forgetting_if_rejected():
            yield from chunks

    @contextlib.contextmanager
    def _forgetting_if_rejected(self) -> Iterator[None]:
        """A result that is rejected itself, as for its size, would fail every later message."""
        try:
            yield
        except APIError as error:
            if error.code in (400, 413) and not is_about_the_history(str(error)):
                self._endings = []
            raise


def _has_results(content: Any) -> bool:
    return isinstance(content, types.Content) and any(
        p.function_response for p in content.parts or ()
    )


def _not_brought(parts: list[types.Part], message: Any) -> list[types.Part]:
    """The results among `parts` that `message` lacks, with their media. A text was the user's."""
    given = (vars(one) if isinstance(one, types.Part) else one for one in listed(message))
    brought = [dict(result) for part in given if (result := get(part, "functionResponse"))]
    kept = []
    for part in parts:
        twins = (one for one in brought if _is_twin(one, part.function_response))
        if (twin := next(twins, None)) is not None:
            brought.remove(twin)
        elif part.text is None:
            kept.append(part)
    return kept if any(part.function_response for part in kept) else []


def _is_twin(one: dict[str, Any], other: types.FunctionResponse | None) -> bool:
    """Whether two results answer one call."""
    if other and other.id and one.get("id"):
        return bool(one["id"] == other.id)
    return other is not None and one.get("name") == other.name


def _results_of(chat: Any) -> _UnrecordedResults:
    """The results that a chat holds. From now on, it sends through them."""
    models = chat._modules
    if "safetools_results" not in vars(type(models)):
        watched: Any = object.__new__(_watching(models.__class__))
        watched.__dict__ = vars(models)  # the same one, so that a later mock or tracer is seen
        watched.safetools_results = _UnrecordedResults()
        chat._modules = models = watched
    results: _UnrecordedResults = models.safetools_results
    return results


@functools.cache
def _watching(kind: type) -> Any:
    """A subclass of `Models` whose instances each serve one chat."""
    if not all(hasattr(kind, name) for name in SENDERS):
        raise TypeError("this is a mock, or the SDK has changed")

    def sender(name: str) -> property:
        def read(models: Any) -> Any:
            send = vars(models).get(name) or getattr(super(subclass, models), name)
            return functools.partial(models.safetools_results.send, send)

        return property(
            read,
            lambda models, send: vars(models).update({name: send}),
            lambda models: vars(models).pop(name),
        )

    members = {"__slots__": ["safetools_results"], **{name: sender(name) for name in SENDERS}}
    subclass: Any = type(kind.__name__, (kind,), members)
    return subclass
