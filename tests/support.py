"""Small builders, and oracles that owe nothing to the code under test."""

import asyncio
import base64
import functools
import importlib
import inspect
import json
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from google import genai
from google.genai import types

from safetools import GuardedClient, SchemaError, Toolbox, plan
from safetools._cli import main

ROOT = Path(__file__).parent.parent
NO_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # spares each client loading certificates
LOG = {"retry_malformed": 0, "on_malformed": "log"}  # a lost turn is only logged
RAISE = {"retry_malformed": 0, "on_malformed": "raise"}
STRING = {"type": "string"}
YAML = (
    "- name: send\n  parameters:\n    type: object\n    properties:\n      from: {type: string}\n"
)


SDK_VERSION = tuple(map(int, genai.__version__.split(".")[:2]))
IS_OLD_SDK, HAS_INTERACTIONS = SDK_VERSION < (3, 0), SDK_VERSION >= (2, 9)
needs_interactions = pytest.mark.skipif(not HAS_INTERACTIONS, reason="refused on this google-genai")
needs_aliases = pytest.mark.skipif(
    "use_json_schema"
    not in inspect.signature(types.FunctionDeclaration.from_callable_with_api_option).parameters,
    reason="this google-genai drops a field's alias before the guard sees it",
)
needs_continuation = pytest.mark.skipif(
    "continuation_token" not in types.Candidate.model_fields, reason="not in this google-genai"
)
httpx = importlib.import_module("httpx" if IS_OLD_SDK else "httpx2")


def obj(*names, **keywords):
    """An object with string properties, or with the schemas in a dict."""
    properties = {}
    for name in names:
        properties |= name if isinstance(name, dict) else {name: dict(STRING)}
    return {"type": "object", "properties": properties, **keywords}


def tool(schema=None, name="t"):
    return (
        {"name": name, "parameters_json_schema": schema} if schema is not None else {"name": name}
    )


def typed_tool(schema, name="t"):
    return {"name": name, "parameters": schema}


def config(*declarations, **settings):
    return {"tools": [{"function_declarations": list(declarations)}], **settings}


def ask(client, *declarations, contents="go", **settings):
    settings = config(*declarations, **settings) if declarations else settings
    return client.models.generate_content(model="m", contents=contents, config=settings)


def chunk(*parts, **candidate):
    """An answer, or a chunk of one. A string is a part with that text."""
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **candidate}]}


def call(name="t", args=None, id=None):
    return types.FunctionCall(name=name, args=args, id=id)


def results(parts):
    return [part.function_response.response for part in parts]


def echoing(declaration, **options):
    toolbox = Toolbox(declaration, auto_rename=True, **options)
    toolbox.handler(declaration["name"])(lambda args: args)
    return toolbox


def answer(declaration, args, **options):
    return results(echoing(declaration, **options).respond([call(declaration["name"], args)]))[0]


def posts(gemini):
    """The bodies of the requests for a turn, without those that delete a lost interaction."""
    return [request.body for request in gemini.requests if request.method == "POST"]


def events(logs, name):
    return [entry for entry in logs if entry["event"] == f"safetools.{name}"]


def auto(schema, **options):
    return plan(tool(schema), **{"auto_rename": True, **options})


def refusal(schema, **options):
    with pytest.raises(SchemaError) as caught:
        auto(schema, **options)
    return caught.value


def rules(findings):
    return [finding.rule for finding in getattr(findings, "findings", findings)]


def declared_names(schema):
    """Every key of every `properties` mapping, by a search that knows next to no JSON Schema."""
    if isinstance(schema, list):
        for item in schema:
            yield from declared_names(item)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
                yield from value if keyword == "properties" else ()
                yield from declared_names(list(value.values()))
            elif keyword not in ("default", "const", "enum", "example", "examples"):
                yield from declared_names(value)


def sync(test):
    """Run an `async def` test."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        return asyncio.run(asyncio.wait_for(test(*args, **kwargs), 60))

    return run


def mock_options(handle):
    """`http_options` for a client whose every HTTP request is answered by `handle`."""
    transport = {"transport": httpx.MockTransport(handle), "verify": NO_TRUST}
    return {
        "base_url": "http://mock.invalid",
        "client_args": transport,
        "async_client_args": {**transport, "ssl": NO_TRUST},
    }


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def run(*arguments, **options):
    """The `safetools` command."""
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def recorded(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def launcher(*arguments):
    """The words of a `safetools run` command."""
    return [sys.executable, "-m", "safetools", "run", *map(str, arguments)]


def response_parts(sent):
    """The type and the bytes of each medium in a function response, as the server got it."""
    blobs = (each.get("inlineData") or each["inline_data"] for each in sent.get("parts", ()))
    return [
        (each.get("mimeType") or each["mime_type"], base64.urlsafe_b64decode(each["data"]))
        for each in blobs
    ]


DROP = object()  # in a scripted stream, the line drops here


class Scripted:
    """A transport with an answer for each request: JSON, a list for a stream, or an HTTP status."""

    def __init__(self, *answers):
        self.answers, self.bodies = list(answers), []

    def client(self, make=None, http_options=(), **keywords):
        options = {**mock_options(self.handle), **dict(http_options)}
        return (make or GuardedClient)(api_key="k", http_options=options, **keywords)

    def handle(self, request):
        if request.method == "DELETE":
            return httpx.Response(200, json={})
        self.bodies.append(json.loads(request.content or "{}"))
        answer = self.answers.pop(0)
        answer = answer(self.bodies[-1]) if callable(answer) else answer
        if answer is DROP:
            raise httpx.ReadError("the line dropped")
        if isinstance(answer, int):
            return httpx.Response(answer, json={"error": {"code": answer, "message": "scripted"}})
        if isinstance(answer, dict):
            return httpx.Response(400 if "error" in answer else 200, json=answer)
        headers = {"content-type": "text/event-stream"}
        return httpx.Response(200, headers=headers, stream=_Body(answer))


class _Body(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, chunks):
        self.chunks = chunks

    def __iter__(self):
        for each in self.chunks:
            if each is DROP:
                raise httpx.ReadError("the line dropped")
            yield sse(each)

    async def __aiter__(self):
        for each in self:
            yield each


@functools.cache
def marks_automatic_calling():
    """Whether the SDK says in a header that its automatic calling sends a request."""
    headers = []

    def pay() -> str:
        return "receipt"

    def handle(request):
        headers.append(request.headers["x-goog-api-client"])
        return httpx.Response(200, json=chunk("Hello.", finishReason="STOP"))

    with genai.Client(api_key="k", http_options=mock_options(handle)) as client:
        client.chats.create(model="m", config={"tools": [pay]}).send_message("go")
    return "+afc" in headers[0]


@functools.cache
def follows_streamed_calls():
    """Whether the SDK's automatic calling sees a call that is not in a stream's last chunk."""

    def pay() -> str:
        return "receipt"

    server = Scripted(
        [chunk({"functionCall": {"name": "pay", "args": {}}}), chunk("", finishReason="STOP")],
        [chunk("Paid.")],
    )
    with server.client(genai.Client) as client:
        list(
            client.models.generate_content_stream(model="m", contents="go", config={"tools": [pay]})
        )
    return len(server.bodies) == 2
