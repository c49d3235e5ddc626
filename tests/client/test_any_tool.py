"""Any real tool goes through the drop-in, whole."""

import contextlib
import copy
import inspect
import json
import pickle
from unittest import mock

import anyio
import mcp
import mcp.shared.memory
import mcp.types
import pytest
from google.genai import errors, models, types
from google.genai._mcp_utils import mcp_to_gemini_tool

from safetools import Toolbox, UnsupportedSDKError, assert_clean, install, is_guarded
from safetools.testing import Call, FakeGemini

from support import STRING, ask, config, declared_names, events, obj, sync, tool, typed_tool

try:
    from mcp.server import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

SCHEMA = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    **obj({"from": {"type": ["string", "null"]}, "n": {"oneOf": [{"const": 1}, STRING]}}),
}
SENT = json.loads(json.dumps(SCHEMA).replace('"from"', '"from_"'))
JSON_FIELD = "parameters_json_schema"


def mcp_tool(schema, name="t"):
    return mcp.types.Tool.model_validate({"name": name, "inputSchema": schema})


def field_for_a_simple_tool():
    """An older SDK cannot read a tool of `mcp` 2.x at all, so there every one is moved."""
    try:
        mcp_to_gemini_tool(mcp_tool(obj("a")))
    except AttributeError:
        return JSON_FIELD
    return "parameters"


@contextlib.asynccontextmanager
async def session_with(tools):
    """A real session with a real server, in memory."""

    class Server(MCPServer):
        async def list_tools(self):
            return tools

    server = Server("s", log_level="CRITICAL")
    inner = getattr(server, "_lowlevel_server", None) or server._mcp_server
    streams = mcp.shared.memory.create_client_server_memory_streams()
    async with streams as (ours, theirs), anyio.create_task_group() as group:
        group.start_soon(inner.run, *theirs, inner.create_initialization_options())
        async with mcp.ClientSession(*ours) as session:
            await session.initialize()
            yield session
        group.cancel_scope.cancel()


PATHS = {
    "generate": lambda api, c: api.models.generate_content(model="m", contents="go", config=c),
    "stream": lambda api, c: api.models.generate_content_stream(model="m", contents="go", config=c),
    "count": lambda api, c: api.models.count_tokens(model="m", contents="go", config=c),
    "chat": lambda api, c: api.chats.create(model="m", config=c).send_message("go"),
    "message": lambda api, c: api.chats.create(model="m").send_message("go", c),
    "message stream": lambda api, c: api.chats.create(model="m").send_message_stream(
        "go", config=c
    ),
    "cache": lambda api, c: api.caches.create(model="m", config=c),
    "batch": lambda api, c: api.batches.create(model="m", src=[{"contents": "go", "config": c}]),
}


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("path", PATHS)
@sync
async def test_a_dict_that_the_sdk_would_raise_on_goes_as_written(either_way, path, is_async, logs):
    client = either_way.guarded(auto_rename=True, vertexai=path == "count")
    settings = config(typed_tool(SCHEMA))
    before = copy.deepcopy(settings)
    result = PATHS[path](client.aio if is_async else client, settings)
    result = await result if is_async else result
    if "stream" in path:
        assert [each async for each in result] if is_async else list(result)
    (sent,) = map(types.FunctionDeclaration.model_validate, either_way.declarations())
    assert sent == types.FunctionDeclaration(name="t", parameters_json_schema=SENT)
    assert settings == before


@pytest.mark.parametrize("typed_config", [False, True])
@sync
async def test_mcp_tools_and_sessions_go_as_written_beside_those_that_need_no_move(
    either_way, typed_config
):
    client, tools = (
        either_way.guarded(auto_rename=True),
        [mcp_tool(SCHEMA), mcp_tool(obj("a"), "u")],
    )
    async with session_with(tools) as session:
        for given in (tools, [session]):
            either_way.script("Hi.")
            settings = (
                types.GenerateContentConfig(tools=given) if typed_config else {"tools": given}
            )
            await client.aio.models.generate_content(model="m", contents="go", config=settings)
            moved, simple = either_way.declarations()
            assert moved == {"name": "t", JSON_FIELD: SENT}
            assert set(simple) == {"name", field_for_a_simple_tool()}


@sync
async def test_every_page_of_a_session_is_read_and_a_chat_calls_a_moved_tool(either_way):
    class Paged(mcp.ClientSession):
        def __init__(self):
            self.calls = []

        async def list_tools(self, *, params=None):
            page = {"tools": [mcp_tool(SCHEMA, "last" if params else "first")]}
            return mcp.types.ListToolsResult.model_validate(
                page | {"nextCursor": None if params else "2"}
            )

        async def call_tool(self, name, arguments):
            self.calls.append((name, arguments))
            return mcp.types.CallToolResult(content=[])

    client, session = either_way.guarded(auto_rename=True), Paged()
    either_way.script(Call("last", {"from_": "a"}), "Done.")
    await client.aio.chats.create(model="m", config={"tools": [session]}).send_message("go")
    assert session.calls == [("last", {"from": "a"})]
    assert [each["name"] for each in either_way.declarations()] == ["first", "last"]
    assert either_way.requests[-1].body["contents"][1]["parts"][0]["functionCall"]["args"] == {
        "from_": "a"
    }


@pytest.mark.parametrize("path", ["count", "cache", "batch"])
def test_an_mcp_tool_reaches_a_cache_a_count_and_a_batch(either_way, path):
    PATHS[path](
        either_way.guarded(auto_rename=True, vertexai=path == "count"),
        {"tools": [mcp_tool(SCHEMA)]},
    )
    (sent,) = map(types.FunctionDeclaration.model_validate, either_way.declarations())
    assert sent.parameters_json_schema == SENT


@sync
async def test_a_session_gives_the_model_nothing_that_is_not_meant_for_it(gemini):
    class Mixed(mcp.ClientSession):
        def __init__(self):
            pass

        async def list_tools(self):
            more = [
                {},
                {"_meta": {"ui": {"visibility": ["app"]}}},
                {"execution": {"taskSupport": "required"}},
            ]
            tools = [{"name": f"t{n}", "inputSchema": obj(), **each} for n, each in enumerate(more)]
            return mcp.types.ListToolsResult.model_validate({"tools": tools})

        async def call_tool(self, name, arguments):
            private = {"type": "text", "text": "private", "annotations": {"audience": ["user"]}}
            return mcp.types.CallToolResult.model_validate(
                {"content": [{"type": "text", "text": "public"}, private]}
            )

    client = gemini.guarded()
    await client.aio.models.generate_content(model="m", contents="go", config={"tools": [Mixed()]})
    assert [each["name"] for each in gemini.declarations()] == ["t0"]
    assert "public" in str(gemini.requests) and "private" not in str(gemini.requests)


@pytest.mark.parametrize(("has_failed", "key"), [(False, "result"), (True, "error")])
@sync
async def test_the_model_gets_the_result_that_a_session_gave(either_way, has_failed, key):
    result = mcp.types.CallToolResult.model_validate({"content": [], "isError": has_failed})
    async with session_with([mcp_tool(obj())]) as session:
        session.call_tool = mock.AsyncMock(return_value=result)
        await either_way.guarded().aio.models.generate_content(
            model="m", contents="go", config={"tools": [session]}
        )
    (part,) = either_way.requests[-1].body["contents"][-1]["parts"]
    assert part["functionResponse"]["response"] == {key: result.model_dump(exclude_none=True)}


def test_a_plain_mock_of_an_async_method_gives_its_value(gemini):
    client = gemini.guarded()
    with mock.patch.object(
        models.AsyncModels, "generate_content_stream", mock.Mock(return_value=1)
    ):
        assert client.aio.models.generate_content_stream(model="m", contents="go") == 1


ARRAY = {"type": "array"}
FAULTS = [
    (obj("a", additionalProperties=False), "both"),
    (obj({"a": ARRAY}), "both"),
    (obj({"a": {**STRING, "enum": ["", "x"]}}), "both"),
    (obj({"a": {**STRING, "items": STRING}}), "both"),
    (obj({"a": {"ref": "#/defs/A"}}, defs={"A": STRING}), "developer"),
    (obj({"a": {"description": "Any."}}), "vertex"),
    (obj({"a": {"anyOf": [STRING, {"type": "integer"}], "description": "Either."}}), "vertex"),
    ({"anyOf": [obj("a"), obj("b")]}, "both"),
]


@pytest.mark.parametrize("backend", ["developer", "vertex"])
@pytest.mark.parametrize(("schema", "refused_on"), FAULTS, ids=str)
def test_a_typed_schema_is_moved_exactly_where_it_would_get_a_400(
    schema, refused_on, backend, logs
):
    assert_clean(typed_tool(schema))
    with FakeGemini(strict=True) as gemini:
        plain, guarded = (
            make(vertexai=backend == "vertex") for make in (gemini.client, gemini.guarded)
        )
        gemini.script("Hi.", "Hi.", "Hi.")
        is_refused = refused_on in ("both", backend)
        with pytest.raises(errors.ClientError) if is_refused else contextlib.nullcontext():
            ask(plain, typed_tool(schema))
        for _ in range(2):
            assert ask(guarded, typed_tool(schema)).text == "Hi."
        assert (JSON_FIELD in gemini.declarations()[0]) == is_refused
        assert (gemini.requests[0] == gemini.requests[1]) != is_refused
    assert len(events(logs, "moved")) == is_refused


def test_a_free_form_object_is_moved_unless_its_rule_is_ignored_or_the_guard_observes(gemini):
    declaration = typed_tool(obj({"a": {"type": "object", "nullable": True}}))
    ask(gemini.guarded(), declaration)
    assert gemini.declarations() == [tool(obj({"a": {"type": ["object", "null"]}}))]
    for options in ({"ignore": {"object-without-properties"}}, {"observe": True}):
        ask(gemini.guarded(**options), declaration)
        assert "parameters" in gemini.declarations()[0]
    with install(), pytest.raises(Exception, match=r"validation error|has no attribute"):
        ask(gemini.guarded(observe=True), typed_tool(SCHEMA))


@pytest.mark.parametrize("way", ["client", "install"])
def test_a_tracer_or_a_mock_sees_the_call_as_it_was_made(gemini, way):
    settings = {"tools": [*config(typed_tool(SCHEMA))["tools"], mcp_tool(SCHEMA, "u")]}
    original = models.Models.generate_content
    with mock.patch.object(
        models.Models, "generate_content", autospec=True, side_effect=original
    ) as spy:
        if way == "install":
            install(auto_rename=True)
        client = gemini.client() if way == "install" else gemini.guarded(auto_rename=True)
        client.models.generate_content(model="m", contents="go", config=settings)
    seen = spy.call_args.kwargs["config"]
    assert seen == settings and json.dumps(seen["tools"][0]) == json.dumps(settings["tools"][0])
    assert [each[JSON_FIELD] for each in gemini.declarations()] == [SENT] * 2
    assert is_guarded(client) and inspect.iscoroutinefunction(client.aio.models.generate_content)


@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda tool: pickle.loads(pickle.dumps(tool))]
)
def test_a_tracer_can_copy_the_tools_and_send_the_copies(gemini, monkeypatch, copied):
    original, given = models.Models.generate_content, mcp_tool(SCHEMA)

    def traced(self, *, config, **request):
        (tool,) = map(copied, config["tools"])
        tool.name = "copy"
        return original(self, config={"tools": [tool]}, **request)

    monkeypatch.setattr(models.Models, "generate_content", traced)
    client = gemini.guarded(auto_rename=True)
    client.models.generate_content(model="m", contents="go", config={"tools": [given]})
    assert gemini.declarations() == [{"name": "copy", JSON_FIELD: SENT}]
    assert given == mcp_tool(SCHEMA)


async def on_live(client, tools):
    async with client.aio.live.connect(model="m", config={"tools": tools}):
        pass


@sync
async def test_on_live_a_schema_goes_in_the_typed_field_or_a_finding_says_why(either_way, logs):
    client = either_way.guarded(auto_rename=True)
    tree = obj({"children": {**ARRAY, "items": {"$ref": "#"}}})
    expected = {
        "from_": {"type": "STRING", "nullable": True},
        "n": {"anyOf": [{"type": "INTEGER", "format": "enum", "enum": ["1"]}, {"type": "STRING"}]},
    }
    for tools in (
        config(typed_tool(SCHEMA))["tools"],
        [mcp_tool(SCHEMA)],
        Toolbox(tool(SCHEMA), auto_rename=True).tools,
    ):
        await on_live(client, tools)
        assert either_way.declarations()[0]["parameters"] == {
            "type": "OBJECT",
            "properties": expected,
        }
    (finding,) = events(logs, "finding")
    assert finding["path"] == "n" and "told of `oneOf`;" in finding["help"]
    await on_live(client, config(tool(tree, "tree"))["tools"])
    assert either_way.declarations() == [tool(tree, "tree")]
    assert events(logs, "finding")[-1]["tool"] == "tree"


# The published tools


def published(shared, pattern):
    files = sorted((shared / "corpus/tools").glob(pattern))
    return [json.loads(file.read_bytes()) for file in files]


CONSTRAINTS = {
    *("const", "enum", "pattern", "minimum", "maximum", "exclusiveminimum", "exclusivemaximum"),
    *(
        "minlength",
        "maxlength",
        "minitems",
        "maxitems",
        "uniqueitems",
        "multipleof",
        "oneof",
        "dependentrequired",
        "not",
    ),
}


def facts(schema):
    """The names and the kinds of constraint in a schema, whatever its field and spelling."""
    found, pending = {("name", name.rstrip("_")) for name in declared_names(schema)}, [schema]
    for value in pending:
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            found |= {key.replace("_", "").lower() for key in value} & CONSTRAINTS
            for key, member in value.items():
                pending += member.values() if key == "properties" else [member] * (key != "default")
    return found


async def outcomes(gemini, client, tools):
    """For each way to give these tools, what became of each, and the declaration that was sent."""

    async def send(given, schema):
        gemini.script("Hi.")
        try:
            await client.aio.models.generate_content(
                model="m", contents="go", config={"tools": given}
            )
        except Exception as error:
            gemini._model.script.clear()
            return ("400" if isinstance(error, errors.ClientError) else "raises"), None
        (sent,) = gemini.declarations()
        json_schema = sent.get(JSON_FIELD) or sent.get("parametersJsonSchema")
        is_whole = facts(schema) <= facts(sent.get("parameters") or json_schema)
        return ("whole" if is_whole else "loses"), sent

    found, listed = {"dict": [], "Tool": [], "session": []}, []
    async with session_with(listed) as session:
        for each in tools:
            schema = each["parametersJsonSchema"]
            listed[:] = [mcp_tool(copy.deepcopy(schema))]
            given = {
                "dict": config(typed_tool(schema))["tools"],
                "Tool": copy.deepcopy(listed),
                "session": [session],
            }
            for way in found:
                found[way].append(await send(given[way], schema))
    return found


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("vertexai", [False, True])
def test_every_published_mcp_tool_arrives_whole_and_only_those_that_need_it_change(
    shared, vertexai, logs
):
    tools = [each for server in published(shared, "mcp-*.json") for each in server]
    names = {name for each in tools for name in declared_names(each["parametersJsonSchema"])}
    assert len(tools) == 671
    with FakeGemini(strict=True) as gemini:
        plain = anyio.run(outcomes, gemini, gemini.client(vertexai=vertexai), tools)
        guarded = anyio.run(outcomes, gemini, gemini.guarded(allow=names, vertexai=vertexai), tools)
    for way in plain:
        verdicts = [verdict for verdict, _ in plain[way]]
        print(way, {each: verdicts.count(each) for each in sorted({*verdicts})})
        assert {verdict for verdict, _ in guarded[way]} == {"whole"}
        for each, (verdict, before), (_, after) in zip(
            tools, plain[way], guarded[way], strict=True
        ):
            if verdict == "whole" and json.dumps(before) != json.dumps(after):
                assert comes_back_empty(before["parameters"]) or loses_text(each, before), each[
                    "name"
                ]


def comes_back_empty(schema, is_root=True):
    inner = [*schema.get("properties", {}).values(), *schema.get("any_of", ())]
    inner += [schema["items"]] if "items" in schema else []
    is_free = schema.get("type") == "OBJECT" and not (is_root or schema.get("properties"))
    return is_free or any(comes_back_empty(each, False) for each in inner)


def loses_text(declaration, sent):
    """Whether the SDK has dropped a text, a default, a union, a reference or a map's values."""
    written, sent = json.dumps(declaration["parametersJsonSchema"]), json.dumps(sent["parameters"])
    written = written.replace('"default": null', "")
    keys = (
        '"description"',
        '"default"',
        '"additionalProperties": {"',
        '"additionalProperties": f',
        '"minLength"',
        '"enum"',
    )
    has_lost_branches = "anyOf" in written and not ("any_of" in sent or "nullable" in sent)
    has_lost_target = "$ref" in written and "{}" in sent
    return (
        has_lost_branches
        or has_lost_target
        or any(written.count(key) > sent.count(key) for key in keys)
    )


@pytest.mark.slow
@pytest.mark.parametrize("vertexai", [False, True])
def test_on_live_no_published_mcp_tool_goes_in_the_json_field_without_a_finding(
    shared, vertexai, logs
):
    in_json = []
    with FakeGemini(strict=True) as gemini:
        client = gemini.guarded(auto_rename=True, vertexai=vertexai)
        for server in published(shared, "mcp-*.json"):
            schemas = [each["parametersJsonSchema"] for each in server]
            names = [f"t{len(gemini.requests)}_{number}" for number in range(len(server))]
            for tools in (
                config(*map(typed_tool, schemas, names))["tools"],
                list(map(mcp_tool, schemas, names)),
            ):
                anyio.run(on_live, client, tools)
                for schema, sent in zip(schemas, gemini.declarations(), strict=True):
                    in_json += [sent["name"]] * ("parameters" not in sent)
                    wire = (
                        sent.get("parameters")
                        or sent.get(JSON_FIELD)
                        or sent["parametersJsonSchema"]
                    )
                    assert len({*declared_names(wire)}) == len({*declared_names(schema)})
    explained = {each["tool"] for each in events(logs, "finding") if "no arguments" in each["help"]}
    print(
        len({*in_json}),
        "in the JSON field;",
        len({e["tool"] for e in events(logs, "finding")}),
        "with findings",
    )
    assert {*in_json} <= explained


@pytest.mark.slow
@pytest.mark.parametrize("vertexai", [False, True])
def test_every_published_declaration_passes_the_lint_and_is_taken(shared, vertexai):
    with FakeGemini(strict=True) as gemini:
        client = gemini.guarded(auto_rename=True, vertexai=vertexai)
        for each in (each for file in published(shared, "*.json") for each in file):
            for declaration in (each, typed_tool(each["parametersJsonSchema"], each["name"])):
                assert_clean(declaration, auto_rename=True)
                gemini.script("Hi.")
                assert ask(client, declaration).text == "Hi."
                gemini.requests.clear()


def converting(monkeypatch, **declared):
    """Make the SDK declare each MCP tool so, where `declared` maps fields to functions of it."""

    def convert(tool):
        fields = {field: make(tool.inputSchema) for field, make in declared.items()}
        return types.Tool(function_declarations=[{"name": tool.name, **fields}])

    monkeypatch.setattr("google.genai._transformers.mcp_to_gemini_tool", convert)


def test_the_real_schema_is_sent_whichever_field_the_sdk_puts_its_stand_in_in(gemini, monkeypatch):
    converting(monkeypatch, parameters_json_schema=dict)
    ask(gemini.guarded(auto_rename=True), tools=[mcp_tool(SCHEMA)])
    assert gemini.declarations()[0][JSON_FIELD] == SENT


def test_a_request_that_still_holds_a_stand_in_is_refused(gemini, monkeypatch):
    converting(monkeypatch, parameters=lambda schema: {**schema, "default": None})
    with pytest.raises(UnsupportedSDKError, match='MCP tool "t"'):
        ask(gemini.guarded(auto_rename=True), tools=[mcp_tool(SCHEMA)])
    assert gemini.requests == []


def test_the_probe_notices_a_conversion_that_leaves_nothing_of_the_stand_in(gemini, monkeypatch):
    monkeypatch.setattr("google.genai._mcp_utils._filter_to_supported_schema", lambda schema: {})
    with pytest.raises(UnsupportedSDKError, match="loses an MCP tool's schema"):
        ask(gemini.guarded(auto_rename=True), tools=[mcp_tool(SCHEMA, "never_seen")])
    assert gemini.requests == []


@sync
async def test_the_meta_of_a_sessions_result_does_not_go_to_gemini(gemini, monkeypatch):
    async def call_tool(*args, **kwargs):
        resource = {"uri": "file:///a", "text": "b", "_meta": {"token": "secret"}}
        content = [{"type": "resource", "resource": resource, "_meta": {"token": "secret"}}]
        result = {"content": content, "_meta": {"token": "secret"}}
        result = mcp.types.CallToolResult.model_validate(result)
        result.content[0].resource.uri = "file:///a"  # the SDK cannot send mcp 1.x's `AnyUrl`
        return result

    async with session_with([mcp_tool(obj("a"))]) as session, gemini.guarded().aio as aio:
        monkeypatch.setattr(session, "call_tool", call_tool)
        await aio.models.generate_content(model="m", contents="go", config={"tools": [session]})
    sent = json.dumps(gemini.requests[-1].body)
    assert "file:///a" in sent and "secret" not in sent


@pytest.mark.parametrize("stray", [{"required": ["from"]}, {"descripton": "Sends."}])
def test_a_key_that_a_move_would_drop_is_refused_by_name_as_by_a_plain_client(gemini, stray):
    with pytest.raises(ValueError, match=next(iter(stray))):
        ask(gemini.guarded(auto_rename=True), typed_tool(SCHEMA) | stray)
    assert gemini.requests == []
