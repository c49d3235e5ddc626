"""One subschema, where it is written, and which others describe the parts of its value."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from safetools._findings import Severity
from safetools._schema.keywords import standard

Step = str | int
# (the parent's trail, keyword, key or index): a linked list, so that depth costs no memory.
Trail = tuple[Any, str, Step | None] | None

_NOTHING: Mapping[str, Any] = MappingProxyType({})


class Node:
    """Most nodes are leaves, so every edge has an empty default on the class."""

    verdict: bool | None = None  # set for the schemas `true` and `false`
    children: Sequence["Node"] = ()  # every subschema written directly inside this one
    targets: Sequence["Node"] = ()  # what its references resolve to

    in_place: Sequence["Node"] = ()  # all that may describe the same value, targets included
    properties: Mapping[str, "Node"] = _NOTHING
    patterns: Mapping[str, "Node"] = _NOTHING
    other_members: "Node | None" = None
    unevaluated_members: "Node | None" = None
    prefix: Sequence["Node"] = ()
    other_items: Sequence["Node"] = ()
    unevaluated_items: "Node | None" = None
    any_item: "Node | None" = None

    # The renamer sets these.
    is_value = False  # stands for an object or array in `default`, `enum` and the like
    keys: Sequence[str] = ()  # every key of the described object that this node spells out
    aliases: Mapping[str, str] = _NOTHING

    def __init__(self, schema: dict[str, Any], trail: Trail, depth: int) -> None:
        self.schema = schema
        self.trail = trail
        self.depth = depth

    @property
    def keyword(self) -> str:
        """The keyword that this node is written under, in JSON Schema's spelling."""
        return standard(self.trail[1]) if self.trail else ""

    @property
    def key(self) -> Step | None:
        return self.trail[2] if self.trail else None

    @property
    def steps(self) -> tuple[Step, ...]:
        backwards: list[Step] = []
        trail = self.trail
        while trail:
            trail, keyword, key = trail
            backwards += (keyword,) if key is None else (key, keyword)
        return tuple(reversed(backwards))

    @property
    def types(self) -> list[str]:
        """The declared types, in lower case."""
        declared = self.schema.get("type")
        listed = declared if isinstance(declared, list) else [declared]
        names = (name.lower() for name in listed if isinstance(name, str))
        return [name for name in names if name != "type_unspecified"]

    def under(self, *keywords: str) -> list["Node"]:
        return [child for child in self.children if child.keyword in keywords]

    def unconditional(self) -> list["Node"]:
        """The schemas that a value must satisfy too, if it is to satisfy this one."""
        return [*self.targets[:1], *self.under("allOf")]

    def successors(self) -> Iterator["Node"]:
        """Every node that may describe this node's value, or a member or item of it."""
        yield from self.in_place
        yield from self.properties.values()
        yield from self.patterns.values()
        yield from self.prefix
        yield from self.other_items
        rest = (self.other_members, self.unevaluated_members, self.unevaluated_items, self.any_item)
        yield from filter(None, rest)


class Problem(NamedTuple):
    """A defect at a node. `message` completes a sentence that begins with the node's path."""

    rule: str
    node: Node
    message: str
    hint: str = ""
    at: tuple[Step, ...] = ()  # further steps, to the keyword at fault
    name: str | None = None
    severity: Severity | None = None  # where it is not the rule's own


def reachable(start: Iterable[Node], edges: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """`start` and all that its edges lead to, each once, nearest first."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for node in found:
        for neighbour in edges(node):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found


def pointer(steps: Iterable[Step]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)
