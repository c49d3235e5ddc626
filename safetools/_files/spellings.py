"""Gives a string's values back the spelling that they had in the file.

A parser makes numbers of `01234` and `3.10`, which would reach the model as `1234` and `3.1`.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from safetools._base.fields import Json
from safetools._base.findings import Step
from safetools._files.documents import Document, TooLarge
from safetools._schema.keywords import MANY_VALUES, VALUES
from safetools._schema.references import tokens, unescaped
from safetools._tools.declaration import Declaration
from safetools._tools.size import MAX_VALUES

Steps = tuple[Step, ...]
_CHOICES = ("anyOf", "any_of", "oneOf")
_BRANCHES = (*_CHOICES, "allOf", "not", "if", "then", "else")


class _Site(NamedTuple):
    """A place in a document, with the whole schema that it is in."""

    steps: Steps = ()
    root: Any = None
    is_typed: bool = False
    outer: tuple[Json, ...] = ()  # the schemas that this is a branch of, the nearest first

    def below(self, step: Step, outer: tuple[Json, ...] = ()) -> "_Site":
        return _Site((*self.steps, step), self.root, self.is_typed, outer)


def restore_spellings(document: Document, declarations: Iterable[Declaration]) -> None:
    """Change a document's schemas in place. `declarations` are those that were read from it."""
    roots = {id(one.fields[key]): one.is_typed(key) for one in declarations for key in one.fields}
    speller, seen = _Speller(document), set()
    pending: list[tuple[Any, _Site]] = [(document.content, _Site())]
    while pending:
        holder, place = pending.pop()
        if id(holder) in seen or type(holder) not in (dict, list):
            continue
        seen.add(id(holder))
        if id(holder) in roots:
            place = _Site(place.steps, holder, roots[id(holder)])
        for key, member in holder.items() if type(holder) is dict else enumerate(holder):
            if key in VALUES and (schema := speller.typed([holder, *place.outer], place.root)):
                # No string equals a number. Only the typed Schema reads an enum's numbers as text.
                must_be_text = key == "const" or (
                    key == "enum" and not (place.is_typed and "type" in holder)
                )
                schema = {"type": "array", "items": schema} if key in MANY_VALUES else schema
                holder[key] = speller.restored(member, schema, place.below(key), must_be_text)
            elif key in _BRANCHES:
                pending.append((member, place.below(key, (holder, *place.outer))))
            elif type(member) in (dict, list):
                outer = place.outer if type(holder) is list else speller.below(key, place)
                pending.append((member, place.below(key, outer)))


class _Speller:
    """Restores the values of one document, within the limit on how many it may have."""

    def __init__(self, document: Document) -> None:
        self._spelling = document.spelling
        self._budget = MAX_VALUES  # an anchor's values are met once for each use

    def _spend(self) -> None:
        self._budget -= 1
        if self._budget < 0:
            raise TooLarge

    def restored(self, value: Any, schema: Any, place: _Site, must_be_text: bool) -> Any:
        """A copy of `value`, with the file's own text wherever `schema` asks for a string."""
        self._spend()
        if not (schema := self.typed([schema], place.root)):
            return value
        if type(value) is list:
            return [
                self.restored(item, schema.get("items"), place.below(index), must_be_text)
                for index, item in enumerate(value)
            ]
        if type(value) is dict and type(properties := schema.get("properties")) is dict:
            return {
                key: self.restored(member, properties.get(key), place.below(key), must_be_text)
                for key, member in value.items()
            }
        if type(value) not in (int, float, bool) or _types(schema) != {"string"}:
            return value
        text = self._spelling(place.steps)
        return text if must_be_text or text != json.dumps(value) else value

    def below(self, key: Step, place: _Site) -> tuple[Json, ...]:
        """What the schemas that a place is a branch of have under `key`, such as its properties."""
        found = ((self._typed(one, place.root) or one).get(str(key)) for one in place.outer)
        return tuple(one for one in found if type(one) is dict)

    def typed(self, schemas: list[Any], root: Any) -> Json | None:
        """The schema that says the type, for the first of `schemas` that has one."""
        return next(filter(None, (self._typed(schema, root) for schema in schemas)), None)

    def _typed(self, schema: Any, root: Any) -> Json | None:
        """The schema that gives `schema` its type: itself, or one that it refers to or is made of.

        There is none if its branches allow several types besides null.
        """
        found, seen, pending = [], set(), [(schema, False)]
        for part, is_a_choice in pending:
            if type(part) is not dict and is_a_choice:
                return None
            if type(part) is not dict or id(part) in seen:
                continue
            seen.add(id(part))
            if "type" in part:
                found += [part] if _types(part) else []
                continue
            self._spend()
            inner = [(one, is_a_choice) for one in _target(part, root) + _branches(part, "allOf")]
            inner += [(one, True) for key in _CHOICES for one in _branches(part, key)]
            if is_a_choice and not inner:  # it may be of any type
                return None
            pending += inner
        if not found or any(_types(one) != _types(found[0]) for one in found):
            return None
        # The properties and items of one branch say nothing about another's.
        return {"type": found[0]["type"]} if found[1:] else found[0]


def _branches(schema: Json, keyword: str) -> list[Any]:
    return branches if type(branches := schema.get(keyword)) is list else []


def _target(schema: Json, root: Any) -> list[Any]:
    """What a schema's pointer leads to, if anything. The lint reports one that leads nowhere."""
    pointer = schema.get("$ref") or schema.get("ref")
    if not (isinstance(pointer, str) and pointer.startswith("#/")):
        return []
    for token in tokens(pointer)[1]:
        root = root.get(unescaped(token)) if type(root) is dict else None
    return [root]


def _types(schema: Json) -> set[str]:
    """The types but null that a schema declares."""
    declared = schema["type"] if type(schema["type"]) is list else [schema["type"]]
    return {name.lower() for name in declared if type(name) is str} - {"null"}
