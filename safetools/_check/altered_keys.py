"""Finds keys that a model has put in place of declared ones, such as `from1_` for `from`.

See https://github.com/vercel/ai/issues/4872.
"""

import contextlib
import itertools
import json
import operator
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from safetools._base.names import KEYWORDS, Likeness, closest, is_identifier
from safetools._check.tool import CheckedTool
from safetools._schema.node import Step
from safetools._schema.outline import UnnamedKey
from safetools._schema.patterns import Matcher

_PUT_IN = re.compile("[0-9_]")
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
# Words that a model adds to a key, or leaves out, without meaning another one.
_FILLERS = {
    *("is", "has", "should", "do", "use", "enable", "enabled", "flag", "mode", "only"),
    *("value", "name", "text", "str", "string", "list", "param", "file", "num", "max"),
}
_MOST_KEYS = 200  # of one object, since each is compared with every absent one


class AlteredKey(NamedTuple):
    """A `key` in the object at `path`, which stands in place of the property `meant`."""

    path: tuple[Step, ...]
    key: str
    meant: str  # its path in the schema, such as `relations[].from`
    lacks_required: bool  # its object does, so that the call fails by itself


def altered_keys(tool: CheckedTool, args: Any, matcher: Matcher) -> Iterator[AlteredKey]:
    """The keys in `args`, which are in original names, that stand in place of declared ones.

    That is an unlisted key which resembles an absent one or holds such keys, or which is there
    while a required key is missing. Where the schema says that it takes other keys, only a keyword
    or an alias with digits or `_` put in counts, or a name such as `start-date` that has been made
    into an identifier.
    """
    if not (outlines := tool.outlines):
        return
    unnamed_keys = outlines.unnamed_keys(args, matcher)
    for path, group in itertools.groupby(unnamed_keys, lambda unnamed: unnamed.path):
        keys = list(itertools.islice(group, _MOST_KEYS))
        holder, outline = keys[0].holder, keys[0].outline
        absent = [name for name in outline.declared if name not in holder]
        # CrewAI lists every key as required, and yet runs a call with the defaults.
        lacking = [
            name
            for name in outline.lacking(holder)
            if any("default" not in node.schema for node in outline.declared.get(name, ()))
        ]
        meanings = {each.key: _meaning(each, absent, tool, matcher) for each in keys}
        unexplained = [name for name in lacking if name not in meanings.values()]
        for key, meant in meanings.items():
            if meant is None and unexplained and outline.is_closed:
                meant = closest(key, unexplained) or unexplained[0]
            if meant is not None:
                place = outlines.graph.path(outline.declared[meant][0])
                yield AlteredKey(path, key, place, bool(lacking))


def _meaning(
    unnamed: UnnamedKey, absent: list[str], tool: CheckedTool, matcher: Matcher
) -> str | None:
    """The absent property that an unlisted key is written for, by the look of it."""
    mangled = next((name for name in absent if _is_mangled(unnamed, name, tool, matcher)), None)
    if mangled is not None or not unnamed.outline.is_closed:
        return mangled
    value = unnamed.holder[unnamed.key]
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str) and value.startswith("{") else value
    inner = itertools.islice(value if isinstance(value, dict) else (), _MOST_KEYS)
    keys = [unnamed.key, str(unnamed.key).partition(".")[0], *inner]  # as in `options.dry_run`
    return next((name for key in keys for name in absent if _resembles(str(key), name)), None)


def _resembles(key: str, name: str) -> bool:
    """Whether `key` is `name` in another style or number, or with digits, a typo or a filler word.

    `first_name` does not resemble `last_name`, nor `page_size` `page`, nor `line3` `line2`.
    """
    own, declared = _letters(key), _letters(name)
    if not (own and declared):
        return closest(key, [name], Likeness.HIDING_NAMES) is not None
    if _PUT_IN.sub("", own) == _PUT_IN.sub("", declared):
        return own == declared or declared.isalpha()
    is_swap = sorted(own) == sorted(declared) and sum(map(operator.ne, own, declared)) == 2
    is_typo = is_swap or closest(own, [declared], Likeness.HIDING_NAMES) is not None
    few, many = sorted((_words(key), _words(name)), key=len)
    added = {word for singular, word in many.items() if singular not in few}
    return is_typo or (few.keys() <= many.keys() and added <= _FILLERS)


def _words(name: str) -> dict[str, str]:
    """A name's words, each by its singular."""
    words = (word.lower() for word in _WORD.findall(name))
    return {re.sub("ies$", "y", word).removesuffix("s"): word for word in words}


def _is_mangled(unnamed: UnnamedKey, name: str, tool: CheckedTool, matcher: Matcher) -> bool:
    key = str(unnamed.key)
    if name in KEYWORDS and _is_padded(key, name):
        return True
    if not is_identifier(name) and _letters(key) == _letters(name) != "":
        return True
    alias = tool.plan._translator.path([*unnamed.path, name], to_wire=True, matcher=matcher)[-1]
    return alias != name and _is_padded(key, str(alias))


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKD", name).lower())


def _is_padded(key: str, name: str) -> bool:
    """Whether `key` is `name` with digits or `_` put in."""
    rest = iter(key)
    has_its_letters = _PUT_IN.sub("", key) == _PUT_IN.sub("", name)
    return has_its_letters and all(character in rest for character in name)
