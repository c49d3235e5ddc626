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


def is_valid_as_typed(schema, value):
    """What the typed Schema means, written from the SDK's documentation."""
    if value is None and schema.get("nullable"):
        return True
    own = {
        key: schema[key] for key in ("enum", "minimum", "maxLength", "required") if key in schema
    }
    own |= {"type": schema["type"].lower()} if "type" in schema else {}
    items = value if isinstance(value, list) and "items" in schema else ()
    members = {
        k: v
        for k, v in schema.get("properties", {}).items()
        if isinstance(value, dict) and k in value
    }
    return (
        jsonschema.Draft202012Validator(own).is_valid(value)
        and all(is_valid_as_typed(schema["items"], item) for item in items)
        and all(is_valid_as_typed(inner, value[key]) for key, inner in members.items())
        and any(is_valid_as_typed(each, value) for each in schema.get("anyOf", [{}]) if schema)
        if schema
        else True
    )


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
    assert verdicts(as_json_schema(sent)) == [is_valid_as_typed(schema, each) for each in ARGUMENTS]


ANY_JSON = nested(
    NUMBERS
    | TEXTS
    | st.sampled_from(
        [{"const": "a"}, {"const": 1}, {"type": ["string", "null"]}, {"$ref": "#/$defs/A"}]
    ),
    lambda inner: (
        containers(inner)
        | st.builds(
            lambda key, parts: {key: parts},
            st.sampled_from(["oneOf", "allOf"]),
            st.lists(inner, min_size=1, max_size=2),
        )
    ),
)


@settings(max_examples=120)
@given(ANY_JSON)
def test_the_form_for_live_takes_all_that_was_valid_and_no_more_unless_it_says_so(schema):
    schema["$defs"] = {"A": obj("a")}
    typed = TypedForm(Graph(schema))
    types.Schema.model_validate(typed.schema)
    for was_valid, args in zip(verdicts(schema), ARGUMENTS, strict=True):
        is_valid = is_valid_as_typed(typed.schema, args)
        assert is_valid == was_valid or (is_valid and typed.left_out), args


@pytest.fixture(scope="module")
def strict():
    with FakeGemini(strict=True) as gemini:
        yield gemini, [gemini.guarded(auto_rename=True, vertexai=each) for each in (False, True)]


@settings(max_examples=200)
@given(schemas() | OLD | TYPED | ANY_JSON, st.sampled_from([tool, typed_tool]))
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
