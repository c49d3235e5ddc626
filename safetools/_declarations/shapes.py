"""Reads "tools": Gemini, OpenAI, Interactions and MCP shapes, and Python callables."""

import difflib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from safetools._declarations.declaration import Declaration, Origin, ToolSet, finding_at
from safetools._names import is_tool_name, quoted
from safetools._schema.node import Step
from safetools._schema.snapshot import MAX_NODES, members
from safetools._schema.walk import kind_of

SCHEMA_KEYS = (
    *("parameters", "parameters_json_schema", "parametersJsonSchema"),
    *("inputSchema", "input_schema"),
)
GROUP_KEYS = ("function_declarations", "functionDeclarations")
_OTHER_KEYS = frozenset(
    {
        *("name", "description", "title", "type", "behavior", "strict", "annotations", "_meta"),
        *("response", "response_schema", "responseSchema", "returns", "meta", "icons"),
        *("response_json_schema", "responseJsonSchema", "outputSchema", "output_schema"),
    }
)
_DECLARATION_KEYS = _OTHER_KEYS | set(SCHEMA_KEYS)
_ARGUMENT_KEYS = frozenset(
    {"properties", "params", "schema", "arguments", "args", "argsschema", "input", "inputs"}
)
_BUILTINS = frozenset(
    {
        *("googlesearch", "googlesearchretrieval", "googlemaps", "codeexecution", "urlcontext"),
        *("computeruse", "filesearch", "retrieval", "enterprisewebsearch", "mcpservers"),
        *("mcpserver", "parallelaisearch", "exaaisearch", "toolsearch"),
    }
)
_MAX_WRAPPING = 16
_SHAPE_HINT = (
    "a tool is a mapping with `name` and `parameters`; a list of them may stand alone, or under "
    "`tools` or `function_declarations`"
)


def read_tools(tools: object, origin: Origin | None = None, into: ToolSet | None = None) -> ToolSet:
    """Never raises for bad input: what cannot be read becomes a finding."""
    reader = _Reader(into or ToolSet())
    reader.read(tools, origin, 0)
    return reader.tools


def holds_tools(document: object) -> bool:
    """Whether a file's content is meant as tools, be they well formed or not.

    Many other files have a `name`, so that alone does not say so.
    """
    pending = [(document, False)]
    for value, is_under_tools in itertools.islice(pending, MAX_NODES):
        if isinstance(value, list):
            pending += ((item, is_under_tools) for item in value)
        elif isinstance(value, dict):
            if _is_meant_as_tool(value, is_under_tools) or _has_misplaced_tool(value):
                return True
            keys = value if is_under_tools else value.keys() & {"tools", "result", "functions"}
            pending += ((value[key], is_under_tools or key == "tools") for key in keys)
        if len(pending) > MAX_NODES:
            return True  # the reader says what is wrong
    return False


def _has_misplaced_tool(fields: dict[str, Any]) -> bool:
    """Whether there is a tool's schema here or just below, as under `functions` or its name."""
    below = (each for v in fields.values() for each in (v[:10] if isinstance(v, list) else [v]))
    mappings = [fields, *(each for each in below if isinstance(each, dict))]
    schemas = (mapping.get(key) for mapping in mappings for key in SCHEMA_KEYS)
    return any(isinstance(s, dict) and s.get("type") in ("object", "OBJECT") for s in schemas)


def _is_meant_as_tool(fields: dict[str, Any], is_under_tools: bool) -> bool:
    has_schema = any(isinstance(fields.get(key), dict) for key in SCHEMA_KEYS)
    if "name" in fields:
        is_plain = {"name", "description", *SCHEMA_KEYS}.issuperset(fields)
        if is_under_tools or has_schema or (is_plain and is_tool_name(str(fields["name"]))):
            return True
        # A GitHub Action has `name` and `inputs`, so here the value must look like a schema.
        if (key := _misspelt_schema_key(fields)) and "properties" in (members(fields[key]) or ()):
            return True
    return (
        (has_schema and (is_under_tools or _DECLARATION_KEYS.issuperset(fields)))
        or fields.get("type") == "function"
        or isinstance(fields.get("function"), dict)
        or any(difflib.get_close_matches(key, GROUP_KEYS, cutoff=0.85) for key in fields)
        or (bool(fields) and _is_builtin(fields))
    )


class _Reader:
    def __init__(self, tools: ToolSet) -> None:
        self.tools = tools
        self._budget = MAX_NODES

    def read(self, value: Any, origin: Origin | None, depth: int, *, grouped: bool = False) -> None:
        self._budget -= 1
        if depth > _MAX_WRAPPING or self._budget == 0:
            self._budget = 0
            message = f"the list of tools contains itself, or has over {MAX_NODES:,} entries"
            self.tools.findings.append(finding_at(origin, "size-limit", "error", message=message))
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
            rest = {k: v for k, v in fields.items() if _squashed(k) in _BUILTINS and v is not None}
            if rest:
                self.tools.builtins.append((rest, origin))
        elif "function" in fields and (inner := members(fields["function"])) is not None:
            self._read_declaration(inner, _below(origin, "function"), is_gemini=False)
            for key in fields.keys() & SCHEMA_KEYS:
                self._refuse(_below(origin, key), f"`{key}` belongs inside `function`", "")
        elif kind is None and "name" in fields:
            self._read_declaration(fields, origin)
        elif kind == "tool_search" and fields.get("parameters"):  # a function that the client runs
            self._read_declaration({"name": kind, **fields}, origin, is_gemini=False)
        elif _is_builtin(fields) or (is_model and not fields):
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
        if not _DECLARATION_KEYS.issuperset(fields) and (key := _misspelt_schema_key(fields)):
            message = f"{quoted(key)} is not a key for a schema, so the names in it are not checked"
            hint = "put the schema under `parameters` or `parameters_json_schema`"
            self._refuse(_below(origin, key), message, hint, tool=name, name=key)
        self.tools.declarations.append(Declaration(name, fields, schema_keys, is_gemini, origin))

    def _read_callable(self, function: Callable[..., Any]) -> None:
        from google.genai import types  # the schema must be the one that the SDK would send
        from pydantic_core import to_jsonable_python

        try:
            declared = types.FunctionDeclaration.from_callable_with_api_option(
                callable=_without_result(function), use_json_schema=True
            )
            # The SDK leaves defaults as they are, though a date or a model is not JSON.
            declared.parameters_json_schema = to_jsonable_python(declared.parameters_json_schema)
        except (AttributeError, NameError, TypeError, ValueError) as error:
            name = getattr(function, "__name__", type(function).__name__)
            hint = (
                "use a function or method with annotations that pydantic has a schema for, and "
                "plain defaults; a `Field` goes into `Annotated[...]`"
            )
            self._refuse(None, f"this callable cannot be declared: {error}", hint, tool=name)
            return
        self._read_declaration(members(declared) or {}, None)
        self.tools.declarations[-1].function = function

    def _refuse_mapping(self, fields: Mapping[str, Any], origin: Origin | None) -> None:
        hint = _SHAPE_HINT
        for key, value in fields.items():
            if isinstance(value, list) and holds_tools(value[:10]):
                hint = f"put the list under `tools`, not under {quoted(key)}"
                break
            if isinstance(value, dict) and _is_meant_as_tool(value, is_under_tools=True):
                hint = (
                    f"what is under {quoted(key)} looks like one: list that itself, with a `name`"
                )
                break
        keys = ", ".join(map(quoted, itertools.islice(fields, 8))) or "none"
        self._refuse(origin, f"this mapping is not a tool (its keys: {keys})", hint)

    def _refuse(self, origin: Origin | None, message: str, hint: str, **fields: str) -> None:
        self.tools.findings.append(
            finding_at(origin, "malformed-schema", "error", message=message, hint=hint, **fields)
        )


def _without_result(function: Callable[..., Any]) -> Callable[..., Any]:
    """The SDK raises on return types that it has no schema for, and only parameters matter here."""

    @functools.wraps(function)
    def stand_in() -> None: ...

    stand_in.__name__ = function.__name__  # `wraps` would pass over one that has no name
    signature = inspect.signature(function).replace(return_annotation=inspect.Signature.empty)
    vars(stand_in)["__signature__"] = signature
    return stand_in


def _below(origin: Origin | None, step: Step) -> Origin | None:
    return origin.below(step) if origin else None


def _squashed(key: object) -> str:
    return str(key).replace("_", "").lower()


def _is_builtin(fields: Mapping[str, Any]) -> bool:
    if "type" in fields:
        return _squashed(fields["type"]) in _BUILTINS
    keys = [_squashed(key) for key, value in fields.items() if value is not None or len(fields) < 2]
    return bool(keys) and _BUILTINS.issuperset(keys)


def _misspelt_schema_key(fields: Mapping[str, Any]) -> str | None:
    has_schema = any(fields.get(key) is not None for key in SCHEMA_KEYS)
    spellings = [_squashed(key) for key in SCHEMA_KEYS]
    for key, value in fields.items():
        if key in _DECLARATION_KEYS or value is None or "output" in _squashed(key):
            continue
        inner = members(value)
        if has_schema and (inner is None or "properties" not in inner):
            continue
        if difflib.get_close_matches(_squashed(key), spellings, cutoff=0.8):
            return str(key)
        is_schema = _squashed(key) in _ARGUMENT_KEYS and isinstance(value, Mapping | list)
        if inner is not None and not is_schema:
            typed = (each for each in inner.values() if isinstance(each, dict) and "type" in each)
            is_schema = "properties" in inner or ("param" in _squashed(key) and any(typed))
        if is_schema and not has_schema:
            return str(key)
    return None
