"""Converts any schema to Gemini's typed Schema, and says which constraints that leaves out."""

import math
from collections import defaultdict
from typing import Any

from safetools._base.fields import get, listed
from safetools._schema.assertions import comparable, json_kind, usable_keywords
from safetools._schema.graph import Graph
from safetools._schema.keywords import TYPES
from safetools._schema.node import Node, reachable
from safetools._schema.snapshot import MAX_DEPTH
from safetools._schema.typed import is_null_branch

Typed = dict[str, Any]

_MOST_NODES = 20_000  # references are written out, which can multiply them
_NOTES = ("title", "description", "default", "example", "format")
_LIMITS = {
    "string": ("minLength", "maxLength", "pattern"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}
_HELD = {"type", "enum", "required", *(each for some in _LIMITS.values() for each in some)}
_FOLLOWED = ("properties", "allOf", "anyOf", "$defs", "definitions")
# The typed Schema has no way to say "any value", and Vertex demands a type.
_ANY_ITEM: list[Typed] = [{"type": kind} for kind in ("STRING", "NUMBER", "BOOLEAN", "OBJECT")]
_ANY: list[Typed] = [*_ANY_ITEM, {"type": "ARRAY", "items": {"anyOf": _ANY_ITEM}}, {"type": "NULL"}]


class _Endless(Exception):
    """A schema that is recursive, or too large once its references are written out."""


class TypedForm:
    """A schema as a typed Schema. `schema` is `None` if that cannot hold all of its properties."""

    def __init__(self, graph: Graph) -> None:
        self.left_out: defaultdict[Node, set[str]] = defaultdict(set)
        self._graph = graph
        self._budget = _MOST_NODES
        self._held: set[str] = set()
        try:
            self.schema: Typed | None = self._convert([graph.root], 0)
        except _Endless:
            self.schema = None
        used = reachable([graph.root], _describing)
        if graph.hides_names or not all(self._held.issuperset(node.properties) for node in used):
            self.schema = None

    def _convert(self, seeds: list[Node], depth: int, settled: tuple[Node, ...] = ()) -> Typed:
        """The schema of a value that fits all `seeds`. A branch of each `settled` is among them."""
        self._budget -= 1
        if depth > MAX_DEPTH or self._budget < 0:
            raise _Endless
        nodes = reachable(seeds, Node.unconditional)
        choices = [node for node in nodes if node not in settled and node.under("anyOf", "oneOf")]
        keywords = self._keywords(nodes)
        is_object = not depth or any(node.properties for node in nodes)
        if choices and not is_object:
            branches = [
                each for each in choices[0].under("anyOf", "oneOf") if each.verdict is not False
            ]
            chosen = (*settled, choices[0])
            return _union([self._convert([*seeds, each], depth + 1, chosen) for each in branches])
        kinds = self._kinds(keywords, nodes) if depth else ["object"]
        typed = [self._of_kind(kind, keywords, nodes, choices, depth) for kind in kinds]
        typed = typed or [each | _limits(each["type"].lower(), keywords) for each in _ANY]
        notes = {key: n.schema[key] for n in reversed(nodes) for key in _NOTES if key in n.schema}
        notes = {key: note for key, note in notes.items() if note is not None and note != "enum"}
        texts = (node.schema.get("description") for node in nodes)
        if descriptions := dict.fromkeys(text for text in texts if isinstance(text, str)):
            notes["description"] = " ".join(descriptions)
        nulls = [{"type": "NULL"}] * any(node.schema.get("nullable") is True for node in nodes)
        return _union([*({**notes, **each} for each in typed), *nulls])

    def _keywords(self, nodes: list[Node]) -> dict[str, Any]:
        """The constraints of all `nodes` together: the tightest bound, and the common members."""
        merged: dict[str, Any] = {"required": {}}
        for node in nodes:
            usable = usable_keywords(node, typed=self._graph.typed)
            merged["required"] |= usable.pop("required", {})
            lost = {child.keyword for child in node.children if _is_lost(child)}
            for keyword, value in usable.items():
                key, value = _as_held(keyword, value, node)
                if key in _HELD:
                    merged[key] = _both(key, merged.get(key, value), value)
                if key not in _HELD or (key == "pattern" and merged[key] != value):
                    lost.add(keyword)
            if lost:
                self.left_out[node] |= lost
        return merged

    def _kinds(self, keywords: dict[str, Any], nodes: list[Node]) -> list[str]:
        """The types that are declared, or else implied. With none, a value may be anything."""
        if "type" in keywords:
            declared = [node.types for node in nodes if node.types and TYPES.issuperset(node.types)]
            taken = [{*each, "integer"} if "number" in each else {*each} for each in declared]
            named = dict.fromkeys(kind for each in declared for kind in each)
            common = [kind for kind in named if all(kind in each for each in taken)]
            if not common:
                self.left_out[nodes[0]].add("type")
            fitting = [k for k in common if "enum" not in keywords or _members_of(k, keywords)]
            return fitting or common or declared[0]
        if any(map(is_null_branch, nodes)):
            return ["null"]
        if members := keywords.get("enum"):
            is_whole = _members_of("integer", keywords) == _members_of("number", keywords)
            found = dict.fromkeys(map(json_kind, members))
            return ["integer" if kind == "number" and is_whole else kind for kind in found]
        if any(node.properties for node in nodes):
            return ["object"]
        return ["array"] if any(node.other_items or node.prefix for node in nodes) else []

    def _of_kind(
        self,
        kind: str,
        keywords: dict[str, Any],
        nodes: list[Node],
        choices: list[Node],
        depth: int,
    ) -> Typed:
        typed: Typed = {"type": kind.upper(), **_limits(kind, keywords)}
        if "enum" in keywords and (members := _members_of(kind, keywords)) != [None]:
            if kind == "string" and members and all(members):  # "" gets a 400
                typed["enum"] = members
            elif kind in ("integer", "number") and members:  # as the docstring of `Schema` has it
                typed |= {"format": "enum", "enum": list(map(str, members))}
            else:
                self.left_out[nodes[0]].add("enum")
        if kind == "array":
            # A tuple becomes an array of any of its items.
            prefix = [self._convert([each], depth + 1) for node in nodes for each in node.prefix]
            items = [each for node in nodes for each in node.other_items if each.verdict is None]
            rest = [self._convert(items, depth + 1)] if items or not prefix else []
            typed["items"] = _union(prefix + rest)
        if kind == "object":
            typed |= self._members(keywords["required"], nodes, choices, depth)
        return typed

    def _members(
        self, required: dict[str, None], nodes: list[Node], choices: list[Node], depth: int
    ) -> Typed:
        """An object's properties. Those of its branches become optional ones of its own."""
        own: dict[str, list[Node]] = defaultdict(list)
        optional: dict[str, list[Node]] = defaultdict(list)

        def open_branches(node: Node) -> list[Node]:
            is_settled = node in nodes and node not in choices
            unused = ("if", "not", "anyOf", "oneOf") if is_settled else ("if", "not")
            return [each for each in node.in_place if each.keyword not in unused]

        for node in reachable(nodes, open_branches):
            for name, child in node.properties.items():
                if child.verdict is not False:
                    (own if node in nodes else optional)[name].append(child)
                self._held.add(name)
        for node in choices:
            self.left_out[node] |= {child.keyword for child in node.under("anyOf", "oneOf")}
        properties = {name: self._convert(children, depth + 1) for name, children in own.items()}
        for name, children in optional.items():
            if name not in own:
                properties[name] = _union([self._convert([each], depth + 1) for each in children])
        names = [name for name in required if name in properties]
        if len(names) < len(required):
            self.left_out[nodes[0]].add("required")
        orders = (listed(get(node.schema, "propertyOrdering")) for node in nodes)
        order = list(dict.fromkeys(n for each in orders for n in each if str(n) in properties))
        members = {"properties": properties, "required": names, "propertyOrdering": order}
        return {key: each for key, each in members.items() if each}


def _as_held(keyword: str, value: Any, node: Node) -> tuple[str, Any]:
    """A constraint in the words that the typed Schema has for it, if it has any."""
    if keyword == "const":
        return "enum", value
    if keyword.startswith("exclusive") and node.types == ["integer"] and math.isfinite(value):
        is_lower = keyword == "exclusiveMinimum"
        return ("minimum", math.floor(value) + 1) if is_lower else ("maximum", math.ceil(value) - 1)
    return keyword, value


def _both(keyword: str, one: Any, other: Any) -> Any:
    """The value of a keyword that says what two values do. Of two patterns it is the first."""
    if keyword == "enum":
        common = set(map(comparable, other))
        return [member for member in one if comparable(member) in common]
    if keyword.startswith(("min", "max")):
        return max(one, other) if keyword.startswith("min") else min(one, other)
    return one


def _limits(kind: str, keywords: dict[str, Any]) -> Typed:
    return {key: keywords[key] for key in _LIMITS.get(kind, ()) if key in keywords}


def _members_of(kind: str, keywords: dict[str, Any]) -> list[Any]:
    """The members of the enum that are of one type."""
    if kind == "integer":
        return [int(each) for each in _members_of("number", keywords) if each % 1 == 0]
    return [each for each in keywords["enum"] if json_kind(each) == kind]


def _is_lost(child: Node) -> bool:
    """Whether a subschema constrains the value in a way that the typed Schema cannot."""
    if child.keyword in _FOLLOWED or (child.keyword == "items" and child.key is None):
        return child.verdict is False
    return child.verdict is False or bool(child.schema)


def _describing(node: Node) -> list[Node]:
    unused = ("if", "not", "$defs", "definitions")
    return [*node.targets, *(child for child in node.children if child.keyword not in unused)]


def _union(schemas: list[Typed]) -> Typed:
    """A schema for any of these. It has nothing beside `anyOf`, which Vertex would refuse."""
    branches: list[Typed] = []
    for branch in (each for schema in schemas for each in schema.get("anyOf", [schema])):
        if branch not in branches:
            branches.append(branch)
    others = [each for each in branches if each["type"] != "NULL"]
    if others and len(others) < len(branches):
        branches = [{**each, "nullable": True} for each in others]
    return branches[0] if len(branches) == 1 else {"anyOf": branches}
