import asyncio
import dataclasses
import datetime
import enum
import json
import sys
import threading

import pydantic
import pytest
from google.genai import types

from safetools import SafetoolsError, SchemaError, Toolbox, ToolError, UnknownToolError
from safetools.testing import Call

from support import LOG, STRING, answer, ask, call, echoing, obj, results, sync, tool, typed_tool


def test_a_whole_turn_through_the_sdk(gemini):
    client = gemini.guarded(
        tools=[tool(obj("from"), "mail/send"), tool(obj("for"), "book")], auto_rename=True
    )
    for name in ("mail/send", "book"):
        client.toolbox.handler(name)(lambda args: list(args))
    chat = client.chats.create(model="m", config={"tools": client.toolbox.tools})
    chat.send_message(client.toolbox.respond(chat.send_message("go").function_calls))
    assert [
        part["functionResponse"] for part in gemini.requests[-1].body["contents"][-1]["parts"]
    ] == [
        {"id": "call-0", "name": "mail_send_", "response": {"output": ["from"]}},
        {"id": "call-1", "name": "book", "response": {"output": ["for"]}},
    ]


@pytest.mark.parametrize(
    ("schema", "args", "words"),
    [
        (obj("from", required=["from"]), {"from1_": "a"}, "'from_' is a required property"),
        (
            obj("from"),
            {"from1_": "a"},
            '"from1_" is not a declared property; did you mean "from_"?',
        ),
        (obj("valid_from"), {"valid_from1": "a"}, '"valid_from1" is not a declared'),
        (obj("binCode", required=["binCode"]), {"bin_code": "a"}, "'binCode' is a required"),
        (obj("channel", required=["channel"]), {}, "'channel' is a required"),
        (obj("channel", required=["channel"]), None, "'channel' is a required"),
        (
            obj({"in": {"items": obj("from")}}),
            {"in": [{"from": 1}]},
            "in_[0].from_: 1 is not of type",
        ),
        (obj({"a": {"anyOf": [obj("b"), {"type": "null"}]}}), {"a": {"c": 1}}, 'a: "c" is not'),
        (obj("a", additionalProperties=False), {"b": 1}, "Additional properties"),
        (obj({"a": {"pattern": "^(a|aa)+$"}}), {"a": "a" * 60 + "!"}, "does not match"),
        (obj(patternProperties={"^x": STRING}), {"x1": 1}, "x1: 1 is not of type"),
        (obj({"a": {"minimum": 1, "exclusiveMinimum": True}}), {"a": 1}, "minimum of 1"),
        (obj({"a": {"items": [STRING], "additionalItems": False}}), {"a": ["x", 1]}, "at most 1"),
        (obj("a", "b", dependencies={"a": ["b"]}), {"a": "x"}, "'b' is a dependency"),
        (
            {"type": "object", "anyOf": [obj("a", additionalProperties=False), obj("from")]},
            {"from1_": "a"},
            "from1_",
        ),
        (obj({"a": {"multipleOf": 0.01}}), {"a": 19.995}, "not a multiple"),
        (obj("in"), {"in": "a", "in_": "b"}, "twice"),
    ],
)
def test_wrong_arguments_run_nothing_and_are_explained_in_wire_names(schema, args, words):
    assert words in answer(tool(schema), args)["error"]


@pytest.mark.parametrize(
    ("schema", "args"),
    [
        (obj({"a": {"type": "object"}}), {"a": {"any": 1}}),
        (obj({"a": obj()}), {"a": {"any": 1}}),
        (obj("a", additionalProperties=True), {"b": 1}),
        (
            obj("a", allOf=[obj("b")], anyOf=[obj("c"), {"required": ["a"]}]),
            {"a": "", "b": "", "c": ""},
        ),
        (obj({"a": {"anyOf": [obj("b"), {"type": "object"}]}}), {"a": {"c": 1}}),
        (obj({"a": {"type": "object", "if": obj("b")}}), {"a": {"c": 1}}),
        (obj({"a": {"multipleOf": 0.01}}), {"a": 19.99}),
        (obj({"a": {"type": "integer"}}), {"a": 2.0}),
        (obj({"b": {"format": "email"}}), {"b": "x"}),
        (obj({"a": {"maximum": "5"}}), {"a": 5}),
        (obj({"steps": {"items": STRING}}), {"steps": ["default_api.other", "in_"]}),
    ],
)
def test_right_arguments_arrive_as_they_are(schema, args):
    assert answer(tool(schema), args) == {"output": args}


def test_the_typed_schema_is_validated():
    schema = types.Schema(
        type="OBJECT",
        properties={
            "a": {"type": "STRING", "nullable": True, "enum": ["x"]},
            "b": {"any_of": [{"type": "BOOLEAN"}, {"ref": "#/defs/B"}]},
            "c": {"type": "INTEGER", "format": "enum", "enum": ["101"]},
        },
        defs={"B": {"type": "ARRAY", "items": {"type": "STRING"}, "min_items": 1}},
    )
    assert "output" in answer(typed_tool(schema), {"a": None, "b": ["x"], "c": 101})
    for wrong in ({"a": "y"}, {"b": []}, {"b": None}, {"c": 1}):
        assert "error" in answer(typed_tool(schema), wrong)


def test_shared_references_do_not_make_validation_exponential():
    chain = {f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(40)}
    declaration = tool({"type": "object", "$ref": "#/$defs/d0", "$defs": chain | {"d40": obj("a")}})
    assert "output" in answer(declaration, {"a": "x"})
    assert "error" in answer(declaration, {"a": 1})


@pytest.mark.parametrize("name", ["garden_water_beds", "default_api.garden-water_beds"])
def test_an_unknown_tool_runs_nothing_and_the_closest_is_named(name):
    toolbox = echoing(tool(name="garden-water_beds"))
    (result,) = results(toolbox.respond([call(name)]))
    assert 'did you mean "garden-water_beds"?' in result["error"]


def test_under_log_an_unexpected_tool_call_is_returned_and_answered_with_an_error(gemini):
    client = gemini.guarded(tools=tool(obj("in")), auto_rename=True, **LOG)
    part = {"functionCall": {"name": "undeclared", "args": {}}}
    gemini.script(
        {"candidates": [{"content": {"parts": [part]}, "finishReason": "UNEXPECTED_TOOL_CALL"}]}
    )
    calls = ask(client, tools=client.toolbox.tools).function_calls
    assert results(client.toolbox.respond(calls)) == [
        {"error": 'There is no tool named "undeclared".'}
    ]


def test_only_the_exact_keyword_is_renamed_and_a_default_is_data(gemini):
    clean = tool(
        obj("valid_from", "title", {"preset": {"type": "object", "default": {"id": 1}}}), "clean"
    )
    client = gemini.guarded(tools=[tool(obj("from")), clean], auto_rename=True)
    gemini.script(Call("t", {"from_": "a"}))
    ask(client, tools=client.toolbox.tools)
    assert gemini.declarations() == [tool(obj("from_")), clean]


class Colour(enum.Enum):
    RED = "red"


class Mail(pydantic.BaseModel, strict=True):
    sender: str = pydantic.Field(alias="from")
    day: datetime.date


@dataclasses.dataclass
class Receipt:
    colour: Colour
    mail: Mail


def post(mail: Mail, /, colour: Colour, copies: int = 1) -> Receipt:
    assert (type(mail.day), colour, type(copies)) == (datetime.date, Colour.RED, int)
    return Receipt(colour, mail)


def test_a_callable_gets_its_annotated_types_and_its_result_becomes_json():
    args = {"mail": {"from": "ann", "day": "2026-01-02"}, "colour": "red"}
    assert results(
        Toolbox(post, auto_rename=True).respond([call("post", args | {"copies": 2.0})])
    ) == [{"output": args}]


def test_what_a_callables_types_refuse_goes_to_the_model_in_wire_names():
    toolbox = Toolbox(post, rename={"from": "from_", "day": "date"})
    (result,) = results(
        toolbox.respond([call("post", {"mail": {"from": "a", "day": "soon"}, "colour": "red"})])
    )
    assert "mail.date: " in result["error"]


def test_a_callables_defaults_become_json_or_are_refused_at_once():
    def dated(day: datetime.date = datetime.date(2026, 1, 2)): ...

    def with_field(n: int = pydantic.Field(5)): ...

    (declared,) = Toolbox(dated).tools[0].function_declarations
    assert declared.parameters_json_schema["properties"]["day"]["default"] == "2026-01-02"
    with pytest.raises(SafetoolsError, match="Annotated"):
        Toolbox(with_field)


def test_a_result_that_is_not_json_names_its_tool():
    toolbox = Toolbox(tool())
    toolbox.handler("t")(lambda args: object())
    with pytest.raises(TypeError, match='the result of "t" is not JSON'):
        toolbox.respond([call()])


def test_a_result_with_a_ref_key_is_sent_as_text():
    args = {"rows": [{"$ref": "#/a"}]}
    assert json.loads(answer(tool(obj({"rows": {}})), args)["output"]) == args


def test_a_handler_cannot_change_the_call():
    toolbox, given = Toolbox(tool(obj({"a": {}}))), call(args={"a": [1]})
    toolbox.handler("t")(lambda args: args["a"].clear())
    assert results(toolbox.respond([given])) == [{"output": None}]
    assert given.args == {"a": [1]}


@pytest.mark.parametrize("is_async", [False, True])
def test_only_a_tool_error_reaches_the_model_unasked(is_async):
    def fail(kind: str):
        raise ToolError("no such city") if kind == "tool" else OSError("secret")

    def respond(kind, **options):
        toolbox, calls = Toolbox(fail), [call("fail", {"kind": kind})]
        return results(
            asyncio.run(toolbox.arespond(calls, **options))
            if is_async
            else toolbox.respond(calls, **options)
        )

    assert respond("tool") == [{"error": "no such city"}]
    assert respond("other", on_error=lambda error: type(error).__name__) == [{"error": "OSError"}]
    with pytest.raises(OSError, match="secret"):
        respond("other")


@pytest.mark.parametrize(("second", "words"), [("orphan", "has no handler"), ("later", "arespond")])
def test_a_missing_or_async_handler_raises_before_any_runs(second, words):
    ran = []

    async def later():
        ran.append("later")

    toolbox = Toolbox([tool(), tool(name="orphan"), later])
    toolbox.handler("t")(ran.append)
    with pytest.raises(SafetoolsError, match=words):
        toolbox.respond([call(), call(second)], on_error=str)
    assert ran == []


def test_a_handler_is_checked_when_it_is_registered():
    def by_name(city: str): ...

    toolbox = Toolbox(tool())
    with pytest.raises(UnknownToolError):
        toolbox.handler("other")
    for wrong in (lambda: 0, lambda a, b: 0, lambda **args: 0, by_name, "text"):
        with pytest.raises(TypeError):
            toolbox.handler("t")(wrong)


def test_no_calls_give_no_parts():
    assert Toolbox().respond(None) == []
    with pytest.raises(TypeError, match="function_calls"):
        Toolbox().respond(types.GenerateContentResponse())


@sync
async def test_arespond_runs_calls_together_and_answers_in_order():
    started, released = asyncio.Event(), threading.Event()

    def blocking() -> bool:
        return released.wait(20)

    async def waiting() -> str:
        await started.wait()
        released.set()
        return "waited"

    async def starting() -> None:
        started.set()

    toolbox = Toolbox([blocking, waiting, starting])
    parts = await toolbox.arespond(
        [call(name, id=name) for name in ("blocking", "waiting", "starting")]
    )
    assert results(parts) == [{"output": True}, {"output": "waited"}, {"output": None}]
    assert [part.function_response.id for part in parts] == ["blocking", "waiting", "starting"]


@pytest.mark.parametrize("header", ["from __future__ import annotations", ""])
def test_an_annotation_that_is_never_imported_does_no_harm(header):
    if not header and sys.version_info < (3, 14):
        pytest.skip("annotations are lazy from Python 3.14")
    functions = {}
    source = """
def handler(args: Missing) -> Missing: return 1
def fallback(tool: Missing, args: Missing): return 2
def own(count: int) -> Missing: return count
def undeclarable(count: Missing): pass
"""
    exec(header + source, functions)
    toolbox = Toolbox([{"name": "a"}, {"name": "b"}, functions["own"]])
    toolbox.handler("a")(functions["handler"])
    toolbox.fallback(functions["fallback"])
    parts = toolbox.respond([call("a"), call("b"), call("own", {"count": 3})])
    assert results(parts) == [{"output": number} for number in (1, 2, 3)]
    with pytest.raises(SchemaError, match="Missing"):
        toolbox.add(functions["undeclarable"])
