"""`Graph`: a copy of a schema, as nodes with their references resolved."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from safetools._base.locks import lazy
from safetools._schema.keywords import is_before_2019
from safetools._schema.node import Node
from safetools._schema.references import Reference, link
from safetools._schema.snapshot import snapshot
from safetools._schema.walk import Walk

# Through a long chain of references a path grows without end; a definition's name then serves.
_LONGEST_PATH = 1000


class Graph(Walk):
    """The nodes of a private copy of `schema`. Raises `LimitError` past a limit.

    `typed` says that the schema stands in `parameters`, where `ref` is a keyword.
    """

    references: Sequence[Reference] = ()
    unresolved: Sequence[Reference] = ()

    def __init__(self, schema: Any, *, typed: bool = False) -> None:
        super().__init__()
        self.schema = snapshot(schema)
        self.typed = typed
        self.root = self.visit(self.schema, None, 0)
        if self.linking:
            self.references = link(self, self.root, typed=typed)
            self.unresolved = [each for each in self.references if each.target is None]
        # The names that are declared at any depth, in order, each with one of its schemas.
        self.property_names: dict[str, Node] = {}
        for node in self.objects:
            self.property_names.update(node.properties)

    @property
    def hides_names(self) -> bool:
        """Whether a part of the schema could not be followed."""
        return bool(self.unreadable or self.unresolved)

    def is_only_a_reference(self, node: Node) -> bool:
        """Whether a node's other keywords do not count: up to draft 7, none beside `$ref` does."""
        return "$ref" in node.schema and is_before_2019(self.root.schema)

    def leading_to(self, goals: Iterable[Node]) -> set[Node]:
        """`goals`, and every node that describes a value with one of theirs inside it."""
        found = set(goals)
        pending, parents = list(found), self.parents
        referrers = self._referrers
        for node in pending:
            if (parent := parents.get(node)) and parent not in found:
                found.add(parent)
                pending.append(parent)
            if node in referrers:
                pending += (fresh := set(referrers[node]).difference(found))
                found |= fresh
        return found

    @lazy
    def _referrers(self) -> dict[Node, list[Node]]:
        referrers = defaultdict(list)
        for reference in self.references:
            if target := reference.target:
                referrers[target].append(reference.node)
        for choice in (target for target in list(referrers) if target.is_choice):
            for target in choice.targets:
                referrers[target].append(choice)
        return referrers

    def path(self, node: Node) -> str:
        """Where the node's value stands in a call's arguments, such as `relations[].from`."""
        return self._paths.get(node, "")

    @lazy
    def _paths(self) -> dict[Node, str]:
        paths: dict[Node, str] = {}
        for start in self.nodes:  # the root, then whatever nothing leads to
            if start in paths:
                continue
            paths[start] = ".".join(map(str, start.steps))
            queue = [start]
            for node in queue:
                for child, path in _paths_below(node, paths[node]):
                    if child not in paths:
                        paths[child] = path
                        queue.append(child)
        return paths


def _paths_below(node: Node, path: str) -> Iterator[tuple[Node, str]]:
    dotted = f"{path}." if path else ""
    for child in node.children:
        match child.keyword:
            case "$defs" | "definitions":
                pass
            case "properties":
                yield child, f"{dotted}{child.key}"
            case "patternProperties" | "additionalProperties" | "unevaluatedProperties":
                yield child, f"{dotted}*"
            case "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains":
                yield child, f"{path}[{'' if child.key is None else child.key}]"
            case _:
                yield child, path
    if len(path) < _LONGEST_PATH:
        for target in node.targets:
            yield target, path
