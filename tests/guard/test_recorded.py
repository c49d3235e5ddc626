"""Traffic that was recorded with the real API, replayed through the SDK."""

import json

import pytest
from google.genai import types

from safetools import lint
from safetools.testing import Call, FakeGemini

from support import IS_OLD_SDK, LOG, declared_names, events, sync


@pytest.fixture(scope="module")
def exchanges(shared):
    recorded = json.loads((shared / "corpus/recorded-exchanges.json").read_bytes())
    assert len(recorded) == 228
    return recorded


def replay(gemini, client, exchange, responses, *later):
    request = exchange["request"]
    as_it_is = ["generationConfig", *["toolConfig"] * IS_OLD_SDK]  # whose types lack new fields
    fields = {"tools", "toolConfig", "systemInstruction"}.difference(as_it_is)
    settings = {key: value for key, value in request.items() if key in fields}
    settings = types.GenerateContentConfig.model_validate_json(json.dumps(settings))
    settings.http_options = types.HttpOptions(
        extra_body={key: request[key] for key in as_it_is if key in request}
    )
    contents = [types.Content.model_validate_json(json.dumps(each)) for each in request["contents"]]
    arguments = {"model": exchange["model"], "contents": contents, "config": settings}
    gemini.script(responses, *later)
    if exchange["method"] == "generateContent":
        answers = [client.models.generate_content(**arguments)]
    else:
        answers = list(client.models.generate_content_stream(**arguments))
    return gemini.requests[-1], [
        answer.model_dump(exclude={"sdk_http_response"}) for answer in answers
    ]


def with_keys_renamed(value, rename, is_argument=False):
    """Blindly, which is right here: no recorded free-form map holds a property's name."""
    if isinstance(value, list):
        return [with_keys_renamed(item, rename, is_argument) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        rename.get(key, key) if is_argument else key: with_keys_renamed(
            member, rename, is_argument or key == "args"
        )
        for key, member in value.items()
    }


def is_made_up(exchange):
    """In ten recordings the model really does call a tool that it was not offered."""
    text, offered = json.dumps(exchange["responses"]), json.dumps(exchange["request"]["tools"])
    return '"name": "list_files"' in text and '"list_files"' not in offered


def outcome(exchange):
    text = json.dumps(exchange["responses"])
    if is_made_up(exchange) or "UNEXPECTED_TOOL" in text:
        return "unexpected"
    return "called" if '"functionCall"' in text else "answered"


def test_nothing_that_gemini_accepted_is_an_error(exchanges):
    findings = [
        f for each in exchanges for f in lint(each["request"]["tools"], ignore={"reserved-word"})
    ]
    assert [finding for finding in findings if finding.severity == "error"] == []


def test_the_guard_is_invisible_and_renames_come_back_as_recorded(gemini, exchanges):
    calls = 0
    for exchange in exchanges:
        vertex, responses = {"vertexai": exchange["backend"] == "vertex"}, exchange["responses"]
        plain = replay(gemini, gemini.client(**vertex), exchange, responses)
        if outcome(exchange) == "unexpected":
            vertex |= LOG
        sent = len(gemini.requests)
        assert replay(gemini, gemini.guarded(**vertex), exchange, responses) == plain
        assert len(gemini.requests) == sent + 1

        rename = {name: f"{name}_x" for name in declared_names(exchange["request"]["tools"])}
        wire_responses = with_keys_renamed(responses, rename)
        request, answers = replay(
            gemini, gemini.guarded(rename=rename, **vertex), exchange, wire_responses
        )
        assert answers == plain[1]
        assert set(declared_names(request.body["tools"])) == set(rename.values())
        calls += wire_responses != responses
    assert calls == 37  # the answers that use a declared property


@pytest.mark.parametrize("number", [0, 1])
@sync
async def test_recorded_live_conversations(shared, gemini, number):
    frames = json.loads((shared / "corpus/recorded-live.json").read_bytes())[number]
    setup, prompt, result = (frame["data"] for frame in frames if frame["direction"] == "sent")
    received = [frame["data"] for frame in frames if frame["direction"] == "received"][1:]
    end = next(at for at, frame in enumerate(received, 1) if "toolCall" in frame)
    tools = setup["setup"]["tools"]
    rename = {name: f"{name}_x" for name in declared_names(tools)}

    async def converse(client, rename):
        gemini.script(*with_keys_renamed([received[:end], received[end:]], rename))
        async with client.aio.live.connect(model="m", config={"tools": tools}) as session:
            await session.send_client_content(turns=prompt["client_content"]["turns"])
            messages = [await anext(session.receive()) for _ in range(end)]
            await session.send_tool_response(
                function_responses=result["tool_response"]["functionResponses"]
            )
            return messages + [message async for message in session.receive()]

    expected = await converse(gemini.client(), {})
    turns = []
    client = gemini.guarded(rename=rename, on_malformed="raise", on_turn=turns.append)
    assert await converse(client, rename) == expected
    # The second recording has its audio taken out, and silence has no outcome.
    assert [turn.outcome for turn in turns] == [["called", "answered"], ["called"]][number]
    assert len(expected) == len(received)
    assert gemini.property_names() == list(rename.values())


def test_no_healthy_exchange_is_taken_for_a_collapse(gemini, exchanges, logs):
    for exchange in exchanges:
        turns, vertex = [], exchange["backend"] == "vertex"
        client = gemini.guarded(vertexai=vertex, auto_rename=True, on_turn=turns.append, **LOG)
        logs.clear()
        replay(gemini, client, exchange, exchange["responses"])
        text = json.dumps(exchange["responses"])
        assert [turn.outcome for turn in turns] == [outcome(exchange)]
        assert len(events(logs, "malformed_call")) == (outcome(exchange) == "unexpected")
        unknown = [event["tool"] for event in events(logs, "unknown_tool")]
        assert unknown == (
            ["list_files"] if is_made_up(exchange) else [None] * ("UNEXPECTED_TOOL" in text)
        )
        assert events(logs, "altered_key") == []


def test_each_call_to_a_tool_that_was_not_offered_is_corrected(gemini, exchanges):
    wrong = list(filter(is_made_up, exchanges))
    assert len(wrong) == 10
    for exchange in wrong:
        client = gemini.guarded(vertexai=exchange["backend"] == "vertex")
        offered = exchange["request"]["tools"][0]["functionDeclarations"][0]["name"]
        retry, (answer,) = replay(gemini, client, exchange, exchange["responses"], Call(offered))
        *earlier, shown, told = retry.body["contents"]
        recorded = exchange["responses"][0]["candidates"][0]["content"]["parts"]
        assert (earlier, shown["parts"]) == (gemini.requests[-2].body["contents"], recorded)
        error = told["parts"][0]["functionResponse"]["response"]["error"]
        assert error.startswith('There is no tool named "list_files"')
        (part,) = answer["candidates"][0]["content"]["parts"]
        assert part["function_call"]["name"] == offered


def test_a_strict_fake_accepts_every_recorded_request(exchanges):
    with FakeGemini(strict=True) as gemini:
        clients = {"vertex": gemini.client(vertexai=True), "developer": gemini.client()}
        for exchange in exchanges:
            _, answers = replay(gemini, clients[exchange["backend"]], exchange, "Taken.")
            assert answers[0]["candidates"][0]["content"]["parts"][0]["text"] == "Taken."
