"""What is mended before a handler gets it, what is refused, and what is said of that."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from safetools import Toolbox
from safetools._schema.graph import Graph
from safetools._schema.patterns import Matcher
from safetools._schema.validation import Validator

from strategies import OBJECTS, schemas, value_near
from support import STRING, answer, call, echoing, events, obj, results, tool, typed_tool

INTEGER = {"type": "integer"}
TEXTS = {"type": "array", "items": STRING}
NULL = {"type": "null"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.mark.slow
@settings(max_examples=400)
@given(schemas(), st.lists(OBJECTS, max_size=2), st.integers())
def test_the_validator_agrees_with_jsonschema(schema, values, seed):
    chance = random.Random(seed)
    ours, theirs = Validator(Graph(schema)), Draft202012Validator(schema)
    for value in [*values, *(value_near(chance, schema, schema) for _ in range(15))]:
        faults = ours.violations(value, Matcher())
        assert (not faults) == theirs.is_valid(value)
        assert all(fault.message for fault in faults)


@pytest.mark.parametrize(
    ("inner", "given", "mended"),
    [
        (INTEGER, 3.0, 3),
        ({"type": ["integer", "null"]}, -0.0, 0),
        ({"anyOf": [INTEGER, STRING]}, 3.0, 3),
        ({"allOf": [{"type": "number"}, INTEGER]}, 3.0, 3),
        ({"items": obj({"in": INTEGER})}, [{"in": 1.0}], [{"in": 1}]),
        ({"additionalProperties": INTEGER}, {"k": 1.0}, {"k": 1}),
        (TEXTS, '["map", "torch"]', ["map", "torch"]),
        ({"anyOf": [TEXTS, {"type": "null"}]}, " [] ", []),
        (obj({"from": INTEGER}), '{"from_": 2.0}', {"from": 2}),
        (obj({"from": TEXTS}), json.dumps({"from": '["a"]'}), {"from": ["a"]}),
        ({"type": "array", "items": obj("in")}, ['{"in_": "[]"}'], [{"in": "[]"}]),
        ({"type": "object"}, '{"in_": 1.0}', {"in_": 1.0}),
        (
            {"anyOf": [{"type": "object", "additionalProperties": TEXTS}, NULL]},
            {"k": "[]"},
            {"k": []},
        ),
        (
            {"anyOf": [{"type": "object", "additionalProperties": INTEGER}, NULL]},
            {"k": 2.0},
            {"k": 2},
        ),
        (
            {"anyOf": [obj({"b": TEXTS, "c": TEXTS}), NULL]},
            {"b": "[]", "c": "[]"},
            {"b": [], "c": []},
        ),
        # More than one reading
        ({"type": "array", "contains": {"type": "object"}}, ["{}", {}], ["{}", {}]),
        ({"anyOf": [{"type": "array", "items": TEXTS}, {"type": "array"}]}, ["[]"], ["[]"]),
        ({"type": "number"}, 3.0, 3.0),
        ({"anyOf": [INTEGER, {"type": "number"}]}, 3.0, 3.0),
        ({}, 3.0, 3.0),
        ({"type": "number"}, 1e22, 1e22),
        ({"type": ["array", "string"]}, "[]", "[]"),
        ({}, "[]", "[]"),
        ({"anyOf": [obj({"b": TEXTS}), {"type": "object"}]}, {"b": "[]"}, {"b": "[]"}),
    ],
)
def test_a_slip_is_mended_where_it_has_one_reading(inner, given, mended):
    made = call(args={"a": given, "other": "[]"})
    (result,) = results(echoing(tool(obj({"a": inner, "other": TEXTS}))).respond([made]))
    assert json.dumps(result) == json.dumps({"output": {"a": mended, "other": []}})
    assert json.dumps(made.args["a"]) == json.dumps(given)


@pytest.mark.parametrize(
    ("inner", "given"),
    [
        (INTEGER, 3.5),
        (INTEGER, "3.5"),
        (INTEGER, "03"),
        (INTEGER, "true"),
        (TEXTS, '["map"'),
        (TEXTS, "[1]"),
        (TEXTS, '{"a": 1}'),
        ({"type": "array"}, "[NaN]"),
        ({"type": "array"}, "[" * 5000 + "]" * 5000),
        ({"type": "object"}, '{"a": 1, "a": 2}'),
        (obj("in"), '{"in": "a", "in_": "b"}'),
        (obj("in"), '{"in1_": "a"}'),
        ({"anyOf": [TEXTS, {"enum": ["all"]}]}, "[]"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_nothing_else_is_guessed(inner, given):
    assert "error" in answer(tool(obj({"a": inner})), {"a": given})


def test_the_reported_calls(shared):
    cases = {
        each["id"]: each["input"] for each in json.loads((shared / "cases/calls.json").read_bytes())
    }

    def result(case):
        toolbox = echoing(cases[case]["declaration"])
        return json.dumps(results(toolbox.respond([cases[case]["call"]]))[0])

    assert result("container-as-json-string") == '{"output": {"things": ["map", "torch"]}}'
    assert result("float-for-integer") == '{"output": {"count": 3}}'
    assert "leave out 'region'" in result("null-for-optional")
    assert 'did you mean \\"send_card' in result("tool-name-case-changed")


def test_null_is_not_dropped_and_the_model_is_told_to_leave_it_out():
    declaration = typed_tool(obj("near", "from", required=["near"]))
    assert "leave out 'from_'" in answer(declaration, {"near": "a", "from": None})["error"]
    assert "leave out" not in answer(declaration, {"near": None})["error"]


@pytest.mark.parametrize(
    ("sibling", "target", "value"),
    [
        ({"maxLength": 1}, STRING, "long"),
        ({"type": "array"}, STRING, "[]"),
        (obj("b"), {"type": "object"}, {"c": 1}),
    ],
)
def test_up_to_draft_7_a_keyword_beside_a_reference_is_ignored(sibling, target, value):
    schema = obj({"a": {"$ref": "#/definitions/A", **sibling}}, definitions={"A": target})
    assert answer(tool(schema | DRAFT_7), {"a": value}) == {"output": {"a": value}}
    assert "error" in answer(tool(schema | DRAFT_7), {"a": 1})
    assert "error" in answer(tool(schema), {"a": value})


@pytest.mark.parametrize(
    ("inner", "value", "words"),
    [
        ({"anyOf": [STRING, {"type": "null"}]}, 1, "a: 1 is not of type 'string' or 'null'"),
        (
            {"oneOf": [obj({"k": {"const": n}, "v": v}) for n, v in enumerate([STRING, INTEGER])]},
            {"k": 1, "v": "x"},
            "a.v: 'x' is not of type 'integer'",
        ),
        (
            obj("b", "c", anyOf=[{"required": ["b"]}, {"required": ["c"]}]),
            {},
            "property; or 'c' is",
        ),
        ({"enum": [1]}, True, "True is not one of [1]"),
        ({"uniqueItems": True}, [{"b": 1}, {"b": 1.0}], "different"),
    ],
)
def test_the_model_is_told_what_to_correct(inner, value, words):
    assert words in answer(tool(obj({"a": inner})), {"a": value})["error"]


def test_refused_arguments_are_logged_by_path_and_never_by_value(logs):
    schema = obj({"in": {"items": obj("from")}, "by": {"additionalProperties": STRING}}, "to")
    args = {"in": [{"from": 4242}], "by": {"ann@example.com": 1}, "secret": 1}
    answer(tool(schema | {"required": ["to"]}), args)
    (event,) = events(logs, "arguments_refused")
    assert (event["tool"], event["paths"]) == ("t", ["to", "in[0].from", "by.*", "*"])


def test_a_misshapen_call_is_an_error_without_its_values():
    with pytest.raises(TypeError, match="arguments") as caught:
        Toolbox(tool()).respond([{"name": "t", "arguments": {"card": "4242"}, "args": "4242"}])
    assert "4242" not in f"{caught.value} {caught.value.__context__}"


INTEGERS, NUMBERS = ({"type": "array", "items": {"type": kind}} for kind in ("integer", "number"))


@pytest.mark.parametrize(
    ("schema", "value", "is_run"),
    [
        ({"type": "integer"}, 1.2345678901234567e18, False),
        ({"type": "integer"}, float(2**53), False),
        ({"type": "integer"}, float(2**53 - 1), True),
        ({"type": "integer"}, 1234567890123456789, True),
        ({"type": ["integer", "number"]}, 1.2345678901234567e18, True),
        ({"type": "number"}, float("inf"), False),
        (NUMBERS, "[1e400]", False),
        (NUMBERS, "[1e-400]", False),
        (NUMBERS, "[1e30, 0.1, 0.12345678901234567890]", True),
        ({"type": "array"}, "[1e400]", False),
        (INTEGERS, "[9007199254740993.0]", False),
        (INTEGERS, "[1.00000000000000000001]", False),
        (INTEGERS, "[9007199254740993, 2.0, 1e3]", True),
    ],
)
def test_a_number_that_may_not_be_the_one_meant_is_refused(schema, value, is_run):
    assert ("output" in answer(tool(obj({"a": schema})), {"a": value})) == is_run


@pytest.mark.parametrize(
    ("pattern", "text", "is_run"),
    [
        ("^[a-z]+$", "abc\n", False),
        (r"^\d+$", "٣٤", False),
        (r"^[+-\d]+$", "٣٤", False),
        (r"^[\d.$]+$", "3.4$", True),
        (r"^\D[^\d][\D]$", "٣٤٣", True),
        (r"^\$\\d\.$", "$\\d.", True),
        ("^a.b$", "a\rb", False),
        ("(?s)^a.b$", "a\nb", True),
        ("(?m)^a$", "a\nb", True),
        (r"^\w+$", "été", True),
    ],
)
def test_a_pattern_means_what_it_does_in_ecma_262(pattern, text, is_run):
    assert ("output" in answer(tool(obj({"a": {"pattern": pattern}})), {"a": text})) == is_run


SLOW = {"pattern": "^(a|aa)+$"}


@pytest.mark.parametrize(
    "schema", [{"not": SLOW}, {"if": SLOW, "then": False}, {"oneOf": [SLOW, {}]}]
)
def test_a_pattern_that_runs_out_of_time_refuses_wherever_it_stands(schema):
    assert "too long" in answer(tool(obj({"a": schema})), {"a": "a" * 80 + "b"})["error"]
