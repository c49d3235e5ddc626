"""The rules about what is not a valid schema at all, such as a misspelt keyword."""

import datetime
import functools
import json
from collections.abc import Container, Iterator, Mapping
from typing import Any

from safetools._base.fields import get, listed
from safetools._base.names import Likeness, closest, quoted
from safetools._base.rule_table import Defect, Grade, Subject, part_of, rule
from safetools._check.rules.tools import ToolToSend
from safetools._schema.graph import Graph
from safetools._schema.keywords import BOUNDS, COUNTS, SUBSCHEMAS, TYPES, VALUES, standard
from safetools._schema.node import Node, NodeDefect
from safetools._schema.typed import as_number
from safetools._schema.walk import kind_of
from safetools._tools.keys import DECLARATION_KEYS, SCHEMA_KEYS, is_extension, squashed

_CONSTRAINTS = frozenset(
    {
        *("type", "required", "enum", "const", "items", "pattern", "uniqueItems", *BOUNDS, *COUNTS),
        *("additionalProperties", "allOf", "anyOf", "oneOf", "dependentRequired", "prefixItems"),
        *("patternProperties", "propertyNames"),
    }
)
_EVERYDAY = _CONSTRAINTS | {"description", "default", "nullable"}
# What pydantic, Django, marshmallow, Cerberus and argparse call a constraint, without `_` or case.
_FOREIGN_CONSTRAINTS = {
    **dict.fromkeys(("min", "ge", "gte", "minvalue", "minval"), "minimum"),
    **dict.fromkeys(("max", "le", "lte", "maxvalue", "maxval"), "maximum"),
    **dict.fromkeys(("lower", "lowerbound", "lowerlimit", "atleast", "mininclusive"), "minimum"),
    **dict.fromkeys(("upper", "upperbound", "upperlimit", "atmost", "maxinclusive"), "maximum"),
    **dict.fromkeys(("gt", "greaterthan", "minexclusive"), "exclusiveMinimum"),
    **dict.fromkeys(("lt", "lessthan", "maxexclusive"), "exclusiveMaximum"),
    **dict.fromkeys(("step", "divisibleby"), "multipleOf"),
    **dict.fromkeys(("minlen", "minsize", "minchars", "mincount"), "minLength"),
    **dict.fromkeys(("maxlen", "maxsize", "maxchars", "maxcount", "length"), "maxLength"),
    **dict.fromkeys(("validvalues", "possiblevalues", "enumvalues"), "enum"),
    **dict.fromkeys(("choices", "options", "allowed", "allowedvalues", "values", "enums"), "enum"),
    **dict.fromkeys(("regex", "regexp", "matches"), "pattern"),
    "unique": "uniqueItems",
    "mandatory": "required",
    "require": "required",
}
_RANGES = frozenset({"range", "between", "bounds", "limits", "minmax", "valuerange"})
# Flags on a property, each with the value by which it says that the property is required.
_REQUIRING = {"optional": False, "isoptional": False, "isrequired": True}
# The type that a constraint is about. `uniqueItems` is left out: a lone value loses nothing by it,
# and Kubernetes' API has it on each of its parameters.
_APPLIES_TO = {
    **dict.fromkeys(BOUNDS, "number"),
    **dict.fromkeys(("minLength", "maxLength", "pattern"), "string"),
    **dict.fromkeys(("minItems", "maxItems"), "array"),
    **dict.fromkeys(("minProperties", "maxProperties"), "object"),
}
_TEXTS = frozenset({"description", "behavior"})  # of a declaration
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
# A keyword that is not about a subschema, and the form that its value must have to be enforced.
_FORMS = {
    "uniqueItems": (bool, "true or false"),
    "nullable": (bool, "true or false"),
    "pattern": (str, "text"),
    "dependentRequired": (dict, "a mapping of names to lists of names"),
}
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
    A constraint that nothing would enforce is an error: `requried`, another library's `choices` or
    `le`, `range`, `optional: false`, `maxLength` on an array, `uniqueItems: "true"`, or a
    `required` beside `parameters`. For an MCP server's tool it is a warning.
    Begin a key of your own with `x-`.
    """
    for node in graph.nodes:
        for keyword, message, hint in _faults(node):
            yield NodeDefect(node, message, hint, (keyword,))
        for key, value in node.schema.items():
            kind, form = _FORMS.get(standard(key), (object, ""))
            is_known = standard(key) in _EVERYDAY or key in SUBSCHEMAS or is_extension(key)
            if not isinstance(value, kind | None) or (
                key == "multipleOf" and _is_not_above_0(value)
            ):
                message = f"has {kind_of(value)} as its `{key}`, which cannot be enforced"
                hint = f"write {form or 'a number above 0'}"
                yield NodeDefect(node, message, hint, (key,), is_unenforced=True)
            elif not is_known and (meant := _keyword_meant(key, value, node)):
                message, hint = f"has {quoted(key)}, which is not a keyword", f"write `{meant}`"
                is_warning = meant not in _CONSTRAINTS
                yield NodeDefect(node, message, hint, (key,), None, is_warning, is_unenforced=True)


def _is_not_above_0(value: object) -> bool:
    return isinstance(number := as_number(value), int | float) and number <= 0


def _keyword_meant(key: object, value: object, node: Node) -> str | None:
    """The keyword for a constraint that nothing would enforce, or that is misspelt."""
    meant = _FOREIGN_CONSTRAINTS.get(squashed(key))
    if meant is None:
        return misspelling_of(key, _EVERYDAY, node.schema)
    if meant in BOUNDS or meant in COUNTS or meant == "multipleOf":
        if meant[:3] in ("min", "max"):
            meant = _bound_for(meant[:3], node) or meant
        number = as_number(value)
        is_lost = type(number) in (int, float) and number != as_number(node.schema.get(meant))
    elif meant == "uniqueItems":
        is_lost = bool(value) and "array" in node.types and meant not in node.schema
    else:  # a mapping, such as an editor's `options`, is no constraint
        is_lost = bool(value) and not isinstance(value, dict) and meant not in node.schema
    return meant if is_lost else None


def _bound_for(end: str, node: Node) -> str | None:
    """The keyword for the `"min"` or the `"max"` of a node's type, if that has one."""
    types = _types_with_branches(node)
    sizes = (end + _SIZES[each] for each in types if each in _SIZES)
    return next(sizes, f"{end}imum" if {"integer", "number"} & {*types} else None)


def _types_with_branches(node: Node) -> list[str]:
    """The types that a node declares, or else those of its branches, if each declares some."""
    if own := node.types:
        return own
    branches = [each.types for each in node.under("anyOf", "oneOf")]
    return [name for types in branches for name in types] if all(branches) else []


@part_of("malformed-schema")
def misapplied_constraint(graph: Graph) -> Iterator[NodeDefect]:
    """A constraint on a type that it says nothing about, such as `maxLength` on an array."""
    for node in graph.nodes:
        for key, value in node.schema.items():
            if (kind := _APPLIES_TO.get(keyword := standard(key))) is None or value is None:
                continue
            declared = [each for each in _types_with_branches(node) if each != "null"]
            types = {"number" if each == "integer" else each for each in declared}
            if not types or kind in types or not TYPES.issuperset(types):
                continue
            meant = _bound_for(keyword[:3], node) if keyword[:3] in ("min", "max") else None
            is_empty = keyword in COUNTS and keyword.startswith("min") and as_number(value) == 0
            if is_empty or (meant and as_number(get(node.schema, meant)) == as_number(value)):
                continue
            cures = [f"write `{meant}`"] if meant else []
            cures.append("move it into `items`" if "array" in types else f"make the type {kind}")
            message = f"has `{key}`, which enforces nothing on the type {declared[0]}"
            yield NodeDefect(node, message, ", or ".join(cures), (key,), is_unenforced=True)


@part_of("malformed-schema")
def foreign_constraint(graph: Graph) -> Iterator[NodeDefect]:
    """A key that no one keyword can replace: a range, or a flag that requires its property."""
    required = {
        parent.properties.get(name)
        for parent in graph.objects
        for name in listed(parent.schema.get("required"))
        if isinstance(name, str)
    }
    for node in graph.nodes:
        for key, value in node.schema.items():
            if key in _EVERYDAY or value is None:
                continue
            if squashed(key) in _RANGES and any(map(str.isdecimal, str(value))):
                low, high = (_bound_for(end, node) or f"{end}imum" for end in ("min", "max"))
                is_lost = get(node.schema, low) is None and get(node.schema, high) is None
                hint = f"write `{low}` and `{high}`"
            else:
                is_optional = node.keyword == "properties" and node not in required
                is_lost = is_optional and _REQUIRING.get(squashed(key)) is value
                hint = "list the property in its object's `required`"
            if is_lost:
                message = f"has {quoted(key)}, which is not a keyword"
                yield NodeDefect(node, message, hint, (key,), is_unenforced=True)


@part_of("malformed-schema", subject=Subject.TOOL)
def malformed_description(tool: ToolToSend) -> Iterator[Defect]:
    fields = tool.declaration.fields
    if not isinstance(description := fields.get("description"), str | None):
        message = f"has {kind_of(description)} as its description"
        yield tool.defect("description", message, "put it in quotes")
    for key, hint in stray_keys(fields):
        message = f"has {quoted(key)}, which would not be sent"
        yield tool.defect(key, message, hint, is_warning=tool.declaration.checks_itself)


def stray_keys(fields: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each key of a declaration that was meant for Gemini and would be lost, with its cure."""
    schema = next((fields[key] for key in SCHEMA_KEYS if fields.get(key) is not None), None)
    for key, value in fields.items():
        if key in DECLARATION_KEYS or is_extension(key) or value is None:
            continue
        keyword = misspelling_of(key, frozenset({"required", "properties"}), ()) or standard(key)
        if schema is not None and (keyword in _CONSTRAINTS or keyword in SUBSCHEMAS):
            if value != get(schema, keyword) and (value or keyword != "required"):
                yield key, f"indent it, so that it stands inside the schema as `{keyword}`"
        elif isinstance(value, str) and (meant := misspelling_of(key, _TEXTS, fields)):
            yield key, f"write `{meant}`"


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
