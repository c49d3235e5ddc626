"""Under `observe`, the traffic is a plain client's, whatever is in it and whatever goes wrong."""

import contextlib
import functools
import json
import sys

import pytest
import structlog
from google import genai
from google.genai import _api_client

from safetools import GuardedClient, SchemaError, Toolbox, install, is_guarded
from safetools._client.sdk import probe
from safetools.testing import Collapse, Failure

from support import (
    HAS_INTERACTIONS,
    ask,
    chunk,
    config,
    events,
    httpx,
    mock_options,
    needs_interactions,
    obj,
    sse,
    tool,
)

SEND = tool(obj("from", "id"), "send")
CALL = {"name": "default_api:send", "args": {"from": "a", "from_": "b"}}
STEP = {"type": "function_call", "id": "1", "name": "send", "arguments": {"from": "a"}}
EVENTS = [
    {"event_type": "interaction.created", "interaction": {"id": "i", "status": "in_progress"}},
    {"event_type": "step.start", "index": 0, "step": {**STEP, "arguments": {}}},
    {
        "event_type": "step.delta",
        "index": 0,
        "delta": {"type": "arguments_delta", "arguments": "{"},
    },
    {"event_type": "step.stop", "index": 0},
]
# Generate and an interaction, each whole and as a stream.
WAYS = range(4 if HAS_INTERACTIONS else 2)
BROKEN = [
    [{"parameters": obj("from")}],
    [SEND, SEND],
    [tool(obj("a b", "", "1"), "not a name")],
    [tool({"$ref": "#/nowhere"}), tool("no schema", "u"), tool({"properties": []}, "v")],
    [{**SEND, "parameters": obj("in")}],
    [tool(json.loads('{"items": ' * 150 + "{}" + "}" * 150))],
    ["send", None, 7],
]


class Wire:
    """A client whose every byte is kept, with all that the application gets from it."""

    def __init__(self, kind=genai.Client, **keywords):
        self.sent = []
        self.client = kind(api_key="k", http_options=mock_options(self._answer), **keywords)

    def _answer(self, request):
        self.sent.append((str(request.url), request.headers.raw, request.content))
        stream = {"content-type": "text/event-stream"}
        if "interactions" in request.url.path and json.loads(request.content).get("stream"):
            return httpx.Response(200, headers=stream, content=sse(*EVENTS) + b": unfinished")
        if "interactions" in request.url.path:
            return httpx.Response(200, json={"id": "i", "status": "completed", "steps": [STEP]})
        if "stream" in request.url.path:
            return httpx.Response(200, content=sse(chunk("default_api."), chunk("send(a=1)")))
        return httpx.Response(200, json=chunk({"functionCall": CALL}, finishReason="STOP"))

    def traffic(self, declarations, ways):
        """The declarations go by `extra_body`, so that the SDK does not refuse broken ones."""
        self.sent.clear()
        client, body = self.client, {"tools": [{"functionDeclarations": declarations}]}
        generate = {"model": "m", "contents": "go"}
        generate["config"] = {"http_options": {"extra_body": body}}
        functions = [{"type": "function", **d} if type(d) is dict else d for d in declarations]
        interact = {"model": "m", "input": "go", "extra_body": {"tools": functions}}
        senders = [
            lambda: [client.models.generate_content(**generate)],
            lambda: client.models.generate_content_stream(**generate),
            lambda: [client.interactions.create(**interact)],
            lambda: client.interactions.create(**interact, stream=True),
        ]
        answers = [answer for way in ways for answer in senders[way]()]
        return list(self.sent), [each.model_dump_json() for each in answers]


@pytest.fixture(params=["client", "install"])
def same_traffic(request, tmp_path):
    """Asserts that an observer's traffic is a plain client's. The former runs in `block`."""
    keywords = {"observe": True, "record": tmp_path / "turns.jsonl"}
    plain = Wire()
    plain_traffic = functools.cache(lambda text, ways: plain.traffic(json.loads(text), ways))

    def check(declarations, ways=WAYS, block=None):
        expected = plain_traffic(json.dumps(declarations), ways)
        assert len(expected[0]) == len(ways)
        with install(**keywords) if request.param == "install" else contextlib.nullcontext():
            wire = plain if request.param == "install" else Wire(GuardedClient, **keywords)
            assert is_guarded(wire.client) and (not HAS_INTERACTIONS or wire.client.interactions)
            with block or contextlib.nullcontext():
                assert wire.traffic(declarations, ways) == expected

    return check


@pytest.mark.parametrize("declarations", [[SEND], *BROKEN])
def test_broken_declarations_and_odd_answers_go_through(same_traffic, logs, declarations):
    same_traffic(declarations)
    assert events(logs, "finding") and not events(logs, "observer_failed")


@pytest.mark.slow
@pytest.mark.parametrize("same_traffic", ["client"], indirect=True)
def test_every_declaration_of_the_corpus_goes_through(same_traffic, logs, shared):
    sets = [json.loads(file.read_bytes()) for file in (shared / "corpus/tools").glob("*.json")]
    reports = json.loads((shared / "cases/reports.json").read_bytes())
    assert sum(map(len, sets)) == 1936
    for declarations in (*sets, *(report.get("declarations") or [SEND] for report in reports)):
        same_traffic(declarations)
    assert not events(logs, "observer_failed")


# What stands between the SDK and the shield, and only passes things on.
SHELL = "safetools._client"
SHIELD = "Exchange.__init__", "ObservedExchange.", "finished"


@contextlib.contextmanager
def traced(on_call):
    def trace(frame, event, argument):
        module, caller = (each.f_globals.get("__name__", "") for each in (frame, frame.f_back))
        is_shield = frame.f_code.co_qualname.startswith(SHIELD)
        are_ours = module.startswith("safetools.") and caller.startswith("safetools.")
        if are_ours and not (is_shield or module.startswith(SHELL) or caller.startswith(SHELL)):
            on_call(frame.f_code)

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.slow
def test_a_fault_in_any_function_of_the_guard_changes_nothing(same_traffic, logs):
    functions, failed = {}, set()
    same_traffic([SEND])  # fills the caches of the process
    for way in WAYS:
        same_traffic([SEND], (way,), traced(lambda code, way=way: functions.setdefault(code, way)))
    for function, way in functions.items():

        def fail(code, function=function):
            if code is function:
                failed.add(code)
                raise ZeroDivisionError("a secret")

        same_traffic([SEND], (way,), traced(fail))
    assert len(failed) == len(functions) > 150
    assert events(logs, "observer_failed") and "secret" not in str(logs)


def test_a_logger_or_a_callback_that_raises_fails_no_request(gemini, logs):
    def fail(*arguments):
        raise RuntimeError

    client = gemini.guarded(observe=True, on_malformed=fail, on_turn=fail)
    assert ask(client, SEND).candidates[0].finish_reason == "MALFORMED_FUNCTION_CALL"
    structlog.configure(processors=[fail])
    assert ask(client, tool(obj("in"))).candidates[0].finish_reason == "MALFORMED_FUNCTION_CALL"


def test_each_finding_is_logged_once_and_every_turn_is_judged(gemini, logs):
    turns = []
    client = gemini.guarded(observe=True, on_turn=turns.append)
    ask(client, SEND)
    list(client.models.generate_content_stream(model="m", contents="go", config=config(SEND)))
    ask(client, tool(obj("id"), "send"))
    assert [(each["rule"], each["path"]) for each in events(logs, "finding")] == [
        ("keyword", "from"),
        ("reserved-word", "id"),
    ]
    assert [(turn.outcome, turn.names) for turn in turns] == [
        *[("malformed", "unsafe")] * 2,
        ("called", "clean"),
    ]
    assert not events(logs, "refused")


def test_a_rejection_gets_no_note(gemini):
    gemini.script(Failure(400), Failure(400))
    client = gemini.guarded(observe=True)
    orphan = [{"role": "user", "parts": [{"function_response": {"name": "t", "response": {}}}]}]
    with pytest.raises(genai.errors.ClientError) as caught:
        ask(client, SEND, contents=orphan)
    assert not hasattr(caught.value, "__notes__")


@pytest.mark.parametrize("start", [install, lambda **k: GuardedClient(api_key="k", **k)])
@pytest.mark.parametrize(
    "option",
    [
        {"retry_malformed": 1},
        {"on_malformed": "raise"},
        {"auto_rename": True},
        {"case": "camel"},
        {"rename": {"in": "in_"}},
        {"rename_tools": {"a": "b"}},
    ],
)
def test_an_option_that_would_change_the_traffic_is_an_error(start, option):
    with pytest.raises(ValueError, match=f"cannot go with {next(iter(option))}"):
        start(observe=True, **option)


def test_so_is_a_shared_toolbox_that_renames():
    with pytest.raises(ValueError, match="auto_rename"):
        install(observe=True, toolbox=Toolbox(auto_rename=True))


def test_an_observers_toolbox_logs_what_it_would_refuse(gemini, logs):
    client = gemini.guarded(observe=True, tools=[SEND])
    assert len(events(logs, "finding")) == 2
    gemini.script(Collapse("empty"))
    ask(client, tools=client.toolbox.tools)
    assert (gemini.property_names(), len(events(logs, "finding"))) == (["from", "id"], 2)
    with pytest.raises(SchemaError):
        client.toolbox.add(BROKEN[5])


@pytest.mark.parametrize("is_client", [False, True])
def test_an_sdk_that_cannot_be_guarded_is_left_alone(gemini, logs, monkeypatch, is_client):
    monkeypatch.setattr(probe, "_faults", {})
    monkeypatch.delattr(_api_client.HttpResponse, "async_segments")
    client = (
        gemini.guarded(observe=True) if is_client else install(observe=True) and gemini.client()
    )
    assert ask(client, tool(obj("id"))).function_calls and not is_guarded(client)
    (event,) = logs
    assert event["error"] == "UnsupportedSDKError" and "known to work" in event["cause"]


@needs_interactions
def test_interactions_under_mtls_go_on_unseen(gemini, logs):
    plain = gemini.client()
    plain._api_client._async_httpx_client = None  # as the SDK leaves it
    assert GuardedClient(plain, observe=True).aio.interactions
    assert "mTLS" in events(logs, "observer_failed")[0]["cause"]
