"""A conversation is served however it has been cut, and nothing that is left of it is lost."""

import copy
import itertools
import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from safetools._base.fields import each
from safetools._guard.refused.rounds import NO_RESULT
from safetools.testing import FakeGemini

from support import config, tool

MEDIUM = {"inlineData": {"mimeType": "image/png"}}
ROUND = st.fixed_dictionaries(
    {
        "names": st.lists(st.sampled_from(["t1", "t2"]), min_size=1, max_size=3),
        "preamble": st.booleans(),
        "media": st.sampled_from([None, "inside", "after"]),
    }
)


@st.composite
def generated(draw):
    """A row like those of the recordings."""
    contents, ids, has_ids = [], itertools.count(), draw(st.booleans())
    for rounds in draw(st.lists(st.lists(ROUND, max_size=2), min_size=1, max_size=3)):
        contents.append({"role": "user", "parts": [{"text": "x"}, *[MEDIUM] * draw(st.booleans())]})
        for one in rounds:
            named = [
                {"name": n, **({"id": f"c{next(ids)}"} if has_ids else {})} for n in one["names"]
            ]
            calls = [{"functionCall": {**each_, "args": {}}} for each_ in named]
            calls[0]["thoughtSignature"] = "c2ln"
            inside = {"parts": [MEDIUM]} if one["media"] == "inside" else {}
            results = [{"functionResponse": {**each_, **inside}} for each_ in named]
            contents.append({"role": "model", "parts": [{"text": "x"}] * one["preamble"] + calls})
            contents.append({"role": "user", "parts": results})
            contents += [{"role": "user", "parts": [MEDIUM]}] * (one["media"] == "after")
        contents.append({"role": "model", "parts": [{"text": "x"}]})
    backend = draw(st.sampled_from(["developer", "vertex"]))
    return {"model": "gemini-3.8-flash", "backend": backend, "contents": contents[:-1]}


def marked(contents):
    """A copy in which each text, medium and result is unique, and a result has its call's mark."""
    contents, numbers, waiting = json.loads(json.dumps(contents)), itertools.count(), []
    for part in each(contents, "parts"):
        if part.get("text"):
            part["text"] = f"<{next(numbers)}>"
        elif call := part.get("functionCall"):
            waiting.append(call.setdefault("args", {}).setdefault("mark", next(numbers)))
        elif result := part.get("functionResponse"):
            result["response"] = {"mark": waiting.pop(0)}
        for holder in (part, *each(part, "functionResponse", "parts")):
            for medium in each(holder, "inlineData") + each(holder, "fileData"):
                medium["displayName"] = f"medium {next(numbers)}"
    return contents


def substance(contents):
    """The texts with their speakers, the results, and the media with the result that holds each."""
    texts = [
        (content["role"] == "model", part["text"])
        for content in contents
        for part in content["parts"]
        if part.get("text", "").startswith("<")
    ]
    results = [r for r in each(contents, "parts", "functionResponse") if "mark" in r["response"]]
    inside = [(r["response"], each(r, "parts", "inlineData")) for r in results]
    files = each(results, "parts", "fileData") + each(contents, "parts", "fileData")
    return texts, inside, each(contents, "parts", "inlineData"), sorted(map(str, files))


@st.composite
def damaged(draw, contents):
    start = draw(st.integers(0, len(contents) - 1))
    # Losing a call to the cut and a result to the drop leaves nothing to tell that by.
    splits_a_turn = start and contents[start - 1]["role"] == contents[start]["role"] == "model"
    contents = contents[start : draw(st.integers(start + 1, len(contents)) | st.none())]
    drop, at = (
        draw(st.sampled_from(["", "content", "part"])),
        draw(st.integers(0, len(contents) - 1)),
    )
    assume(not (splits_a_turn and drop))
    if drop == "content":
        del contents[at]
    elif drop == "part" and (parts := contents[at]["parts"]):
        del parts[draw(st.integers(0, len(parts) - 1))]
    calls, results = (each(contents, "parts", key) for key in ("functionCall", "functionResponse"))
    fields = [(calls, "id"), (results, "id"), (results, "name"), (calls, "name")]
    fields.append((each(contents, "parts"), "thoughtSignature"))
    for index in draw(st.sets(st.integers(0, len(fields) - 1), max_size=3)):
        holders, key = fields[index]
        for holder in holders:
            holder.pop(key, None)
    return contents


@pytest.fixture(scope="module")
def server():
    with FakeGemini(strict=True) as gemini:
        yield gemini


class _Rows(list):
    def _repr_pretty_(self, printer, cycle):  # or a failure would show them all
        printer.text("...")


@pytest.fixture(scope="module")
def served(shared):
    lines = (shared / "corpus/served-histories.jsonl").read_text().splitlines()
    assert len(lines) == 292
    return _Rows(map(json.loads, lines))


@pytest.fixture
def clients(server):
    return {"developer": server.guarded(), "vertex": server.guarded(vertexai=True)}


def sent_for(server, client, row, contents):
    """The contents that the server has served in the end."""
    server._model.script.clear()
    server.requests.clear()
    server.script("Served.")
    extra = {"extra_body": {"contents": contents}}
    settings = config(tool(name="t1"), tool(name="t2"), http_options=extra)
    answer = client.models.generate_content(model=row["model"], contents="go", config=settings)
    assert answer.text == "Served."
    return server.requests[-1].body["contents"]


def check(server, clients, row, data):
    contents = data.draw(damaged(marked(row["contents"])))
    assume(contents and contents[-1]["role"] != "model" and contents[-1]["parts"])
    before = copy.deepcopy(contents)
    sent = sent_for(server, clients[row["backend"]], row, contents)
    assert contents == before and substance(sent) == substance(contents)
    calls, results = (each(sent, "parts", key) for key in ("functionCall", "functionResponse"))
    for call, result in zip(calls, results, strict=False) if sent != contents else ():
        is_made_up = not call["args"] or result["response"] == {"error": NO_RESULT}
        assert is_made_up or call["args"] == result["response"], "a call has another's result"


@settings(max_examples=300)
@given(row=generated(), data=st.data())
def test_a_generated_conversation(server, clients, row, data):
    check(server, clients, row, data)


@settings(max_examples=300)
@given(data=st.data())
def test_a_recorded_conversation(server, clients, served, data):
    check(server, clients, data.draw(st.sampled_from(served)), data)


def test_a_strict_fake_serves_every_history_that_gemini_has(server, served):
    clients = {"developer": server.client(), "vertex": server.client(vertexai=True)}
    for row in served:
        assert sent_for(server, clients[row["backend"]], row, row["contents"]) == row["contents"]
