"""What the SDK's typed Schema, the `parameters` field, can hold, and its JSON Schema form."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from safetools._base.fields import listed
from safetools._schema.graph import Graph
from safetools._schema.keywords import BOUNDS, COUNTS, standard
from safetools._schema.node import Node
from safetools._schema.references import tokens


def _is(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in kinds


def _is_texts(value: Any) -> bool:
    return type(value) is list and all(isinstance(each, str) for each in value)


def _is_count(value: Any) -> bool:
    return type(value) is int or (type(value) is str and value.isdecimal())


_FIELDS: dict[str, Callable[[Any], bool]] = {
    "type": lambda value: type(value) is str and value != "",  # which is reported to get a 400
    **dict.fromkeys(("format", "title", "description", "pattern", "ref"), _is(str)),
    **dict.fromkeys(("properties", "items", "defs"), _is(dict)),
    **dict.fromkeys(("anyOf", "any_of"), _is(list)),
    **dict.fromkeys(("enum", "required", "propertyOrdering", "property_ordering"), _is_texts),
    **dict.fromkeys(("minimum", "maximum"), lambda value: type(as_number(value)) in (int, float)),
    **dict.fromkeys(("default", "example"), lambda value: True),
    **{
        spelling: _is_count
        for bound in ("min", "max")
        for what in ("items", "length", "properties")
        for spelling in (f"{bound}_{what}", bound + what.title())
    },
    "nullable": _is(bool),
    **dict.fromkeys(("additionalProperties", "additional_properties"), lambda value: True),
}


def beyond_typed_schema(graph: Graph) -> tuple[Node, str | None] | None:
    """The first node, and its keyword, that the SDK's typed Schema has no place for."""
    for node in graph.nodes:
        if node.verdict is not None and node.keyword != "additionalProperties":
            return node, None
        for keyword, value in node.schema.items():
            if keyword not in _FIELDS or not (value is None or _FIELDS[keyword](value)):
                return node, keyword
    return None


def is_null_branch(node: Node) -> bool:
    """Whether this is what the SDK makes of `{"type": "null"}` in an MCP tool's `anyOf`."""
    return node.keyword == "anyOf" and node.schema == {"nullable": True}


def enum_members(node: Node) -> list[Any]:
    """An enum's members as the type that is declared. The typed Schema writes them all as text."""
    kinds, members = set(node.types) - {"null"}, node.schema["enum"]
    if kinds == {"string"}:
        return [json.dumps(each) if isinstance(each, int | float) else each for each in members]
    if kinds == {"boolean"}:
        return [each == "true" if each in ("true", "false") else each for each in members]
    return list(map(as_number, members)) if kinds and kinds <= {"integer", "number"} else members


def as_number(value: Any) -> Any:
    """The finite number that a text holds, or else the value as it is."""
    for kind in (int, float) if isinstance(value, str) else ():
        with contextlib.suppress(ValueError):
            if (number := kind(value)) - number == 0:
                return number
    return value


def as_json_schema(schema: Any) -> Any:
    """A copy of a `parameters` schema that says the same in JSON Schema."""
    graph = Graph(schema, typed=True)
    respell_pointers(graph, _spelling)
    for node in graph.nodes:
        unset = [k for k, v in node.schema.items() if v is None and k in _FIELDS and k != "default"]
        respelt = {standard(k): value for k, value in node.schema.items() if k not in unset}
        if types := list(dict.fromkeys(node.types)):
            respelt["type"] = types if isinstance(respelt["type"], list) else types[0]
        elif isinstance(respelt.get("type"), str):  # it is unspecified
            del respelt["type"]
        if isinstance(respelt.get("enum"), list):
            respelt["enum"] = enum_members(node)
        respelt |= {key: as_number(respelt[key]) for key in respelt.keys() & {*COUNTS, *BOUNDS}}
        if is_null_branch(node):
            respelt = {"type": "null"}
        if _is_true(respelt.pop("nullable", None)):
            _admit_null(respelt)
        node.schema.clear()
        node.schema.update(respelt)
    return graph.schema


def _is_true(flag: object) -> bool:
    """The SDK takes a flag in quotes too."""
    return str(flag).lower() in ("true", "yes", "on", "1")


def _may_refuse_null(schema: dict[str, Any]) -> list[str]:
    """The keywords that must go into a branch of their own, for a schema to take `null` too."""
    keywords = [
        standard(key) for key, value in schema.items() if value is not None or key == "const"
    ]
    found = [key for key in keywords if key in ("$ref", "const", "allOf", "oneOf", "not", "if")]
    return found and found + [key for key in keywords if key in ("anyOf", "then", "else")]


def _spelling(schema: dict[str, Any], keyword: str) -> str:
    is_moved = _is_true(schema.get("nullable")) and standard(keyword) in _may_refuse_null(schema)
    return "anyOf/0/" * is_moved + standard(keyword)


def _admit_null(schema: dict[str, Any]) -> None:
    if branch := {key: schema.pop(key) for key in _may_refuse_null(schema)}:
        schema["anyOf"] = [branch]
    if "type" in schema and "null" not in (types := listed(schema["type"])):
        schema["type"] = [*types, "null"]
    for keyword, null in (("enum", None), ("anyOf", {"type": "null"})):
        if isinstance(schema.get(keyword), list) and null not in schema[keyword]:
            schema[keyword] = [*schema[keyword], null]


def respell_pointers(graph: Graph, spelling: Callable[[dict[str, Any], str], str]) -> None:
    """Change each keyword that a reference passes through, given the schema that has it."""
    schemas = {id(node.schema) for node in graph.nodes}
    for reference in graph.references:
        if reference.containers:
            address, steps = tokens(reference.holder[reference.field])
            for index, container in enumerate(reference.containers):
                if id(container) in schemas:
                    steps[index] = spelling(container, steps[index])
            reference.holder[reference.field] = "/".join([f"{address}#", *steps])
