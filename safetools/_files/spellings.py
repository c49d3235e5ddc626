"""Gives a string's values back the spelling that they had in the file.

A parser makes numbers of `01234` and `3.10`, which would reach the model as `1234` and `3.1`.
"""

import json
from collections.abc import Iterable
from typing import Any

from safetools._base.findings import Step
from safetools._files.documents import Document, TooLarge
from safetools._schema.keywords import MANY_VALUES, VALUES
from safetools._tools.declaration import Declaration
from safetools._tools.size import MAX_VALUES

Steps = tuple[Step, ...]


def restore_spellings(document: Document, declarations: Iterable[Declaration]) -> None:
    """Change a document's schemas in place. `declarations` are those that were read from it."""
    typed = {id(each.fields.get("parameters")) for each in declarations if each.is_gemini}
    speller, seen = _Speller(document), set()
    pending: list[tuple[Any, Steps, bool]] = [(document.content, (), False)]
    while pending:
        holder, steps, is_typed = pending.pop()
        if id(holder) in seen or type(holder) not in (dict, list):
            continue
        seen.add(id(holder))
        is_typed = is_typed or id(holder) in typed
        for key, member in holder.items() if type(holder) is dict else enumerate(holder):
            if key in VALUES and _types(holder):
                # No string equals a number. Only the typed Schema reads an enum's numbers as text.
                must_be_text = key == "const" or (key == "enum" and not is_typed)
                schema = {"items": holder} if key in MANY_VALUES else holder
                holder[key] = speller.restored(member, schema, (*steps, key), must_be_text)
            elif type(member) in (dict, list):
                pending.append((member, (*steps, key), is_typed))


class _Speller:
    """Restores the values of one document, within the limit on how many it may have."""

    def __init__(self, document: Document) -> None:
        self._spelling = document.spelling
        self._budget = MAX_VALUES  # an anchor's values are met once for each use

    def restored(self, value: Any, schema: Any, steps: Steps, must_be_text: bool) -> Any:
        """A copy of `value`, with the file's own text wherever `schema` asks for a string."""
        self._budget -= 1
        if self._budget < 0:
            raise TooLarge
        if type(schema) is not dict:
            return value
        if type(value) is list:
            return [
                self.restored(item, schema.get("items"), (*steps, index), must_be_text)
                for index, item in enumerate(value)
            ]
        if type(value) is dict and type(properties := schema.get("properties")) is dict:
            return {
                key: self.restored(member, properties.get(key), (*steps, key), must_be_text)
                for key, member in value.items()
            }
        if type(value) not in (int, float, bool) or _types(schema) != {"string"}:
            return value
        text = self._spelling(steps)
        return text if must_be_text or text != json.dumps(value) else value


def _types(schema: dict[str, Any]) -> set[str]:
    """The types but null that a schema, or else its branches, declare. `""` stands for any."""
    branches = schema.get("anyOf") or schema.get("any_of") or schema.get("oneOf")
    if "type" in schema or type(branches) is not list:
        declared = [schema.get("type")]
    else:
        declared = [each.get("type", "") if type(each) is dict else "" for each in branches]
    names = (name for each in declared for name in (each if type(each) is list else [each]))
    return {name.lower() for name in names if type(name) is str} - {"null"}
