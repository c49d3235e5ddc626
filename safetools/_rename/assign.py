"""Chooses the alias of every key, so that all the nodes of one object agree."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from safetools._names import is_identifier
from safetools._policy import Policy, refusing_rule
from safetools._rename.aliases import mapped_name, property_alias
from safetools._schema.graph import Graph
from safetools._schema.node import Node
from safetools._schema.position import Position

# A name after `case` and `rename`, and whether it still needs an automatic alias.
Change = tuple[str, bool]


def wanted_changes(graph: Graph, policy: Policy) -> dict[str, Change]:
    """The declared names that will not go out as they are."""
    changes = {}
    is_mapped, is_automatic = policy.case or policy.rename, policy.auto_rename
    for node in graph.objects:
        for name in node.properties:
            mapped = mapped_name(name, policy) if is_mapped else name
            needs_alias = is_automatic and refusing_rule(policy, mapped) is not None
            if needs_alias or mapped != name:
                changes[name] = mapped, needs_alias
    return changes


def assign_aliases(positions: Iterable[Position], changes: Mapping[str, Change]) -> list[Node]:
    """Set `aliases` on each node that spells out a renamed key, and return those nodes."""
    renamed = []
    for group in _groups(positions):
        table = _table(group, changes)
        for node in group:
            if aliases := {key: table[key] for key in node.keys if key in table}:
                node.aliases = aliases
                renamed.append(node)
    return renamed


def _groups(positions: Iterable[Position]) -> Iterable[list[Node]]:
    """Nodes that meet at a position, directly or through others.

    A shared definition is written once, so it has one spelling for all the objects that use it.
    """
    leaders: dict[Node, Node] = {}

    def leader(node: Node) -> Node:
        while (above := leaders.setdefault(node, node)) is not node:
            leaders[node] = node = leaders[above]
        return node

    for position in positions:
        meeting = [leader(node) for node in position.nodes if node.keys]
        for node in meeting:
            leaders[node] = meeting[0]
    groups = defaultdict(list)
    for node in leaders:
        groups[leader(node)].append(node)
    return groups.values()


def _table(group: list[Node], changes: Mapping[str, Change]) -> dict[str, str]:
    # Not a set: visiting the names in the order of their hashes is slow when there are very many.
    declared = dict.fromkeys(
        name for node in group if not node.is_value for name in node.properties if name in changes
    )
    table = {name: changes[name][0] for name in declared if not changes[name][1]}
    if automatic := [name for name in declared if name not in table]:
        taken = {table.get(key, key) for node in group for key in node.keys}
        # The order is the names' own, and `id` has a better claim to `id_` than `$id` has.
        for name in sorted(sorted(automatic), key=is_identifier, reverse=True):
            table[name] = property_alias(changes[name][0], taken)
            taken.add(table[name])
    return table


def aliases_at(position: Position) -> dict[str, str]:
    return {key: alias for node in position.nodes for key, alias in node.aliases.items()}
