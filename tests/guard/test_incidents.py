"""A collapsed turn is saved, and bisected later."""

import json
import os
import pickle

import pytest
from click.testing import CliRunner

import safetools
from safetools import MalformedCallError
from safetools._cli import main
from safetools.testing import Collapse, FakeGemini

from support import RAISE, ask, config, obj, tool

TOOLS = [tool(obj("from"), "mail/send"), tool(obj("page_size", "from"), "search")]
HISTORY = [
    {"role": "model", "parts": [{"function_call": {"name": "search", "args": {"page_size": 1}}}]},
    {"role": "user", "parts": [{"function_response": {"name": "search", "response": {}}}]},
    {"role": "user", "parts": [{"text": "again"}]},
]
POLICY = {"case": "camel", "auto_rename": True}


@pytest.fixture
def gemini():
    with FakeGemini(trigger={"from", "pageSize"}) as fake:
        yield fake


@pytest.fixture
def error(gemini):
    choice = {"function_calling_config": {"allowed_function_names": ["mail/send", "search"]}}
    settings = {"system_instruction": "Be brief.", "temperature": 0.5, "tool_config": choice}
    with pytest.raises(MalformedCallError) as caught:
        ask(gemini.guarded(**RAISE, **POLICY), *TOOLS, contents=HISTORY, **settings)
    return caught.value


@pytest.fixture
def file(error, tmp_path):
    error.save(tmp_path / "incident.json")
    return tmp_path / "incident.json"


@pytest.mark.parametrize("form", ["error", "pickle", "file"])
@pytest.mark.parametrize("policy", [None, {}, POLICY])
def test_bisect_sends_what_production_sent_and_answers_in_its_names(
    gemini, error, file, form, policy
):
    incident = {"error": error, "pickle": pickle.loads(pickle.dumps(error)), "file": file}[form]
    client = gemini.client() if policy is None else gemini.guarded(**policy)
    diagnosis = safetools.bisect(client, incident=incident)
    assert (diagnosis.tools, diagnosis.properties) == (("search",), ("page_size",))
    assert diagnosis.rename == {"pageSize": "pageSize_"}
    production, first, *_, last = gemini.requests
    assert (first.path, first.body) == (production.path, error.request)
    assert last.body["contents"][0]["parts"][0]["functionCall"]["args"] == {"pageSize_": 1}


def test_a_fix_in_the_policy_is_tried_on_the_incident(gemini, file):
    client = gemini.guarded(rename={"pageSize": "size"})
    assert safetools.bisect(client, incident=file).outcome == "not-reproduced"


def test_the_file_is_private_even_where_one_was_there_and_has_no_key(gemini, tmp_path):
    (file := tmp_path / "incident.json").touch(0o644)
    client = gemini.guarded(on_malformed=lambda error: error.save(file), api_key="secret-1")
    server = {"streamableHttpTransport": {"url": "u", "headers": {"Authorization": "secret-2"}}}
    builtins = [{"mcpServers": [server]}, {"googleMaps": {"authConfig": {"apiKey": "secret-3"}}}]
    builtins.append({"retrieval": {"externalApi": {"authorization": "secret-4"}}})
    tools = [*config(tool(obj("api_key")))["tools"], *builtins]
    gemini.script(Collapse())
    ask(client, http_options={"extra_body": {"tools": tools}})
    saved = json.loads(file.read_text())
    assert (saved["version"], saved["model"], saved["attempts"]) == (1, "m", 1)
    assert saved["request"]["tools"][0] == tools[0]
    assert "secret" not in file.read_text()
    assert os.name != "posix" or file.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text[: len(text) // 2], r"incident\.json:\d+:\d+: the incident is cut off"),
        (lambda text: "", "cut off"),
        (lambda text: "[]", "not an incident"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2.*upgrade"),
        (lambda text: text.replace('"request"', '"x"'), "'request' is missing"),
        (lambda text: text.replace('"generate"', '"live"'), "only a request of models"),
        (lambda text: text.replace('"camel"', "7"), "case must be"),
    ],
)
def test_a_bad_file_gets_a_clear_error_and_nothing_is_sent(gemini, file, spoil, words):
    file.write_text(spoil(file.read_text()))
    with pytest.raises(ValueError, match=words):
        safetools.bisect(gemini.client(), incident=file)
    result = CliRunner().invoke(main, ["bisect", "--incident", str(file), "--dry-run"])
    assert (result.exit_code, result.stderr.count("incident.json")) == (2, 1)
    assert len(gemini.requests) == 1


def test_the_command_takes_the_policy_of_the_project(environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS))
    (tmp_path / "pyproject.toml").write_text('[tool.safetools]\nauto_rename = true\ncase = "camel"')
    command = ["bisect", "tools.json", "--model", "m", "--prompt", "go"]
    assert "property: page_size" in CliRunner().invoke(main, command).stdout
    assert "not-reproduced" in CliRunner().invoke(main, [*command, "--case", "none"]).stdout


def test_an_address_is_saved_without_its_secrets(gemini, tmp_path):
    file = tmp_path / "incident.json"
    server = {"type": "mcp_server", "name": "s", "url": "https://ann:secret@host/x?token=secret"}
    gemini.script(Collapse())
    gemini.guarded(on_malformed=lambda error: error.save(file)).interactions.create(
        model="m", input="go", tools=[server, {"type": "function", "name": "t"}]
    )
    assert "secret" not in file.read_text()
    assert json.loads(file.read_text())["request"]["tools"][0]["url"] == "https://host"


@pytest.mark.parametrize("kind", ["malformed", "leaked", "cut-off", "empty", "stopped"])
def test_bisect_looks_for_the_incidents_own_kind(tmp_path, kind):
    file, options = tmp_path / "incident.json", {"act_on": "all", "auto_rename": True}
    with FakeGemini(trigger={"page_size"}, collapse=kind) as gemini:
        client = gemini.guarded(on_malformed=lambda error: error.save(file), **options)
        list(client.models.generate_content_stream(model="m", contents="go", config=config(*TOOLS)))
        assert safetools.bisect(client, incident=file).tools == ("search",)
    with FakeGemini(
        trigger={"page_size"}, collapse="leaked" if kind == "empty" else "empty"
    ) as other:
        assert safetools.bisect(other.client(), incident=file).outcome == "not-reproduced"


@pytest.mark.parametrize(
    ("uri", "saved"),
    [
        ("https://h.invalid/bot1:s3cr3t/photos/a.jpg", "https://h.invalid/***/a.jpg"),
        ("https://u:s3cr3t@h.invalid/s3cr3t.pdf?key=s3cr3t", "https://h.invalid/***"),
        *[("gs://bucket/2026/a.pdf",) * 2],
        *[("https://generativelanguage.googleapis.com/v1beta/files/a1",) * 2],
    ],
)
def test_a_files_address_is_masked_where_bisect_can_do_without_it(gemini, tmp_path, uri, saved):
    contents = {"parts": [{"text": "See."}, {"file_data": {"file_uri": uri}}]}
    with pytest.raises(MalformedCallError) as caught:
        ask(gemini.guarded(allow={"from"}, **RAISE), *TOOLS[1:], contents=contents)
    caught.value.save(file := tmp_path / "incident.json")
    assert f'"{saved}"' in file.read_text() and "s3cr3t" not in file.read_text()
    assert safetools.bisect(gemini.client(), incident=file).tools == ("search",)
    assert (saved in json.dumps(gemini.requests[-1].body)) == (saved == uri)


SIGNED = "https://h.invalid/s3cr3t/a.pdf?X-Goog-Signature=s3cr3t&Expires=1"
RESULT = {
    "link": SIGNED,
    "tools": [{"type": "function", "note": f"Get it at {SIGNED}, today."}],
    "raw": json.dumps({"url": SIGNED}).replace("/", r"\/").replace("&", r"\u0026"),
    "database": "postgres://ann:s3cr3t@h.invalid",
    "access_token": "s3cr3t",
    "key": "kept",
    "text": json.dumps([{"password": "s3cr3t", "n": None}]),
    "credentials": {"value": "s3cr3t", "ttl": 5},
    "Set-Cookie": ["s3cr3t"],
    "id_token": "s3cr3t",
    "page_token": "kept",
    "valid_tokens": ["kept"],
}
EXTRA_BODY = {
    "api_key": "s3cr3t",
    "key": "s3cr3t",
    "gateway": {"x-goog-api-key": "s3cr3t", "clientSecret": "s3cr3t", "region": "eu"},
    **dict.fromkeys(("api_keys", "hf_token", "virtual_key"), "s3cr3t"),
    "extra_headers": {"X-Mine": "s3cr3t"},
    "labels": {"mine": "AIza" + "s3cr3t".ljust(35, "x")},
}


def test_no_key_or_signed_address_is_saved_and_the_rest_is_sent_again(gemini, tmp_path):
    result = {"function_response": {"name": "search", "response": RESULT}}
    contents = [HISTORY[0], {"role": "user", "parts": [result]}]
    schema = obj("api_key", **{"$id": "https://h.invalid/answer"})
    settings = {"response_json_schema": schema, "http_options": {"extra_body": EXTRA_BODY}}
    with pytest.raises(MalformedCallError) as caught:
        ask(gemini.guarded(**RAISE, **POLICY), *TOOLS, contents=contents, **settings)
    caught.value.save(file := tmp_path / "incident.json")
    assert "s3cr3t" not in file.read_text()
    assert safetools.bisect(gemini.client(), incident=file).tools == ("search",)
    sent, masked = gemini.requests[-1].body, "https://h.invalid/***/a.pdf"
    assert sent["contents"][1]["parts"][0]["functionResponse"]["response"] == {
        "link": masked,
        "tools": [{"type": "function", "note": f"Get it at {masked}, today."}],
        "raw": json.dumps({"url": masked}),
        "database": "postgres://h.invalid/***",
        "access_token": "***",
        "key": "kept",
        "text": json.dumps([{"password": "***", "n": None}]),
        "credentials": {"value": "***", "ttl": 5},
        "Set-Cookie": ["***"],
        "id_token": "***",
        "page_token": "kept",
        "valid_tokens": ["kept"],
    }
    assert (sent["gateway"], "api_key" in sent) == ({"region": "eu"}, False)
    assert sent["generationConfig"]["responseJsonSchema"] == schema


@pytest.mark.parametrize(
    "result", [RESULT, json.dumps(RESULT), SIGNED, [{"type": "text", "text": json.dumps(RESULT)}]]
)
def test_an_interaction_is_saved_without_keys_and_signed_addresses(gemini, tmp_path, result):
    steps = [
        {"type": "user_input", "content": [{"type": "text", "text": f"Read {SIGNED}"}]},
        {"type": "function_call", "id": "c", "name": "t", "arguments": {"url": SIGNED}},
        {"type": "function_result", "call_id": "c", "name": "t", "result": result},
    ]
    gemini.script(Collapse())
    file = tmp_path / "incident.json"
    gemini.guarded(
        on_malformed=lambda error: error.save(file), retry_malformed=0
    ).interactions.create(
        model="m", input=steps, tools=[{"type": "function", "name": "t"}], extra_body=EXTRA_BODY
    )
    assert "s3cr3t" not in file.read_text()
    assert "h.invalid/***/a.pdf" in str(json.loads(file.read_text())["request"]["input"][2])
