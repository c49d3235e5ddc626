"""Media that a handler returns."""

import json

import pytest
from google.genai import types

from safetools import Toolbox

from support import ask, call, events, obj, response_parts, sync, tool

PNG = bytes(range(256))
IMAGE = types.Part.from_bytes(data=PNG, mime_type="image/png")
LINE = "[media content is attached: image/png]"


def returning(value):
    toolbox = Toolbox(tool(obj("from")), auto_rename=True)
    toolbox.handler("t")(lambda args: value)
    return toolbox


@pytest.mark.parametrize("vertexai", [False, True])
@pytest.mark.parametrize(
    ("value", "output", "count"),
    [
        (IMAGE, LINE, 1),
        ([{"width": 2}, IMAGE, types.Part(text="a"), IMAGE], [{"width": 2}, LINE, "a", LINE], 2),
        ({"shots": (IMAGE,)}, {"shots": [LINE]}, 1),
    ],
)
@sync
async def test_an_image_reaches_the_request_with_its_bytes(
    gemini, logs, value, output, count, vertexai
):
    toolbox = returning(value)
    parts = toolbox.respond([call()])
    assert parts == await toolbox.arespond([call()])
    ask(gemini.guarded(toolbox=toolbox, vertexai=vertexai), contents=parts, tools=toolbox.tools)
    (sent,) = gemini.requests[0].body["contents"][0]["parts"][0].values()
    assert sent["response"] == {"output": output}
    assert response_parts(sent) == [("image/png", PNG)] * count
    assert [each["event"] for each in logs] == ["safetools.renamed"]


def test_a_file_goes_by_its_address():
    file = types.Part.from_uri(file_uri="gs://b/a.pdf", mime_type="application/pdf")
    (part,) = returning(file).respond([call()])
    assert part.function_response.parts[0].file_data.file_uri == "gs://b/a.pdf"


def test_media_of_another_type_or_past_the_limit_is_named_and_logged_without_its_bytes(logs):
    large = types.Part.from_bytes(data=b"x" * 6_000_000, mime_type="image/png")
    archive = types.Part.from_bytes(data=b"secret", mime_type="application/zip")
    (part,) = returning([large, large, archive, IMAGE]).respond([call()])
    assert part.function_response.response["output"] == [
        LINE,
        "[media content was not passed on: image/png, over 10 MB]",
        "[media content was not passed on: application/zip]",
        LINE,
    ]
    assert [len(each.inline_data.data) for each in part.function_response.parts] == [6e6, 256]
    assert [each["size"] for each in events(logs, "media_left_out")] == [6e6, 6]
    assert "secret" not in str(logs) and len(str(logs)) < 1000


@pytest.mark.parametrize(
    ("mime_type", "raw", "output"),
    [
        ("text/csv", "a,é".encode(), "a,é"),
        ("text/plain; charset=latin-1", b"\xe9", "é"),
        ("Text/Plain; charset=utf-8", b"a", "[media content is attached: text/plain]"),
    ],
)
def test_text_is_text_and_a_type_is_normalised(mime_type, raw, output):
    (part,) = returning(types.Part.from_bytes(data=raw, mime_type=mime_type)).respond([call()])
    assert part.function_response.response == {"output": output}
    assert {each.inline_data.mime_type for each in part.function_response.parts or ()} <= {
        "text/plain"
    }


def test_a_number_that_json_lacks_goes_as_text():
    (part,) = returning({"a": [float("nan"), float("-inf"), 1.5]}).respond([call()])
    assert part.function_response.response == {"output": {"a": ["NaN", "-Infinity", 1.5]}}


@pytest.mark.parametrize(
    ("model", "inside"),
    [("gemini-2.5-flash", 0), ("gemini-3.8-flash", 1), ("gemini-2.5-computer-use-preview", 1)],
)
def test_media_is_placed_for_the_model_and_on_the_developer_api_a_file_goes_after(
    gemini, model, inside
):
    file = types.Part.from_uri(file_uri="gs://b/a.mp4", mime_type="video/mp4")
    parts = returning([IMAGE, file]).respond([call(), call()])
    gemini.guarded().models.generate_content(model=model, contents=parts)
    written = gemini.requests[0].body["contents"]
    contents = [types.Content.model_validate_json(json.dumps(each)) for each in written]
    sent = [part for content in contents for part in content.parts]
    assert [len(each.function_response.parts or ()) for each in sent[:2]] == [inside] * 2
    assert (sent[2:], len(contents)) == ([IMAGE, file][inside:] * 2, 1 + inside)
    assert len(parts[0].function_response.parts) == 2  # the caller's are as they were


@pytest.mark.parametrize(("model", "inside"), [("gemini-2.5-flash", 0), ("gemini-3.8-flash", 1)])
def test_on_vertex_a_file_stays_in_its_result_from_gemini_3_on(gemini, model, inside):
    file = types.Part.from_uri(file_uri="gs://b/a.pdf", mime_type="application/pdf")
    parts = returning(file).respond([call()])
    for client in (gemini.client(vertexai=True), gemini.guarded(vertexai=True)):
        client.models.generate_content(model=model, contents=parts)
    plain, guarded = gemini.requests
    assert len(guarded.body["contents"][0]["parts"]) == 2 - inside
    assert (guarded == plain) == bool(inside)


@pytest.mark.parametrize("data", ["a,é".encode("latin-1"), "a,b".encode("utf-16-le")])
@pytest.mark.parametrize("mime_type", ["text/csv", "text/plain", "text/csv; charset=none"])
def test_bytes_that_are_not_in_their_charset_are_not_passed_off_as_text(logs, mime_type, data):
    raw = types.Part.from_bytes(data=data, mime_type=mime_type)
    (part,) = returning(raw).respond([call()])
    assert "not passed on" in (line := part.function_response.response["output"])
    assert "charset" in line and not part.function_response.parts
    assert len(events(logs, "media_left_out")) == 1
