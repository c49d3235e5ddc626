"""What must never reach the caller, however an attempt ends."""

import contextlib

import pytest

from safetools import MalformedCallError

from support import DROP, Scripted, chunk, config, httpx, obj, tool

PAY = {"functionCall": {"name": "pay", "args": {"amount": "5"}}}
MANGLED = {"functionCall": {"name": "pay", "args": {"amount1": "5"}}}
MADE_UP = {"functionCall": {"name": "refund", "args": {}}}
REQUEST = {"model": "m", "contents": "go", "config": config(tool(obj("amount"), "pay"))}
PAID = [
    {"role": "user", "parts": [{"text": "go"}]},
    {"role": "model", "parts": [{"function_call": PAY["functionCall"]}]},
    {"role": "user", "parts": [{"function_response": {"name": "pay", "response": {}}}]},
]


def calls_until_the_line_drops(server, **request):
    calls = []
    with contextlib.suppress(httpx.ReadError):
        for each in server.client().models.generate_content_stream(**REQUEST | request):
            calls += each.function_calls or ()
    return calls


@pytest.mark.parametrize("wrong", [MANGLED, MADE_UP])
def test_a_wrong_call_that_is_held_cannot_run_when_the_line_drops(wrong):
    (call,) = calls_until_the_line_drops(Scripted([chunk(wrong), DROP]))
    assert call.name == "not_made_" + wrong["functionCall"]["name"]


def test_a_repeated_call_stays_in_when_the_line_drops():
    server = Scripted([chunk("", finishReason="STOP")], [chunk(PAY), DROP])
    assert calls_until_the_line_drops(server, contents=PAID) == []
    assert len(server.bodies) == 2


def test_under_raise_half_a_sentence_is_no_answer():
    server = Scripted([chunk("", finishReason="STOP")], *[[chunk("It is")]] * 2)
    with pytest.raises(MalformedCallError):
        list(server.client(on_malformed="raise").models.generate_content_stream(**REQUEST))
    server = Scripted([chunk("It is")])
    with pytest.raises(MalformedCallError, match="no finish reason"):
        list(server.client(on_malformed="raise").models.generate_content_stream(**REQUEST))


def test_a_wrong_call_in_the_first_candidate_decides_since_that_one_runs():
    first, second = (chunk(each, finishReason="STOP")["candidates"][0] for each in (MANGLED, PAY))
    server = Scripted({"candidates": [first, second]}, chunk(PAY, finishReason="STOP"))
    response = server.client().models.generate_content(**REQUEST)
    assert ([call.args for call in response.function_calls], len(server.bodies)) == (
        [{"amount": "5"}],
        2,
    )
