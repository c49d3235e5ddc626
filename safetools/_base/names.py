"""Python's keywords, Gemini's limits on names, and helpers that put a name into a message."""

import difflib
import enum
import json
import re
from collections.abc import Container, Iterable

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
# GitHub Actions obeys a line that begins with `::`, and `##[...]` anywhere; Azure `##vso[...]`.
_RUNNER_COMMAND = re.compile(r"^\s*::|##(?=(?:vso)?\[)")
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]*")

_WORD = re.compile(r"[\w-]*", re.ASCII)
_LONG_NUMBER = re.compile(r"[0-9][0-9_.:-]+[0-9]")


class Likeness(float, enum.Enum):
    """How alike two names must be, by what it costs to be wrong."""

    SOME = 0.6  # for a suggestion, once something is known to be wrong
    HIDING_NAMES = 0.8  # for a key that, if it is misspelt, hides names or loses an argument
    SURE = 0.85  # for any other misspelling


def is_identifier(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def is_tool_name(name: str) -> bool:
    return len(name) <= MAX_TOOL_LENGTH and _TOOL_NAME.fullmatch(name) is not None


def as_much_as_a_name(written: str, known: Container[str]) -> str:
    """A name or a key that a model made up, with `*` for all that may be the user's data.

    With `send` among the `known`, `send(to='bo')` is `send*`. `from4111` is `from*`.
    """
    if is_tool_name(written):
        return _LONG_NUMBER.sub("*", written)
    word = next(_WORD.finditer(written))[0]
    return f"{word}*" if word in known else "*"


def closest(name: object, choices: Iterable[str], likeness: Likeness = Likeness.SOME) -> str | None:
    """The choice that `name` is most like, in any case, if they are at least that alike."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(name)[:200].lower(), by_lower, n=1, cutoff=likeness)
    return by_lower[close[0]] if close else None


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """The end of a sentence about a mistyped name, or `""` if no choice is like it."""
    return f"; did you mean {quoted(close)}?" if (close := closest(name, choices)) else ""


def quoted(name: object) -> str:
    return printable(json.dumps(str(name), ensure_ascii=False))


def printable(text: str) -> str:
    """`text` on one line, with whatever a terminal or a CI runner would act on as an escape."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return _RUNNER_COMMAND.sub(lambda start: f"{start[0][:-1]}\\x{ord(start[0][-1]):x}", text)


def shortened(text: str, limit: int = 1000) -> str:
    """`text`, less its middle if it is over the limit."""
    return text if len(text) <= limit else f"{text[: limit - 100]} ... {text[-100:]}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def snake_case(keyword: str) -> str:
    """A field or keyword as the SDK spells it. Users' names are converted by `humps` instead."""
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), keyword)
