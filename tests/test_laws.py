"""The four laws, on generated schemas and arguments."""

import copy
import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from safetools import RESERVED, SchemaNameError, TranslationError, lint, plan
from safetools.testing import Call, FakeGemini

from strategies import OBJECTS, POLICIES, schemas, value_near
from support import ask, config, declared_names, rules, tool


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
    client, planned = server.guarded(**policy), planned_or_none(schema, policy)
    server.requests.clear()
    if planned is None:
        with pytest.raises(SchemaNameError):
            ask(client, tool(schema))
        assert server.requests == []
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
    settings_ = config(tool(schema))
    before = copy.deepcopy(settings_)
    server.requests.clear()
    responses = []
    part = {"functionCall": {"id": "1", "name": "t", "args": args}}
    for client in (
        server.client(),
        server.guarded(auto_rename=auto_rename, allow={"in", "from", "$x"}),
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
