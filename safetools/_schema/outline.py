"""Which keys and types a schema takes at each place of a value, with all its branches together.

An undeclared key is wrong where an object lists properties and says nothing of others. JSON Schema
would allow it, but then an optional key that a model has mangled, such as `from1_`, would be lost.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from safetools._base.locks import lazy
from safetools._schema.assertions import json_kind, usable_keywords
from safetools._schema.graph import Graph
from safetools._schema.keywords import TYPES
from safetools._schema.node import Node, Step, reachable
from safetools._schema.patterns import Matcher
from safetools._schema.position import Position

_TESTS = ("if", "not")  # these ask about a value, and do not describe it
# Which members or items these describe depends on the value.
_SOME_PARTS = ("contains", "unevaluatedItems", "unevaluatedProperties")
_SAYS_NOTHING = frozenset({"description", "title", "default", "$ref", "nullable"})


class _Seeds(NamedTuple):
    """The subschemas that are written for one place."""

    mentioning: tuple[Node, ...]  # in any branch, even of `if` and `not`
    describing: tuple[Node, ...]  # in any branch that describes the value
    certain: tuple[Node, ...]  # those that hold whichever branch the value takes


class Outline:
    """One place in a value. An object that `is_closed` may have only the keys that are `named`."""

    def __init__(self, outlines: "Outlines", seeds: _Seeds) -> None:
        self._outlines = outlines
        self._seeds = seeds
        self._mentioning = Position(seeds.mentioning, whole=True)
        self._describing = outlines.position(seeds.describing, _describing)
        self._certain = outlines.position(seeds.certain, Node.unconditional)
        self._below: dict[Step, _Seeds] = {}
        self.declared = self._describing.declared
        is_open = any(map(_admits_others, self._describing.nodes))
        self.admits_others = is_open or _has_free_branch(self._describing, seeds.describing)
        self.is_closed = bool(self.declared) and not self.admits_others
        self.named = _named(self._mentioning)

    def below(self, step: Step, matcher: Matcher) -> "Outline | None":
        """The outline of a member or an item, or `None` if the schema says nothing of it."""
        step = min(step, self._mentioning.width) if isinstance(step, int) else step
        if (seeds := self._below.get(step)) is None:
            mentioning, describing, certain = (
                tuple(each.item(step) if isinstance(step, int) else each.member(step, matcher))
                for each in (self._mentioning, self._describing, self._certain)
            )
            certain = tuple(each for each in certain if each.keyword not in _SOME_PARTS)
            seeds = _Seeds(mentioning, describing, certain)
            if isinstance(step, int) or (step in self.declared and not matcher.timed_out):
                self._below[step] = seeds
        return self._outlines.at(seeds) if seeds.mentioning else None

    def lacking(self, holder: dict[str, Any]) -> list[str]:
        """The required keys that an object at this place lacks, whichever branch it takes."""
        known: dict[Node, list[str]] = {}

        def of_one(node: Node) -> list[str]:
            if node not in known:
                found = known[node] = []
                for part in reachable([node], Node.unconditional):
                    found += (name for name in _required(part) if name not in holder)
                    found += of_the_best(part.under("anyOf")) + of_the_best(part.under("oneOf"))
                known[node] = list(dict.fromkeys(found))
            return known[node]

        def of_the_best(branches: Iterable[Node]) -> list[str]:
            objects = (each for each in branches if "object" in (each.types or ["object"]))
            return min(map(of_one, objects), key=len, default=[])

        certain = [name for node in self._seeds.certain for name in of_one(node)]
        return certain or of_the_best(self._seeds.describing)

    @lazy
    def certain_types(self) -> frozenset[str]:
        """The types that a valid value may have. With `"number"` it also has `"integer"`."""
        return TYPES.intersection(*map(self._outlines.types_of, self._seeds.certain))

    @lazy
    def types(self) -> frozenset[str]:
        """Those of them that are taken by some branch which describes this place."""
        described = frozenset[str]().union(*map(self._outlines.types_of, self._seeds.describing))
        return self.certain_types & (described or TYPES)


class UnnamedKey(NamedTuple):
    """A key that its schema does not name, with the object that has it and the path to that."""

    path: tuple[Step, ...]
    key: str
    holder: dict[str, Any]
    outline: Outline


class Outlines:
    """The outlines of one schema, each made when a value first reaches it. Safe across threads."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._outlines: dict[Hashable, Outline] = {}
        self._types: dict[Node, frozenset[str]] = {}
        root = (graph.root,)
        self.root = self.at(_Seeds(root, root, root))

    def at(self, seeds: _Seeds) -> Outline:
        if (outline := self._outlines.get(seeds)) is None:
            if len(self._outlines) > 2 * len(self.graph.nodes) + 16:
                self._outlines.clear()  # a schema can have far more places than nodes
            outline = self._outlines[seeds] = Outline(self, seeds)
        return outline

    def position(self, seeds: Iterable[Node], edges: Callable[[Node], list[Node]]) -> Position:
        """A position without the keywords that the schema's draft ignores."""
        is_skipped = self.graph.is_only_a_reference
        nodes = reachable(seeds, lambda node: node.targets if is_skipped(node) else edges(node))
        counting = (node for node in nodes if not is_skipped(node))
        return Position(counting, lambda node: (), whole=True)

    def types_of(self, node: Node) -> frozenset[str]:
        if node not in self._types:
            self._types[node] = self._types_of(node)
        return self._types[node]

    def _types_of(self, node: Node) -> frozenset[str]:
        if node.verdict is False:
            return frozenset()
        if self.graph.is_only_a_reference(node):
            return TYPES.intersection(*map(self.types_of, node.targets[:1]))
        keywords = usable_keywords(node, typed=self.graph.typed)
        limits = [self.types_of(each) for each in node.unconditional()]
        named = [keywords["type"]] if "type" in keywords else []
        named += ([*map(json_kind, keywords[k])] for k in ("enum", "const") if k in keywords)
        limits += (frozenset([*each, "integer"] if "number" in each else each) for each in named)
        for branches in filter(None, (node.under("anyOf"), node.under("oneOf"))):
            limits.append(frozenset[str]().union(*map(self.types_of, branches)))
        return TYPES.intersection(*limits)

    def unnamed_keys(self, value: Any, matcher: Matcher) -> Iterator[UnnamedKey]:
        """Each key of `value`, at any depth, that the schema does not name at that place."""
        pending: list[tuple[Any, tuple[Step, ...], Outline]] = [(value, (), self.root)]
        for inner, path, outline in pending:
            for step, member in steps_of(inner):
                if isinstance(inner, dict) and step not in outline.named:
                    yield UnnamedKey(path, step, inner, outline)
                if isinstance(member, (dict, list)) and (below := outline.below(step, matcher)):
                    pending.append((member, (*path, step), below))


def steps_of(value: Any) -> Iterable[tuple[Any, Any]]:
    """The keys and members of an object, or the indexes and items of an array."""
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


def _describing(node: Node) -> list[Node]:
    return [each for each in node.in_place if each.keyword not in _TESTS]


def _named(position: Position) -> set[str]:
    return {*position.declared, *(name for node in position.nodes for name in _required(node))}


def _required(node: Node) -> list[str]:
    names = node.schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _has_free_branch(position: Position, seeds: tuple[Node, ...]) -> bool:
    """Whether one of the alternatives is a free-form object."""
    if len(seeds) == 1 and any(n.properties for n in reachable(seeds, Node.unconditional)):
        return False
    branches = [*seeds, *(each for n in position.nodes for each in n.under("anyOf", "oneOf"))]
    return len(branches) > 1 and any(map(_is_free_form, branches))


def _admits_others(node: Node) -> bool:
    others = (node.other_members, node.unevaluated_members)
    return bool(node.patterns) or any(each and each.verdict is not False for each in others)


def _is_free_form(node: Node) -> bool:
    parts = reachable([node], Node.unconditional)
    if any(each.properties or each.under("anyOf", "oneOf") for each in parts):
        return False
    if any(each.types for each in parts):
        return any("object" in each.types for each in parts)
    return all(
        each.verdict is not False and _SAYS_NOTHING.issuperset(each.schema) for each in parts
    )
