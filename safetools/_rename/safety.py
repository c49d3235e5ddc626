"""Finds the renames that would change what a schema means."""

from collections.abc import Iterator, Mapping

from safetools._names import quoted
from safetools._rename.assign import aliases_at
from safetools._schema.graph import Graph
from safetools._schema.node import Node, Problem
from safetools._schema.patterns import Matcher
from safetools._schema.position import Position, identity
from safetools._schema.validation import Validation, Validator

_MOST_COMPARISONS = 10_000
_OTHER_NAME = "choose a name with `rename` that the schema treats alike, or `allow` this one"
_NO_RENAME = "change the schema there, or `allow` the names below it"


class Safety:
    """Checks a graph whose nodes have their aliases, before its schema is rewritten.

    `renaming` are the nodes whose values may hold a renamed key, at any depth.
    """

    def __init__(self, graph: Graph, renaming: set[Node], matcher: Matcher) -> None:
        self._graph = graph
        self._renaming = renaming
        self._matcher = matcher
        self._validator = Validator(graph)
        self._unresolved = {each.node for each in graph.references if each.target is None}

    def problems(self, positions: list[Position], *, exact: bool) -> list[Problem]:
        found = list(self._outside_arguments())
        for position in positions:
            if self._renaming.isdisjoint(position.nodes):
                continue
            if aliases := aliases_at(position):
                found += self._collisions(position, aliases)
                found += self._patterns(position, aliases)
                found += self._property_names(position, aliases)
            found += self._unique_items(position, exact)
            for node in self._unresolved.intersection(position.nodes):
                message = "refers to a schema that is not here, and that would keep the old names"
                found.append(Problem("unsafe-rename", node, message, _NO_RENAME))
        return list(dict.fromkeys(found))

    def _collisions(self, position: Position, aliases: Mapping[str, str]) -> Iterator[Problem]:
        owners = {key: key for node in position.nodes for key in node.keys if key not in aliases}
        for key, alias in aliases.items():
            if (other := owners.setdefault(alias, key)) != key:
                message = f"would be sent as {quoted(alias)}, and so would {quoted(other)}"
                hint = "give one of them another name with `rename`, or keep one with `allow`"
                yield _about(position, key, "name-collision", message, hint)

    def _patterns(self, position: Position, aliases: Mapping[str, str]) -> Iterator[Problem]:
        for pattern in dict.fromkeys(p for node in position.open for p in node.patterns):
            for key, alias in aliases.items():
                before, after = (self._matcher.search(pattern, name) for name in (key, alias))
                if before is None or after is None:
                    why = "cannot be compiled, or takes too long to match"
                elif before != after:
                    why = "matches only one of the two"
                else:
                    continue
                yield _unsafe(position, key, alias, f"`patternProperties` {quoted(pattern)} {why}")

    def _property_names(self, position: Position, aliases: Mapping[str, str]) -> Iterator[Problem]:
        for node in position.nodes:
            if "propertyNames" not in node.schema and "property_names" not in node.schema:
                continue
            for constraint in node.under("propertyNames"):
                for key, alias in aliases.items():
                    if why := self._treated_differently(constraint, key, alias):
                        yield _unsafe(position, key, alias, f"`propertyNames` {why}")

    def _treated_differently(self, constraint: Node, key: str, alias: str) -> str | None:
        validation = Validation(self._validator, self._matcher)
        try:
            before, after = (not validation.faults(constraint, name) for name in (key, alias))
        except RecursionError:
            return "refers to itself without end"
        if validation.is_undecided:
            return "has a pattern that cannot be compiled, or takes too long to match"
        return None if before == after else "accepts only one of the two"

    def _unique_items(self, position: Position, exact: bool) -> Iterator[Problem]:
        """Equal items stay equal only if every index renames the same keys."""
        if not position.width:
            return
        unique = (n for n in position.nodes if not n.is_value and n.schema.get("uniqueItems"))
        if node := next(unique, None):
            rest = position.item(position.width)
            if not (
                exact and self._alike([(position.item(i), rest) for i in range(position.width)])
            ):
                message = "has `uniqueItems`, and its items would not all be renamed alike"
                yield Problem("unsafe-rename", node, message, _NO_RENAME, ("uniqueItems",))

    def _alike(self, pairs: list[tuple[list[Node], list[Node]]]) -> bool:
        seen = set()
        for left, right in pairs:
            key = identity(left), identity(right)
            if key[0] == key[1] or key in seen or self._renaming.isdisjoint(left + right):
                continue
            seen.add(key)
            one, other = Position(left), Position(right)
            if len(seen) > _MOST_COMPARISONS or aliases_at(one) != aliases_at(other):
                return False
            if {n for n in one.open if n.patterns} != {n for n in other.open if n.patterns}:
                return False
            for name in one.declared.keys() | other.declared.keys():
                pairs.append((one.member(name, self._matcher), other.member(name, self._matcher)))
            pairs.append((one.any_other_member(), other.any_other_member()))
            pairs += ((one.item(i), other.item(i)) for i in range(max(one.width, other.width) + 1))
        return True

    def _outside_arguments(self) -> Iterator[Problem]:
        for node in self._graph.nodes:
            if node in self._renaming and not node.is_value and node.keyword == "contentSchema":
                message = "holds JSON as text, and keys inside a string cannot be renamed"
                yield Problem("unsafe-rename", node, message, _NO_RENAME)
        for reference in self._graph.references:
            if reference.lender and {reference.lender, reference.target} & self._renaming:
                message = "refers to something that is not written as a schema, beside a rename"
                yield Problem("unsafe-rename", reference.node, message, _NO_RENAME)


def _unsafe(position: Position, key: str, alias: str, reason: str) -> Problem:
    message = f"cannot be sent as {quoted(alias)}: {reason}"
    return _about(position, key, "unsafe-rename", message, _OTHER_NAME)


def _about(position: Position, key: str, rule: str, message: str, hint: str) -> Problem:
    for node in position.declared.get(key, ()):
        if not node.is_value:
            return Problem(rule, node, message, hint, name=key)
    return Problem(rule, position.nodes[0], f"has {quoted(key)}, which {message}", hint, name=key)
