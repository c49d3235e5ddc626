"""The rules about `parameters`, Gemini's typed Schema. Each is a reason to move a schema."""

from collections.abc import Iterator

from safetools._base.rule_table import Backend, Field, Grade, github, part_of, rule
from safetools._schema.graph import Graph
from safetools._schema.keywords import TYPES, standard
from safetools._schema.node import Node, NodeDefect
from safetools._schema.typed import beyond_typed_schema


@rule(
    "needs-json-schema",
    "warning",
    Grade.DOCUMENTED,
    "the docstring of google.genai.types.Schema",
    github("zed-industries/zed/issues/44875"),
    field=Field.TYPED,
    moves_on=Backend.BOTH,
)
def needs_json_schema(graph: Graph) -> Iterator[NodeDefect]:
    """`parameters` holds JSON Schema that the typed Schema cannot.

    Examples are `$ref`, `const`, `oneOf`, a list of types and an enum of numbers, on which the SDK
    raises; `additionalProperties`, which the server is reported to reject; and `ref` and `defs`,
    which only Vertex has.
    """
    if beyond := beyond_typed_schema(graph) or _first_with(graph, "additionalProperties"):
        yield _cannot_hold(*beyond)


@part_of("needs-json-schema", moves_on=Backend.DEVELOPER_API)
def typed_reference(graph: Graph) -> Iterator[NodeDefect]:
    if not any(needs_json_schema(graph)) and (found := _first_with(graph, "$ref", "$defs")):
        yield _cannot_hold(*found)


def _first_with(graph: Graph, *keywords: str) -> tuple[Node, str] | None:
    found = (
        (node, key)
        for node in graph.nodes
        for key, value in node.schema.items()
        if value is not None and standard(key) in keywords
    )
    return next(found, None)


def _cannot_hold(node: Node, keyword: str | None) -> NodeDefect:
    what = f"a `{keyword}`" if keyword else "a boolean schema"
    message = f"has {what} that `parameters` cannot hold"
    return NodeDefect(node, message, "use `parameters_json_schema`", (keyword,) if keyword else ())


@rule(
    "object-without-properties",
    "warning",
    Grade.SINGLE,
    github("livekit/agents/issues/7170"),
    field=Field.TYPED,
    moves_on=Backend.BOTH,
)
def object_without_properties(graph: Graph) -> Iterator[NodeDefect]:
    """A nested object lists no properties, and the model is reported to send it as `{}`."""
    for node in graph.nodes:
        names_keys = node.properties or node.in_place or node.schema.get("required")
        if node.trail and node.types == ["object"] and not names_keys:
            hint = "list its properties or, to take any keys, use `parameters_json_schema`"
            yield NodeDefect(node, "is an object with no `properties`", hint)


@rule(
    "array-without-items",
    "error",
    Grade.REPORTED,
    github("router-for-me/CLIProxyAPI/issues/5292"),
    github("cline/cline/issues/7339"),
    field=Field.TYPED,
    moves_on=Backend.BOTH,
)
def array_without_items(graph: Graph) -> Iterator[NodeDefect]:
    """An array does not say what it holds, which gives a 400."""
    for node in graph.nodes:
        if node.types == ["array"] and node.schema.get("items") is None and not node.in_place:
            hint = "declare the type of its elements"
            yield NodeDefect(node, "is an array with no `items`", hint)


@rule(
    "empty-enum-value",
    "error",
    Grade.REPORTED,
    github("anomalyco/opencode/pull/46676"),
    github("Bobsilvio/ha-claude/pull/32"),
    field=Field.TYPED,
    moves_on=Backend.BOTH,
)
def empty_enum_value(graph: Graph) -> Iterator[NodeDefect]:
    """An enum has `""` as a member, or `format: enum` has no members. Either gives a 400."""
    for node in graph.nodes:
        members = node.schema.get("enum") or []
        if "" in members:
            hint = "remove it and make the property optional, or use `parameters_json_schema`"
            yield NodeDefect(node, 'has "" in its `enum`', hint, ("enum",))
        elif not members and node.schema.get("format") == "enum":
            message = "has `format: enum` and no members"
            yield NodeDefect(node, message, "list them in `enum`", ("format",))


@rule(
    "misplaced-keyword",
    "error",
    Grade.REPORTED,
    github("anomalyco/opencode/pull/11888"),
    github("aovestdipaperino/tokensave/issues/440"),
    field=Field.TYPED,
    moves_on=Backend.BOTH,
)
def misplaced_keyword(graph: Graph) -> Iterator[NodeDefect]:
    """`items` stands on what is not an array, or `properties` on what is not an object."""
    for node in graph.nodes:
        for keyword, kind in (("items", "array"), ("properties", "object")):
            if node.schema.get(keyword) and (TYPES - {kind}).intersection(node.types):
                message = f"has `{keyword}`, but its type is {node.types[0]}"
                hint = f"remove `{keyword}`, or make the type {kind}"
                yield NodeDefect(node, message, hint, (keyword,))


@rule(
    "missing-type",
    "warning",
    Grade.REPORTED,
    github("anomalyco/opencode/issues/13148"),
    github("unclecode/crawl4ai/issues/1311"),
    field=Field.TYPED,
    moves_on=Backend.VERTEX,
)
def missing_type(graph: Graph) -> Iterator[NodeDefect]:
    """A nested schema has no `type`, which gives a 400 on Vertex."""
    for node in graph.nodes:
        is_schema = node.trail and node.verdict is None
        if is_schema and not (node.types or node.in_place or node.schema.get("ref")):
            yield NodeDefect(node, "has no `type`", "declare one")


@rule(
    "any-of-siblings",
    "warning",
    Grade.REPORTED,
    github("google/adk-go/pull/1085"),
    github("akitaonrails/ai-memory/issues/735"),
    field=Field.TYPED,
    moves_on=Backend.VERTEX,
)
def any_of_siblings(graph: Graph) -> Iterator[NodeDefect]:
    """`anyOf` stands beside other keywords, which gives a 400 on Vertex."""
    for node in graph.nodes:
        if node.under("anyOf") and (others := _besides(node.schema, "anyOf", "any_of", "defs")):
            hint = "move them into each branch, or use `parameters_json_schema`"
            yield NodeDefect(node, f"has {others} beside `anyOf`", hint)


@rule(
    "ref-siblings",
    "warning",
    Grade.SINGLE,
    github("anomalyco/opencode/issues/12295"),
    field=Field.TYPED,
    moves_on=Backend.VERTEX,
)
def ref_siblings(graph: Graph) -> Iterator[NodeDefect]:
    """`ref` stands beside something other than `description` or `default`."""
    for node in graph.nodes:
        if (
            node.targets
            and "ref" in node.schema
            and (others := _besides(node.schema, "ref", "description", "default", "defs"))
        ):
            hint = "move them into the definition"
            yield NodeDefect(node, f"has {others} beside `ref`", hint)


def _besides(schema: dict[str, object], *allowed: str) -> str:
    return ", ".join(f"`{k}`" for k, v in schema.items() if k not in allowed and v is not None)
