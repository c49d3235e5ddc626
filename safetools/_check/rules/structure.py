"""The rules about the shape of a well-formed schema."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from safetools._base.names import counted, quoted
from safetools._base.rule_table import Field, Grade, Subject, github, rule
from safetools._schema.graph import Graph
from safetools._schema.keywords import BOUNDS, COUNTS, TYPES, standard
from safetools._schema.modern import has_bare_branches, root_types
from safetools._schema.node import Node, NodeDefect, reachable
from safetools._schema.patterns import Matcher
from safetools._schema.position import Position, positions
from safetools._schema.to_typed import TypedForm
from safetools._schema.typed import as_number
from safetools._schema.walk import kind_of

_GEMINI_DEPTH = 32


@rule(
    "root-not-object",
    "error",
    Grade.DOCUMENTED,
    "the docstring of google.genai.types.FunctionDeclaration.parameters_json_schema",
    github("diegosouzapw/OmniRoute/issues/3357"),
)
def root_not_object(graph: Graph) -> Iterator[NodeDefect]:
    """The root of the schema is not of type object. Where `type` is only left out, a warning.

    The guard adds it to a root of `anyOf` or `oneOf` branches, which Gemini would reject.
    """
    root = graph.root
    if root.types == ["object"]:
        return
    if root in [each.node for each in graph.unreadable] + [each.node for each in graph.unresolved]:
        return
    if not TYPES.issuperset(root.types):  # `malformed-schema` says what to write
        return
    types = next((node.types for node in reachable([root], Node.unconditional) if node.types), [])
    is_beyond_cure = has_bare_branches(graph) and "object" not in root_types(graph)
    if root.verdict is not None or (types and "object" not in types) or is_beyond_cure:
        hint = "wrap it in an object, as one property"
        yield NodeDefect(root, "is not an object", hint, ("type",) if root.types else ())
    else:
        message, hint = "does not say that it is an object", 'set "type": "object"'
        yield NodeDefect(root, message, hint, is_warning=True)


@rule(
    "undefined-required",
    "error",
    Grade.REPORTED,
    github("Kilo-Org/kilocode/pull/11955"),
    github("genkit-ai/genkit/issues/5656"),
)
def undefined_required(graph: Graph) -> Iterator[NodeDefect]:
    """`required` lists a name that is not in `properties`, which gives a 400.

    Where another branch of the same object defines the name, or a pattern does, a warning.
    """
    missing: dict[Node, dict[str, int]] = {}
    for node in graph.nodes:
        required = node.schema.get("required")
        if isinstance(required, list) and isinstance(node.schema.get("properties"), dict | None):
            for index, name in enumerate(required):
                if isinstance(name, str) and name not in node.properties:
                    missing.setdefault(node, {}).setdefault(name, index)
    defined = _defined_nearby(graph, missing) if missing else set()
    for node, names in missing.items():
        for name, index in names.items():
            is_near = (node, name) in defined
            where = "only another part of the schema defines" if is_near else "is not a property"
            yield NodeDefect(
                node,
                f"requires {quoted(name)}, which {where}",
                "define it in `properties` beside this `required`, or remove it",
                ("required", index),
                name,
                is_warning=is_near,
            )


def _defined_nearby(graph: Graph, missing: dict[Node, dict[str, int]]) -> set[tuple[Node, str]]:
    matcher = Matcher()
    found = positions(graph.nodes, graph.leading_to(missing), matcher)
    defined = set()
    for position in found or [Position(graph.nodes)]:
        patterns = {pattern for node in position.open for pattern in node.patterns}
        for node in position.nodes:
            for name in missing.get(node, ()):
                matches = (matcher.search_key(pattern, name) is not False for pattern in patterns)
                if name in position.declared or any(matches):
                    defined.add((node, name))
    return defined


@rule(
    "required-ref-cycle",
    "error",
    Grade.REPORTED,
    github("google-gemini/gemini-cli/issues/14945"),
    github("juspay/juspay-mcp/pull/132"),
    field=Field.JSON,
)
def required_ref_cycle(graph: Graph) -> Iterator[NodeDefect]:
    """A `$ref` loop has no way out: no optional property, null or possibly empty array."""
    for node in endless_references(graph) if graph.references else ():
        hint = "make one property in the loop optional or nullable"
        yield NodeDefect(node, "closes a `$ref` loop that no value can end", hint)


@rule(
    "old-draft-keyword",
    "warning",
    Grade.SINGLE,
    "one project's measurements on Gemini 3.8 Flash",
    field=Field.JSON,
)
def old_draft_keyword(graph: Graph) -> Iterator[NodeDefect]:
    """`items` is a list, or `exclusiveMinimum` or `exclusiveMaximum` a boolean.

    The guard rewrites a schema with such `items`, which Gemini would reject.
    """
    forms = (
        ("items", list, "write `prefixItems`"),
        ("exclusiveMinimum", bool, "give it the bound itself, in place of `minimum`"),
        ("exclusiveMaximum", bool, "give it the bound itself, in place of `maximum`"),
    )
    for node in graph.nodes:
        for keyword, kind, hint in forms:
            if type(node.schema.get(keyword)) is kind:
                message = f"has `{keyword}` in the form of an older draft"
                yield NodeDefect(node, message, hint, (keyword,))


@rule("bound-not-a-number", "error", Grade.OWN)
def bound_not_a_number(graph: Graph) -> Iterator[NodeDefect]:
    """A bound such as `maximum` is not a number, so the toolbox cannot enforce it.

    A number in quotes is enforced, and only a warning. A count such as `maxItems` may be digits in
    quotes, as Google's JSON writes it. An MCP server checks for itself, so there it is a warning.
    """
    for node in graph.nodes:
        for keyword, bound in node.schema.items():
            if type(bound) in (int, float, type(None)):
                continue
            is_count = standard(keyword) in COUNTS and not str(bound).isdecimal()
            is_flag = type(bound) is bool and keyword in ("exclusiveMinimum", "exclusiveMaximum")
            if is_count or (keyword in BOUNDS and not is_flag):
                written = quoted(bound) if isinstance(bound, str) else kind_of(bound)
                is_read = not is_count and type(as_number(bound)) in (int, float)
                effect = "which is text" if is_read else "which cannot be enforced"
                message, hint = f"has {written} as its `{keyword}`, {effect}", "write a number"
                yield NodeDefect(node, message, hint, (keyword,), None, is_read, is_unenforced=True)


@rule("unusable-pattern", "error", Grade.OWN)
def unusable_pattern(graph: Graph) -> Iterator[NodeDefect]:
    """A regular expression cannot be compiled, so the toolbox cannot enforce it.

    That includes one whose counted repeats multiply to over 20,000. An MCP server checks for
    itself, so there it is a warning.
    """
    matcher = Matcher()
    for node in graph.nodes:
        places: list[tuple[Any, tuple[str, ...]]] = [(node.schema.get("pattern"), ("pattern",))]
        places += ((pattern, ("patternProperties", pattern)) for pattern in node.patterns)
        for pattern, at in places:
            if isinstance(pattern, str) and not (matcher.is_spent or matcher.can_compile(pattern)):
                message = f"has the pattern {quoted(pattern[:100])}, which cannot be enforced"
                hint = "correct it, or use `maxLength` in place of a large counted repeat"
                yield NodeDefect(node, message, hint, at, is_unenforced=True)


@rule(
    "too-deep",
    "warning",
    Grade.REPORTED,
    github("zereight/gitlab-mcp/issues/223"),
    github("google-gemini/gemini-cli/issues/5923"),
)
def too_deep(graph: Graph) -> Iterator[NodeDefect]:
    """A schema is nested more than 32 levels deep.

    The reports give no number. Others quote 32 from Google's guide, and how it counts is not known.
    """
    for node in graph.nodes:
        if node.depth > _GEMINI_DEPTH:
            message = f"is nested more than {_GEMINI_DEPTH} levels deep"
            yield NodeDefect(node, message, "flatten the schema")
            return


@rule(
    "title-annotation",
    "warning",
    Grade.REPORTED,
    github("googleapis/python-genai/issues/1732"),
    github("PrefectHQ/fastmcp/issues/3860"),
    field=Field.JSON,
)
def title_annotation(graph: Graph) -> Iterator[NodeDefect]:
    """A nested object has a `title`, which has given malformed calls on Gemini 2.5 Flash.

    There is one finding a tool. The guard removes nothing.
    """
    titled = [
        node
        for node in graph.nodes
        if node.trail
        and isinstance(node.schema.get("title"), str)
        and (node.properties or "object" in node.types)
    ]
    if titled:
        more = f", like {counted(len(titled) - 1, 'other object')}" if len(titled) > 1 else ""
        hint = "if calls come back malformed, remove `title` from nested objects"
        yield NodeDefect(titled[0], f"has a `title`{more}", hint, ("title",))


@rule(
    "live-typed-only",
    "warning",
    Grade.REPORTED,
    github("googleapis/python-genai/issues/1147"),
    github("livekit/agents/pull/3135"),
    subject=Subject.LIVE_SCHEMA,
    field=Field.BOTH,
)
def live_typed_only(graph: Graph) -> Iterator[NodeDefect]:
    """On Live, a schema has something that the typed Schema cannot hold.

    Live is reported to ignore `parameters_json_schema`, so the guard converts the schema and leaves
    such a constraint out. If a property would be lost, as in a recursive schema, it stays as
    written. This is logged when a session declares the tool. The lint does not give it.
    """
    typed = TypedForm(graph)
    if typed.schema is None:
        hint = "its calls may come with no arguments; write it without recursion or typed maps"
        yield NodeDefect(graph.root, "has properties that Live's typed Schema cannot hold", hint)
        return
    for node, keywords in typed.left_out.items():
        named = ", ".join(f"`{keyword}`" for keyword in sorted(keywords))
        hint = f"the model is not told of {named}; the toolbox still enforces that"
        yield NodeDefect(node, f"has {named}, which Live's typed Schema cannot hold", hint)


def endless_references(graph: Graph) -> Iterator[Node]:
    """One node with a `$ref` from each loop that no finite value can satisfy."""
    needs = {node: _needs(node) for node in graph.nodes}
    endless = _endless(needs)
    visited: set[Node] = set()
    for node in graph.nodes:
        # An endless node always needs another, so following them ends in a loop.
        route = []
        while node in endless and node not in visited:
            visited.add(node)
            route.append(node)
            node = next(choice[0] for choice in needs[node] if endless.issuperset(choice))
        if node in route:
            yield next(step for step in reversed(route) if step.targets)


def _needs(node: Node) -> list[list[Node]]:
    """What a value for `node` must contain: a value for one node out of each list."""
    schema = node.schema
    if schema.get("nullable") is True or len(node.types) > 1:
        return []
    required_nodes = node.unconditional()
    if isinstance(required := schema.get("required"), list):
        required_nodes += (
            node.properties[n] for n in required if isinstance(n, str) and n in node.properties
        )
    if isinstance(least := schema.get("minItems"), int) and least > 0:
        required_nodes += node.prefix[:least]
        required_nodes += node.other_items if least > len(node.prefix) else ()
    choices = (node.under("anyOf"), node.under("oneOf")) if node.in_place else ()
    return [*([each] for each in required_nodes), *filter(None, choices)]


def _endless(needs: dict[Node, list[list[Node]]]) -> set[Node]:
    unmet = {node: set(range(len(choices))) for node, choices in needs.items()}
    meets = defaultdict(list)
    for node, choices in needs.items():
        for index, choice in enumerate(choices):
            for option in choice:
                meets[option].append((node, index))
    finite = [node for node, choices in needs.items() if not choices]
    for option in finite:
        for node, index in meets[option]:
            if index in unmet[node]:
                unmet[node].remove(index)
                if not unmet[node]:
                    finite.append(node)
    return needs.keys() - finite
