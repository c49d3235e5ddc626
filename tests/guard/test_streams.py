import asyncio
import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safetools import GuardedClient, TranslationError
from safetools._check.rename import json_path

from support import LOG, config, httpx, mock_options, needs_interactions, obj, sse, sync, tool

FUNCTIONS = [
    {"type": "function", "name": "send", "parameters": obj("from")},
    {"type": "function", "name": "plain", "parameters": obj("to")},
]


class Source(httpx.SyncByteStream, httpx.AsyncByteStream):
    """A response body that knows how far it has been read, and whether it was closed."""

    def __init__(self, *chunks, hangs=False):
        self.chunks, self.hangs, self.read, self.closed = chunks, hangs, 0, False

    def __iter__(self):
        for chunk in self.chunks:
            self.read += 1
            yield chunk

    async def __aiter__(self):
        for chunk in self:
            yield chunk
        if self.hangs:
            await asyncio.Event().wait()

    def close(self):
        self.closed = True

    async def aclose(self):
        self.closed = True

    def client(self, headers=(), **policy):
        headers = {"content-type": "text/event-stream", **dict(headers)}
        options = mock_options(lambda request: httpx.Response(200, headers=headers, stream=self))
        return GuardedClient(api_key="k", http_options=options, auto_rename=True, **LOG, **policy)


def start(index, name):
    step = {"type": "function_call", "id": "c", "name": name, "arguments": {}}
    return {"event_type": "step.start", "index": index, "step": step}


def piece(index, text):
    return {
        "event_type": "step.delta",
        "index": index,
        "delta": {"type": "arguments_delta", "arguments": text},
    }


def stop(index):
    return {"event_type": "step.stop", "index": index}


TEXT = {"event_type": "step.delta", "index": 9, "delta": {"type": "text", "text": "from_"}}


def interact(api):
    return api.interactions.create(model="m", input="go", tools=FUNCTIONS, stream=True)


def arguments(events, index=0):
    return "".join(
        e.delta.arguments for e in events if e.event_type == "step.delta" and e.index == index
    )


@settings(max_examples=40)
@given(st.integers(0, 20), st.integers(1, 90), st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_text_and_bytes_may_be_split_anywhere(cut, size, newline):
    text = '{"from_": "é from_"}'
    body = sse(start(0, "send"), piece(0, text[:cut]), piece(0, text[cut:]), stop(0))
    body = body.replace(b"\\u00e9", "é".encode()).replace(b"\n", newline)
    client = Source(*(body[at : at + size] for at in range(0, len(body), size))).client()
    assert json.loads(arguments(interact(client))) == {"from": "é from_"}


def test_only_the_arguments_of_a_renamed_tool_are_held():
    events = [
        start(0, "send"),
        piece(0, '{"fro'),
        TEXT,
        start(1, "plain"),
        piece(1, '{"t'),
        piece(0, 'm_": 1}'),
        stop(0),
    ]
    source = Source(*map(sse, events))
    client = source.client()
    arrivals = [(event.index, source.read) for event in interact(client)]
    assert arrivals == [(0, 1), (9, 3), (1, 4), (1, 5), (0, 7), (0, 7)]


def test_a_compressed_stream():
    body = gzip.compress(sse(start(0, "send"), piece(0, '{"from_": 1}'), stop(0)))
    client = Source(body).client({"content-encoding": "gzip"})
    assert arguments(interact(client)) == '{"from": 1}'


@pytest.mark.parametrize("ending", [b"", b"data: [DONE]\n\n"])
def test_a_stream_that_ends_without_a_stop_still_delivers(ending):
    client = Source(sse(start(0, "send"), piece(0, '{"from_": 1}')), ending).client()
    assert arguments(interact(client)) == '{"from": 1}'


def test_arguments_that_are_cut_off_raise_and_are_kept():
    client = Source(sse(start(0, "send"), piece(0, '{"from_": "a'))).client()
    with pytest.raises(TranslationError, match="not whole JSON") as caught:
        list(interact(client))
    assert caught.value.response == [piece(0, '{"from_": "a')]


def test_a_stream_that_is_resumed_inside_a_call(gemini):
    client = gemini.guarded(auto_rename=True)
    with client.interactions.create(
        model="m", input="go", tools=FUNCTIONS[:1], stream=True
    ) as stream:
        created, started = next(stream), next(stream)
    resume = {"id": created.interaction.id, "stream": True, "last_event_id": started.event_id}
    assert arguments(client.interactions.get(**resume)) == '{"from": "example"}'
    other = gemini.guarded(auto_rename=True)
    with pytest.raises(TranslationError):
        list(other.interactions.get(**resume))


def test_with_nothing_renamed_a_stream_can_be_resumed_anywhere(gemini):
    client = gemini.guarded(auto_rename=True)
    created = client.interactions.create(model="m", input="go", tools=FUNCTIONS[1:])
    resume = {"id": created.id, "stream": True, "last_event_id": "3"}
    assert list(client.interactions.get(**resume)) == list(
        gemini.guarded().interactions.get(**resume)
    )


def test_closing_an_interaction_stream_releases_the_connection():
    source = Source(sse(TEXT), sse(TEXT))
    client = source.client()
    with interact(client) as stream:
        next(stream)
    assert (source.read, source.closed) == (1, True)


def chunk(**part):
    return {"candidates": [{"content": {"role": "model", "parts": [part]}}]}


def generate(api, schema=None):
    return api.models.generate_content_stream(
        model="m", contents="go", config=config(tool(schema or obj("from")))
    )


def test_generated_chunks_are_never_held():
    source = Source(*[sse(chunk(text="a")), sse(chunk(functionCall={"name": "t", "args": {}}))] * 2)
    client = source.client()
    assert [source.read for _ in generate(client)] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("begin", "first"),
    [pytest.param(interact, TEXT, marks=needs_interactions), (generate, chunk(text="a"))],
)
@sync
async def test_cancelling_releases_the_connection(begin, first):
    source = Source(sse(first), hangs=True)
    client, arrived = source.client(), asyncio.Event()

    async def consume():
        async for _ in await begin(client.aio):
            arrived.set()

    task = asyncio.create_task(consume())
    await arrived.wait()
    task.cancel()
    await asyncio.wait([task])
    assert source.closed


def partial(*paths):
    pieces = (
        chunk(functionCall={"partialArgs": [{"jsonPath": p}], "willContinue": True}) for p in paths
    )
    return Source(sse(chunk(functionCall={"name": "t", "willContinue": True}), *pieces)).client(
        vertexai=True
    )


def test_streamed_paths_follow_the_schema():
    schema = obj({"in": {"items": obj("it's")}, "map": {"type": "object"}})
    client = partial("$.in_[2].it_s_", "$['in_'][0]", '$["map"].in_')
    _, *calls = (each.function_calls[0] for each in generate(client, schema))
    assert [call.partial_args[0].json_path for call in calls] == [
        "$.in[2]['it\\'s']",
        "$.in[0]",
        '$["map"].in_',
    ]


@pytest.mark.parametrize("paths", [("$.from_", "$.from"), ("$..from_",), ("from_",)])
def test_a_streamed_path_is_never_guessed(paths):
    client = partial(*paths)
    with pytest.raises(TranslationError):
        list(generate(client))


@given(st.lists(st.text() | st.integers(0, 99)))
def test_any_path_reads_back_as_it_was_written(steps):
    assert json_path.parse(json_path.write(steps)) == steps


@pytest.mark.parametrize("cut", [6, 14])
def test_text_that_was_held_when_the_connection_dropped_is_not_lost(cut):
    text = '{"from_": "a"}'
    created = {
        "event_type": "interaction.created",
        "interaction": {"id": "i", "status": "in_progress"},
    }
    status = {
        "event_type": "interaction.status_update",
        "interaction_id": "i",
        "status": "in_progress",
    }
    whole = [created, start(0, "send"), piece(0, text[:cut]), status, piece(0, text[cut:]), stop(0)]
    whole = [event | {"event_id": str(number)} for number, event in enumerate(whole)]

    def handle(request):
        seen = int(request.url.params.get("last_event_id", -1))
        body = Source(*map(sse, whole[seen + 1 :]))
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, stream=body)

    client = GuardedClient(api_key="k", http_options=mock_options(handle), auto_rename=True, **LOG)
    with interact(client) as stream:
        last = [next(stream) for _ in range(3)][-1]
    for _ in range(2):
        resumed = client.interactions.get("i", stream=True, last_event_id=last.event_id)
        assert arguments(resumed) == '{"from": "a"}'
