"""`Exchange`: one request and its answers. The hooks on the SDK know only this interface."""

import contextlib
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from safetools._base.errors import TranslationError
from safetools._guard.guard import Guard


class Exchange:
    """A checked request. This base class leaves its answers as they are.

    A caller sends `body` once for each of `attempts()`. If `reads_answers`, it passes a whole
    answer through `restore`, an HTTP error to `rejected`, and a stream through `relay`.
    """

    reads_answers = False

    def __init__(self, guard: Guard, body: Any) -> None:
        self.guard = guard
        self.body = body

    @property
    def is_retrying(self) -> bool:
        """Whether the latest attempt has been given up for another."""
        return False

    def attempts(self) -> Iterator[bool]:
        """An item for each time that the request is to be sent: whether that is a retry."""
        yield False

    def fall_back(self) -> bool:
        """After an attempt has failed: whether the answer to the one before stands instead."""
        return False

    @contextlib.contextmanager
    def falling_back(self) -> Iterator[None]:
        """A block that makes one attempt. Its error is dropped if an earlier answer stands."""
        try:
            yield
        except Exception:
            if not self.fall_back():
                raise

    def inside(self, wrapper: Callable[["Exchange"], "Exchange"]) -> "Exchange":
        """This exchange, for chunks in the form that `wrapper` reads."""
        return wrapper(self)

    def translate(self, answer: Any) -> Any:
        """A whole answer in original names; the same object if nothing changes."""
        return answer

    def restore(self, text: str) -> str:
        """`translate`, on JSON text."""
        return restored_text(self.guard, text, self.translate)

    def rejected(self, text: str, status: int) -> None:
        """Take note of the body of an HTTP error."""

    def notes(self, rejection: str) -> Iterable[str]:
        """What to add to a 400 with this text."""
        return ()

    def restore_chunk(self, chunk: Any) -> Iterable[Any]:
        """The chunks to hand on in place of this one."""
        return [self.translate(chunk)]

    def end_of_stream(self) -> Iterable[Any]:
        """The chunks that were still held back when the server ended the stream."""
        return ()

    def before_error(self) -> Iterable[Any]:
        """The chunks to hand on before an exception ends the stream."""
        return ()

    def close(self) -> None:
        """Take note that the stream is over, however it ended."""


def restored_text(guard: Guard, text: str, translate: Callable[[Any], Any]) -> str:
    """JSON text after `translate`; the same object if nothing changes."""
    answer: Any = text
    try:
        try:
            answer = json.loads(text)
        except ValueError:
            return text  # the SDK says that it is not JSON
        except RecursionError:
            raise TranslationError("the answer is nested too deeply to be read") from None
        translated = translate(answer)
    except TranslationError as error:
        error.response = error.response or answer
        guard.note_refusal(error)
        raise
    return text if translated is answer else json.dumps(translated)


class ObservedExchange(Exchange):
    """Runs the exchange that `begin` makes, and drops all that it returns or raises."""

    def __init__(self, guard: Guard, body: Any, begin: Callable[[], Exchange]) -> None:
        super().__init__(guard, body)
        self._inner: Exchange | None = None
        with guard.logging_errors_if_observing():
            self._inner = begin()
            self.reads_answers = self._inner.reads_answers

    def inside(self, wrapper: Callable[[Exchange], Exchange]) -> Exchange:
        inner = self._inner
        return ObservedExchange(self.guard, self.body, lambda: wrapper(inner)) if inner else self

    def restore(self, text: str) -> str:
        self._show(lambda inner: inner.restore(text))
        return text

    def rejected(self, text: str, status: int) -> None:
        self._show(lambda inner: inner.rejected(text, status))

    def restore_chunk(self, chunk: Any) -> Iterable[Any]:
        self._show(lambda inner: deque(inner.restore_chunk(chunk), 0))
        return [chunk]

    def end_of_stream(self) -> Iterable[Any]:
        self._show(lambda inner: deque(inner.end_of_stream(), 0))
        return ()

    def close(self) -> None:
        self._show(lambda inner: inner.close())

    def _show(self, step: Callable[[Exchange], object]) -> None:
        """After a fault the turn gets no outcome, since what was missed could look like a loss."""
        inner, self._inner = self._inner, None
        if inner:
            with self.guard.logging_errors_if_observing():
                step(inner)
                self._inner = inner
