"""Checks declarations that cannot be renamed, since their calls go to someone else.

Auth tokens, agents, triggers and tunings hand their tools to someone else, and of an unknown route
or field nothing is known. Such declarations are linted, and must need no rename.
"""

from collections.abc import Container, Iterator
from typing import Any

from safetools._base.errors import raise_errors
from safetools._base.fields import GROUP_KEYS, Json, each, listed
from safetools._base.rule_table import NO_KNOWN_FAILURE, property_rule
from safetools._check.tool import forbidden_renames
from safetools._guard.guard import Guard
from safetools._guard.known import KnownTools
from safetools._tools.keys import DECLARATION_KEYS, SCHEMA_KEYS

# These hold the user's data or output schemas, which may look like anything.
_OPAQUE = frozenset(
    {
        *("parts", "args", "arguments", "labels", "response_format"),
        *("responseSchema", "response_schema", "responseJsonSchema", "response_json_schema"),
        *("responseFormat", "functionResponse", "function_response"),
    }
)
_HINT = (
    "its calls would not come back through this client, so use safetools.plan(): send the plan's "
    "`name` and `schema`, and call `from_wire` where the calls arrive"
)


def check_untranslated(guard: Guard, body: Any, apart_from: Container[int] = ()) -> None:
    """Check the declarations anywhere in `body`.

    `apart_from` has the `id` of each declaration that has been translated.
    """
    for declarations, is_gemini in _declarations(body, apart_from):
        known = guard.checker.check(declarations, is_gemini=is_gemini)
        # These go out as they were written, so a harmless name's alias can be left out.
        harmless = {
            rename.name
            for index in known.renamed
            for rename in known.tools[index].renames()
            if property_rule(rename.name) in NO_KNOWN_FAILURE
            and rename.name not in guard.policy.rename
        }
        refuse_renames(known, apart_from=harmless)


def refuse_renames(known: KnownTools, apart_from: Container[str] = ()) -> None:
    renamed = (known.tools[index] for index in known.renamed)
    found = (each for tool in renamed for each in forbidden_renames(tool, "in this request", _HINT))
    raise_errors(each for each in found if not (each.path and each.name in apart_from))


def _declarations(body: Any, apart_from: Container[int]) -> Iterator[tuple[list[Any], bool]]:
    """The declarations of each list of tools in `body`, and whether they are in Gemini's form."""
    pending = [(body, False)]
    visited = set()
    for value, is_in_tools in pending:
        if not isinstance(value, dict | list | tuple) or id(value) in visited:
            continue
        visited.add(id(value))
        gemini: list[Any] = []
        functions = []
        for item in [value] if isinstance(value, dict) else value:
            if not isinstance(item, dict):
                pending.append((item, is_in_tools))
            elif id(item) in apart_from:
                continue
            elif _is_function(item, is_in_tools):
                functions.append(item if "name" in item else {"name": item.get("type", ""), **item})
            elif _is_result(
                item
            ):  # which is the user's data, but for the tools that a search found
                pending.append((found_tools(item), False))
            else:
                for key, member in item.items():
                    if key in GROUP_KEYS:
                        gemini += listed(member)
                    elif key not in _OPAQUE and isinstance(member, dict | list | tuple):
                        pending.append((member, is_in_tools or str(key).lower().endswith("tools")))
        if gemini:
            yield gemini, True
        if functions:
            yield functions, False


def found_tools(step: Json) -> list[Json]:
    """The declarations that a search has put into a result.

    Other data, such as a list of a program's functions, can have the same `type`.
    """
    items = each(step, "result") if isinstance(step.get("result"), list) else []
    return [
        item
        for item in items
        if item.get("type") == "function"
        and "name" in item
        and (item.keys() <= DECLARATION_KEYS or isinstance(item.get("parameters"), dict))
    ]


def _is_result(item: dict[str, Any]) -> bool:
    kind = str(item.get("type", item.get("event_type")))
    return kind.endswith("_result")


def _is_function(item: dict[str, Any], is_in_tools: bool) -> bool:
    if item.get("type") == "function" and "name" in item:
        return True
    return is_in_tools and any(item.get(key) is not None for key in SCHEMA_KEYS)
