import base64
import contextlib
import json
import sys

import mcp
import mcp.server
import mcp.types
import pytest

from safetools import SchemaError, SchemaNameError, Toolbox, UnknownToolError
from safetools.testing import Call

from support import ROOT, ask, call, events, obj, response_parts, results, sync


@contextlib.asynccontextmanager
async def real_session():
    script = str(ROOT / "examples/mcp_server.py")
    server = mcp.StdioServerParameters(command=sys.executable, args=[script])
    async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
        await session.initialize()
        yield session


@sync
async def test_a_nested_from_reaches_a_real_server(gemini):
    client = gemini.guarded(auto_rename=True)
    async with real_session() as session, client.aio as aio:
        await client.toolbox.add_mcp(session, prefix="graph_")
        settings = {"tools": client.toolbox.tools}
        response = await aio.models.generate_content(model="m", contents="go", config=settings)
        linked, failed = await client.toolbox.arespond(response.function_calls)
    assert sorted(gemini.property_names()) == ["from_", "relations"]
    assert linked.function_response.response == {"output": {"from": "example"}}
    assert list(failed.function_response.response) == ["error"]


@sync
async def test_the_sdks_own_mcp_calling_gets_the_original_key(gemini):
    gemini.script(Call("create_relations", {"relations": [{"from_": "ann"}]}))
    async with real_session() as session, gemini.guarded(auto_rename=True).aio as aio:
        await aio.models.generate_content(model="m", contents="go", config={"tools": [session]})
    assert "from_" in gemini.property_names()
    assert "'from': 'ann'" in str(gemini.requests[-1].body["contents"][-1])


class Session:
    """One tool a page."""

    def __init__(self, *names, result=None, schema=None):
        self.names, self.result, self.schema, self.calls = names, result, schema or obj("a"), []

    async def list_tools(self, *, params=None):
        at = int(params.cursor) if params else 0
        tools = [{"name": name, "inputSchema": self.schema} for name in self.names[at : at + 1]]
        cursor = str(at + 1) if at + 1 < len(self.names) else None
        return mcp.types.ListToolsResult.model_validate({"tools": tools, "nextCursor": cursor})

    async def call_tool(self, name, arguments):
        self.calls.append((name, arguments))
        return mcp.types.CallToolResult.model_validate(self.result or {"content": []})


def names(toolbox):
    return [each.name for each in toolbox.tools[0].function_declarations]


@sync
async def test_pages_prefixes_and_refreshing():
    toolbox, first, second = Toolbox(), Session("a", "b", "c"), Session("a")
    await toolbox.add_mcp(first)
    with pytest.raises(SchemaNameError, match="duplicate-tool"):
        await toolbox.add_mcp(second)
    await toolbox.add_mcp(second, prefix="two_")
    assert names(toolbox) == ["a", "b", "c", "two_a"]

    first.names = ("d",)
    await toolbox.add_mcp(first)
    first.schema = obj("in")
    with pytest.raises(SchemaNameError):
        await toolbox.add_mcp(first)
    assert names(toolbox) == ["two_a", "d"]

    await toolbox.arespond([{"name": "two_a", "args": {"a": "x"}}])
    assert (first.calls, second.calls) == ([], [("a", {"a": "x"})])


@sync
async def test_a_schema_is_taken_as_it_is():
    schema = obj({"a": {"oneOf": [{"$ref": "#"}, {"const": 1}]}}, additionalProperties=False)
    await (toolbox := Toolbox()).add_mcp(Session("a", schema=schema))
    assert toolbox.tools[0].function_declarations[0].parameters_json_schema == schema


@sync
async def test_a_real_server_is_stopped_started_and_added_again():
    toolbox = Toolbox(auto_rename=True)
    made = call("create_relations", {"relations": [{"from": "ann"}]})
    for is_first in (True, False):
        async with real_session() as session:
            if not is_first:
                with pytest.raises(SchemaNameError, match=r"(?s)^2 errors.*server="):
                    await toolbox.add_mcp(session)
            await toolbox.add_mcp(session, server="graph")
            assert results(await toolbox.arespond([made])) == [{"output": {"from": "ann"}}]
    assert toolbox.names == ("create_relations", "erase")


@sync
async def test_include_and_exclude_take_the_servers_own_names():
    toolbox, session = Toolbox(), Session("read", "write", "erase")
    with pytest.raises(UnknownToolError, match='did you mean "erase"'):
        await toolbox.add_mcp(session, exclude=["erasee"])
    await toolbox.add_mcp(session, "a_", server="a", include=["read"])
    await toolbox.add_mcp(session, "b_", server="b", exclude="erase")
    assert toolbox.names == ("a_read", "b_read", "b_write")
    await toolbox.add_mcp(Session("write"), "b_", server="b", exclude=["erase"])
    assert toolbox.names == ("a_read", "b_write")
    with pytest.raises(UnknownToolError):
        await toolbox.add_mcp(session, "b_", server="b", exclude=["eras"])
    for _ in range(2):
        await toolbox.add_mcp(Session("write"), "a_", server="a", include=["read"])
    assert toolbox.names == ("b_write",)


class Pages:
    def __init__(self, page):
        self.page = page

    async def list_tools(self, cursor=None):
        name, following = self.page(cursor)
        return {"tools": [{"name": name, "inputSchema": obj()}], "nextCursor": following}


@pytest.mark.parametrize(
    ("pages", "listed"),
    [
        ({None: ("a", ""), "": ("b", None)}, ("a", "b")),
        ({None: ("a", ""), "": ("a", "")}, ("a",)),
        ({None: ("a", "x"), "x": ("b", "x")}, ("a", "b")),
    ],
)
@sync
async def test_an_empty_cursor_is_one_and_the_same_one_twice_ends_the_listing(pages, listed):
    await (toolbox := Toolbox()).add_mcp(Pages(pages.get))
    assert toolbox.names == listed


@sync
async def test_a_listing_without_end_is_refused():
    with pytest.raises(ValueError, match="1,000 pages"):
        await Toolbox().add_mcp(Pages(lambda cursor: ("a", f"{cursor}x")))


@pytest.mark.skipif(not hasattr(mcp, "Client"), reason="needs mcp 2")
@sync
async def test_a_listing_that_the_client_has_cached_is_read_again():
    offered = ["a"]

    async def list_tools(context, params):
        tools = [{"name": name, "inputSchema": obj()} for name in offered]
        return mcp.types.ListToolsResult.model_validate({"tools": tools, "ttlMs": 600_000})

    async with mcp.Client(mcp.server.Server("s", on_list_tools=list_tools)) as client:
        await (toolbox := Toolbox()).add_mcp(client)
        offered[:] = ["b"]
        assert (await client.list_tools()).tools[0].name == "a"
        await toolbox.add_mcp(client)
    assert toolbox.names == ("b",)


@sync
async def test_fastmcps_client():
    fastmcp = pytest.importorskip("fastmcp")
    server = fastmcp.FastMCP("s")

    @server.tool
    def halve(type: int) -> int:
        if type % 2:
            raise fastmcp.exceptions.ToolError("odd")
        return type // 2

    async with fastmcp.Client(server) as client:
        await (toolbox := Toolbox(auto_rename=True)).add_mcp(client)
        parts = await toolbox.arespond([call("halve", {"type": n}) for n in (4, 3)])
    assert results(parts) == [{"output": {"result": 2}}, {"error": "odd"}]


def text(words):
    return {"type": "text", "text": words}


IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
NOTE = "[image content was not passed on: image/png]"
ATTACHED = "[image content is attached: image/png]"


@pytest.mark.parametrize(
    ("result", "response"),
    [
        ({"content": [text("a"), text("b")]}, {"output": "a\nb"}),
        ({"content": [text("no")], "isError": True}, {"error": "no"}),
        ({"content": [text("a"), IMAGE]}, {"output": f"a\n{ATTACHED}"}),
        (
            {"content": [text("a"), text("b") | {"annotations": {"audience": ["user"]}}]},
            {"output": "a"},
        ),
        (
            {"content": [text("blue")], "structuredContent": {"options": ["red", "blue"]}},
            {"output": {"structured_content": {"options": ["red", "blue"]}, "content": "blue"}},
        ),
        (
            {"content": [text("red"), text("2")], "structuredContent": {"result": ["red", 2]}},
            {"output": {"result": ["red", 2]}},
        ),
        (
            {"content": [text("[" * 2000)], "structuredContent": {"a": 1}},
            {"output": {"structured_content": {"a": 1}, "content": "[" * 2000}},
        ),
        (
            {"content": [{"type": "resource", "resource": {"uri": "x://y", "text": "a"}}]},
            {"output": "a"},
        ),
        (
            {
                "content": [
                    {"type": "resource_link", "uri": "x://y", "name": "n", "description": "d"}
                ]
            },
            {"output": "[resource_link: n, x://y] d"},
        ),
        ({"content": [text('{"a": 1}')], "structuredContent": {"a": 1}}, {"output": {"a": 1}}),
        (
            {"content": [IMAGE], "structuredContent": {"a": 1}},
            {"output": {"structured_content": {"a": 1}, "content": ATTACHED}},
        ),
    ],
)
@sync
async def test_results(result, response):
    await (toolbox := Toolbox()).add_mcp(Session("a", result=result))
    (part,) = await toolbox.arespond([{"name": "a"}])
    assert part.function_response.response == response


@sync
async def test_a_session_whose_tools_are_gone_is_forgotten():
    class Session:
        async def list_tools(self):
            return [{"name": "t", "inputSchema": obj()}]

    toolbox, sessions = Toolbox(), [Session() for _ in range(5)]
    for session in sessions:
        await toolbox.add_mcp(session)
        toolbox.remove("t")
    assert len(toolbox._mcp_names) == 1


PNG = bytes(range(256)) * 4
ENCODED = base64.b64encode(PNG).decode()
SHOT = {**IMAGE, "data": ENCODED}


@pytest.mark.parametrize("media", [False, True])
@pytest.mark.parametrize(
    "result",
    [
        {"content": [SHOT]},
        {"content": [SHOT], "structuredContent": {"result": [SHOT]}},
        {"content": [SHOT], "structuredContent": {"url": f"data:image/png;base64,{ENCODED}"}},
        {"content": [SHOT], "structuredContent": {"a": base64.urlsafe_b64encode(PNG).decode()}},
        {"content": [text(json.dumps(SHOT)), SHOT]},
        {"content": [{"type": "resource", "resource": {"uri": "x://y", **SHOT, "blob": ENCODED}}]},
    ],
)
@sync
async def test_an_image_goes_as_media_if_that_is_asked_for_and_never_as_text(gemini, result, media):
    await (toolbox := Toolbox()).add_mcp(Session("a", result=result), media=media)
    ask(gemini.guarded(), contents=await toolbox.arespond([call("a")]))
    sent = gemini.requests[0].body["contents"][0]["parts"][0]["functionResponse"]
    assert response_parts(sent) == [("image/png", PNG)] * media
    assert len(str(sent["response"])) < 300 and "image/png" in str(sent["response"])


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ({"content": [{**SHOT, "type": "audio", "mimeType": "audio/wav"}]}, "passed on: audio/wav"),
        ({"content": [{**SHOT, "data": "?"}]}, "no valid base64"),
        ({"content": [SHOT], "structuredContent": SHOT, "isError": True}, NOTE),
    ],
)
@sync
async def test_other_media_is_named_in_a_line(result, words):
    await (toolbox := Toolbox()).add_mcp(Session("a", result=result), media=True)
    (part,) = await toolbox.arespond([call("a")])
    assert words in str(part.function_response.response) and len(part.model_dump_json()) < 1000


@pytest.mark.parametrize("code", [-32602, -32603])
@sync
async def test_arguments_that_the_server_refuses_are_for_the_model_to_correct(code):
    if hasattr(mcp, "MCPError"):
        error = mcp.MCPError(code, "a is too long")
    else:
        error = mcp.McpError(mcp.types.ErrorData(code=code, message="a is too long"))

    class Refusing(Session):
        async def call_tool(self, name, arguments):
            raise error

    await (toolbox := Toolbox()).add_mcp(Refusing("a"))
    answered = results(await toolbox.arespond([call("a")], on_error=lambda error: "raised"))
    assert answered == [{"error": "a is too long" if code == -32602 else "raised"}]


class Listing(Session):
    def __init__(self, *tools):
        super().__init__()
        self.tools = [{"name": name, "inputSchema": obj(), **more} for name, more in tools]

    async def list_tools(self):
        return mcp.types.ListToolsResult.model_validate({"tools": self.tools})


@sync
async def test_a_tool_for_the_servers_own_interface_is_not_offered():
    seen_by = {"a": ["app"], "b": ["app", "model"], "c": None, "d": []}
    tools = [(name, {"_meta": {"ui": {"visibility": each}}}) for name, each in seen_by.items()]
    await (toolbox := Toolbox()).add_mcp(Listing(*tools), include=seen_by)
    assert toolbox.names == ("b", "c")


FAULTY = {"inputSchema": obj({"a": {"$ref": "#/nowhere"}})}


@sync
async def test_skip_invalid_leaves_out_only_the_tools_with_an_error(logs):
    toolbox = Toolbox([{"name": "taken"}])
    toolbox.handler("taken")(lambda args: "ours")
    session = Listing(("a", {}), ("b", FAULTY), ("taken", {}), ("c d", {}), ("a", {}), ("e", {}))
    with pytest.raises(SchemaError):
        await toolbox.add_mcp(session)
    assert toolbox.names == ("taken",)
    left_out = await toolbox.add_mcp(session, skip_invalid=True)
    assert [(each.tool, each.rule) for each in left_out] == [
        ("b", "unresolved-ref"),
        ("c d", "invalid-tool-name"),
        ("taken", "duplicate-tool"),
        ("a", "duplicate-tool"),
    ]
    assert [each["tool"] for each in events(logs, "tool_left_out")] == ["b", "c d", "taken", "a"]
    assert toolbox.names == ("taken", "a", "e")
    assert results(await toolbox.arespond([call("taken")])) == [{"output": "ours"}]


@sync
async def test_a_tool_that_comes_back_faulty_is_dropped_and_reported(logs):
    toolbox = Toolbox()
    for fields, kept in [({}, ("a", "b")), (FAULTY, ("a",))] * 2:
        session = Listing(("a", {}), ("b", fields))
        left_out = await toolbox.add_mcp(session, server="s", skip_invalid=True)
        assert (toolbox.names, len(left_out)) == (kept, 2 - len(kept))
    assert len(events(logs, "tool_left_out")) == 2
    assert "no tool named" in results(await toolbox.arespond([call("b")]))[0]["error"]


@sync
async def test_a_tool_that_runs_only_as_a_task_is_left_out_and_logged(logs):
    tools = ((how, {"execution": {"taskSupport": how}}) for how in ("required", "optional"))
    await (toolbox := Toolbox()).add_mcp(Listing(*tools))
    assert toolbox.names == ("optional",)
    assert [each["tool"] for each in events(logs, "tool_left_out")] == ["required"]


@sync
async def test_a_server_checks_for_itself_so_an_unenforced_constraint_is_only_a_warning(logs):
    schema = obj({"a": {"pattern": "(", "maximun": 1, "minimum": "low"}}, requried=["a"])
    await Toolbox().add_mcp(Session("a", schema=schema))
    assert [each["severity"] for each in events(logs, "finding")] == ["warning"] * 4


@sync
async def test_the_model_is_told_of_a_result_that_breaks_its_output_schema():
    async with real_session() as session:
        await (toolbox := Toolbox(auto_rename=True)).add_mcp(session)
        session._tool_output_schemas["create_relations"] = {"required": ["missing"]}
        parts = await toolbox.arespond([call("create_relations", {"relations": [{"from": "a"}]})])
    assert results(parts) == [
        {"error": "The tool ran, but its result does not fit its output schema."}
    ]
