"""A request that Gemini refuses is mended and sent again, where that loses nothing."""

import copy
import gc
import json
import time
import tracemalloc

import pytest
from google.genai import errors, types

from safetools import GuardedClient, install
from safetools._base.fields import each, get
from safetools.testing import Call, Collapse, Failure, FakeGemini

from histories import (
    AB,
    BARE,
    FOREIGN,
    GO,
    IMAGE,
    MODEL,
    REF,
    ROWS,
    SEARCH,
    TOOLS,
    A,
    call,
    history,
    model,
    result,
    user,
)
from support import IS_OLD_SDK, events, httpx, mock_options, recorded, run, sync

STAND_IN = "skip_thought_signature_validator"


@pytest.fixture
def gemini():
    with FakeGemini(strict=True) as fake:
        yield fake


def send(client, contents, settings=TOOLS):
    return client.models.generate_content(model=MODEL, contents=contents, config=settings)


async def text_of(client, way, **request):
    models = client.aio.models if "async" in way else client.models
    send = models.generate_content_stream if "stream" in way else models.generate_content
    answer = await send(**request) if "async" in way else send(**request)
    if way == "async stream":
        return "".join([each.text async for each in answer])
    return "".join(each.text for each in answer) if way == "stream" else answer.text


@pytest.mark.parametrize(("fault", "vertexai"), ROWS)
@sync
async def test_each_fault_is_refused_and_then_served(gemini, logs, fault, vertexai):
    contents = history(fault, vertexai)
    settings = SEARCH if fault in ("all", "builtins-beside-functions") else TOOLS
    before = copy.deepcopy([contents, settings])
    with pytest.raises(errors.ClientError):
        send(gemini.client(vertexai=vertexai), contents, settings)
    for way in ("whole", "stream", "async", "async stream"):
        client, counts = gemini.guarded(vertexai=vertexai), []
        for _ in range(2):
            gemini.script("Served.")
            gemini.requests.clear()
            text = await text_of(client, way, model=MODEL, contents=contents, config=settings)
            counts.append((text, len(gemini.requests)))
        await client.aio.aclose()
        # Only Gemini's words can show a foreign signature, or that it wants the flag.
        assert counts == [("Served.", 4 - vertexai if fault == "all" else 2)] * 2
    assert [contents, settings] == before
    logged = [event["fault"] for event in events(logs, "mended")]
    assert logged == [fault.split()[0]] or (fault == "all" and len(set(logged)) == len(logged) > 8)


@pytest.mark.parametrize(("fault", "vertexai"), ROWS)
def test_and_so_it_is_in_a_chat_under_install(gemini, fault, vertexai):
    *earlier, last = history(fault, vertexai)
    settings = SEARCH if fault in ("all", "builtins-beside-functions") else TOOLS
    gemini.script("Served.")
    with install(), gemini.client(vertexai=vertexai) as client:
        chat = client.chats.create(model=MODEL, config=settings)
        chat.get_history(curated=True).extend(map(types.Content.model_validate, earlier))
        kept = copy.deepcopy(chat.get_history(curated=True))
        assert chat.send_message([types.Part(**part) for part in last["parts"]]).text == "Served."
    assert chat.get_history(curated=True)[: len(kept)] == kept


def test_what_each_mend_sends(gemini):
    gemini.script("Served.")
    send(gemini.guarded(vertexai=True), history("all", vertexai=True))
    opening, first, answer, second, answers, media = gemini.requests[-1].body["contents"]
    assert [each["role"] for each in (opening, answer, answers)] == ["user"] * 3
    assert first["parts"][0] == {"text": "Let me see."}
    signatures = [get(part, "thoughtSignature") for part in (first["parts"][1], *second["parts"])]
    assert signatures == [*["skip_thought_signature_validator"] * 2, None]
    (with_ref,), (_, with_image) = (each(c, "parts", "functionResponse") for c in (answer, answers))
    assert (with_ref["name"], json.loads(with_ref["response"]["output"])) == ("a", REF)
    assert "parts" not in with_image and len(media["parts"]) == 1


def test_a_reference_in_the_result_of_automatic_calling(gemini):
    def schema() -> dict:
        return {"anyOf": tuple(REF["schema"])}

    gemini.script(Call("schema"), "Served.")
    assert send(gemini.guarded(), "go", {"tools": [schema]}).text == "Served."


@pytest.mark.parametrize(("target", "stays"), [("p", True), ("#/defs/p", False)])
def test_only_a_reference_that_points_at_media_is_left_alone(gemini, target, stays):
    image = {"inline_data": {**IMAGE["inline_data"], "display_name": "p"}}
    answered = user(result("a", {"image": {"$ref": target}}, parts=[image]), role="tool")
    gemini.script("Served.")
    send(gemini.guarded(vertexai=True), [GO, A, answered])
    assert (json.dumps({"$ref": target}) in json.dumps(gemini.requests[-1].body)) is stays


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ([GO, model("Hello.")], "contents[1] is the model's, and ends the history"),
        ([GO, model("Hello."), user()], "contents[2] is the last message, and is empty"),
        (
            [GO, model(call("a"), call("a", None)), user(result("a"), result("a"))],
            "contents[1] has two calls with one id",
        ),
    ],
)
def test_what_cannot_be_mended_keeps_the_sdks_error_with_a_note(gemini, contents, words):
    with pytest.raises(errors.ClientError) as plain:
        send(gemini.client(), contents)
    with pytest.raises(errors.ClientError) as ours:
        send(gemini.guarded(), contents)
    (note,) = ours.value.__notes__
    assert words in note and str(ours.value) == str(plain.value)
    assert gemini.requests == gemini.requests[:1] * 2


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [400, 429, 503])
def test_if_the_mended_request_fails_too_the_caller_gets_the_first_error(gemini, stream, status):
    gemini.script(Failure(status, "something else"))
    models = gemini.guarded().models
    method = models.generate_content_stream if stream else models.generate_content
    with pytest.raises(errors.ClientError, match="Role 'tool'") as caught:
        list(method(model=MODEL, contents=history("tool-role"), config=TOOLS))
    fault, tried = caught.value.__notes__
    assert "contents[2]" in fault and "(tool-role)" in tried and "something else" in tried
    assert len(gemini.requests) == 2


def test_a_mended_request_has_the_sdks_retries_and_is_won_back_like_any_other(gemini):
    options = {"retry_options": {"attempts": 2, "initial_delay": 0.001, "jitter": 0}}
    gemini.script(Failure(503), Collapse(), Call("b"))
    response = send(gemini.guarded(http_options=options), history("tool-role"))
    assert (response.function_calls[0].name, len(gemini.requests)) == ("b", 4)


@pytest.mark.parametrize("options", [{"observe": True}, {"retry_malformed": 0}])
def test_observing_and_no_retries_mend_nothing(gemini, options):
    with pytest.raises(errors.ClientError):
        send(gemini.guarded(**options), history("tool-role"))
    assert len(gemini.requests) == 1


def is_sent_once_with_no_note_on_the_history(failure):
    with FakeGemini() as gemini, pytest.raises(errors.APIError) as caught:
        gemini.script(failure)
        send(gemini.guarded(), history("all"))
    return len(gemini.requests) == 1 and "contents[" not in str(
        getattr(caught.value, "__notes__", "")
    )


@pytest.mark.parametrize(
    "failure",
    [
        Failure(400, "function_declarations[0] is wrong"),
        Failure(400, "Unknown name \"id\" at 'tools[0].function_declarations[0].parameters'"),
        Failure(400, "Invalid argument: the seed is too large."),
        Failure(404, BARE),
        Failure(500, "Function call is missing a thought_signature."),
    ],
)
def test_an_error_about_something_else_is_not_blamed_on_the_history(failure):
    assert is_sent_once_with_no_note_on_the_history(failure)


def test_nor_is_any_recorded_refusal(shared):
    texts = json.loads((shared / "corpus/recorded-refusals.json").read_bytes())
    assert len(texts) == 13
    assert all(is_sent_once_with_no_note_on_the_history(Failure(400, text)) for text in texts)


def mended(contents, words=BARE, model=MODEL, settings=TOOLS):
    """What is sent after a 400 with these words."""
    with FakeGemini() as gemini:
        gemini.script(Failure(400, words), "Served.")
        gemini.guarded().models.generate_content(model=model, contents=contents, config=settings)
    return gemini.requests[-1].body["contents"]


def outline(contents):
    """Each content as one text, such as `model: a#1()`, `user: a#1=ok` or `user: image`."""

    def shown(part):
        holder = get(part, "functionCall") or get(part, "functionResponse")
        if not holder:
            return part["text"][:8] if "text" in part else "image"
        name = f"{holder['name']}#{holder['id']}" if "id" in holder else holder["name"]
        response = holder.get("response")
        return f"{name}={response.get('output', 'ERROR')}" if response else f"{name}()"

    return [f"{c['role']}: {' '.join(map(shown, c['parts']))}" for c in contents]


def bare_call(name, signature=b"own"):
    return {"function_call": {"name": name, "args": {}}, "thought_signature": signature}


def bare_result(name, output):
    return result(name, {"output": output}, id=None)


@pytest.mark.parametrize(
    ("contents", "sent"),
    [
        ([user(result("a"))], ["user: (The con", "model: a#a1()", "user: a#a1=ok"]),
        ([GO, A, user("again")], ["user: go", "model: a#a1()", "user: a#a1=ERROR", "user: again"]),
        ([GO, A, user("")], ["user: go", "model: a#a1()", "user: a#a1=ERROR"]),
        (
            [GO, AB, user(result("b"))],
            ["user: go", "model: a#a1() b#b1()", "user: a#a1=ERROR b#b1=ok"],
        ),
        # A result is not given to a call that it contradicts, or that it may not be of.
        (
            [GO, A, user(result("a", id="a2"))],
            ["user: go", "model: a#a1()", "user: a#a1=ERROR", "model: a#a2()", "user: a#a2=ok"],
        ),
        (
            [GO, model(bare_call("a")), user(bare_result("b", 1))],
            ["user: go", "model: a()", "user: a=ERROR", "model: b()", "user: b=1"],
        ),
        (
            [GO, model(*[bare_call("a")] * 2), user(bare_result("a", 1))],
            ["user: go", "model: a() a()", "user: a=ERROR a=ERROR", "model: a()", "user: a=1"],
        ),
        (
            [GO, model(bare_call("a")), user(bare_result("tool_0", 1))],
            ["user: go", "model: a()", "user: a=1"],
        ),
        (
            [GO, A, user(result("a"), result("a", {"output": 2}))],
            ["user: go", "model: a#a1() a()", "user: a#a1=ok a=2"],
        ),
        ([GO, user(call("a")), model(result("a"))], ["user: go", "model: a#a1()", "user: a#a1=ok"]),
        (
            [GO, model("Hm."), user(result("a", name=""))],
            ["user: go", "model: Hm. unknown_tool#a1()", "user: unknown_tool#a1=ok"],
        ),
        # Media stays out of results, since it may be the next one's or the user's.
        (
            [GO, AB, user(IMAGE, result("a"), IMAGE, result("b"))],
            ["user: go", "model: a#a1() b#b1()", "user: image a#a1=ok b#b1=ok", "user: image"],
        ),
        (
            [GO, A, user(result("a"), IMAGE, "Mine.")],
            ["user: go", "model: a#a1()", "user: a#a1=ok", "user: image Mine."],
        ),
        (
            [user(""), A, user(result("a")), model(), GO],
            ["user: ", "model: a#a1()", "user: a#a1=ok", "user: go"],
        ),
    ],
    ids=range(14),
)
def test_what_is_sent_for_a_history(contents, sent):
    assert outline(mended(contents)) == sent


def test_what_the_model_is_told_of_a_call_with_no_result():
    (told,) = each(mended([GO, A, GO]), "parts", "functionResponse", "response")
    assert "may or may not have run" in told["error"] and "check before" in told["error"]


def test_ids_are_left_out_only_if_they_are_refused_and_results_keep_their_calls():
    both = model(call("a"), call("a", None, "a2"))
    contents = [GO, both, user(result("a", {"output": 2}, id="a2"), result("a"), role="tool")]
    words = "Unknown name \"id\" at 'contents[1].parts[0].function_call': Cannot find field."
    assert outline(mended(contents, words))[1:] == ["model: a() a()", "user: a=ok a=2"]
    assert outline(mended(contents))[2] == "user: a#a2=2 a#a1=ok"


def test_a_refusal_that_quotes_a_tools_name_is_mended_whatever_that_is():
    contents = [GO, model(call("list_api_keys", None)), user(result("list_api_keys"))]
    words = "Function call is missing a thought_signature: `default_api:list_api_keys`."
    assert mended(contents, words, "m")[1]["parts"][0]["thoughtSignature"] == STAND_IN


def test_after_an_invalid_signature_each_part_that_needs_one_has_the_stand_in(gemini):
    builtins = [{"toolCall": {"id": "s"}}, {"toolResponse": {"id": "s"}}]
    parts = [{"text": "Hm."}, *builtins, {"functionCall": {"name": "a"}}]
    signed = [part | {"thoughtSignature": "dmVydGV4LXNpZ25lZCEh"} for part in parts]
    contents = [GO, model(*signed), user({"functionResponse": {"name": "a", "response": {}}})]
    gemini.script("Served.")
    send(gemini.guarded(), "", {"http_options": {"extra_body": {"contents": contents}}})
    sent = gemini.requests[-1].body["contents"][1]["parts"]
    assert [part.get("thoughtSignature") for part in sent] == [None, *[STAND_IN] * 3]


UNSIGNED = {"candidates": [{"finishReason": "MISSING_THOUGHT_SIGNATURE"}]}


@pytest.mark.parametrize("way", ["whole", "stream", "async", "async stream"])
@pytest.mark.parametrize("settings", [TOOLS, None])
@sync
async def test_a_turn_that_ends_for_a_missing_signature_is_a_refusal(logs, way, settings):
    turns, request = [], {"model": "m", "contents": history("unsigned-call"), "config": settings}
    with FakeGemini() as gemini:
        gemini.script(UNSIGNED, "Served.")
        assert await text_of(gemini.guarded(on_turn=turns.append), way, **request) == "Served."
    assert STAND_IN in str(gemini.requests[-1].body)
    assert [turn.outcome for turn in turns] == ["answered"] * bool(settings)
    assert [event["fault"] for event in events(logs, "mended")] == ["unsigned-call"]


@pytest.mark.parametrize("then", [UNSIGNED, Failure(503)])
def test_if_that_stands_the_advice_is_about_the_signature(logs, then):
    with FakeGemini() as gemini:
        gemini.script(UNSIGNED, then)
        (candidate,) = send(gemini.guarded(), history("unsigned-call")).candidates
    (event,) = events(logs, "malformed_call")
    assert candidate.finish_reason == "MISSING_THOUGHT_SIGNATURE" and len(gemini.requests) == 2
    assert "no thought signature" in event["help"] and "token" not in event["help"]


@pytest.mark.parametrize(("seconds", "timeouts"), [(4, [10, 6, 2]), (10, [10])])
def test_mends_stay_inside_the_callers_timeout(monkeypatch, seconds, timeouts):
    def refuse(request):
        seen.append(request.extensions["timeout"]["read"])
        clock[0] += seconds
        return httpx.Response(400, json={"error": {"message": texts.pop(0)}})

    seen, clock, texts = [], [0], [BARE, "Corrupted thought signature.", 'Unknown name "id"']
    client = GuardedClient(api_key="k", http_options={**mock_options(refuse), "timeout": 10_000})
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    with pytest.raises(errors.ClientError, match="invalid argument"):
        send(client, history("tool-role"))
    assert seen == timeouts


def test_a_mended_request_leaves_no_more_for_the_collector_than_a_served_one(gemini):
    def kept(contents):
        gemini.script("Served.")
        gc.collect()
        gc.disable()
        tracemalloc.start(25)
        try:
            send(client, contents)
            not_the_fakes = tracemalloc.Filter(False, "*/_server.py", all_frames=True)
            traces = tracemalloc.take_snapshot().filter_traces([not_the_fakes]).traces
            return sum(trace.size for trace in traces)
        finally:
            tracemalloc.stop()
            gc.enable()

    client, large = (
        gemini.guarded(),
        user({"inline_data": {"mime_type": "a/b", "data": b"x" * 3_000_000}}),
    )
    kept([GO])
    # On an older SDK, httpx itself leaves the bytes of each request, and a mend makes two.
    served = sum(kept([large, GO]) for _ in range(2 if IS_OLD_SDK else 1))
    assert kept([large, *history("tool-role")]) < served + 1_000_000


@sync
async def test_on_live_a_result_gets_its_calls_name_and_a_stray_one_is_logged(gemini, logs):
    gemini.script(Call("a"), "Done.", "Done.")
    async with gemini.guarded().aio.live.connect(model="m", config=TOOLS) as session:
        await session.send_realtime_input(text="go")
        (made,) = (await anext(session.receive())).tool_call.function_calls
        for fields in ({"id": made.id}, {"id": "earlier", "name": "b"}):
            await session.send_tool_response(function_responses={**fields, "response": {}})
            assert [message async for message in session.receive()]
    sent = each([request.body for request in gemini.requests], "toolResponse", "functionResponses")
    assert [result["name"] for result in sent] == ["a", "b"]
    assert [event["tool"] for event in events(logs, "stray_result")] == ["b"]


def test_a_request_that_is_accepted_goes_out_once_as_it_is_whatever_was_refused_before(gemini):
    client, harmless = gemini.guarded(), [GO, model("Hello.", ""), user("again")]
    gemini.script(*["Served."] * 6)
    send(client, [*harmless, model(call("a", None)), user(result("a"))])
    send(client, history("refused-signature"))
    for contents in (harmless, [GO, A, user(result("a"))]):
        gemini.requests.clear()
        send(client, contents), send(gemini.client(), contents)
        ours, plain = (json.dumps(request.body) for request in gemini.requests)
        assert ours == plain


@pytest.mark.parametrize("vertexai", [False, True])
def test_whatever_a_client_has_been_through_it_first_sends_what_a_new_one_would(gemini, vertexai):
    def first_request(client, contents):
        gemini.requests.clear()
        gemini.script("Served.")
        send(client, contents, SEARCH)
        return gemini.requests[0]

    used = gemini.guarded(vertexai=vertexai)
    gemini.script(Failure(400, BARE), Collapse(), Collapse("unexpected"), "Served.")
    send(used, [GO, model("Hi."), model(""), GO])  # a 400 by chance, and two lost turns
    histories = [history(fault, vertexai) for fault, on in ROWS if on == vertexai]
    for contents in [*histories, *histories, [GO, A, user(result("a"))]]:
        assert first_request(used, contents) == first_request(
            gemini.guarded(vertexai=vertexai), contents
        )


def test_a_history_that_goes_on_from_a_cache_may_begin_with_a_call():
    with FakeGemini() as gemini:
        gemini.script(Failure(400, BARE), "Served.")
        contents = [A, user(result("a"), role="tool")]
        send(gemini.guarded(), contents, {"cached_content": "cachedContents/1"})
    assert [each["role"] for each in gemini.requests[-1].body["contents"]] == ["model", "user"]


@pytest.mark.parametrize("split", [False, True])
def test_a_files_uri_goes_after_all_the_results_and_no_reference_dangles(gemini, split):
    file = {"file_data": {"file_uri": "gs://a/b", "mime_type": "image/png", "display_name": "p"}}
    results = [result("a", {"image": {"$ref": "p"}}, parts=[file]), result("b")]
    contents = [
        GO,
        model(call("a", "c2ln"), call("b", None)),
        *(map(user, results) if split else [user(*results)]),
    ]
    gemini.script("Served.")
    send(gemini.guarded(), "", {"http_options": {"extra_body": {"contents": contents}}})
    *_, answered, own = gemini.requests[-1].body["contents"]
    assert (len(gemini.requests), len(answered["parts"]), own["parts"]) == (1 + split, 2, [file])


@pytest.mark.parametrize("signature", [None, FOREIGN[False]])
def test_twenty_turns_that_store_no_good_signature_are_logged_once(gemini, logs, signature):
    client, stored = gemini.guarded(), []
    for number in range(20):
        gemini.script(Call("a"), "Done.")
        stored.append(user(f"Turn {number}"))
        (made,) = send(client, stored).function_calls
        stored += [model(call("a", signature, made.id)), user(result("a", id=made.id))]
        stored.append(model(send(client, stored).text))
    assert len(gemini.requests) == (60 if signature is None else 79)
    (event,) = events(logs, "mended")
    assert event["place"] == "contents[1]" and "makes answers worse" in event["help"]


WITHOUT_ID = [GO, A, user(result("a", id=None))]


def test_silence_after_a_result_without_its_id_is_retried_with_it(gemini, logs):
    assert send(gemini.client(), WITHOUT_ID).text is None
    gemini.script("Served.")
    assert send(gemini.guarded(), WITHOUT_ID).text == "Served."
    (event,) = events(logs, "mended")
    assert event["help"].startswith('contents[2] has a result for "a" without that call\'s id')
    assert len(gemini.requests) == 3


def test_a_turn_that_stays_empty_names_the_result_first(gemini, logs):
    send(gemini.guarded(retry_malformed=0), WITHOUT_ID)
    (event,) = events(logs, "malformed_call")
    assert event["help"].startswith("contents[2] has a result")


def test_a_call_that_repeats_names_the_result_whose_call_was_dropped(logs):
    with FakeGemini() as gemini:
        gemini.script(Call("a"))
        send(gemini.guarded(), [GO, user(result("a"))])
    (event,) = events(logs, "repeated_call")
    assert event["help"].startswith('contents[1] has a result for "a" that follows no call')


@pytest.mark.usefixtures("project")
def test_the_report_counts_what_was_saved_and_what_would_have_been(gemini, tmp_path):
    for options in ({"observe": True}, {}):
        client = gemini.guarded(record="turns.jsonl", **options)
        gemini.script("Served.", "Served.")
        for contents in (history("tool-role"), history("tool-role"), [GO, A]):
            try:
                send(client, contents)
            except errors.ClientError:
                continue
    lines = [each for each in recorded(tmp_path / "turns.jsonl") if each["type"] != "turn"]
    assert [each["type"] for each in lines] == [*["rejection"] * 3, "mend", "mend", "rejection"]
    text = run("report", "turns.jsonl").stdout
    assert (
        "with observe: 0 saved by a mend, 3 failed, of which the guard would have mended 2" in text
    )
    assert "with guard: 2 saved by a mend, 1 failed (tool-role 2, ends-with-model 1)." in text
    groups = json.loads(run("report", "turns.jsonl", "--format", "json").stdout)["groups"]
    assert [(each["first_attempts"], each["still_lost"]) for each in groups] == [(3, 3), (3, 1)]


def test_a_mend_of_0_5_0_that_followed_no_refusal_is_not_counted(gemini, tmp_path):
    gemini.script("Served.")
    send(gemini.guarded(record=(file := tmp_path / "turns.jsonl")), history("tool-role"))
    line = file.read_text().splitlines(keepends=True)[0]
    file.write_text(
        file.read_text() + line.replace('"was_refused": true', '"was_refused": false') * 100
    )
    assert "with guard: 1 saved by a mend" in run("report", str(file)).stdout
