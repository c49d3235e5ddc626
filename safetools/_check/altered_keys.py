"""Finds keys that a model has mangled, such as `from1_` for `from`.

See https://github.com/vercel/ai/issues/4872.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from safetools._base.fields import keys_in
from safetools._base.names import KEYWORDS
from safetools._check.tool import CheckedTool
from safetools._schema.node import Step
from safetools._schema.outline import Outlines
from safetools._schema.patterns import Matcher

_SEPARATORS = re.compile("[-_ ]")
_PUT_IN = re.compile("[0-9_]")


class AlteredKey(NamedTuple):
    """A `key` in the object at `path`, which stands in place of the property `meant`."""

    path: tuple[Step, ...]
    key: str
    meant: str  # its path in the schema, such as `relations[].from`


def altered_keys(tool: CheckedTool, args: Any, matcher: Matcher) -> Iterator[AlteredKey]:
    """The mangled keys in `args`, which are in original names.

    Such a key is a declared one with digits put in, or in another case or with other separators, in
    an object that lacks the declared one. Where the schema has room for other keys, only a keyword
    or an alias with digits or `_` put in counts.
    """
    graph = tool.graph
    if graph is None or all(key in tool.property_names for key in keys_in(args)):
        return
    names_by_letters: dict[str, set[str]] = {}
    for name, wire_name in [*((n, n) for n in tool.property_names), *tool.aliases]:
        names_by_letters.setdefault(_letters(wire_name), set()).add(name)
    for path, key, holder, outline in Outlines(graph).unnamed_keys(args, matcher):
        for name in sorted(names_by_letters.get(_letters(str(key)), ())):
            if name in outline.declared and name not in holder:
                alias = tool.plan._translator.path([*path, name], to_wire=True, matcher=matcher)[-1]
                if outline.is_closed:
                    is_mangled = any(_is_padded(_bare(key), _bare(each)) for each in (name, alias))
                else:
                    is_mangled = name in KEYWORDS and _is_padded(key, name)
                    is_mangled |= alias != name and _is_padded(key, str(alias))
                if is_mangled:
                    yield AlteredKey(path, key, graph.path(outline.declared[name][0]))
                    break


def _bare(name: object) -> str:
    return _SEPARATORS.sub("", str(name)).casefold()


def _letters(name: str) -> str:
    return _PUT_IN.sub("", _bare(name))


def _is_padded(key: str, name: str) -> bool:
    """Whether `key` is `name` with digits or `_` put in."""
    rest = iter(key)
    return _letters(key) == _letters(name) and all(character in rest for character in name)
