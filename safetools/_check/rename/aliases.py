"""Makes the automatic alias of a property or a tool, such as `from_`.

They outlive the process in server-side caches, so every result here is a stored format, pinned by
`tests/check/test_aliases.py`.
"""

import re
import unicodedata
import zlib
from collections.abc import Container

import humps

from safetools._base.names import MAX_PROPERTY_LENGTH, MAX_TOOL_LENGTH, is_identifier, is_tool_name
from safetools._base.policy import Case, Policy

# Signs that tell sibling names apart, such as `DateSent<` and `DateSent>`.
_WORDS = {"<": "lt", ">": "gt", "=": "eq", "!": "not", "+": "plus", "*": "star", "%": "pct"}
_SIGN = re.compile(f"[{re.escape(''.join(_WORDS))}]")
_NEGATIVE = re.compile(r"^-(?=[0-9])")
_LATIN_END = "\u0250"  # every Python's Unicode tables decompose the letters below it alike
_BETWEEN_WORDS = re.compile(r"[^A-Za-z0-9_]+")
_BETWEEN_TOOL_WORDS = re.compile(r"[^A-Za-z0-9_.:-]+")


def mapped_name(name: str, policy: Policy) -> str:
    """A property's name after `case` and `rename`."""
    name = cased_name(name, policy)
    return policy.rename.get(name, name)


def cased_name(name: str, policy: Policy) -> str:
    if policy.case and is_identifier(name) and name not in policy.allow:
        return _convert(name, policy.case)
    return name


def _convert(name: str, case: Case) -> str:
    return humps.camelize(name) if case == "camel" else humps.decamelize(name)


def property_alias(name: str, taken: Container[str] = ()) -> str:
    """A readable, valid name that ends in `_` and is not taken."""
    stem = _stem(name, _BETWEEN_WORDS)
    if _is_readable(stem, name, MAX_PROPERTY_LENGTH):
        for suffix in ("_", "__", "___"):
            if len(alias := stem + suffix) <= MAX_PROPERTY_LENGTH and alias not in taken:
                return alias
    attempt = 0
    while (alias := _with_checksum(stem or "field", name, MAX_PROPERTY_LENGTH, attempt)) in taken:
        attempt += 1
    return alias


def can_be_told_from_its_alias(name: str) -> bool:
    return _is_readable(_stem(name, _BETWEEN_WORDS), name, MAX_PROPERTY_LENGTH)


def _is_readable(stem: str, name: str, limit: int) -> bool:
    return 0 < len(stem) < limit and _without_accents(name).isascii()


def wire_tool_name(name: str, policy: Policy) -> str:
    name = policy.rename_tools.get(name, name)
    if is_tool_name(name) or not policy.auto_rename or "invalid-tool-name" in policy.ignore:
        return name
    return tool_alias(name)


def tool_alias(name: str) -> str:
    stem = _stem(name, _BETWEEN_TOOL_WORDS)
    if _is_readable(stem, name, MAX_TOOL_LENGTH):
        return stem + "_"
    return _with_checksum(stem or "tool", name, MAX_TOOL_LENGTH)


def _stem(name: str, between_words: re.Pattern[str]) -> str:
    if is_identifier(name):
        return name
    text = _NEGATIVE.sub("minus ", _without_accents(name))
    text = _SIGN.sub(_as_word, text)
    stem = "_".join(filter(None, between_words.split(text)))
    return stem if not stem or is_identifier(stem[0]) else "_" + stem


def _as_word(sign: re.Match[str]) -> str:
    return f" {_WORDS[sign[0]]} "


def _without_accents(name: str) -> str:
    if name.isascii():
        return name
    letters = (unicodedata.normalize("NFD", c)[0] if c < _LATIN_END else c for c in name)
    return "".join(letters).replace("ß", "ss")


def _with_checksum(stem: str, name: str, limit: int, attempt: int = 0) -> str:
    checksum = zlib.crc32(name.encode("utf-8", "surrogatepass"), attempt)
    return f"{stem[: limit - 10]}_{checksum:08x}_"
