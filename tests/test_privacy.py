"""Nothing that a user or a model has said reaches a log event, the record or the report."""

import asyncio
import contextlib
import re
import tempfile
from pathlib import Path

import pytest
import structlog
from hypothesis import given, settings
from hypothesis import strategies as st

from safetools import Toolbox
from safetools._base import log
from safetools._base.lru import Lru
from safetools.testing import Call, Failure, FakeGemini

from support import chunk, config, obj, run, tool

WORDS = ("qx7secret", "4111 1111")
# No name has a space, a quote or an `@`. Each form has a part that a name could have.
MARKERS = st.sampled_from(
    ["qx7secret@example.com", "4111 1111", "qx7secret 4111 1111", "send(to='qx7secret')"]
).flatmap(lambda marker: st.sampled_from([marker, f"to {marker}", f"default_api.{marker}"]))
SEND = tool(obj("from", {"more": obj("to"), "map": {"additionalProperties": obj("in")}}), "send")
FUNCTION = {"type": "function", "name": "send", "parameters": SEND["parameters_json_schema"]}


@pytest.fixture(scope="module")
def server():
    with FakeGemini(trigger=()) as gemini:
        yield gemini


def answers(marker):
    arguments = [
        {"from_": marker},
        {marker: marker},
        {"more": {marker: marker}},
        {"map": {marker: {"in": marker, "in_": marker}}},
        {"from": marker, "from_": marker},
        {"from_": {marker: 1}},
    ]
    calls = [Call(name, args) for name in ("send", marker) for args in arguments]
    malformed = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": f"send(a='{marker}')"}
    others = [marker, f"default_api.send(a='{marker}')", chunk(marker, **malformed), ""]
    return st.lists(
        st.sampled_from([*calls, *others, Failure(400, marker)]), min_size=3, max_size=3
    )


def history(marker):
    result = {"function_response": {"name": marker, "response": {marker: marker, "$ref": marker}}}
    return st.sampled_from(
        [
            marker,
            [{"role": "tool", "parts": [result, {"text": marker}]}],
            [
                {"role": "model", "parts": [{"function_call": {"name": marker, "id": marker}}]},
                {"role": "user", "parts": [result]},
            ],
        ]
    )


async def converse(client, way, marker, contents):
    request = {"model": "gemini-3.8-flash", "contents": contents, "config": config(SEND)}
    if way == "whole":
        return client.models.generate_content(**request).function_calls
    if way == "stream":
        chunks = client.models.generate_content_stream(**request)
        return [call for each in chunks for call in each.function_calls or ()]
    if way == "batch":
        job = client.batches.create(model=request.pop("model"), src=[request])
        return client.batches.get(name=job.name).dest.inlined_responses[0].response.function_calls
    if way == "interaction":
        list(client.interactions.create(model="m", input=marker, tools=[FUNCTION], stream=True))
        return None
    async with client.aio.live.connect(model="m", config=config(SEND)) as session:
        await session.send_realtime_input(text=marker)
        message = await asyncio.wait_for(anext(session.receive()), 5)
        return message.tool_call and message.tool_call.function_calls


@settings(max_examples=120)
@given(
    data=st.data(),
    marker=MARKERS,
    way=st.sampled_from(["whole", "stream", "batch", "interaction", "live"]),
    options=st.sampled_from(
        [{}, {"on_malformed": "log"}, {"on_malformed": "raise"}, {"observe": True}]
    ),
)
def test_a_marker_in_all_that_is_said_is_in_nothing_that_is_kept(
    server, data, marker, way, options
):
    server._model.script.clear()
    server.script(*data.draw(answers(marker)))
    contents, log._logged = data.draw(history(marker)), Lru(100_000)
    toolbox = Toolbox(SEND, auto_rename=True)
    toolbox.fallback(lambda tool, args: {}[str(args)])
    options = options if "observe" in options else {**options, "toolbox": toolbox}
    with tempfile.TemporaryDirectory() as folder, structlog.testing.capture_logs() as logs:
        file = Path(folder, "turns.jsonl")
        with server.guarded(record=file, **options) as client, contextlib.suppress(Exception):
            toolbox.respond(asyncio.run(converse(client, way, marker, contents)), on_error=str)
        report = [run("report", str(file), "--format", each).output for each in ("text", "json")]
        kept = str([logs, file.read_text(), report])
    structlog.reset_defaults()
    assert server.requests and re.findall(f".{{0,200}}(?:{'|'.join(WORDS)})", kept) == []


def test_as_much_of_a_made_up_name_is_shown_as_could_be_a_name(gemini, logs):
    gemini.script(Call("send(to='bo@example.com')"), Call("send", {"to 12 34": 1}), Call("sned"))
    gemini.guarded().models.generate_content(
        model="m", contents="go", config=config(tool(obj("to"), "send"))
    )
    shown = [each.get("key", each["tool"]) for each in logs if "kind" not in each]
    assert shown == ["send*", "to*", "sned"]
