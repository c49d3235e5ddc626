"""A whole schema as linked nodes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from safetools._locks import lazy
from safetools._schema.node import Node
from safetools._schema.references import Reference, link
from safetools._schema.snapshot import snapshot
from safetools._schema.walk import Walk

# Through a long chain of references a path grows without end; a definition's name then serves.
_LONGEST_PATH = 1000


class Graph:
    """The nodes of a private copy of `schema`. Raises `LimitError` past a limit.

    `typed` says that the schema stands in `parameters`, where `ref` is a keyword.
    """

    def __init__(self, schema: Any, *, typed: bool = False) -> None:
        self.schema = snapshot(schema)
        self.typed = typed
        walk = Walk()
        self.root = walk.visit(self.schema, None, 0)
        self.references: list[Reference] = (
            link(walk, self.root, typed=typed) if walk.linking else []
        )
        self.nodes = walk.nodes
        self.objects = walk.objects
        self.unreadable = walk.unreadable
        self.parents = walk.parents
        self.keywords = walk.keywords
        self.other_mappings = walk.other_mappings

    @lazy
    def property_names(self) -> dict[str, Node]:
        """The names that are declared at any depth, in order, each with one of its schemas."""
        names: dict[str, Node] = {}
        for node in self.objects:
            names.update(node.properties)
        return names

    @property
    def unresolved(self) -> list[Reference]:
        return [reference for reference in self.references if reference.target is None]

    @property
    def hides_names(self) -> bool:
        """Whether a part of the schema could not be followed."""
        return bool(self.unreadable or self.unresolved)

    def having(self, keyword: str) -> list[Node]:
        """The nodes that have subschemas under `keyword`."""
        return [node for node in self.nodes if node.children and node.under(keyword)]

    def is_only_a_reference(self, node: Node) -> bool:
        """Whether a node's other keywords do not count: up to draft 7, none beside `$ref` does."""
        return "$ref" in node.schema and "draft-0" in str(self.root.schema.get("$schema"))

    def leading_to(self, goals: Iterable[Node]) -> set[Node]:
        """`goals`, and every node that describes a value with one of theirs inside it."""
        found = set(goals)
        pending, parents, referrers = list(found), self.parents, self._referrers
        for node in pending:
            for outer in (parents.get(node), *referrers.get(node, ())):
                if outer is not None and outer not in found:
                    found.add(outer)
                    pending.append(outer)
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
