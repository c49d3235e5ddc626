"""Each attempt at a request that offers functions gets exactly one outcome."""

import contextlib
import dataclasses
import json

import pytest
from google.genai import errors
from hypothesis import given, settings
from hypothesis import strategies as st

from safetools import GuardedClient, MalformedCallError, TranslationError, Turn
from safetools.testing import Call, Collapse, Failure

from support import (
    LOG,
    ROOT,
    ask,
    chunk,
    config,
    events,
    httpx,
    mock_options,
    needs_continuation,
    needs_interactions,
    obj,
    sse,
    sync,
    tool,
)

GATE = {"name": "open_gate", "parameters": obj("from")}
CALL = {"functionCall": {"name": "open_gate", "args": {"from_": "north"}}}
LOSSES = ["malformed", "altered", "unexpected", "leaked", "cut-off", "empty", "stopped"]


class Server:
    """Gives one answer to every request, and keeps the turns of its client."""

    def __init__(self, **options):
        self.turns, self.answer = [], None
        options = {"http_options": mock_options(self.handle), "auto_rename": True, **LOG, **options}
        self.client = GuardedClient(api_key="k", on_turn=self.turns.append, **options)

    def handle(self, request):
        if isinstance(self.answer, list):
            headers = {"content-type": "text/event-stream"}
            return httpx.Response(200, headers=headers, content=sse(*self.answer))
        return httpx.Response(400 if "error" in self.answer else 200, json=self.answer)

    def request(self, client, answer, api, fields):
        self.answer, stream = answer, isinstance(answer, list)
        self.turns.clear()
        if api == "interactions":
            tools = [{"type": "function", **GATE}]
            return client.interactions.create(
                model="m", input="go", tools=tools, stream=stream, **fields
            )
        send = client.models.generate_content_stream if stream else client.models.generate_content
        settings = config(GATE, http_options={"extra_body": fields})
        return send(model="m", contents="go", config=settings)

    def outcomes(self, answer, api="generate", **fields):
        with self.sdk_error(answer):
            result = self.request(self.client, answer, api, fields)
            list(result if isinstance(answer, list) else ())
        return [turn.outcome for turn in self.turns]

    async def outcomes_async(self, answer, api="generate", **fields):
        with self.sdk_error(answer):
            result = await self.request(self.client.aio, answer, api, fields)
            if isinstance(answer, list):
                [each async for each in result]
        return [turn.outcome for turn in self.turns]

    def sdk_error(self, answer):
        if isinstance(answer, dict) and "error" in answer:
            return pytest.raises(Exception, match="Error code: 400")
        return contextlib.nullcontext()


@pytest.fixture(scope="module")
def server():
    return Server()


def cuts(answer):
    """A whole answer of generate as streams: in one chunk, and cut at each place of its text."""
    yield [answer]
    for candidate in answer.get("candidates", ()):
        ending = {key: value for key, value in candidate.items() if key != "content"}
        for part in candidate.get("content", {}).get("parts", ()):
            yield [chunk(part), {"candidates": [ending]}]
            text = part.get("text")
            for at in range(len(text) + 1) if text else ():
                yield [
                    chunk(part | {"text": text[:at]}),
                    chunk(part | {"text": text[at:]}, **ending),
                ]


@pytest.mark.filterwarnings("ignore:.*is not a valid")
@pytest.mark.slow
@sync
async def test_the_labelled_turns_whole_and_cut_anywhere(shared, server):
    cases = json.loads((shared / "cases/turns.json").read_bytes())["turns"]
    assert len(cases) == 46
    for case in cases:
        answers = [case.get("stream") or case["answer"]]
        # With no candidate there is no finish reason either, so as a stream that one is cut off.
        if "answer" in case and case["api"] == "generate" and case["id"] != "no-candidates":
            answers += cuts(case["answer"])
        for answer in answers:
            arguments, fields = (answer, case["api"]), case.get("request", {})
            assert server.outcomes(*arguments, **fields) == [case["outcome"]], answer
            assert await server.outcomes_async(*arguments, **fields) == [case["outcome"]], answer


PY = "default_api.open_gate(from_='north')"
JSON = '{"name": "open_gate", "arguments": {"from_": "a } \\" b"}}'


@pytest.mark.parametrize(
    "text",
    [
        f"I will open it.\nprint({PY})",
        f"```python\nprint({PY})\n```",
        "default_api.open_gate(from_=':) it is',\n    more=[1])",
        "call:default_api:open_gate{from_:it's `here} I have opened it.",
        "<ctrl42>call:default_api:open_gate{from_:<ctrl46>a<ctrl46>}<ctrl43>",
        "I used `x` before.\n<tool_code>\nopen_gate(from_=1)\n</tool_code>\n",
        '<invoke name="open_gate">\n<parameter name="from_">nor',
        f"```json\n{JSON}\n```\n",
        f"```\n{PY}\n{PY}\n```",
        f"print({PY})\nok, opened",
        f"- one\n- two\n\n{PY}",
        f"[{JSON}]",
        '{"tool_calls": [{"function": {"name": "open_gate", "arguments": "{}"}}]}',
        '{"tool": "open_gate", "parameters": {}}',
        json.dumps({"tool_code": PY}),
    ],
)
def test_a_call_that_stands_where_a_call_would_is_a_leak(server, text):
    assert server.outcomes(chunk(text, finishReason="STOP")) == ["leaked"]
    assert server.turns[0].tools == ("open_gate",)


@pytest.mark.parametrize(
    "text",
    [
        f"It would be:\nprint({PY})\nShall I?",
        f"It would be:\n```tool_code\n{PY}\n```\nShall I?",
        "It would be:\n<tool_code>\nopen_gate(from_=1)\n</tool_code>\nShall I?",
        f"I ran `{PY}`",
        f"I ran ``{PY}``",
        f"I ran ```{PY}```",
        f"I ran `{PY}",
        f"I ran {PY} for you.",
        f"I ran {PY}.",
        f"I ran\n{PY}\nfor you.",
        f"{PY} Opens the gate.",
        f'The log says "{PY}"',
        f"It was **{PY}**",
        "I will use default_api.open_gate( to do that",
        "The tool is default_api.open_gate",
        'Write <invoke name="open_gate"> to call it',
        "Put it in a <tool_call> tag, as with open_gate(side)",
        f"<tool_call>{JSON}</tool_call> is what I would send.",
        f"A call looks like {JSON} in JSON.",
        f"```json\n{JSON}\n```\nThat is what I sent.",
        f"I sent `{JSON}`",
        json.dumps(GATE),
        f"Opening it:\n```json\n{JSON}\n```\n",
        f'[{JSON}, "and more"]',
        f"It went out via {PY}",
        f"Call it, e.g. {PY}",
        f"1. {PY}",
        f"* First:\n\n  {PY}",
        f"> Failed.\n> {PY}",
        f"| Done. {PY}",
        f"def main():\n    {PY}",
        f"```python\nimport os\n{PY}\n```",
        f"````md\nWrite:\n```tool_code\n{PY}\n```\n````",
        f'{{"sent": {JSON}}}',
        f"You would call it so:\n```python\n{PY}\n```\nShall I?",
        'You would call it so:\n```xml\n<invoke name="open_gate"/>\n```\nShall I?',
        JSON.replace("open_gate", "other"),
    ],
)
def test_a_mention_is_an_answer(server, text):
    assert server.outcomes(chunk(text, finishReason="STOP")) == ["answered"]


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("generate", {"generationConfig": {"responseJsonSchema": {}}}),
        ("generate", {"generationConfig": {"responseFormat": [{"text": {"schema": {}}}]}}),
        ("interactions", {"response_format": {"type": "text", "mime_type": "application/json"}}),
    ],
)
def test_nothing_is_a_leak_where_json_was_asked_for(server, api, fields):
    step = {"type": "model_output", "content": [{"type": "text", "text": JSON}]}
    interaction = {"id": "i", "status": "completed", "steps": [step]}
    answer = chunk(JSON, finishReason="STOP") if api == "generate" else interaction
    assert server.outcomes(answer, api) == ["leaked"]
    assert server.outcomes(answer, api, **fields) == ["answered"]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_a_page_of_the_manual_is_an_answer(gemini, page):
    turns = []
    gemini.script(page.read_text("utf-8"))
    names = ("send", "send_email", "open_gate", "f", "search", "book", "weather", "list_mail")
    ask(gemini.guarded(on_turn=turns.append), *(tool(name=name) for name in names))
    assert [turn.outcome for turn in turns] == ["answered"]


HOSTILE = ["`", "` ", "```tool_code", "<tool_call>a(", "default_api.a(", "default_api:a{} b", "}"]
HOSTILE += ['<invoke name="a">', '"}', "a:", " ", ")", "default_api.a() "]
HOSTILE += ["<tool_code></tool_code>", "\n", "\n- ", "\n ", "```\n", "\n~~~a", "<", "</a>", "<a "]


@pytest.mark.parametrize("piece", HOSTILE)
@pytest.mark.slow
def test_judging_does_not_hang_on_a_long_text(server, piece):
    text = "tool_c " + piece * (1_000_000 // len(piece))
    assert server.outcomes(chunk(text, finishReason="STOP")) == ["answered"]


PARTS = st.sampled_from(
    [
        *("", " \n", "Hello.", PY, CALL, {"text": "Hm.", "thought": True}, {}),
        {"functionCall": {"name": "open_gate", "willContinue": True}},
        {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
        {"thoughtSignature": "AAAA"},
    ]
)
REASONS = st.sampled_from(
    [
        None,
        "STOP",
        "MAX_TOKENS",
        "OTHER",
        "SAFETY",
        "MALFORMED_FUNCTION_CALL",
        "NEW",
        "CONTINUATION",
    ]
)


@pytest.mark.filterwarnings("ignore:NEW is not a valid")
@settings(max_examples=400)
@given(st.lists(st.tuples(st.lists(PARTS, max_size=3), REASONS), max_size=2), st.booleans())
def test_every_answer_has_one_outcome_and_is_healthy_only_with_something_to_show(
    server, candidates, stream
):
    whole = [
        chunk(*parts, index=index, finishReason=reason)["candidates"][0]
        for index, (parts, reason) in enumerate(candidates)
    ]
    answer = [{"candidates": [each]} for each in whole] if stream else {"candidates": whole}
    (outcome,) = server.outcomes(answer)
    parts = [part for each, _ in candidates for part in each]
    assert server.turns[0].is_lost == (outcome in LOSSES)
    assert outcome != "called" or CALL in parts
    assert outcome != "answered" or any(p in ("Hello.", PY) or "inlineData" in p for p in parts)


def test_the_healthiest_candidate_decides(server):
    lost = {"finishReason": "MALFORMED_FUNCTION_CALL"}
    good = chunk(CALL, finishReason="STOP", index=1)["candidates"][0]
    assert server.outcomes({"candidates": [lost, good]}) == ["called"]


def test_a_call_that_is_not_whole_is_no_call(server):
    begun = chunk({"functionCall": {"name": "open_gate", "willContinue": True}})
    assert server.outcomes([begun]) == ["cut-off"]
    assert server.outcomes([begun, chunk({"functionCall": {}})]) == ["called"]


@pytest.mark.parametrize(
    ("code", "outcomes"),
    [("safety", ["blocked"]), ("no_image", ["stopped"]), ("service_unavailable", [])],
)
def test_an_error_event_of_an_interaction(server, code, outcomes):
    event = {"event_type": "error", "error": {"code": code}}
    assert server.outcomes([event], "interactions") == outcomes


async def one_turn(client, api):
    request = {"model": "m", "contents": "go", "config": config(GATE)}
    interaction = {"model": "m", "input": "go", "tools": [{"type": "function", **GATE}]}
    match api:
        case "generate":
            client.models.generate_content(**request)
        case "generate stream":
            list(client.models.generate_content_stream(**request))
        case "interactions":
            client.interactions.get(client.interactions.create(**interaction).id)
        case "interactions stream":
            list(client.interactions.create(**interaction, stream=True))
        case "batch":
            job = client.batches.create(model=request.pop("model"), src=[request])
            client.batches.get(name=job.name), client.batches.get(name=job.name)
        case "live":
            async with client.aio.live.connect(model="m", config=config(GATE)) as session:
                await session.send_realtime_input(text="go")
                async for message in session.receive():
                    if message.tool_call:
                        break


@pytest.mark.filterwarnings("ignore:.*is not a valid")
@pytest.mark.parametrize(
    "api", ["generate", "generate stream", "interactions", "interactions stream", "batch", "live"]
)
@sync
async def test_the_fake_gives_every_outcome_on_every_api_that_has_it(gemini, logs, api):
    scripts = {"called": Call("open_gate"), "answered": "Open."}
    scripts |= {kind: Collapse(kind) for kind in ("blocked", *LOSSES)}
    if "stream" not in api:
        del scripts["cut-off"]
    turns = []
    client = gemini.guarded(auto_rename=True, on_turn=turns.append, **LOG)
    for script in scripts.values():
        gemini.script(script)
        await one_turn(client, api)
    expected = [each for each in scripts if (api, each) != ("live", "empty")]
    assert [turn.outcome for turn in turns] == expected
    assert {(turn.api, turn.model, turn.names) for turn in turns} == {
        (api.split()[0], "m", "renamed")
    }
    lost = [each for each in expected if each in LOSSES]
    assert [event["kind"] for event in events(logs, "malformed_call")] == lost


def test_a_turn_says_what_happened_and_holds_no_text(gemini):
    turns = []
    client = gemini.guarded(auto_rename=True, retry_malformed=1, on_turn=turns.append)
    gemini.script(Collapse(), ["4111", Call("a_b_", {"from_": "4111"})])
    response = ask(client, tool(obj("from"), "a/b"), contents="4111")
    assert [(t.outcome, t.tools, t.attempt, t.retried) for t in turns] == [
        ("malformed", ("a/b",), 1, True),
        ("called", ("a/b",), 2, False),
    ]
    last = turns[1]
    assert (last.response_id, last.finish_reason) == (response.response_id, "STOP")
    assert turns[0].tokens + last.tokens == response.usage_metadata.total_token_count
    assert "4111" not in repr([dataclasses.replace(turn, time=0) for turn in turns])
    assert isinstance(last, Turn)
    with pytest.raises(dataclasses.FrozenInstanceError):
        last.outcome = "answered"


@pytest.mark.parametrize(
    ("declarations", "policy", "names"),
    [
        ([tool(obj("id"))], {"auto_rename": True}, "clean"),
        ([tool(obj("id"))], {"allow": {"id"}}, "clean"),
        ([tool(obj({"a": obj("x-y")}))], {"auto_rename": True}, "renamed"),
        ([tool(name="a/b")], {"auto_rename": True}, "renamed"),
        (
            [tool(obj("in")), tool(obj("from"), "u")],
            {"auto_rename": True, "allow": {"in"}},
            "unsafe",
        ),
    ],
)
def test_names(gemini, declarations, policy, names):
    turns = []
    ask(gemini.guarded(on_turn=turns.append, **policy, **LOG), *declarations)
    assert [turn.names for turn in turns] == [names]


def test_what_has_no_outcome(gemini, logs):
    turns = []
    client = gemini.guarded(auto_rename=True, on_turn=turns.append)
    request = {"model": "m", "contents": "go", "config": config(GATE)}
    gemini.script(
        Collapse("empty"), "Two chunks.", Failure(500), [chunk("a"), {"error": {"code": 500}}]
    )
    ask(client)
    with contextlib.closing(client.models.generate_content_stream(**request)) as stream:
        next(stream)
    for _ in range(2):
        with pytest.raises(errors.ServerError):
            list(client.models.generate_content_stream(**request))
    assert (turns, events(logs, "malformed_call")) == ([], [])


def test_a_stream_that_is_left_after_its_finish_reason_has_an_outcome(gemini):
    turns = []
    models = gemini.guarded(auto_rename=True, on_turn=turns.append).models
    gemini.script([chunk(CALL, finishReason="STOP"), {"usageMetadata": {}}])
    next(models.generate_content_stream(model="m", contents="go", config=config(GATE)))
    assert [turn.outcome for turn in turns] == ["called"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_that_cannot_be_translated_is_counted_and_logged_once(logs, stream):
    server = Server()
    answer = chunk({"functionCall": {"name": "open_gate", "args": {"from": 1, "from_": 2}}})
    for _ in range(2):
        with pytest.raises(TranslationError):
            server.outcomes([answer] if stream else answer)
        assert [turn.outcome for turn in server.turns] == ["called"]
    assert [(e["error"], e["tool"]) for e in events(logs, "refused")] == [
        ("TranslationError", "open_gate")
    ]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_dropped", [False, True])
@needs_continuation
def test_a_turn_that_the_sdk_continues_is_judged_once(gemini, stream, is_dropped):
    turns = []
    models = gemini.guarded(auto_rename=True, on_turn=turns.append).models
    usage = {"usageMetadata": {"totalTokenCount": 5}}
    reason = None if stream and is_dropped else "CONTINUATION"
    first = chunk("Open.", finishReason=reason, continuationToken="+/+/")
    gemini.script([first | usage], [chunk("", finishReason="STOP") | usage])
    send = models.generate_content_stream if stream else models.generate_content
    list(send(model="m", contents="go", config=config(GATE)))
    assert len(gemini.requests) == 2
    assert [(turn.outcome, turn.tokens) for turn in turns] == [("answered", 10)]


def test_a_background_interaction_is_judged_once_when_it_is_fetched(server):
    running = {"id": "b", "status": "in_progress"}
    assert server.outcomes(running, "interactions", background=True) == []
    for server.answer in (running, *[{"id": "b", "status": "completed", "steps": []}] * 2):
        server.client.interactions.get("b")
    assert [(turn.outcome, turn.model) for turn in server.turns] == [("empty", "m")]


def test_what_on_turn_raises_is_logged_once_and_never_reaches_the_request(gemini, logs):
    client = gemini.guarded(on_turn=lambda turn: 1 / 0)
    assert ask(client, tool()).function_calls and ask(client, tool()).function_calls
    assert [event["error"] for event in events(logs, "on_turn_failed")] == ["ZeroDivisionError"]


@needs_interactions
def test_the_sdks_own_exception_for_a_loss_stands(logs):
    server = Server(on_malformed="raise", retry_malformed=1)
    answer = {"error": {"code": "malformed_tool_call", "message": "4111"}}
    assert server.outcomes(answer, "interactions") == ["malformed"] * 2
    assert len(events(logs, "malformed_call")) == 1


@pytest.mark.parametrize("action", ["raise", lambda error: None])
def test_a_loss_is_logged_whatever_on_malformed_is(gemini, logs, action):
    gemini.script(Collapse())
    with contextlib.suppress(MalformedCallError):
        ask(gemini.guarded(on_malformed=action, retry_malformed=0), tool())
    assert len(events(logs, "malformed_call")) == 1
