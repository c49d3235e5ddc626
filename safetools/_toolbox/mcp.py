"""Tools on an MCP session, with `mcp` 1.x or 2.x. The two spell their fields differently."""

import functools
import inspect
import json
from typing import Any

from safetools._errors import ToolError
from safetools._fields import Json, get
from safetools._toolbox.handlers import Arguments, Handler


def _fields(model: Any) -> Json:
    return dict(model) if isinstance(model, dict) else vars(model)


async def list_tools(session: Any, prefix: str) -> tuple[list[Json], dict[str, Handler]]:
    """The declarations on every page of the listing, and their handlers."""
    declarations, handlers = [], {}
    cursors: set[str] = set()
    page = _fields(await session.list_tools())
    while True:
        for tool in map(_fields, page["tools"]):
            name = prefix + tool["name"]
            schema = get(tool, "inputSchema")
            declarations.append(
                {"name": name, "description": tool.get("description"), "inputSchema": schema}
            )
            handlers[name] = Handler(functools.partial(_bind, session, tool["name"]), is_async=True)
        if not (cursor := get(page, "nextCursor")):
            return declarations, handlers
        if cursor in cursors:
            raise ValueError(f"the MCP server lists its tools in a loop, at the cursor {cursor!r}")
        cursors.add(cursor)
        page = _fields(await _next_page(session, cursor))


async def _next_page(session: Any, cursor: str) -> Any:
    if "params" not in inspect.signature(session.list_tools).parameters:
        return await session.list_tools(cursor=cursor)
    from mcp.types import PaginatedRequestParams

    return await session.list_tools(params=PaginatedRequestParams(cursor=cursor))


def _bind(session: Any, name: str, args: Arguments) -> Any:
    return functools.partial(_call, session, name, args)


async def _call(session: Any, name: str, args: Arguments) -> Any:
    result = _fields(await session.call_tool(name, args))
    blocks = [_fields(block) for block in result.get("content") or ()]
    texts = [_text(block) for block in blocks]
    structured = get(result, "structuredContent")
    if get(result, "isError"):
        details = [] if structured is None else [json.dumps(structured)]
        raise ToolError("\n".join([*texts, *details]) or "the tool failed, and did not say why")
    if structured is None:
        return "\n".join(texts)
    # Servers repeat structured content as text, for clients that do not know it.
    if rest := [text for text in texts if not _repeats(text, structured)]:
        return {"structured_content": structured, "content": "\n".join(rest)}
    return structured


def _text(block: Json) -> str:
    """A block's text or, for media, a line that names it."""
    inner = _fields(block["resource"]) if block.get("resource") else block
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    about = ", ".join(str(each) for each in (inner.get("uri"), get(inner, "mimeType")) if each)
    return f"[{block.get('type')} content was not passed on{': ' if about else ''}{about}]"


def _repeats(text: str, structured: Any) -> bool:
    """The `mcp` package wraps a result that is no object as `{"result": ...}`."""
    forms = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        (only,) = structured.values()
        forms += [only, *only] if isinstance(only, list) else [only]
    try:
        return text in forms or json.loads(text) in forms
    except ValueError:
        return False
