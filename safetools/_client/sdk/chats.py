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

import pydantic_core
import wrapt
from google.genai import types
from google.genai.errors import APIError

from safetools._base.fields import listed
from safetools._client.sdk.arguments import call_with_tools
from safetools._guard.guard import Guard

# An older chat leaves automatic calling to `Models`, whose requests only the private two see.
SENDERS = (
    *("generate_content", "generate_content_stream"),
    *("_generate_content", "_generate_content_stream"),
)
_PASSING = (401, 408, 429, 502, 503, 504)  # errors that say nothing about what was sent
_MOST_FAILURES = 2
LEFT_OUT = "This call was made and had a result, which could not be sent. Do not make it again."


def send_message(guard: Guard, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    chat: Any = getattr(method, "__self__", None)
    with contextlib.suppress(AttributeError, TypeError):
        if not guard.observes:
            histories = chat._curated_history, chat._comprehensive_history
            _results_of(chat).put_back(histories, args[0] if args else kwargs.get("message"))
    return call_with_tools(guard, method, *args, **kwargs)


def record_history(guard: Guard, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Take note of whether the chat keeps the turn that it has just had."""
    chat: Any = getattr(method, "__self__", None)
    with contextlib.suppress(AttributeError, KeyError):
        results: _UnrecordedResults = chat._modules.safetools_results
        if kwargs["is_valid"]:
            results.forget()
        else:
            results.note_unrecorded_turn(is_silent=bool(kwargs.get("model_output")))
    return method(*args, **kwargs)


class _Ending:
    """The end of a history at one moment, and the contents that have been put after it since."""

    def __init__(self, history: list[Any]) -> None:
        self.last = history[-1:]
        self._added: list[Any] = []

    def follow_with(self, history: list[Any], contents: list[Any]) -> None:
        """Put `contents` in place of those that were added, unless the history has changed."""
        expected = [*self.last, *self._added]
        end = history[-len(expected) :] if self.last else history
        if len(end) == len(expected) and all(map(operator.is_, end, expected)):
            history[len(history) - len(self._added) :] = contents
            self._added = contents


class _UnrecordedResults:
    """The results that one chat has sent and not recorded, with any other contents before them.

    A result may itself be why its request fails, as when it is too large. So once two messages with
    it have been rejected, blocked or met with silence, a note that there was one takes its place.
    If a message with that note is rejected or blocked too, all is given up.
    """

    def __init__(self) -> None:
        self._histories: tuple[list[Any], ...] = ()
        self.forget()

    def forget(self) -> None:
        self._endings: list[_Ending] = []  # of the curated history, and of the other if it agrees
        self._contents: list[types.Content] = []
        self._failures, self.has_failed = 0, False

    def note_unrecorded_turn(self, *, is_silent: bool) -> None:
        """Count a turn that was blocked or silent. Silence alone never costs the note."""
        self.has_failed |= not (is_silent and self._failures >= _MOST_FAILURES)

    def put_back(self, histories: tuple[list[Any], ...], message: Any) -> None:
        """Add them to the histories, less the results that the next message brings itself."""
        self._histories = histories
        self._failures, self.has_failed = self._failures + self.has_failed, False
        is_given_up = self._failures > _MOST_FAILURES or not self._endings
        contents = [] if is_given_up else _less_what_is_in(message, self._contents)
        if contents and self._failures >= _MOST_FAILURES:
            results = filter(None, (part.function_response for part in contents[-1].parts or ()))
            contents[-1] = types.Content(role="user", parts=list(map(_left_out, results)))
        for history, ending in zip(histories, self._endings, strict=False):
            ending.follow_with(history, contents)
        if is_given_up:
            self.forget()

    def send(self, send: Callable[..., Any], instance: object, args: Any, kwargs: Any) -> Any:
        """Call a method of `Models` for the chat. Note the results that it sends, and a failure."""
        contents = kwargs.get("contents")
        if isinstance(contents, list) and contents and _has_results(contents[-1]):
            self._note(contents)
        if not self._endings:
            return send(*args, **kwargs)
        with self._noting_a_failure():
            answer = send(*args, **kwargs)
        if inspect.iscoroutine(answer):
            return self._awaited(answer)
        return self._streamed(answer) if inspect.isgenerator(answer) else answer

    def _note(self, contents: list[Any]) -> None:
        if not (self._endings and _after(self._endings[0].last, contents)):
            curated, comprehensive = map(_Ending, self._histories)
            self._endings = [curated, comprehensive][: 1 + (curated.last == comprehensive.last)]
        self._contents = _after(self._endings[0].last, contents)

    async def _awaited(self, answer: Coroutine[Any, Any, Any]) -> Any:
        with self._noting_a_failure():
            return await answer

    def _streamed(self, chunks: Iterator[Any]) -> Iterator[Any]:
        with self._noting_a_failure():
            yield from chunks

    @contextlib.contextmanager
    def _noting_a_failure(self) -> Iterator[None]:
        try:
            yield
        except APIError as error:
            self.has_failed |= error.code not in _PASSING
            raise
        except (TypeError, ValueError, RecursionError):  # as the SDK raises for what is not JSON
            self._contents = [_as_json(one) if _has_results(one) else one for one in self._contents]
            raise


def _as_json(content: types.Content) -> types.Content:
    """A content whose results have a `Decimal`, a `date` and the like as JSON has them."""

    def converted(part: types.Part) -> types.Part:
        if not (result := part.function_response):
            return part
        try:
            value = pydantic_core.to_jsonable_python(result.response, bytes_mode="base64")
        except ValueError:
            return _left_out(result)
        return types.Part(function_response=result.model_copy(update={"response": value}))

    return content.model_copy(update={"parts": list(map(converted, content.parts or ()))})


def _left_out(result: types.FunctionResponse) -> types.Part:
    note = types.FunctionResponse(id=result.id, name=result.name, response={"note": LEFT_OUT})
    return types.Part(function_response=note)


def _has_results(content: Any) -> bool:
    parts = content.parts if isinstance(content, types.Content) else None
    return any(part.function_response for part in parts or ())


def _after(last: list[Any], contents: list[Any]) -> list[Any]:
    """The contents after the one in `last`. If that is empty, all of them."""
    places = (place for place, one in enumerate(contents, 1) if one is last[0])
    return contents[max(places, default=len(contents)) if last else 0 :]


def _less_what_is_in(message: Any, contents: list[types.Content]) -> list[types.Content]:
    """The contents, with the results that they end in as one, less those that `message` has too.

    Media beside a result stays, unless there is text too. Then both were the user's message.
    """
    before, kept = list(contents), list[types.Part]()
    while before and _has_results(before[-1]):
        parts = before.pop().parts or []
        is_a_message = any(part.text for part in parts)
        kept[:0] = (part for part in parts if part.function_response or not is_a_message)
    for part in listed(message):
        if part in kept:
            kept.remove(part)
        elif result := getattr(part, "function_response", None):
            twin = next(
                (one for one in kept if _answer_one_call(one.function_response, result)), None
            )
            kept = [one for one in kept if one is not twin]
    last = types.Content(role="user", parts=kept)
    return [*before, last] if _has_results(last) else []


def _answer_one_call(one: types.FunctionResponse | None, other: types.FunctionResponse) -> bool:
    if one and one.id and other.id:
        return one.id == other.id
    return one is not None and one.name == other.name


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
            return wrapt.FunctionWrapper(send, models.safetools_results.send)

        return property(
            read,
            lambda models, send: vars(models).update({name: send}),
            lambda models: vars(models).pop(name),
        )

    members = {"__slots__": ["safetools_results"], **{name: sender(name) for name in SENDERS}}
    subclass: Any = type(kind.__name__, (kind,), members)
    return subclass
