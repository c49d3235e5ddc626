"""Reads "tools": Gemini, OpenAI, Interactions and MCP shapes, and Python callables."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from safetools._declarations.callables import declared
from safetools._declarations.declaration import Declaration, ToolSet, unreadable
from safetools._declarations.keys import (
    BUILTINS,
    DECLARATION_KEYS,
    GROUP_KEYS,
    SCHEMA_KEYS,
    is_builtin,
    is_extension,
    misspelt_schema_key,
    squashed,
)
from safetools._declarations.recognition import holds_tools, is_meant_as_tool
from safetools._findings import Origin
from safetools._names import quoted
from safetools._rule_table import RULES, Defect
from safetools._schema.node import Step
from safetools._schema.snapshot import MAX_NODES, members
from safetools._schema.walk import kind_of


class _Model(Protocol):
    """A pydantic model, such as `types.Tool` or an MCP tool. The lint does not import pydantic."""

    def model_dump(self) -> Any: ...


OneTool = Mapping[str, Any] | _Model | Callable[..., Any]
# A list of mixed shapes is a `list[object]` to a type checker, so its items are not narrowed.
AnyTools = OneTool | Iterable[object]

_MAX_WRAPPING = 16
_SHAPE_HINT = (
    "a tool is a mapping with `name` and `parameters`; a list of them may stand alone, or under "
    "`tools` or `function_declarations`"
)


def read_tools(tools: object, origin: Origin | None = None, into: ToolSet | None = None) -> ToolSet:
    """The declarations in tools of any shape. What cannot be read becomes a finding."""
    reader = _Reader(into or ToolSet())
    reader.read(tools, origin, 0)
    return reader.tools


class _Reader:
    """Unwraps lists and groups of tools into a `ToolSet`."""

    def __init__(self, tools: ToolSet) -> None:
        self.tools = tools
        self._budget = MAX_NODES

    def read(self, value: Any, origin: Origin | None, depth: int, *, grouped: bool = False) -> None:
        self._budget -= 1
        if depth > _MAX_WRAPPING or self._budget == 0:
            self._budget = 0
            message = f"the list of tools contains itself, or has over {MAX_NODES:,} entries"
            self.tools.findings.append(RULES["size-limit"].finding(Defect(message, "", origin)))
        elif (fields := value if type(value) is dict else members(value)) is not None:
            if grouped:
                self._read_declaration(fields, origin)
            else:
                self._read_mapping(fields, origin, depth, is_model=fields is not value)
        elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
            for index, item in enumerate(value):
                if self._budget > 0:
                    self.read(item, _below(origin, index), depth + 1, grouped=grouped)
        elif callable(value) and not isinstance(value, type):
            self._read_callable(value)
        else:
            hint = _SHAPE_HINT
            if hasattr(value, "list_tools"):
                hint = "add an MCP session with `await client.toolbox.add_mcp(session)`"
            elif origin is None and (isinstance(value, str) or hasattr(value, "__fspath__")):
                hint = "to read a file, use `client.toolbox.load(path)` or `safetools lint`"
            self._refuse(origin, f"{kind_of(value)} is not a tool", hint)

    def _read_mapping(
        self, fields: Mapping[str, Any], origin: Origin | None, depth: int, *, is_model: bool
    ) -> None:
        kind = fields.get("type")
        if kind is None and "name" in fields and DECLARATION_KEYS.issuperset(fields):
            self._read_declaration(fields, origin)  # by far the most usual shape
            return
        groups = [key for key in (*GROUP_KEYS, "tools") if key in fields]
        if "functions" in fields and holds_tools(fields["functions"]):  # OpenAI's older name
            groups.append("functions")
        if groups:
            for key in groups:
                if fields[key] is not None:
                    self.read(
                        fields[key], _below(origin, key), depth + 1, grouped=key in GROUP_KEYS
                    )
            if any(key in fields for key in SCHEMA_KEYS):
                self._read_declaration(fields, origin)
            rest = {k: v for k, v in fields.items() if squashed(k) in BUILTINS and v is not None}
            if rest:
                self.tools.builtins.append((rest, origin))
        elif "function" in fields and (inner := members(fields["function"])) is not None:
            own = {key: value for key, value in fields.items() if is_extension(key)}
            self._read_declaration({**own, **inner}, _below(origin, "function"), is_gemini=False)
            for key in fields.keys() & SCHEMA_KEYS:
                self._refuse(_below(origin, key), f"`{key}` belongs inside `function`", "")
        elif kind is None and "name" in fields:
            self._read_declaration(fields, origin)
        elif kind == "tool_search" and fields.get("parameters"):  # a function that the client runs
            self._read_declaration({"name": kind, **fields}, origin, is_gemini=False)
        elif is_builtin(fields) or (is_model and not fields):
            if fields:
                self.tools.builtins.append((fields, origin))
        elif kind == "function" or "name" in fields or fields.keys() & SCHEMA_KEYS:
            self._read_declaration(fields, origin, is_gemini=kind != "function")
        elif "jsonrpc" in fields and "result" in fields:
            self.read(fields["result"], _below(origin, "result"), depth + 1)
        else:
            self._refuse_mapping(fields, origin)

    def _read_declaration(
        self, fields: Mapping[str, Any], origin: Origin | None, *, is_gemini: bool = True
    ) -> None:
        name = fields.get("name")
        if not isinstance(name, str):
            found = "no `name`" if name is None else f"{kind_of(name)} as its `name`"
            self._refuse(origin, f"a tool has {found}", "give it a name, as text")
            return
        schema_keys = [key for key in SCHEMA_KEYS if fields.get(key) is not None]
        if not DECLARATION_KEYS.issuperset(fields) and (key := misspelt_schema_key(fields)):
            message = f"{quoted(key)} is not a key for a schema, so the names in it are not checked"
            hint = "put the schema under `parameters` or `parameters_json_schema`"
            self._refuse(_below(origin, key), message, hint, tool=name, name=key)
        self.tools.declarations.append(Declaration(name, fields, schema_keys, is_gemini, origin))

    def _read_callable(self, function: Callable[..., Any]) -> None:
        try:
            fields = declared(function)
        except (AttributeError, NameError, TypeError, ValueError) as error:
            name = getattr(function, "__name__", type(function).__name__)
            hint = (
                "use a function or method with annotations that pydantic has a schema for, and "
                "plain defaults; a `Field` goes into `Annotated[...]`"
            )
            self._refuse(None, f"this callable cannot be declared: {error}", hint, tool=name)
            return
        self._read_declaration(fields, None)
        self.tools.declarations[-1].function = function

    def _refuse_mapping(self, fields: Mapping[str, Any], origin: Origin | None) -> None:
        hint = _SHAPE_HINT
        for key, value in fields.items():
            if isinstance(value, list) and holds_tools(value[:10]):
                hint = f"put the list under `tools`, not under {quoted(key)}"
                break
            if isinstance(value, dict) and is_meant_as_tool(value, is_under_tools=True):
                hint = (
                    f"what is under {quoted(key)} looks like one: list that itself, with a `name`"
                )
                break
        keys = ", ".join(map(quoted, itertools.islice(fields, 8))) or "none"
        self._refuse(origin, f"this mapping is not a tool (its keys: {keys})", hint)

    def _refuse(
        self, origin: Origin | None, message: str, hint: str, tool: str = "", name: str = ""
    ) -> None:
        self.tools.findings.append(unreadable(Defect(message, hint, origin, tool, name)))


def _below(origin: Origin | None, step: Step) -> Origin | None:
    return origin.below(step) if origin else None
