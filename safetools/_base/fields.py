"""Reads and edits a JSON message without changing it.

Google's JSON takes a field in camel or snake case, and one object in place of a list of them. The
SDK mixes the spellings, so everything here accepts all of these. An edit copies only the objects
on the way to a change, and returns the very same object if there is none.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from safetools._base.names import snake_case

Json = dict[str, Any]

GROUP_KEYS = ("function_declarations", "functionDeclarations")


@functools.cache
def spellings(field: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys([field, snake_case(field)]))


def get(value: Any, *path: str) -> Any:
    for field in path:
        if not isinstance(value, dict):
            return None
        value = value[field] if field in value else value.get(spellings(field)[-1])
    return value


def each(value: Any, *path: str) -> list[Json]:
    """The objects at `path`, through any lists on the way."""
    found: list[Json] = []
    _collect(value, path, found)
    return found


def _collect(value: Any, path: Sequence[str], found: list[Json]) -> None:
    if isinstance(value, dict):
        if not path:
            found.append(value)
            return
        for key in spellings(path[0]):
            if key in value:
                _collect(value[key], path[1:], found)
    elif isinstance(value, (list, tuple)):
        for item in value:
            _collect(item, path, found)


def edit(value: Any, path: Sequence[str], change: Callable[[Json], Any]) -> Any:
    """`value` with `change` applied to each object at `path`."""
    if isinstance(value, dict):
        if not path:
            return change(value)
        for key in spellings(path[0]):
            if key in value and (edited := edit(value[key], path[1:], change)) is not value[key]:
                value = {**value, key: edited}
    elif isinstance(value, (list, tuple)):
        copy = None
        for index, item in enumerate(value):
            if (edited := edit(item, path, change)) is not item:
                copy = copy or list(value)
                copy[index] = edited
        return copy or value
    return value


def replace(holder: Json, field: str, change: Callable[[Any], Any]) -> Json:
    """`holder` with `change` applied to the whole value of one field, if it is set."""
    for key in spellings(field):
        if holder.get(key) is not None and (changed := change(holder[key])) is not holder[key]:
            holder = {**holder, key: changed}
    return holder


def without(holder: Json, *fields: str) -> Json:
    dropped = {key for field in fields for key in spellings(field)}
    return {key: value for key, value in holder.items() if key not in dropped}


def listed(field: Any) -> list[Any]:
    """The members of a repeated field, including those that are no objects."""
    if not isinstance(field, (list, tuple)):
        return [] if field is None else [field]
    members: list[Any] = []
    for item in field:
        members += [item] if isinstance(item, dict) else listed(item)
    return members


def keys_in(value: Any) -> set[str]:
    """The object keys at every depth of a value."""
    return set().union(*objects_in(value))


def objects_in(value: Any) -> list[Json]:
    """The objects at every depth of a value."""
    objects, pending = [], [value]
    for inner in pending:
        if isinstance(inner, dict):
            objects.append(inner)
            pending += inner.values()
        elif isinstance(inner, (list, tuple)):
            pending += inner
    return objects
