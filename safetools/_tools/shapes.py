"""The shapes that a tool comes in: Gemini's, OpenAI's, MCP's and those of Interactions.

One table, `SHAPES`, serves both to read tools and to tell whether a file holds any.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from safetools._base.fields import GROUP_KEYS
from safetools._base.findings import Origin, Step
from safetools._base.names import quoted
from safetools._base.rule_table import RULES, Defect
from safetools._schema.snapshot import MAX_NODES, members
from safetools._schema.walk import kind_of
from safetools._tools.declaration import Declaration, ToolSet, unreadable
from safetools._tools.functions import callable_fields
from safetools._tools.keys import (
    BUILTINS,
    DECLARATION_KEYS,
    SCHEMA_KEYS,
    has_group_key,
    is_builtin,
    is_client_search,
    is_extension,
    misspelt_schema_key,
    squashed,
)
from safetools._tools.mcp_listing import is_mcp_tool

Fields = Mapping[str, Any]
Read = Callable[["Reader", Fields], object]

SHAPE_HINT = (
    "a tool is a mapping with `name` and `parameters`; a list of them may stand alone, or under "
    "`tools` or `function_declarations`"
)
_MAX_WRAPPING = 16


@dataclass
class _Budget:
    """How many more entries may be read. Anchors can make a short file hold billions."""

    left: int = MAX_NODES


@dataclass(frozen=True)
class Reader:
    """One place in what is being read. It adds what it is given to `tools`."""

    tools: ToolSet
    origin: Origin | None
    budget: _Budget
    depth: int = 0

    @classmethod
    def start(cls, tools: ToolSet, origin: Origin | None) -> "Reader":
        return cls(tools, origin, _Budget())

    def below(self, step: Step) -> "Reader":
        """The reader for one key or index here, so that a finding gets the right line."""
        origin = self.origin.below(step) if self.origin else None
        return replace(self, origin=origin, depth=self.depth + 1)

    def each(self, value: Any, read: Read) -> None:
        """Give each mapping in `value`, which may be a list, to `read`."""
        self.budget.left -= 1
        if self.depth > _MAX_WRAPPING or self.budget.left == 0:
            self.budget.left = 0
            message = f"the list of tools contains itself, or has over {MAX_NODES:,} entries"
            self.tools.findings.append(
                RULES["size-limit"].finding(Defect(message, "", self.origin))
            )
        elif (fields := members(value)) is not None:
            # A `types.Tool` with no field set offers nothing. An empty mapping is a mistake.
            if fields or fields is value or read is Reader.declaration:
                read(self, fields)
            if is_mcp_tool(value) and self.tools.declarations:
                self.tools.declarations[-1].checks_itself = True
        elif hasattr(type(value), "_to_lint"):  # which would be read as a list of its tools' names
            self.refuse(
                "a toolbox is not a tool", "give its `tools`, or lint the toolbox by itself"
            )
        elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
            for index, item in enumerate(value):
                if self.budget.left > 0:
                    self.below(index).each(item, read)
        elif callable(value) and not isinstance(value, type):
            self._callable(value)
        else:
            hint = SHAPE_HINT
            if hasattr(value, "list_tools"):
                hint = "add an MCP session with `await client.toolbox.add_mcp(session)`"
            elif self.origin is None and (isinstance(value, str) or hasattr(value, "__fspath__")):
                hint = "to read a file, use `client.toolbox.load(path)` or `safetools lint`"
            self.refuse(f"{kind_of(value)} is not a tool", hint)

    def declaration(self, fields: Fields, *, is_gemini: bool = True) -> None:
        """Add one function. Only if it `is_gemini` is its `parameters` the typed Schema."""
        name = fields.get("name")
        if not isinstance(name, str):
            found = "no `name`" if name is None else f"{kind_of(name)} as its `name`"
            self.refuse(f"a tool has {found}", "give it a name, as text")
            return
        if key := misspelt_schema_key(fields):
            message = f"{quoted(key)} is not a key for a schema, so the names in it are not checked"
            hint = "put the schema under `parameters` or `parameters_json_schema`"
            self.below(key).refuse(message, hint, tool=name, name=key)
        schema_keys = [key for key in SCHEMA_KEYS if fields.get(key) is not None]
        self.tools.declarations.append(
            Declaration(name, fields, schema_keys, is_gemini, self.origin)
        )

    def builtin(self, fields: Fields) -> None:
        """Add a tool that the server runs, such as Google Search."""
        self.tools.builtins.append((fields, self.origin))

    def refuse(self, message: str, hint: str, tool: str = "", name: str = "") -> None:
        self.tools.findings.append(unreadable(Defect(message, hint, self.origin, tool, name)))

    def _callable(self, function: Callable[..., Any]) -> None:
        try:
            fields = callable_fields(function)
        except (AttributeError, NameError, TypeError, ValueError) as error:
            name = getattr(function, "__name__", type(function).__name__)
            hint = (
                "use a function or method with annotations that pydantic has a schema for, and "
                "plain defaults; a `Field` goes into `Annotated[...]`"
            )
            self.refuse(f"this callable cannot be declared: {error}", hint, tool=name)
            return
        self.declaration(fields)
        self.tools.declarations[-1].function = function
        self.tools.declarations[-1].checks_itself = True


class _PydanticModel(Protocol):
    """A pydantic model, such as `types.Tool` or an MCP tool. The lint does not import pydantic."""

    def model_dump(self) -> Any: ...


OneTool = Mapping[str, Any] | _PydanticModel | Callable[..., Any]
# A list of mixed shapes is a `list[object]` to a type checker, so its items are not narrowed.
AnyTools = OneTool | Iterable[object]


class FileContext(NamedTuple):
    """What suggests, apart from its own keys, that a mapping in a file is a tool."""

    is_under_tools: bool = False
    is_in_named_file: bool = False  # and not in one that was found in a folder


class Shape(NamedTuple):
    """One way to write a tool, or a list of tools, as a mapping.

    `is_sure` is for a shape that other data can have too, such as a mapping with a `name`. It says
    whether a mapping that fits makes its file one of tools. Without it, every one does.
    """

    fits: Callable[[Fields], object]
    read: Read
    is_sure: Callable[[Fields, FileContext], bool] | None = None


def _group_keys(fields: Fields) -> list[str]:
    keys = [key for key in (*GROUP_KEYS, "tools") if key in fields]
    if "functions" in fields and holds_tools(fields["functions"]):  # OpenAI's older name
        keys.append("functions")
    return keys


def _read_group(reader: Reader, fields: Fields) -> None:
    for key in _group_keys(fields):
        if fields[key] is not None:
            reader.below(key).each(fields[key], Reader.declaration if key in GROUP_KEYS else _read)
    if any(key in fields for key in SCHEMA_KEYS):
        reader.declaration(fields)
    if rest := {k: v for k, v in fields.items() if squashed(k) in BUILTINS and v is not None}:
        reader.builtin(rest)


def _wraps_a_function(fields: Fields) -> bool:
    return members(fields.get("function")) is not None


def _read_wrapped(reader: Reader, fields: Fields) -> None:
    own = {key: value for key, value in fields.items() if is_extension(key)}
    inner = members(fields["function"]) or {}
    reader.below("function").declaration({**own, **inner}, is_gemini=False)
    for key in fields.keys() & {*SCHEMA_KEYS, "required"}:
        reader.below(key).refuse(f"`{key}` belongs inside `function`", "")


def _is_surely_a_declaration(fields: Fields, context: FileContext) -> bool:
    """Whether a mapping with a `name` or a schema is a tool. Many other files have a `name`."""
    has_schema = any(isinstance(fields.get(key), dict) for key in SCHEMA_KEYS)
    if "name" not in fields:
        return has_schema and (context.is_under_tools or DECLARATION_KEYS.issuperset(fields))
    keys = {key for key in fields if not is_extension(key)}
    key = misspelt_schema_key(fields)
    return (
        has_schema
        or context.is_under_tools
        or (context.is_in_named_file and keys <= DECLARATION_KEYS)
        or (keys <= {"name", "description", *SCHEMA_KEYS} and " " not in str(fields["name"]))
        # A GitHub Action has `name` and `inputs`, so here the value must look like a schema.
        or (key is not None and "properties" in (members(fields[key]) or ()))
    )


def _never(fields: Fields, context: FileContext) -> bool:
    return False


def _always(fields: Fields, context: FileContext) -> bool:
    return True


# The first that fits reads a mapping, so a new shape goes at the top.
SHAPES = [
    # {"function_declarations": [...]}, {"tools": [...]}: the tools in it decide
    Shape(_group_keys, _read_group, _never),
    # OpenAI: {"type": "function", "function": {...}}, and the same without its `type`
    Shape(
        lambda fields: fields.get("type") == "function" and _wraps_a_function(fields), _read_wrapped
    ),
    Shape(_wraps_a_function, _read_wrapped, _always),
    # Interactions: {"type": "function", "name": ...}
    Shape(
        lambda fields: fields.get("type") == "function",
        lambda reader, fields: reader.declaration(fields, is_gemini=False),
        _always,
    ),
    # A tool search that the client runs, which makes it a function
    Shape(
        is_client_search,
        lambda reader, fields: reader.declaration(
            {"name": "tool_search", **fields}, is_gemini=False
        ),
        _never,
    ),
    # {"google_search": {}}, {"type": "google_search"}
    Shape(
        is_builtin,
        Reader.builtin,
        lambda fields, context: context.is_under_tools or context.is_in_named_file,
    ),
    # Gemini and MCP: {"name": ..., "parameters": ...}, {"name": ..., "inputSchema": ...}
    Shape(
        lambda fields: "name" in fields or fields.keys() & SCHEMA_KEYS,
        Reader.declaration,
        _is_surely_a_declaration,
    ),
    # An MCP server's answer to `tools/list`
    Shape(
        lambda fields: "jsonrpc" in fields and "result" in fields,
        lambda reader, fields: reader.below("result").each(fields["result"], _read),
        _never,
    ),
]


def read_tools(tools: object, origin: Origin | None = None, into: ToolSet | None = None) -> ToolSet:
    """The declarations in tools of any shape. What cannot be read becomes a finding."""
    reader = Reader.start(into or ToolSet(), origin)
    reader.each(tools, _read)
    return reader.tools


def _read(reader: Reader, fields: Fields) -> None:
    if shape := next((shape for shape in SHAPES if shape.fits(fields)), None):
        shape.read(reader, fields)
    else:
        keys = ", ".join(map(quoted, itertools.islice(fields, 8))) or "none"
        reader.refuse(f"this mapping is not a tool (its keys: {keys})", _hint(fields))


def _hint(fields: Fields) -> str:
    for key, value in fields.items():
        if isinstance(value, list) and holds_tools(value[:10]):
            return f"put the list under `tools`, not under {quoted(key)}"
        if isinstance(value, dict) and _is_tool(value, FileContext(is_under_tools=True)):
            return f"what is under {quoted(key)} looks like one: list that itself, with a `name`"
    return SHAPE_HINT


def holds_tools(document: object, *, is_named: bool = False) -> bool:
    """Whether a document is meant as tools, well formed or not.

    Less evidence will do in a file that `is_named` by the user.
    """
    pending, visited = [(document, False)], set()
    for value, is_under_tools in itertools.islice(pending, MAX_NODES):
        if (id(value), is_under_tools) in visited:  # under a YAML anchor
            continue
        visited.add((id(value), is_under_tools))
        if isinstance(value, list):
            pending += ((item, is_under_tools) for item in value if isinstance(item, dict | list))
        elif isinstance(value, dict):
            if _is_tool(value, FileContext(is_under_tools, is_named)) or _has_misplaced_tool(value):
                return True
            keys = value if is_under_tools else value.keys() & {"tools", "result", "functions"}
            pending += ((value[key], is_under_tools or key == "tools") for key in keys)
    return False


def is_unmistakable(fields: Fields) -> bool:
    """Whether a mapping has a shape that nothing but a tool has, wherever it stands."""
    return any(shape.is_sure is None and shape.fits(fields) for shape in SHAPES)


def _is_tool(fields: Fields, context: FileContext) -> bool:
    tests = (shape.is_sure or _always for shape in SHAPES if shape.fits(fields))
    return any(is_sure(fields, context) for is_sure in tests) or has_group_key(fields)


def _has_misplaced_tool(fields: Fields) -> bool:
    """Whether there is a tool's schema here or just below, as under the tool's name."""
    below = (each for v in fields.values() for each in (v[:10] if isinstance(v, list) else [v]))
    mappings = [fields, *(each for each in below if isinstance(each, dict))]
    schemas = (mapping.get(key) for mapping in mappings for key in SCHEMA_KEYS)
    return any(isinstance(s, dict) and s.get("type") in ("object", "OBJECT") for s in schemas)
