"""The keywords that hold subschemas or names: drafts 4 to 2020-12, OpenAPI 3.0, typed Schema."""

import enum
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from safetools._names import snake_case

V = TypeVar("V")


class Holds(enum.Enum):
    ONE = "a schema"
    LIST = "a list of schemas"
    ONE_OR_LIST = "a schema or a list of schemas"
    MAP = "a mapping of names to schemas"


class Applies(enum.Enum):
    """The part of a value that a keyword's subschemas describe."""

    IN_PLACE = enum.auto()
    NAMED_MEMBER = enum.auto()
    MATCHING_MEMBERS = enum.auto()
    OTHER_MEMBERS = enum.auto()
    UNEVALUATED_MEMBERS = enum.auto()
    ITEMS = enum.auto()  # by position if it holds a list, otherwise all the rest
    UNEVALUATED_ITEMS = enum.auto()
    ANY_ITEM = enum.auto()
    ELSEWHERE = enum.auto()  # definitions, and schemas for keys or for the text of a string


class Keyword(NamedTuple):
    name: str
    holds: Holds
    applies: Applies


def _spellings(name: str) -> set[str]:
    """The SDK writes keywords in snake case, and `$defs` and `$ref` without the dollar."""
    return {name, snake_case(name).removeprefix("$")}


def _spelt(rows: Iterable[tuple[str, V]]) -> dict[str, V]:
    return {spelling: row for name, row in rows for spelling in _spellings(name)}


SUBSCHEMAS = _spelt(
    (keyword.name, keyword)
    for keyword in (
        Keyword("properties", Holds.MAP, Applies.NAMED_MEMBER),
        Keyword("patternProperties", Holds.MAP, Applies.MATCHING_MEMBERS),
        Keyword("additionalProperties", Holds.ONE, Applies.OTHER_MEMBERS),
        Keyword("unevaluatedProperties", Holds.ONE, Applies.UNEVALUATED_MEMBERS),
        Keyword("items", Holds.ONE_OR_LIST, Applies.ITEMS),
        Keyword("prefixItems", Holds.LIST, Applies.ITEMS),
        Keyword("additionalItems", Holds.ONE, Applies.ITEMS),
        Keyword("unevaluatedItems", Holds.ONE, Applies.UNEVALUATED_ITEMS),
        Keyword("contains", Holds.ONE, Applies.ANY_ITEM),
        Keyword("allOf", Holds.LIST, Applies.IN_PLACE),
        Keyword("anyOf", Holds.LIST, Applies.IN_PLACE),
        Keyword("oneOf", Holds.LIST, Applies.IN_PLACE),
        Keyword("not", Holds.ONE, Applies.IN_PLACE),
        Keyword("if", Holds.ONE, Applies.IN_PLACE),
        Keyword("then", Holds.ONE, Applies.IN_PLACE),
        Keyword("else", Holds.ONE, Applies.IN_PLACE),
        Keyword("dependentSchemas", Holds.MAP, Applies.IN_PLACE),
        Keyword("dependencies", Holds.MAP, Applies.IN_PLACE),
        Keyword("$defs", Holds.MAP, Applies.ELSEWHERE),
        Keyword("definitions", Holds.MAP, Applies.ELSEWHERE),
        Keyword("propertyNames", Holds.ONE, Applies.ELSEWHERE),
        Keyword("contentSchema", Holds.ONE, Applies.ELSEWHERE),
    )
)

REFERENCES = frozenset({"$ref", "ref", "$dynamicRef", "$recursiveRef"})
IDENTIFIERS = frozenset({"$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor"})


class Names(enum.Enum):
    """How a keyword spells out keys of the object that its schema describes."""

    KEYS = enum.auto()
    LIST = enum.auto()
    KEYS_AND_LISTS = enum.auto()
    PROPERTY_NAME = enum.auto()


NAMES = _spelt(
    {
        "properties": Names.KEYS,
        "dependentSchemas": Names.KEYS,
        "required": Names.LIST,
        "propertyOrdering": Names.LIST,
        "dependentRequired": Names.KEYS_AND_LISTS,
        "dependencies": Names.KEYS_AND_LISTS,
        "discriminator": Names.PROPERTY_NAME,
    }.items()
)

# Keywords that hold values of the very kind that their schema describes.
ONE_VALUE = frozenset({"default", "const", "example"})
MANY_VALUES = frozenset({"enum", "examples"})
VALUES = ONE_VALUE | MANY_VALUES

COUNTS = frozenset(
    bound + what
    for bound in ("min", "max")
    for what in ("Items", "Length", "Properties", "Contains")
)
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
TYPES = frozenset({"object", "array", "string", "number", "integer", "boolean", "null"})

_STANDARD = _spelt(
    (name, name)
    for name in {"$ref", "propertyOrdering", "dependentRequired", "uniqueItems", *COUNTS}
    | {keyword.name for keyword in SUBSCHEMAS.values()}
)


def standard(keyword: str) -> str:
    """JSON Schema's spelling of a keyword."""
    return _STANDARD.get(keyword, keyword)
