import functools
import json
from types import MappingProxyType

import mcp.types
import pydantic
import pytest
from google.genai import types

from safetools import SchemaError, Toolbox, lint, plan
from safetools._tools import shapes

from support import obj, rules, tool

SCHEMA = obj("from")
DECLARATION = {"name": "t", "parameters": SCHEMA}
MCP_TOOL = mcp.types.Tool.model_validate({"name": "t", "inputSchema": SCHEMA})


class Mail(pydantic.BaseModel):
    sender: str = pydantic.Field(alias="from")


def t(mail: Mail) -> None:
    pass


SHAPES = {
    **{
        key: {"name": "t", key: SCHEMA}
        for key in (
            "parameters",
            "parameters_json_schema",
            "parametersJsonSchema",
            "inputSchema",
            "input_schema",
        )
    },
    "list": [DECLARATION],
    "tuple": (DECLARATION,),
    "any mapping": MappingProxyType({"name": "t", "parameters": MappingProxyType(SCHEMA)}),
    "group": {"function_declarations": [DECLARATION]},
    "camel group": [{"functionDeclarations": [DECLARATION]}],
    "Tool": types.Tool(function_declarations=[DECLARATION]),
    "dumped Tool": types.Tool(function_declarations=[DECLARATION]).model_dump(),
    "FunctionDeclaration": types.FunctionDeclaration(**DECLARATION),
    "Schema in a dict": {"name": "t", "parameters": types.Schema(**SCHEMA)},
    "config": types.GenerateContentConfig(tools=[t]),
    "callable": t,
    "MCP tool": MCP_TOOL,
    "MCP listing": mcp.types.ListToolsResult(tools=[MCP_TOOL]),
    "JSON-RPC": {"jsonrpc": "2.0", "result": {"tools": [{"name": "t", "inputSchema": SCHEMA}]}},
    "OpenAI": {"type": "function", "function": DECLARATION},
    "Interactions": {"type": "function", **DECLARATION},
    "functions": {"tools": [], "functions": [DECLARATION]},
    "mapping": {"name": "my server", "tools": [DECLARATION]},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_is_linted_planned_and_held(shape):
    tools = SHAPES[shape]
    assert [(f.tool, f.name) for f in lint(tools) if f.severity == "error"] == [("t", "from")]
    assert "from_" in json.dumps(plan(tools, auto_rename=True).schema)
    (held,) = Toolbox(tools, auto_rename=True).tools
    assert [each.name for each in held.function_declarations] == ["t"]


@pytest.mark.parametrize(
    "builtin",
    [
        {"google_search": {}},
        {"googleSearch": {}},
        {"google_search": None},
        {"type": "google_search"},
        types.Tool(google_search=types.GoogleSearch()),
    ],
)
def test_builtin_tools_pass_through(builtin):
    assert lint([builtin]) == []
    assert Toolbox([builtin]).tools == [types.Tool(google_search=types.GoogleSearch())]


def test_every_builtin_of_the_sdk_is_known():
    assert (
        lint([{field: {}} for field in types.Tool.model_fields.keys() - {"function_declarations"}])
        == []
    )


@pytest.mark.parametrize(
    "key",
    ["paramters", "Parameters", "params", "schema", "args_schema", "inputschema", "properties"],
)
def test_a_misspelt_schema_key_is_a_finding(key):
    declaration = {"name": "t", key: SCHEMA}
    assert [(f.rule, f.name) for f in lint(declaration)] == [("malformed-schema", key)]
    with pytest.raises(SchemaError):
        plan(declaration)


@pytest.mark.parametrize("key", ["arguments", "inputs", "parameter_definitions"])
def test_bare_properties_under_another_key_are_a_finding(key):
    assert rules(lint({"name": "t", key: SCHEMA["properties"]})) == ["malformed-schema"]


def test_output_schemas_and_other_keys_are_left_alone():
    outputs = dict.fromkeys(("response", "response_schema", "outputSchema", "returns"), SCHEMA)
    assert lint({"name": "t", "handler": "app:run", "limits": {"per_minute": 3}, **outputs}) == []


@pytest.mark.parametrize(
    "tools",
    [
        "tools.json",
        None,
        [3],
        {"parameters": SCHEMA},
        {"name": 3},
        {"function_declaration": [DECLARATION]},
        {"function_declarations": "t"},
        {"type": "function", "function": {"name": "t"}, "parameters": SCHEMA},
        {"t": SCHEMA},
        Mail,
        functools.partial(Mail),
    ],
)
def test_what_is_no_tool_is_never_a_pass(tools):
    assert rules(lint(tools)) == ["malformed-schema"]


def test_a_list_that_contains_itself_is_refused():
    tools = []
    tools += [tools, tools]
    assert rules(lint(tools)) == ["size-limit"]


@pytest.mark.parametrize("tools", [[], [tool(name="a"), tool(name="b")]])
def test_plan_takes_one_declaration(tools):
    with pytest.raises(ValueError, match="one function declaration"):
        plan(tools)


def test_a_shapes_is_sure_is_asked_only_about_what_fits(monkeypatch):
    shape = shapes.Shape(lambda fields: "spec" in fields, None, lambda fields, _: fields["spec"])
    monkeypatch.setattr(shapes, "SHAPES", [shape, *shapes.SHAPES])
    documents = [{"other": 1}, {"spec": False}, {"spec": True}]
    assert list(map(shapes.holds_tools, documents)) == [False, False, True]
