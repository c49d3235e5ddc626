"""The four laws, on generated schemas and arguments."""

import contextlib
import copy
import functools
import json
import keyword
import random
import re

import pytest
from google import genai
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from safetools import RESERVED, GuardedClient, SchemaNameError, TranslationError, lint, plan
from safetools.testing import Call, FakeGemini

from strategies import OBJECTS, POLICIES, schemas, value_near
from support import (
    LOG,
    ask,
    chunk,
    config,
    declared_names,
    httpx,
    mock_options,
    rules,
    sse,
    tool,
    typed_tool,
)


def is_safe(name):
    return name not in RESERVED and re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII)


def planned_or_none(schema, policy):
    try:
        return plan(tool(schema), **policy)
    except SchemaNameError as error:
        assert set(rules(error)) <= {"unsafe-rename", "name-collision"}
        return None


def failures(errors):
    """Every keyword that failed. One verdict alone would hide a second failure behind the first."""
    errors = list(errors)
    # A subschema that fails evaluates nothing, so beside it `unevaluated...` fails only as an echo.
    causes = [error for error in errors if not str(error.validator).startswith("unevaluated")]
    return sorted((str(error.validator), failures(error.context)) for error in causes or errors)


@pytest.fixture(scope="module")
def server():
    with FakeGemini(trigger=()) as gemini:
        yield gemini


@settings(max_examples=200)
@given(schemas(), POLICIES)
def test_law_1_no_refused_name_is_missed_or_left(schema, policy):
    found = {f.name for f in lint(tool(schema)) if f.rule in ("keyword", "invalid-property-name")}
    assert found == {name for name in declared_names(schema) if not is_safe(name)}
    if planned := planned_or_none(schema, policy):
        assert all(map(is_safe, declared_names(planned.schema)))


@settings(max_examples=40)
@given(schemas(), POLICIES, st.integers())
def test_laws_1_and_2_each_side_sees_only_its_own_names(server, schema, policy, seed):
    client, planned = server.guarded(**policy, **LOG), planned_or_none(schema, policy)
    server.requests.clear()
    if planned is None:  # then nothing is sent, unless only a harmless name could have no alias
        with contextlib.suppress(SchemaNameError):
            ask(client, tool(schema))
        assert not any(map(keyword.iskeyword, server.property_names()))
        return
    args = value_near(random.Random(seed), schema, schema)
    try:
        wire_args = planned.to_wire(args := args if isinstance(args, dict) else {})
    except TranslationError:
        return
    server.script(Call("t", wire_args))
    chat = client.chats.create(model="m", config=config(tool(schema)))
    assert chat.send_message("go").function_calls[0].args == args
    chat.send_message("again")
    assert all(map(is_safe, declared_names(server.declarations())))
    assert server.requests[-1].body["contents"][1]["parts"][0]["functionCall"]["args"] == wire_args


@settings(max_examples=600)
@given(schemas(), POLICIES, st.lists(OBJECTS, max_size=2), st.integers())
def test_law_3_a_rename_keeps_the_meaning(schema, policy, values, seed):
    if not (planned := planned_or_none(schema, policy)):
        return
    chance = random.Random(seed)
    before, after = Draft202012Validator(schema), Draft202012Validator(planned.schema)
    aliases = set(declared_names(planned.schema))
    for args in [*values, *(value_near(chance, schema, schema) for _ in range(15))]:
        try:
            wire_args = planned.to_wire(args)
        except TranslationError:
            assert any(f'"{alias}":' in json.dumps(args) for alias in aliases)
            continue
        assert failures(before.iter_errors(args)) == failures(after.iter_errors(wire_args))
        assert json.dumps(planned.from_wire(wire_args)) == json.dumps(args)


@settings(max_examples=40)
@given(schemas(), OBJECTS, st.booleans())
def test_law_4_with_nothing_to_rename_the_guard_is_invisible(server, schema, args, auto_rename):
    settings_ = config(tool(schema | {"type": "object"}))
    before = copy.deepcopy(settings_)
    server.requests.clear()
    responses = []
    part = {"functionCall": {"id": "1", "name": "t", "args": args}}
    for client in (
        server.client(),
        server.guarded(auto_rename=auto_rename, allow={"in", "from", "$x"}, **LOG),
    ):
        server.script({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]})
        response = client.models.generate_content(model="m", contents="go", config=settings_)
        responses.append(response.model_dump(exclude={"sdk_http_response"}))
    plain, guarded = server.requests
    assert (plain.path, json.dumps(plain.body)) == (guarded.path, json.dumps(guarded.body))
    assert responses[0] == responses[1]
    assert settings_ == before


@settings(max_examples=100)
@given(schemas(), POLICIES)
def test_law_4_the_callers_schema_is_never_changed(schema, policy):
    before = json.dumps(schema)
    lint(tool(schema), **policy)
    assert json.dumps(schema) == before


class Recording:
    """A transport that gives healthy answers, and notes each request and each chunk read."""

    def __init__(self, pieces, args):
        self.events, self.pieces, self.args = [], pieces, args

    def handle(self, request):
        self.events.append((request.method, str(request.url), request.content))
        is_interaction = "interactions" in request.url.path
        whole, chunks = (self.interaction if is_interaction else self.generated)()
        if "sse" not in str(request.url) and not json.loads(request.content).get("stream"):
            return httpx.Response(200, json=whole)
        headers = {"content-type": "text/event-stream"}
        return httpx.Response(200, headers=headers, content=self.stream(chunks))

    def stream(self, chunks):
        for each in chunks:
            self.events.append("read")
            yield sse(each)

    def generated(self):
        calls = [{"functionCall": {"name": "t", "args": self.args}}] * (self.args is not None)
        parts = [*self.pieces, *calls]
        return chunk(*parts, finishReason="STOP"), [*map(chunk, parts), chunk(finishReason="STOP")]

    def interaction(self):
        texts = [{"type": "text", "text": piece} for piece in self.pieces]
        call = {"type": "function_call", "id": "1", "name": "t", "arguments": self.args}
        calls = [call] * (self.args is not None)
        ended = {"id": "i", "status": "requires_action" if calls else "completed"}
        return {**ended, "steps": [{"type": "model_output", "content": texts}, *calls]}, [
            {"event_type": "interaction.created", "interaction": ended | {"status": "in_progress"}},
            *({"event_type": "step.delta", "index": 0, "delta": text} for text in texts),
            *({"event_type": "step.start", "index": 1, "step": each} for each in calls),
            {"event_type": "interaction.completed", "interaction": ended},
        ]

    def converse(self, make, api, schema, wants_json):
        client = make(api_key="k", http_options=mock_options(self.handle))
        settings_ = config(tool(schema)) if schema else {}
        settings_ |= {"response_mime_type": "application/json"} if wants_json else {}
        request = {"model": "m", "config": settings_}
        if api.startswith("interactions"):
            request = {"model": "m", "input": "go", "stream": "stream" in api}
            request |= {"tools": [{"type": "function", **typed_tool(schema)}]} if schema else {}
            form = {"type": "text", "mime_type": "application/json"}
            request |= {"response_format": form} if wants_json else {}
            results = [client.interactions.create(**request)]
        elif api.startswith("chat"):
            chat = client.chats.create(**request)
            send = chat.send_message_stream if "stream" in api else chat.send_message
            results = map(send, ["go", "again"])
        else:
            models = client.models
            send = models.generate_content_stream if "stream" in api else models.generate_content
            results = [send(contents="go", **request)]
        for result in results:
            for answer in result if "stream" in api else [result]:
                self.events.append(answer.model_dump())
        return self.events


PIECES = st.sampled_from(
    [
        *("Done.", " ", "\n", '{"name": "Ann"', '{"name": "t", "note": 1}', "call: me", "```py\n"),
        *("It went via default_api.t(a=1) ", "`default_api.t()`", "\n> default_api.t()\n", "é\n"),
    ]
)


@pytest.mark.parametrize(
    "api", [a + b for a in ("generate", "chat", "interactions") for b in ("", " stream")]
)
@settings(max_examples=40)
@given(
    schema=st.none() | schemas(),
    pieces=st.lists(PIECES, min_size=1, max_size=4),
    has_call=st.booleans(),
    wants_json=st.booleans(),
)
def test_law_4_a_healthy_exchange_is_a_plain_clients(api, schema, pieces, has_call, wants_json):
    assume("".join(pieces).strip())
    if schema:  # the same schema, with safe names
        schema = json.loads(re.sub(r'"(?:in|from|\$x)"|(?<=/)from', safe_name, json.dumps(schema)))
        schema["type"] = "object"
    args = None
    if schema and has_call:  # a key that is spare, beside all that are declared
        args = dict.fromkeys([*declared_names(schema), "spare"], 1)
    guard = functools.partial(GuardedClient, auto_rename=True)
    guarded = Recording(pieces, args).converse(guard, api, schema, wants_json)
    plain = Recording(pieces, args).converse(genai.Client, api, schema, wants_json)
    assert [each for each in guarded if each != "read"] == [e for e in plain if e != "read"]
    opens_with_prose = pieces[0].startswith(("Done", "It", "é")) and "interactions" not in api
    if not schema or wants_json or opens_with_prose:  # it cannot be a leak
        assert guarded == plain


def safe_name(found):
    return re.sub(r"[$\w]+", lambda name: f"my_{name[0].strip('$')}", found[0])
