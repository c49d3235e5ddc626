"""`retry_malformed`, by either way in."""

import asyncio

import pytest

from safetools import GuardedClient, MalformedCallError
from safetools.testing import Call, Collapse, Failure

from support import (
    ask,
    chunk,
    config,
    events,
    httpx,
    mock_options,
    needs_interactions,
    obj,
    posts,
    sync,
    tool,
)

SEND = tool(obj("from"), "send")
REQUEST = {"model": "m", "contents": "go", "config": config(SEND)}
GOOD = Call("send", {"from_": "ann"})
LOST = {"finishReason": "MALFORMED_FUNCTION_CALL"}
THOUGHT = chunk({"text": "Hm.", "thought": True})


@pytest.fixture
def client(gemini):
    return gemini.guarded(auto_rename=True, retry_malformed=2)


async def answers(client, how):
    match how:
        case "sync":
            return [client.models.generate_content(**REQUEST)]
        case "stream":
            return list(client.models.generate_content_stream(**REQUEST))
    async with client.aio as aio:
        if how == "async":
            return [await aio.models.generate_content(**REQUEST)]
        return [each async for each in await aio.models.generate_content_stream(**REQUEST)]


every_shell = pytest.mark.parametrize("how", ["sync", "stream", "async", "async stream"])


@every_shell
@pytest.mark.parametrize("kind", ["malformed", "malformed-response", "leaked"])
@sync
async def test_the_caller_gets_only_the_good_answer(gemini, client, logs, how, kind):
    gemini.script(Collapse(kind), Collapse(kind), GOOD)
    (answer,) = await answers(client, how)
    assert answer.function_calls[0].args == {"from": "ann"}
    assert len(gemini.requests) == 3
    assert [(e["attempt"], e["tokens"] > 0) for e in events(logs, "retried")] == [
        (1, True),
        (2, True),
    ]
    assert events(logs, "malformed_call") == []


@every_shell
@pytest.mark.parametrize("retries", [0, 2])
@sync
async def test_on_malformed_applies_when_the_retries_are_used_up(gemini, how, retries):
    gemini.script(*[Collapse()] * 4)
    client = gemini.guarded(auto_rename=True, retry_malformed=retries, on_malformed="raise")
    with pytest.raises(MalformedCallError) as caught:
        await answers(client, how)
    assert caught.value.attempts == len(gemini.requests) == retries + 1
    assert caught.value.request == gemini.requests[0].body


def test_chats_and_automatic_calling_never_see_a_lost_turn(gemini, client):
    sent = []

    def send(to: str) -> None:
        sent.append(to)

    gemini.script(Collapse("leaked"), Call("send", {"to": "bo"}), Collapse(), "Sent.")
    chat = client.chats.create(model="m", config={"tools": [send]})
    assert chat.send_message("go").text == "Sent."
    assert (sent, len(chat.get_history())) == (["bo"], 4)
    assert "default_api" not in str(chat.get_history())


@pytest.mark.parametrize("first", [THOUGHT, chunk(""), chunk("One moment.")])
def test_a_stream_is_read_to_its_end_before_it_is_retried(gemini, client, logs, first):
    gemini.script([first, chunk(**LOST), {"usageMetadata": {"totalTokenCount": 7}}], GOOD)
    *_, last = client.models.generate_content_stream(**REQUEST)
    assert last.function_calls[0].args == {"from": "ann"}
    assert [event["tokens"] for event in events(logs, "retried")] == [7]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("other", "requests"),
    [(LOST, 2), ({"finishReason": "STOP", "content": {"parts": [{"text": "Hi."}]}}, 1)],
)
def test_one_healthy_candidate_means_no_retry(gemini, client, stream, other, requests):
    candidates = [LOST, other | {"index": 1}]
    request = REQUEST | {"config": config(SEND, candidate_count=2)}
    if stream:
        gemini.script([{"candidates": [each]} for each in candidates], GOOD)
        assert len(list(client.models.generate_content_stream(**request))) == 3 - requests
    else:
        gemini.script({"candidates": candidates}, GOOD)
        client.models.generate_content(**request)
    assert len(gemini.requests) == requests


def test_an_interaction_is_retried(gemini, client):
    gemini.script(Collapse("leaked"), GOOD)
    tools = [{"type": "function", "name": "send", "parameters": obj("from")}]
    interaction = client.interactions.create(model="m", input="go", tools=tools)
    assert interaction.steps[0].arguments == {"from": "ann"}


def test_a_batch_is_not_retried_and_a_function_cannot_hide_its_answers(gemini):
    seen = []

    def keep(error):
        seen.append(error.kind)
        raise error

    client = gemini.guarded(auto_rename=True, retry_malformed=2, on_malformed=keep)
    gemini.script(Collapse("leaked"))
    job = client.batches.create(model="m", src=[{"contents": "go", "config": config(SEND)}])
    assert client.batches.get(name=job.name).dest.inlined_responses
    assert (seen, len(gemini.requests)) == (["leaked"], 2)


def test_what_the_function_raises_reaches_the_caller(gemini):
    gemini.script(Collapse())
    with pytest.raises(ZeroDivisionError):
        ask(gemini.guarded(on_malformed=lambda error: 1 / 0, retry_malformed=0))


@pytest.mark.parametrize("how", ["async", "async stream"])
@sync
async def test_cancelling_stops_the_retries(how):
    requests, second = [], asyncio.Event()

    async def handle(request):
        requests.append(request)
        if len(requests) == 2:
            second.set()
            await asyncio.Event().wait()
        text = '{"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}'
        return httpx.Response(200, text=f"data: {text}\n\n" if "stream" in how else text)

    options = {"http_options": mock_options(handle), "auto_rename": True, "retry_malformed": 5}
    task = asyncio.create_task(answers(GuardedClient(api_key="k", **options), how))
    await second.wait()
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), len(requests)) == (True, 2)


async def _awaited(error):
    pass


@pytest.mark.parametrize(
    "options",
    [
        {"retry_malformed": -1},
        {"retry_malformed": True},
        {"on_malformed": _awaited},
        {"on_turn": _awaited},
        {"on_turn": 1},
        {"act_on": {"called"}},
        {"act_on": "emtpy"},
        {"act_on": 1},
    ],
)
def test_settings_that_cannot_work_are_refused(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        GuardedClient(api_key="k", **options)


@every_shell
@pytest.mark.parametrize("kind", ["empty", "stopped"])
@sync
async def test_a_kind_of_loss_that_act_on_leaves_out_is_only_logged(gemini, logs, how, kind):
    gemini.script(Collapse(kind))
    await answers(gemini.guarded(auto_rename=True, act_on={"leaked"}, on_malformed="raise"), how)
    assert (len(gemini.requests), len(events(logs, "malformed_call"))) == (1, 1)


@pytest.mark.parametrize(("kind", "attempts"), [("empty", 3), ("cut-off", 3), ("stopped", 1)])
@pytest.mark.parametrize("how", ["stream", "async stream"])
@sync
async def test_act_on_all(gemini, how, kind, attempts):
    client = gemini.guarded(auto_rename=True, retry_malformed=2, on_malformed="raise", act_on="all")
    gemini.script(*[Collapse(kind)] * 3)
    with pytest.raises(MalformedCallError) as caught:
        await answers(client, how)
    assert (caught.value.kind, caught.value.attempts, len(gemini.requests)) == (
        kind,
        *[attempts] * 2,
    )


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_survives_an_empty_turn_after_a_result(gemini, stream):
    sent = []

    def send(to: str) -> str:
        sent.append(to)
        return "receipt"

    client = gemini.guarded(retry_malformed=2, act_on="all")
    gemini.script(
        Call("send", {"to": "bo"}), Collapse("empty"), chunk("\n", finishReason="STOP"), "Sent."
    )
    chat = client.chats.create(model="m", config={"tools": [send]})
    replies = list(chat.send_message_stream("go")) if stream else [chat.send_message("go")]
    assert "".join(reply.text or "" for reply in replies if not reply.function_calls) == "Sent."
    assert sent == ["bo"]
    assert "receipt" in str(chat.get_history(curated=True))


def test_only_the_good_attempts_signature_reaches_the_history(gemini, client):
    signed = chunk({"text": "Hm.", "thought": True, "thoughtSignature": "bG9zdA=="})
    gemini.script([THOUGHT, signed, chunk(**LOST)], GOOD)
    chat = client.chats.create(model="m", config=config(SEND))
    for _ in range(2):
        list(chat.send_message_stream("go"))
    parts = (part for content in gemini.requests[-1].body["contents"] for part in content["parts"])
    assert [part["thoughtSignature"] for part in parts if "thoughtSignature" in part] == [
        "c2lnbmF0dXJl"
    ]


@pytest.mark.parametrize(
    ("text", "requests"),
    [("call:default_api:send{}", 2), ("Sure.\ncall:default_api:send{}", 2), ("call: me", 1)],
)
def test_a_text_that_begins_as_a_leak_is_held_so_that_it_can_be_retried(gemini, text, requests):
    client = gemini.guarded(auto_rename=True, on_malformed="log")
    gemini.script([*map(chunk, text), chunk(finishReason="STOP")], "Sent.")
    said = "".join(each.text or "" for each in client.models.generate_content_stream(**REQUEST))
    assert (said, len(gemini.requests)) == (
        "Sent." if text.startswith("call:d") else text,
        requests,
    )


INTERACTION = {
    "model": "m",
    "input": "go",
    "tools": [{"type": "function", "name": "send", "parameters": obj("from")}],
    "stream": True,
}


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("kind", ["malformed", "leaked", "empty", "cut-off"])
@sync
async def test_a_streamed_interaction_is_retried(gemini, kind, is_async):
    client = gemini.guarded(auto_rename=True, retry_malformed=2, act_on="all")
    gemini.script(Collapse(kind), Collapse(kind), GOOD)
    if is_async:
        async with client.aio as aio:
            seen = [each async for each in await aio.interactions.create(**INTERACTION)]
    else:
        seen = list(client.interactions.create(**INTERACTION))
    created, _, delta, _, completed = seen
    assert created.interaction.id == completed.interaction.id
    assert (delta.delta.arguments, len(posts(gemini))) == ('{"from": "ann"}', 3)


@needs_interactions
def test_an_http_error_on_the_retry_of_a_streamed_interaction_is_not_raised(gemini, client):
    gemini.script(Collapse(), Failure(403, "no entry"))
    *_, last = client.interactions.create(**INTERACTION)
    assert (last.error.code, len(posts(gemini))) == ("malformed_function_call", 2)
