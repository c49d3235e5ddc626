"""`Node`: one subschema, with links to its children and to what it refers to."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from safetools._base.findings import Step as Step
from safetools._schema.keywords import standard

# (the parent's trail, keyword, key or index): a linked list, so that depth costs no memory.
Trail = tuple[Any, str, Step | None] | None

_NOTHING: Mapping[str, Any] = MappingProxyType({})


class Node:
    """One subschema, with links to its children and to what it refers to.

    Most nodes are leaves, so every link has an empty default on the class.
    """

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

    has_plain_others = True  # whether the schema for other members, if any, can hold no name
    is_choice = False  # stands for all the places that a dynamic reference may lead to
    same_as: "Node | None" = None  # the target of a node that only refers

    # `Mentions` sets these, for the renamer. No rule reads them.
    keys: Sequence[str] = ()  # every key of the described object that this node spells out
    values: Sequence["Node"] = ()  # stand for the objects in its `default`, `enum` and the like
    owner: "Node | None" = None  # set on those, and on the nodes inside them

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
        return [name for name in names if name not in ("type_unspecified", "")]

    def under(self, *keywords: str) -> list["Node"]:
        return [child for child in self.children if child.keyword in keywords]

    def unconditional(self) -> list["Node"]:
        """The schemas that a value must satisfy too, if it is to satisfy this one."""
        return [*self.targets[:1], *self.under("allOf")]


class NodeDefect(NamedTuple):
    """A defect at a node. `message` completes a sentence that begins with the node's path."""

    node: Node
    message: str
    hint: str = ""
    at: tuple[Step, ...] = ()  # further steps, to the keyword at fault
    name: str | None = None
    is_warning: bool = False  # even if the rule is an error
    is_unenforced: bool = False  # a constraint is lost: only a warning if the tool checks itself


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
