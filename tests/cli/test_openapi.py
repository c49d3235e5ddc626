"""OpenAPI documents, in the lint and in the toolbox."""

import json
import socket
import sys
from pathlib import Path

import pytest

from safetools import Toolbox, ToolFileError, plan
from safetools._cli import main
from safetools._schema.graph import Graph
from safetools.testing import Call
from safetools.testing._model import sample

from support import STRING, events, obj, run, sync

pytestmark = pytest.mark.usefixtures("project")

FROM = {"name": "from", "in": "query", "schema": STRING}
YAML = """\
openapi: 3.0.3
info: {title: Mail, version: "1"}
paths:
  /messages:
    get:
      operationId: list_messages
      parameters: [{name: from, in: query, schema: {type: string}}]
      responses: {200: {description: Some.}}
"""


@pytest.fixture
def fastmcp():
    return pytest.importorskip("fastmcp")


def lint(paths, *flags, **fields):
    document = {"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "paths": paths}
    Path("api.json").write_text(json.dumps(document | fields, indent=1))
    return run("lint", "api.json", *flags)


def body(schema):
    return {"requestBody": {"content": {"application/json": {"schema": schema}}}}


def test_a_finding_names_the_operation_and_its_line(fastmcp):
    Path("api.yaml").write_text(YAML)
    done = run("lint", "api.yaml")
    assert (done.exit_code, done.stderr) == (1, "")
    assert done.stdout.startswith("api.yaml:5:5: error[keyword] list_messages: from is")
    assert "(GET /messages)\n" in done.stdout
    assert run("lint", "-", "--auto-rename", input=YAML).stdout == "Checked 1 tool: no findings.\n"
    assert "list_messages  from      from_" in run("plan", "api.yaml", "--auto-rename").stdout


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ({"$ref": "#/components/pathItems/b"}, "drops operations of /b: it does not read `$ref`"),
        ({"query": {}}, "drops QUERY /b"),
        ({"get": {"parameters": [{"$ref": "#/components/parameters/x"}]}}, "a part of GET /b"),
        ({"get": {"parameters": [{"$ref": "shared.yaml#/x"}]}}, "a part of GET /b"),
        ({"put": {"requestBody": {"$ref": "#/components/requestBodies/x"}}}, "a part of PUT /b"),
        ({"put": body({"$ref": "#/components/schemas/x"})}, "a part of PUT /b"),
    ],
)
def test_what_fastmcp_drops_is_reported(fastmcp, item, words):
    done = lint({"/a": {"get": {}}, "/b": item}, "--strict")
    assert (done.exit_code, done.stderr, done.stdout.count("[dropped-operation]")) == (1, "", 1)
    assert words in done.stdout


def test_no_reference_is_fetched_and_the_api_is_not_called(fastmcp):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        assert lint({"/a": {"get": {}}}, servers=[{"url": url}]).exit_code == 0
        for schema in ({"$ref": f"{url}/x.json"}, obj({"a": {"$ref": f"{url}/x.json"}})):
            done = lint({"/a": {"put": body(schema)}})
            assert done.exit_code == 2 and "External or non-local reference" in done.stdout
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_document_that_fastmcp_cannot_read_is_a_clear_error(fastmcp):
    Path("old.yaml").write_text(YAML.replace("openapi: 3.0.3", 'swagger: "2.0"'))
    Path("number.yaml").write_text(YAML.replace('"1"', "1.0"))
    for done, words in (
        (run("lint", "old.yaml"), "does not read Swagger 2"),
        (run("lint", "number.yaml"), "2:21: error[malformed-schema] FastMCP cannot read this"),
        (lint({"/a": {"get": {"parameters": [{"name": "a"}]}}}), "paths./a.get.parameters.0"),
        (lint({}), "makes no tool"),
        (lint([]), "FastMCP cannot read"),
    ):
        assert (done.exit_code, done.stderr) == (2, "") and words in done.stdout


def test_without_the_extra_or_in_a_folder_a_line_says_how(monkeypatch, logs):
    monkeypatch.setitem(sys.modules, "fastmcp", None)
    done = lint({"/a": {"get": {"parameters": [FROM]}}})
    assert done.exit_code == 2 and "its `openapi` extra" in done.stdout
    Path("bad.yaml").unlink()
    for done in (run("lint", "."), run("lint", "api.json", "--skip-other-files")):
        assert done.exit_code == 0 and "to check its operations, name it" in done.stdout
    (toolbox := Toolbox()).load(".")
    assert (toolbox.names, len(events(logs, "finding"))) == (("send",), 1)
    with pytest.raises(ToolFileError, match="from_openapi"):
        toolbox.load("api.json")


@pytest.mark.parametrize(("name", "count", "renamed"), [("resend", 104, 35), ("twilio", 197, 11)])
@sync
async def test_a_renamed_call_makes_the_request_that_fastmcp_would(
    fastmcp, shared, gemini, name, count, renamed
):
    import httpx2

    file, sent = shared / f"corpus/openapi/{name}.json", []

    def answer(request):
        text = request.read()
        boundary = request.headers.get("content-type", "").partition("boundary=")[2].encode()
        headers = [(key, value.replace(boundary, b"")) for key, value in request.headers.raw]
        sent.append((request.method, str(request.url), headers, text.replace(boundary, b"")))
        return httpx2.Response(200, json={})

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer), base_url="http://api.invalid")
    api = fastmcp.FastMCP.from_openapi(json.loads(file.read_bytes()), http, validate_output=False)
    client, compared = gemini.guarded(auto_rename=True), 0
    box = client.toolbox
    async with fastmcp.Client(api) as session, client.aio as aio:
        await box.add_mcp(session)
        for tool in await session.list_tools():
            planned = plan(tool, auto_rename=True)
            if planned.schema == tool.input_schema:
                continue
            args = valid_sample(tool.input_schema)
            assert planned.to_wire(args) != args
            gemini.script(Call(planned.name, planned.to_wire(args)))
            settings = {"tools": box.select(tool.name)}
            turn = await aio.models.generate_content(model="m", contents="go", config=settings)
            (part,) = await box.arespond(turn.function_calls)
            assert "error" not in part.function_response.response
            await session.call_tool(tool.name, args)
            assert sent.pop() == sent.pop()
            compared += 1
    assert (len(box.names), compared) == (count, renamed)


def valid_sample(schema):
    """A value for every property, with Twilio's ids in the form that their patterns ask for."""
    args = sample(Graph(schema).root)
    for key, member in schema["properties"].items():
        if "{32}" in (pattern := member.get("pattern", "")):
            args[key] = pattern.lstrip("^(")[:2] + "0" * 32
    return args


@pytest.mark.parametrize(("name", "count"), [("resend", 104), ("twilio", 197)])
def test_the_published_documents_lint(fastmcp, shared, name, count):
    file = str(shared / f"corpus/openapi/{name}.json")
    assert run("lint", file).exit_code == 1
    assert run("lint", file, "--auto-rename").stdout == f"Checked {count} tools: no findings.\n"


def with_queries(schemas, **more):
    """A document with an operation for each schema, which is that of its parameter `q`."""
    answers = {"200": {"description": "Ok."}}
    paths = {
        f"/p{n}": {
            "get": {
                "operationId": f"p{n}",
                "parameters": [{"in": "query", **each}],
                "responses": answers,
            }
        }
        for n, each in enumerate(schemas)
    }
    document = {"openapi": "3.0.3", "info": {"title": "t", "version": "1"}, "paths": paths, **more}
    Path("api.json").write_text(json.dumps(document, indent=1))
    return run("lint", "api.json")


def test_one_invalid_value_is_named_and_the_other_operations_are_checked(fastmcp):
    done = with_queries(
        [
            {"name": "q", "schema": {"type": "string", "enum": []}},
            {"name": "from", "schema": {"type": "string"}},
        ]
    )
    assert done.exit_code == 1 and "error[keyword] p1: from" in done.stdout
    assert "paths./p0.get.parameters.0.schema.enum: List should have at least 1" in done.stdout


def test_a_reference_that_fastmcp_leaves_dangling_says_how_to_mend_the_document(fastmcp):
    shared = {"parameters": {"P": {"name": "p", "in": "query", "schema": {"type": "string"}}}}
    schema = {"type": "array", "items": {"$ref": "#/components/parameters/P/schema"}}
    done = with_queries([{"name": "q", "schema": schema}], components=shared)
    assert "FastMCP leaves a reference" in done.stdout and "$defs" not in done.stdout


def test_one_finding_in_each_operation_is_folded(fastmcp):
    done = with_queries([{"name": "q", "schema": {"type": "string", "pattern": "("}}] * 20)
    assert done.stdout.count("unusable-pattern") == 1 and "20 properties of 20 tools" in done.stdout


def test_a_terminal_sees_progress(fastmcp, monkeypatch, capsys):
    with_queries([{"name": "q", "schema": {"type": "string"}}])
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with pytest.raises(SystemExit):
        main(["lint", "api.json"])
    assert "FastMCP has made 1 tools" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("more", "place", "cure"),
    [
        ({"unevaluatedProperties": False}, "unevaluatedProperties", '{"not": {}}'),
        ({"properties": {"a": True}}, "properties.a", "{}"),
        ({"properties": {"a": {"items": False}}}, "properties.a.items", '{"not": {}}'),
    ],
)
def test_valid_openapi_that_fastmcp_cannot_read_is_named_as_such(fastmcp, more, place, cure):
    def lint_with(schema):
        return lint({"/a": {"post": body(obj("a") | schema)}})

    done = lint_with(more)
    assert done.exit_code == 1 and "1 error, 0 warnings" in done.stdout
    where = f"paths./a.post.requestBody.content.application/json.schema.{place}"
    assert f"FastMCP cannot read {where}: " in done.stdout and f"write `{cure}`" in done.stdout
    assert "Input should" not in done.stdout and "api.json:1:" not in done.stdout
    cured = json.dumps(more).replace("false", cure).replace("true", cure)
    assert lint_with(json.loads(cured)).exit_code == 0
