"""The SDK goes on with a stream in a new request when it has been given a continuation token."""

import json

import pytest

from safetools import MalformedCallError, TranslationError

from support import LOG, RAISE, chunk, config, needs_continuation, obj, sync, tool

TOKEN = {"continuationToken": "+/+/"}
STREAM = {"model": "m", "contents": "go", "config": config(tool(obj("in")))}


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (chunk(finishReason="MALFORMED_FUNCTION_CALL"), MalformedCallError),
        (chunk({"functionCall": {"name": "t", "args": {"in": 1, "in_": 2}}}), TranslationError),
    ],
)
@sync
async def test_the_guards_error_is_not_taken_for_a_dropped_connection(
    gemini, fault, error, is_async
):
    client = gemini.guarded(auto_rename=True, **RAISE)
    gemini.script([chunk({"text": "a"}, **TOKEN), fault])
    async with client.aio as aio:
        with pytest.raises(error):
            if is_async:
                [each async for each in await aio.models.generate_content_stream(**STREAM)]
            else:
                list(client.models.generate_content_stream(**STREAM))
    assert len(gemini.requests) == 1


PIECE = {"functionCall": {"partialArgs": [{"jsonPath": "$.in_"}], "willContinue": True}}


@needs_continuation
def test_streamed_arguments_are_translated_across_requests(gemini):
    start = {"functionCall": {"name": "t", "willContinue": True}}
    gemini.script(
        [chunk(start, PIECE), chunk(finishReason="CONTINUATION", **TOKEN)],
        [chunk(PIECE, finishReason="STOP")],
    )
    chunks = gemini.guarded(auto_rename=True, vertexai=True, **LOG).models.generate_content_stream(
        **STREAM
    )
    calls = [call for each in chunks for call in each.function_calls or ()]
    assert [arg.json_path for call in calls for arg in call.partial_args or ()] == ["$.in"] * 2


def test_a_piece_of_a_call_that_began_elsewhere_is_not_handed_on(gemini):
    gemini.script([chunk(PIECE)])
    with pytest.raises(TranslationError, match="resumed inside a call"):
        list(
            gemini.guarded(auto_rename=True, vertexai=True, **LOG).models.generate_content_stream(
                **STREAM
            )
        )


@needs_continuation
def test_an_interactions_arguments_are_translated_across_requests(gemini):
    def event(kind, **fields):
        return {"event_type": kind, "index": 0, **fields}

    def piece(text):
        return event("step.delta", delta={"type": "arguments_delta", "arguments": text})

    def state(kind, number, status, **more):
        return {
            "event_type": f"interaction.{kind}",
            "interaction": {"id": number, "status": status, **more},
        }

    call = {"type": "function_call", "id": "c", "name": "t", "arguments": {}}
    gemini.script(
        [
            state("created", "1", "in_progress"),
            event("step.start", step=call),
            piece('{"in'),
            state("completed", "1", "requires_continuation", continuation_token="token"),
        ],
        [
            state("created", "2", "in_progress"),
            piece('_": 5}'),
            event("step.stop"),
            state("completed", "2", "completed"),
        ],
    )
    tools = [{"type": "function", "name": "t", "parameters": obj("in")}]
    events = gemini.guarded(auto_rename=True).interactions.create(
        model="m", input="go", tools=tools, stream=True, automatic_continuation=True
    )
    assert json.loads(
        "".join(e.delta.arguments for e in events if e.event_type == "step.delta")
    ) == {"in": 5}
