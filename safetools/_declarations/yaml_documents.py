"""YAML 1.2 as plain JSON values, with the line of any key on demand.

Values are built here from ruamel's nodes, because its own loader makes objects of dates, lets a
key be a boolean or a number, and misses a repeated key beside `<<`.
"""

from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from safetools._declarations.documents import Document, Unreadable, repeated_key
from safetools._schema.node import Step
from safetools._schema.snapshot import MAX_NODES

_TAG = "tag:yaml.org,2002:"
_TEXT = {_TAG + name for name in ("str", "timestamp", "value", "merge", "yaml")}
_TYPED = {_TAG + name for name in ("int", "float", "bool", "null")}
_SYNTAX_HINT = "indent with spaces, and quote a key or text that begins with a sign or has `: `"


def read_yaml(raw: bytes) -> list[Document]:
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False  # YAML lets an anchor be defined again
    try:
        roots = list(yaml.compose_all(raw))
    except ReaderError as error:
        message = f"this is not text in UTF-8 or UTF-16: {error.reason}, at byte {error.position}"
        raise Unreadable(message, "save it as UTF-8") from None
    except MarkedYAMLError as error:
        cause = ", ".join(filter(None, (error.context, error.problem)))
        mark = error.problem_mark or error.context_mark
        place = (mark.line + 1, mark.column + 1) if mark else None
        raise Unreadable(f"this is not valid YAML: {cause}", _SYNTAX_HINT, place) from None
    except (YAMLError, AssertionError) as error:  # ruamel asserts on an unknown %YAML version
        raise Unreadable(f"this is not valid YAML: {error}") from None
    documents = [_Tree(root, yaml).document() for root in roots]
    return [document for document in documents if document.content is not None]


def _place(node: Node) -> tuple[int, int]:
    return node.start_mark.line + 1, node.start_mark.column + 1


class _Tree:
    def __init__(self, root: Node, yaml: YAML) -> None:
        self._root = root
        self._scalars = yaml.constructor
        self._built: dict[int, Any] = {}  # an anchor's value is built once, and shared
        self._open: set[int] = set()
        self._members: dict[int, dict[str, tuple[Node, Node]]] = {}
        self._merged = 0

    def document(self) -> Document:
        return Document(self._value(self._root), self._locate)

    def _locate(self, steps: Sequence[Step]) -> tuple[int, int]:
        label = node = self._root
        for step in map(str, steps):
            if step in self._members.get(id(node), ()):
                label, node = self._members[id(node)][step]
            elif isinstance(node, SequenceNode) and step.isdecimal():
                label = node = node.value[int(step)]
            else:
                break
        return _place(label)

    def _value(self, node: Node) -> Any:
        if isinstance(node, ScalarNode):
            return self._scalar(node)
        if id(node) in self._open:
            raise Unreadable("this anchor contains itself", "use `$ref` to recur", _place(node))
        if id(node) not in self._built:
            self._open.add(id(node))
            if node.tag == _TAG + "seq" and isinstance(node, SequenceNode):
                self._built[id(node)] = [self._value(item) for item in node.value]
            elif node.tag == _TAG + "map" and isinstance(node, MappingNode):
                members = self._members[id(node)] = self._with_merges(node)
                self._built[id(node)] = {k: self._value(v) for k, (_, v) in members.items()}
            else:
                raise _unknown_tag(node)
            self._open.remove(id(node))
        return self._built[id(node)]

    def _scalar(self, node: ScalarNode) -> Any:
        if node.tag in _TEXT:
            return node.value
        if node.tag not in _TYPED:
            raise _unknown_tag(node)
        if "_" in node.value:  # ruamel reads 2024_01 as a number, which in YAML 1.2 it is not
            return node.value
        try:
            value = self._scalars.yaml_constructors[node.tag](self._scalars, node)
        except (ValueError, LookupError):
            message = f"{node.value!r} is not a valid {str(node.tag).removeprefix(_TAG)}"
            raise Unreadable(message, "put it in quotes", _place(node)) from None
        if isinstance(value, float) and value - value != 0:
            raise Unreadable("JSON has no NaN or Infinity", "write a number", _place(node))
        return value

    def _with_merges(self, node: MappingNode) -> dict[str, tuple[Node, Node]]:
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise Unreadable("this key is not a name", "write it as text", _place(key))
            if key.tag not in _TEXT | _TYPED:
                raise _unknown_tag(key)
            if key.tag == _TAG + "merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(self._value(source), dict):
                        raise Unreadable("`<<` can merge only mappings", place=_place(source))
                    self._merged += len(self._members[id(source)])
                    if self._merged > 10 * MAX_NODES:
                        raise Unreadable("`<<` merges too many keys", place=_place(source))
                    for name, member in self._members[id(source)].items():
                        merged.setdefault(name, member)
            elif key.value in own:
                raise repeated_key(key.value, _place(key))
            else:
                own[key.value] = key, value
        return merged | own


def _unknown_tag(node: Node) -> Unreadable:
    hint = "a tool file holds plain data; remove the tag"
    return Unreadable(f"the tag {str(node.tag)!r} is not supported", hint, _place(node))
