"""Mends two slips of a model's, where there is only one way to read them.

They are `3.0` for an integer (https://github.com/langchain-ai/langchain-google/issues/1109), and
JSON text for an array or an object (https://github.com/langchain-ai/langchain-google/issues/1819).
"""

import json
from typing import Any, NoReturn

from safetools._schema.assertions import json_kind
from safetools._schema.outline import Outline, steps_of
from safetools._schema.patterns import Matcher

_EXACT = 2**53  # a greater float stands for many integers


def mend(container: Any, outline: Outline, matcher: Matcher, *, texts: bool) -> bool:
    """Mend an object or array in place, and say whether a text was parsed.

    Without `texts`, only numbers are mended.
    """
    has_parsed = False
    for step, member in steps_of(container):
        if not _may_be_wrong(member, texts) or not (below := outline.below(step, matcher)):
            continue
        if isinstance(member, float) and "integer" in below.types and "number" not in below.types:
            container[step] = int(member)
        elif isinstance(member, str) and "string" not in below.types:
            parsed = _parsed(member)
            if isinstance(parsed, dict | list) and json_kind(parsed) in below.types:
                container[step] = member = parsed
                has_parsed = True
        if isinstance(member, (dict, list)):
            has_parsed |= mend(member, below, matcher, texts=texts)
    return has_parsed


def _may_be_wrong(value: Any, texts: bool) -> bool:
    if isinstance(value, float):
        return value.is_integer() and abs(value) <= _EXACT
    return isinstance(value, (dict, list)) or (texts and isinstance(value, str))


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_refuse)
    except ValueError:
        return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    built = dict(pairs)
    return built if len(built) == len(pairs) else _refuse("a repeated key")


def _refuse(what: str) -> NoReturn:
    raise ValueError(what)
