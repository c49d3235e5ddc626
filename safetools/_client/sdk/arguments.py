"""Hooks on the SDK's public methods, which get any tool past its own validation.

A tool that the SDK would raise on, or lose something of, is replaced in a copy of the call's
arguments. A tracer or a mock may stand between here and the SDK, so each replacement is equal to
what the user gave.
"""

import contextlib
import copy
import importlib
import operator
import sys
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, Self

import pydantic
import wrapt
from google.genai import types, version

from safetools._base.errors import UnsupportedSDKError
from safetools._base.fields import GROUP_KEYS, Json, get, listed
from safetools._base.lru import Lru, fingerprint
from safetools._check.placement import JSON_FIELD, gemini_fields
from safetools._check.rules.wellformed import stray_keys
from safetools._client.sdk.own_code import KNOWN_TO_WORK, sdks_own
from safetools._guard.guard import Guard
from safetools._guard.known import log_move
from safetools._guard.stand_in import stand_in, unpacked
from safetools._schema.graph import Graph
from safetools._schema.snapshot import LimitError, members
from safetools._schema.to_typed import TypedForm
from safetools._tools.mcp_listing import (
    can_be_called,
    fields_of,
    for_the_model,
    is_for_the_assistant,
    is_mcp_tool,
    listed_tools,
)
from safetools._tools.shapes import read_tools

_FIELDS_THAT_HOLD_TOOLS = {
    "config",
    "src",
    "inlined_requests",
    "inlinedRequests",
    "tools",
    *GROUP_KEYS,
}
_cache: Lru[Any] = Lru(32_000_000)


def call_with_tools(guard: Guard, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a public method of the SDK that takes tools. Only a `config` can be positional."""
    if guard.observes:
        return method(*args, **kwargs)
    return method(
        *args[:1], *map(_with_acceptable_tools, args[1:]), **_with_acceptable_tools(kwargs)
    )


def call_with_declarations(
    guard: Guard, method: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    """The same, for a method that knows nothing of MCP, and would send such a tool as `{}`."""
    config = kwargs.get("config")
    tools = listed(config.get("tools")) if isinstance(config, dict) and not guard.observes else []
    if isinstance(config, dict) and any(map(is_mcp_tool, tools)):
        kwargs["config"] = {**config, "tools": list(map(_as_declarations, tools))}
    return call_with_tools(guard, method, *args, **kwargs)


def _as_declarations(tool: Any) -> Any:
    if not is_mcp_tool(tool):
        return tool
    return {"function_declarations": list(map(gemini_fields, read_tools(tool).declarations))}


def _with_acceptable_tools(value: Any) -> Any:
    """`value`, or a copy of it in which the SDK will take every tool."""
    kind = type(value)
    if kind is types.Tool or value is None:  # the SDK has validated it already
        return value
    if issubclass(kind, (list, tuple)):
        return _map_or_keep(value, _with_acceptable_tools)
    if issubclass(kind, dict):
        return {**value, **changes} if (changes := _replaced_fields(value)) else value
    if issubclass(kind, pydantic.BaseModel):
        if changes := _replaced_fields(vars(value)):
            return value.model_copy(update=changes)
        return _wrapped_mcp_tool(value) if is_mcp_tool(value) else value
    session = getattr(sys.modules.get("mcp"), "ClientSession", ())
    return _McpSession(value) if issubclass(kind, session) else value


def _replaced_fields(fields: Json) -> Json:
    changes = {}
    for key in _FIELDS_THAT_HOLD_TOOLS & fields.keys():
        old = fields[key]
        is_group = key in GROUP_KEYS and isinstance(old, list | tuple)
        new = (
            _map_or_keep(old, _acceptable_declaration) if is_group else _with_acceptable_tools(old)
        )
        if new is not old:
            changes[key] = new
    return changes


def _map_or_keep(items: Any, change: Callable[[Any], Any]) -> Any:
    """The changed items, or the very same list if none changes."""
    changed = list(map(change, items))
    return items if all(map(operator.is_, changed, items)) else changed


def _cached(compute: Callable[[Any], Any], value: Any, content: Any) -> Any:
    """`compute(value)`, which depends on the value's `content` alone."""
    key = fingerprint(content)
    if (result := _cache.get(key)) is None:
        result = compute(value)
        if key:
            _cache.put(key, result, 5 * len(key))
    return result


# Declarations as dicts


class _MovedDeclaration(dict[str, Any]):
    """A declaration that holds what the SDK takes, and shows what the user wrote.

    pydantic reads a dict's own storage, while Python code goes through these methods.
    """

    def __init__(self, fields: Json, written: Json) -> None:
        super().__init__(fields)
        self._written = written

    def __reduce__(self) -> tuple[Any, ...]:
        return _MovedDeclaration, (dict(dict.items(self)), self._written)


def _read_as_written(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self._written, name)(*arguments)


for _name in ("__getitem__", "__contains__", "__iter__", "__len__", "__eq__", "__ne__", "__repr__"):
    setattr(_MovedDeclaration, _name, _read_as_written(_name))
for _name in ("get", "keys", "items", "values"):
    setattr(_MovedDeclaration, _name, _read_as_written(_name))


def _acceptable_declaration(written: Any) -> Any:
    if type(written) is _MovedDeclaration or not isinstance(written, dict):
        return written
    fields = _cached(_fields_for_the_sdk, written, written)
    return _MovedDeclaration(fields, written) if fields else written


def _fields_for_the_sdk(written: Json) -> Json:
    """The declaration as the toolbox would give it if the SDK raises on it, and otherwise `{}`."""
    try:
        types.FunctionDeclaration.model_validate(written)
        return {}
    except Exception:  # on a list of types it is an `AttributeError`
        read = read_tools({"function_declarations": [written]})
    if read.findings or len(read.declarations[0].schema_keys) > 1:
        return {}  # the SDK says what is wrong
    try:
        fields = gemini_fields(read.declarations[0])
    except LimitError:
        return {}
    if JSON_FIELD in fields and "parameters" in written:
        log_move(fields["name"], JSON_FIELD, "needs-json-schema")
    return fields | {key: written[key] for key, _ in stray_keys(written)}  # the SDK names those


# MCP


class _Replacement(wrapt.BaseObjectProxy):  # type: ignore[type-arg]
    """A proxy in a call's arguments, which the SDK or a tracer may copy or pickle."""

    def __copy__(self) -> Self:
        return type(self)(copy.copy(self.__wrapped__))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(copy.deepcopy(self.__wrapped__, memo))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.__wrapped__,)


class _McpSession(_Replacement):
    """An MCP session that gives the SDK all that is meant for a model, in a form that it takes."""

    def __deepcopy__(self, memo: object) -> Self:
        """A connection has no copy, though some releases of the SDK ask for one."""
        return self

    async def list_tools(self) -> Any:
        offered = (each for each in await listed_tools(self.__wrapped__) if _is_for_a_model(each))
        tools = list(map(_wrapped_mcp_tool, offered))
        return sys.modules["mcp"].types.ListToolsResult.model_construct(tools=tools)

    async def call_tool(self, *args: Any, **kwargs: Any) -> Any:
        result = await self.__wrapped__.call_tool(*args, **kwargs)
        if "isError" not in vars(result):  # an older SDK knows only this name, of `mcp` 1.x
            result = result.model_copy(update={"isError": result.is_error})
        content = [each for each in result.content if is_for_the_assistant(fields_of(each))]
        return _without_meta(result.model_copy(update={"content": content}))


def _without_meta(value: Any) -> Any:
    """An MCP result, or a part of one, without its `_meta`, which is for the client alone."""
    if isinstance(value, list):
        return list(map(_without_meta, value))
    if not isinstance(value, pydantic.BaseModel):
        return value
    fields = vars(value)
    changes: Json = {"meta": None} if "meta" in fields else {}
    changes |= {key: _without_meta(fields[key]) for key in fields.keys() & {"content", "resource"}}
    return value.model_copy(update=changes)


def _is_for_a_model(tool: Any) -> bool:
    return any(map(can_be_called, for_the_model([fields_of(tool)])))


class _McpTool(_Replacement):
    """An MCP tool whose schema the SDK reads as a stand-in, which the exit replaces."""

    @property
    def input_schema(self) -> Json:
        return stand_in(get(vars(self.__wrapped__), "inputSchema"))

    inputSchema = input_schema  # in `mcp` 1.x


def _wrapped_mcp_tool(tool: Any) -> Any:
    content = tool.name, get(vars(tool), "inputSchema")
    return _cached(_choose_mcp_wrapper, tool, content)(tool)


def _choose_mcp_wrapper(tool: Any) -> Callable[[Any], Any]:
    """What to give the SDK for an MCP tool, by a trial of whether its conversion loses anything."""
    trial = copy.deepcopy(tool)
    with contextlib.suppress(Exception):
        from google.genai._mcp_utils import mcp_to_gemini_tool

        (declaration,) = mcp_to_gemini_tool(trial).function_declarations or []
        converted = TypedForm(Graph(members(declaration.parameters), typed=True))
        own = TypedForm(Graph(get(vars(tool), "inputSchema")))
        if (
            own.schema
            and not own.left_out
            and _without_titles(own.schema) == _without_titles(converted.schema)
        ):
            return copy.deepcopy if trial != tool else lambda tool: tool  # 1.65 changes its input
    _require_stand_in()
    log_move(tool.name, JSON_FIELD, "needs-json-schema")
    return _McpTool


def _require_stand_in() -> None:
    """Raise `UnsupportedSDKError` unless an MCP tool's schema comes through in its stand-in."""
    schema = {"type": "object", "properties": {"in": {"type": "string"}}}
    packed = {"input_schema": stand_in(schema), "inputSchema": stand_in(schema)}
    tool = SimpleNamespace(name="probe", description=None, **packed)
    conversions = vars(importlib.import_module("google.genai._mcp_utils"))
    for name in ("mcp_to_gemini_tool", "agent_platform_to_gemini_tool"):
        convert = sdks_own(conversions.get(name))
        for declaration in convert(tool).function_declarations if convert else ():
            if unpacked(declaration.model_dump(exclude_none=True)).get(JSON_FIELD) != schema:
                raise UnsupportedSDKError(
                    f"google-genai {version.__version__} loses an MCP tool's schema in {name}; add "
                    f"the session with `toolbox.add_mcp` instead; {KNOWN_TO_WORK}"
                )


def _without_titles(schema: Any, is_of_properties: bool = False) -> Any:
    """A typed Schema without its titles, which only repeat names."""
    if isinstance(schema, list):
        return list(map(_without_titles, schema))
    if not isinstance(schema, Mapping):
        return schema
    return {
        key: _without_titles(value, key == "properties" and not is_of_properties)
        for key, value in schema.items()
        if key != "title" or is_of_properties
    }
