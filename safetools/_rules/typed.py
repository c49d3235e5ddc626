"""The rules about `parameters`, Gemini's typed Schema."""

from collections.abc import Iterator

from safetools._rules.table import Field, Grade, describe, github, rule
from safetools._schema.graph import Graph
from safetools._schema.keywords import TYPES
from safetools._schema.node import Problem
from safetools._schema.typed import beyond_typed_schema

describe(
    "needs-json-schema",
    "warning",
    Field.TYPED,
    Grade.DOCUMENTED,
    github("zed-industries/zed/issues/44875"),
    text="""`parameters` holds JSON Schema that the typed Schema cannot.

    Examples are `$ref`, `const`, `oneOf`, a list of types and an enum of numbers, on most of which
    the SDK raises, and `additionalProperties`, which the server is reported to refuse. The toolbox
    sends such a schema in the JSON Schema field, so only that field's rules apply to it.""",
)


def needs_json_schema(graph: Graph) -> Problem | None:
    if (beyond := beyond_typed_schema(graph)) is None:
        return None
    node, keyword = beyond
    return Problem(
        "needs-json-schema",
        node,
        f"has {f'a `{keyword}`' if keyword else 'a boolean schema'} that `parameters` cannot hold",
        "use `parameters_json_schema`, as the toolbox does; handed straight to the SDK, most such "
        "schemas raise",
        (keyword,) if keyword else (),
    )


@rule(
    "array-without-items",
    "error",
    Field.TYPED,
    Grade.REPORTED,
    github("router-for-me/CLIProxyAPI/issues/5292"),
)
def array_without_items(graph: Graph) -> Iterator[Problem]:
    """An array does not say what it holds, which gives a 400."""
    for node in graph.nodes:
        if node.types == ["array"] and node.schema.get("items") is None and not node.in_place:
            hint = "declare the type of its elements"
            yield Problem("array-without-items", node, "is an array with no `items`", hint)


@rule(
    "empty-enum-value",
    "error",
    Field.TYPED,
    Grade.REPORTED,
    github("anomalyco/opencode/pull/46676"),
)
def empty_enum_value(graph: Graph) -> Iterator[Problem]:
    """An enum has `""` as a member, or `format: enum` has no members. Either gives a 400."""
    for node in graph.nodes:
        members = node.schema.get("enum") or []
        if "" in members:
            hint = "remove it and make the property optional, or use `parameters_json_schema`"
            yield Problem("empty-enum-value", node, 'has "" in its `enum`', hint, ("enum",))
        elif not members and node.schema.get("format") == "enum":
            message = "has `format: enum` and no members"
            yield Problem("empty-enum-value", node, message, "list them in `enum`", ("format",))


@rule(
    "misplaced-keyword",
    "error",
    Field.TYPED,
    Grade.REPORTED,
    github("anomalyco/opencode/pull/11888"),
)
def misplaced_keyword(graph: Graph) -> Iterator[Problem]:
    """`items` stands on what is not an array, or `properties` on what is not an object."""
    for node in graph.nodes:
        for keyword, kind in (("items", "array"), ("properties", "object")):
            if node.schema.get(keyword) and (TYPES - {kind}).intersection(node.types):
                message = f"has `{keyword}`, but its type is {node.types[0]}"
                hint = f"remove `{keyword}`, or make the type {kind}"
                yield Problem("misplaced-keyword", node, message, hint, (keyword,))


@rule(
    "missing-type",
    "warning",
    Field.TYPED,
    Grade.REPORTED,
    github("anomalyco/opencode/issues/13148"),
)
def missing_type(graph: Graph) -> Iterator[Problem]:
    """A nested schema has no `type`, which gives a 400 on Vertex."""
    for node in graph.nodes:
        if node.trail and not (node.types or node.in_place or node.schema.get("ref")):
            yield Problem("missing-type", node, "has no `type`", "declare one")


@rule("any-of-siblings", "warning", Field.TYPED, Grade.REPORTED, github("google/adk-go/pull/1085"))
def any_of_siblings(graph: Graph) -> Iterator[Problem]:
    """`anyOf` stands beside other keywords, which gives a 400 on Vertex."""
    for node in graph.nodes:
        if node.under("anyOf") and (others := _besides(node.schema, "anyOf", "any_of", "defs")):
            hint = "move them into each branch, or use `parameters_json_schema`"
            yield Problem("any-of-siblings", node, f"has {others} beside `anyOf`", hint)


@rule(
    "ref-siblings",
    "warning",
    Field.TYPED,
    Grade.REPORTED,
    github("anomalyco/opencode/issues/12295"),
)
def ref_siblings(graph: Graph) -> Iterator[Problem]:
    """`ref` stands beside something other than `description` or `default`."""
    for node in graph.nodes:
        if node.targets and (
            others := _besides(node.schema, "ref", "description", "default", "defs")
        ):
            hint = "move them into the definition"
            yield Problem("ref-siblings", node, f"has {others} beside `ref`", hint)


def _besides(schema: dict[str, object], *allowed: str) -> str:
    return ", ".join(f"`{k}`" for k, v in schema.items() if k not in allowed and v is not None)
