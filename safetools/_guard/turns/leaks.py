"""Finds calls that a model wrote as text. Only a tool's name is ever taken from such text.

A leak begins a line or a sentence, and stands where a call would. Anything else is a mention. In
doubt it is a mention too, since the retry of a false leak can run a tool twice. No pattern here
backtracks, and each search goes on where the last one ended, so the time is linear.

The forms are from https://github.com/googleapis/python-aiplatform/issues/4472,
https://github.com/langchain-ai/langchain-google/issues/725,
https://github.com/google-gemini/cookbook/issues/929,
https://github.com/google-gemini/gemini-cli/issues/22441,
https://github.com/pydantic/pydantic-ai/issues/1423,
https://github.com/bayesimpact/bayes-platform/pull/620 and https://github.com/vercel/ai/issues/11396.
"""

import json
import re
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

from safetools._guard.entries import ANY_TOOL
from safetools._guard.known import KnownTools

_INLINE_CODE = re.compile(
    r"""(?<!`)(?: (`{1,2}+)(?!`) .*? (?:(?<!`)\1(?!`)|$)
                | `{3,}+(?![ ]*+tool_c) [^`\n]++ `{3,}+ )""",
    re.VERBOSE | re.MULTILINE,
)
# A quotation, a row of a table, or an item of a list with the lines that are indented below it.
_SET_APART = re.compile(
    r"^[ \t]*+(?:[>|].*+|(?:[-*+•]|\d{1,3}[.)])[ \t].*+(?:\n++[ \t].*+)*+)", re.MULTILINE
)
_LISTING = re.compile(
    r"^[ \t]*+(`{3,}+|~{3,}+)(?P<language>[^`\n]*+)\n(?P<code>.*?)(?:^[ \t]*+\1|\Z)",
    re.MULTILINE | re.DOTALL,
)
_NAME = r"[\w.:-]{1,140}+"
_START = re.compile(
    rf"""(?<![\w.]) (?P<lead>print\(|<?\w{{1,20}}+:)? default_api[.:] (?P<api>{_NAME})
           (?: [ ]?(?P<bracket>[({{]) | \s*+\Z )
       | (?<!`) `{{3,}}+[ ]*+ (?P<fence>tool_(?:code|calls?))\b
       | <(?P<tag>tool_(?:code|calls?))> (?=\s*+(?:[<`\[{{]|{_NAME}[ ]?[({{]))
       | <(?:\w{{1,20}}+:)?invoke[ ]++name=["'](?P<invoked>{_NAME})["'][ ]?(?:/>|>(?=\s*+(?:<|\Z)))
    """,
    re.VERBOSE | re.ASCII,
)
_END_OF_INVOKE = re.compile(r"</(?:\w{1,20}+:)?invoke>|\Z")
_IN_PARENTHESES = re.compile(
    r"""[()] | (?<!\w) (?: "(?:[^"\\]++|\\.)*+"? | '(?:[^'\\]++|\\.)*+'? )""",
    re.VERBOSE | re.DOTALL,
)
_IN_BRACES = re.compile(r"[{}]")
# What comes before a call: the start of a line or a sentence, and then perhaps tags.
_BEGINNING = re.compile(r"(?:\n|(?<!e\.g)(?<!i\.e)[.!?。])(?:[ \t]|<[^<>\n]++>)*+\Z")
_INDENTED = re.compile(r"\n(?: {4}|\t)[ \t]*+\Z")
_SENTENCE_IS_OPEN = re.compile(r"[\w,][ \t\r]*+\n[ \t]*+\Z")
_CLOSERS = r"(?:[ \t\r)\]};>]++|/>|</?[\w:|]{1,30}+>|`++){0,20}+"
_ENDS_ITS_LINE = re.compile(rf"{_CLOSERS}(?:\Z|\n(?P<goes_on>[a-z])?)")
_NEW_SENTENCE = re.compile(rf"{_CLOSERS}[A-Z]")
_LAST_TAGS = re.compile(r"(?:<[\w:|]{1,30}+>\s*+){1,5}+\Z")
_MARKUP = re.compile(r"</?[\w:|]{0,30}+>?|`{3,}+\w*+|[\W_]")
# In code: `f(`, `f{`, a name that the text ends in, or JSON's `"name": "f"`.
_CALL = re.compile(
    r"""(?<![\w.:-])([\w.:-]++)\s*+(?:[({]|\Z)|["'](?:tool_)?name["']\s*+:\s*+["']([\w.:-]++)""",
    re.ASCII,
)
_PREFIX = re.compile(r"^(?:.*default_api[.:]|call:)")

_FENCE = re.compile(r"\A\s*+`{3,}+(?!tool_c)\w*+")
_NAME_KEYS = ("name", "tool", "tool_name", "function")
_ARGUMENT_KEYS = ("args", "arguments", "parameters", "input", "tool_input")
_WRAPPER_KEYS = ("function", "functionCall", "function_call", "tool_call", "tool_calls")
_LABEL_KEYS = {"id", "type"}

# How a leak that opens a text may begin, less its white space: what stands before a tool's name,
# and what may follow that. A name need not follow the others.
_AROUND_A_NAME = {
    **dict.fromkeys(("default_api.", "default_api:", "print(default_api."), ("(", "{")),
    **dict.fromkeys(("call:default_api:", "<call:default_api:"), ("(", "{")),
    **dict.fromkeys(('<invokename="', '<function_calls><invokename="'), ('"',)),
    **{
        f'{bracket}{{"{key}":"': tuple(f'","{each}"' for each in (*_ARGUMENT_KEYS, *_LABEL_KEYS))
        for bracket in ("", "[")
        for key in _NAME_KEYS
    },
}
_OTHER_OPENINGS = (
    *("```tool_c", "<tool_c"),
    *(f'{{"{key}":' for key in ("tool_code", *_WRAPPER_KEYS[1:])),
)
_MOST_PIECES_READ = 200  # of a stream that is held, since each time all of them are read


def leaked_tool(text: str, offered: KnownTools, has_run: Container[str]) -> str | None:
    """The wire name of an offered tool that `text` calls.

    With prose both before and after it, a call is an example. Beside any other text, a call to a
    tool that `has_run` is the model saying what it did.
    """
    if tool := _tool(_calls_in_json(text), offered):
        return tool
    calls, tools = [], []
    for call in _written_calls(text):
        if tool := _tool(call.names, offered):
            calls.append(call)
            tools.append(tool)
    if calls and all(map(_has_prose, (text[: calls[0].start], text[calls[-1].end :]))):
        return None
    if calls and _has_other_text(text, calls):
        tools = [tool for tool in tools if tool not in has_run and ANY_TOOL not in has_run]
    return next(iter(tools), None)


def prose_before_a_leak(text: str, offered: KnownTools) -> str:
    """What a text says before its first call. What follows a call is often a made-up result."""
    start = next((call.start for call in _written_calls(text) if _tool(call.names, offered)), 0)
    return _LAST_TAGS.sub("", text[:start]) if _has_prose(text[:start]) else ""


def may_become_a_leak(pieces: list[str], offered: KnownTools, has_run: Container[str]) -> bool:
    """Whether a stream's text opens as a leak does, and has not since shown that it is none."""
    if len(pieces) > _MOST_PIECES_READ and len(pieces).bit_count() > 1:
        return True  # from here on, only each time that their number has doubled
    text = "".join(pieces)
    body = _FENCE.sub("", text).lstrip()
    opening = "".join(body[:500].split())
    if not _opens_as_a_leak(opening, offered):
        return False
    if opening.startswith(("{", "[")):
        try:
            _, end = json.JSONDecoder().raw_decode(body)
        except (ValueError, RecursionError):
            return True
        return not body[end:].strip().strip("`") and bool(leaked_tool(body[:end], offered, has_run))
    start = _START.search(text)
    if start is None:
        return len(opening) < 200
    is_undecided = not _has_prose(text[_extent(text, start).end :])
    return is_undecided or bool(leaked_tool(text, offered, has_run))


def _opens_as_a_leak(opening: str, offered: KnownTools) -> bool:
    def agrees(form: str) -> bool:
        return opening.startswith(form) or form.startswith(opening)

    return any(map(agrees, _OTHER_OPENINGS)) or any(
        agrees(before + name + after)
        for before, afters in _AROUND_A_NAME.items()
        if agrees(before)
        for name in offered.by_spelling
        for after in afters
    )


def tool_in_finish_message(message: str, offered: KnownTools) -> str | None:
    """The wire name of the tool whose call Gemini could not parse, if it says."""
    return _tool(_calls_in_code(message), offered)


def _tool(names: Iterable[str], offered: KnownTools) -> str | None:
    spellings = (spelling for name in names for spelling in (name, _PREFIX.sub("", name)))
    return next(filter(None, (offered.by_spelling.get(each) for each in spellings)), None)


def _calls_in_code(code: str) -> list[str]:
    return [call[1] or call[2] for call in _CALL.finditer(code)]


class _WrittenCall(NamedTuple):
    """A piece of text in the form of a call, and the names that it calls."""

    names: list[str]
    start: int
    end: int


def _written_calls(text: str) -> Iterator[_WrittenCall]:
    """The calls that stand where a call would."""
    has_prose = _has_prose(_LISTING.sub("", text)) if _LISTING.search(text) else True
    prose = _LISTING.sub(lambda listing: _blank_if_an_example(listing, has_prose), text)
    prose = _INLINE_CODE.sub(_blank, _SET_APART.sub(_blank, prose))
    end = 0
    while start := _START.search(prose, end):
        call = _extent(text, start)
        end = call.end
        if _stands_alone(text, call, is_python=start["bracket"] == "("):
            yield call


def _blank(found: re.Match[str]) -> str:
    return "'" * len(found[0])


def _blank_if_an_example(listing: re.Match[str], is_beside_prose: bool) -> str:
    if listing["language"].strip().startswith("tool_c"):
        return listing[0]
    if is_beside_prose:
        return _blank(listing)
    code, calls, end = listing["code"], [], 0
    while start := _START.search(code, end):
        calls.append(_extent(code, start))
        end = calls[-1].end
    return _blank(listing) if _has_other_text(code, calls) else listing[0]


def _has_other_text(text: str, calls: list[_WrittenCall]) -> bool:
    starts, ends = [0, *(call.end for call in calls)], [*(call.start for call in calls), len(text)]
    return any(_has_prose(text[start:end]) for start, end in zip(starts, ends, strict=True))


def _has_prose(text: str) -> bool:
    return bool(_MARKUP.sub("", text))


def _stands_alone(text: str, call: _WrittenCall, *, is_python: bool) -> bool:
    before = text[max(call.start - 80, 0) : call.start]
    if not before.strip() and call.start <= 80:
        before = "\n"
    elif call.start <= 80:
        before = "\n" + before
    if not _BEGINNING.search(before) or (is_python and _INDENTED.search(before)):
        return False
    if line_end := _ENDS_ITS_LINE.match(text, call.end):
        return not (line_end["goes_on"] and _SENTENCE_IS_OPEN.search(before))
    # A model's own syntax may be followed by a sentence. Python there is more likely explained.
    return not is_python and bool(_NEW_SENTENCE.match(text, call.end))


def _extent(text: str, start: re.Match[str]) -> _WrittenCall:
    """The call that begins at `start`. One that is cut off ends with the text."""
    at = start.end()
    if start["fence"] or start["tag"]:
        closer = "```" if start["fence"] else f"</{start['tag']}>"
        closing = text.find(closer, at)
        code_end, end = (len(text),) * 2 if closing < 0 else (closing, closing + len(closer))
        return _WrittenCall(_calls_in_code(text[at:code_end]), start.start(), end)
    if start["invoked"]:
        closed = None if start[0].endswith("/>") else _END_OF_INVOKE.search(text, at)
        return _WrittenCall([start["invoked"]], start.start(), closed.end() if closed else at)
    if not start["bracket"]:
        return _WrittenCall([start["api"]] if start["lead"] else [], start.start(), at)
    depth = 1
    for token in (_IN_PARENTHESES if start["bracket"] == "(" else _IN_BRACES).finditer(text, at):
        depth += (token[0] in ("(", "{")) - (token[0] in (")", "}"))
        if not depth:
            return _WrittenCall([start["api"]], start.start(), token.end())
    return _WrittenCall([start["api"]], start.start(), len(text))


def _calls_in_json(text: str) -> list[str]:
    """The names that are called, if the whole text is JSON with nothing but calls in it."""
    body = _FENCE.sub("", text).strip().removesuffix("```")
    try:
        pending = [json.loads(body)] if body.startswith(("{", "[")) else []
    except (ValueError, RecursionError):
        return []
    names = []
    for value in pending:
        keys = value.keys() - _LABEL_KEYS if isinstance(value, dict) else set()
        name = next((value[key] for key in _NAME_KEYS if key in keys), None)
        has_arguments = any(_are_arguments(value[key]) for key in _ARGUMENT_KEYS if key in keys)
        if isinstance(value, list):
            pending += value
        elif len(keys) == 2 and isinstance(name, str) and has_arguments:
            names.append(name)
        elif keys == {"tool_code"} and isinstance(value["tool_code"], str):
            names += _calls_in_code(value["tool_code"])
        elif len(keys) == 1 and keys.issubset(_WRAPPER_KEYS):
            pending.append(value[keys.pop()])
        else:
            return []
    return names


def _are_arguments(value: Any) -> bool:
    """Whether a value is a call's arguments, and not the schema in a declaration."""
    if isinstance(value, dict):
        return not (str(value.get("type")).lower() == "object" and "properties" in value)
    return isinstance(value, str) and value.startswith("{")
