"""The toolbox does on Interactions all that it does on generate."""

import copy
import json

import pytest
from google.genai import types

from safetools import SchemaNameError, Toolbox, ToolError, assert_clean, lint
from safetools.testing import Call

from support import (
    IS_OLD_SDK,
    Scripted,
    ask,
    call,
    needs_interactions,
    obj,
    posts,
    sync,
    tool,
    typed_tool,
)

pytestmark = needs_interactions
needs_search = pytest.mark.skipif(IS_OLD_SDK, reason="not in this google-genai")

PURGE = tool(obj({"days": {"type": "integer"}, "dry_run": {"type": "boolean"}}), "purge")
ARGS = {"days": 30, "dry_run": True}
STEP = {"type": "function_call", "id": "c", "name": "purge", "arguments": ARGS}
SEARCH = {"type": "tool_search", "execution": "client", "name": "find", "parameters": obj("in")}
SEND = tool(obj("from"), "send")


def echoing(*tools, **options):
    toolbox = Toolbox(list(tools), **options)
    toolbox.fallback(lambda tool, args: args)
    return toolbox


def result(value, call_id="c", name="purge"):
    return {"type": "function_result", "call_id": call_id, "name": name, "result": value}


@pytest.mark.parametrize("step", [STEP, STEP | {"arguments": json.dumps(ARGS)}])
@sync
async def test_a_step_as_a_dict_runs_with_its_arguments(step):
    toolbox = echoing(PURGE)
    assert toolbox.respond([step]) == toolbox.respond(step) == [result(ARGS)]
    assert await toolbox.arespond([step]) == [result(ARGS)]


def test_a_call_on_a_websocket_is_answered_with_an_event():
    event = {"event_type": "function_call", "call_id": "c", "name": "purge", "arguments": ARGS}
    (answer,) = echoing(PURGE).respond([event])
    assert (answer["event_type"], answer["call_id"], answer["result"]) == (
        "function_result",
        "c",
        ARGS,
    )


@pytest.mark.parametrize("is_async", [False, True])
@sync
async def test_so_do_the_sdks_objects_whole_and_streamed(either_way, is_async):
    async def created(**request):
        either_way.script(["On it.", Call("purge", ARGS)])
        answer = api.interactions.create(
            model="m", tools=toolbox.tools, **{"input": "go"} | request
        )
        answer = await answer if is_async else answer
        if not request:
            return answer
        return [event async for event in answer] if is_async else list(answer)

    toolbox = echoing(PURGE)
    client = either_way.guarded(toolbox=toolbox)
    api = client.aio if is_async else client
    whole, events = await created(), await created(stream=True)
    starts = [each.step for each in events if each.event_type == "step.start"]
    dumped = [each.model_dump() for each in events]
    for calls in (whole.steps[1:], events, dumped, starts[1:], copy.deepcopy(starts[1:])):
        assert [each["result"] for each in toolbox.respond(calls)] == [ARGS]
    assert starts[1].model_dump() == STEP | {"id": "call-1", "arguments": {}}
    await created(input=[*starts[1:], *toolbox.respond(starts[1:])], store=False, stream=True)
    assert posts(either_way)[-1]["input"][0]["arguments"] == ARGS


@pytest.mark.parametrize(
    "end",
    [
        {"event_type": "error", "error": {"code": "malformed_function_call", "message": "m"}},
        {"event_type": "interaction.completed", "interaction": {"id": "i", "status": "incomplete"}},
    ],
)
def test_a_call_that_a_failed_stream_left_without_arguments_does_not_run(end):
    start = {"event_type": "step.start", "index": 0, "step": STEP | {"arguments": {}}}
    client = Scripted([start, {"event_type": "step.stop", "index": 0}, end]).client()
    toolbox = echoing(PURGE)
    events = list(
        client.interactions.create(model="m", input="go", tools=toolbox.tools[0], stream=True)
    )
    for calls in (events, [events[0].step]):
        with pytest.raises(ValueError, match="not whole"):
            toolbox.respond(calls)
    later = {"event_type": "step.start", "index": 1, "step": {"type": "model_output"}}
    assert toolbox.respond([*events[:2], later, end]) == [result({})]


def test_a_call_whose_arguments_are_yet_to_come_does_not_run(gemini):
    toolbox = echoing(PURGE)
    gemini.script(Call("purge", ARGS))
    stream = gemini.guarded().interactions.create(
        model="m", input="go", tools=toolbox.tools, stream=True
    )
    events = [next(stream) for _ in range(3)]
    for calls in (events, events[:2], [events[1].step], [STEP | {"arguments": '{"days": 3'}]):
        with pytest.raises(ValueError, match="not whole"):
            toolbox.respond(calls)
    stream.close()


@pytest.mark.parametrize(
    "given",
    [
        [{"type": "thought", "signature": "s"}],
        [result("ok")],
        [{"type": "mcp_server_tool_call", "id": "c", "name": "purge", "arguments": ARGS}],
        [types.Part(function_call=call("purge"))],
        [types.FunctionResponse(name="purge")],
        [{"name": "purge", "arguments": ARGS}],
        [STEP | {"arguments": [1]}],
        [{}],
        *([{"type": "function_call", "name": "purge", key: ARGS}] for key in ("args", "input")),
        ["purge"],
        "purge",
        [STEP, None],
    ],
    ids=range(13),
)
def test_anything_that_is_not_a_call_is_a_type_error_and_nothing_runs(given):
    toolbox = Toolbox(PURGE)
    toolbox.fallback(lambda tool, args: pytest.fail("it ran"))
    with pytest.raises(TypeError, match=r"calls\[\d\] is"):
        toolbox.respond(given)


def test_errors_are_in_that_apis_form():
    toolbox = Toolbox([PURGE, tool(name="other")])

    @toolbox.fallback
    def refuse(tool, args):
        raise ToolError("Not today.") if args["days"] else KeyError

    steps = [
        STEP,
        *(STEP | {"arguments": {"days": days}} for days in ("x", 0)),
        STEP | {"name": "other"},
    ]
    answers = toolbox.respond(steps, only=toolbox.select("purge"), on_error=lambda error: "Failed.")
    assert all(each["is_error"] for each in answers)
    texts = ["Not today.", "purge was not run.", "Failed.", 'There is no tool named "other"']
    assert all(map(str.startswith, [each["result"] for each in answers], texts))


IMAGE = types.Part.from_bytes(data=b"\xff\xfe", mime_type="image/png")
BLOCK = {"type": "image", "data": "//4=", "mime_type": "image/png"}
FILE = types.Part.from_uri(file_uri="gs://a/b", mime_type="application/pdf")


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        ("ok", "ok"),
        ({"a": None, "b": 1}, '{"a": null, "b": 1}'),
        ({"b": [{"type": "x", "a": None}]}, {"b": [{"type": "x", "a": None}]}),
        ({}, {}),
        ([{"type": "function", "name": "in"}], '[{"type": "function", "name": "in"}]'),
        (None, "null"),
        (IMAGE, [BLOCK]),
        (
            types.Part.from_bytes(data="é".encode(), mime_type="text/plain"),
            [{"type": "text", "text": "é"}],
        ),
        pytest.param(
            FILE,
            [{"type": "document", "uri": "gs://a/b", "mime_type": "application/pdf"}],
            marks=needs_search,
        ),
    ],
    ids=range(9),
)
def test_a_value_reaches_the_server_whole(gemini, value, sent):
    toolbox = Toolbox(PURGE)
    toolbox.fallback(lambda tool, args: value)
    gemini.guarded().interactions.create(model="m", input=toolbox.respond([STEP]))
    (step,) = posts(gemini)[-1]["input"]
    assert (step["result"][1:] if isinstance(sent, list) else step["result"]) == sent


@needs_search
@pytest.mark.parametrize("options", [{}, {"observe": True}])
def test_its_tools_go_in_that_apis_form_beside_built_in_ones(gemini, options):
    def forecast(city: str) -> str:
        """Give the forecast."""

    typed = {"type": "OBJECT", "properties": {"a": {"type": "STRING", "nullable": True}}}
    later = {"defer_loading": True, "short_description": "Later."}
    toolbox = Toolbox([typed_tool(typed) | later, forecast, {"google_search": {}}])
    tools = [*toolbox.tools, {"type": "tool_search"}]
    gemini.guarded(**options).interactions.create(model="m", input="go", tools=tools)
    first, second, *builtins = posts(gemini)[-1]["tools"]
    schema = obj({"a": {"type": ["string", "null"]}})
    assert first == {"type": "function", "name": "t", "parameters": schema, **later}
    assert (second["description"], second["parameters"]["required"]) == (
        "Give the forecast.",
        ["city"],
    )
    assert builtins == [{"type": "google_search"}, {"type": "tool_search"}]
    ask(gemini.client(), tools=toolbox.tools)
    assert "defer" not in str(gemini.requests[-1].body)


@needs_search
def test_the_settings_of_its_built_in_tools_go_in_that_apis_form(gemini):
    policies = {"disabled_safety_policies": ["account_creation"]}
    computer = {"type": "computer_use", "environment": "browser", **policies}
    toolbox = Toolbox(
        [
            {"computer_use": {"environment": "ENVIRONMENT_BROWSER", **policies}},
            {"google_search": {"search_types": {"image_search": {}}}},
        ]
    )
    gemini.guarded().interactions.create(model="m", input="go", tools=toolbox.tools)
    search = {"type": "google_search", "search_types": ["image_search"]}
    assert posts(gemini)[-1]["tools"] == [computer, search]


@needs_search
@pytest.mark.parametrize("found", ["select", "written", "dicts", "with text"])
@pytest.mark.parametrize("is_one_client", [False, True])
def test_a_tool_that_a_search_finds_is_renamed_and_offered_in_any_worker(
    gemini, found, is_one_client
):
    toolbox = echoing(SEARCH, SEND, PURGE, auto_rename=True)
    forms = {"select": toolbox.select("send"), "written": [toolbox["send"]], "dicts": [SEND]}
    forms["with text"] = ["Found one.", *toolbox.select("send")]
    toolbox.handler("find")(lambda args: forms[found])
    gemini.script(Call("find", {"in_": "mail"}), *[Call("send", {"from_": "a"})] * 2, "Sent.")
    client, request, results = gemini.guarded(toolbox=toolbox), {"input": "go"}, []
    for _ in range(3):
        client = client if is_one_client else gemini.guarded(toolbox=toolbox)
        answer = client.interactions.create(model="m", tools=toolbox.select("find"), **request)
        request = {"input": toolbox.respond(answer.steps), "previous_interaction_id": answer.id}
        results.append(request["input"][0]["result"])
    assert results[1:] == [{"from": "a"}] * 2 and len(posts(gemini)) == 3
    assert posts(gemini)[0]["tools"] == [SEARCH | {"parameters": obj("in_")}]
    *texts, sent = posts(gemini)[1]["input"][0]["result"]
    assert texts == [{"type": "text", "text": "Found one."}] * (found == "with text")
    assert sent == {"type": "function", "name": "send", "parameters": obj("from_")}


@needs_search
def test_one_that_it_has_not_found_is_still_withheld(gemini):
    toolbox = echoing(SEARCH, PURGE, auto_rename=True)
    gemini.script(Call("purge"))
    interactions = gemini.guarded(toolbox=toolbox, retry_malformed=0).interactions
    (step,) = interactions.create(model="m", input="go", tools=toolbox.select("find")).steps
    assert step.name == "not_made_purge"


@needs_search
def test_the_servers_search_finds_no_tool_that_the_request_left_out(gemini):
    toolbox = echoing(PURGE, tool(name="read"))
    gemini.script(Call("purge"))
    interactions = gemini.guarded(toolbox=toolbox, retry_malformed=0).interactions
    tools = [*toolbox.select("read"), {"type": "tool_search"}]
    answer = interactions.create(
        model="m", input="go", tools=tools, previous_interaction_id="of-another-worker"
    )
    assert answer.steps[0].name == "not_made_purge"


@needs_search
@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ([["added"], ["removed"]], "not_made_send"),
        ([["added", "removed"], []], "not_made_send"),
        ([["added"], ["removed"], []], "not_made_send"),
        ([["added"], ["removed", "added"]], "send"),
        ([["added", "removed"], ["added"], []], "send"),
    ],
)
def test_a_tool_that_a_step_has_removed_is_no_longer_offered(gemini, changes, name):
    interactions = gemini.guarded(auto_rename=True, retry_malformed=0).interactions
    request = {"model": "m", "tools": [{"type": "function", "name": "other"}]}
    send = {"type": "function", "name": "send", "parameters": obj("from")}
    for kinds in changes:
        gemini.script(Call("send", {"from_": "a"}))
        steps = [{"type": "system_input", f"{kind}_tools": [send]} for kind in kinds]
        answer = interactions.create(input=steps or "go", **request)
        request["previous_interaction_id"] = answer.id
    assert (answer.steps[0].name, answer.steps[0].arguments) == (name, {"from": "a"})
    gemini.script(Call("send", {"from_": "a"}))
    removal = {"type": "system_input", "removed_tools": [send]}
    assert interactions.create(model="m", input=[removal], tools=[send]).steps[0].name == "send"


@needs_search
@pytest.mark.parametrize(
    ("added", "name"),
    [
        ([{"type": "computer_use"}], "click_at"),
        ([SEARCH | {"parameters": obj("a")}], "find"),
        (Toolbox(PURGE).tools, "purge"),
    ],
)
def test_calls_to_what_a_step_has_added_are_handed_on_from_then_on(gemini, added, name):
    interactions = gemini.guarded().interactions
    gemini.script(Call(name), Call(name))
    request = {"model": "m", "tools": [{"type": "function", "name": "other"}]}
    first = interactions.create(input=[{"type": "system_input", "added_tools": added}], **request)
    later = interactions.create(input="again", previous_interaction_id=first.id, **request)
    assert [each.steps[0].name for each in (first, later)] == [name] * 2


@pytest.mark.parametrize(
    "value",
    [
        {"type": "function", "name": "f", "parameters": obj("in")},
        [{"type": "function", "name": "Foo::bar()", "file": "a.py"}, {"type": "function"}],
    ],
)
def test_a_result_that_only_looks_like_a_declaration_is_the_users_data(gemini, value):
    step = result(value)
    gemini.script("Seen.")
    gemini.guarded().interactions.create(model="m", input="", extra_body={"input": [step]})
    assert posts(gemini)[-1]["input"] == [step]


def test_a_toolbox_is_checked_under_its_own_policy(gemini):
    renaming = Toolbox([SEND, *(tool(name=f"t{n}") for n in range(600))], auto_rename=True)
    assert_clean(renaming)
    assert lint(renaming) == []
    assert [each.message for each in lint([renaming])] == ["a toolbox is not a tool"]
    with pytest.raises(SchemaNameError, match="from is a Python keyword"):
        assert_clean(renaming, auto_rename=False)
    with pytest.raises(SchemaNameError):
        assert_clean(gemini.guarded(observe=True, tools=SEND).toolbox)
