"""Calls a tool on an MCP session, and puts its result into a form for the model."""

import base64
import collections
import functools
import json
import re
from typing import Any

from google.genai import types

from safetools._base.errors import ToolError
from safetools._base.fields import Json, get
from safetools._toolbox.handlers import Arguments, Handler
from safetools._toolbox.results import Attachments, WithMedia, left_out
from safetools._tools.mcp_listing import fields_of, is_for_the_assistant

_INVALID_PARAMS = -32602
_SHORTEST_COPY = 40  # shorter base64 could stand inside other text by chance
# `mcp` raises a bare `RuntimeError` for this, whose text may hold the whole result.
_BREAKS_ITS_SCHEMA = re.compile(
    r"^Invalid (structured content|schema for tool)|^Tool .* output schema"
)
_URL_SAFE = str.maketrans("+/", "-_")


def mcp_handler(session: Any, name: str, prefix: str, *, media: bool) -> Handler:
    async def call(args: Arguments) -> WithMedia:
        attachments = Attachments(prefix + name)
        result = await _call(session, name, args)
        return WithMedia(_output(result, attachments if media else None), attachments)

    return Handler(lambda args: functools.partial(call, args), is_async=True)


async def _call(session: Any, name: str, args: Arguments) -> Json:
    # FastMCP's `call_tool` gives a result of its own, and raises for an error result.
    call_tool = (
        session.call_tool_mcp if hasattr(type(session), "call_tool_mcp") else session.call_tool
    )
    try:
        return fields_of(await call_tool(name, args))
    except Exception as error:
        if isinstance(error, RuntimeError) and _BREAKS_ITS_SCHEMA.search(str(error)):
            raise ToolError(
                "The tool ran, but its result does not fit its output schema."
            ) from error
        answer: Any = getattr(error, "error", None)
        if getattr(answer, "code", None) != _INVALID_PARAMS:
            raise
        details = [json.dumps(answer.data, default=str)] if answer.data else []
        raise ToolError("\n".join([answer.message, *details])) from error


def _output(result: Json, attachments: Attachments | None) -> Any:
    is_error, structured = get(result, "isError"), get(result, "structuredContent")
    texts = []
    lines: dict[str, str] = {}  # by the base64 that each stands for
    for block in filter(is_for_the_assistant, map(fields_of, result.get("content") or ())):
        inner = fields_of(block["resource"]) if block.get("resource") else block
        texts.append(_text(block.get("type"), inner, None if is_error else attachments))
        if isinstance(encoded := inner.get("data") or inner.get("blob"), str):
            safe = encoded.translate(_URL_SAFE)
            forms = encoded, safe, safe.rstrip("="), encoded.replace("/", "\\/")
            lines |= dict.fromkeys(filter(None, forms), texts[-1])
    if structured is not None and not is_error:
        texts = _without_repeats(texts, structured)
    texts, structured = _without_copies([texts, structured], lines)
    if is_error:
        details = [] if structured is None else [json.dumps(structured)]
        raise ToolError("\n".join([*texts, *details]) or "the tool failed, and did not say why")
    if structured is None:
        return "\n".join(texts)
    return {"structured_content": structured, "content": "\n".join(texts)} if texts else structured


def _text(kind: Any, content: Json, attachments: Attachments | None) -> str:
    """A block's text or, for a link or media, a line that names it."""
    uri, mime_type = content.get("uri"), get(content, "mimeType")
    if isinstance(content.get("text"), str):
        return str(content["text"])
    if kind == "resource_link":
        about = content.get("name"), content.get("title"), uri, mime_type
        line = f"[resource_link: {', '.join(str(each) for each in about if each)}]"
        return f"{line} {content['description']}" if content.get("description") else line
    if attachments is None:
        return left_out(kind, uri, mime_type)
    try:
        raw = base64.urlsafe_b64decode(f"{content.get('data') or content.get('blob') or ''}==")
    except ValueError:
        raw = b""
    if not raw:
        return left_out(kind, uri, mime_type, "no valid base64")
    return attachments.add(types.Blob(data=raw, mime_type=mime_type), kind, uri)


def _without_copies(value: Any, lines: dict[str, str]) -> Any:
    """`value` with each copy of a block's base64 replaced by the line that names the block."""
    if isinstance(value, dict):
        return {key: _without_copies(member, lines) for key, member in value.items()}
    if isinstance(value, list):
        return [_without_copies(item, lines) for item in value]
    for encoded, line in lines.items() if isinstance(value, str) else ():
        if len(encoded) >= _SHORTEST_COPY or value == encoded:
            value = value.replace(encoded, line)
    return value


def _without_repeats(texts: list[str], structured: Any) -> list[str]:
    """The texts that say more than the structured content, which servers repeat for old clients.

    They repeat it whole, or the one value that it wraps, or each item of that in turn.
    """
    is_wrapper = isinstance(structured, dict) and len(structured) == 1
    (value,) = structured.values() if is_wrapper else [structured]
    texts = [text for text in texts if not (_says(text, structured) or _says(text, value))]
    items = collections.deque(value if isinstance(value, list) else ())
    others = []
    for text in texts:
        if items and _says(text, items[0]):
            items.popleft()
        else:
            others.append(text)
    return texts if items else others


def _says(text: str, value: Any) -> bool:
    try:
        return bool(text == value or json.loads(text) == value)
    except (ValueError, RecursionError):
        return False
