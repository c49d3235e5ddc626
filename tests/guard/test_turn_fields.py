"""A turn can be priced, its mends counted, and its events found in the log."""

import pytest

from safetools.testing import Call, Collapse, FakeGemini

from histories import GO, MODEL, TOOLS, A, history, result, user
from support import ask, chunk, needs_interactions, obj, recorded, tool


def test_a_turn_has_the_mends_that_were_made_for_it(tmp_path):
    turns = []
    with FakeGemini(strict=True) as gemini:
        client = gemini.guarded(on_turn=turns.append, record=tmp_path / "record")
        gemini.script(Collapse(), *["Served."] * 3)
        for contents in (history("tool-role"), [GO], [GO, A, user(result("a", id=None))]):
            client.models.generate_content(model=MODEL, contents=contents, config=TOOLS)
    assert [turn.mends for turn in turns] == [("tool-role",), (), (), (), ("unpaired-result",)]
    assert recorded(tmp_path / "record")[1]["mends"] == ["tool-role"]


@pytest.mark.parametrize(("cached", "counted"), [({"cachedContentTokenCount": 60}, 60), ({}, None)])
def test_a_turn_has_its_input_and_cached_tokens(gemini, cached, counted):
    turns, usage = [], {"totalTokenCount": 100, "promptTokenCount": 90, **cached}
    gemini.script(chunk("Hi.", finishReason="STOP") | {"usageMetadata": usage})
    ask(gemini.guarded(on_turn=turns.append), tool())
    assert [(t.tokens, t.input_tokens, t.cached_tokens) for t in turns] == [(100, 90, counted)]


@needs_interactions
def test_so_has_an_interaction(gemini):
    turns, usage = [], {"total_tokens": 100, "total_input_tokens": 90, "total_cached_tokens": 60}
    gemini.script({"id": "i", "status": "completed", "usage": usage})
    interactions = gemini.guarded(on_turn=turns.append, retry_malformed=0).interactions
    interactions.create(model="m", input="go", tools=[{"type": "function", "name": "t"}])
    assert [(t.tokens, t.input_tokens, t.cached_tokens) for t in turns] == [(100, 90, 60)]


def test_each_event_about_a_turn_has_its_response_id(gemini, logs):
    rounds = [
        {"role": "model", "parts": [{"function_call": {"name": "t"}}]},
        user(result("t", id=None)),
    ]
    gemini.script(
        [Call("t"), Call("default_api.t"), Call("t", {"citty": "a"}), Call("u")], Collapse()
    )
    ask(gemini.guarded(retry_malformed=1), tool(obj("city")), contents=[GO, *rounds * 2])
    names = [
        "altered_name",
        "altered_key",
        "unknown_tool",
        "repeated_call",
        "retried",
        "malformed_call",
    ]
    assert [(each["event"], each["response_id"]) for each in logs] == [
        (f"safetools.{name}", "response-0") for name in names
    ]
