"""A private, plain and bounded copy of a schema. Everything else in the engine works on one."""

import enum
from collections.abc import Mapping
from typing import Any

MAX_DEPTH = 100
MAX_NODES = 200_000
# A level of schema takes up to two of JSON, and the innermost one may hold a small value.
_MAX_JSON_DEPTH = 2 * MAX_DEPTH + 10
# An object counts once with its scalar members, unless it has far more than any schema's keywords.
_MEMBERS_PER_NODE = 32

SCALARS = frozenset({str, int, float, bool, type(None)})


class LimitError(Exception):
    """A schema that is past a limit. Its text completes the words "the schema ..."."""


TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


def members(value: object) -> Mapping[str, Any] | None:
    """The members of a mapping, or the fields that are set in a pydantic model."""
    if isinstance(value, Mapping):
        return value
    if hasattr(type(value), "model_fields"):
        fields = vars(value) | (getattr(value, "model_extra", None) or {})
        return {name: field for name, field in fields.items() if field is not None}
    return None


def snapshot(value: Any) -> Any:
    """Copy `value` into dicts and lists, with shared parts repeated as they would be sent."""
    budget = MAX_NODES

    def copy(value: Any, depth: int) -> Any:
        nonlocal budget
        if depth > _MAX_JSON_DEPTH:
            raise LimitError(f"{TOO_DEEP}, or contains itself")
        if budget <= 0:
            raise LimitError(f"has more than {MAX_NODES:,} nodes")
        if type(value) is dict:
            budget -= 1 + len(value) // _MEMBERS_PER_NODE
            copied = value.copy()
            for key, member in value.items():
                if type(member) not in SCALARS:
                    copied[key] = copy(member, depth + 1)
            return copied
        if isinstance(value, list | tuple | set | frozenset):
            budget -= 1
            items = list(value)
            for index, item in enumerate(items):
                if type(item) in SCALARS:
                    budget -= 1
                else:
                    items[index] = copy(item, depth + 1)
            return items
        if isinstance(value, enum.Enum):
            return value.value
        fields = members(value)
        return value if fields is None else copy(dict(fields), depth)

    try:
        copied = copy(value, 0)
    finally:
        del copy  # it refers to itself, which would leave it to the garbage collector
    if budget < 0:
        raise LimitError(f"has more than {MAX_NODES:,} nodes")
    return copied
