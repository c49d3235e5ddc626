import pytest
from google.genai import types

from safetools import SchemaError, Toolbox, lint, plan
from safetools._base.rule_table import (
    CHECKS,
    REQUEST_CHECKS,
    RULES,
    Grade,
    Subject,
    name_defects,
    rule,
)
from safetools._schema.node import NodeDefect

from support import STRING, ask, obj, rules, tool, typed_tool


def one(inner):
    return obj({"a": inner})


def loop(definition):
    return obj({"a": {"$ref": "#/$defs/N"}}, **{"$defs": {"N": definition}})


def levels(count):
    return one(levels(count - 1)) if count else STRING


NEXT = {"$ref": "#/$defs/N"}
TYPED_DEFS = {"defs": {"A": STRING}}
FINDINGS = [
    ("malformed-schema", "error", tool({"type": "object", "properties": ["a"]})),
    ("malformed-schema", "error", tool(one("string"))),
    ("malformed-schema", "error", tool(one(None))),
    ("malformed-schema", "error", tool('{"type": "object"}')),
    ("malformed-schema", "error", typed_tool(one({"type": "dict"}))),
    ("malformed-schema", "error", tool(one({"type": ["string", None]}))),
    ("malformed-schema", "error", tool(one({"type": "string", "required": True}))),
    ("malformed-schema", "error", tool(one({"enum": "a"}))),
    ("malformed-schema", "error", tool({"type": "object", "propertes": {"in": STRING}})),
    ("malformed-schema", "error", tool({"type": "object", "in": STRING})),
    ("malformed-schema", "error", tool(obj({1: STRING}))),
    ("malformed-schema", "error", {"name": "t", "description": 1}),
    ("malformed-schema", "error", tool(one({"description": "Sender", "e.g. Ann": None}))),
    ("malformed-schema", "error", tool(obj("a", requried=["a"]))),
    ("malformed-schema", "error", tool(obj("a", requires=["a"]))),
    ("malformed-schema", "error", tool(obj({"a": {"maximun": 3}}))),
    ("malformed-schema", "error", {"name": "t", "descripton": "Does."}),
    ("malformed-schema", "error", {**tool(obj("a")), "required": ["a"]}),
    ("malformed-schema", "error", {**tool(obj("a")), "requried": ["a"]}),
    ("malformed-schema", "error", tool(obj({"a": {"maximum": 100, "max": 5}}))),
    ("malformed-schema", "error", {**tool(obj("a")), "additionalProperties": False}),
    ("malformed-schema", "error", {"function": tool(obj("a")), "required": ["a"]}),
    *(
        ("malformed-schema", "error", tool(obj({"a": constraint})))
        for constraint in (
            *({"max": 1}, {"le": 1}, {"maxLen": 1}, {"choices": ["a"]}, {"regex": "a"}),
            *({"min_value": 1}, {"uniqueItems": "true"}, {"pattern": 1}, {"multipleOf": 0}),
        )
    ),
    ("malformed-schema", "error", typed_tool(obj("a") | {"type": "dict"})),
    ("malformed-schema", "error", tool(one({"default": {1j}}))),
    ("unresolved-ref", "error", tool(one({"$ref": "#/$defs/Gone"}))),
    ("unresolved-ref", "error", tool(one({"$ref": "https://example.com/a.json"}))),
    ("unresolved-ref", "error", tool(one({"$ref": "#/type"}))),
    ("unresolved-ref", "error", typed_tool(one({"ref": "A"}))),
    ("both-schema-fields", "error", tool(obj()) | typed_tool(obj())),
    ("too-many-tools", "error", [tool(name=f"t{n}") for n in range(513)]),
    ("root-not-object", "error", tool(STRING)),
    ("root-not-object", "error", tool({"$ref": "#/$defs/A", "$defs": {"A": STRING}})),
    ("root-not-object", "warning", typed_tool({"properties": {"a": STRING}})),
    ("undefined-required", "error", tool(one({"type": "object", "required": ["b"]}))),
    ("undefined-required", "warning", tool(obj("a", anyOf=[{"required": ["a"]}]))),
    ("undefined-required", "warning", tool(obj(allOf=[obj("a"), {"required": ["a"]}]))),
    ("undefined-required", "warning", tool(obj(patternProperties={"^a": {}}, required=["a"]))),
    ("required-ref-cycle", "error", tool(loop(obj({"n": NEXT}, required=["n"])))),
    ("required-ref-cycle", "error", tool(loop({"type": "array", "items": NEXT, "minItems": 1}))),
    ("required-ref-cycle", "error", tool(loop({"anyOf": [obj({"n": NEXT}, required=["n"])]}))),
    (
        "array-without-items",
        "warning",
        typed_tool(one({"type": "ARRAY", "items": {"type": "ARRAY"}})),
    ),
    ("empty-enum-value", "warning", typed_tool(one(STRING | {"enum": ["a", ""]}))),
    ("empty-enum-value", "warning", typed_tool(one(STRING | {"format": "enum"}))),
    ("misplaced-keyword", "warning", typed_tool(one(STRING | {"items": STRING}))),
    ("misplaced-keyword", "warning", typed_tool(one(obj("b") | STRING))),
    ("needs-json-schema", "warning", typed_tool(obj(additionalProperties=False))),
    ("needs-json-schema", "warning", typed_tool(obj({"a": {"const": 1}, "b": {"type": "array"}}))),
    ("missing-type", "warning", typed_tool(one({"description": "Anything."}))),
    ("any-of-siblings", "warning", typed_tool(one({"anyOf": [STRING], "title": "A"}))),
    ("needs-json-schema", "warning", typed_tool(one({"ref": "#/$defs/A"}) | TYPED_DEFS)),
    (
        "needs-json-schema",
        "warning",
        typed_tool(one({"ref": "#/defs/A", "description": "A.", "default": "a"}) | TYPED_DEFS),
    ),
    ("object-without-properties", "warning", typed_tool(one({"type": "object"}))),
    ("object-without-properties", "warning", typed_tool(one({"type": "ARRAY", "items": obj()}))),
    ("bound-not-a-number", "warning", tool(one({"maximum": "10"}))),
    ("bound-not-a-number", "error", tool(one({"maxItems": "ten"}))),
    ("unusable-pattern", "error", tool(one({"pattern": "(a"}))),
    ("unusable-pattern", "error", tool(one({"patternProperties": {"(a{999}){999}": {}}}))),
    ("malformed-schema", "error", {"foo": {1: 2}}),
    ("old-draft-keyword", "warning", tool(one({"items": [STRING]}))),
    ("old-draft-keyword", "warning", tool(one({"minimum": 0, "exclusiveMinimum": True}))),
    ("too-deep", "warning", tool(levels(33))),
    ("title-annotation", "warning", tool(obj({"a": obj(title="A"), "b": obj(title="B")}))),
]


@pytest.mark.parametrize(("rule", "severity", "tools"), FINDINGS, ids=[row[0] for row in FINDINGS])
def test_a_defect_gives_one_finding_which_can_be_ignored(rule, severity, tools):
    assert [(f.rule, f.severity) for f in lint(tools)] == [(rule, severity)]
    assert lint(tools, ignore={rule}) == []


@pytest.mark.parametrize(
    "tools",
    [
        typed_tool(obj()),
        typed_tool(obj("a", required=[])),
        typed_tool(one(STRING | {"default": "a", "format": "uri", "nullable": True})),
        typed_tool(obj("title", "pattern", "properties", "default", "items", "ref", "required")),
        typed_tool(one({"anyOf": [STRING, {"type": "null"}]})),
        typed_tool(one({"type": "string", "maxLength": "10"})),
        tool(one({"type": "object"})),
        tool(name="a.b-c" + "d" * 100),
        [tool(name=f"t{n}") for n in range(512)],
        tool(obj({"a": {"type": "array"}, "b": {"enum": [1, ""]}, "c": {"oneOf": [{"const": 1}]}})),
        tool(obj({"a": STRING | {"title": "A", "ref": "a note", "id": "x"}}, title="Root")),
        tool(one({"enumNames": [], "markdownDescription": "", "x-a": None, "x-properties": {}})),
        tool(levels(32)),
        tool(loop(obj({"n": NEXT}))),
        tool(loop(obj({"n": {"type": "array", "items": NEXT}}, required=["n"]))),
        tool(loop(obj({"n": {"anyOf": [NEXT, {"type": "null"}]}}, required=["n"]))),
        {"type": "function", "function": typed_tool(one({"type": "array"}))},
    ],
)
def test_what_other_libraries_refuse_and_gemini_accepts_is_no_finding(tools):
    assert lint(tools) == []


def test_structure_findings_are_in_original_names():
    (finding,) = lint(typed_tool(obj({"in": {"type": "array"}})), auto_rename=True)
    assert (finding.name, finding.path, finding.pointer) == ("in", "in", "/properties/in")


def test_structure_rules_do_not_stop_a_plan():
    schema = one({"type": "dict", "required": ["b"]})
    assert plan(typed_tool(schema)).schema == schema


@pytest.mark.parametrize(
    "kind",
    [
        "object",
        "OBJECT",
        "Object",
        ["object"],
        ["null", "OBJECT"],
        None,
        "TYPE_UNSPECIFIED",
        "dict",
        types.Type.OBJECT,
    ],
    ids=str,
)
@pytest.mark.parametrize("key", ["propertes", "Properties", "property", "in"])
def test_properties_that_the_walk_would_miss_stop_a_plan(kind, key):
    schema = {"type": kind, key: STRING if key == "in" else {"in": STRING}}
    for outer in [schema] if key == "in" else [schema, one(schema), one({"anyOf": [schema]})]:
        with pytest.raises(SchemaError, match="malformed-schema"):
            plan(tool(outer))


def test_a_typed_reference_with_siblings_is_named_and_the_toolbox_moves_it(logs):
    declaration = typed_tool(one({"ref": "#/defs/A", "title": "A"}) | TYPED_DEFS)
    assert rules(lint(declaration)) == ["needs-json-schema", "ref-siblings"]
    (held,) = Toolbox(declaration).tools[0].function_declarations
    assert held.parameters_json_schema["properties"]["a"]["$ref"] == "#/$defs/A"
    assert logs == []


def test_a_change_to_a_plans_schema_does_not_change_its_translation():
    inner = {"additionalProperties": {"$ref": "#/$defs/N"}}
    planned = plan(tool(obj({"a": inner}, **{"$defs": {"N": obj("in")}})), auto_rename=True)
    pending = [planned.schema]
    for each in pending:
        pending += (member for member in each.values() if isinstance(member, dict))
        each.clear()
    assert planned.from_wire({"a": {"k": {"in_": 1}}}) == {"a": {"k": {"in": 1}}}


@pytest.mark.parametrize("subject", [Subject.NAME, Subject.SCHEMA, Subject.RENAMING, Subject.TOOL])
def test_a_new_rule_that_warns_is_reported_and_changes_nothing_that_is_sent(gemini, subject):
    def warn(given):
        """Always."""
        if subject is Subject.NAME:
            return "is a name"
        if subject is Subject.TOOL:
            return [given.defect("name", "is a tool", "")]
        return [NodeDefect(getattr(given, "graph", given).root, "is a schema")]

    rule("always", "warning", Grade.OWN, subject=subject, on_requests=True)(warn)
    try:
        declaration = tool(obj("from", "to"))
        assert set(rules(lint(declaration, auto_rename=True))) == {"always"}
        assert lint(declaration, auto_rename=True, ignore={"always"}) == []
        assert plan(declaration, auto_rename=True).schema == obj("from_", "to")
        (made,) = ask(gemini.guarded(auto_rename=True), declaration).function_calls
        assert (gemini.property_names(), list(made.args)) == (["from_", "to"], ["from", "to"])
    finally:
        del RULES["always"], CHECKS[subject][-1], REQUEST_CHECKS[subject][-1]
        name_defects.cache_clear()


def test_both_schema_fields_are_linted():
    assert rules(lint(tool(obj("in")) | typed_tool(obj("id")))) == [
        "both-schema-fields",
        "reserved-word",
        "keyword",
    ]


def test_every_rule_has_its_logic_and_its_page():
    assert {check.rule.name for checks in CHECKS.values() for check in checks} == RULES.keys()
    assert all(rule.summary.endswith(".") for rule in RULES.values())


@pytest.mark.parametrize("name", sorted(RULES))
def test_a_rules_sources_bear_out_its_grade(name):
    grade, sources = RULES[name].grade, RULES[name].sources
    projects = {each.split("/")[3] for each in sources if each.startswith("https://github.com/")}
    assert len(projects) >= 2 * (grade is Grade.REPORTED)
    assert grade is not Grade.DOCUMENTED or any("google.genai" in each for each in sources)


@pytest.mark.parametrize(
    ("kind", "meant"), [("string", "maxLength"), ("array", "maxItems"), ("integer", "maximum")]
)
def test_the_hint_for_a_foreign_bound_fits_the_type(kind, meant):
    (finding,) = lint(tool(obj({"a": {"type": kind, "max": 5}})))
    assert finding.hint == f"write `{meant}`"


def test_a_constraint_beside_branches_must_fit_one_of_them():
    def findings(*branches):
        return lint(tool(obj({"a": {"anyOf": list(branches), "maxLength": 3}})))

    array = {"type": "array", "items": {"type": "string"}}
    (finding,) = findings({"type": "null"}, array)
    assert "on the type array" in finding.message and "write `maxItems`" in finding.hint
    for other in ({"type": "string"}, {"enum": ["a"]}):
        assert "malformed-schema" not in [each.rule for each in findings(array, other)]


def test_a_foreign_key_that_would_enforce_nothing_more_is_no_finding():
    harmless = {"options": {"hidden": True}, "mandatory": False, "unique": True, "max": 5}
    schema = obj({"a": {"type": "string", "maxLength": 5, **harmless}}, required=["a"])
    for required in (False, [], ["a"]):
        assert not lint({**tool(schema), "required": required, "behaviors": ["read-only"]})


@pytest.mark.parametrize(
    ("kind", "constraint", "hint"),
    [
        ("array", {"maxLength": 3}, "write `maxItems`"),
        (["array", "null"], {"min_length": 1}, "write `minItems`"),
        ("array", {"pattern": "a"}, "move it into `items`"),
        ("array", {"maximum": 3}, "write `maxItems`, or move it into `items`"),
        ("string", {"maxItems": 3}, "write `maxLength`"),
        ("STRING", {"minimum": 1}, "write `minLength`"),
        ("integer", {"maxLength": 3}, "write `maximum`"),
        ("integer", {"pattern": "1"}, "make the type string"),
        ("boolean", {"multipleOf": 2}, "make the type number"),
        ("object", {"maxItems": 3}, "write `maxProperties`"),
        ("integer", {"range": [1, 5]}, "write `minimum` and `maximum`"),
        ("number", {"range": "1-5"}, "write `minimum` and `maximum`"),
        ("string", {"between": {"min": 1, "max": 5}}, "write `minLength` and `maxLength`"),
        ("integer", {"upper_bound": 5}, "write `maximum`"),
        ("integer", {"lowerBound": 0}, "write `minimum`"),
        ("array", {"max_count": 5}, "write `maxItems`"),
        ("integer", {"greater_than": 0}, "write `exclusiveMinimum`"),
        ("string", {"valid_values": ["a"]}, "write `enum`"),
        ("string", {"optional": False}, "`required`"),
        ("string", {"is_required": True}, "`required`"),
    ],
    ids=str,
)
def test_a_constraint_that_enforces_nothing_fails_a_check_and_no_request(
    gemini, kind, constraint, hint
):
    declaration = tool(schema := obj({"a": {"type": kind, **constraint}}))
    (finding,) = lint(declaration)
    assert (finding.rule, finding.severity) == ("malformed-schema", "error")
    assert finding.pointer == f"/properties/a/{next(iter(constraint))}" and hint in finding.hint
    assert plan(declaration).schema == schema
    gemini.script("Done.")
    assert ask(gemini.guarded(), declaration).text == "Done."


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "uniqueItems": True},
        {"type": ["array", "string"], "maxLength": 3},
        {"type": "array", "maxLength": 3, "maxItems": 3},
        {"type": "array", "minLength": 0, "pattern": None},
        {"type": "integer", "range": [1, 5], "minimum": 1, "maximum": 5},
        {"type": "string", "range": "xsd:string", "optional": True},
        {"maxLength": 3},
        obj({"b": {"type": "string", "optional": False}}, required=["b"]),
    ],
    ids=str,
)
def test_a_needless_constraint_that_loses_nothing_is_no_finding(schema):
    assert lint(tool(obj({"a": schema}))) == []
