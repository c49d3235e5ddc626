"""Lists the tools of an MCP session, with `mcp` 1.x or 2.x."""

from collections.abc import Awaitable, Iterable
from typing import Any, Protocol

from safetools._base.errors import UnknownToolError
from safetools._base.fields import Json, get
from safetools._base.log import log
from safetools._base.policy import unknown
from safetools._tools.functions import signature

MAX_PAGES = 1000


class Session(Protocol):
    """A connected MCP session or client."""

    def list_tools(self) -> Awaitable[Any]: ...

    def call_tool(self, name: str, arguments: dict[str, Any], /) -> Awaitable[Any]: ...


def is_mcp_tool(value: object) -> bool:
    """Whether this is an `mcp.types.Tool`, without importing that."""
    fields = getattr(type(value), "__pydantic_fields__", ())
    return "input_schema" in fields or "inputSchema" in fields


def fields_of(model: Any) -> Json:
    return (
        dict(model)
        if isinstance(model, dict)
        else {**vars(model), **(getattr(model, "model_extra", None) or {})}
    )


async def list_tools(session: Any) -> list[Json]:
    """The fields of the tools on every page of the listing."""
    return list(map(fields_of, await listed_tools(session)))


async def listed_tools(session: Any) -> list[Any]:
    tools: list[Any] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= MAX_PAGES:
        page = await _page(session, cursors[-1])
        if isinstance(page, list):  # FastMCP's client has read all the pages
            return page
        page = fields_of(page)
        listed, cursor = page["tools"], get(page, "nextCursor")
        if cursor in cursors[1:]:  # the server may have begun again
            return tools + [tool for tool in listed if tool not in tools]
        tools += listed
        if cursor is None:  # even "" is a cursor
            return tools
        cursors.append(cursor)
    raise ValueError(f"the MCP server's list of tools does not end within {MAX_PAGES:,} pages")


async def _page(session: Any, cursor: str | None) -> Any:
    takes = signature(session.list_tools).parameters
    options: Json = {"cache_mode": "refresh"} if "cache_mode" in takes else {}
    if cursor is not None and "params" in takes:
        from mcp.types import PaginatedRequestParams

        options["params"] = PaginatedRequestParams(cursor=cursor)
    elif cursor is not None:
        options["cursor"] = cursor
    return await session.list_tools(**options)


def chosen(
    tools: list[Json], include: Iterable[str] | None, exclude: Iterable[str], seen: set[str]
) -> list[Json]:
    """The tools that the user wants. `seen` has every name that this server has had, and grows.

    A name that it has never had is likely a typo, which could expose the tool that it was meant to
    keep out. One that it has dropped since must not stop a reconnection.
    """
    offered = {tool["name"] for tool in tools}
    wanted, unwanted = (
        {names} if isinstance(names, str) else set(names)
        for names in (offered if include is None else include, exclude)
    )
    seen |= offered
    if strangers := (wanted | unwanted) - seen:
        raise UnknownToolError(f"MCP: {unknown('tool', min(strangers), offered)}")
    wanted -= unwanted
    return [tool for tool in for_the_model(tools) if tool["name"] in wanted and can_be_called(tool)]


def for_the_model(tools: list[Json]) -> list[Json]:
    """The tools less those that only a server's own user interface may call.

    See `visibility` in MCP Apps: https://github.com/modelcontextprotocol/ext-apps
    """

    def is_visible(tool: Json) -> bool:
        visibility = get(tool.get("_meta") or tool.get("meta"), "ui", "visibility")
        return not isinstance(visibility, list) or "model" in visibility

    return list(filter(is_visible, tools))


def can_be_called(tool: Json) -> bool:
    """Whether a tool takes a plain call. One that runs only as a task does not, and is logged."""
    if get(fields_of(tool.get("execution") or {}), "taskSupport") != "required":
        return True
    cause = "it runs only as an MCP task"
    log("warning", "safetools.tool_left_out", tool=tool["name"], findings=[cause])
    return False


def is_for_the_assistant(block: Json) -> bool:
    """Whether a block of a result is meant for the model, and not for the user alone."""
    audience = fields_of(block.get("annotations") or {}).get("audience")
    return not audience or "assistant" in audience


def declaration(tool: Json, prefix: str = "") -> Json:
    about = {"description": tool.get("description"), "inputSchema": get(tool, "inputSchema")}
    return {"name": prefix + tool["name"], **about}
