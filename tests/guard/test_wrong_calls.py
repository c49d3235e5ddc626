"""A wrong call is corrected. If it stays wrong, it is handed on, and cannot run."""

import json

import pytest
from google.genai import errors

from safetools import GuardedClient, Toolbox
from safetools.testing import Call, Failure

from retries import (
    FUNCTION,
    GOOD,
    INTERACTION,
    MAIL,
    MAILED,
    MALFORMED,
    MANGLED,
    PAY,
    Payments,
    answers,
    calls_in,
    dumped,
    generate,
    part,
    streams,
    text_of,
    told,
    user,
)
from support import (
    Scripted,
    ask,
    call,
    chunk,
    config,
    events,
    marks_automatic_calling,
    obj,
    posts,
    results,
    sync,
    tool,
)
from tasks import assembled

PURGE = tool(obj("dry_run"), "purge")
RISKY = Call("purge", {"dryRun": "yes"})


@streams
@pytest.mark.parametrize(
    "args",
    [{"is_dry_run": True}, {"dry_rum": True}, {"args": {"dry_run": True}}, {"dryRun": True}],
)
def test_automatic_calling_does_not_run_a_default_in_place_of_a_wrong_key(gemini, stream, args):
    ran = []

    def purge(dry_run: bool = False) -> None:
        ran.append(dry_run)

    gemini.script(Call("purge", args), Call("purge", {"dry_run": True}), "Done.")
    generate(gemini.guarded(), stream, config={"tools": [purge]})
    assert ran == [True] and "not a declared property" in told(gemini.requests[1])


def test_a_key_that_is_declared_only_deeper_down_is_a_wrong_one(gemini):
    gemini.script(*[Call("t", {"dryRun": "yes"})] * 3)
    (given,) = ask(gemini.guarded(), tool(obj("dry_run", {"how": obj("dryRun")}))).function_calls
    assert given.name == "not_made_t"


def not_made(scripted):
    return Call(f"not_made_{scripted.name}", scripted.args)


@streams
@pytest.mark.parametrize("then", [[Failure(503)], ["No."], [GOOD], [[RISKY, GOOD]] * 2])
def test_a_first_answer_stands_whole_with_what_would_run_renamed(gemini, stream, then):
    other = Call("mail", {"to_addr": "cy"})
    first = chunk(
        "On it.",
        part(MANGLED, thoughtSignature="c2ln"),
        *map(part, [RISKY, other, Call("mial")]),
        finishReason="STOP",
    )
    gemini.script(first, *then)
    (response,) = generate(gemini.guarded(), stream, config=config(MAIL, PURGE))
    assert calls_in([response]) == [MANGLED, not_made(RISKY), other, Call("not_made_mial")]
    assert (text_of([response]), response.candidates[0].finish_reason) == ("On it.", "STOP")
    assert [each.thought_signature for each in response.parts] == [None, b"sig", None, None, None]


def test_a_wrong_call_after_a_good_one_that_has_gone_on_is_left_to_the_callers_loop(gemini):
    gemini.script([chunk(part(GOOD)), chunk(part(MANGLED)), chunk("", finishReason="STOP")])
    assert calls_in(generate(gemini.guarded(), True)) == [GOOD, MANGLED]
    assert len(gemini.requests) == 1


WRONG_PAYMENTS = [{"amont": 6}, {"amount": 6, "curency": "USD"}]


@pytest.mark.parametrize("args", WRONG_PAYMENTS)
def test_automatic_calling_gets_no_call_of_a_stream_until_its_turn_is_right(gemini, args):
    first = [chunk(part(PAY)), chunk(part(Call("pay", args))), chunk("", finishReason="STOP")]
    payments = Payments(gemini, True, first, [PAY, Call("pay", {"amount": 6})], "Paid.")
    assert (text_of(payments.say()), payments.paid) == ("Paid.", [5, 6])


def test_a_retry_that_leaves_out_a_good_call_leaves_the_wrong_one_to_automatic_calling(gemini):
    first = [chunk(part(PAY)), chunk(part(Call("pay", {"amont": 6})), finishReason="STOP")]
    payments = Payments(gemini, True, first, *[Call("pay", {"amount": 6})] * 2, "Paid.")
    assert (text_of(payments.say()), payments.paid) == ("Paid.", [5, 6])


@streams
@pytest.mark.parametrize(("spare", "again"), [({"why": "so"}, {}), ({}, {"why": "so"})])
def test_automatic_calling_takes_a_retry_that_differs_in_a_spare_key(gemini, stream, spare, again):
    if not marks_automatic_calling():
        pytest.skip("this google-genai does not say which requests are of its automatic calling")
    first = [Call("pay", PAY.args | spare), Call("pay", WRONG_PAYMENTS[1])]
    retry = [Call("pay", PAY.args | again), Call("pay", {"amount": 6})]
    payments = Payments(gemini, stream, first, retry, "Paid.")
    assert (text_of(payments.say()), payments.paid) == ("Paid.", [5, 6])


def test_a_chat_with_a_loop_of_its_own_keeps_a_spare_key_that_the_retry_drops(gemini):
    spare = Call(GOOD.name, GOOD.args | {"why": "so"})
    gemini.script([spare, RISKY], [GOOD, Call("purge", {"dry_run": "yes"})])
    chat = gemini.guarded().chats.create(model="m", config=config(MAIL, PURGE))
    assert calls_in([chat.send_message("go")]) == [spare, not_made(RISKY)]


def test_a_wrong_call_does_not_hide_a_streams_error_from_automatic_calling(gemini):
    wrong = Call("pay", WRONG_PAYMENTS[1])
    first = [chunk("A", part(PAY)), chunk("B", part(wrong)), {"error": {"code": 503}}]
    payments, shown = Payments(gemini, True, first), []
    with pytest.raises(errors.ServerError):
        shown.extend(payments.chat.send_message_stream("go"))
    assert (payments.paid, text_of(shown)) == ([], "AB")


@pytest.mark.parametrize("api", ["generate", "generate stream", "create"])
@pytest.mark.parametrize(
    ("retries", "text"),
    [
        (["Done."], "An essay.Done."),
        (["An essay. Done."], "An essay. Done."),
        ([["An essay.", GOOD]], "An essay."),
        ([["More.", Call("finish")], "Done."], "An essay.More.Done."),
    ],
)
def test_a_retry_follows_the_text_beside_a_wrong_call(gemini, api, retries, text):
    client, first = gemini.guarded(), ["An essay.", Call("finish")]
    if api == "generate stream":
        first = [
            chunk("An "),
            chunk("essay.", part(Call("finish"))),
            chunk("", finishReason="STOP"),
        ]
    gemini.script(first, *retries)
    if api == "create":
        steps = client.interactions.create(**INTERACTION).steps
        assert "".join(s.content[0].text for s in steps if s.type == "model_output") == text
        assert "finish" not in str(steps)
    else:
        responses = generate(client, "stream" in api)
        assert text_of(responses) == text and "finish'" not in dumped(responses)
        assert sum(bool(each.candidates[0].finish_reason) for each in responses) == 1


@streams
@pytest.mark.parametrize(("text", "requests"), [('{"a": 1}', 1), ("Let me see.", 2)])
def test_json_that_was_asked_for_is_not_spoilt(gemini, stream, text, requests):
    gemini.script([text, Call("finish")], '{"a": 2}')
    settings = config(MAIL, response_mime_type="application/json", response_json_schema=obj())
    responses = generate(gemini.guarded(), stream, config=settings)
    assert (text_of(responses), len(gemini.requests)) == (text, requests)
    assert requests == 2 or responses[0].parsed == {"a": 1}


def test_a_required_key_with_a_default_does_not_make_a_call_fail_by_itself(gemini):
    gemini.script(RISKY)
    declared = tool(obj({"dry_run": {"default": "no"}}, required=["dry_run"]), "purge")
    assert calls_in([ask(gemini.guarded(retry_malformed=0), declared)]) == [not_made(RISKY)]


@pytest.mark.parametrize(
    ("args", "name"),
    [
        ({"where": {"tbl": "a"}}, "t"),
        ({"where": {"tbl": "a"}, "dryRun": "a"}, "not_made_t"),
        ({"were": {"table": "a"}, "dryRun": "a"}, "t"),
    ],
)
def test_a_key_that_an_inner_object_lacks_does_not_excuse_a_misspelt_optional_one(
    gemini, args, name
):
    schema = obj({"where": obj("table", required=["table"])}, "dry_run", required=["where"])
    gemini.script(Call("t", args))
    assert ask(gemini.guarded(retry_malformed=0), tool(schema)).function_calls[0].name == name


def test_anothers_failed_retries_do_not_keep_a_call_that_would_run_from_its_own(gemini):
    client = gemini.guarded(retry_malformed=1)
    gemini.script(*[MANGLED] * 21, RISKY, good := Call("purge", {"dry_run": "yes"}))
    for _ in range(11):
        ask(client, MAIL)
    assert calls_in([ask(client, PURGE)]) == [good]


def test_an_answer_before_the_servers_own_call_is_an_answer(gemini):
    steps = [
        {"type": "model_output", "content": [{"type": "text", "text": "Done."}]},
        {"type": "function_call", "id": "s", "name": "save", "arguments": {}},
        {"type": "function_result", "call_id": "s", "result": "saved"},
    ]
    gemini.script({"id": "i", "status": "completed", "steps": steps})
    assert gemini.guarded().interactions.create(**INTERACTION).id == "i"


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"result": "1 ok\n2 KeyError: not_made_mail"}, "1 ok\n2 KeyError: not_made_mail"),
        ({"result": "status: not_made_yet"}, "status: not_made_yet"),
        ({"result": "No tool not_made_finish.", "is_error": True}, "No tool finish."),
    ],
)
def test_a_nameless_result_is_changed_only_if_it_is_about_such_a_call(gemini, fields, sent):
    step = {"type": "function_result", "call_id": "1", **fields}
    gemini.guarded().interactions.create(
        **INTERACTION | {"input": [step], "previous_interaction_id": "i"}
    )
    assert posts(gemini)[0]["input"][0]["result"] == sent


def test_a_spare_key_is_handed_on_at_once_and_no_correction_mentions_it(gemini):
    person = tool(obj("name", "city", required=["name"]))
    gemini.script(
        Call("t", {"nmae": "Bo", "birthday": "1 May"}),
        good := Call("t", {"name": "Bo", "birthday": "1 May"}),
    )
    assert calls_in([ask(gemini.guarded(), person)]) == [good]
    error = str(posts(gemini)[1]["contents"][-1])
    assert "nmae" in error and "birthday" not in error


@pytest.mark.parametrize("stream", [False, True])
def test_the_turn_goes_back_with_every_part_as_it_came(gemini, stream):
    parts = [
        {"text": "Hm.", "thought": True},
        {"toolCall": {"id": "s", "toolType": "GOOGLE_SEARCH_WEB"}, "thoughtSignature": "b25l"},
        {"toolResponse": {"id": "s"}, "thoughtSignature": "dHdv"},
        part(MANGLED, thoughtSignature="c2ln"),
    ]
    ending = chunk("", finishReason="STOP")
    gemini.script(
        [*map(chunk, parts), ending] if stream else chunk(*parts, finishReason="STOP"), GOOD
    )
    responses = generate(gemini.guarded(), stream)
    assert posts(gemini)[1]["contents"][1]["parts"] == parts
    signatures = [each.thought_signature for r in responses for each in r.parts]
    assert list(filter(None, signatures)) == [b"one", b"two", b"signature"]


def test_so_does_every_step_of_an_interaction_and_the_caller_gets_those_that_it_needs(gemini):
    steps = [
        {"type": "thought", "signature": "one", "summary": [{"type": "text", "text": "Hm."}]},
        {"type": "tool_search_call", "id": "s", "arguments": {}, "signature": "two"},
        {"type": "tool_search_result", "call_id": "s", "result": []},
        {
            "type": "function_call",
            "id": "c",
            "name": "mail",
            "arguments": MANGLED.args,
            "signature": "three",
        },
    ]
    gemini.script({"id": "i", "status": "requires_action", "steps": steps}, GOOD)
    won = gemini.guarded().interactions.create(**INTERACTION, store=False)
    assert posts(gemini)[1]["input"][1:-1] == steps
    given = [vars(each).get("raw", vars(each)) for each in won.steps]  # an older SDK has no search
    assert [each["type"] for each in given] == [each["type"] for each in steps]
    assert won.steps[-1].arguments == GOOD.args


def test_the_steps_of_a_stream_are_put_together_and_the_retry_is_numbered_after_them(gemini):
    def events_of(index, step, *deltas):
        yield {"event_type": "step.start", "index": index, "step": step}
        yield from ({"event_type": "step.delta", "index": index, "delta": each} for each in deltas)
        yield {"event_type": "step.stop", "index": index}

    hm = {"type": "text", "text": "Hm."}
    wrong = {
        "type": "function_call",
        "id": "c",
        "name": "mail",
        "arguments": {},
        "signature": "two",
    }
    first = [
        {"event_type": "interaction.created", "interaction": {"id": "i", "status": "in_progress"}},
        *events_of(
            0,
            {"type": "thought"},
            {"type": "thought_summary", "content": hm},
            {"type": "thought_signature", "signature": "one"},
        ),
        *events_of(
            1,
            wrong,
            *({"type": "arguments_delta", "arguments": t} for t in ('{"toA', 'ddr": "bo"}')),
        ),
        *events_of(
            2, {"type": "model_output"}, *({"type": "text", "text": t} for t in ("On ", "it."))
        ),
        {
            "event_type": "interaction.completed",
            "interaction": {"id": "i", "status": "requires_action"},
        },
    ]
    gemini.script(first, GOOD)
    name, steps = assembled(gemini.guarded().interactions.create(**INTERACTION, stream=True))
    assert posts(gemini)[1]["input"][1:-1] == [
        {"type": "thought", "summary": [hm], "signature": "one"},
        wrong | {"arguments": MANGLED.args},
        {"type": "model_output", "content": [{"type": "text", "text": "On it."}]},
    ]
    assert [each["type"] for each in steps] == ["thought", "model_output", "function_call"]
    assert (name != "i", steps[0]["signature"], steps[2]["arguments"]) == (True, "one", GOOD.args)


@pytest.mark.parametrize(("own", "outcome"), [(GOOD, "called"), (MANGLED, "altered")])
def test_an_interaction_is_judged_by_the_clients_call_and_not_the_servers(gemini, own, outcome):
    steps = [
        {"type": "function_call", "id": "c", "name": "mail", "arguments": own.args},
        {"type": "function_call", "id": "s", "name": "list_files", "arguments": {}},
        {"type": "function_result", "call_id": "s", "result": "none"},
    ]
    turns = []
    gemini.script({"id": "i", "status": "requires_action", "steps": steps})
    client = gemini.guarded(retry_malformed=0, on_turn=turns.append)
    assert client.interactions.create(**INTERACTION).steps[1].name == "list_files"
    assert [turn.outcome for turn in turns] == [outcome]


@pytest.mark.parametrize(
    ("fields", "is_withheld"),
    [
        ({"model": "m", "previous_interaction_id": "another's"}, False),
        ({"agent": "a"}, False),
        ({"agent": "a", "tools": [FUNCTION]}, True),
        ({"model": "m", "tools": [FUNCTION], "extra_body": {"environment": "remote"}}, True),
    ],
)
def test_where_the_offer_is_not_all_seen_only_a_withheld_tool_is_wrong(gemini, fields, is_withheld):
    gemini.script([Call("its_own"), Call("purge")])
    client = gemini.guarded(tools=[MAIL, PURGE], retry_malformed=0)
    names = [step.name for step in client.interactions.create(input="go", **fields).steps]
    assert names == ["its_own", "not_made_" * is_withheld + "purge"]


def test_a_tuned_model_may_have_learnt_other_tools(gemini):
    gemini.script(Call("its_own"))
    assert calls_in(generate(gemini.guarded(), False, model="tunedModels/a")) == [Call("its_own")]


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"on_malformed": "log"}, "purge"),
        ({"act_on": {"unexpected"}}, "purge"),
        ({"observe": True}, "purge"),
        ({"on_malformed": lambda error: None}, "not_made_purge"),
    ],
)
def test_a_wrong_call_keeps_its_name_only_if_that_is_asked_for(gemini, options, name):
    gemini.script(*[RISKY] * 3)
    assert ask(gemini.guarded(**options), PURGE).function_calls[0].name == name


@pytest.mark.parametrize(
    ("written", "given", "told_"),
    [
        (
            Call("a_b_", {"from_": "a", "dryRun": "a"}),
            Call("not_made_a/b", {"from": "a", "dryRun": "a"}),
            'did you mean "dry_run"',
        ),
        (Call("made-up", {"in_": 1}), Call("not_made_made-up", {"in_": 1}), "Unknown: made-up."),
        (Call("not_made_x"), Call("not_made_not_made_x"), "Unknown: not_made_x."),
    ],
)
def test_it_goes_back_as_it_was_written_also_from_a_new_client(gemini, written, given, told_):
    declared = tool(obj("from", "dry_run"), "a/b")
    gemini.script(written, "Done.")
    first = ask(gemini.guarded(auto_rename=True, retry_malformed=0), declared)
    assert calls_in([first]) == [given]
    result = {"name": given.name, "response": {"error": f"Unknown: {given.name}.", "n": 1}}
    contents = [MAILED[0], first.candidates[0].content, user({"function_response": result})]
    ask(gemini.guarded(auto_rename=True), declared, contents=contents)
    sent_call, sent = (each["parts"][0] for each in posts(gemini)[-1]["contents"][1:])
    assert Call(sent_call["functionCall"]["name"], sent_call["functionCall"]["args"]) == written
    assert (sent["functionResponse"]["name"], sent["functionResponse"]["response"]["n"]) == (
        written.name,
        1,
    )
    assert told_ in sent["functionResponse"]["response"]["error"]


def test_a_tool_or_a_result_of_the_applications_own_may_begin_so(gemini):
    own = [{"name": "not_made_yet"}, {"name": "not_made_yet", "response": {"a": "not_made_yet"}}]
    contents = [
        MAILED[0],
        {"role": "model", "parts": [{"function_call": own[0]}]},
        user({"function_response": own[1]}),
    ]
    for client in (gemini.client(), gemini.guarded()):
        ask(client, tool(name="not_made_yet"), contents=contents)
    assert gemini.requests[0] == gemini.requests[1]


def test_the_toolbox_tells_the_model_what_was_wrong_with_it():
    toolbox = Toolbox(PURGE)
    toolbox.fallback(lambda tool, args: pytest.fail("it ran"))
    renamed, own = results(
        toolbox.respond([call(n, RISKY.args) for n in ("not_made_purge", "purge")])
    )
    assert renamed == own


def test_a_call_in_a_request_with_no_tools_is_unexpected(gemini):
    gemini.script(GOOD, "Hello.")
    assert ask(gemini.guarded()).text == "Hello."


@pytest.mark.parametrize("before", [[], [MALFORMED]])
def test_a_wrong_call_in_a_later_candidate_cannot_run_either(gemini, before):
    both = [chunk(part(each), finishReason="STOP")["candidates"][0] for each in (GOOD, RISKY)]
    gemini.script(*before, {"candidates": both})
    candidates = ask(gemini.guarded(), MAIL, PURGE).candidates
    assert [c.content.parts[0].function_call.name for c in candidates] == ["mail", "not_made_purge"]


PIECES = config(
    MAIL, tool_config={"function_calling_config": {"stream_function_call_arguments": 1}}
)


def test_a_call_that_is_streamed_in_pieces_is_corrected_too(gemini):
    gemini.script(MANGLED, GOOD)
    text = dumped(generate(gemini.guarded(vertexai=True), True, config=PIECES))
    assert "toAddr" not in text and text.count("$.to_addr") == 1
    assert "not a declared property" in told(gemini.requests[1])


@pytest.mark.parametrize(("path", "arrivals"), [("$.to_addr", [2, 2, 3, 4, 5]), ("$.cc", [5] * 5)])
def test_pieces_go_on_as_they_come_until_one_has_a_strange_key(path, arrivals):
    def pieces():
        paths = ({"partialArgs": [{"jsonPath": each}]} for each in (path, *["$.to_addr"] * 2))
        for piece in ({"name": "mail"}, *paths):
            sent.append(piece)
            yield chunk({"functionCall": piece | {"willContinue": True}})
        sent.append("the end")
        yield chunk({"functionCall": {}}, finishReason="STOP")

    sent = []
    settings = config(MAIL, http_options={"extra_body": {"toolConfig": PIECES["tool_config"]}})
    models = Scripted(pieces()).client().models
    stream = models.generate_content_stream(model="m", contents="go", config=settings)
    assert [len(sent) for _ in stream] == arrivals


def test_a_wrong_key_after_the_first_pieces_renames_the_rest(gemini):
    gemini.script(Call("t", {"a": "1", "dryRun": "1"}))
    settings = config(tool(obj("a", "dry_run")), tool_config=PIECES["tool_config"])
    responses = generate(gemini.guarded(vertexai=True), True, config=settings)
    assert [each.name for each in calls_in(responses)] == ["t", None, "not_made_t", None]


@pytest.mark.parametrize(("again", "is_won"), [("bo", True), ("cy", False)])
def test_good_calls_that_came_in_pieces_are_compared_by_their_values(gemini, again, is_won):
    gemini.script([Call("mial"), GOOD], Call("mail", {"to_addr": again}))
    responses = generate(gemini.guarded(vertexai=True), True, config=PIECES)
    assert ("mial" not in dumped(responses)) == is_won


def test_a_batchs_wrong_call_cannot_run_however_often_it_is_fetched(gemini, logs):
    batches = gemini.guarded().batches
    gemini.script(Call("mial"), GOOD)
    job = batches.create(model="m", src=[{"contents": "go", "config": config(MAIL)}] * 2)
    for _ in range(2):
        entries = batches.get(name=job.name).dest.inlined_responses
        assert calls_in(each.response for each in entries) == [Call("not_made_mial"), GOOD]
    assert len(events(logs, "malformed_call")) == 1


@streams
@pytest.mark.parametrize("named", [{}, {"name": "not_made_purge"}])
def test_that_of_a_stored_interaction_is_answered_from_any_worker(gemini, stream, named):
    interactions = gemini.guarded(retry_malformed=0).interactions
    request = INTERACTION | {
        "tools": [{"type": "function", "name": "purge", "parameters": obj("dry_run")}]
    }
    gemini.script(RISKY, "Done.")
    created = answers((interactions, "create"), stream, **request, stream=stream)
    name, _ = assembled(created)
    for seen in (created, [interactions.get(name)], interactions.get(name, stream=True)):
        (step,) = assembled(seen)[1]
        assert Call(step["name"], step["arguments"]) == not_made(RISKY)
    result = {
        "type": "function_result",
        "call_id": "call-0",
        "result": "No not_made_purge.",
        **named,
    }
    gemini.guarded().interactions.create(
        **request | {"input": [result], "previous_interaction_id": name}
    )
    (sent,) = posts(gemini)[-1]["input"]
    assert "not_made" not in str(sent) and sent["result"].startswith("purge was not run")


@pytest.mark.parametrize("wrong", [MANGLED, Call("mial")])
@sync
async def test_on_live_the_guard_answers_a_wrong_call_itself(gemini, logs, wrong):
    turns = []
    live = gemini.guarded(on_turn=turns.append, on_malformed="raise").aio.live
    gemini.script(*[lambda frame: GOOD if "did you mean" in str(frame.body) else wrong] * 2)
    async with live.connect(model="m", config=config(MAIL)) as session:
        await session.send_realtime_input(text="go")
        (given,) = (await anext(session.receive())).tool_call.function_calls
    assert Call(given.name, given.args) == GOOD
    assert gemini.requests[-1].body["tool_response"]["functionResponses"][0]["id"] == "call-0"
    assert [(turn.is_lost, turn.attempt) for turn in turns] == [(True, 1), (False, 2)]
    assert (len(events(logs, "retried")), events(logs, "malformed_call")) == (1, [])


@sync
async def test_on_live_a_good_call_beside_it_arrives_and_the_correction_is_logged_once(
    gemini, logs
):
    calls = [{"id": str(n), "name": c.name, "args": c.args} for n, c in enumerate([MANGLED, GOOD])]
    frames = [{"toolCall": {"functionCalls": calls}}, {"serverContent": {"turnComplete": True}}]
    gemini.script(frames, [{"serverContent": {}}])
    async with gemini.guarded().aio.live.connect(model="m", config=config(MAIL)) as session:
        await session.send_realtime_input(text="go")
        called, _ = [message async for message in session.receive()]
    assert [each.id for each in called.tool_call.function_calls] == ["1"]
    assert len(events(logs, "retried")) == len(events(logs, "altered_key")) == 1


@pytest.mark.parametrize(("retries", "corrections"), [(None, 10), (3, 3), (0, 0)])
@sync
async def test_on_live_a_call_that_stays_wrong_is_handed_on(gemini, retries, corrections):
    losses = []
    gemini.script(*[RISKY] * 30)
    live = gemini.guarded(retry_malformed=retries, on_malformed=losses.append).aio.live
    async with live.connect(model="m", config=config(PURGE)) as session:
        await session.send_realtime_input(text="go")
        (given,) = (await anext(session.receive())).tool_call.function_calls
    assert (Call(given.name, given.args), len(losses)) == (not_made(RISKY), 1)
    assert sum("tool_response" in request.body for request in gemini.requests) == corrections


def test_on_an_interactions_socket_too():
    from safetools._guard.live import Conversation

    conversation = Conversation(GuardedClient(api_key="k")._guard)
    conversation.outgoing(json.dumps({"event_type": "interaction.update", "tools": [FUNCTION]}))
    event = {
        "event_type": "function_call",
        "call_id": "c",
        "name": "mail",
        "arguments": MANGLED.args,
    }
    frame, answer = conversation.incoming(json.dumps(event))
    (result,) = json.loads(answer)["events"]
    assert (frame, result["event_type"], result["call_id"]) == (None, "function_result", "c")
