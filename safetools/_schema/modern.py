"""Rewrites the two forms of JSON Schema that Gemini refuses into equal ones that it takes.

They are a list as `items`, and a root with branches but no `type`. See the probes at
https://github.com/vickyonit/mcp-schema-bridge, under `evidence/probes/gemini-json`.
"""

from typing import Any

from safetools._schema.graph import Graph
from safetools._schema.keywords import is_before_2019
from safetools._schema.outline import Outlines
from safetools._schema.references import tokens
from safetools._schema.typed import respell_pointers

_ANY_ROOT = "RootOfAnyType"
_OF_THE_DOCUMENT = ("$schema", "$id", "id", "$defs", "definitions")
_BESIDE_A_REFERENCE = ("$ref", "$defs", "definitions", "description", "title")


def has_tuple_items(graph: Graph) -> bool:
    return any(type(node.schema.get("items")) is list for node in graph.nodes)


def _has_flags_of_draft_4(graph: Graph) -> bool:
    """Whether a bound is marked exclusive as in OpenAPI 3.0, with no `$schema` to allow that."""
    flags = (n.schema.get(f"exclusive{b}") for n in graph.nodes for b in ("Minimum", "Maximum"))
    return "$schema" not in graph.root.schema and any(type(flag) is bool for flag in flags)


def has_bare_branches(graph: Graph) -> bool:
    return not graph.root.types and bool(graph.root.under("anyOf", "oneOf"))


def root_types(graph: Graph) -> frozenset[str]:
    """The types that the root takes, in any of its branches."""
    try:
        return Outlines(graph).root.certain_types
    except RecursionError:  # its branches lead only to themselves
        return frozenset()


def modernised(schema: Any) -> Any:
    """A copy of a JSON Schema without those two forms."""
    graph = Graph(schema)
    types = root_types(graph) if has_bare_branches(graph) else frozenset()
    if has_tuple_items(graph) or _has_flags_of_draft_4(graph):
        _to_draft_2020(graph)
    if "object" not in types:
        return graph.schema
    # Arguments are always an object, but a part of them that refers to the root need not be.
    root = graph.schema
    reusing = [each for each in graph.references if each.target is graph.root and len(types) > 1]
    for each in reusing:
        each.holder[each.field] = f"{tokens(each.holder[each.field])[0]}#/$defs/{_ANY_ROOT}"
    if reusing:
        copy = {key: value for key, value in root.items() if key not in _OF_THE_DOCUMENT}
        root = {**root, "$defs": {**root.get("$defs", {}), _ANY_ROOT: copy}}
    return {**root, "type": "object"}


def _to_draft_2020(graph: Graph) -> None:
    """`prefixItems` means nothing in an earlier draft, so the whole schema has to follow."""
    is_old = is_before_2019(graph.root.schema)
    respell_pointers(graph, _spelling)
    for node in graph.nodes:
        schema = {_spelling(node.schema, key): value for key, value in node.schema.items()}
        schema.pop("$schema", None)
        if is_old and "$ref" in schema:
            schema = {key: value for key, value in schema.items() if key in _BESIDE_A_REFERENCE}
        for bound in ("minimum", "maximum"):
            is_flag = type(schema.get(flag := f"exclusive{bound.title()}")) is bool
            if is_flag and schema.pop(flag) and bound in schema:
                schema[flag] = schema[bound]
        if "dependencies" in node.schema:
            needs = schema["dependentSchemas"]
            needs |= {key: {"required": each} for key, each in needs.items() if type(each) is list}
        node.schema.clear()
        node.schema.update(schema)


def _spelling(schema: dict[str, Any], keyword: str) -> str:
    if keyword == "dependencies":
        return "dependentSchemas"
    if type(schema.get("items")) is list:
        return {"items": "prefixItems", "additionalItems": "items"}.get(keyword, keyword)
    return keyword
