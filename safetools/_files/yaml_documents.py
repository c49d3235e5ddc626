"""Reads YAML 1.2 as plain JSON values, and finds the line of any key.

Values are built here from a parser's events, because the libraries' own loaders make objects of
dates, let a key be a boolean or a number, miss a repeated key beside `<<`, and have no limits.

"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from safetools._base.findings import Step
from safetools._files.documents import (
    MAX_NESTING,
    Document,
    TooLarge,
    Unreadable,
    repeated_key,
    whole,
)
from safetools._schema.keywords import BOUNDS, COUNTS, MANY_VALUES, VALUES, standard
from safetools._tools.size import MAX_VALUES

_TAG = "tag:yaml.org,2002:"
_TEXT = {_TAG + name for name in ("str", "timestamp", "value", "merge", "yaml")}
_TYPED = {_TAG + name for name in ("int", "float", "bool", "null")}
_SYNTAX_HINT = "indent with spaces, and quote a key or text that begins with a sign or has `: `"
# A comment, a quoted text, or a block of text with all its lines.
_PROSE = re.compile(
    rb"""(?<![^\s\[{,:])(?: \#.* | "(?:[^"\\]++|\\[\s\S])*+" | (?:'[^']*+')++ )
       | ^([ ]*+) .* [|>][-+0-9]*+[ \t]*+(?:\#.*)?\r?\n (?:(?:\1[ ].*|\s*?)\n)*+""",
    re.VERBOSE | re.MULTILINE,
)
# The colon of a key, the dash of an item that has no key, or a list on one line.
_ENTRY = re.compile(rb":(?=\s)|^[ ]*+-[ ][^:\n]*+$|(?<!\S)\[[^\[\]{}:\n]*+\]", re.MULTILINE)


_INDENTATION = re.compile(r"[ \t]*+(?![#\r\n\0])")


def read_yaml(stream: IO[bytes]) -> list[Document]:
    raw, ruamel = whole(stream), YAML(typ="safe", pure=True)
    ruamel.Scanner = TabScanner
    if len(raw) > MAX_VALUES and _fewest_values(raw) > MAX_VALUES:
        raise TooLarge
    try:
        return _Builder(ruamel).documents(ruamel.parse(raw))
    except ReaderError as error:
        message = f"this is not text in UTF-8 or UTF-16: {error.reason}, at byte {error.position}"
        raise Unreadable(message, "save it as UTF-8") from None
    except MarkedYAMLError as error:
        cause = ", ".join(filter(None, (error.context, error.problem)))
        mark = error.problem_mark or error.context_mark
        place = _place(mark) if mark else None
        raise Unreadable(f"this is not valid YAML: {cause}", _SYNTAX_HINT, place) from None
    except (YAMLError, AssertionError) as error:  # ruamel asserts on an unknown %YAML version
        raise Unreadable(f"this is not valid YAML: {error}") from None


def _fewest_values(raw: bytes) -> int:
    """A low count of a file's values, which takes a second where parsing would take a minute."""
    return sum(
        1 + entry[0].count(b",") * entry[0].startswith(b"[")
        for entry in _ENTRY.finditer(_PROSE.sub(b"", raw))
    )


def _place(mark: Any) -> tuple[int, int]:
    return mark.line + 1, mark.column + 1


class _Open(NamedTuple):
    """A list or mapping whose end has not come yet. A mapping's items are keys and values in turn.

    A scalar stays an event until then, since a key is text whatever it looks like.
    """

    start: Any
    items: list[Any]
    marks: list[Any]


class _Written(NamedTuple):
    """Where a key or an item stands, and its value as it was typed, if that is a scalar."""

    mark: Any
    spelling: str


def _written(mark: Any, item: Any) -> _Written:
    return _Written(mark, getattr(item, "value", ""))


class _Builder:
    """Builds the documents of one file."""

    def __init__(self, ruamel: YAML) -> None:
        self._ruamel = ruamel
        self._marks: dict[int, tuple[Any, Any]] = {}  # of a container's items or keys, and itself
        self._grouped: dict[int, Any] = {}  # the events of texts such as `10_000`, by their `id`
        self._budget = MAX_VALUES

    def documents(self, events: Iterable[Any]) -> list[Document]:
        documents = []
        anchors: dict[str, Any] = {}
        stack = [top := _Open(None, [], [])]
        for event in events:
            kind, item, start = type(event).__name__, event, event
            if kind in ("MappingStartEvent", "SequenceStartEvent"):
                stack.append(top := _Open(event, [], []))
                if len(stack) > MAX_NESTING:
                    raise RecursionError
                if event.anchor:
                    anchors[event.anchor] = top
                continue
            if kind in ("MappingEndEvent", "SequenceEndEvent"):
                done, top = stack.pop(), stack[-1]
                item, start = self._container(done, kind == "MappingEndEvent"), done.start
                if anchors.get(start.anchor) is done:
                    anchors[start.anchor] = item
            elif kind == "AliasEvent":
                item = self._anchored(anchors, event)
            elif kind != "ScalarEvent":
                if kind == "DocumentEndEvent":
                    documents.append(self._document(top.items.pop(), top.marks.pop()))
                    anchors.clear()
                continue
            elif event.anchor:
                anchors[event.anchor] = event
            top.items.append(item)
            top.marks.append(start.start_mark)
            if len(top.items) > 2 * self._budget + 2:
                raise TooLarge
        return [document for document in documents if document.content is not None]

    def _anchored(self, anchors: dict[str, Any], alias: Any) -> Any:
        place = _place(alias.start_mark)
        if alias.anchor not in anchors:
            message = f"this is not valid YAML: found undefined alias {alias.anchor!r}"
            raise Unreadable(message, _SYNTAX_HINT, place)
        if type(anchors[alias.anchor]) is _Open:
            raise Unreadable("this anchor contains itself", "use `$ref` to recur", place)
        return anchors[alias.anchor]

    def _document(self, item: Any, mark: Any) -> Document:
        content, marks = self._value(item), self._marks

        def written(steps: Sequence[Step]) -> _Written:
            found, value = _written(mark, item), content
            for step in map(str, steps):
                key: Any = int(step) if type(value) is list and step.isdecimal() else step
                try:
                    found, value = marks[id(value)][0][key], value[key]
                except (LookupError, TypeError):
                    break
            return found

        self._spend(1)
        return Document(
            content, lambda at: _place(written(at).mark), lambda at: written(at).spelling
        )

    def _spend(self, values: int) -> None:
        self._budget -= values
        if self._budget < 0:
            raise TooLarge

    def _container(self, done: _Open, is_mapping: bool) -> Any:
        if done.start.tag not in (None, "!", _TAG + ("map" if is_mapping else "seq")):
            raise _unknown_tag(done.start.tag, done.start)
        built, marks = (
            self._mapping(done)
            if is_mapping
            else (list(map(self._value, done.items)), list(map(_written, done.marks, done.items)))
        )
        self._spend(len(built))
        self._marks[id(built)] = marks, built
        return built

    def _mapping(self, done: _Open) -> tuple[dict[str, Any], dict[str, Any]]:
        own: dict[str, Any] = {}
        marks: dict[str, Any] = {}
        sources = []
        for key, item, mark in zip(done.items[::2], done.items[1::2], done.marks[::2], strict=True):
            if type(key) in (dict, list):
                raise Unreadable("this key is not a name", "write it as text", _place(mark))
            name, value = key.value, self._value(item)
            if (key.tag or name == "<<") and self._tag(key) == _TAG + "merge":
                sources += [(each, mark) for each in (value if type(value) is list else [value])]
                continue
            if name in own:
                raise repeated_key(name, _place(mark))
            own[name], marks[name] = value, _written(mark, item)
        built, marks = self._merged(sources, own, marks) if sources else (own, marks)
        if self._grouped:
            self._ungroup_numbers(built)
        return built, marks

    def _ungroup_numbers(self, schema: dict[str, Any]) -> None:
        """Make a number of `10_000` where one belongs. Anywhere else YAML 1.2 has it as text."""

        def number(value: Any) -> Any:
            event = self._grouped.get(id(value))
            return self._typed(self._tag(event), event) if event else value

        declared = schema.get("type")
        named = declared if type(declared) is list else [declared]
        types = {each.lower() for each in named if type(each) is str} - {"null"}
        is_numeric = bool(types) and types <= {"integer", "number"}
        for name, value in schema.items():
            if name in BOUNDS or standard(name) in COUNTS or (is_numeric and name in VALUES):
                is_list = type(value) is list and name in MANY_VALUES
                schema[name] = list(map(number, value)) if is_list else number(value)

    def _merged(
        self, sources: list[tuple[Any, Any]], own: dict[str, Any], own_marks: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        merged: dict[str, Any] = {}
        marks: dict[str, Any] = {}
        for source, mark in sources:
            if type(source) is not dict:
                raise Unreadable("`<<` can merge only mappings", place=_place(mark))
            self._spend(len(source) if merged else 0)
            for name in source:
                if name not in merged:
                    merged[name], marks[name] = source[name], self._marks[id(source)][0][name]
        return merged | own, marks | own_marks

    def _value(self, item: Any) -> Any:
        if type(item) in (dict, list):
            return item
        tag = self._tag(item)
        if tag in _TYPED and "_" in item.value:
            self._grouped[id(item.value)] = item
            return item.value
        return item.value if tag in _TEXT else self._typed(tag, item)

    def _tag(self, scalar: Any) -> str:
        tag = scalar.tag
        if tag in (None, "!"):
            tag = self._ruamel.resolver.resolve(ScalarNode, scalar.value, scalar.implicit)
        if (tag := str(tag)) not in _TEXT and tag not in _TYPED:
            raise _unknown_tag(tag, scalar)
        return tag

    def _typed(self, tag: str, scalar: Any) -> Any:
        constructor, place = self._ruamel.constructor, _place(scalar.start_mark)
        try:
            value = constructor.yaml_constructors[tag](constructor, ScalarNode(tag, scalar.value))
        except (ValueError, LookupError):
            message = f"{scalar.value!r} is not a valid {tag.removeprefix(_TAG)}"
            raise Unreadable(message, "put it in quotes", place) from None
        if isinstance(value, float) and value - value != 0:
            raise Unreadable("JSON has no NaN or Infinity", "write a number", place)
        return value


def _unknown_tag(tag: object, event: Any) -> Unreadable:
    hint = "a tool file holds plain data; remove the tag"
    return Unreadable(f"the tag {str(tag)!r} is not supported", hint, _place(event.start_mark))


class TabScanner(Scanner):
    """ruamel's scanner, which also takes a tab where YAML does: anywhere but as indentation."""

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.reader.peek() == "\t" and not self._is_indentation(0):
            self.reader.forward()
            super().scan_to_next_token()

    def scan_plain_spaces(self, indent: int, start_mark: Any) -> Any:
        with self._tabs_as_spaces(0 if self.flow_level else indent):
            return super().scan_plain_spaces(indent, start_mark)

    def scan_block_scalar_indicators(self, start_mark: Any) -> Any:
        with self._tabs_as_spaces():
            return super().scan_block_scalar_indicators(start_mark)

    def scan_block_scalar_ignored_line(self, start_mark: Any) -> Any:
        with self._tabs_as_spaces():
            return super().scan_block_scalar_ignored_line(start_mark)

    def scan_tag(self) -> Any:
        with self._tabs_as_spaces():
            return super().scan_tag()

    def scan_directive(self) -> Any:
        with self._tabs_as_spaces():
            return super().scan_directive()

    @contextlib.contextmanager
    def _tabs_as_spaces(self, indent: int = 0) -> Iterator[None]:
        """Show the scanner a space for each tab, but for one in the first `indent` columns."""
        reader, peek = self.reader, self.reader.peek

        def peek_past_tabs(ahead: int = 0) -> Any:
            if (character := peek(ahead)) != "\t":
                return character
            return "\t" if reader.column + ahead < indent and self._is_indentation(ahead) else " "

        reader.peek = peek_past_tabs
        try:
            yield
        finally:
            reader.peek = peek

    def _is_indentation(self, ahead: int) -> bool:
        """Whether the tab that is `ahead` stands before the first word of its line."""
        reader = self.reader
        indentation = _INDENTATION.match(reader.buffer, max(reader.pointer - reader.column, 0))
        return indentation is not None and indentation.end() > reader.pointer + ahead
