"""The rules that ask whether there is a schema at all."""

import datetime
import difflib
import functools
import json
from collections.abc import Container, Iterator

from safetools._names import quoted
from safetools._rules.table import Field, Grade, describe, github, rule
from safetools._schema.graph import Graph
from safetools._schema.keywords import SUBSCHEMAS, TYPES, VALUES
from safetools._schema.node import Node, Problem
from safetools._schema.snapshot import MAX_DEPTH, MAX_NODES
from safetools._schema.walk import kind_of

describe(
    "unresolved-ref",
    "error",
    Field.BOTH,
    Grade.OWN,
    text="""A `$ref` leads to nothing, or to another document.

    The names behind it cannot be checked. Nothing is ever fetched.""",
)
describe(
    "size-limit",
    "error",
    Field.BOTH,
    Grade.OWN,
    text=f"""A schema has over {MAX_DEPTH} levels or {MAX_NODES:,} nodes, or contains itself.

    Shared Python objects and YAML anchors count as often as they would be sent. This rule cannot
    be ignored.""",
)
describe(
    "both-schema-fields",
    "error",
    Field.NEITHER,
    Grade.DOCUMENTED,
    "the docstring of google.genai.types.FunctionDeclaration.parameters_json_schema",
    text="A declaration sets both `parameters` and `parameters_json_schema`.",
)
describe(
    "too-many-tools",
    "error",
    Field.NEITHER,
    Grade.DOCUMENTED,
    github("google-gemini/gemini-cli/issues/19083"),
    text="""One set has over 512 tools.

    A toolbox may hold more, and refuses to hand out more at once.""",
)

_EVERYDAY = frozenset({"type", "description", "required", "enum", "items", "default", "nullable"})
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


@rule("malformed-schema", "error", Field.BOTH, Grade.OWN)
def malformed_schema(graph: Graph) -> Iterator[Problem]:
    """Something is not a tool or not a schema.

    Examples are `properties` as a list, a schema given as a string, a misspelt key such as
    `paramters`, and an unknown `type`. Those that hide names from the lint stop a request too.
    A near miss of an everyday keyword, such as `requried`, is a warning.
    """
    for node in graph.nodes:
        for keyword, message, hint in _faults(node):
            yield Problem("malformed-schema", node, message, hint, (keyword,))
        for key in node.schema:
            if key not in _EVERYDAY and (meant := misspelling_of(key, _EVERYDAY, node.schema)):
                message, hint = f"has {quoted(key)}, which is not a keyword", f"write `{meant}`"
                yield Problem("malformed-schema", node, message, hint, (key,), severity="warning")


def misspelling_of(key: object, known: frozenset[str], beside: Container[str]) -> str | None:
    """The known key that `key` nearly is, unless that is there too."""
    meant = _nearest(key, known) if isinstance(key, str) and len(key) < 20 else None
    return None if meant is None or meant == key or meant in beside else meant


@functools.lru_cache(maxsize=1024)
def _nearest(key: str, known: frozenset[str]) -> str | None:
    return next(iter(difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.87)), None)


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


_MAY_HAVE_PROPERTIES = ("object", "OBJECT", None)


def stray_properties(graph: Graph) -> Iterator[Problem]:
    """Properties that the walk does not find, because they are not under `properties`."""
    for node in graph.nodes:
        if node.schema.get("type") not in _MAY_HAVE_PROPERTIES or node.properties:
            continue
        for key, value in node.schema.items():
            is_keyword = key in VALUES or key in SUBSCHEMAS or str(key).startswith("x-")
            if type(value) is not dict or is_keyword:
                continue
            if difflib.get_close_matches(str(key).lower(), ["properties"], cutoff=0.75):
                message, hint = f"has {quoted(key)}, which is not a keyword", "write `properties`"
            elif node is graph.root and not node.in_place and isinstance(value.get("type"), str):
                message = f"has the property {quoted(key)} outside `properties`"
                hint = 'write {"type": "object", "properties": {...}} around the properties'
            else:
                continue
            yield Problem("malformed-schema", node, message, hint, (key,))
