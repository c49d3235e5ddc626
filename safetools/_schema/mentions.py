"""Finds each place where a schema names a property: `required`, `default` and so on."""

from collections.abc import Iterator
from typing import Any

from safetools._schema.graph import Graph
from safetools._schema.keywords import MANY_VALUES, NAMES, VALUES, Names
from safetools._schema.node import Node, Step, Trail

_HOLDERS: dict[Names, Any] = {Names.LIST: list}


class Mentions:
    """The nodes of a graph that spell out keys. Each of them gets its `keys`.

    An object in `default`, `enum` and the like spells out keys too, at any depth. It gets a node
    that describes exactly that value, and is renamed like any other.
    """

    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Node] = []
        self.values: list[Node] = []
        self._parents = graph.parents
        for node in graph.nodes:
            self._read(node)

    def _read(self, node: Node) -> None:
        keys: list[Any] = []
        for keyword, value in node.schema.items():
            if keyword in NAMES:
                for _, names in spelt_out(NAMES[keyword], value):
                    keys += [names] if type(names) is str else names
            elif keyword in VALUES and _has_keys(value):
                is_many = keyword in MANY_VALUES and type(value) is list
                entries = enumerate(value) if is_many else [(None, value)]
                added = (
                    self._value(each, node, (node.trail, keyword, index))
                    for index, each in entries
                    if _has_keys(each)
                )
                node.values = [*node.values, *added]
        if keys:
            node.keys = [key for key in keys if isinstance(key, str)]
            self.nodes.append(node)

    def _value(self, value: Any, parent: Node, trail: Trail) -> Node:
        node = Node(value if type(value) is dict else {}, trail, parent.depth)
        node.owner = parent.owner or parent
        self._parents[node] = parent
        self.values.append(node)
        if type(value) is dict:
            node.keys = [key for key in value if isinstance(key, str)]
            self.nodes.append(node)
            node.properties = {
                key: self._value(value[key], node, (trail, key, None))
                for key in node.keys
                if _has_keys(value[key])
            }
        elif type(value) is list:
            node.prefix = [
                self._value(item, node, (trail, str(index), None))
                for index, item in enumerate(value)
            ]
        return node


def spelt_out(how: Names, value: Any) -> Iterator[tuple[Step | None, Any]]:
    """Where a keyword's value has names: as a dict's keys, as a list's items, or as one text.

    Each comes with its key in `value`, or with `None` if it is `value` itself.
    """
    if not isinstance(value, _HOLDERS.get(how, dict)):
        return
    if how is Names.PROPERTY_NAME:
        fields = ("propertyName", "property_name")
        yield from ((field, value[field]) for field in fields if type(value.get(field)) is str)
        return
    yield None, value
    if how is Names.KEYS_AND_LISTS:
        yield from ((key, names) for key, names in value.items() if type(names) is list)


def _has_keys(value: Any) -> bool:
    if type(value) is list:
        return any(type(item) in (dict, list) for item in value)
    return type(value) is dict and bool(value)
