"""A schema that is moved or rewritten keeps its meaning, and what the lint passes can be sent."""

import itertools

import jsonschema
import pytest
from google.genai import types
from hypothesis import given, settings
from hypothesis import strategies as st

from safetools import lint
from safetools._check.placement import Destination, place
from safetools._schema.graph import Graph
from safetools._schema.to_typed import TypedForm
from safetools._schema.typed import as_json_schema
from safetools.testing import FakeGemini

from strategies import schemas
from support import ask, obj, tool, typed_tool

LEAVES = [0, 1, 2.5, "", "a", "ab", None, True, [], {}]
VALUES = [
    *LEAVES,
    *([each] for each in LEAVES),
    *map(list, itertools.product([1, "a", None], repeat=2)),
]
VALUES += [{"a": each} for each in VALUES] + [{"b": 1}, {"a": 1, "b": "a"}, ["a", 1, 1]]
ARGUMENTS = [{"a": each} for each in VALUES] + [{}, {"b": 1}, {"a": 1, "b": 1}]


def verdicts(schema):
    validator = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)(schema)
    return [validator.is_valid(each) for each in ARGUMENTS]


def with_keywords(kind, **keywords):
    return st.fixed_dictionaries({"type": st.just(kind)}, optional=keywords)


def nested(leaves, extend):
    return st.recursive(leaves, extend, max_leaves=5).map(lambda schema: obj({"a": schema}))


NUMBERS = with_keywords("integer", minimum=st.just(1))
TEXTS = with_keywords("string", enum=st.just(["a"]), maxLength=st.just(1))
OLD = nested(
    NUMBERS | TEXTS | st.just({"$ref": "#/definitions/pair/items/0", "type": "string"}),
    lambda inner: (
        with_keywords(
            "array",
            items=st.lists(inner, min_size=1, max_size=2),
            additionalItems=inner | st.just(False),
        )
        | with_keywords("object", dependencies=st.fixed_dictionaries({"a": inner | st.just(["b"])}))
    ),
)


@settings(max_examples=60)
@given(OLD, st.sampled_from(["04", "07"]))
def test_a_list_as_items_is_rewritten_to_an_equal_schema(schema, draft):
    bound = {"minimum": 1, "exclusiveMinimum": True} if draft == "04" else {"exclusiveMinimum": 0}
    schema |= {"$schema": f"http://json-schema.org/draft-{draft}/schema#"}
    schema |= {"definitions": {"pair": {"items": [{"type": "number", **bound}]}}}
    rewritten = place(Graph(schema), Destination()).schema
    jsonschema.Draft202012Validator.check_schema(rewritten)
    assert verdicts(rewritten) == verdicts(schema)


def meaning(written):
    """What a typed Schema means, as plain JSON Schema. It is written from the SDK's docstrings."""
    schema = {"maxLength": written.get("max_length"), "anyOf": written.get("any_of"), **written}
    plain = {key: schema[key] for key in ("required", "const", "enum") if key in schema}
    bounds = ("minimum", "maximum", "exclusiveMinimum", "maxLength")
    plain |= {key: int(schema[key]) for key in bounds if schema.get(key) is not None}
    kinds = schema.get("type") or []
    if kinds := [each.lower() for each in ([kinds] if isinstance(kinds, str) else kinds)]:
        plain["type"] = kinds
    if "enum" in plain and kinds in (["string"], ["integer"], ["number"]):
        plain["enum"] = list(map(str if kinds == ["string"] else float, plain["enum"]))
    if "items" in schema:
        plain["items"] = meaning(schema["items"])
    plain["properties"] = {key: meaning(each) for key, each in schema.get("properties", {}).items()}
    for key in ("anyOf", "oneOf", "allOf"):
        plain |= {key: list(map(meaning, schema[key]))} if schema.get(key) else {}
    return {"anyOf": [{"type": "null"}, plain]} if schema.get("nullable") else plain


def containers(inner):
    return (
        st.builds(lambda items: {"type": "array", "items": items}, inner)
        | st.builds(lambda member: obj({"a": member}, required=["a"]), inner)
        | st.builds(lambda branches: {"anyOf": branches}, st.lists(inner, min_size=1, max_size=2))
    )


TYPED = nested(
    NUMBERS | TEXTS,
    lambda inner: containers(inner) | inner.map(lambda each: {**each, "nullable": True}),
)


@settings(max_examples=60)
@given(TYPED)
def test_a_typed_schema_says_the_same_as_json_schema(schema):
    sent = types.Schema.model_validate(schema).model_dump(exclude_none=True, mode="json")
    assert verdicts(as_json_schema(sent)) == verdicts(meaning(schema))


def combined(*keywords):
    def extend(inner):
        parts = st.lists(inner, min_size=1, max_size=2)
        return containers(inner) | st.builds(lambda k, p: {k: p}, st.sampled_from(keywords), parts)

    return extend


# What people write under `parameters`: the typed Schema, mixed with JSON Schema.
MIXED = nested(
    NUMBERS
    | TEXTS
    | st.sampled_from(
        [
            *({"type": ["STRING", "NULL"]}, {"type": "INTEGER", "minimum": "1"}, {"const": "a"}),
            *({"type": "string", "enum": [1, 2]}, {"type": "INTEGER", "enum": ["1", "5"]}),
            *({"type": ""}, {"type": "STRING", "max_length": "1"}),
        ]
    ),
    lambda inner: combined("oneOf", "allOf")(inner) | inner.map(lambda s: {**s, "nullable": True}),
)


@settings(max_examples=100)
@given(MIXED)
def test_a_moved_schema_is_valid_json_schema_and_takes_the_same_values(schema):
    schema["properties"]["moves"] = {"const": 1}
    moved = place(Graph(schema, typed=True), Destination()).schema
    jsonschema.Draft202012Validator.check_schema(moved)
    assert verdicts(moved) == verdicts(meaning(schema))


def test_a_pointer_follows_what_makes_room_for_null():
    both = {"allOf": [{"type": "integer"}], "nullable": True}
    schema = obj({"a": {"$ref": "#/properties/b/allOf/0"}, "b": both})
    moved = place(Graph(schema, typed=True), Destination()).schema
    assert verdicts(moved) == verdicts(obj({"a": {"type": "integer"}}))


def test_an_exclusive_bound_of_openapi_is_moved_as_a_valid_one():
    bound = {"type": "integer", "minimum": 0, "exclusiveMinimum": True}
    moved = place(Graph(obj({"a": bound}), typed=True), Destination()).schema
    assert moved == obj({"a": {"type": "integer", "minimum": 0, "exclusiveMinimum": 0}})


def test_a_branch_with_an_empty_type_is_moved_without_it():
    schema = obj({"a": {"anyOf": [{"type": "STRING"}, {"type": ""}]}})
    moved = place(Graph(schema, typed=True), Destination()).schema
    assert moved["properties"]["a"] == {"anyOf": [{"type": "string"}, {}]}


ANY_JSON = nested(
    NUMBERS
    | TEXTS
    | st.sampled_from(
        [{"const": "a"}, {"const": 1}, {"type": ["string", "null"]}, {"$ref": "#/$defs/A"}]
    ),
    combined("oneOf", "allOf"),
)


@settings(max_examples=120)
@given(ANY_JSON)
def test_the_form_for_live_takes_all_that_was_valid_and_no_more_unless_it_says_so(schema):
    schema["$defs"] = {"A": obj("a")}
    typed = TypedForm(Graph(schema))
    types.Schema.model_validate(typed.schema)
    for was_valid, is_valid in zip(verdicts(schema), verdicts(meaning(typed.schema)), strict=True):
        assert is_valid == was_valid or (is_valid and typed.left_out)


def integer(**keywords):
    return {"type": "INTEGER", **keywords}


@pytest.mark.parametrize(
    ("written", "held"),
    [
        ({"type": "integer", "enum": [1, 5]}, integer(format="enum", enum=["1", "5"])),
        ({"enum": [1, 5]}, integer(format="enum", enum=["1", "5"])),
        (integer(enum=["1", "5"], format="enum"), integer(format="enum", enum=["1", "5"])),
        (integer(allOf=[{"maximum": 100}, {"maximum": 10}]), integer(maximum=10)),
        (integer(exclusiveMinimum=0, minimum=-5), integer(minimum=1)),
        ({"enum": ["a", "b"], "allOf": [{"enum": ["b", "c"]}]}, {"type": "STRING", "enum": ["b"]}),
        (
            {**obj({"x": integer(), "y": integer()}), "property_ordering": ["y", "x"]},
            {
                "type": "OBJECT",
                "properties": {"x": integer(), "y": integer()},
                "propertyOrdering": ["y", "x"],
            },
        ),
    ],
)
def test_on_live_whatever_the_typed_schema_can_hold_is_kept(written, held):
    typed = TypedForm(Graph(obj({"a": written}), typed=True))
    assert (typed.schema["properties"]["a"], typed.left_out) == (held, {})


def test_so_is_a_bound_with_no_type():
    schema = obj({"a": {"maximum": 1}})
    assert verdicts(meaning(TypedForm(Graph(schema)).schema))[:9] == verdicts(schema)[:9]


@pytest.fixture(scope="module")
def strict():
    with FakeGemini(strict=True) as gemini:
        yield gemini, [gemini.guarded(auto_rename=True, vertexai=each) for each in (False, True)]


@settings(max_examples=200)
@given(schemas() | OLD | TYPED | ANY_JSON | MIXED, st.sampled_from([tool, typed_tool]))
def test_what_the_lint_passes_is_sent_and_taken(strict, schema, declare):
    gemini, clients = strict
    if all(each.severity != "error" for each in lint(declare(schema), auto_rename=True)):
        for client in clients:
            gemini.script("Hi.")
            assert ask(client, declare(schema)).text == "Hi."


@pytest.mark.parametrize("other", [obj("b"), {"type": "array"}])
def test_a_root_of_branches_gets_a_type_and_what_refers_to_it_means_the_same(other):
    schema = {"anyOf": [obj({"a": {"$ref": "#"}}, required=["a"]), other]}
    rewritten = place(Graph(schema), Destination()).schema
    assert rewritten["type"] == "object" and verdicts(rewritten) == verdicts(schema)


def test_on_live_each_branch_keeps_its_own_properties_and_description():
    branches = [obj("number", description="A card."), obj("iban"), False]
    typed = TypedForm(Graph(obj({"a": {"anyOf": branches, "description": "How."}}))).schema
    found = [
        (list(each["properties"]), each["description"])
        for each in typed["properties"]["a"]["anyOf"]
    ]
    assert found == [(["number"], "How. A card."), (["iban"], "How.")]


def test_a_move_reads_nullable_in_quotes_as_the_sdk_does():
    assert as_json_schema({"type": "string", "nullable": "true"}) == {"type": ["string", "null"]}


@pytest.mark.parametrize("flag", [True, "true"])
def test_a_reference_follows_what_nullable_puts_into_a_branch(flag):
    nullable = {"nullable": flag, "allOf": [{"type": "string"}]}
    moved = as_json_schema(obj({"a": nullable, "b": {"$ref": "#/properties/a/allOf/0"}}))
    assert moved["properties"]["b"] == {"$ref": "#/properties/a/anyOf/0/allOf/0"}
