"""Tells a file of tools, well formed or not, from a file about something else."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from safetools._declarations.keys import (
    DECLARATION_KEYS,
    GROUP_KEYS,
    SCHEMA_KEYS,
    has_group_key,
    is_builtin,
    is_extension,
    misspelt_schema_key,
)
from safetools._schema.snapshot import MAX_NODES, members


def holds_tools(document: object, *, is_expected: bool = False) -> bool:
    """Whether a document is meant as tools. A `name` is not enough, as many other files have one.

    Less evidence will do if the file `is_expected` to hold tools, because the user has named it.
    """
    pending = [(document, False)]
    for value, is_under_tools in itertools.islice(pending, MAX_NODES):
        if isinstance(value, list):
            pending += ((item, is_under_tools) for item in value[: MAX_NODES + 1])
        elif isinstance(value, dict):
            if is_meant_as_tool(value, is_under_tools) or _has_misplaced_tool(value):
                return True
            is_bare = "name" in value and DECLARATION_KEYS.issuperset(_standard_keys(value))
            if (is_expected or is_under_tools) and (is_bare or is_builtin(value)):
                return True
            keys = value if is_under_tools else value.keys() & {"tools", "result", "functions"}
            pending += ((value[key], is_under_tools or key == "tools") for key in keys)
        if len(pending) > MAX_NODES:
            return True  # the reader says what is wrong
    return False


def _standard_keys(fields: dict[str, Any]) -> list[str]:
    return [key for key in fields if not is_extension(key)]


def _has_misplaced_tool(fields: dict[str, Any]) -> bool:
    """Whether there is a tool's schema here or just below, as under its name."""
    below = (each for v in fields.values() for each in (v[:10] if isinstance(v, list) else [v]))
    mappings = [fields, *(each for each in below if isinstance(each, dict))]
    schemas = (mapping.get(key) for mapping in mappings for key in SCHEMA_KEYS)
    return any(isinstance(s, dict) and s.get("type") in ("object", "OBJECT") for s in schemas)


def is_meant_as_tool(fields: dict[str, Any], is_under_tools: bool) -> bool:
    has_schema = any(isinstance(fields.get(key), dict) for key in SCHEMA_KEYS)
    if "name" in fields:
        is_plain = {"name", "description", *SCHEMA_KEYS}.issuperset(_standard_keys(fields))
        if is_under_tools or has_schema or (is_plain and " " not in str(fields["name"])):
            return True
        # A GitHub Action has `name` and `inputs`, so here the value must look like a schema.
        if (key := misspelt_schema_key(fields)) and "properties" in (members(fields[key]) or ()):
            return True
    return (
        (has_schema and (is_under_tools or DECLARATION_KEYS.issuperset(fields)))
        or fields.get("type") == "function"
        or isinstance(fields.get("function"), dict)
        or has_group_key(fields)
    )


def function_key(document: object, apart_from: Sequence[object] = ()) -> str | None:
    """A key, at any depth, that all but proves that functions are declared there.

    What is `apart_from` has been read, also where an anchor repeats it.
    """
    read, is_expanded = set(map(id, apart_from)), False
    for fields in _mappings(document, set(read)):
        if key := _function_key(fields):
            if not is_expanded:  # seldom needed, and the tools may be large
                read |= {id(each) for each in _mappings(list(apart_from), set())}
                is_expanded = True
            if id(fields) not in read and id(fields.get(key)) not in read:
                return key
    return None


def _mappings(document: object, visited: set[int]) -> Iterator[dict[str, Any]]:
    pending = [document]
    for value in pending:
        if isinstance(value, (dict, list)) and id(value) not in visited:
            visited.add(id(value))
            if isinstance(value, dict):
                yield value
            pending += value.values() if isinstance(value, dict) else value


def _function_key(fields: dict[str, Any]) -> str | None:
    for key in GROUP_KEYS:
        if isinstance(fields.get(key), list) or "name" in (members(fields.get(key)) or ()):
            return key
    for key in ("request", "body"):  # as JSON text
        if isinstance(text := fields.get(key), str) and function_key_in_text(
            text.encode("utf-8", "replace")
        ):
            return key
    if fields.get("type") == "function" and isinstance(fields.get("function"), dict):
        return "function"
    if not isinstance(fields.get("name"), str):
        return None
    for key in (*SCHEMA_KEYS, misspelt_schema_key(fields) or ""):
        if isinstance(fields.get(key), dict) and not _OF_A_SCHEMA.isdisjoint(fields[key]):
            return key
    return "function" if fields.get("type") == "function" and "description" in fields else None


_OF_A_SCHEMA = frozenset({"properties", "$ref", "anyOf", "oneOf", "allOf"})
_KEY_IN_TEXT = re.compile(
    rb"""(?<![\w\\])(function_?[dD]eclarations|parameters_?[jJ]son_?[sS]chema|input_?[sS]chema)"""
    rb"""["']?\s*:|["']type["']\s*:\s*["'](function)["']"""
)


def function_key_in_text(raw: bytes) -> str | None:
    """Such a key, in a file that cannot be parsed."""
    found = _KEY_IN_TEXT.search(raw)
    return (found[1] or found[2]).decode() if found else None
