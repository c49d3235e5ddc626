"""Decides the field that a schema is sent in, and its form there.

The drop-in, the toolbox, `safetools plan` and the lint all ask `place`, so they cannot disagree.
"""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import humps

from safetools._base.rule_table import CHECKS, Backend, Subject
from safetools._schema import modern
from safetools._schema.graph import Graph
from safetools._schema.snapshot import LimitError, snapshot
from safetools._schema.to_typed import TypedForm
from safetools._schema.typed import as_json_schema, beyond_typed_schema
from safetools._tools.declaration import Declaration
from safetools._tools.keys import INTERACTION_KEYS, is_client_search

TYPED_FIELD, JSON_FIELD = "parameters", "parameters_json_schema"
_PASSED_ON = ("description", "behavior", "response_json_schema", "responseJsonSchema")
# The forms that Gemini rejects in either field, by the rule that reports each.
_REWRITTEN = {
    "old-draft-keyword": modern.has_tuple_items,
    "root-not-object": modern.has_bare_branches,
}


class Destination(NamedTuple):
    """Where a declaration is sent."""

    backend: Backend = Backend.DEVELOPER_API
    is_live: bool = False


class Move(NamedTuple):
    """Another field or form for a schema. `reason` is the name of the rule that asks for it."""

    field: str
    schema: Any
    reason: str


def place(graph: Graph, to: Destination, ignore: Container[str] = ()) -> Move | None:
    """How a schema must change to arrive whole, or `None` if it goes as it is."""
    reason = _reason_to_move(graph, to.backend, ignore)
    if to.is_live:
        if not graph.typed and "live-typed-only" not in ignore:
            reason = "live-typed-only"
        if reason and (typed := TypedForm(graph).schema):
            return Move(TYPED_FIELD, typed, reason)
        if not (graph.typed and beyond_typed_schema(graph)):
            return None
    if reason is None:
        return None
    schema = as_json_schema(graph.schema) if graph.typed else graph.schema
    return Move(JSON_FIELD, modern.modernised(schema), reason)


def _reason_to_move(graph: Graph, backend: Backend, ignore: Container[str]) -> str | None:
    if graph.typed and beyond_typed_schema(graph):  # the SDK would raise, whatever is ignored
        return "needs-json-schema"
    for rule, run, moves_on in CHECKS[Subject.SCHEMA] if graph.typed else ():
        if backend in moves_on and rule.name not in ignore and any(run(graph)):
            return rule.name
    for name, has_the_form in _REWRITTEN.items():
        if name not in ignore and has_the_form(graph):
            return name
    return None


def rules_that_move() -> set[str]:
    """The rules that a policy must ignore to have schemas sent as a plain client sends them."""
    typed = {rule.name for rule, _, moves_on in CHECKS[Subject.SCHEMA] if moves_on}
    return typed | _REWRITTEN.keys()


def gemini_fields(declaration: Declaration, ignore: Container[str] = ()) -> dict[str, Any]:
    """A declaration of any shape in Gemini's form, with each schema placed for generate."""
    written = declaration.fields
    fields = {key: written[key] for key in _PASSED_ON if written.get(key) is not None}
    for key in declaration.schema_keys:
        graph = Graph(written[key], typed=declaration.is_typed(key))
        move = place(graph, Destination(), ignore)
        own = TYPED_FIELD if graph.typed else JSON_FIELD
        fields |= {move.field: move.schema} if move else {own: graph.schema}
    if (response := written.get("response")) is not None:
        try:
            move = place(Graph(response, typed=True), Destination(), ignore)
            fields |= (
                {"response_json_schema": move.schema} if move else {"response": snapshot(response)}
            )
        except LimitError:  # the limits are for what the guard reads, and it does not read this
            fields["response_json_schema"] = response
    return {"name": declaration.name, **fields}


def only_on_interactions(written: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a declaration that the SDK's `FunctionDeclaration` has no place for."""
    fields = {key: written.get(key, written.get(humps.camelize(key))) for key in INTERACTION_KEYS}
    fields |= {"type": "tool_search", "execution": "client"} if is_client_search(written) else {}
    return {key: value for key, value in fields.items() if value is not None}


def interaction_fields(declaration: Declaration) -> dict[str, Any]:
    """A declaration of any shape as Interactions take it, with its schema as JSON Schema."""
    written = declaration.fields
    fields = {"type": "function", "name": declaration.name, **only_on_interactions(written)}
    if written.get("description") is not None:
        fields["description"] = written["description"]
    for key in declaration.schema_keys:
        convert = as_json_schema if declaration.is_typed(key) else snapshot
        fields["parameters"] = convert(written[key])
    return fields
