"""The rules about what is not a valid schema at all, such as a misspelt keyword."""

import datetime
import functools
import json
from collections.abc import Container, Iterator

from safetools._base.names import Likeness, closest, quoted
from safetools._base.rule_table import Defect, Grade, Subject, part_of, rule
from safetools._check.rules.tools import ToolToSend
from safetools._schema.graph import Graph
from safetools._schema.keywords import BOUNDS, COUNTS, SUBSCHEMAS, TYPES, VALUES, standard
from safetools._schema.node import Node, NodeDefect
from safetools._schema.walk import kind_of
from safetools._tools.keys import is_extension

_CONSTRAINTS = frozenset(
    {
        *("type", "required", "enum", "const", "items", "pattern", "uniqueItems", *BOUNDS, *COUNTS),
        *("additionalProperties", "allOf", "anyOf", "oneOf"),
    }
)
_EVERYDAY = _CONSTRAINTS | {"description", "default", "nullable"}
_PYTHON_TYPES = {
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "str": "string",
    "text": "string",
    "int": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
}


@rule("malformed-schema", "error", Grade.OWN)
def malformed_schema(graph: Graph) -> Iterator[NodeDefect]:
    """Something is not a tool or not a schema.

    Examples are `properties` as a list, a schema given as a string, a misspelt key such as
    `paramters`, and an unknown `type`. If the fault keeps the lint from seeing the
    property names, it stops a request too.
    A near miss of a constraint, such as `requried`, is an error, since nothing would enforce it.
    For an MCP server's tool, and for `description` and the like, it is a warning.
    """
    for node in graph.nodes:
        for keyword, message, hint in _faults(node):
            yield NodeDefect(node, message, hint, (keyword,))
        for key in node.schema:
            is_known = standard(key) in _EVERYDAY or key in SUBSCHEMAS or is_extension(key)
            if not is_known and (meant := misspelling_of(key, _EVERYDAY, node.schema)):
                message, hint = f"has {quoted(key)}, which is not a keyword", f"write `{meant}`"
                is_warning = meant not in _CONSTRAINTS
                yield NodeDefect(node, message, hint, (key,), None, is_warning, is_unenforced=True)


@part_of("malformed-schema", subject=Subject.TOOL)
def malformed_description(tool: ToolToSend) -> Iterator[Defect]:
    fields = tool.declaration.fields
    if not isinstance(description := fields.get("description"), str | None):
        message = f"has {kind_of(description)} as its description"
        yield tool.defect("description", message, "put it in quotes")
    for key in fields:
        if not is_extension(key) and misspelling_of(key, frozenset({"description"}), fields):
            message = f"has {quoted(key)}, which is not sent"
            yield tool.defect(key, message, "write `description`", is_warning=True)


def misspelling_of(key: object, known: frozenset[str], beside: Container[str]) -> str | None:
    """The known key that `key` nearly is, unless that is there too."""
    meant = _nearest(key, known) if isinstance(key, str) and len(key) < 24 else None
    return None if meant is None or meant == key or meant in beside else meant


@functools.lru_cache(maxsize=1024)
def _nearest(key: str, known: frozenset[str]) -> str | None:
    return closest(key, known, Likeness.SURE)


def _faults(node: Node) -> Iterator[tuple[str, str, str]]:
    schema = node.schema
    declared = schema.get("type")
    if declared is not None:
        for name in declared if isinstance(declared, list) else [declared]:
            if not isinstance(name, str):
                hint = 'a type is a name; in YAML write "null" in quotes'
                yield "type", f"has {kind_of(name)} as a `type`", hint
            elif name.lower() not in TYPES and name != "TYPE_UNSPECIFIED":
                hint = f"write {_PYTHON_TYPES.get(name.lower()) or ', '.join(sorted(TYPES))}"
                yield "type", f"has the unknown type {quoted(name)}", hint
    required = schema.get("required")
    if required is not None and not (
        isinstance(required, list) and all(isinstance(name, str) for name in required)
    ):
        hint = "list the required properties' names, as text, beside `properties`"
        yield "required", "has a `required` that is not a list of names", hint
    if not isinstance(schema.get("enum"), list | None):
        yield "enum", f"has {kind_of(schema['enum'])} as its `enum`", "write a list of values"
    if None in schema.values():
        for key in (key for key, value in schema.items() if value is None and " " in str(key)):
            hint = "inside `{...}` in YAML, put a text that has a comma in quotes"
            yield key, f"has {quoted(key)} as a keyword with no value", hint
    for key in sorted(VALUES.intersection(schema)):
        try:
            json.dumps(schema[key], default=_as_the_sdk_encodes)
        except TypeError:
            yield key, f"has a `{key}` that is not JSON", "write it as plain data"


def _as_the_sdk_encodes(value: object) -> str:
    if not isinstance(value, bytes | datetime.datetime):
        raise TypeError
    return ""


@part_of("malformed-schema", on_requests=True)
def hidden_properties(graph: Graph) -> Iterator[NodeDefect]:
    """What the walk could not read, and properties that are not under `properties`."""
    yield from graph.unreadable
    for node, key in graph.other_mappings:
        types = node.types
        is_other_type = types and "object" not in types and TYPES.issuperset(types)
        if node.properties or is_other_type or key in VALUES or is_extension(key):
            continue
        if str(key).lower() == "property" or closest(key, ["properties"], Likeness.HIDING_NAMES):
            message, hint = f"has {quoted(key)}, which is not a keyword", "write `properties`"
        elif node is graph.root and not node.in_place and _has_a_type(node.schema[key]):
            message = f"has the property {quoted(key)} outside `properties`"
            hint = 'write {"type": "object", "properties": {...}} around the properties'
        else:
            continue
        yield NodeDefect(node, message, hint, (key,))


def _has_a_type(schema: dict[str, object]) -> bool:
    declared = schema.get("type")
    return isinstance(declared, str) or (isinstance(declared, list) and "null" in declared)


@rule("unresolved-ref", "error", Grade.OWN, on_requests=True)
def unresolved_ref(graph: Graph) -> Iterator[NodeDefect]:
    """A `$ref` leads to nothing, or to another document.

    The names behind it cannot be checked. Nothing is ever fetched.
    """
    for node, holder, field, *_ in graph.unresolved:
        is_local = not isinstance(holder[field], str) or holder[field].startswith("#")
        where = "which is not in this schema" if is_local else "which is another document"
        message = f"refers to {quoted(holder[field])}, {where}, so its names cannot be checked"
        hint = "put the definition under `$defs`, and refer to it as `#/$defs/Name`"
        if str(holder[field]).startswith("#/components/"):
            hint = (
                "FastMCP leaves a reference into an OpenAPI document dangling, unless it names one "
                "of `components/schemas`; move the schema there, and refer to it from both places"
            )
        yield NodeDefect(node, message, hint, (field,))
