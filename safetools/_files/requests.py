"""Whole requests in a file: the lines of a batch or of tuning data, a Live set-up, an agent."""

from collections.abc import Iterable, Iterator
from typing import Any

from safetools._base.fields import GROUP_KEYS
from safetools._base.findings import Origin
from safetools._files.documents import Document
from safetools._files.other_files import function_key
from safetools._tools.declaration import PassedOver, RequestTools
from safetools._tools.keys import has_group_key
from safetools._tools.shapes import holds_tools, read_tools

# The keys that a request stands under, in any of the APIs.
_ENVELOPES = (
    *("request", "requests", "body", "setup", "agent", "interaction", "batch"),
    *("inputConfig", "input_config", "generateContentRequest", "generate_content_request"),
    *("bidiGenerateContentSetup", "bidi_generate_content_setup"),
)
_TOOL_KEYS = ("tools", "functions")
_LISTS = (*_TOOL_KEYS, *GROUP_KEYS)
_MAX_WRAPPING = 16


def _entries(file: str, document: Document) -> Iterator[tuple[Any, Origin]]:
    origin = Origin(file, document.locate)
    if isinstance(document.content, list):
        yield from ((item, origin.below(index)) for index, item in enumerate(document.content))
    else:
        yield document.content, origin


def _is_a_request(value: dict[str, Any]) -> bool:
    has_input = "input" in value and "agent" in value
    has_model = "model" in value and not value.keys().isdisjoint({"input", *_TOOL_KEYS})
    return has_input or has_model or "contents" in value or isinstance(value.get("messages"), list)


def _is_a_recording(value: dict[str, Any]) -> bool:
    """Whether a request comes with its answer, as in a test's cassette, and so will not be sent."""
    return "request" in value and ("response" in value or "responses" in value)


def _requests(entry: Any, origin: Origin) -> Iterator[RequestTools]:
    """Each request in `entry`, with `None` as its tools if it declares no function."""
    pending, visited = [(entry, origin)], set()
    for value, at in pending:
        if id(value) in visited or len(at.steps) > _MAX_WRAPPING:
            continue
        visited.add(id(value))
        if isinstance(value, list):
            pending += ((item, at.below(n)) for n, item in enumerate(value) if type(item) is dict)
        elif isinstance(value, dict) and not _is_a_recording(value):
            is_request = _is_a_request(value)
            keys = [key for key in _TOOL_KEYS if _declares(value.get(key), is_request)]
            yield from (RequestTools(value[key], at.below(key)) for key in keys)
            if is_request and not keys:
                yield RequestTools(None, at)
            pending += ((value[key], at.below(key)) for key in _ENVELOPES if key in value)


def _declares(tools: Any, is_in_a_request: bool) -> bool:
    """Whether `tools` has functions. Outside a request, it takes a sure sign of one."""
    if is_in_a_request and isinstance(tools, list) and tools and type(tools[0]) is dict:
        return not all(type(each) is dict and _is_server_side(each) for each in tools)
    return function_key(tools) is not None


def _is_server_side(tool: dict[str, Any]) -> bool:
    """Whether this is a built-in tool, of any maker, or at least nothing like a function."""
    return not function_key(tool) and not has_group_key(tool)


class RequestFileDetector:
    """Tells, document by document, when a file turns out to be one of requests.

    Requests with `tools` at their top also read as a file of tools, and stay one as long as they
    make one set: until a second request has a tool of the same name, or has no `tools`.
    """

    def __init__(self, file: str) -> None:
        self._file = file
        self._names: set[str] = set()
        self.has_plain_tools = False

    def sees_requests_in(self, document: Document) -> bool:
        for entry, origin in _entries(self._file, document):
            if self.has_plain_tools:
                break
            if isinstance(entry, dict) and entry.keys() & _TOOL_KEYS and _is_a_request(entry):
                names = {each.name for each in read_tools(entry).declarations}
                if not self._names.isdisjoint(names):
                    return True
                self._names |= names
            elif holds_tools(entry):
                self.has_plain_tools = True
            elif any(_requests(entry, origin)):
                return True
        return False


def requests_in(file: str, documents: Iterable[Document]) -> Iterator[RequestTools | PassedOver]:
    """The tools of each request, and a note of whatever else seems to declare functions."""
    for document in documents:
        for entry, origin in _entries(file, document):
            found = [each for each in _requests(entry, origin) if each.tools is not None]
            if not found and holds_tools(entry) and function_key(entry):
                found = [RequestTools(entry, origin)]
            yield from found
            if key := function_key(entry, apart_from=[each.tools for each in found]):
                yield PassedOver(file, key, is_partly_read=True)


def left_over(file: str, documents: Iterable[Document]) -> Iterator[PassedOver]:
    """A note, if a file of tools has other declarations beside its list of them."""
    for document in documents:
        for entry, _ in _entries(file, document):
            lists = [entry[key] for key in _LISTS if key in entry] if type(entry) is dict else []
            if lists and (key := function_key(entry, apart_from=lists)):
                yield PassedOver(file, key, is_partly_read=True)
                return
