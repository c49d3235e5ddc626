import dataclasses
import keyword
import pickle

import pytest
from google.genai import types

import safetools
from safetools import RESERVED, Finding, SchemaError, SchemaNameError, assert_clean, lint, plan

from support import STRING, obj, rules, tool, typed_tool

INNER = obj("in")
PLACES = {
    "/properties/a": (obj({"a": INNER}), "a.in"),
    "/properties/a/items": (obj({"a": {"items": INNER}}), "a[].in"),
    "/properties/a/items/items": (obj({"a": {"items": {"items": INNER}}}), "a[][].in"),
    "/properties/a/items/1": (obj({"a": {"items": [{}, INNER]}}), "a[1].in"),
    "/properties/a/prefixItems/0": (obj({"a": {"prefixItems": [INNER]}}), "a[0].in"),
    **{
        f"/properties/a/{keyword}": (obj({"a": {keyword: INNER}}), "a[].in")
        for keyword in ("additionalItems", "unevaluatedItems", "contains")
    },
    **{
        f"/{keyword}": (obj(**{keyword: INNER}), "*.in")
        for keyword in ("additionalProperties", "additional_properties", "unevaluatedProperties")
    },
    "/patternProperties/^a~1": (obj(patternProperties={"^a/": INNER}), "*.in"),
    **{f"/{k}/0": (obj(**{k: [INNER]}), "in") for k in ("allOf", "anyOf", "any_of", "oneOf")},
    **{f"/{k}": (obj(**{k: INNER}), "in") for k in ("not", "if", "then", "else", "propertyNames")},
    **{f"/{k}/a": (obj(**{k: {"a": INNER}}), "in") for k in ("dependentSchemas", "dependencies")},
    **{
        f"/{k}/A": (obj(**{k: {"A": INNER}}), f"{k}.A.in") for k in ("$defs", "defs", "definitions")
    },
    "/$defs/Used": (obj({"a": {"$ref": "#/$defs/Used"}}, **{"$defs": {"Used": INNER}}), "a.in"),
    "/components/A": (obj({"a": {"$ref": "#/components/A"}}, components={"A": INNER}), "a.in"),
    "/properties/a/contentSchema": (obj({"a": {"contentSchema": INNER}}), "a.in"),
    "/properties/properties": (obj({"properties": INNER}), "properties.in"),
    "/properties/default": (obj({"default": INNER}), "default.in"),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_keyword_is_found_wherever_a_property_can_be_declared(place):
    schema, path = PLACES[place]
    (finding,) = [f for f in lint(tool(schema)) if f.severity == "error"]
    assert (finding.rule, finding.tool, finding.name) == ("keyword", "t", "in")
    assert (finding.path, finding.pointer) == (path, f"{place}/properties/in")


def test_the_typed_schema_is_walked():
    inner = types.Schema(type="OBJECT", properties={"from": types.Schema(type="STRING")})
    schema = types.Schema(type="OBJECT", properties={"a": types.Schema(any_of=[inner])})
    (finding,) = lint(types.FunctionDeclaration(name="t", parameters=schema))
    assert finding.pointer == "/properties/a/any_of/0/properties/from"


def test_only_property_keys_count():
    value = {"in": 1, "properties": {"in": {}}}
    schema = obj({"a": {"enum": ["in"], "default": value, "examples": [value], "title": "in"}})
    assert lint(tool(schema | {"$defs": {"in": STRING}}, name="import")) == []


def test_reserved_is_fixed_and_holds_this_pythons_keywords():
    soft = {"_", "case", "match", "type", "lazy"}
    others = {"self", "cls", "args", "kwargs", "id", "input", "list", "dict", "object"}
    assert {*keyword.kwlist, *soft, *others} == RESERVED


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        *[(name, "keyword") for name in ("in", "None", "lambda")],
        *[(name, "reserved-word") for name in ("id", "_", "type")],
        *[(n, "invalid-property-name") for n in ("", "a-b", "1a", "a" * 65, "é", "a\n", "$top")],
        *[(name, None) for name in ("From", "a" * 64, "_a1", "in_", "print", "none")],
    ],
)
def test_property_names(name, rule):
    assert rules(lint(tool(obj(name)))) == ([rule] if rule else [])


@pytest.mark.parametrize("name", ["a.b:c-d", "_a", "a" * 128])
def test_legal_tool_names_pass(name):
    assert lint(tool(name=name)) == []


@pytest.mark.parametrize("name", ["", "3d", "a/b", "a b", "a" * 129, "a\n", "-a"])
def test_other_tool_names_are_refused_or_given_an_alias(name):
    assert rules(lint(tool(name=name))) == ["invalid-tool-name"]
    assert lint(tool(name=plan(tool(name=name), auto_rename=True).name)) == []


def test_duplicates_are_judged_by_wire_name():
    assert rules(lint([tool(name="a"), tool(name="a")])) == ["duplicate-tool"]
    assert rules(lint([tool(name="a"), tool(name="b")], rename_tools={"a": "b"})) == [
        "duplicate-tool"
    ]
    assert lint([tool(name="a"), tool(name="b")], rename_tools={"a": "b", "b": "a"}) == []


def test_the_reserved_word_hint_says_how_to_allow_it():
    (finding,) = lint(tool(obj("id")))
    assert "precaution" in finding.hint
    assert 'allow={"id"}' in finding.hint
    assert (
        lint(tool(obj("id")), allow={"id"}) == lint(tool(obj("id")), ignore={"reserved-word"}) == []
    )


def test_the_result_of_a_rename_is_linted():
    assert [f.name for f in lint(tool(obj("in", "from")), rename={"in": "in_"})] == ["from"]
    assert rules(lint(tool(obj("a")), rename={"a": "class"})) == ["keyword"]
    assert rules(lint(tool(name="a"), rename_tools={"a": "a b"})) == ["invalid-tool-name"]


def test_case_runs_before_the_map():
    assert lint(tool(obj("From"))) == []
    (finding,) = lint(tool(obj("From")), case="snake")
    assert (finding.rule, finding.name) == ("keyword", "From")
    assert 'rename={"from": "from_"}' in finding.hint
    assert lint(tool(obj("From")), case="snake", rename={"from": "from_"}) == []


def test_an_unused_map_entry_is_a_warning():
    findings = lint(
        tool(obj("userId")), case="snake", rename={"userId": "u"}, rename_tools={"x": "y"}
    )
    assert [(f.rule, f.severity, f.name) for f in findings] == [
        ("unused-rename", "warning", "userId"),
        ("unused-rename", "warning", "x"),
    ]
    assert_clean(tool(obj("a")), rename={"b": "c"})


def test_all_errors_are_raised_at_once():
    tools = [tool(obj("in", "id"), "a"), typed_tool(obj(required=["x"]), "b")]
    with pytest.raises(SchemaNameError) as caught:
        assert_clean(tools)
    assert rules(caught.value) == ["keyword", "reserved-word", "undefined-required"]
    with pytest.raises(SchemaError) as caught:
        assert_clean(tools[1])
    assert not isinstance(caught.value, SchemaNameError)


def test_an_error_says_where_what_and_what_to_do():
    with pytest.raises(SchemaNameError) as caught:
        assert_clean(tool(obj({"message": obj("from")}), "send_email"))
    headline, finding, hint = str(caught.value).splitlines()
    assert headline == "1 unsafe name in the tool declarations"
    assert finding.startswith("  send_email: message.from is a Python keyword")
    assert 'rename={"from": "from_"}' in hint


def test_a_name_cannot_forge_lines_in_an_error():
    with pytest.raises(SchemaNameError) as caught:
        assert_clean(tool(obj("a\n\x1b[2Jb")))
    assert len(str(caught.value).splitlines()) == 3
    assert "\x1b" not in str(caught.value)


def test_findings_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        lint(tool(obj("in")))[0].rule = "other"


@pytest.mark.parametrize(
    "error",
    [
        *(
            kind(lint(tool(obj("in"))))
            for kind in (SchemaError, SchemaNameError, safetools.ToolFileError)
        ),
        safetools.TranslationError("text", {"raw": 1}),
        safetools.MalformedCallError("text", {"raw": 1}, "m", lint(tool(obj("in")))),
        safetools.UnsupportedSDKError("text"),
        safetools.UnknownToolError("text"),
        safetools.ToolError("text"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_errors_can_be_pickled(error):
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, safetools.SafetoolsError)
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_an_error_folds_the_findings_of_a_rule_that_this_release_lacks():
    findings = [Finding("later", "error", f"t{n}", "a", "a", "/a", "a is odd") for n in range(4)]
    assert "t0: a is odd; 4 properties of 4 tools have this [later]" in str(SchemaError(findings))
