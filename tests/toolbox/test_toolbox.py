import pytest
from google.genai import types

from safetools import SchemaError, SchemaNameError, Toolbox, UnknownToolError
from safetools._toolbox.registered import ToolboxState

from support import STRING, ask, obj, rules, tool, typed_tool


def declarations(tools):
    return [each for group in tools for each in group.function_declarations or ()]


def names(tools):
    return [each.name for each in declarations(tools)]


@pytest.mark.parametrize(
    "bad",
    [
        tool(obj("in"), "c"),
        tool(name="a"),
        typed_tool(obj(required=["x"]), "c"),
        {"name": "c", "behavior": []},
    ],
)
def test_a_refused_addition_changes_nothing(bad):
    toolbox = Toolbox(tool(name="a"))
    with pytest.raises(SchemaError):
        toolbox.add([tool(name="b"), bad])
    assert names(toolbox.tools) == ["a"]


def test_tools_are_in_original_names_and_belong_to_the_caller():
    schema = obj("in")
    toolbox = Toolbox(tool(schema, "a/b"), auto_rename=True)
    schema["properties"].clear()
    declarations(toolbox.tools)[0].parameters_json_schema.clear()
    assert toolbox.tools == [types.Tool(function_declarations=[tool(obj("in"), "a/b")])]
    assert Toolbox().tools == []


def test_select_and_remove():
    toolbox = Toolbox([tool(name=name) for name in ("alpha", "beta", "gamma")])
    assert names(toolbox.select("gamma", "alpha", "gamma")) == ["gamma", "alpha"]
    for use in (toolbox.select, toolbox.remove):
        with pytest.raises(UnknownToolError, match='did you mean "beta"'):
            use("alpha", "betta")
    with pytest.raises(TypeError, match="of its own"):
        toolbox.select(["alpha"])
    toolbox.remove("beta")
    assert names(toolbox.tools) == ["alpha", "gamma"]


def test_it_may_hold_more_than_it_hands_out():
    many = [f"t{n}" for n in range(513)]
    toolbox = Toolbox([tool(name=name) for name in many])
    assert names(toolbox.select(*many[1:])) == many[1:]
    for hand_out in (lambda: toolbox.tools, lambda: toolbox.select(*many)):
        with pytest.raises(SchemaError) as caught:
            hand_out()
        assert rules(caught.value) == ["too-many-tools"]


@pytest.mark.parametrize(
    "inner",
    [
        {"type": ["string", "null"]},
        {"const": "a"},
        {"oneOf": [STRING]},
        {"type": "integer", "enum": [1]},
        {"$ref": "#"},
        obj(additionalProperties=False),
        {"type": "array", "uniqueItems": True},
        STRING | {"note": None},
        True,
    ],
    ids=repr,
)
def test_what_parameters_cannot_hold_goes_out_in_the_json_schema_field(gemini, inner):
    client = gemini.guarded(tools=typed_tool(obj({"a": inner})))
    ask(client, tools=client.toolbox.tools)
    assert gemini.declarations() == [tool(obj({"a": inner}))]


def test_a_typed_schema_stays_in_parameters():
    declaration = typed_tool(obj("a")) | {
        "description": "Does.",
        "behavior": "NON_BLOCKING",
        "response": obj("in"),
    }
    assert declarations(Toolbox(declaration).tools) == [types.FunctionDeclaration(**declaration)]


def test_a_dumped_schema_with_its_unset_fields_stays_typed():
    dumped = types.Schema(**obj("a")).model_dump()
    assert declarations(Toolbox(typed_tool(dumped)).tools)[0].parameters == types.Schema(**obj("a"))


def test_a_typed_schema_that_moves_is_respelt():
    typed = types.Schema(
        type="OBJECT",
        additional_properties=False,
        properties={"any_of": {"any_of": [{"ref": "#/defs/A"}]}},
        defs={"A": {"type": "STRING", "min_length": 1}, "B": {"type": "INTEGER", "enum": ["1"]}},
    )
    (held,) = declarations(Toolbox(typed_tool(typed)).tools)
    assert held.parameters_json_schema == obj(
        {"any_of": {"anyOf": [{"$ref": "#/$defs/A"}]}},
        additionalProperties=False,
        **{
            "$defs": {
                "A": {"type": "string", "minLength": 1},
                "B": {"type": "integer", "enum": [1]},
            }
        },
    )


def test_a_wire_name_is_checked_against_what_is_already_there():
    toolbox = Toolbox(tool(name="a_b_"), auto_rename=True)
    with pytest.raises(SchemaNameError, match="duplicate-tool"):
        toolbox.add(tool(name="a/b"))


def test_an_addition_made_during_another_is_not_lost(monkeypatch):
    toolbox, with_tools = Toolbox(), ToolboxState.with_tools

    def interrupted(*arguments):
        monkeypatch.undo()
        toolbox.add(tool(name="second"))
        return with_tools(*arguments)

    monkeypatch.setattr(ToolboxState, "with_tools", interrupted)
    toolbox.add(tool(name="first"))
    assert toolbox.names == ("second", "first")
