"""With no option, a lost call is won back, and what must not run never does."""

import concurrent.futures
import json

import pydantic
import pytest

from safetools import MalformedCallError, SchemaNameError, Toolbox, TranslationError, plan
from safetools.testing import Call, Collapse, Failure

from support import (
    LOG,
    RAISE,
    ask,
    chunk,
    config,
    events,
    needs_aliases,
    needs_interactions,
    obj,
    posts,
    results,
    sync,
    tool,
    typed_tool,
)

SEND = typed_tool(obj("from"), "send")
FUNCTION = {"type": "function", "name": "t"}
MCP = {"type": "mcp_server", "name": "s", "url": "https://s.invalid"}
GOOD = Call("send", {"from_": "ann"})
OTHER_NUMBERS = [("categories", "category"), ("query", "queries"), ("tags", "tag_list")]
EITHER = {"type": "object", "oneOf": [obj(key, required=[key]) for key in ("path", "url")]}
RETRIED = ["malformed", "altered", "unexpected", "leaked", "cut-off", "empty"]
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
async def test_each_loss_is_won_back_after_two_and_stands_after_three(gemini, way):
    client = gemini.guarded(auto_rename=True)
    for kind in RETRIED:
        if kind == "cut-off" and "stream" not in way:
            continue
        gemini.requests.clear()
        gemini.script(Collapse(kind), Collapse(kind), GOOD)
        text = await said(client, way)
        assert len(posts(gemini)) == 3 and text.count("ann") == 1, kind
        assert not any(each in text for each in ("from_", "from1_", "made_up", "default_api"))
        gemini.script(*[Collapse(kind)] * 3)
        text = await said(client, way)
        assert len(posts(gemini)) == 6
        assert ("not_made_" in text) == (kind in ("altered", "unexpected"))
    gemini.script(Collapse("stopped"))
    await said(client, way)
    assert len(posts(gemini)) == 7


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
    with pytest.raises(KeyError, match="not_made_send"):
        converse()
    assert (len(gemini.requests), ran) == (3, [])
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
        (obj("line", "to"), {"line": "a", "line2": "a"}, "called"),
        (obj("line", "to", required=["to"]), {"line": "a", "line2": "a"}, "altered"),
        (obj("query", "limit"), {"query": "a", "reason": "a"}, "called"),
        (obj("last_name"), {"first_name": "a"}, "called"),
        (obj("max_price"), {"min_price": "a"}, "called"),
        (obj("page"), {"page_size": "a"}, "called"),
        (obj("email"), {"work_email": "a"}, "called"),
        (obj("address2"), {"address3": "a"}, "called"),
        (obj("state"), {"taste": "a"}, "called"),
        (obj("dry_run"), {"dry_run_enabled": "a"}, "altered"),
        (obj("dry_run"), {"args": '{"dry_run": "a"}'}, "altered"),
        (obj("name"), {"company_name": "a"}, "called"),
        *((obj("path"), {key: "a"}, "altered") for key in ("file_path", "paht", "paths")),
        *((obj(name), {key: "a"}, "altered") for name, key in OTHER_NUMBERS),
        (obj({"options": obj("dry_run")}), {"options.dry_run": "a"}, "altered"),
        (obj("query"), {"query_params": "a"}, "called"),
        (obj("exclude"), {"exclude_files": "a"}, "called"),
        (obj({"company": obj("name")}), {"name": "a"}, "called"),
        (obj("größe", "名前"), {"名前1": "a"}, "altered"),
        (obj({"headers": obj("Authorization")}), {"headers": {"Accept": "a"}}, "called"),
        (EITHER, {"url": "a", "why": "a"}, "called"),
        (EITHER, {"file": "a"}, "altered"),
        (obj({"a": {"anyOf": [EITHER, {"type": "null"}]}}), {"a": {"file": "a"}}, "altered"),
        (obj("line", "to"), {"line": "a"}, "called"),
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


def toolbox_of(*names):
    toolbox, ran = Toolbox([tool(name=name) for name in names]), []
    toolbox.fallback(lambda tool, args: ran.append(tool["name"]))
    return toolbox, ran


@pytest.mark.parametrize(
    "choice", [None, {"mode": "ANY", "allowed_function_names": ["read"]}, {"mode": "NONE"}]
)
@pytest.mark.parametrize("options", [{}, {"on_malformed": "log"}, {"act_on": {"empty"}}])
def test_a_tool_that_was_withheld_cannot_run_and_is_never_suggested(gemini, choice, options):
    toolbox, _ = toolbox_of("read", "delete_all")
    settings = {"tools": toolbox.select("read")}
    if choice:
        settings = {"tools": toolbox.tools, "tool_config": {"function_calling_config": choice}}
    gemini.script(*[[Call("delete_all"), Call("delete_al")]] * 3)
    calls = ask(gemini.guarded(toolbox=toolbox, **options), **settings).function_calls or ()
    made_up = "delete_al" if options else "not_made_delete_al"
    assert [call.name for call in calls] == ["not_made_delete_all", made_up]
    assert "did you mean" not in str(gemini.requests)


def test_nor_can_it_run_from_a_toolbox_that_the_client_does_not_know(gemini):
    toolbox, ran = toolbox_of("read", "delete_all")
    gemini.script(*[Call("delete_all")] * 3)
    calls = ask(gemini.guarded(), tools=toolbox.select("read")).function_calls
    assert results(toolbox.respond(calls)) == [{"error": 'There is no tool named "delete_all".'}]
    assert ran == []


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


@pytest.mark.parametrize(("retries", "requests"), [(None, 1), (2, 3)])
@pytest.mark.parametrize(
    "fields",
    [
        {"model": "m", "tools": [MCP]},
        {"agent": "a"},
        {"model": "m", "tools": [FUNCTION], "extra_body": {"environment": "remote"}},
        {"model": "m", "extra_body": {"tools": [FUNCTION, {"type": "new_built_in"}]}},
        {"model": "m", "extra_body": {"input": [{"type": "system_input", "added_tools": [MCP]}]}},
    ],
)
def test_what_the_server_may_have_acted_on_is_retried_only_on_request(
    gemini, logs, fields, retries, requests
):
    gemini.script(*[Collapse()] * 3)
    gemini.guarded(retry_malformed=retries).interactions.create(input="go", **fields)
    assert len(posts(gemini)) == requests
    (loss,) = events(logs, "malformed_call")
    assert ("the server may have acted" in loss["help"]) == (requests == 1)


def test_a_call_that_repeats_with_one_result_is_logged_at_the_third(gemini, logs):
    def look() -> str:
        seen.append(len(events(logs, "repeated_call")))
        return "nothing"

    seen = []
    gemini.script(*[Call("look")] * 5, "No.")
    ask(gemini.guarded(), tools=[look])
    assert seen == [0, 0, 1, 1, 1]


def test_the_error_is_one_sentence_and_its_notes_say_what_to_try(gemini):
    gemini.script([chunk("It is")])
    models = gemini.guarded(on_malformed="raise").models
    with pytest.raises(MalformedCallError) as caught:
        list(models.generate_content_stream(model="m", contents="go", config=config(tool())))
    assert str(caught.value) == "m ended its stream with no finish reason"
    (hint,) = caught.value.__notes__
    assert "handed on" in hint and "proxy" in hint


def test_raise_applies_to_every_kind_and_observe_to_none(gemini):
    gemini.script(*[Collapse("empty")] * 3, Collapse())
    with pytest.raises(MalformedCallError, match="3 attempts"):
        ask(gemini.guarded(on_malformed="raise"), tool())
    assert ask(gemini.guarded(observe=True), tool()) and len(gemini.requests) == 4


@needs_interactions
def test_a_400_names_a_history_that_begins_with_a_call_and_a_result_without_an_id(gemini):
    client, notes = gemini.guarded(retry_malformed=0), []
    contents = [
        {"role": "model", "parts": [{"function_call": {"name": "t"}}]},
        {"role": "user", "parts": [{"function_response": {"name": "t", "response": {}}}]},
    ]
    steps = [{"type": "function_result", "call_id": "", "result": "x"}]
    for send in (
        lambda: ask(client, tool(), contents=contents),
        lambda: client.interactions.create(model="m", input=steps, previous_interaction_id="i"),
    ):
        gemini.script(Failure(400, "Request contains an invalid argument."))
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
    uris = [
        "https://h.invalid/a.pdf?X-Signature=secret",
        "https://www.youtube.com/watch?v=abc&t=3s",
    ]
    parts = [{"file_data": {"file_uri": uri}} for uri in uris]
    gemini.script(Collapse())
    with pytest.raises(MalformedCallError) as caught:
        ask(gemini.guarded(**RAISE), tool(), contents={"parts": parts})
    caught.value.save(tmp_path / "incident.json")
    saved = json.dumps(json.loads((tmp_path / "incident.json").read_text())["request"])
    assert "secret" not in saved and "/a.pdf" in saved and uris[1] in saved


@needs_interactions
def test_an_incident_keeps_nothing_of_an_interactions_environment(gemini, tmp_path):
    fields = {"environment": {"env": {"KEY": "secret"}}, "webhook_config": {"uris": ["?secret"]}}
    gemini.script(Collapse())
    with pytest.raises(MalformedCallError) as caught:
        gemini.guarded(**RAISE).interactions.create(model="m", input="go", extra_body=fields)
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
