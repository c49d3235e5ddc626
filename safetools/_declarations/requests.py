"""Whole requests in a file: the lines of a batch or of tuning data, a Live set-up, an agent."""

from collections.abc import Iterable, Iterator
from typing import Any

from safetools._declarations.declaration import PassedOver, Request
from safetools._declarations.documents import Document
from safetools._declarations.recognition import function_key, holds_tools
from safetools._declarations.shapes import read_tools
from safetools._findings import Origin

# The keys that a request stands under, in any of the APIs.
_ENVELOPES = (
    *("request", "requests", "body", "setup", "agent", "interaction", "batch"),
    *("inputConfig", "input_config", "generateContentRequest", "generate_content_request"),
    *("bidiGenerateContentSetup", "bidi_generate_content_setup"),
)
_MAX_WRAPPING = 8


def _entries(file: str, document: Document) -> Iterator[tuple[Any, Origin]]:
    origin = Origin(file, document.locate)
    if isinstance(document.content, list):
        yield from ((item, origin.below(index)) for index, item in enumerate(document.content))
    else:
        yield document.content, origin


def _has_a_prompt(value: dict[str, Any]) -> bool:
    is_interaction = "input" in value and ("model" in value or "agent" in value)
    return is_interaction or "contents" in value or isinstance(value.get("messages"), list)


def _requests(value: Any, origin: Origin, depth: int = 0) -> Iterator[Request]:
    """Each request in `value`, with `None` as its tools if it declares no function."""
    if isinstance(value, list) and depth:
        for index, item in enumerate(value):
            yield from _requests(item, origin.below(index), depth) if type(item) is dict else ()
    elif isinstance(value, dict) and depth < _MAX_WRAPPING:
        if function_key(value.get("tools")):
            yield Request(value["tools"], origin.below("tools"))
        elif _has_a_prompt(value):
            yield Request(None, origin)
        for key in _ENVELOPES:
            if key in value:
                yield from _requests(value[key], origin.below(key), depth + 1)


class RequestWatch:
    """Tells, document by document, when a file turns out to be one of requests.

    Requests with `tools` at their top also read as a file of tools, and stay one as long as they
    make one set: until a second request has a tool of the same name, or has none.
    """

    def __init__(self, file: str) -> None:
        self._file = file
        self._names: set[str] = set()
        self.has_plain_tools = False

    def sees_requests_in(self, document: Document) -> bool:
        for entry, origin in _entries(self._file, document):
            if self.has_plain_tools:
                break
            if not holds_tools(entry):
                if any(_requests(entry, origin)):
                    return True
            elif isinstance(entry, dict) and "tools" in entry and _has_a_prompt(entry):
                names = {each.name for each in read_tools(entry).declarations}
                if not self._names.isdisjoint(names):
                    return True
                self._names |= names
            else:
                self.has_plain_tools = True
        return False


def requests_in(file: str, documents: Iterable[Document]) -> Iterator[Request | PassedOver]:
    """The tools of each request, and a note of whatever else seems to declare functions."""
    for document in documents:
        for entry, origin in _entries(file, document):
            found = [each for each in _requests(entry, origin) if each.tools is not None]
            yield from found
            if not found and (key := function_key(entry)):
                yield Request(entry, origin) if holds_tools(entry) else PassedOver(file, key)
