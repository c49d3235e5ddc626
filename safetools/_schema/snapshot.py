"""Copies a schema into plain dicts and lists, and refuses one that is too large."""

import enum
from collections.abc import Mapping
from typing import Any

from safetools._base.frozen import FrozenList, FrozenMap

MAX_DEPTH = 100
MAX_NODES = 200_000
# A level of schema takes up to two of JSON, and the innermost one may hold a small value.
_MAX_JSON_DEPTH = 2 * MAX_DEPTH + 10
# An object counts once with its scalar members, unless it has far more than any schema's keywords.
_MEMBERS_PER_NODE = 32

SCALARS = frozenset({str, int, float, bool, type(None)})
_SEQUENCES = (list, tuple, set, frozenset)


class LimitError(Exception):
    """A schema that is past a limit. Its text completes the words "the schema ..."."""


TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
_TOO_LARGE = f"has more than {MAX_NODES:,} nodes"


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
    budget = [MAX_NODES]
    copied = _copy(value, 0, budget)
    if budget[0] < 0:
        raise LimitError(_TOO_LARGE)
    return copied


def _copy(value: Any, depth: int, budget: list[int]) -> Any:
    if depth > _MAX_JSON_DEPTH:
        raise LimitError(f"{TOO_DEEP}, or contains itself")
    if budget[0] <= 0:
        raise LimitError(_TOO_LARGE)
    if type(value) is dict:
        budget[0] -= 1 + len(value) // _MEMBERS_PER_NODE
        copied = value.copy()
        for key, member in value.items():
            if type(member) not in SCALARS:
                copied[key] = _copy(member, depth + 1, budget)
        return copied
    if isinstance(value, _SEQUENCES):
        items = list(value)
        budget[0] -= 1 + len(items)
        for index, item in enumerate(items):
            if type(item) not in SCALARS:
                budget[0] += 1  # it counts itself
                items[index] = _copy(item, depth + 1, budget)
        return items
    if isinstance(value, enum.Enum):
        return value.value
    fields = members(value)
    return value if fields is None else _copy(dict(fields), depth, budget)


def frozen(value: Any) -> Any:
    """A read-only copy of plain data. What is shared stays shared, so it needs no limit."""
    copies: dict[int, Any] = {}
    pending: list[tuple[Any, Any]] = []

    def copy_of(original: Any) -> Any:
        if type(original) in SCALARS or isinstance(original, enum.Enum):
            return getattr(original, "value", original)
        if id(original) not in copies:
            is_list = isinstance(original, _SEQUENCES)
            if not is_list and members(original) is None:
                return original
            copies[id(original)] = FrozenList() if is_list else FrozenMap()
            pending.append((original, copies[id(original)]))
        return copies[id(original)]

    root = copy_of(value)
    for original, copied in pending:
        if isinstance(copied, list):
            list.extend(copied, map(copy_of, original))
        else:
            dict.update(copied, {k: copy_of(v) for k, v in (members(original) or {}).items()})
    return root
