"""The one walk: from a schema to a node for every subschema written in it."""

from collections.abc import Iterable, Mapping
from typing import Any

from safetools._schema.keywords import IDENTIFIERS, REFERENCES, SUBSCHEMAS, Applies, Holds, Keyword
from safetools._schema.node import Node, Problem, Step, Trail
from safetools._schema.snapshot import MAX_DEPTH, TOO_DEEP, LimitError

_LINKING = REFERENCES | IDENTIFIERS | {"discriminator"}
# Most nodes have only these, and need no closer look.
_LEAF = frozenset({"type", "description", "format", "enum", "default", "example", "nullable"})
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
    """Collects nodes, and the faults that would hide a name from it."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.objects: list[Node] = []  # the nodes that declare properties
        self.linking: list[Node] = []  # the nodes that refer, or have a name to be referred to by
        self.unreadable: list[Problem] = []
        self.other_mappings: list[tuple[Node, str]] = []  # under keys that take no subschema
        self.keywords: set[str] = (
            set()
        )  # those with subschemas that occur, as JSON Schema spells them
        self.parents: dict[Node, Node] = {}  # of each node that describes a part of the value
        # A reference can lead to a schema around ones that were visited before.
        self.visited: Mapping[int, Node] = {}

    def visit(self, schema: Any, trail: Trail, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise LimitError(TOO_DEEP)
        if type(schema) is not dict:
            return self._visit_other(schema, trail, depth)
        if self.visited and id(schema) in self.visited:
            return self.visited[id(schema)]
        node = Node(schema, trail, depth)
        self.nodes.append(node)
        if not depth or not _LEAF.issuperset(schema):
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
            self.unreadable.append(Problem(node, message, hint))
        return node

    def _descend(self, node: Node, spelling: str, value: Any) -> None:
        keyword = SUBSCHEMAS[spelling]
        self.keywords.add(keyword.name)
        holds = keyword.holds
        entries: Iterable[tuple[Step | None, Any]]
        if holds is Holds.MAP and type(value) is dict:
            entries = value.items()
            if not {str}.issuperset(map(type, value)):
                entries = self._with_text_keys(node, spelling, value)
            if keyword.name == "dependencies":  # its lists hold names, not schemas
                entries = [entry for entry in entries if not isinstance(entry[1], list)]
        elif holds in (Holds.LIST, Holds.ONE_OR_LIST) and type(value) is list:
            entries = enumerate(value)
        elif holds in (Holds.ONE, Holds.ONE_OR_LIST) and isinstance(value, dict | bool):
            entries = [(None, value)]
        else:
            message = f"has {kind_of(value)} as `{spelling}`, so the names in it cannot be checked"
            hint = f"`{spelling}` takes {holds.value}"
            self.unreadable.append(Problem(node, message, hint, (spelling,)))
            return
        visit, trail, depth = self.visit, node.trail, node.depth + 1
        children = {}
        for key, subschema in entries:
            children[key] = visit(subschema, (trail, spelling, key), depth)
        node.children = [*node.children, *children.values()]
        if children and keyword.applies is not Applies.ELSEWHERE:
            self._connect(node, keyword, children)

    def _with_text_keys(
        self, node: Node, spelling: str, value: dict[Any, Any]
    ) -> list[tuple[Step | None, Any]]:
        for key in value:
            if not isinstance(key, str):
                message = f"has the key {key!r} in `{spelling}`, which is not text"
                hint = "put the name in quotes"
                self.unreadable.append(Problem(node, message, hint, (spelling,)))
        return [entry for entry in value.items() if isinstance(entry[0], str)]

    def _connect(self, node: Node, keyword: Keyword, children: dict[Any, Node]) -> None:
        if keyword.name == "additionalItems" and not isinstance(node.schema.get("items"), list):
            return  # it means nothing there
        self.parents.update(dict.fromkeys(children.values(), node))
        match keyword.applies:
            case Applies.NAMED_MEMBER:
                node.properties = children
                self.objects.append(node)
            case Applies.ITEMS if None in children:
                node.other_items = [*node.other_items, children[None]]
            case Applies.ITEMS:
                node.prefix = list(children.values())
            case Applies.IN_PLACE:
                node.in_place = [*node.in_place, *children.values()]
            case Applies.MATCHING_MEMBERS:
                node.patterns = children
            case Applies.OTHER_MEMBERS:
                node.other_members = children[None]
                node.has_plain_others = _PLAIN.issuperset(children[None].schema)
            case Applies.UNEVALUATED_MEMBERS:
                node.unevaluated_members = children[None]
                node.has_plain_others = _PLAIN.issuperset(
                    (node.other_members or children[None]).schema
                )
            case Applies.UNEVALUATED_ITEMS:
                node.unevaluated_items = children[None]
            case Applies.ANY_ITEM:
                node.any_item = children[None]
