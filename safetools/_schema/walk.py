"""Makes a node of every subschema in a schema."""

from collections.abc import Mapping
from typing import Any

from safetools._schema.keywords import IDENTIFIERS, REFERENCES, SUBSCHEMAS, Holds
from safetools._schema.node import Node, NodeDefect, Trail
from safetools._schema.snapshot import MAX_DEPTH, TOO_DEEP, LimitError

_LINKING = REFERENCES | IDENTIFIERS | {"discriminator"}
_LISTS, _SINGLES = (Holds.LIST, Holds.ONE_OR_LIST), (Holds.ONE, Holds.ONE_OR_LIST)
_PLAIN = frozenset({"type", "format", "description", "title", "nullable"})

_JSON_NAMES = {
    str: "text",
    list: "a list",
    dict: "a mapping",
    type(None): "null",
    bool: "a boolean",
}


def kind_of(value: object) -> str:
    if type(value) in (int, float):
        return "a number"
    return _JSON_NAMES.get(type(value), f"a {type(value).__name__}")


class Walk:
    """Collects the nodes of one schema, and what later steps would otherwise search them for."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.objects: list[Node] = []  # the nodes that declare properties
        self.linking: list[Node] = []  # the nodes that refer, or have a name to be referred to by
        self.unreadable: list[NodeDefect] = []  # the faults that hide names
        self.other_mappings: list[tuple[Node, str]] = []  # under keys that take no subschema
        self.parents: dict[Node, Node] = {}  # of each node that describes a part of the value
        # A reference can lead to a schema around ones that were visited before.
        self.visited: Mapping[int, Node] = {}

    def visit(self, schema: Any, trail: Trail, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise LimitError(TOO_DEEP)
        if type(schema) is not dict:
            return self._visit_other(schema, trail, depth)
        if id(schema) in self.visited:
            return self.visited[id(schema)]
        node = Node(schema, trail, depth)
        self.nodes.append(node)
        if not _LINKING.isdisjoint(schema):
            self.linking.append(node)
        for spelling, value in schema.items():
            if spelling in SUBSCHEMAS:
                if value is not None:
                    self._descend(node, spelling, value)
            elif type(value) is dict:
                self.other_mappings.append((node, spelling))
        return node

    def _visit_other(self, schema: Any, trail: Trail, depth: int) -> Node:
        node = Node({}, trail, depth)
        self.nodes.append(node)
        node.verdict = schema is not False
        if not isinstance(schema, bool):
            message = f"is {kind_of(schema)}, not a schema"
            hint = 'write a mapping, such as {"type": "string"}; parse JSON text first'
            self.unreadable.append(NodeDefect(node, message, hint))
        return node

    def _descend(self, node: Node, spelling: str, value: Any) -> None:
        name, holds, link = SUBSCHEMAS[spelling]
        visit, trail, depth, kind = self.visit, node.trail, node.depth + 1, type(value)
        linked: Any
        if holds is Holds.MAP and kind is dict:
            linked = {}
            for key, schema in value.items():
                if not isinstance(key, str):
                    message = f"has the key {key!r} in `{spelling}`, which is not text"
                    self._refuse(node, spelling, message, "put the name in quotes")
                elif name != "dependencies" or type(schema) is not list:  # its lists hold names
                    linked[key] = visit(schema, (trail, spelling, key), depth)
            children = [*linked.values()]
        elif kind is list and holds in _LISTS:
            linked = children = [visit(s, (trail, spelling, i), depth) for i, s in enumerate(value)]
            name, _, link = SUBSCHEMAS["prefixItems" if name == "items" else name]
        elif (kind is dict or kind is bool) and holds in _SINGLES:
            children = [linked := visit(value, (trail, spelling, None), depth)]
            if name == "additionalItems" and not isinstance(node.schema.get("items"), list):
                link = ""  # it means nothing there
        else:
            message = f"has {kind_of(value)} as `{spelling}`, so the names in it cannot be checked"
            self._refuse(node, spelling, message, f"`{spelling}` takes {holds.value}")
            return
        node.children = [*node.children, *children]
        if not (children and link):
            return
        for child in children:
            self.parents[child] = node
        if link == "properties":
            self.objects.append(node)
        elif link in ("in_place", "other_items"):  # several keywords add to these
            linked = [*getattr(node, link), *children]
        elif link in ("other_members", "unevaluated_members"):
            node.has_plain_others = _PLAIN.issuperset((node.other_members or linked).schema)
        setattr(node, link, linked)

    def _refuse(self, node: Node, spelling: str, message: str, hint: str) -> None:
        self.unreadable.append(NodeDefect(node, message, hint, (spelling,)))
