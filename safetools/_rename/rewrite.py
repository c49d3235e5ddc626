"""Turns a graph's schema into the wire schema."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from safetools._policy import Policy
from safetools._rename.aliases import shows
from safetools._rename.assign import Change, assign_aliases, wanted_changes
from safetools._rename.mentions import record_mentions, rename_mentions
from safetools._rename.safety import Safety
from safetools._rename.translate import Translator
from safetools._schema.graph import Graph
from safetools._schema.keywords import NAMES
from safetools._schema.node import Node, Problem
from safetools._schema.patterns import Matcher
from safetools._schema.position import Position, positions
from safetools._schema.references import tokens, unescaped


class Rewrite(NamedTuple):
    translator: Translator | None  # `None` if no key changes
    problems: list[Problem]


def rewrite(graph: Graph, policy: Policy) -> Rewrite:
    """Give the nodes their aliases and, unless there are problems, change `graph.schema` to match.

    The nodes' edges keep the original names, which is what the translator follows.
    """
    changes = wanted_changes(graph, policy)
    if not changes:
        return Rewrite(None, [])
    matcher = Matcher()
    mentioning = [n for n in record_mentions(graph) if not changes.keys().isdisjoint(n.keys)]
    live = graph.leading_to(mentioning)
    exact = positions(graph.nodes, live.__contains__, matcher)
    # Taking the whole schema for one object keeps its meaning too, but may refuse more.
    found = exact or [Position(graph.nodes)]
    renamed = assign_aliases(found, changes)
    renaming = live if len(renamed) == len(mentioning) else graph.leading_to(renamed)

    problems = Safety(graph, renaming, matcher).problems(found, exact=exact is not None)
    pointers = _renamed_pointers(graph, renamed, problems) if graph.references else []
    if problems:
        return Rewrite(None, problems)
    for holder, field, text in pointers:
        holder[field] = text
    for node in renamed:
        _keep_names_readable(node, changes)
        rename_mentions(node)
    return Rewrite(Translator(graph.root, renaming), problems)


def _renamed_pointers(
    graph: Graph, renamed: list[Node], problems: list[Problem]
) -> list[tuple[dict[str, Any], str, str]]:
    """The new text of each reference whose pointer passes through a renamed key."""
    aliases = {id(keys): node.aliases for node in renamed for keys in _keyed_by_name(node)}
    texts: dict[tuple[int, str], str] = {}
    changed = []
    for reference in graph.references:
        text = reference.holder[reference.field]
        for index, container in enumerate(reference.containers):
            if id(container) in aliases:
                address, steps = tokens(text)
                if (alias := aliases[id(container)].get(unescaped(steps[index]))) is not None:
                    steps[index] = quote(alias.replace("~", "~0").replace("/", "~1"), safe="$~")
                    text = "/".join([f"{address}#", *steps])
        if texts.setdefault((id(reference.holder), reference.field), text) != text:
            message = "has a reference that the drafts resolve differently, through a renamed key"
            hint = "say which draft is meant with `$schema`"
            problems.append(Problem("unsafe-rename", reference.node, message, hint))
        elif text is not reference.holder[reference.field]:
            changed.append((reference.holder, reference.field, text))
    return changed


def _keyed_by_name(node: Node) -> Iterator[Any]:
    if not node.is_value:
        yield from (value for keyword, value in node.schema.items() if keyword in NAMES)


def _keep_names_readable(node: Node, changes: Mapping[str, Change]) -> None:
    """Where an automatic alias cannot show its name, begin the description with the name."""
    if node.is_value:
        return
    for name in node.aliases:
        mapped, is_automatic = changes[name]
        child = node.properties.get(name)
        if is_automatic and child and child.verdict is not False and name and not shows(mapped):
            description = child.schema.get("description")
            child.schema["description"] = f"{name}: {description}" if description else name
            node.schema["properties"][name] = child.schema  # it may have been `true`
