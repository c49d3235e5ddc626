"""Which names are refused, and how to write any name into a message."""

import difflib
import json
import re
from collections.abc import Iterable

# Written out, not taken from the `keyword` module, so that every Python gives the same findings.
KEYWORDS = frozenset(
    {
        *("False", "None", "True", "and", "as", "assert", "async", "await", "break", "class"),
        *("continue", "def", "del", "elif", "else", "except", "finally", "for", "from", "global"),
        *("if", "import", "in", "is", "lambda", "nonlocal", "not", "or", "pass", "raise"),
        *("return", "try", "while", "with", "yield"),
    }
)
RESERVED: frozenset[str] = KEYWORDS | {
    *("_", "case", "match", "type", "lazy"),
    *("self", "cls", "args", "kwargs", "id", "input", "list", "dict", "object"),
}

MAX_PROPERTY_LENGTH = 64
MAX_TOOL_LENGTH = 128
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]*")


def is_identifier(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def is_tool_name(name: str) -> bool:
    return len(name) <= MAX_TOOL_LENGTH and _TOOL_NAME.fullmatch(name) is not None


def property_rule(name: str) -> str | None:
    """The rule that refuses this property name, if one does."""
    if name in RESERVED:
        return "keyword" if name in KEYWORDS else "reserved-word"
    if name.isascii() and name.isidentifier() and len(name) <= MAX_PROPERTY_LENGTH:
        return None
    return "invalid-property-name"


def closest(name: str, choices: Iterable[str], likeness: float = 0.6) -> str | None:
    """The choice that `name` is most like, in any case, if they are at least that alike."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(name[:200].lower(), by_lower, n=1, cutoff=likeness)
    return by_lower[close[0]] if close else None


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """The end of a sentence about a mistyped name, or `""` if no choice is like it."""
    return f"; did you mean {quoted(close)}?" if (close := closest(name, choices)) else ""


def quoted(name: object) -> str:
    return json.dumps(str(name), ensure_ascii=False)


def printable(text: str) -> str:
    """`text` on one line, with whatever a terminal would act on written as an escape."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def snake_case(keyword: str) -> str:
    """A field or keyword as the SDK spells it. Users' names are converted by `humps` instead."""
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), keyword)
