"""Requests that a plain client serves, and that the guard once failed, delayed or sent again."""

import gc
import json
import logging
import time

import pytest
import structlog
from google import genai

from safetools import GuardedClient, MalformedCallError, SchemaNameError, assert_clean
from safetools._guard.live import Conversation
from safetools._guard.scope import Scope
from safetools.testing import Call, Collapse, Failure

from support import (
    IS_OLD_SDK,
    ask,
    chunk,
    config,
    events,
    httpx,
    mock_options,
    needs_continuation,
    needs_interactions,
    obj,
    posts,
    sse,
    sync,
    tool,
)

SEND = {"name": "send", "parameters": obj("from")}
FUNCTION = {"type": "function", **SEND}
MALFORMED = {"code": "malformed_function_call", "message": "It could not be parsed."}
CREATED = {"event_type": "interaction.created", "interaction": {"id": "i", "status": "in_progress"}}
EVENT_STREAM = {"content-type": "text/event-stream"}


def mocked(handle, options=(), **keywords):
    http_options = {**mock_options(handle), **dict(options)}
    return GuardedClient(api_key="k", http_options=http_options, auto_rename=True, **keywords)


def test_a_record_factory_keeps_its_fields_and_gets_the_event(gemini, caplog):
    factory = logging.getLogRecordFactory()

    def with_model(*args, **kwargs):
        record = factory(*args, **kwargs)
        record.model = "the application's"
        return record

    logging.setLogRecordFactory(with_model)
    try:
        gemini.script(Collapse("stopped"))
        assert ask(gemini.guarded(), tool()).candidates
    finally:
        logging.setLogRecordFactory(factory)
    (record,) = caplog.records
    assert (record.model, record.kind) == ("the application's", "stopped")
    assert "model='m'" in record.message


def test_a_logger_that_raises_fails_no_request(gemini, logs):
    structlog.configure(processors=[lambda *arguments: 1 / 0])
    gemini.script(Collapse("stopped"))
    assert ask(gemini.guarded(auto_rename=True), SEND).candidates


def test_a_precaution_fails_a_check_and_never_a_request(gemini, logs):
    declaration = tool(obj("id"))
    for check in (assert_clean, lambda tools: gemini.guarded(tools=tools)):
        with pytest.raises(SchemaNameError, match="reserved-word"):
            check([declaration])
    for _ in range(2):
        assert ask(gemini.guarded(), declaration).function_calls[0].args == {"id": "example"}
    assert [event["rule"] for event in events(logs, "finding")] == ["reserved-word"]
    assert ask(gemini.guarded(auto_rename=True), declaration).function_calls
    assert gemini.property_names() == ["id_"]


@pytest.mark.filterwarnings("ignore:.*[Ee]xperimental")
def test_a_precaution_whose_alias_cannot_be_made_is_sent_as_it_is(gemini):
    client = gemini.guarded(auto_rename=True)
    ask(client, tool(obj("id", propertyNames={"maxLength": 2})))
    assert gemini.property_names() == ["id"]
    constraints = {"model": "m", "config": config(tool(obj("type")))}
    client.auth_tokens.create(config={"live_connect_constraints": constraints})
    assert '"type_"' not in json.dumps(gemini.requests[-1].body)


def test_allow_is_about_wire_names(gemini):
    client = gemini.guarded(rename={"from": "in"}, allow={"from"})
    with pytest.raises(SchemaNameError):
        ask(client, SEND)
    ask(gemini.guarded(rename={"from": "in"}, allow={"in"}, on_malformed="log"), SEND)
    assert gemini.property_names() == ["in"]


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize(
    "text", ["Done. It went out via default_api.send(to='bo')", "Done.\ndefault_api.send(to='bo')"]
)
def test_a_model_that_says_what_it_did_is_not_asked_again(gemini, text, is_stream):
    sent = []

    def send(to: str) -> None:
        sent.append(to)

    gemini.script(Call("send", {"to": "bo"}), text)
    chat = gemini.guarded(retry_malformed=1).chats.create(model="m", config={"tools": [send]})
    list(chat.send_message_stream("go")) if is_stream else chat.send_message("go")
    assert (sent, len(gemini.requests)) == (["bo"], 2)


@pytest.mark.parametrize(
    ("text", "later", "outcome"),
    [
        ("default_api.send(a=1)", [], "leaked"),
        ("Next.\ndefault_api.other(a=1)", [], "leaked"),
        ("Next.\ndefault_api.send(a=1)", [], "answered"),
        ("Next.\ndefault_api.send(a=1)", [{"parts": [{"text": "Again."}]}], "leaked"),
    ],
)
def test_only_a_tool_that_has_just_run_is_mentioned_beside_other_text(gemini, text, later, outcome):
    history = [
        {"role": "model", "parts": [{"function_call": {"name": "send"}}]},
        {"role": "user", "parts": [{"function_response": {"name": "send", "response": {}}}]},
    ]
    turns = []
    gemini.script(text)
    client = gemini.guarded(auto_rename=True, on_turn=turns.append, on_malformed="log")
    ask(client, SEND, tool(name="other"), contents=history + later)
    assert turns[0].outcome == outcome


@pytest.mark.parametrize(
    ("pieces", "settings", "read_at_first"),
    [
        (['{"name": "Ann", ', '"age"', ": 3}"], config(SEND), 1),
        (['{"name": "send", ', '"note"', ": 3", "}"], config(SEND), 2),
        (['{"name": "send", "args": {}}', " is", " how."], config(SEND), 2),
        (["default_api.send(", "a=1)", " sends", " mail."], config(SEND), 3),
        (["```python\n", "import os", "\n```"], config(SEND), 2),
        (["call:", " me", " later"], config(SEND), 2),
        (['{"name": "send", ', '"args": {}}'], {}, 1),
        (["\n", '{"name": "send"}'], config(SEND, response_mime_type="application/json"), 1),
    ],
)
def test_a_stream_is_held_only_while_it_could_be_a_leak(pieces, settings, read_at_first):
    read = []

    def body():
        for piece in pieces:
            read.append(piece)
            yield sse(chunk(piece))
        yield sse(chunk(finishReason="STOP"))

    client = mocked(lambda request: httpx.Response(200, content=body()), retry_malformed=1)
    next(client.models.generate_content_stream(model="m", contents="go", config=settings))
    assert len(read) == read_at_first


@needs_continuation
@pytest.mark.parametrize("retries", [0, 2])
def test_the_sdk_does_not_take_our_error_for_a_dropped_interaction(gemini, retries):
    checkpoint = {"event_type": "interaction.status_update", "interaction_id": "i"}
    checkpoint |= {"status": "in_progress", "continuation_token": "token"}
    gemini.script(*[[CREATED, checkpoint, {"event_type": "error", "error": MALFORMED}]] * 20)
    client = gemini.guarded(auto_rename=True, on_malformed="raise", retry_malformed=retries)
    with pytest.raises(MalformedCallError):
        list(client.interactions.create(model="m", input="go", tools=[FUNCTION], stream=True))
    assert len(posts(gemini)) == retries + 1


def test_an_interaction_with_no_tools_is_judged_by_those_of_the_one_before(gemini):
    turns = []
    interactions = gemini.guarded(case="camel", on_turn=turns.append).interactions
    first = interactions.create(
        model="m", input="go", tools=[{"type": "function", "name": "t", "parameters": obj("a_b")}]
    )
    history = [{"type": "function_call", "id": "9", "name": "t", "arguments": {"a_b": 1}}]
    gemini.script(Call("t", {"aB": 2}), Call("click_at", {"x_y": 1}))
    (step,) = interactions.create(model="m", input=history, previous_interaction_id=first.id).steps
    assert gemini.requests[-1].body["input"][0]["arguments"] == {"aB": 1}
    assert (step.name, step.arguments) == ("t", {"a_b": 2})
    assert [turn.outcome for turn in turns] == ["called"] * 2
    clicked = interactions.create(
        model="m", input="go", previous_interaction_id="another's", tools=[{"type": "computer_use"}]
    )
    assert clicked.steps[0].arguments == {"x_y": 1}


def attempt(client, api, **options):
    if api == "generate":
        return ask(client, SEND)
    return client.interactions.create(model="m", input="go", tools=[FUNCTION], **options)


LOST = {
    "generate": {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]},
    "interactions": {"id": "i", "status": "failed", "errors": [MALFORMED]},
}


@pytest.mark.parametrize("api", LOST)
@pytest.mark.parametrize(
    ("durations", "timeouts"),
    [([9], [10]), ([4, 4], [10, 6]), ([1, 1, 1], [10, 9, 8]), ([1, 20], [10, 9])],
)
def test_retries_stay_inside_the_callers_timeout(monkeypatch, api, durations, timeouts):
    clock, given = [0], []

    def handle(request):
        assert request.method == "POST"
        given.append(request.extensions["timeout"]["read"])
        clock[0] += min(durations[len(given) - 1], given[-1])
        if durations[len(given) - 1] > given[-1]:
            raise httpx.ReadTimeout("too slow")
        return httpx.Response(200, json=LOST[api])

    client = mocked(handle, {"timeout": 10_000}, retry_malformed=2, on_malformed="raise")
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    with pytest.raises(MalformedCallError):
        attempt(client, api)
    assert given == timeouts


SDK_RETRIES = {"retry_options": {"attempts": 3, "initial_delay": 0.001, "jitter": 0}}


@needs_interactions
def test_a_server_error_is_sent_as_often_as_by_a_plain_client():
    sent = []

    def handle(request):
        sent[-1] += 1
        return httpx.Response(500, json={"error": MALFORMED})

    plain = genai.Client(api_key="k", http_options={**mock_options(handle), **SDK_RETRIES})
    for client in (plain, mocked(handle, SDK_RETRIES, retry_malformed=2, on_malformed="raise")):
        sent.append(0)
        with pytest.raises(Exception, match=r"Error code|could not parse"):
            attempt(client, "interactions")
    # Before 3.0, the SDK takes `attempts` for the number of retries here.
    assert sent == ([4, 4] if IS_OLD_SDK else [3, 3])


@pytest.mark.parametrize(("statuses", "requests"), [([200, 200, 503] * 3, 3), ([400] * 9, 3)])
def test_our_retries_and_the_sdks_do_not_multiply(statuses, requests):
    seen = []

    def handle(request):
        seen.append(status := statuses[len(seen)])
        body = {200: LOST["interactions"], 503: {}}.get(status, {"error": MALFORMED})
        return httpx.Response(status, json=body)

    client = mocked(handle, SDK_RETRIES, retry_malformed=2, on_malformed="raise")
    client.interactions  # noqa: B018
    with pytest.raises(Exception, match=r"Error code|could not parse"):
        attempt(client, "interactions")
    assert len(seen) == requests


@pytest.mark.parametrize("api", ["generate", "stream", "interactions", "interactions stream"])
def test_an_empty_turn_stands_if_its_retry_fails(gemini, logs, api):
    client = gemini.guarded(auto_rename=True, retry_malformed=2, act_on="all")
    gemini.script(Collapse("empty"), Failure(403))
    if api == "stream":
        answers = client.models.generate_content_stream(
            model="m", contents="go", config=config(SEND)
        )
    else:
        answers = attempt(client, api, **{"stream": True} if "stream" in api else {})
    last = list(answers)[-1] if "stream" in api else answers
    assert "STOP" in repr(last) or "completed" in repr(last)
    assert (len(gemini.requests), len(events(logs, "malformed_call"))) == (2, 1)


@pytest.mark.parametrize(
    ("api", "answer", "outcomes"),
    [
        ("interactions", {**LOST["interactions"], "errors": [{"code": "service_unavailable"}]}, []),
        ("generate", {"candidates": [{"finishReason": "IMAGE_OTHER"}]}, ["blocked"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is not a valid")
def test_what_is_not_the_models_fault_is_no_loss(gemini, api, answer, outcomes):
    turns = []
    gemini.script(answer)
    attempt(gemini.guarded(auto_rename=True, on_turn=turns.append), api)
    assert [turn.outcome for turn in turns] == outcomes


@pytest.mark.parametrize("api", ["generate", "interactions"])
def test_on_turn_is_never_called_by_the_garbage_collector(api):
    chunks = {
        "generate": [chunk("Hi.", finishReason="STOP"), {"usageMetadata": {}}],
        "interactions": [{"event_type": "error", "error": MALFORMED}, CREATED],
    }[api]
    turns = []
    client = mocked(
        lambda request: httpx.Response(200, headers=EVENT_STREAM, content=map(sse, chunks)),
        on_turn=turns.append,
        on_malformed="log",
        retry_malformed=0,
    )
    if api == "generate":
        cycle = [
            client.models.generate_content_stream(model="m", contents="go", config=config(SEND))
        ]
    else:
        cycle = [attempt(client, api, stream=True)]
    cycle.append(cycle)
    next(cycle[0])
    before = [turn.outcome for turn in turns]
    del cycle
    gc.collect()
    assert before == [turn.outcome for turn in turns] == ["malformed"] * (api == "interactions")


@pytest.mark.parametrize("script", [["Hi."], [Collapse(), "Hi."]])
@pytest.mark.parametrize("method", ["generate_content", "generate_content_stream"])
def test_a_request_is_freed_without_the_garbage_collector(gemini, method, script):
    send = getattr(gemini.guarded(auto_rename=True).models, method)
    gemini.script(*script)
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is Scope for each in gc.get_objects())
        list(send(model="m", contents="go", config=config(SEND)))
        assert sum(type(each) is Scope for each in gc.get_objects()) == before
    finally:
        gc.enable()


def test_a_live_turn_that_is_still_in_progress_has_not_ended(gemini):
    turns = []
    conversation = Conversation(gemini.guarded(auto_rename=True, on_turn=turns.append)._guard)
    conversation.outgoing(json.dumps({"setup": config(SEND)}))
    said = {"modelTurn": {"parts": [{"text": "One moment."}]}}
    for frame in (
        {"serverContent": said | {"turnComplete": True, "interactionStatus": "IN_PROGRESS"}},
        {"toolCall": {"functionCalls": [{"name": "send"}]}},
    ):
        conversation.incoming(json.dumps(frame))
    assert [turn.outcome for turn in turns] == ["called"]


@pytest.mark.filterwarnings("ignore:.*[Ee]phemeral")
@sync
async def test_tools_that_are_locked_in_a_token_are_unseen_and_not_unknown(gemini, logs):
    turns = []
    client = gemini.guarded(api_key="auth_tokens/1", on_turn=turns.append)
    gemini.script(Call("locked"))
    async with client.aio.live.connect(model="m") as session:
        await session.send_realtime_input(text="go")
        await anext(session.receive())
    assert ([turn.outcome for turn in turns], logs) == (["called"], [])


@sync
async def test_a_text_frame_of_a_websocket_is_translated_too(gemini):
    gemini.script(Call("send", {"from_": "ann"}))
    client = gemini.guarded(auto_rename=True)
    async with client.aio.live.connect(model="m", config=config(SEND)) as session:
        await session.send_realtime_input(text="go")
        frame = await session._ws.recv(decode=True)
    assert json.loads(frame)["toolCall"]["functionCalls"][0]["args"] == {"from": "ann"}


@pytest.mark.parametrize("name", ["start-date", "filter.status", "città"])
def test_a_name_with_no_known_failure_fails_a_check_and_never_a_request(gemini, logs, name):
    declaration = tool(obj(name))
    for check in (assert_clean, lambda tools: gemini.guarded(tools=tools)):
        with pytest.raises(SchemaNameError, match="invalid-property-name"):
            check([declaration])
    for _ in range(2):
        assert ask(gemini.guarded(), declaration).function_calls[0].args == {name: "example"}
    assert [event["rule"] for event in events(logs, "finding")] == ["invalid-property-name"]
    assert ask(gemini.guarded(auto_rename=True), declaration).function_calls[0].args[name]
    assert gemini.property_names() != [name]


@pytest.mark.parametrize("others", [{}, {"additionalProperties": True}])
@pytest.mark.parametrize(("name", "key"), [("start-date", "start_date"), ("città", "citta")])
def test_if_such_a_name_comes_back_changed_the_call_is_altered(gemini, name, key, others):
    gemini.script(Call("t", {key: "a"}), Call("t", {name: "a"}))
    assert ask(gemini.guarded(), tool(obj(name, **others))).function_calls[0].args == {name: "a"}
