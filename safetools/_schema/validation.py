"""Validates a value against a schema of any supported dialect, with `jsonschema`.

The graph is restated in draft 2020-12, with its references already resolved. Keywords with
unusable values are left out, and no foreign pattern is left for `re` to run.
"""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import jsonschema
import referencing
from jsonschema.exceptions import ValidationError, best_match

from safetools._schema.graph import Graph
from safetools._schema.keywords import COUNTS, SUBSCHEMAS, TYPES, Holds, standard
from safetools._schema.node import Node
from safetools._schema.patterns import Matcher
from safetools._schema.typed import enum_members

_DRAFT = jsonschema.Draft202012Validator
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


class Validator:
    """For one task: `keys` are all the object keys in the values that it will be asked about."""

    def __init__(self, graph: Graph, keys: Iterable[str] = ()) -> None:
        self.undecided: set[str] = set()  # patterns that gave no verdict
        self._keys = set(keys)
        self._matcher = Matcher()
        self._verdicts: dict[tuple[str, int], bool] = {}
        self._forms: dict[Node, Any] = {}
        self._typed = graph.typed
        self._root = graph.root
        for node in graph.nodes:
            self._restate(node)
        targets = {target for node in graph.nodes for target in node.targets}
        definitions = {str(id(target)): self._forms[target] for target in targets}
        keywords = {"pattern": self._pattern, "$ref": self._ref, "multipleOf": _multiple_of}
        extended = jsonschema.validators.extend(_DRAFT, keywords)  # type: ignore[no-untyped-call]
        self._validator = extended({"$defs": definitions}, registry=referencing.Registry())

    def errors(self, value: Any, node: Node | None = None) -> list[ValidationError]:
        """The most telling error of each failure. Raises `RecursionError` on a loop of `$ref`."""
        self._verdicts.clear()
        validator = self._validator.evolve(schema=self._forms[node or self._root])
        return [best_match([error]) for error in validator.iter_errors(value)]

    def _pattern(self, _: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not self._matches(pattern, value, otherwise=True):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def _matches(self, pattern: str, text: str, *, otherwise: bool) -> bool:
        verdict = self._matcher.search(pattern, text)
        if verdict is None:
            self.undecided.add(pattern)
            # A search that does not end is one that keeps failing.
            return otherwise and pattern not in self._matcher.timed_out
        return verdict

    def _ref(self, validator: Any, ref: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        # Without a memory, definitions that each refer twice to the next take exponential time.
        key = ref, id(value)
        if key not in self._verdicts:
            errors = list(_DRAFT.VALIDATORS["$ref"](validator, ref, value, schema))
            self._verdicts[key] = not errors
            yield from errors[:20]
        elif not self._verdicts[key]:
            yield ValidationError(f"{value!r} is not valid here")

    def _restate(self, node: Node) -> Any:
        if node in self._forms:
            return self._forms[node]
        form = _assertions(node, typed=self._typed)
        for child in node.children:
            self._place(form, node, child)
        if node.targets:
            form["$ref"] = f"#/$defs/{id(node.targets[0])}"
        if node.schema.get("nullable") is True:
            form = {"if": {"type": "null"}, "else": form}
        self._forms[node] = form if node.verdict is None else node.verdict
        return self._forms[node]

    def _place(self, form: dict[str, Any], node: Node, child: Node) -> None:
        keyword, subschema = child.keyword, self._restate(child)
        if keyword in ("$defs", "definitions", "contentSchema") or keyword not in SUBSCHEMAS:
            return
        if keyword in ("items", "additionalItems") and child.key is None:
            if child in node.other_items:
                form["items"] = subschema
        elif keyword == "patternProperties":
            # In place of the pattern, one that lists the keys which it matches.
            keys = (k for k in self._keys if self._matches(str(child.key), k, otherwise=False))
            if listed := [rf"\A{re.escape(key)}\Z" for key in sorted(keys)]:
                patterns = form.setdefault(keyword, {})
                patterns.setdefault("|".join(listed), {"allOf": []})["allOf"].append(subschema)
        elif child.key is None:
            form[keyword] = subschema
        elif SUBSCHEMAS[keyword].holds is Holds.MAP:
            keyword = "dependentSchemas" if keyword == "dependencies" else keyword
            form.setdefault(keyword, {})[child.key] = subschema
        else:
            form.setdefault("prefixItems" if keyword == "items" else keyword, []).append(subschema)


def _assertions(node: Node, *, typed: bool) -> dict[str, Any]:
    """The keywords of one node that hold no subschema."""
    schema = {standard(keyword): value for keyword, value in node.schema.items()}
    form: dict[str, Any] = {}
    if (types := node.types) and TYPES.issuperset(types):
        form["type"] = types
    for keyword in COUNTS.intersection(schema):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            form[keyword] = int(schema[keyword])  # Google's JSON writes counts as text
    for keyword in _BOUNDS:
        if type(schema.get(keyword)) in (int, float):
            form[keyword] = schema[keyword]
    if not 0 < form.get("multipleOf", 1) < math.inf:
        del form["multipleOf"]
    for bound in ("minimum", "maximum"):  # draft 4 and OpenAPI 3.0
        if schema.get(exclusive := f"exclusive{bound.title()}") is True and bound in form:
            form[exclusive] = form.pop(bound)
    for keyword, kind in (("enum", list), ("pattern", str), ("uniqueItems", bool)):
        if isinstance(schema.get(keyword), kind):
            form[keyword] = schema[keyword]
    if "const" in schema:
        form["const"] = schema["const"]
    if typed and "enum" in form:
        form["enum"] = enum_members(node)
    if isinstance(schema.get("required"), list):
        form["required"] = _texts(schema["required"])
    for keyword in ("dependencies", "dependentRequired"):
        if isinstance(schema.get(keyword), dict):
            needs = {k: _texts(v) for k, v in schema[keyword].items() if isinstance(v, list)}
            form["dependentRequired"] = form.get("dependentRequired", {}) | needs
    return form


def _texts(names: list[Any]) -> list[str]:
    return [name for name in names if isinstance(name, str)]


def _multiple_of(_: Any, factor: float, value: Any, __: Any) -> Iterator[ValidationError]:
    """In decimal, as JSON writes numbers: in binary, 19.99 is no multiple of 0.01."""
    is_number = type(value) is int or (type(value) is float and math.isfinite(value))
    if is_number and Fraction(str(value)) % Fraction(str(factor)):
        yield ValidationError(f"{value!r} is not a multiple of {factor}")
