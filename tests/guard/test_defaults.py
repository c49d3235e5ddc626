"""With no option, a lost call is won back, and what must not run never does."""

import concurrent.futures
import contextlib
import json

import pydantic
import pytest

from safetools import MalformedCallError, SchemaNameError, Toolbox, TranslationError, plan
from safetools.testing import Call, Collapse, Failure

from support import (
    LOG,
    ask,
    chunk,
    config,
    events,
    needs_aliases,
    needs_interactions,
    obj,
    results,
    sync,
    tool,
    typed_tool,
)

SEND = typed_tool(obj("from"), "send")
GOOD = Call("send", {"from_": "ann"})
RAISED = ["malformed", "altered", "leaked", "cut-off"]
WAYS = [
    f"{asynchronous}{api}{stream}"
    for asynchronous in ("", "async ")
    for api in ("generate", "chat", "interactions")
    for stream in ("", " stream")
]


async def said(client, way):
    """All that the caller gets from one request, as text."""
    api, is_stream = client.aio if "async" in way else client, "stream" in way
    if "interactions" in way:
        tools = [{"type": "function", **SEND}]
        result = api.interactions.create(model="m", input="go", tools=tools, stream=is_stream)
    elif "chat" in way:
        chat = api.chats.create(model="m", config=config(SEND))
        result = (chat.send_message_stream if is_stream else chat.send_message)("go")
    else:
        send = api.models.generate_content_stream if is_stream else api.models.generate_content
        result = send(model="m", contents="go", config=config(SEND))
    result = await result if "async" in way else result
    if not is_stream:
        return str(result.model_dump())
    answers = [each async for each in result] if "async" in way else result
    return str([each.model_dump() for each in answers])


@pytest.mark.parametrize("way", WAYS)
@sync
async def test_each_loss_is_won_back_after_two_and_ends_by_its_kind_after_three(either_way, way):
    client, requests = either_way.guarded(auto_rename=True), either_way.requests
    for kind in [*RAISED, "unexpected", "empty"]:
        if kind == "cut-off" and "stream" not in way:
            continue
        requests.clear()
        either_way.script(Collapse(kind), Collapse(kind), GOOD)
        text = await said(client, way)
        assert len(requests) == 3 and text.count("ann") == 1, kind
        assert not any(each in text for each in ("from_", "from1_", "made_up", "default_api"))
        either_way.script(*[Collapse(kind)] * 3)
        with pytest.raises(MalformedCallError) if kind in RAISED else contextlib.nullcontext():
            assert ("made_up" in await said(client, way)) == (kind == "unexpected")
        assert len(requests) == 6
    either_way.script(Collapse("stopped"))
    await said(client, way)
    assert len(requests) == 7


class Mail(pydantic.BaseModel):
    sender: str = pydantic.Field("noreply", alias="from")


@needs_aliases
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "args", [{"mail": {"from1_": "a"}}, {"mail": {"from_": "a"}, "dry_run1": True}]
)
def test_automatic_calling_never_runs_a_call_with_a_mangled_key(gemini, stream, args):
    ran = []

    def send(mail: Mail, dry_run: bool = False) -> None:
        ran.append((mail.sender, dry_run))

    def converse():
        request = {"model": "gemini-3.8-flash", "contents": "go", "config": {"tools": [send]}}
        models = gemini.guarded(auto_rename=True).models
        return (
            list(models.generate_content_stream(**request))
            if stream
            else models.generate_content(**request)
        )

    gemini.script(*[Call("send", args)] * 3)
    with pytest.raises(MalformedCallError, match="mangled a key") as caught:
        converse()
    assert (caught.value.kind, caught.value.attempts, ran) == ("altered", 3, [])
    gemini.script(*[Call("send", args)] * 2, Call("send", {"mail": {"from_": "a"}}), "Sent.")
    converse()
    assert ran == [("a", False)]


@pytest.mark.parametrize(
    ("schema", "args", "outcome"),
    [
        (obj("from", additionalProperties=True), {"from1_": "a"}, "altered"),
        (obj("line", additionalProperties=True), {"line2": "a"}, "called"),
        (obj("id", additionalProperties=True), {"_id": "a"}, "called"),
        *((obj("dry_run"), {key: "a"}, "altered") for key in ("dryRun", "dry-run", "Dryrun1")),
        (obj("line"), {"line": "a", "line2": "a"}, "called"),
        (obj("line1", "to"), {"line2": "a"}, "called"),
        (obj({"a": {"items": obj("to")}}), {"a": [{"to": "a"}, {"to1": "a"}]}, "altered"),
        (obj("to", {"a": {"type": "object"}}), {"a": {"to1": "a"}}, "called"),
    ],
)
def test_what_is_a_mangled_key(gemini, schema, args, outcome):
    turns = []
    client = gemini.guarded(tools=tool(schema), auto_rename=True, on_turn=turns.append, **LOG)
    client.toolbox.handler("t")(lambda args: "ran")
    gemini.script(Call("t", args))
    (result,) = results(client.toolbox.respond(ask(client, tool(schema)).function_calls))
    assert [turn.outcome for turn in turns] == [outcome]
    assert outcome == "called" or "error" in result


def test_a_mangled_path_of_streamed_arguments_is_noticed(gemini):
    choice = {"function_calling_config": {"stream_function_call_arguments": True}}
    models = gemini.guarded(auto_rename=True, vertexai=True).models
    gemini.script(Collapse("altered"))
    with pytest.raises(MalformedCallError, match="had been handed on"):
        list(
            models.generate_content_stream(
                model="m", contents="go", config=config(SEND, tool_config=choice)
            )
        )


def test_a_wrong_call_after_text_is_neither_handed_on_nor_retried(gemini):
    wrong = {"functionCall": {"name": "send", "args": {"from1_": "a"}}}
    gemini.script([chunk("Sure."), chunk(wrong), chunk(finishReason="STOP")])
    models, got = gemini.guarded(auto_rename=True).models, []
    with pytest.raises(MalformedCallError):
        got += models.generate_content_stream(model="m", contents="go", config=config(SEND))
    assert ([each.text for each in got], len(gemini.requests)) == (["Sure."], 1)


def toolbox_of(*names):
    toolbox, ran = Toolbox([tool(name=name) for name in names]), []
    toolbox.fallback(lambda tool, args: ran.append(tool["name"]))
    return toolbox, ran


@pytest.mark.parametrize(
    "choice", [None, {"mode": "ANY", "allowed_function_names": ["read"]}, {"mode": "NONE"}]
)
def test_a_tool_that_was_not_offered_raises_or_is_refused_and_never_suggested(gemini, choice):
    toolbox, ran = toolbox_of("read", "delete_all")
    settings = {"tools": toolbox.select("read")}
    if choice:
        settings = {"tools": toolbox.tools, "tool_config": {"function_calling_config": choice}}
    gemini.script(*[Call("delete_all")] * 3)
    with pytest.raises(MalformedCallError, match="did not offer or allow"):
        ask(gemini.guarded(toolbox=toolbox), **settings)

    chat = gemini.guarded(toolbox=toolbox, **LOG).chats.create(model="m", config=settings)
    calls = {"name": "delete_all", "id": "7"}, {"name": "delete_al"}
    gemini.script(chunk(*({"functionCall": each} for each in calls)), "Sorry.")
    parts = toolbox.respond(chat.send_message("go").function_calls)
    assert ran == [] and "did you mean" not in str(parts)
    chat.send_message(parts)
    _, asked, answered = (each["parts"] for each in gemini.requests[-1].body["contents"])
    assert [part["functionCall"] for part in asked] == list(calls)
    assert [part["functionResponse"].get("id") for part in answered] == ["7", None]


def test_eight_threads_share_a_toolbox_and_offer_different_tools(gemini):
    names = [f"t{number}" for number in range(8)]
    toolbox, ran = toolbox_of(*names)
    client = gemini.guarded(toolbox=toolbox, **LOG)
    gemini.script(*[chunk(*({"functionCall": {"name": n, "id": "same"}} for n in names))] * 80)

    def work(name):
        calls = ask(client, tools=toolbox.select(name)).function_calls
        responses = (part.function_response for part in toolbox.respond(calls))
        return [each.name for each in responses if "output" in each.response]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, names * 10)) == [[name] for name in names * 10]
    assert sorted(ran) == sorted(names * 10)


@sync
async def test_live_only_logs_and_its_toolbox_refuses_what_is_not_offered(gemini, logs):
    toolbox, ran = toolbox_of("read", "delete_all")
    live = gemini.guarded(toolbox=toolbox).aio.live
    gemini.script([Call("read"), Call("delete_all")], Collapse())
    async with live.connect(model="m", config={"tools": toolbox.select("read")}) as session:
        await session.send_realtime_input(text="go")
        parts = toolbox.respond((await anext(session.receive())).tool_call.function_calls)
        await session.send_tool_response(function_responses=[p.function_response for p in parts])
        assert [message async for message in session.receive()]
    assert ran == ["read"] and "not-offered" not in str(gemini.requests)
    assert [each["kind"] for each in events(logs, "malformed_call")] == ["unexpected", "malformed"]


def test_an_interactions_call_that_was_not_offered_is_refused_and_keeps_its_id_on_the_wire(gemini):
    toolbox, ran = toolbox_of("read", "delete_all")
    interactions = gemini.guarded(toolbox=toolbox, **LOG).interactions
    gemini.script(Call("delete_all"))
    request = {"model": "m", "tools": [{"type": "function", "name": "read"}]}
    (step,) = interactions.create(input="go", **request).steps
    toolbox.respond([{"id": step.id, "name": step.name}])
    result = {"type": "function_result", "call_id": step.id, "result": "no"}
    interactions.create(input=[result], **request)
    assert (ran, gemini.requests[-1].body["input"][0]["call_id"]) == ([], "call-0")


@pytest.mark.parametrize(("retries", "requests"), [(None, 1), (2, 3)])
@pytest.mark.parametrize(
    "fields",
    [
        {"model": "m", "tools": [{"type": "mcp_server", "name": "s", "url": "https://s.invalid"}]},
        {"agent": "a"},
    ],
)
def test_what_the_server_may_have_acted_on_is_retried_only_on_request(
    gemini, fields, retries, requests
):
    gemini.script(*[Collapse()] * 3)
    with pytest.raises(MalformedCallError) as caught:
        gemini.guarded(retry_malformed=retries).interactions.create(input="go", **fields)
    assert len(gemini.requests) == requests
    assert ("the server may have acted" in str(caught.value)) == (requests == 1)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("then", "expected"), [("bo", ["bo"]), ("cy", ["bo", "cy"])])
def test_the_retry_of_an_empty_turn_never_runs_a_call_again(gemini, stream, then, expected):
    ran = []

    def send(to: str) -> None:
        ran.append(to)

    gemini.script(Call("send", {"to": "bo"}), Collapse("empty"), Call("send", {"to": then}), "Ok.")
    chat = gemini.guarded().chats.create(model="m", config={"tools": [send]})
    assert list(chat.send_message_stream("go")) if stream else chat.send_message("go")
    assert ran == expected


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("then", ["ann", "cy"])
def test_nor_does_it_where_the_server_holds_the_history(gemini, stream, then):
    interactions = gemini.guarded(auto_rename=True).interactions
    request = {"model": "m", "tools": [{"type": "function", **SEND}]}
    gemini.script(GOOD, Collapse("empty"), Call("send", {"from_": then}))
    first = interactions.create(input="go", **request)
    result = {"type": "function_result", "call_id": first.steps[0].id, "result": "sent"}
    second = interactions.create(
        input=[result], previous_interaction_id=first.id, stream=stream, **request
    )
    text = str(list(second) if stream else second)
    assert ("function_call" in text) == (then == "cy")


PAY = {"functionCall": {"name": "pay", "args": {"amount": 5}}}
EMPTY = Collapse("empty")


def paying(gemini, stream, *script):
    """The payments and the text of a chat in which one payment is followed by `script`."""
    paid = []

    def pay(amount: int) -> None:
        paid.append(amount)

    gemini.script(Call("pay", {"amount": 5}), *script)
    chat = gemini.guarded().chats.create(model="m", config={"tools": [pay]})
    with contextlib.suppress(MalformedCallError):
        answers = list(chat.send_message_stream("go")) if stream else [chat.send_message("go")]
        return paid, "".join(each.text or "" for each in answers)
    return paid, None


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "script",
    [
        (EMPTY, Collapse(), Call("pay", {"amount": 5})),
        (EMPTY, Call("default_api:pay", {"amount": "5"})),
        (EMPTY, Collapse(), Collapse()),
        (EMPTY, EMPTY, Collapse("unexpected")),
        (EMPTY, Collapse(), Failure(400)),
    ],
    ids=range(5),
)
def test_an_empty_turn_stands_against_a_repeat_or_a_worse_loss(gemini, stream, script):
    assert paying(gemini, stream, *script) == ([5], "")


@pytest.mark.parametrize(("kind", "text"), [("empty", ""), ("cut-off", None), ("leaked", None)])
def test_no_retry_repeats_a_call_after_text(gemini, kind, text):
    again = [chunk("Let me pay."), chunk(PAY, finishReason="STOP")]
    assert paying(gemini, True, Collapse(kind), again) == ([5], text)


def test_a_call_that_repeats_with_one_result_is_logged_at_the_third(gemini, logs):
    def look() -> str:
        seen.append(len(events(logs, "repeated_call")))
        return "nothing"

    seen = []
    gemini.script(*[Call("look")] * 5, "No.")
    ask(gemini.guarded(), tools=[look])
    assert seen == [0, 0, 1, 1, 1]


def test_the_error_says_what_was_lost_what_to_try_and_the_way_back(gemini):
    gemini.script([chunk("It is")])
    with pytest.raises(MalformedCallError) as caught:
        list(
            gemini.guarded().models.generate_content_stream(
                model="m", contents="go", config=config(tool())
            )
        )
    what, hint, way_back = str(caught.value).split("\n  ")
    assert what == "m ended its stream with no finish reason"
    assert "handed on" in hint and "retry_malformed" not in hint
    assert way_back.endswith('retry_malformed=0, on_malformed="log"')


def test_raise_applies_to_every_kind_and_observe_to_none(gemini):
    gemini.script(*[Collapse("empty")] * 3, Collapse())
    with pytest.raises(MalformedCallError, match="3 attempts"):
        ask(gemini.guarded(on_malformed="raise"), tool())
    assert ask(gemini.guarded(observe=True), tool()) and len(gemini.requests) == 4


@needs_interactions
def test_a_400_names_a_history_that_begins_with_a_call_and_a_result_without_an_id(gemini):
    client, notes = gemini.guarded(), []
    contents = [
        {"role": "model", "parts": [{"function_call": {"name": "t"}}]},
        {"role": "user", "parts": [{"function_response": {"name": "t", "response": {}}}]},
    ]
    steps = [{"type": "function_result", "call_id": "", "result": "x"}]
    for send in (
        lambda: ask(client, tool(), contents=contents),
        lambda: client.interactions.create(model="m", input=steps, previous_interaction_id="i"),
    ):
        gemini.script(Failure(400))
        with pytest.raises(Exception, match="400") as caught:
            send()
        notes += caught.value.__notes__
    assert "contents[0] has a call" in notes[0] and "input[0] is a result with no" in notes[1]


def test_a_key_that_may_be_the_users_data_is_masked(gemini, logs):
    gemini.script(Call("send", {"from4111111111111111": "a"}))
    ask(gemini.guarded(auto_rename=True, **LOG), SEND)
    assert [each["key"] for each in events(logs, "altered_key")] == ["from*"]
    planned = plan(tool(obj(additionalProperties=obj("in"))), auto_rename=True)
    with pytest.raises(TranslationError, match=r"\*\.in is given twice"):
        planned.from_wire({"4111": {"in": 1, "in_": 2}})


def test_an_incident_keeps_no_signature_of_a_file(gemini, tmp_path):
    uris = ["https://h.invalid/a.pdf?X-Signature=secret", "https://www.youtube.com/watch?v=abc"]
    parts = [{"file_data": {"file_uri": uri}} for uri in uris]
    gemini.script(Collapse())
    with pytest.raises(MalformedCallError) as caught:
        ask(gemini.guarded(retry_malformed=0), tool(), contents={"parts": parts})
    caught.value.save(tmp_path / "incident.json")
    saved = json.dumps(json.loads((tmp_path / "incident.json").read_text())["request"])
    assert "secret" not in saved and "/a.pdf" in saved and uris[1] in saved


@needs_interactions
def test_an_incident_keeps_nothing_of_an_interactions_environment(gemini, tmp_path):
    fields = {"environment": {"env": {"KEY": "secret"}}, "webhook_config": {"uris": ["?secret"]}}
    gemini.script(Collapse())
    with pytest.raises(MalformedCallError) as caught:
        gemini.guarded().interactions.create(model="m", input="go", extra_body=fields)
    caught.value.save(tmp_path / "incident.json")
    assert (
        "secret" in str(gemini.requests)
        and "secret" not in (tmp_path / "incident.json").read_text()
    )


def test_an_error_mentions_the_settings_that_the_program_was_not_given(gemini, project):
    def text():
        with pytest.raises(SchemaNameError) as caught:
            ask(gemini.guarded(), SEND)
        return str(caught.value)

    assert "pyproject.toml" not in text()
    with open("pyproject.toml", "a") as file:  # noqa: PTH123
        file.write("\n[tool.safetools]\nauto_rename = true")
    assert 'policy=Policy.load("pyproject.toml")' in text()
