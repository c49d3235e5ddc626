"""Calls whose declarations are on the server: in a cache, a batch, an interaction or a session."""

import pytest

from safetools import SchemaNameError, TranslationError
from safetools._guard import memory
from safetools.testing import Call

from support import IS_OLD_SDK, ask, config, obj, sync, tool

SEND = {"name": "send", "parameters": obj("from")}
FUNCTION = {"type": "function", **SEND}


async def in_cache(first, second):
    name = first.caches.create(model="m", config=config(SEND)).name
    return ask(second, cached_content=name).function_calls[0].args


async def in_batch(first, second):
    name = first.batches.create(model="m", src=[{"contents": "go", "config": config(SEND)}]).name
    return second.batches.get(name=name).dest.inlined_responses[0].response.function_calls[0].args


async def in_interaction(first, second):
    return (
        second.interactions.get(
            first.interactions.create(model="m", input="go", tools=[FUNCTION]).id
        )
        .steps[0]
        .arguments
    )


async def in_resumed_session(first, second):
    async with first.aio.live.connect(
        model="m", config=config(SEND, session_resumption={})
    ) as session:
        handle = (await anext(session.receive())).session_resumption_update.new_handle
    async with second.aio.live.connect(
        model="m", config={"session_resumption": {"handle": handle}}
    ) as session:
        await session.send_realtime_input(text="go")
        async for message in session.receive():
            if message.tool_call:
                return message.tool_call.function_calls[0].args
    return None


everywhere = pytest.mark.parametrize(
    "arguments", [in_cache, in_batch, in_interaction, in_resumed_session]
)


@everywhere
@sync
async def test_the_client_that_sent_the_tools_remembers_them(gemini, arguments):
    client = gemini.guarded(auto_rename=True, tools=tool(obj("from_"), "send"))
    assert await arguments(client, client) == {"from": "example"}


@everywhere
@sync
async def test_another_process_translates_by_its_toolbox(gemini, arguments):
    other = gemini.guarded(auto_rename=True, tools=SEND)
    assert await arguments(gemini.guarded(auto_rename=True), other) == {"from": "example"}


@everywhere
@pytest.mark.parametrize("policy", [{"auto_rename": True}, {"rename": {"from": "sender"}}])
@sync
async def test_one_without_the_tools_never_hands_on_an_alias(gemini, arguments, policy):
    with pytest.raises(TranslationError, match="register the tools") as caught:
        await arguments(gemini.guarded(**policy), gemini.guarded(**policy))
    assert "example" in str(caught.value.response)


@pytest.mark.parametrize(
    ("policy", "call", "may_hold_alias"),
    [
        ({}, Call("t_", {"in_": 1}), False),
        ({"auto_rename": True}, Call("t", {"city": "in_"}), False),
        ({"auto_rename": True}, Call("t", {"a": [{"in_": 1}]}), True),
        ({"auto_rename": True}, Call("a_b_"), True),
        ({"rename_tools": {"a": "b"}}, Call("b"), True),
        ({"case": "snake"}, Call("t", {"city": 1}), True),
        ({"case": "snake"}, Call("t"), False),
    ],
)
def test_an_unknown_call_passes_only_if_it_cannot_hold_an_alias(
    gemini, policy, call, may_hold_alias
):
    gemini.script(call)
    if may_hold_alias:
        with pytest.raises(TranslationError):
            ask(gemini.guarded(**policy), cached_content="other")
    else:
        assert (
            ask(gemini.guarded(**policy), cached_content="other").function_calls[0].args
            == call.args
        )


def batch_in_reverse(gemini, client, tools, keys=()):
    """The arguments that come back for one request a tool, when the last is answered first."""
    requests = [{"contents": "go", "config": config(each)} for each in tools]
    for request, key in zip(requests, keys, strict=False):
        request["metadata"] = {"key": key}
    job = client.batches.create(model="m", src=requests)
    (stored,) = gemini._server.apis._stored.values()
    stored["response"]["inlinedResponses"]["inlinedResponses"].reverse()
    answers = client.batches.get(name=job.name).dest.inlined_responses
    return [next(iter(answer.response.function_calls[0].args)) for answer in answers]


@pytest.mark.parametrize(
    ("tools", "keys"),
    [
        ({"in": "t", "in_": "t", "$in": "t"}, "abc"),
        ({"from": "send", "in": "remind"}, ""),
        ({"from": "send", "in": "remind"}, "aa"),
        ({"from": "t", "in": "t"}, ""),
    ],
)
def test_a_batchs_answers_are_matched_by_metadata_or_else_by_the_call(gemini, tools, keys):
    declarations = [tool(obj(key), name) for key, name in tools.items()]
    received = batch_in_reverse(gemini, gemini.guarded(auto_rename=True), declarations, keys)
    assert received == list(tools)[::-1]


def test_an_answer_that_fits_two_requests_is_not_guessed(gemini):
    with pytest.raises(TranslationError, match="its own `metadata`"):
        batch_in_reverse(
            gemini, gemini.guarded(auto_rename=True), [tool(obj("in")), tool(obj("in_"))]
        )


def test_another_clients_batch_spoils_neither_a_listing_nor_its_names(gemini):
    client, other = gemini.guarded(case="camel"), gemini.guarded(case="camel")
    for each in (other, client):
        each.batches.create(model="m", src=[{"contents": "go", "config": config(tool(obj("a_b")))}])
    theirs, mine = (job.dest.inlined_responses[0] for job in client.batches.list())
    assert mine.response.function_calls[0].args == {"a_b": "example"}
    assert theirs.response is None
    assert "register the tools" in theirs.error.message


def test_what_no_longer_fits_in_memory_is_unknown_and_not_guessed(gemini, monkeypatch):
    monkeypatch.setattr(memory, "_ID_BYTES", 1000)
    client = gemini.guarded(auto_rename=True)
    names = [client.caches.create(model="m", config=config(SEND)).name for _ in range(10)]
    assert list(ask(client, cached_content=names[-1]).function_calls[0].args) == ["from"]
    with pytest.raises(TranslationError):
        ask(client, cached_content=names[0])


@pytest.mark.skipif(IS_OLD_SDK, reason="not in google-genai 2.x")
@pytest.mark.filterwarnings("ignore:.*[Ee]xperimental")
def test_no_token_is_made_for_an_interaction_with_renamed_tools(gemini):
    client = gemini.guarded(auto_rename=True)
    created = client.interactions.create(model="m", input="go", tools=[FUNCTION])
    with pytest.raises(SchemaNameError, match=r"safetools\.plan"):
        client.interactions.auth_tokens.create(created.id)
    assert len(gemini.requests) == 1


@pytest.mark.parametrize(
    "step",
    [
        {"type": "system_input", "added_tools": [FUNCTION]},
        {"type": "tool_search_result", "call_id": "1", "result": [FUNCTION]},
    ],
)
def test_tools_that_a_step_brings_are_translated_both_ways(gemini, step):
    def echo(request):
        call = {"type": "function_call", "id": "1", "name": "send", "arguments": {"from_": 1}}
        return {"id": "i", "status": "completed", "steps": [*request.body["input"], call]}

    gemini.script(echo)
    interactions = gemini.guarded(auto_rename=True).interactions.with_raw_response
    raw = interactions.create(model="m", input="go", extra_body={"input": [step]})
    assert "from_" in str(gemini.requests[0].body)
    echoed, call = raw.http_response.json()["steps"]
    assert (echoed, call["arguments"]) == (step, {"from": 1})
