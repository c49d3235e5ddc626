"""What a guarded request sends and gives back, by either way in."""

import asyncio
import concurrent.futures
import copy
import json

import pydantic
import pytest
from google.genai import errors, types

from safetools import GuardedClient, SchemaError, SchemaNameError, TranslationError
from safetools.testing import Call, Failure

from support import (
    LOG,
    ask,
    config,
    httpx,
    mock_options,
    needs_aliases,
    needs_interactions,
    obj,
    sync,
    tool,
    typed_tool,
)

SEND = tool(obj("from"), "send")


def test_registered_tools_are_never_added_to_a_request(gemini):
    ask(gemini.guarded(tools=SEND, auto_rename=True))
    assert "tools" not in gemini.requests[0].body


@pytest.mark.parametrize(
    ("schema", "options"),
    [
        (obj("in", "from"), {"rename": {"in": "in_"}}),
        (obj("in"), {"rename": {"in": "for"}}),
        (obj("From"), {"case": "snake"}),
        ({"properties": [obj("in")]}, {}),
        (json.dumps(obj("in")), {}),
        ({"$ref": "other.json"}, {"auto_rename": True}),
    ],
)
def test_a_refused_request_sends_nothing(gemini, schema, options):
    with pytest.raises(SchemaError):
        ask(gemini.guarded(**options), tool(schema))
    assert gemini.requests == []


def test_structure_rules_leave_a_request_to_the_server(gemini):
    ask(gemini.guarded(), typed_tool(obj({"a": {"type": "array"}}, required=["b"])))
    assert gemini.property_names() == ["a"]


def test_duplicates_across_groups_are_refused(gemini):
    with pytest.raises(SchemaNameError, match="duplicate-tool"):
        ask(gemini.guarded(), http_options={"extra_body": {"tools": config(tool())["tools"] * 2}})


@pytest.mark.parametrize("make", [tool, typed_tool])
def test_case_goes_out_and_the_original_comes_back(gemini, make):
    assert ask(gemini.guarded(), make(obj("From"))).function_calls[0].args == {"From": "example"}
    client = gemini.guarded(case="snake", rename={"from": "from_"})
    assert list(ask(client, make(obj("From", "hostIP"))).function_calls[0].args) == [
        "From",
        "hostIP",
    ]
    assert gemini.property_names() == ["from_", "host_ip"]


class Mail(pydantic.BaseModel):
    sender: str = pydantic.Field("nobody", alias="from")


@pytest.mark.parametrize("how", ["generate", "stream", "chat"])
@pytest.mark.parametrize("is_async", [False, True])
@needs_aliases
@sync
async def test_automatic_function_calling_gets_the_aliased_field(gemini, how, is_async):
    senders = []

    def send(mail: Mail) -> str:
        senders.append(mail.sender)
        return "sent"

    client = gemini.guarded(auto_rename=True)
    api = client.aio if is_async else client
    gemini.script(Call("send", {"mail": {"from_": "ann"}}))
    if how == "chat":
        result = api.chats.create(model="m", config={"tools": [send]}).send_message("go")
    else:
        method = (
            api.models.generate_content if how == "generate" else api.models.generate_content_stream
        )
        result = method(model="m", contents="go", config={"tools": [send]})
    result = await result if is_async else result
    if how == "stream":
        assert [chunk async for chunk in result] if is_async else list(result)
    assert senders == ["ann"]
    assert len(gemini.requests) == 2
    assert '"from"' not in json.dumps([request.body for request in gemini.requests])


def test_history_goes_back_as_the_model_wrote_it(gemini):
    client = gemini.guarded(rename={"from": "from_"}, rename_tools={"send": "post"}, **LOG)
    choice = {"function_calling_config": {"mode": "ANY", "allowed_function_names": ["send"]}}
    chat = client.chats.create(model="m", config=config(SEND, tool_config=choice))
    (call,) = chat.send_message("send from").function_calls
    chat.send_message(types.Part.from_function_response(name=call.name, response={"from": "send"}))

    body = gemini.requests[-1].body
    prompt, called, result = (content["parts"][0] for content in body["contents"])
    assert prompt == {"text": "send from"}
    assert called == {
        "functionCall": {"id": "call-0", "name": "post", "args": {"from_": "example"}},
        "thoughtSignature": "c2lnbmF0dXJl",
    }
    assert result == {"functionResponse": {"name": "post", "response": {"from": "send"}}}
    assert body["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"] == ["post"]
    kept = chat.get_history()[1].parts[0].function_call
    assert (kept.name, kept.args) == ("send", {"from": "example"})


def test_a_call_in_original_names_is_understood_and_replayed_as_written(gemini):
    chat = gemini.guarded(auto_rename=True).chats.create(model="m", config=config(SEND))
    gemini.script(Call("send", {"from": "ann"}))
    assert chat.send_message("go").function_calls[0].args == {"from": "ann"}
    chat.send_message("again")
    assert gemini.requests[-1].body["contents"][1]["parts"][0]["functionCall"]["args"] == {
        "from": "ann"
    }


def test_an_answer_that_cannot_be_translated_is_kept_on_the_error(gemini):
    gemini.script(Call("send", {"from": "a", "from_": "b"}))
    with pytest.raises(TranslationError) as caught:
        ask(gemini.guarded(auto_rename=True), SEND)
    (part,) = caught.value.response["candidates"][0]["content"]["parts"]
    assert part["functionCall"]["args"] == {"from": "a", "from_": "b"}


def test_old_history_is_translated_by_the_toolbox_or_left_as_it_is(gemini):
    history = [
        {"role": "model", "parts": [{"function_call": {"name": "send", "args": {"from": 1}}}]}
    ]
    for tools, key in (([SEND], "from_"), ([], "from")):
        ask(gemini.guarded(tools=tools, auto_rename=True), contents=history)
        assert gemini.requests[-1].body["contents"][0]["parts"][0]["functionCall"]["args"] == {
            key: 1
        }


def test_the_requests_own_plan_comes_before_the_toolbox(gemini):
    client = gemini.guarded(tools=SEND, auto_rename=True)
    assert list(ask(client, tool(obj("from_"), "send")).function_calls[0].args) == ["from_"]


def test_under_log_a_call_to_a_made_up_tool_is_returned_as_it_is(gemini):
    gemini.script(Call("other", {"name": 1}))
    (call,) = ask(gemini.guarded(case="snake", auto_rename=True, **LOG), SEND).function_calls
    assert (call.name, call.args) == ("other", {"name": 1})


def test_a_call_to_a_builtin_tool_is_returned_as_it_is(gemini):
    client = gemini.guarded(case="snake")
    gemini.script(*[Call("click_at", {"x": 1})] * 2)
    assert ask(client, tools=[{"computer_use": {}}]).function_calls[0].args == {"x": 1}
    interaction = client.interactions.create(
        model="m", input="go", tools=[{"type": "computer_use"}]
    )
    assert interaction.steps[0].arguments == {"x": 1}


@pytest.mark.parametrize("kind", ["function_result", "mcp_server_tool_result"])
def test_a_result_that_looks_like_tools_is_data(gemini, kind):
    step = {"type": kind, "call_id": "1", "result": {"tools": [{"type": "function", **SEND}]}}
    gemini.guarded().interactions.create(model="m", input="go", extra_body={"input": [step]})
    assert gemini.requests[0].body["input"] == [step]


def test_every_candidate_is_translated(gemini):
    candidate = {"content": {"parts": [{"functionCall": {"name": "send", "args": {"from_": 1}}}]}}
    gemini.script({"candidates": [candidate, candidate | {"index": 1}]})
    candidates = ask(gemini.guarded(auto_rename=True), SEND).candidates
    assert [each.content.parts[0].function_call.args for each in candidates] == [{"from": 1}] * 2


@pytest.mark.parametrize("where", ["client", "request"])
@pytest.mark.parametrize(
    "tools",
    [[{"functionDeclarations": [SEND]}], {"function_declarations": SEND}],
    ids=["list", "one"],
)
def test_tools_in_extra_body_are_guarded(gemini, where, tools):
    options = {"extra_body": {"tools": tools, "labels": {"a": "b"}}}
    before = copy.deepcopy(options)
    for_client, for_request = (
        {"http_options": options} if where == w else {} for w in ("client", "request")
    )
    with pytest.raises(SchemaNameError):
        ask(gemini.guarded(**for_client), **for_request)
    assert gemini.requests == []
    response = ask(gemini.guarded(auto_rename=True, **for_client), **for_request)
    assert (gemini.property_names(), list(response.function_calls[0].args)) == (["from_"], ["from"])
    assert gemini.requests[0].body["labels"] == {"a": "b"}
    assert options == before


def test_the_callers_objects_are_not_changed(gemini):
    settings = types.GenerateContentConfig(**config(SEND, typed_tool(obj("in", required=["in"]))))
    history = [types.ModelContent([types.Part.from_function_call(name="send", args={"from": 1})])]
    before = copy.deepcopy((settings, history))
    gemini.guarded(auto_rename=True).models.generate_content(
        model="m", contents=history, config=settings
    )
    assert (settings, history) == before


@sync
async def test_one_tool_name_with_different_schemas_across_threads_and_tasks(gemini):
    client = gemini.guarded(auto_rename=True)
    names = ["in", "in_", "$in"] * 12  # all of them are `in_` on the wire
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        threaded = list(pool.map(lambda name: ask(client, tool(obj(name))), names))
    async with client.aio as aio:
        requests = (
            aio.models.generate_content(model="m", contents="go", config=config(tool(obj(n))))
            for n in names
        )
        concurrent_ = await asyncio.gather(*requests)
    for responses in (threaded, concurrent_):
        assert [next(iter(each.function_calls[0].args)) for each in responses] == names


def test_retries_send_the_same_wire_names(gemini):
    retries = {"retry_options": {"attempts": 2, "initial_delay": 0.001, "jitter": 0.001}}
    client = gemini.guarded(auto_rename=True, http_options=retries)
    gemini.script(Failure(503))
    assert list(ask(client, SEND).function_calls[0].args) == ["from"]
    gemini.script(Failure(503))
    interaction = client.interactions.create(
        model="m", input="go", tools=[{"type": "function", **typed_tool(obj("in"))}]
    )
    assert list(interaction.steps[0].arguments) == ["in"]
    bodies = [request.body for request in gemini.requests]
    assert bodies == [bodies[0], bodies[0], bodies[2], bodies[2]]


def test_a_users_own_http_client_sees_wire_names_and_is_not_closed(gemini):
    seen = []
    own = httpx.Client(event_hooks={"request": [seen.append]}, trust_env=False)
    with gemini.guarded(auto_rename=True, http_options={"httpx_client": own}) as client:
        ask(client, SEND)
        client.interactions.create(
            model="m", input="go", tools=[{"type": "function", **typed_tool(obj("from"))}]
        )
    assert [b'"from_"' in request.content for request in seen] == [True, True]
    assert not own.is_closed


@pytest.mark.parametrize("place", ["tools[0].function_declarations[1]", "functionDeclarations[1]"])
def test_a_400_names_its_tool_in_original_names(gemini, place):
    guilty = typed_tool(obj({"in": {"type": "array"}}), "tags/add")
    gemini.script(Failure(400, f"* GenerateContentRequest.{place}.parameters: missing field."))
    with pytest.raises(errors.ClientError) as caught:
        ask(gemini.guarded(auto_rename=True), SEND, guilty)
    (note,) = caught.value.__notes__
    assert 'is the tool "tags/add"' in note
    assert "tags/add: in is an array with no `items` [array-without-items]" in note


@pytest.mark.parametrize(
    ("message", "notes"),
    [
        ("function_declarations[9]", 0),
        ("bad key", 0),
        ("Too many states", 1),
        ("Request contains an invalid argument.", 0),
    ],
)
def test_other_400s(gemini, message, notes):
    gemini.script(Failure(400, message))
    with pytest.raises(errors.ClientError) as caught:
        list(
            gemini.guarded().models.generate_content_stream(
                model="m", contents="go", config=config(tool())
            )
        )
    assert len(getattr(caught.value, "__notes__", [])) == notes


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("place", ["tools[2].parameters", "tools[0].function_declarations[1]"])
@needs_interactions
def test_a_400_of_an_interaction_is_the_sdks_own_error_with_a_note(gemini, place, stream):
    tools = [{"type": "google_search"}, *({"type": "function", "name": n} for n in ("a", "b"))]
    caught = []
    for make in (gemini.client, gemini.guarded):
        client = make()
        gemini.script(Failure(400, f"{place}: missing field"))
        with pytest.raises(Exception, match="missing field") as raised:
            client.interactions.create(model="m", input="go", tools=tools, stream=stream)
        caught.append(raised.value)
    plain, guarded = ((type(each), str(each), each.status_code, each.body) for each in caught)
    assert guarded == plain
    assert 'is the tool "b"' in caught[1].__notes__[0]


def test_a_400_of_a_batch_names_the_tool_of_its_request():
    message = "batch.input_config.requests.requests[1].request.tools[0].function_declarations[0]"
    rejection = httpx.Response(400, json={"error": {"code": 400, "message": message}})
    client = GuardedClient(api_key="k", http_options=mock_options(lambda request: rejection))
    requests = [{"contents": "go", "config": config(tool(name=name))} for name in "ab"]
    with pytest.raises(errors.ClientError) as caught:
        client.batches.create(model="m", src=requests)
    assert [note[-12:] for note in caught.value.__notes__] == ['the tool "b"']


@pytest.mark.parametrize(
    "candidate",
    [
        {"index": [1], "content": {"parts": [{"functionCall": {"name": "send"}}]}},
        {
            "content": {
                "parts": [{"functionCall": {"name": "send", "partialArgs": [{"jsonPath": 1}]}}]
            }
        },
        {"content": {"parts": [{"functionCall": {"name": ["send"]}}]}, "finishReason": ["STOP"]},
    ],
)
def test_a_misshapen_answer_fails_as_it_does_on_a_plain_client(gemini, candidate):
    outcomes = []
    for make in (gemini.client, lambda: gemini.guarded(auto_rename=True, **LOG)):
        gemini.script({"candidates": [candidate]})
        with pytest.raises(Exception) as caught:
            ask(make(), SEND)
        outcomes.append(caught.type)
    assert outcomes[0] is outcomes[1]
