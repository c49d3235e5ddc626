"""Finds keys that a model has put in place of declared ones, such as `from1_` for `from`.

See https://github.com/vercel/ai/issues/4872.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from safetools._base.names import KEYWORDS, closest, is_identifier
from safetools._check.tool import CheckedTool
from safetools._schema.node import Step
from safetools._schema.outline import UnnamedKey
from safetools._schema.patterns import Matcher

_PUT_IN = re.compile("[0-9_]")


class AlteredKey(NamedTuple):
    """A `key` in the object at `path`, which stands in place of the property `meant`."""

    path: tuple[Step, ...]
    key: str
    meant: str  # its path in the schema, such as `relations[].from`


def altered_keys(tool: CheckedTool, args: Any, matcher: Matcher) -> Iterator[AlteredKey]:
    """The keys in `args`, which are in original names, that stand in place of declared ones.

    That is any key which the schema does not list, in an object that lacks one which it does. Where
    the schema has room for other keys, only a keyword or an alias with digits or `_` put in counts,
    or a name such as `start-date` that has been made into an identifier.
    """
    if not (outlines := tool.outlines):
        return
    for unnamed in outlines.unnamed_keys(args, matcher):
        path, key, holder, outline = unnamed
        missing = [name for name in outline.declared if name not in holder]
        if outline.is_closed:
            meant = closest(key, missing) or next(iter(missing), None)
        else:
            meant = next((n for n in missing if _is_mangled(unnamed, n, tool, matcher)), None)
        if meant is not None:
            yield AlteredKey(path, key, outlines.graph.path(outline.declared[meant][0]))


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
