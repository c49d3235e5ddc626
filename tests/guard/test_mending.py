"""A request that Gemini refuses is mended and sent again, where that loses nothing."""

import copy
import json
from contextlib import nullcontext

import pytest
from google.genai import errors, types
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from safetools import install
from safetools._base.fields import each, get
from safetools._guard.refused.draft import RequestDraft
from safetools._guard.refused.faults import examine
from safetools.testing import Call, Collapse, Failure, FakeGemini, _histories

from support import config, events, obj, recorded, run, sync, tool

MODEL = "gemini-3.8-flash"
TOOLS = config(tool(obj("city"), "a"), tool(name="b"))
IMAGE = {"inline_data": {"mime_type": "image/png", "data": b"png"}}


def user(*parts, role="user"):
    return {"role": role, "parts": [{"text": p} if isinstance(p, str) else p for p in parts]}


def model(*parts):
    return user(*parts, role="model")


def call(name, signature=b"own", id=None):
    return {"function_call": {"name": name, "id": id or f"{name}1"}, "thought_signature": signature}


def result(name, response=None, /, **fields):
    named = {"name": name, "id": f"{name}1", "response": response or {"output": "ok"}}
    return {"function_response": named | fields}


GO, A, AB = user("go"), model(call("a")), model(call("a"), call("b", None))
FOREIGN = {False: b"vertex-signed!!", True: b"signature"}  # by whether the request is to Vertex
SEARCH = {"tools": [{"google_search": {}}, *TOOLS["tools"]]}
REF = {"schema": [{"$ref": "#/é"}]}


def history(fault, vertexai=False):
    return {
        "unsigned-call": [GO, model(call("a", None)), user(result("a"))],
        "refused-signature": [GO, model(call("a", FOREIGN[vertexai])), user(result("a"))],
        "tool-role": [GO, A, user(result("a"), role="tool")],
        "unpaired-result": [GO, AB, user(result("b", name=""), result("a", name=""))],
        "empty-content": [GO, model(), user("again")],
        "empty-content text": [GO, model(""), user("", "again")],
        "opening-call": [A, user(result("a"))],
        "split-turn": [GO, model("Let me see."), A, user(result("a"))],
        "split-turn results": [GO, AB, user(result("a")), user(result("b"))],
        "part-after-result": [GO, A, user(result("a"), "Be brief.")],
        "part-after-result media": [GO, AB, user(result("a"), IMAGE, result("b"))],
        "ref-in-result": [GO, A, user(result("a", REF))],
        "builtins-beside-functions": [GO],
        "all": [
            model("Let me see."),
            model(call("a", FOREIGN[vertexai])),
            user(result("a", REF, name=""), role="tool"),
            model(),
            model(call("b", None), call("a", None, "a2")),
            user(result("b")),
            user(result("a", id="a2"), IMAGE, role="function"),
        ],
    }[fault]


ON_BOTH = [
    *("unsigned-call", "refused-signature", "tool-role", "unpaired-result", "empty-content"),
    *("opening-call", "split-turn", "split-turn results", "ref-in-result", "all"),
]
ROWS = [
    *((fault, vertexai) for fault in ON_BOTH for vertexai in (False, True)),
    *((f, True) for f in ("empty-content text", "part-after-result", "part-after-result media")),
    ("builtins-beside-functions", False),
]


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
        assert counts == [("Served.", 4 - vertexai if fault == "all" else 2), ("Served.", 1)]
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
    opening, first, answer, second, answers = gemini.requests[-1].body["contents"]
    assert [each["role"] for each in (opening, answer, answers)] == ["user"] * 3
    assert first["parts"][0] == {"text": "Let me see."}
    signatures = [get(part, "thoughtSignature") for part in (first["parts"][1], *second["parts"])]
    assert signatures == [*["skip_thought_signature_validator"] * 2, None]
    (with_ref,), (_, with_image) = (each(c, "parts", "functionResponse") for c in (answer, answers))
    assert (with_ref["name"], json.loads(with_ref["response"]["output"])) == ("a", REF)
    assert len(with_image["parts"]) == 1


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
        ([GO, AB, user(result("a"))], "contents[1] has 2 calls, and is followed by 1 response"),
        ([GO, A, user("again")], "contents[1] has 1 call"),
        ([GO, user(result("a"))], 'contents[1] has a response for "a" that follows no call'),
        ([GO, model("Hello.")], "contents[1] is the model's, and ends the history"),
        ([GO, model("Hello."), user()], "contents[2] is the last message, and is empty"),
        (
            [GO, model(call("a"), call("a", None)), user(result("a"), result("a"))],
            "contents[1] has a call with the id of one in contents[1]",
        ),
        (
            [GO, AB, user(*[result("a", name="", id=None)] * 2)],
            "contents[2] has a result without its call's name or id",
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
def test_if_the_mended_request_is_refused_too_the_caller_gets_the_first_error(gemini, stream):
    gemini.script(Failure(400, "something else"))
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


@pytest.mark.parametrize(
    "words",
    ["API key not valid.", "function_declarations[0] is wrong", "The input token count exceeds it"],
)
def test_a_400_about_something_else_is_not_answered_with_a_mend(words):
    with FakeGemini() as gemini, pytest.raises(errors.ClientError):
        gemini.script(Failure(400, words))
        send(gemini.guarded(), history("tool-role"))
    assert len(gemini.requests) == 1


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


def test_one_model_is_not_mended_for_anothers_refusal(gemini):
    client = gemini.guarded()
    gemini.script("Served.", "Served.")
    send(client, contents := history("tool-role"))
    client.models.generate_content(model="gemini-2.5-flash", contents=contents, config=TOOLS)
    assert gemini.requests[-1].body["contents"][2]["role"] == "tool"


@pytest.mark.parametrize(("as_written", "next_role"), [("Served.", "tool"), (Failure(400), "user")])
def test_after_a_remembered_mend_is_refused_the_request_is_tried_as_written(as_written, next_role):
    with FakeGemini() as gemini:
        client = gemini.guarded()
        gemini.script(Failure(400), "Served.", Failure(400), as_written, "Served.")
        send(client, history("tool-role"))
        with nullcontext() if as_written == "Served." else pytest.raises(errors.ClientError):
            send(client, history("tool-role"))
        send(client, history("tool-role"))
    roles = [request.body["contents"][2]["role"] for request in gemini.requests]
    assert roles == ["tool", "user", "user", "tool", next_role]


def test_only_what_was_refused_is_mended_at_once(gemini):
    client = gemini.guarded()
    gemini.script("Served.", "Served.")
    send(client, history("empty-content"))
    send(client, [GO, model(), GO, A, user(result("a"), "Be brief.")])
    assert len(gemini.requests[-1].body["contents"][-1]["parts"]) == 2


def test_many_chats_with_a_sliding_window_each_pay_for_one_refusal():
    def steps(*names):
        rounds = ([GO, model(call("a", n.encode(), n)), user(result("a", id=n))] for n in names)
        return [content for each in rounds for content in each]

    with FakeGemini() as gemini:
        client = gemini.guarded()
        for chat in range(20):
            gemini.script(Failure(400, "Corrupted thought signature."), "Served.")
            send(client, steps(f"first{chat}", f"second{chat}"))
        for chat in range(20):
            send(client, steps(f"second{chat}", "own"))
            parts = each(gemini.requests[-1].body, "contents", "parts")
            signatures = [s for part in parts if (s := get(part, "thoughtSignature"))]
            assert signatures == ["skip_thought_signature_validator", "b3du"]
    assert len(gemini.requests) == 60


def test_a_history_that_goes_on_from_a_cache_may_begin_with_a_call():
    with FakeGemini() as gemini:
        gemini.script(Failure(400), "Served.")
        contents = [A, user(result("a"), role="tool")]
        send(gemini.guarded(), contents, {"cached_content": "cachedContents/1"})
    assert [each["role"] for each in gemini.requests[-1].body["contents"]] == ["model", "user"]


def test_media_after_a_text_stays_with_that_text(gemini):
    gemini.script("Served.")
    send(gemini.guarded(vertexai=True), [GO, A, user(result("a"), "My photo:", IMAGE)])
    *_, answer, own = gemini.requests[-1].body["contents"]
    assert not each(answer, "parts", "functionResponse", "parts") and len(own["parts"]) == 2


def test_an_assistants_call_is_named_and_never_joined_to_the_users_text():
    contents = [GO, user(call("a"), role="assistant"), user(result("a"))]
    with FakeGemini() as gemini, pytest.raises(errors.ClientError) as caught:
        gemini.script(Failure(400))
        send(gemini.guarded(), contents)
    (note,) = caught.value.__notes__
    assert 'contents[1] has the role "assistant"' in note and len(gemini.requests) == 1


@pytest.mark.parametrize("signature", [None, FOREIGN[False]])
def test_twenty_turns_that_store_no_good_signature_pay_for_one_refusal(gemini, logs, signature):
    client, stored = gemini.guarded(), []
    for number in range(20):
        gemini.script(Call("a"), "Done.")
        stored.append(user(f"Turn {number}"))
        (made,) = send(client, stored).function_calls
        stored += [model(call("a", signature, made.id)), user(result("a", id=made.id))]
        stored.append(model(send(client, stored).text))
    assert len(gemini.requests) == 41
    (event,) = events(logs, "mended")
    assert event["place"] == "contents[1]" and "costs quality" in event["help"]


WITHOUT_ID = [GO, A, user(result("a", id=None))]


def test_silence_after_a_result_without_its_id_is_retried_with_it(gemini, logs):
    assert send(gemini.client(), WITHOUT_ID).text is None
    gemini.script("Served.")
    assert send(gemini.guarded(), WITHOUT_ID).text == "Served."
    (event,) = events(logs, "mended")
    assert event["help"].startswith('contents[2] has a result for "a" with no id')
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
    assert event["help"].startswith('contents[1] has a response for "a" that follows no call')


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
    assert "with guard: 2 saved by a mend, 1 failed (tool-role 2, unanswered-call 1)." in text
    groups = json.loads(run("report", "turns.jsonl", "--format", "json").stdout)["groups"]
    assert [(each["first_attempts"], each["still_lost"]) for each in groups] == [(3, 3), (3, 1)]


# Recorded histories, damaged


def _spread(contents, role):
    """Each part of the contents with calls, or with results, in a content of its own."""
    key = "functionCall" if role == "model" else "functionResponse"
    return [
        new
        for old in contents
        for new in (
            [old | {"parts": [p]} for p in old["parts"]] if each(old, "parts", key) else [old]
        )
    ]


def _in_results(change):
    def damage(contents):
        for content in contents:
            if results := each(content, "parts", "functionResponse"):
                change(content, results)
        return contents

    return damage


def _without_signatures(contents):
    for part in each(contents, "parts"):
        part.pop("thoughtSignature", None), part.pop("thought_signature", None)
    return contents


def _with_text_before_calls(contents):
    before = {"role": "model", "parts": [{"text": "Let me see."}]}
    return [
        new for c in contents for new in [before] * bool(each(c, "parts", "functionCall")) + [c]
    ]


DAMAGES = [
    _without_signatures,
    _in_results(lambda content, results: content.update(role="tool")),
    _in_results(lambda content, results: results[0].update(name="")),
    _in_results(lambda content, results: results[-1].pop("id", None)),
    _in_results(lambda content, results: results[0].update(response={"a": [{"$ref": "#/b"}]})),
    _in_results(lambda content, results: content["parts"].append({"text": "Be brief."})),
    lambda contents: contents[1:],
    _with_text_before_calls,
    lambda contents: _spread(contents, "user"),
    lambda contents: [*contents[:-1], {"role": "model", "parts": []}, contents[-1]],
]


def substance(contents):
    """Each text, call and result, in order, apart from where it stands."""

    def value(response):
        text = response.get("output") if len(response) == 1 else None
        return json.loads(text) if isinstance(text, str) and text.startswith('{"a"') else response

    texts = [part["text"] for part in each(contents, "parts") if part.get("text")]
    results = [value(each_["response"]) for each_ in each(contents, "parts", "functionResponse")]
    return texts, each(contents, "parts", "functionCall"), results


@pytest.fixture(scope="module")
def recordings(shared):
    exchanges = json.loads((shared / "corpus/recorded-exchanges.json").read_bytes())
    return [
        e["request"] for e in exchanges if each(e["request"], "contents", "parts", "functionCall")
    ]


@settings(max_examples=500)
@given(data=st.data(), chosen=st.sets(st.integers(0, len(DAMAGES) - 1)), is_vertex=st.booleans())
def test_a_damaged_recording_is_mended_whole_and_for_good(recordings, data, chosen, is_vertex):
    contents = copy.deepcopy(data.draw(st.sampled_from(recordings))["contents"])
    for index in sorted(chosen):
        contents = DAMAGES[index](contents)
    damaged = {"contents": contents}
    before = copy.deepcopy(damaged)
    found = examine(draft := RequestDraft(damaged, MODEL))
    # Of parallel calls to one tool, more than one fits a result without its id.
    assume(not (3 in chosen and any(f.fault.name == "unidentified-result" for f in found)))
    mended = draft.body()
    assert damaged == before and all(each_.fault.mend for each_ in found)
    assert list(_histories.refusals(mended, MODEL, is_vertex=is_vertex)) == []
    assert not _histories.is_met_with_silence(mended, MODEL)
    texts, *rest = substance(mended["contents"])
    assert ([text for text in texts if "left out" not in text], *rest) == substance(contents)
    assert examine(again := RequestDraft(mended, MODEL)) == [] and again.body() == mended
