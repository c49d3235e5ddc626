"""Plausible arguments for a schema: every property, with a value of its type."""

import math
from typing import Any

from safetools._schema.node import Node, reachable

_MOST_VALUES = 2000
_ENDLESS = object()


def sample(root: Node) -> Any:
    budget = _MOST_VALUES

    def value(node: Node, within: frozenset[Node]) -> Any:
        nonlocal budget
        budget -= 1
        parts = reachable([node], _first_choices)
        if budget < 0 or len(within) > 100 or not within.isdisjoint(parts):
            return _ENDLESS
        within = within.union(parts)
        schema = {key: each for part in reversed(parts) for key, each in part.schema.items()}
        kind = next((kind for part in parts for kind in part.types if kind != "null"), None)
        properties = {key: child for part in parts for key, child in part.properties.items()}
        if "const" in schema:
            return schema["const"]
        if schema.get("enum") and isinstance(schema["enum"], list):
            return schema["enum"][0]
        if kind == "object" or (kind is None and properties):
            members = {key: value(child, within) for key, child in properties.items()}
            return {key: member for key, member in members.items() if member is not _ENDLESS}
        if kind == "array":
            children = next(filter(None, (part.prefix or part.other_items for part in parts)), ())
            items = [value(child, within) for child in children]
            return [item for item in items if item is not _ENDLESS]
        if kind in ("integer", "number"):
            return math.ceil(min(max(_bound(schema, "minimum"), 1), _bound(schema, "maximum")))
        return True if kind == "boolean" else "example"

    return value(root, frozenset())


def _first_choices(node: Node) -> list[Node]:
    branches = [each for each in node.under("anyOf", "oneOf") if each.types != ["null"]]
    return [*node.unconditional(), *branches[:1]]


def _bound(schema: dict[str, Any], keyword: str) -> float:
    bound = schema.get(keyword)
    if isinstance(bound, int | float):
        return bound
    return math.inf if keyword == "maximum" else -math.inf
