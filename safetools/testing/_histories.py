"""The histories that a strict fake rejects, in the words that Gemini is reported to use.

A shape is rejected only on the models and back ends that the reports name, and never where a
recording shows it served. This shares nothing with the guard's table of faults, so that each can
test the other.
"""

import itertools
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from safetools._base.fields import Json, each, get, listed
from safetools.testing._forms import SIGNATURES

_ENDS_WITH_THE_MODEL = "Requests ending with a model turn are not supported."


def _version(model: str) -> float:
    """A name that has none is taken for the newest model."""
    found = re.match(r"gemini-(\d+(?:\.\d)?)", model)
    return float(found[1]) if found else math.inf


def _calls(contents: Any) -> list[Json]:
    return [call for call in each(contents, "parts", "functionCall") if call.get("name")]


def _results(contents: Any) -> list[Json]:
    return each(contents, "parts", "functionResponse")


def refusals(body: Json, model: str, *, is_vertex: bool) -> Iterator[str]:
    contents, version = each(body, "contents"), _version(model)
    for before, content in zip([{}, *contents], contents, strict=False):
        yield from _faults_of_one(content, before, version, is_vertex)
    if not is_vertex:  # recordings show that the Developer API takes these in pieces
        contents = _joined(
            contents, _results if version < 3 else _is_the_models if version == 3 else None
        )
    yield from _faults_of_order(contents, is_cached=bool(get(body, "cachedContent")))
    if version >= 3.6 and contents and contents[-1].get("role") == "model":
        yield _ENDS_WITH_THE_MODEL
    if version >= 3:
        for before, content in itertools.pairwise([{}, *_joined(contents, _is_the_models)]):
            yield from _faults_of_names_and_ids(content, before)
        yield from _faults_of_signatures(contents, is_vertex)
    kinds = {"declarations" in key.lower() for tool in each(body, "tools") for key in tool}
    has_flag = get(body, "toolConfig", "includeServerSideToolInvocations")
    if len(kinds) == 2 and version >= 3 and not (is_vertex or has_flag):
        yield (
            "Please enable tool_config.include_server_side_tool_invocations to use Built-in tools "
            "with Function calling."
        )


def is_met_with_silence(body: Json, model: str) -> bool:
    """Whether a latest result lacks its call's id, on a model that is named Gemini 3.5 or later."""
    contents = each(body, "contents")
    answered = {str(result.get("id")) for result in _results(contents[-1:])}
    asked = {str(call["id"]) for call in _calls(contents[-2:]) if call.get("id")}
    return 3.5 <= _version(model) < math.inf and bool(answered) and not asked <= answered


def _faults_of_names_and_ids(content: Json, before: Json) -> Iterator[str]:
    """See https://github.com/watt-mind/coach/pull/280, which tried both on Gemini 3."""
    ids = [str(call["id"]) for call in _calls(content) if call.get("id")]
    asked = {str(call["name"]) for call in _calls(before)}
    is_misnamed = asked and not asked.issuperset(str(r.get("name")) for r in _results(content))
    if is_misnamed or len(set(ids)) < len(ids):
        yield "Request contains an invalid argument."


def _is_the_models(content: Json) -> bool:
    return content.get("role") == "model"


def _joined(contents: list[Json], is_of_a_kind: Callable[[Json], object] | None) -> list[Json]:
    """The contents, with each run of one kind as one content."""
    joined: list[Json] = []
    for content in contents:
        if joined and is_of_a_kind and is_of_a_kind(content) and is_of_a_kind(joined[-1]):
            joined[-1]["parts"] += each(content, "parts")
        else:
            joined.append({**content, "parts": each(content, "parts")})
    return joined


def _faults_of_one(content: Json, before: Json, version: float, is_vertex: bool) -> Iterator[str]:
    role, parts = content.get("role"), listed(content.get("parts"))
    if role in ("tool", "function") and version >= 3.6:
        yield f"Role '{role}' is not supported. Please use a valid role."
    if role == "assistant":
        yield "Please use a valid role: user, model."
    if not any(parts) and is_vertex:
        yield "Unable to submit request because it must include at least one parts field."
    elif not any(parts) and version >= 3:
        yield "GenerateContentRequest.contents.parts: contents.parts must not be empty."
    ends_a_stream = role == before.get("role") == "model"  # a chat keeps each chunk apart
    if is_vertex and {"text": ""} in parts and not ends_a_stream:
        yield "Model input cannot be empty."
    if is_vertex and version >= 3.6 and _results(content):
        first = next(at for at, part in enumerate(parts) if get(part, "functionResponse"))
        if len(_results(content)) < len(parts) - first:
            yield _ENDS_WITH_THE_MODEL
    for result in _results(content):
        if not result.get("name"):
            yield "function_response.name: Name cannot be empty."
        names = {get(medium, "displayName") for p in each(result, "parts") for medium in p.values()}
        for ref in re.findall(r'(?<!\\)"\$ref": ("[^"]*"|.)', json.dumps(result.get("response"))):
            if version >= 3 and ref.strip('"') not in names:
                yield f"The referenced name {ref} does not match to a display_name in the parts."
        if each(result, "parts") and version < 3:
            yield "Multimodal function responses are not supported for this model."


def _faults_of_order(contents: list[Json], *, is_cached: bool) -> Iterator[str]:
    waiting, previous = 0, None  # the calls that await their results, and the role before
    for index, content in enumerate(contents):
        role, calls, results = content.get("role"), _calls(content), _results(content)
        follows_the_cache = is_cached and not index
        if calls and previous in (None, "model") and not (waiting or follows_the_cache):
            yield (
                "Please ensure that function call turn comes immediately after a user turn or "
                "after a function response turn."
            )
        if results and not (waiting or follows_the_cache):
            yield (
                "Please ensure that function response turn comes immediately after a function "
                "call turn."
            )
        if role != "model" and waiting not in (0, len(results)):
            yield (
                "Please ensure that the number of function response parts is equal to the number "
                "of function call parts of the function call turn."
            )
        waiting, previous = waiting + len(calls) if role == "model" else 0, role or "user"


def _faults_of_signatures(contents: list[Json], is_vertex: bool) -> Iterator[str]:
    parts = each(contents, "parts")
    if any(get(part, "thoughtSignature") == SIGNATURES[not is_vertex] for part in parts):
        yield "Corrupted thought signature."
    is_signed = True  # the earliest call of the step that is being read, from the end
    for content in [*reversed(contents), {}]:
        if content.get("role") == "model":
            builtins = (p for p in each(content, "parts") if {"toolCall", "toolResponse"} & {*p})
            if not all(get(part, "thoughtSignature") for part in builtins):
                yield "Tool call part is missing a thought_signature."
            for part in [p for p in each(content, "parts") if get(p, "functionCall", "name")][:1]:
                is_signed = bool(get(part, "thoughtSignature"))
        elif not is_signed:
            yield "Function call is missing a thought_signature in functionCall parts."
        elif not _results(content):
            return
