"""These would hang or overflow if they failed. The times are in `benchmarks/`."""

import pytest
from google.genai import types

from safetools import SchemaError, Toolbox, TranslationError, lint
from safetools._schema import patterns

from support import STRING, answer, ask, auto, obj, refusal, rules, tool


def nested(levels, wrap, leaf):
    for _ in range(levels):
        leaf = wrap(leaf)
    return leaf


def deep(levels):
    return nested(levels, lambda inner: obj({"in": inner}), STRING)


def containing_itself():
    schema = obj()
    schema["properties"] |= {"a": schema, "b": schema}
    return schema


def test_a_hundred_levels_are_translated():
    args = nested(100, lambda inner: {"in": inner}, "x")
    assert auto(deep(100)).to_wire(args) == nested(100, lambda inner: {"in_": inner}, "x")


PAST_A_LIMIT = {
    "101 levels": lambda: deep(101),
    "2,000 levels": lambda: deep(2000),
    "arrays": lambda: nested(101, lambda inner: {"items": inner}, STRING),
    "a deep default": lambda: obj(default=nested(2000, lambda inner: [inner], 1)),
    "shared objects": lambda: nested(40, lambda inner: obj({"a": inner, "b": inner}), STRING),
    "shared values": lambda: obj(enum=[list(range(1000))] * 1000),
    "many properties": lambda: obj(dict.fromkeys(map(str, range(200_000)), STRING)),
    "itself": containing_itself,
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_schema_past_a_limit_is_an_error_everywhere(case):
    schema = PAST_A_LIMIT[case]()
    assert rules(refusal(schema)) == rules(lint(tool(schema))) == ["size-limit"]
    with pytest.raises(SchemaError):
        Toolbox(tool(schema))


@pytest.mark.parametrize("schema", [obj("in", {"a": {"$ref": "#"}}), obj("a")])
def test_arguments_past_the_limit_are_a_translation_error(schema):
    circular = {}
    circular["a"] = circular
    planned = auto(schema)
    for args in (nested(5000, lambda inner: {"a": inner}, 1), circular):
        for translate in (planned.to_wire, planned.from_wire):
            with pytest.raises(TranslationError, match="100 levels"):
                translate(args)


@pytest.mark.parametrize("twice", [lambda r: obj({"a": r, "b": r}), lambda r: {"allOf": [r, r]}])
@pytest.mark.parametrize("length", [60, 3000])
def test_shared_references_are_not_expanded(twice, length):
    chain = {f"d{i}": twice({"$ref": f"#/$defs/d{i + 1}"}) for i in range(length)}
    schema = {"type": "object", "$ref": "#/$defs/d0", "$defs": chain | {f"d{length}": obj("in")}}
    assert auto(schema).schema["$defs"] == chain | {f"d{length}": obj("in_")}
    assert rules(lint(tool(schema))) == ["keyword"]


def test_a_schema_with_exponentially_many_positions_is_still_exact():
    def ref(number):
        return {"$ref": f"#/$defs/d{number}"}

    states = {f"d{i}": obj({"a": ref(i + 1), "b": ref(i + 1)}) for i in range(1, 30)}
    states |= {"d0": obj({"a": {"anyOf": [ref(0), ref(1)]}, "b": ref(0)}), "d30": obj("in")}
    planned = auto(ref(0) | {"$defs": states})
    for step, key in (("a", "in_"), ("b", "in")):
        expected = nested(30, lambda inner, step=step: {step: inner}, {key: 1})
        assert (
            planned.to_wire(nested(30, lambda inner, step=step: {step: inner}, {"in": 1}))
            == expected
        )


def test_a_wide_union_of_closed_objects_leaves_other_objects_alone():
    branches = [obj("type", f"a{n}", f"b{n}", additionalProperties=False) for n in range(2000)]
    labels = {"default": {"type": "a"}, "patternProperties": {"_$": STRING}}
    planned = auto(obj({"op": {"oneOf": branches}, "labels": labels}))
    assert planned.schema["properties"]["labels"] == labels


def test_fifty_thousand_names_that_want_one_alias():
    names = ["a" + format(n, "016b").replace("0", "-").replace("1", ".") for n in range(50_000)]
    planned = auto(obj(*names, required=names))
    assert len(set(planned.schema["required"])) == len(names)
    assert planned.schema["required"] == list(planned.schema["properties"])


def test_many_endless_patterns_share_one_allowance():
    patterns = {f"^(a|aa)+{n}$|^(a|aa)+$": {} for n in range(2000)}
    assert set(rules(refusal(obj("a" * 60 + "!", patternProperties=patterns)))) == {"unsafe-rename"}


@pytest.mark.slow
def test_more_searches_of_keys_than_the_limit_are_refused():
    many = {f"^x{n}": {} for n in range(600)}
    keys = [f"a-{n}" for n in range(600)]
    (finding,) = refusal(obj(*keys, patternProperties=many)).findings
    assert (finding.rule, "250,000" in finding.message) == ("unsafe-rename", True)
    assert "too many" in answer(tool(obj(patternProperties=many)), dict.fromkeys(keys, 1))["error"]


def test_a_request_has_one_allowance_for_patterns_however_long_its_history(gemini, monkeypatch):
    searches, timed = [], patterns.Matcher._timed

    def counting(matcher, slow, work, text, **options):
        searches.append(text)
        return timed(matcher, slow, work, text, **options)

    monkeypatch.setattr(patterns.Matcher, "_timed", counting)
    keys = ["a" * 60 + f"!{n}" for n in range(12)]
    parts = [types.Part.from_function_call(name="t", args={key: {"in": "x"}}) for key in keys]
    declaration = tool(obj(patternProperties={"^(a|aa)+$": obj("in")}))
    gemini.script("Done.")
    ask(gemini.guarded(auto_rename=True), declaration, contents=[types.ModelContent(parts)])
    assert [text for text in searches if text in keys] == keys[:1]


def test_validation_is_not_exponential_or_quadratic():
    def closed(inner):
        return {"allOf": [inner], "unevaluatedProperties": False}

    schema = nested(45, closed, obj("a")) | {"type": "object"}
    assert "output" in answer(tool(schema), {"a": "x"})
    assert "error" in answer(tool(schema), {"b": "x"})
    unique = obj({"a": {"uniqueItems": True, "items": {"enum": [{"b": n} for n in range(50_000)]}}})
    assert "output" in answer(tool(unique), {"a": [{"b": n} for n in range(50_000)]})
    assert "error" in answer(tool(unique), {"a": [{"c": n} for n in range(50_000)]})
