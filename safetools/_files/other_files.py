"""Recognises files that only look like tool files, and functions in files that are not read."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from safetools._base.fields import GROUP_KEYS, listed
from safetools._base.names import is_tool_name
from safetools._schema.snapshot import members
from safetools._tools.keys import (
    DECLARATION_KEYS,
    SCHEMA_KEYS,
    is_extension,
    misspelt_schema_key,
    squashed,
)
from safetools._tools.shapes import holds_tools, is_unmistakable, read_tools

_KEY = rb"""["']?([\w.-]+)["']? *:(?!\S)"""
_KEY_OF_MAPPING = re.compile(rb"^" + _KEY, re.MULTILINE)
_KEY_OF_ITEM = re.compile(rb"^[- ] " + _KEY, re.MULTILINE)
_TEMPLATE = re.compile(rb"^\s*\{[{%]", re.MULTILINE)
_HELM = re.compile(
    rb"\{\{-? *(?:\.\w|(?:include|template|range) |[^}\n]{0,200}?\.(?:Values|Release|Chart)\b)"
)
_KEY_OF_TOOLS = re.compile(rb"^(?:- |  )?(?:description|parameters|tools) *:", re.MULTILINE)
_SIGN_OF_TOOLS = re.compile(
    rb"""(?<![\w-])param\w*["']? *:.{0,200}?(properties["']? *:|type["']? *: *["']?(?i:object))"""
    rb"""|^(tools|functions) *:(\s|#[^\n]*+)*+[-\[]\s*\{?\s*["']?(name|type|function|description)"""
    rb"""|type *: *["']?function\b""",
    re.MULTILINE | re.DOTALL,
)


def is_api_document(content: Any) -> bool:
    """Whether this is an OpenAPI or a Swagger document."""
    fields = content if isinstance(content, dict) else {}
    has_version = any(isinstance(fields.get(key), str | float) for key in ("openapi", "swagger"))
    return has_version and ("paths" in fields or "info" in fields)


def is_only_described(content: Any) -> bool:
    """Whether this is a `name` and a `description` with plain notes, and so may be a tool or not.

    A `version` makes it the manifest of a package.
    """
    fields = content if isinstance(content, dict) else {}
    notes = (value for key, value in fields.items() if not is_extension(key))
    is_plain = not any(isinstance(value, dict | list) for value in notes)
    return _is_described(fields) and fields.get("type") != "function" and is_plain


def _is_described(fields: dict[str, Any]) -> bool:
    has_version = any("version" in squashed(key) for key in fields)
    return is_tool_name(str(fields.get("name", ""))) and "description" in fields and not has_version


def are_only_described(contents: Sequence[Any]) -> bool:
    """Whether the tools of a file have no schema, and no key such as `tools` to vouch for them."""
    entries = _mappings(listed(list(contents)))
    keys = {key for fields in entries for key in fields}
    is_bare = all("name" in fields for fields in entries) and keys.isdisjoint(
        {"type", *SCHEMA_KEYS}
    )
    return is_bare and (len(entries) > 1 or "description" in keys)


def key_beside_a_description(contents: Sequence[Any]) -> str | None:
    """The key for which something with a tool's `name` and `description` is not read as one."""
    for fields in filter(_is_described, _mappings(listed(list(contents)))):
        return next((str(key) for key in fields if key not in ("name", "description")), "name")
    return None


def lists_only_servers(content: Any) -> bool:
    """Whether this is an MCP client's settings, which say how to start servers."""
    fields = content if isinstance(content, dict) else {}
    for key, servers in fields.items():
        is_by_name = isinstance(servers, dict)
        entries = _mappings(list(servers.values()) if is_by_name else servers)
        can_start = any("command" in entry or (is_by_name and "url" in entry) for entry in entries)
        is_surely = squashed(key) == "mcpservers" and is_by_name and "name" not in servers
        if is_surely or (squashed(key).endswith("servers") and can_start):
            return not holds_tools({k: v for k, v in fields.items() if k != key})
    return False


def other_products_key(contents: Sequence[Any]) -> str | None:
    """The key that shows another product's tools: by name, or with a list of parameters."""
    declarations = read_tools(list(contents)).declarations
    schemas = [
        tool.fields[key] for tool in declarations for key in SCHEMA_KEYS if key in tool.fields
    ]
    if any(isinstance(schema, dict) for schema in schemas):
        return None
    if any("name" in parameter for schema in schemas for parameter in _mappings(schema)):
        return "parameters"
    by_name = [document["tools"] for document in _mappings(list(contents)) if "tools" in document]
    is_by_name = any(isinstance(tools, dict) and _mappings([*tools.values()]) for tools in by_name)
    return "tools" if is_by_name and not declarations else None


def _mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def is_other_yaml(raw: bytes) -> bool:
    """Whether YAML that cannot be parsed is plainly about something else, as a Helm chart is."""
    raw = raw.removeprefix(b"\xef\xbb\xbf")
    if function_key_in_text(raw) or _SIGN_OF_TOOLS.search(raw):
        return False
    if _HELM.search(raw) or (_TEMPLATE.search(raw) and not _KEY_OF_TOOLS.search(raw)):
        return True
    keys = {key.decode() for key in _KEY_OF_MAPPING.findall(raw) or _KEY_OF_ITEM.findall(raw)}
    if others := keys - DECLARATION_KEYS - {"tools", "function"}:
        return not all(map(is_extension, others)) and not keys >= {"name", "description"}
    return False


def function_key(document: object, apart_from: Sequence[object] = ()) -> str | None:
    """A key, at any depth, that all but proves that functions are declared there.

    `apart_from` has the values that were read as tools. They do not count, even under an anchor.
    """
    read, is_expanded = set(map(id, apart_from)), False
    for fields in _mappings_at_any_depth(document, set(read)):
        if key := _function_key(fields):
            if not is_expanded:  # seldom needed, and the tools may be large
                read |= {id(each) for each in _mappings_at_any_depth(list(apart_from), set())}
                is_expanded = True
            if id(fields) not in read and id(fields.get(key)) not in read:
                return key
    return None


def _mappings_at_any_depth(document: object, visited: set[int]) -> Iterator[dict[str, Any]]:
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
    if is_unmistakable(fields):
        return next(
            (key for key, value in fields.items() if isinstance(value, dict | list)), "name"
        )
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
    """A key that shows functions, found by a search of text that cannot be parsed."""
    found = _KEY_IN_TEXT.search(raw)
    return (found[1] or found[2]).decode() if found else None
