"""Finds the keys of a value that its schema has no word for.

JSON Schema allows them, but a model's mangled optional key, such as `from1_`, would then vanish
without a sound. So where an object lists properties and says nothing of others, they are wrong.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from safetools._schema.node import Node, Step, reachable
from safetools._schema.patterns import Matcher
from safetools._schema.position import Position

_TESTS = ("if", "not")  # these ask about a value, and do not describe it
_SAYS_NOTHING = frozenset({"description", "title", "default", "$ref", "nullable"})


def undeclared_keys(
    root: Node, value: Any, matcher: Matcher
) -> Iterator[tuple[tuple[Step, ...], Mapping[str, list[Node]]]]:
    """The path of each such key, and the keys that are declared beside it."""
    pending: list[tuple[Any, tuple[Step, ...], list[Node], list[Node]]] = [
        (value, (), [root], [root])
    ]
    for inner, path, seeds, describing_seeds in pending:
        if not seeds or not isinstance(inner, dict | list):
            continue
        position = Position(seeds)
        describing = Position(describing_seeds, _describing)
        if isinstance(inner, list):
            for index, item in enumerate(inner):
                pending.append((item, (*path, index), position.item(index), describing.item(index)))
            continue
        known = _declared(position) if _is_closed(describing, describing_seeds) else None
        for key, member in inner.items():
            if known is not None and key not in known:
                yield (*path, key), describing.declared
            else:
                below = position.member(key, matcher), describing.member(key, matcher)
                pending.append((member, (*path, key), *below))


def _describing(node: Node) -> list[Node]:
    return [each for each in node.in_place if each.keyword not in _TESTS]


def _declared(position: Position) -> set[str]:
    lists = (node.schema.get("required") for node in position.nodes)
    required = (name for names in lists if isinstance(names, list) for name in names)
    return {*position.declared, *(name for name in required if isinstance(name, str))}


def _is_closed(position: Position, seeds: list[Node]) -> bool:
    if not position.declared or any(map(_admits_others, position.nodes)):
        return False
    if len(seeds) == 1 and _lists_properties(seeds[0]):
        return True
    # One of the alternatives may be a free-form object.
    branches = [*seeds, *(n for n in position.nodes if n.keyword in ("anyOf", "oneOf"))]
    return not any(map(_is_free_form, branches))


def _admits_others(node: Node) -> bool:
    others = (node.other_members, node.unevaluated_members)
    return bool(node.patterns) or any(each and each.verdict is not False for each in others)


def _lists_properties(node: Node) -> bool:
    return any(each.properties for each in reachable([node], Node.unconditional))


def _is_free_form(node: Node) -> bool:
    parts = reachable([node], Node.unconditional)
    if any(each.properties or each.under("anyOf", "oneOf") for each in parts):
        return False
    if any(each.types for each in parts):
        return any("object" in each.types for each in parts)
    return all(
        each.verdict is not False and _SAYS_NOTHING.issuperset(each.schema) for each in parts
    )
