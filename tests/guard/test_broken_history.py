"""A 400 is first explained by the history, where that has a fault."""

import pytest
from google.genai import errors

from safetools.testing import Failure

from support import config, needs_interactions, tool

PROMPT = {"role": "user", "parts": [{"text": "go"}]}


def calls(*names, signed=True):
    parts = [{"function_call": {"name": name}} for name in names]
    parts[0] |= {"thought_signature": b"signed"} if signed else {}
    return {"role": "model", "parts": parts}


def results(*names):
    return {
        "role": "user",
        "parts": [{"function_response": {"name": n, "response": {}}} for n in names],
    }


BARE = "Request contains an invalid argument."
UNSIGNED = [PROMPT, calls("a", signed=False), results("a")]


@pytest.mark.parametrize(
    ("model", "contents", "words"),
    [
        ("gemini-3.8-flash", UNSIGNED, 'contents[1] has a call to "a" with no thought signature'),
        ("gemini-2.5-flash", UNSIGNED, None),
        ("gemini-3.8-flash", [*UNSIGNED, PROMPT], None),
        ("gemini-3.8-flash", [PROMPT, calls("a", "b"), results("a", "b")], None),
        ("m", [PROMPT, results("a")], 'contents[1] has a result for "a" that follows no call'),
        ("m", [results("a")], "contents[0] has a result"),
        (
            "m",
            [PROMPT, calls("a", "b"), results("a")],
            'contents[1] has a call to "b" that has no result',
        ),
        ("m", [PROMPT, calls("a"), PROMPT], "that has no result"),
    ],
)
def test_the_note_names_the_content_and_the_call(gemini, model, contents, words):
    gemini.script(Failure(400, BARE))
    models = gemini.guarded(retry_malformed=0).models
    with pytest.raises(errors.ClientError) as caught:
        models.generate_content(model=model, contents=contents, config=config(tool(name="a")))
    notes = getattr(caught.value, "__notes__", [])
    assert [words in note for note in notes] == [True] * bool(words)
    assert len(gemini.requests[0].body["contents"]) == len(contents)


@pytest.mark.parametrize(("earlier", "notes"), [({}, 1), ({"previous_interaction_id": "i"}, 0)])
@needs_interactions
def test_a_result_with_no_call_in_an_interaction(gemini, earlier, notes):
    gemini.script(Failure(400, BARE))
    result = {"type": "function_result", "call_id": "c", "name": "a", "result": "ok"}
    with pytest.raises(Exception, match="invalid") as caught:
        gemini.guarded().interactions.create(model="m", input=[result], **earlier)
    assert (
        sum("input[0] has a result" in each for each in getattr(caught.value, "__notes__", []))
        == notes
    )


THOUGHT = {"type": "thought", "signature": "signed"}
SEARCH = {"type": "tool_search_call", "id": "s", "arguments": {}}


@pytest.mark.parametrize(
    ("before", "words"),
    [
        ([], 'input[1] has a call to "a" with no thought signature'),
        ([THOUGHT, SEARCH], "input[2] has a built-in tool's call or result with no thought"),
        ([THOUGHT], None),
    ],
)
@needs_interactions
def test_an_interactions_unsigned_step_is_named_and_no_cause_is_guessed(gemini, before, words):
    steps = [
        {"type": "user_input", "content": [{"type": "text", "text": "go"}]},
        *before,
        {"type": "function_call", "id": "c", "name": "a", "arguments": {}},
        {"type": "function_result", "call_id": "c", "result": "ok"},
    ]
    request = {
        "input": "",
        "extra_body": {"input": steps},
        "tools": [{"type": "function", "name": "a"}],
    }
    gemini.script(Failure(400, BARE))
    with pytest.raises(Exception, match="invalid") as caught:
        gemini.guarded().interactions.create(model="gemini-3.8-flash", **request)
    notes = getattr(caught.value, "__notes__", [])
    assert [words in note for note in notes] == [True] * bool(words)
