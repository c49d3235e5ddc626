"""Chooses the alias of every key in a schema, and writes the schema with them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote

from safetools._base.locks import lazy
from safetools._base.names import is_identifier
from safetools._base.policy import Policy, refusing_rule
from safetools._check.rename.aliases import can_be_told_from_its_alias, mapped_name, property_alias
from safetools._schema.graph import Graph
from safetools._schema.keywords import NAMES
from safetools._schema.mentions import Mentions, spelt_out
from safetools._schema.node import Node, Trail
from safetools._schema.patterns import Matcher
from safetools._schema.position import Position, positions, with_values
from safetools._schema.references import Reference, tokens, unescaped

Aliases = Mapping[Node, Mapping[str, str]]


class Change(NamedTuple):
    """A name after `case` and `rename`, and whether it still needs an automatic alias."""

    mapped: str
    needs_alias: bool


@dataclass
class Renaming:
    """The wire names that a policy gives to one schema. The schema itself is left as it is."""

    graph: Graph
    changes: Mapping[str, Change]  # by declared name
    aliases: Aliases  # for each node that spells out a renamed key, its keys to their wire names
    affected: set[Node]  # the nodes whose values may hold a renamed key, at any depth
    positions: list[Position]  # all that have an affected node
    is_exact: bool  # false if there were too many, and the whole schema is taken for one
    matcher: Matcher

    @lazy
    def objects(self) -> list[tuple[Position, dict[str, str]]]:
        """Each position that has a renamed key, with the renames that hold there."""
        found = ((position, aliases_at(position, self.aliases)) for position in self.positions)
        return [each for each in found if each[1]]

    @lazy
    def pointers(self) -> list[tuple[Reference, str]]:
        """The references that may pass through a renamed key, each with its text on the wire."""
        keyed = {
            id(node.schema[keyword]): aliases
            for node, aliases in self.aliases.items()
            if not node.owner
            for keyword in NAMES.keys() & node.schema.keys()
        }
        crossing = {
            id(reference.holder)
            for reference in self.graph.references
            if not keyed.keys().isdisjoint(map(id, reference.containers))
        }
        references = (each for each in self.graph.references if id(each.holder) in crossing)
        return [(reference, _wire_pointer(reference, keyed)) for reference in references]


def _wire_pointer(reference: Reference, keyed: Mapping[int, Mapping[str, str]]) -> str:
    text: str = reference.holder[reference.field]
    for index, container in enumerate(reference.containers):
        if id(container) in keyed:
            address, steps = tokens(text)
            if (alias := keyed[id(container)].get(unescaped(steps[index]))) is not None:
                steps[index] = quote(alias.replace("~", "~0").replace("/", "~1"), safe="$~")
                text = "/".join([f"{address}#", *steps])
    return text


def choose_aliases(graph: Graph, policy: Policy) -> Renaming | None:
    """The renaming that `policy` asks for in one schema, or `None` if no key changes."""
    if not (changes := _wanted_changes(graph, policy)):
        return None
    matcher, mentions = Matcher(), Mentions(graph)
    mentioning = [node for node in mentions.nodes if not changes.keys().isdisjoint(node.keys)]
    affected = graph.leading_to(mentioning)
    nodes = [*graph.nodes, *mentions.values]
    exact = positions(nodes, affected, matcher, with_values)
    # Taking the whole schema for one object keeps its meaning too, but may refuse more.
    found = exact or [Position(nodes)]
    aliases, wanting = {}, set(mentioning)
    for group in _groups(found):
        table = {} if wanting.isdisjoint(group) else _table(group, changes)
        for node in group if table else ():
            if own := {key: table[key] for key in node.keys if key in table}:
                aliases[node] = own
    affected = graph.leading_to(aliases)
    return Renaming(graph, changes, aliases, affected, found, exact is not None, matcher)


def _wanted_changes(graph: Graph, policy: Policy) -> dict[str, Change]:
    """The declared names that will not go out as they are."""
    changes = {}
    for name in graph.property_names:
        mapped = mapped_name(name, policy)
        needs_alias = policy.auto_rename and refusing_rule(policy, mapped) is not None
        if needs_alias or mapped != name:
            changes[name] = Change(mapped, needs_alias)
    return changes


def _groups(positions: Iterable[Position]) -> Iterable[list[Node]]:
    """The groups of nodes that describe one object, and so must agree on its aliases.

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
    declared = dict.fromkeys(
        name for node in group if not node.owner for name in node.properties if name in changes
    )
    table = {name: changes[name].mapped for name in declared if not changes[name].needs_alias}
    if automatic := [name for name in declared if name not in table]:
        taken = {table.get(key, key) for node in group for key in node.keys}
        # The order is the names' own, and `id` has a better claim to `id_` than `$id` has.
        for name in sorted(sorted(automatic), key=is_identifier, reverse=True):
            table[name] = property_alias(changes[name].mapped, taken)
            taken.add(table[name])
    return table


def aliases_at(position: Position, aliases: Aliases) -> dict[str, str]:
    """The renames that hold for the object at one position."""
    found: dict[str, str] = {}
    for node in position.nodes:
        if node in aliases:
            found.update(aliases[node])
    return found


class _Draft:
    """A copy of a schema that shares whatever has not been opened for editing."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self.root = schema.copy()
        self._own = {id(self.root)}

    def at(self, trail: Trail) -> Any:
        if trail is None:
            return self.root
        outer, keyword, key = trail
        holder = self.member(self.at(outer), keyword)
        return holder if key is None else self.member(holder, key)

    def member(self, container: Any, step: Any) -> Any:
        step = int(step) if type(container) is list else step
        if id(container[step]) not in self._own:
            container[step] = container[step].copy()
            self._own.add(id(container[step]))
        return container[step]


def wire_schema(renaming: Renaming) -> Any:
    """The graph's schema in wire names."""
    draft = _Draft(renaming.graph.schema)
    for reference, text in renaming.pointers:
        if text is not reference.holder[reference.field]:
            holder = draft.at(reference.node.trail)
            if reference.holder is not reference.node.schema:
                holder = draft.member(draft.member(holder, "discriminator"), "mapping")
            holder[reference.field] = text
    keyed = []  # the way to a node goes by original keys, so keys change last
    for node, aliases in renaming.aliases.items():
        _keep_names_readable(draft, node, renaming)
        for holder in _opened_names(draft, node, aliases):
            if type(holder) is list:
                holder[:] = [aliases.get(n, n) if isinstance(n, str) else n for n in holder]
            else:
                keyed.append((holder, aliases))
    for holder, aliases in keyed:
        renamed = {aliases.get(key, key): member for key, member in holder.items()}
        holder.clear()
        holder.update(renamed)
    return draft.root


def _opened_names(draft: _Draft, node: Node, aliases: Mapping[str, str]) -> Iterator[Any]:
    """The draft's dicts and lists in which a node spells out keys. A lone name is renamed now."""
    schema = draft.at(node.trail)
    if node.owner:
        yield schema
        return
    for keyword in NAMES.keys() & node.schema.keys():
        for key, names in spelt_out(NAMES[keyword], node.schema[keyword]):
            value = draft.member(schema, keyword)
            if type(names) is str:
                value[key] = aliases.get(names, names)
            else:
                yield value if key is None else draft.member(value, key)


def _keep_names_readable(draft: _Draft, node: Node, renaming: Renaming) -> None:
    """Where an automatic alias cannot show its name, begin the description with the name."""
    for name in () if node.owner else renaming.aliases[node]:
        mapped, is_automatic = renaming.changes[name]
        if not is_automatic or not name or can_be_told_from_its_alias(mapped):
            continue
        if (child := node.properties.get(name)) and child.verdict is not False:
            description = child.schema.get("description")
            properties = draft.member(draft.at(node.trail), "properties")
            if child.verdict:  # `true`, or something that is no schema
                properties[name] = {}
            schema = draft.member(properties, name)
            schema["description"] = f"{name}: {description}" if description else name
