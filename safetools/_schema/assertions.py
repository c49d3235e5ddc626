"""The keywords that test a value without a subschema, and what to say when one fails."""

import contextlib
import math
import operator
import reprlib
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from safetools._schema.keywords import BOUNDS, COUNTS, TYPES, standard
from safetools._schema.node import Node, Step
from safetools._schema.typed import as_number, enum_members

_EXACT = 2**53
_KINDS = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    dict: "object",
    list: "array",
    tuple: "array",
    type(None): "null",
}


def json_kind(value: object) -> str:
    """A value's JSON type, with integers as `"number"`."""
    kind = _KINDS.get(type(value))
    return kind or next((name for base, name in _KINDS.items() if isinstance(value, base)), "")


def comparable(value: Any) -> Hashable:
    """A form that is equal, and hashes alike, exactly when JSON says that two values are equal."""
    match json_kind(value):
        case "object":
            return frozenset((key, comparable(member)) for key, member in value.items())
        case "array":
            return tuple(map(comparable, value))
        case "boolean" | "":
            return "literal", repr(value), ...  # no array has a `...`, and True must not equal 1
    return value  # type: ignore[no-any-return]


def _has_type(value: Any, types: Sequence[str]) -> bool:
    kind = json_kind(value)
    if kind != "number":
        return kind in types
    is_finite = value - value == 0
    return is_finite and (kind in types or ("integer" in types and is_exact_integer(value)))


def is_exact_integer(number: float) -> bool:
    """Whether a number is whole, and the one that was written: a large float stands for many."""
    return number % 1 == 0 and (isinstance(number, int) or abs(number) < _EXACT)


def _is_multiple(value: float, factor: float) -> bool:
    """Test `multipleOf` in decimal, as JSON writes numbers: in binary, 19.99 is none of 0.01."""
    return value - value == 0 and not Fraction(str(value)) % Fraction(str(factor))


def _at_least(value: Any, count: int) -> bool:
    return len(value) >= count


def _at_most(value: Any, count: int) -> bool:
    return len(value) <= count


# For each keyword: the kind of value that it is about, if not all, and its test.
_TESTS: dict[str, tuple[str | None, Callable[[Any, Any], bool]]] = {
    "type": (None, _has_type),
    "enum": (None, lambda value, members: comparable(value) in members),
    "const": (None, lambda value, members: comparable(value) in members),
    "minimum": ("number", operator.ge),
    "maximum": ("number", operator.le),
    "exclusiveMinimum": ("number", operator.gt),
    "exclusiveMaximum": ("number", operator.lt),
    "multipleOf": ("number", _is_multiple),
    "minLength": ("string", _at_least),
    "maxLength": ("string", _at_most),
    "minItems": ("array", _at_least),
    "maxItems": ("array", _at_most),
    "uniqueItems": ("array", lambda items, _: len(set(map(comparable, items))) == len(items)),
    "minProperties": ("object", _at_least),
    "maxProperties": ("object", _at_most),
}

_MESSAGES = {
    "type": "{value} is not of type {listed}",
    "enum": "{value} is not one of {operand}",
    "const": "{listed} was expected",
    "minimum": "{value} is less than the minimum of {operand}",
    "maximum": "{value} is greater than the maximum of {operand}",
    "exclusiveMinimum": "{value} is not above the exclusive minimum of {operand}",
    "exclusiveMaximum": "{value} is not below the exclusive maximum of {operand}",
    "multipleOf": "{value} is not a multiple of {operand}",
    "minLength": "{value} is too short: the least length is {operand}",
    "maxLength": "{value} is too long: the greatest length is {operand}",
    "pattern": "{value} does not match {operand}",
    "minItems": "the number of items must be at least {operand}",
    "maxItems": "the number of items must be at most {operand}",
    "uniqueItems": "the items must all be different",
    "minContains": "the number of items that fit `contains` must be at least {operand}",
    "maxContains": "the number of items that fit `contains` must be at most {operand}",
    "minProperties": "the number of properties must be at least {operand}",
    "maxProperties": "the number of properties must be at most {operand}",
    "required": "{operand} is a required property",
    "dependentRequired": "{operand} is a dependency of {value}",
    "additionalProperties": "Additional properties are not allowed: leave out {operand}",
    "propertyNames": "{operand} is not allowed as a key",
    "null": "null is not allowed here; to give no value, leave out {operand}",
    "oneOf": "{value} fits more than one of the alternatives, and must fit exactly one",
    "not": "{value} is not allowed here",
}

_short = reprlib.Repr()
_short.maxstring, _short.maxlist, _short.maxdict, _short.maxlevel = 200, 50, 10, 3


class Violation(NamedTuple):
    """One way in which a value fails its schema. It is put into words only if it is reported."""

    keyword: str
    value: Any
    operand: Any = None
    path: tuple[Step, ...] = ()

    def below(self, step: Step) -> "Violation":
        return Violation(self.keyword, self.value, self.operand, (step, *self.path))

    @property
    def message(self) -> str:
        if self.keyword == "anyOf":
            reasons = (": ".join([*map(str, f.path[-1:]), f.message]) for f in self.operand)
            return f"none of the alternatives fits: {'; or '.join(reasons)}"
        is_rounded = isinstance(self.value, float) and abs(self.value) >= _EXACT
        if self.keyword == "type" and is_rounded and "integer" in self.operand:
            return f"{self.value} may have been rounded: write every digit, with no point"
        listed = self.operand if self.keyword in ("type", "const") else ()
        return _MESSAGES[self.keyword].format(
            value=_short.repr(self.value),
            operand=_short.repr(self.operand),
            listed=" or ".join(map(_short.repr, listed)),
        )


class Assertion(NamedTuple):
    """One keyword of one node, ready to be tested."""

    keyword: str
    kind: str | None
    holds: Callable[[Any, Any], bool]
    operand: Any
    written: Any  # the operand as a message shows it


def usable_keywords(node: Node, *, typed: bool) -> dict[str, Any]:
    """A node's keywords that hold no subschema, as draft 2020-12 writes them.

    One whose value cannot be used is left out.
    """
    schema = {standard(keyword): value for keyword, value in node.schema.items()}
    usable: dict[str, Any] = {}
    if (types := node.types) and TYPES.issuperset(types):
        usable["type"] = types
    for keyword in sorted(COUNTS.intersection(schema)):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            usable[keyword] = int(schema[keyword])  # Google's JSON writes counts as text
    for keyword in BOUNDS:
        if type(bound := as_number(schema.get(keyword))) in (int, float):
            usable[keyword] = bound
    if not 0 < usable.get("multipleOf", 1) < math.inf:
        del usable["multipleOf"]
    for bound in ("minimum", "maximum"):  # draft 4 and OpenAPI 3.0
        if schema.get(exclusive := f"exclusive{bound.title()}") is True and bound in usable:
            usable[exclusive] = usable.pop(bound)
    if isinstance(schema.get("enum"), list):
        usable["enum"] = enum_members(node) if typed else schema["enum"]
    if "const" in schema:
        usable["const"] = [schema["const"]]
    if isinstance(schema.get("pattern"), str):
        usable["pattern"] = schema["pattern"]
    if schema.get("uniqueItems") is True:
        usable["uniqueItems"] = True
    if isinstance(schema.get("required"), list):
        usable["required"] = _texts(schema["required"])
    for keyword in ("dependencies", "dependentRequired"):
        if isinstance(schema.get(keyword), dict):
            needs = {k: _texts(v) for k, v in schema[keyword].items() if isinstance(v, list)}
            usable["dependentRequired"] = usable.get("dependentRequired", {}) | needs
    return usable


def _texts(names: list[Any]) -> dict[str, None]:
    return dict.fromkeys(name for name in names if isinstance(name, str))


def assertions(usable: dict[str, Any]) -> list[Assertion]:
    """The tests among a node's `usable_keywords`."""
    return [
        Assertion(keyword, *_TESTS[keyword], _operand(keyword, written), written)
        for keyword, written in usable.items()
        if keyword in _TESTS
    ]


def _operand(keyword: str, written: Any) -> Any:
    return frozenset(map(comparable, written)) if keyword in ("enum", "const") else written
