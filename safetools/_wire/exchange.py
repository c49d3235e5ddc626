"""One request and its answers."""

import json
from collections.abc import Iterator
from typing import Any

from safetools._errors import SafetoolsError, TranslationError


class Exchange:
    """Holds the body to send. This base class leaves the answers as they are."""

    reads_answers = True

    def __init__(self, body: Any) -> None:
        self.body = body

    def attempts(self) -> Iterator[bool]:
        """Once for each time that the request is to be sent: whether that is a retry."""
        yield False

    def restore_chunk(self, chunk: Any) -> Iterator[Any]:
        try:
            yield json.loads(self.restore(json.dumps(chunk)))
        except SafetoolsError as error:
            if last := self.last_chunk(error):
                yield json.loads(last)
            raise

    def concerns(self, text: str) -> bool:
        """A quick look at whether an answer has to be parsed at all."""
        return False

    def translate(self, answer: Any) -> Any:
        """`answer` in original names; the same object if nothing changes."""
        return answer

    def explain(self, error: Exception) -> None:
        """Add a note to the error that the request ended in."""

    def last_chunk(self, error: Exception) -> str | None:
        """A chunk that a stream must yield before it raises the guard's own `error`."""
        return None

    def __enter__(self) -> None:
        """Send inside `with exchange`, so that an error is explained."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            self.explain(error)

    def restore(self, text: str) -> str:
        """A whole answer, or one chunk of a stream, as the application should see it."""
        if not self.concerns(text):
            return text
        try:
            answer = json.loads(text)
        except ValueError:
            return text  # the SDK says that it is not JSON
        except RecursionError:
            raise TranslationError("the answer is nested too deeply to be read", text) from None
        try:
            translated = self.translate(answer)
        except TranslationError as error:
            error.response = answer
            raise
        return text if translated is answer else json.dumps(translated)
