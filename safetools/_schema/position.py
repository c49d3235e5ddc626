"""All the subschemas that may describe one place in a value.

Which branch of an `anyOf` or `if` holds depends on the value, so a position has them all. That is
what lets the branches of one object agree on its keys.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from safetools._locks import lazy
from safetools._schema.node import Node, reachable
from safetools._schema.patterns import Matcher

Edges = Callable[[Node], Iterable[Node]]

IN_PLACE: Edges = operator.attrgetter("in_place")


def with_values(node: Node) -> Iterable[Node]:
    """The renamer's edges: an object in a `default` stands where its schema's value does."""
    return [*node.in_place, *node.values] if node.values else node.in_place


class Position:
    """The nodes for one place: `seeds`, and all that `edges` lead to.

    Unless `whole`, a schema for other members is passed over if it can hold no name.
    """

    def __init__(
        self,
        seeds: Iterable[Node],
        edges: Edges = IN_PLACE,
        *,
        whole: bool = False,
    ) -> None:
        self.nodes = reachable(seeds, edges)
        self.objects = [node for node in self.nodes if node.properties]
        self.open: list[Node] = []  # the nodes that look inside members which they do not name
        self.arrays: list[Node] = []
        self.width = 0  # items from this index on are all described alike
        self._evaluators: dict[Node, list[Node]] = {}
        for node in self.nodes:
            has_others = whole and (node.other_members or node.unevaluated_members)
            if node.patterns or has_others or not node.has_plain_others:
                self.open.append(node)
            if node.prefix or node.other_items or node.any_item or node.unevaluated_items:
                self.arrays.append(node)
                self.width = max(self.width, len(node.prefix))

    @lazy
    def declared(self) -> Mapping[str, list[Node]]:
        """Each key that some node names, and all its subschemas."""
        declared = defaultdict(list)
        for node in self.objects:
            for key, child in node.properties.items():
                declared[key].append(child)
        return dict(declared)

    def member(self, key: str, matcher: Matcher) -> list[Node]:
        """The seeds of the position of one member."""
        if len(self.objects) == 1:  # as most have, and then no index is worth building
            child = self.objects[0].properties.get(key)
            seeds = [child] if child else []
        else:
            seeds = list(self.declared.get(key, ()))
        for node in self.open:
            verdicts = {pattern: matcher.search(pattern, key) for pattern in node.patterns}
            seeds += (node.patterns[p] for p, matches in verdicts.items() if matches is not False)
            if key in node.properties or any(verdicts.values()):
                continue
            if node.other_members:
                seeds.append(node.other_members)
            elif node.unevaluated_members and not any(
                key in each.properties
                or each.other_members
                or any(matcher.search(pattern, key) for pattern in each.patterns)
                for each in self._always_with(node)
            ):
                seeds.append(node.unevaluated_members)
        return seeds

    def any_other_member(self) -> list[Node]:
        """Seeds that cover every member which no node names, whatever its key."""
        return [
            child
            for node in self.open
            for child in (*node.patterns.values(), node.other_members, node.unevaluated_members)
            if child
        ]

    def item(self, index: int) -> list[Node]:
        """The seeds of the position of one item."""
        seeds: list[Node] = []
        for node in self.arrays:
            seeds += [node.prefix[index]] if index < len(node.prefix) else node.other_items
            if node.any_item:
                seeds.append(node.any_item)
            if node.unevaluated_items and not any(
                index < len(each.prefix) or each.other_items for each in self._always_with(node)
            ):
                seeds.append(node.unevaluated_items)
        return seeds

    def below(self, matcher: Matcher) -> Iterator[list[Node]]:
        """The seeds of every position one step further in."""
        if self.open:
            yield from (self.member(key, matcher) for key in self.declared)
            yield self.any_other_member()
        elif len(self.objects) == 1:
            yield from ([child] for child in self.objects[0].properties.values())
        else:
            yield from self.declared.values()
        if self.arrays:
            yield from map(self.item, range(self.width + 1))

    @property
    def cost(self) -> int:
        """About how many steps it takes to build this position and to list those below it."""
        checks = sum(1 + len(node.patterns) for node in self.open)
        members = sum(len(node.properties) for node in self.objects)
        members += len(self.declared) * checks if checks else 0
        return len(self.nodes) + members + len(self.arrays) * self.width

    def _always_with(self, node: Node) -> list[Node]:
        if node not in self._evaluators:
            self._evaluators[node] = reachable([node], Node.unconditional)
        return self._evaluators[node]


def identity(seeds: Iterable[Node]) -> frozenset[Node]:
    """What tells a position from others. A bare `$ref` is the same place as its target."""
    return frozenset([seed.same_as or seed for seed in seeds])


def positions(
    nodes: list[Node], wanted: Callable[[Node], bool], matcher: Matcher, edges: Edges = IN_PLACE
) -> list[Position] | None:
    """Every position that has a wanted seed, from the root and from whatever it does not reach.

    A schema can be built to have exponentially many. Past a budget that is linear in its size,
    the answer is `None`.
    """
    budget = 500_000 + 10 * len(nodes)
    found: list[Position] = []
    seen: set[frozenset[Node]] = set()
    covered: set[Node] = set()
    for start in nodes:
        if start in covered or not wanted(start):
            continue
        pending = [[start]]
        while pending:
            seeds = pending.pop()
            covered.update(seeds)
            if (key := identity(seeds)) in seen:
                continue
            seen.add(key)
            position = Position(seeds, edges)
            budget -= position.cost
            if budget < 0:
                return None
            found.append(position)
            covered.update(position.nodes)
            pending += (seeds for seeds in position.below(matcher) if any(map(wanted, seeds)))
    return found
