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


UNSIGNED = [PROMPT, calls("a", signed=False), results("a")]
ABOUT_THE_TOOLS = "the tools are one possible cause"


@pytest.mark.parametrize(
    ("model", "contents", "words"),
    [
        ("gemini-3.8-flash", UNSIGNED, 'contents[1] has a call to "a" with no thought signature'),
        ("gemini-2.5-flash", UNSIGNED, ABOUT_THE_TOOLS),
        ("gemini-3.8-flash", [*UNSIGNED, PROMPT], ABOUT_THE_TOOLS),
        ("gemini-3.8-flash", [PROMPT, calls("a", "b"), results("a", "b")], ABOUT_THE_TOOLS),
        ("m", [PROMPT, results("a")], 'contents[1] has a response for "a" that follows no call'),
        ("m", [results("a")], "contents[0] has a response"),
        (
            "m",
            [PROMPT, calls("a", "b"), results("a")],
            'contents[1] has 2 calls, and is followed by 1 response; they differ for "b"',
        ),
        ("m", [PROMPT, calls("a"), PROMPT], "followed by 0 responses"),
    ],
)
def test_the_note_names_the_content_and_the_call(gemini, model, contents, words):
    gemini.script(Failure(400, "Request contains an invalid argument."))
    models = gemini.guarded(retry_malformed=0).models
    with pytest.raises(errors.ClientError) as caught:
        models.generate_content(model=model, contents=contents, config=config(tool(name="a")))
    (note,) = caught.value.__notes__
    assert words in note
    assert len(gemini.requests[0].body["contents"]) == len(contents)


@pytest.mark.parametrize(("earlier", "notes"), [({}, 1), ({"previous_interaction_id": "i"}, 0)])
@needs_interactions
def test_a_result_with_no_call_in_an_interaction(gemini, earlier, notes):
    gemini.script(Failure(400, "invalid"))
    result = {"type": "function_result", "call_id": "c", "name": "a", "result": "ok"}
    with pytest.raises(Exception, match="invalid") as caught:
        gemini.guarded().interactions.create(model="m", input=[result], **earlier)
    assert (
        sum("input[0] has a response" in each for each in getattr(caught.value, "__notes__", []))
        == notes
    )
