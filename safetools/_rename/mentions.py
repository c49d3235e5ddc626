"""Every place where a schema spells out a key of the object that it describes."""

from collections.abc import Iterator, Mapping
from typing import Any

from safetools._schema.graph import Graph
from safetools._schema.keywords import MANY_VALUES, NAMES, VALUES, Names
from safetools._schema.node import Node

_MENTIONING = VALUES | NAMES.keys()


def record_mentions(graph: Graph) -> list[Node]:
    """Set `keys` on the nodes that have any, and return those.

    An object in `default`, `enum` and the like spells out keys too, at any depth. It joins the
    graph as a node that describes exactly that value, and is renamed like any other.
    """
    mentioning: list[Node] = []
    for node in graph.nodes[:]:
        schema = node.schema
        if _MENTIONING.isdisjoint(schema):
            continue
        keys: list[Any] = []
        for keyword, value in schema.items():
            if keyword in NAMES:
                for spot in _spots(NAMES[keyword], value):
                    keys += spot.names
            elif keyword in VALUES and type(value) in (dict, list):
                is_many = keyword in MANY_VALUES and type(value) is list
                values = [each for each in (value if is_many else [value]) if _has_keys(each)]
                if values:
                    added = (_value_node(each, node, graph, mentioning) for each in values)
                    node.in_place = [*node.in_place, *added]
        if keys:
            node.keys = [key for key in keys if isinstance(key, str)]
            mentioning.append(node)
    return mentioning


def rename_mentions(node: Node) -> None:
    """Write the node's aliases into its schema."""
    if node.is_value:
        _Spot(node.schema).rename(node.aliases)
        return
    for keyword, value in node.schema.items():
        if keyword in NAMES:
            for spot in list(_spots(NAMES[keyword], value)):
                spot.rename(node.aliases)


class _Spot:
    """Names that stand as a dict's keys, as a list's items, or as one field of a dict."""

    def __init__(self, holder: dict[Any, Any] | list[Any], field: str | None = None) -> None:
        self._holder: Any = holder
        self._field = field
        self.names = self._holder if field is None else [dict(holder)[field]]

    def rename(self, aliases: Mapping[str, str]) -> None:
        holder = self._holder
        names = [aliases.get(name, name) if isinstance(name, str) else name for name in self.names]
        if self._field:
            holder[self._field] = names[0]
        elif type(holder) is list:
            holder[:] = names
        else:
            values = list(holder.values())
            holder.clear()
            holder.update(zip(names, values, strict=True))


def _spots(how: Names, value: Any) -> Iterator[_Spot]:
    if how is Names.LIST:
        if type(value) is list:
            yield _Spot(value)
    elif type(value) is not dict:
        return
    elif how is Names.PROPERTY_NAME:
        yield from (_Spot(value, f) for f in ("propertyName", "property_name") if f in value)
    else:
        yield _Spot(value)
        if how is Names.KEYS_AND_LISTS:
            yield from (_Spot(names) for names in value.values() if type(names) is list)


def _has_keys(value: Any) -> bool:
    if type(value) is list:
        return any(type(item) in (dict, list) for item in value)
    return type(value) is dict and bool(value)


def _value_node(value: Any, owner: Node, graph: Graph, mentioning: list[Node]) -> Node:
    node = Node(value if type(value) is dict else {}, owner.trail, owner.depth)
    node.is_value = True
    graph.nodes.append(node)
    if type(value) is dict:
        node.keys = [key for key in value if isinstance(key, str)]
        mentioning.append(node)
        node.properties = {
            key: _value_node(value[key], owner, graph, mentioning)
            for key in node.keys
            if _has_keys(value[key])
        }
    elif type(value) is list:
        node.prefix = [_value_node(item, owner, graph, mentioning) for item in value]
    node.children = [*node.properties.values(), *node.prefix]
    return node
