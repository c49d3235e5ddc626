"""Recognises the keys of a declaration, and misspellings of them."""

from collections.abc import Mapping
from typing import Any

from safetools._base.fields import GROUP_KEYS
from safetools._base.names import Likeness, closest
from safetools._schema.snapshot import members

SCHEMA_KEYS = (
    *("parameters", "parameters_json_schema", "parametersJsonSchema"),
    *("inputSchema", "input_schema"),
)
_OTHER_KEYS = frozenset(
    {
        *("name", "description", "title", "type", "behavior", "strict", "annotations", "_meta"),
        *("response", "response_schema", "responseSchema", "returns", "meta", "icons"),
        *("response_json_schema", "responseJsonSchema", "outputSchema", "output_schema"),
    }
)
# What a declaration can say on Interactions, and not on generate.
INTERACTION_KEYS = ("defer_loading", "short_description", "execution")
DECLARATION_KEYS = _OTHER_KEYS | {*SCHEMA_KEYS, *INTERACTION_KEYS}
_ARGUMENT_KEYS = frozenset(
    {"properties", "params", "schema", "arguments", "args", "argsschema", "input", "inputs"}
)
BUILTINS = frozenset(
    {
        *("googlesearch", "googlesearchretrieval", "googlemaps", "codeexecution", "urlcontext"),
        *("computeruse", "filesearch", "retrieval", "enterprisewebsearch", "mcpservers"),
        *("mcpserver", "parallelaisearch", "exaaisearch", "toolsearch"),
    }
)


def squashed(key: object) -> str:
    return str(key).replace("_", "").lower()


def is_client_search(fields: Mapping[str, Any]) -> bool:
    """Whether this is a tool search that the client runs, which makes it a function."""
    has_its_marks = fields.get("execution") == "client" or fields.get("parameters")
    return fields.get("type") == "tool_search" and bool(has_its_marks)


def is_extension(key: object) -> bool:
    """Whether a key is the application's own, which OpenAPI marks with `x-`."""
    return str(key).startswith(("x-", "X-"))


def has_group_key(fields: Mapping[str, Any]) -> bool:
    """Whether a key is `functionDeclarations`, in either spelling or misspelt."""
    return any(len(str(key)) > 12 and closest(key, GROUP_KEYS, Likeness.SURE) for key in fields)


def is_builtin(fields: Mapping[str, Any]) -> bool:
    if "type" in fields:
        return squashed(fields["type"]) in BUILTINS
    keys = [squashed(key) for key, value in fields.items() if value is not None or len(fields) < 2]
    return bool(keys) and BUILTINS.issuperset(keys)


def misspelt_schema_key(fields: Mapping[str, Any]) -> str | None:
    """A key of a declaration that seems meant for its schema, and is not one that is read."""
    has_schema = any(fields.get(key) is not None for key in SCHEMA_KEYS)
    spellings = [squashed(key) for key in SCHEMA_KEYS]
    for key, value in fields.items():
        if (
            key in DECLARATION_KEYS
            or is_extension(key)
            or value is None
            or "output" in squashed(key)
        ):
            continue
        inner = members(value)
        if has_schema and (inner is None or "properties" not in inner):
            continue
        if closest(squashed(key), spellings, Likeness.HIDING_NAMES):
            return str(key)
        is_schema = squashed(key) in _ARGUMENT_KEYS and isinstance(value, Mapping | list)
        if inner is not None and not is_schema:
            typed = (each for each in inner.values() if isinstance(each, dict) and "type" in each)
            is_schema = "properties" in inner or ("param" in squashed(key) and any(typed))
        if is_schema and not has_schema:
            return str(key)
    return None
