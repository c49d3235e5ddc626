import pytest

from safetools import MalformedCallError
from safetools.testing import Call, Collapse

from support import LOG, ask, chunk, config, events, obj, sync, tool

COLLAPSED = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "f(card='4111')"}


def collapses(logs):
    return events(logs, "malformed_call")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "content", [{}, {"content": {}}, {"content": {"parts": [{"text": "4111"}]}}]
)
def test_one_event_without_user_data_and_no_retry(gemini, logs, stream, content):
    answer = {"candidates": [{"finishReason": "STOP"}, COLLAPSED | content]}
    gemini.script([answer, answer])
    models = gemini.guarded(**LOG).models
    arguments = {"model": "gemini-x", "contents": "go", "config": config(tool(obj("a")))}
    response = (
        list(models.generate_content_stream(**arguments))[-1]
        if stream
        else models.generate_content(**arguments)
    )
    assert response.candidates[1].finish_reason == "MALFORMED_FUNCTION_CALL"
    (event,) = collapses(logs)
    assert (event["model"], event["suspects"], event["log_level"]) == ("gemini-x", [], "warning")
    assert all(words in event["help"] for words in ("long string", "output budget", "bisect"))
    assert "4111" not in str(logs)
    assert len(gemini.requests) == 1


def test_raising_names_the_suspects_and_holds_the_response(gemini):
    client = gemini.guarded(
        retry_malformed=0,
        on_malformed="raise",
        allow={"in"},
        ignore={"reserved-word"},
        auto_rename=True,
    )
    gemini.script({"candidates": [COLLAPSED]})
    with pytest.raises(MalformedCallError) as caught:
        ask(client, tool(obj("id", "from", {"jar": obj("in", title="Jar")})))
    error = caught.value
    assert [(f.rule, f.path) for f in error.suspects] == [
        ("keyword", "jar.in"),
        ("title-annotation", "jar"),
        ("reserved-word", "id"),
    ]
    assert (error.model, error.response) == ("m", {"candidates": [COLLAPSED]})
    assert error.__notes__[0] == "suspect: t: jar.in [keyword]"
    assert "4111" not in str([error, error.__notes__])


def test_the_words_alone_are_no_collapse(gemini):
    gemini.script("MALFORMED_FUNCTION_CALL")
    assert ask(gemini.guarded(on_malformed="raise")).text


def test_a_batch_logs_and_keeps_its_other_answers(gemini, logs):
    client = gemini.guarded(on_malformed="raise", allow={"in"})
    job = client.batches.create(
        model="m", src=[{"contents": "go", "config": config(tool(obj(n)))} for n in ("in", "a")]
    )
    assert client.batches.get(name=job.name).dest.inlined_responses[1].response.function_calls
    assert [event["suspects"] for event in collapses(logs)] == [["t: in [keyword]"]]


@sync
async def test_live(gemini):
    client = gemini.guarded(on_malformed="raise", allow={"in"})
    async with client.aio.live.connect(model="m", config=config(tool(obj("in")))) as session:
        await session.send_realtime_input(text="go")
        with pytest.raises(MalformedCallError, match=r"t: in \[keyword\]"):
            [message async for message in session.receive()]


WATER = tool(obj("plant", "from"), "water-it")
CODE = "print(default_api.water_it(plant='4111'))"
LEAKS = [
    "call:default_api:water-it{plant:4111}",
    "I will do that.\ncall:default_api:water-it{plant:41",
    "declaration:default_api:water-it",
    CODE,
    f"```tool_code\n{CODE}\n```",
    "Sure.\n```tool_code\nprint(water_it(plant='4111'",
    '```tool_call\n{"name": "water-it", "args": {}}\n```',
]


def kinds(gemini, answers, *declarations, stream=False, **settings):
    seen = []
    client = gemini.guarded(auto_rename=True, on_malformed=seen.append, retry_malformed=0)
    gemini.script(answers)
    request = {"model": "m", "contents": "go", "config": config(*declarations, **settings)}
    if stream:
        assert len(list(client.models.generate_content_stream(**request))) == len(answers)
    else:
        assert client.models.generate_content(**request).candidates
    return [error.kind for error in seen]


@pytest.mark.parametrize("text", LEAKS)
def test_a_call_as_text_is_noticed_whole_and_in_pieces(gemini, text):
    assert kinds(gemini, [chunk(text, finishReason="STOP")], WATER) == ["leaked"]
    pieces = [chunk(character) for character in text]
    for ending in ([], [chunk(finishReason="STOP")]):
        assert kinds(gemini, pieces + ending, WATER, stream=True) == ["leaked"]


@pytest.mark.parametrize(
    "parts",
    [
        ["I could use water-it (or default_api.water_it) for that: water_it(plant)."],
        ["```python\nwater_it(plant='fern')\n```"],
        ["```tool_code\nprint(google_search.search(query='water_it'))\n```"],
        ["print(default_api.water_it_all(plant='fern'))"],
        [{"text": CODE, "thought": True}, "Done."],
        [{"executableCode": {"code": "def water_it(): pass"}}],
        [CODE, {"functionCall": {"name": "water-it", "args": {}}}],
    ],
)
def test_what_only_looks_like_a_leak(gemini, parts):
    assert kinds(gemini, [chunk(*parts, finishReason="STOP")], WATER) == []


def test_a_model_that_may_not_call_has_lost_nothing(gemini):
    choice = {"function_calling_config": {"mode": "NONE"}}
    assert kinds(gemini, [chunk(CODE, finishReason="STOP")], WATER, tool_config=choice) == []


def test_a_malformed_response_counts_where_functions_were_offered_and_none_was_called(gemini):
    empty = {"candidates": [{"finishReason": "MALFORMED_RESPONSE"}]}
    called = chunk({"functionCall": {"name": "water-it"}}, finishReason="MALFORMED_RESPONSE")
    assert kinds(gemini, [empty], WATER) == ["malformed"]
    assert kinds(gemini, [empty]) == kinds(gemini, [called], WATER) == []


@sync
async def test_a_code_part_on_live_is_a_leak_unless_the_call_follows(gemini, logs):
    code = {"serverContent": {"modelTurn": {"parts": [{"executableCode": {"code": CODE}}]}}}
    call = {"toolCall": {"functionCalls": [{"name": "water-it", "args": {}}]}}
    end = {"serverContent": {"turnComplete": True}}
    client = gemini.guarded(auto_rename=True, retry_malformed=2)
    async with client.aio.live.connect(model="m", config=config(WATER)) as session:
        for frames, count in (([code, call, end], 0), ([code, end], 1), ([end], 1)):
            gemini.script(frames)
            await session.send_realtime_input(text="go")
            assert len([message async for message in session.receive()]) == len(frames)
            assert [(e["kind"], e["tool"]) for e in collapses(logs)] == [
                ("leaked", "water-it")
            ] * count
    assert "4111" not in str(logs)


@pytest.mark.parametrize("stream", [False, True])
def test_a_leak_in_an_interaction_is_reported_once(gemini, logs, stream):
    interactions = gemini.guarded(**LOG).interactions
    gemini.script(Collapse("leaked"))
    tools = [{"type": "function", "name": "t"}]
    created = interactions.create(model="m", input="go", tools=tools, stream=stream)
    interactions.get(list(created)[0].interaction.id if stream else created.id)  # noqa: RUF015
    assert [event["kind"] for event in collapses(logs)] == ["leaked"]


@pytest.mark.parametrize(
    ("message", "first"),
    [
        ("Malformed function call: print(default_api.t110(id='4111'))", "t110"),
        ("Malformed function call: t110(id='t3(4111", "t110"),
        ("Malformed function call: call:default_api:t110{id:4111}", "t110"),
        ("Malformed function call: call:default_api:t110", "t110"),
        ("Malformed function call: Function call is empty - no input to parse", None),
        ("Malformed function call: print(default_a", None),
        ("", None),
        (None, None),
    ],
)
def test_the_tool_that_the_finish_message_names_is_the_first_suspect(gemini, logs, message, first):
    gemini.script({"candidates": [COLLAPSED | {"finishMessage": message}]})
    ask(
        gemini.guarded(ignore={"reserved-word"}, **LOG),
        *(tool(obj("id"), f"t{n}") for n in range(113)),
    )
    (event,) = collapses(logs)
    assert (event["tool"], event["suspects"][0]) == (first, f"{first or 't0'}: id [reserved-word]")
    assert "4111" not in str(logs)


@pytest.mark.parametrize("policy", [{"auto_rename": True}, {"allow": {"from"}}])
@pytest.mark.parametrize(
    ("args", "paths"),
    [
        ({"from1_": "4111"}, ["from"]),
        ({"mail": [{"filter_1to": "4111"}]}, ["mail[].filter_to"]),
        ({"line1": 1, "frm": 2, "labels": {"from1": 1}}, ["from"]),
        ({"line1": 1, "labels": {"from1": 1}}, []),
    ],
)
def test_an_altered_key_is_logged_and_passed_on(gemini, logs, policy, args, paths):
    schema = obj("from", "line1", {"mail": {"items": obj("filter_to")}, "labels": {}})
    gemini.script(Call("t", args))
    assert ask(gemini.guarded(**policy, **LOG), tool(schema)).function_calls[0].args == args
    assert [event["path"] for event in events(logs, "altered_key")] == paths
    assert "4111" not in str(logs)


@pytest.mark.parametrize(
    ("answer", "named"),
    [
        (Call("SendCard"), "SendCard"),
        (chunk(finishReason="UNEXPECTED_TOOL_CALL"), None),
        (chunk({"functionCall": {"name": "x"}}, finishReason="UNEXPECTED_TOOL_CALL"), "x"),
    ],
)
def test_a_tool_that_was_not_offered_is_logged_once(gemini, logs, answer, named):
    gemini.script(answer)
    ask(gemini.guarded(**LOG), tool(name="send_card"))
    assert [event["tool"] for event in events(logs, "unknown_tool")] == [named]


def test_computer_use_is_no_unknown_tool(gemini, logs):
    gemini.script(Call("click_at"))
    ask(gemini.guarded(), tools=[{"computer_use": {}}, *config(tool())["tools"]])
    assert logs == []
