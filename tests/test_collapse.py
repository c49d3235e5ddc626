import pytest

from safetools import MalformedCallError

from support import ask, config, obj, sync, tool

COLLAPSED = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "f(card='4111')"}


@pytest.fixture
def gemini(either_way):
    return either_way


def collapses(logs):
    return [entry for entry in logs if entry["event"] == "safetools.malformed_call"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "content", [{}, {"content": {}}, {"content": {"parts": [{"text": "4111"}]}}]
)
def test_one_event_without_user_data_and_no_retry(gemini, logs, stream, content):
    answer = {"candidates": [{"finishReason": "STOP"}, COLLAPSED | content]}
    gemini.script([answer, answer])
    models = gemini.guarded().models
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
        on_malformed="raise", allow={"in"}, ignore={"reserved-word"}, auto_rename=True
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
    assert "t: jar.in [keyword]" in str(error)
    assert "4111" not in str(error)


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
