"""`Exchange`: one request and its answers. The hooks on the SDK know only this interface."""

import json
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from safetools._base.errors import TranslationError
from safetools._base.turn import Api, NameSafety
from safetools._guard.flow import Errand, Flow, Received, finished
from safetools._guard.guard import Guard


class Exchange:
    """A checked request, and what becomes of its answers. This base class changes none.

    A hook sends `body`. If `reads_answers` is set, the hook then passes a whole answer through
    `restore`, an HTTP error through `rejected`, and each chunk of a stream through `restore_chunk`.
    """

    reads_answers = False
    has_read_all = False  # the stream has said that it is over, though its line may stay open

    def __init__(self, guard: Guard, body: Any) -> None:
        self.guard = guard
        self.body = body

    @property
    def asked(self) -> tuple[Api, str, NameSafety]:
        """What the record says of the request, if its answer cannot be translated."""
        return "batch", "", "renamed"

    def inside(self, wrapper: Callable[["Exchange"], "Exchange"]) -> "Exchange":
        """Wrap this exchange in another, such as one that reads a stream's bytes."""
        return wrapper(self)

    def send(self) -> Flow[Received]:
        """Send `body` as the SDK would, retries and all. Gives the unread response, or an error."""
        received = yield Errand(self.body, None)
        if received.error and received.rejection:
            for note in self.notes(received.rejection):
                received.error.add_note(note)
        return received

    def restore(self, text: str) -> Flow[Received | None]:
        """What the caller gets for a whole answer, or `None` if that goes on as it came."""
        answer = text
        try:
            if not isinstance(answer := parsed(text), dict):
                return None
            final = yield from self._restored(answer)
        except TranslationError as error:
            self.guard.note_untranslated(error, answer, *self.asked)
            raise
        return None if final.chunks[0] is answer else final

    def _restored(self, answer: Any) -> Flow[Received]:
        return finished(Received([self.translate(answer)]))

    def translate(self, answer: Any) -> Any:
        """A whole answer in original names; the same object if nothing changes."""
        return answer

    def rejected(self, text: str, status: int) -> Flow[Received | None]:
        """What the caller gets in place of an HTTP error, if anything."""
        return finished(None)

    def notes(self, rejection: str) -> Iterable[str]:
        """What to add to a 400 that stands."""
        return ()

    def restore_chunk(self, chunk: Any) -> Iterable[Any]:
        """The chunks to hand on in place of this one."""
        return [self.translate(chunk)]

    def end_of_stream(self) -> Flow[Received]:
        """The chunks to hand on once the server has ended the stream."""
        return finished(Received([]))

    def before_error(self) -> Iterable[Any]:
        """The chunks to hand on before an exception ends the stream."""
        return ()

    def close(self) -> None:
        """Take note that the stream is over, however it ended."""


def parsed(text: str) -> Any:
    """The JSON of an answer, or `None` if it is not JSON. The SDK then raises its own error."""
    try:
        return json.loads(text)
    except ValueError:
        return None
    except RecursionError:
        raise TranslationError("the answer is nested too deeply to be read") from None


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

    def send(self) -> Flow[Received]:
        received = yield Errand(self.body, None)
        self._show(lambda inner: inner.notes(received.rejection) if received.rejection else None)
        return received

    def restore(self, text: str) -> Flow[Received | None]:
        self._show(lambda inner: inner.restore(text))
        return finished(None)

    def rejected(self, text: str, status: int) -> Flow[Received | None]:
        self._show(lambda inner: inner.rejected(text, status))
        return finished(None)

    def notes(self, rejection: str) -> Iterable[str]:
        self._show(lambda inner: inner.notes(rejection))
        return ()

    def restore_chunk(self, chunk: Any) -> Iterable[Any]:
        self._show(lambda inner: inner.restore_chunk(chunk))
        if self._inner and self._inner.has_read_all:  # the SDK will not ask for the end
            self._show(lambda inner: inner.end_of_stream())
        return [chunk]

    def end_of_stream(self) -> Flow[Received]:
        self._show(lambda inner: inner.end_of_stream())
        return finished(Received([]))

    def close(self) -> None:
        self._show(lambda inner: inner.close())

    def _show(self, step: Callable[[Exchange], Iterable[object] | None]) -> None:
        """Run one step of the inner exchange, and drop its result.

        If a step fails, the inner exchange is given up, since a turn with a chunk missing could
        look lost.
        """
        inner, self._inner = self._inner, None
        if inner:
            with self.guard.logging_errors_if_observing():
                deque(step(inner) or (), 0)
                self._inner = inner
