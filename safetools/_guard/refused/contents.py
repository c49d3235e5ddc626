"""Finds and mends the faults that a content or a part has by itself, or by where it stands."""

import json
import re
from collections.abc import Iterator
from typing import Any

from safetools._base.fields import GROUP_KEYS, Json, each, get, objects_in, spellings, without
from safetools._base.names import quoted
from safetools._guard.refused.draft import Content, RequestDraft, Spot, is_empty, named

SIGNATURE_STAND_IN = "skip_thought_signature_validator"
_OPENING = "(The conversation before this point is left out.)"
_FROM_GEMINI_3 = re.compile(r"gemini-(?![12]\b)(?:\d|.*latest)")
_FLAG = "includeServerSideToolInvocations"


def is_gemini_3(draft: RequestDraft) -> bool:
    """Whether the model's name says that it is Gemini 3 or later."""
    return bool(_FROM_GEMINI_3.search(draft.resource))


def tool_roles(draft: RequestDraft) -> Iterator[Spot]:
    for content in draft.contents:
        is_miscast = content.role == "model" and not content.is_the_models
        if content.role in ("tool", "function") or is_miscast:
            yield Spot(content.place, f"has the role {quoted(content.role)}", content)


def assistant_roles(draft: RequestDraft) -> Iterator[Spot]:
    for content in draft.contents:
        if content.role == "assistant" or (content.role != "model" and content.calls):
            yield Spot(content.place, f"has the role {quoted(content.role or 'user')}", content)


def set_roles(draft: RequestDraft, contents: list[Content]) -> None:
    for content in contents:
        content.role = "model" if content.is_the_models else "user"


def empty_contents(draft: RequestDraft) -> Iterator[Spot]:
    """Empty contents and texts, but for two that hold a place.

    Without an empty first message the history would begin with a call. Without an empty last one,
    the model would go on from its own turn.
    """
    contents = draft.contents
    if all(content.is_empty for content in contents):
        return
    first, last = contents[0], draft.rounds[-1].answering
    opens = first.parts and first.is_empty and not first.is_the_models
    said = next(
        one for one in draft.rounds if not all(c.is_empty for c in (*one.asking, *one.answering))
    )
    staying = [first] if opens and said.calls else []
    staying += last[-1:] if all(content.is_empty for content in last) else []
    for content in contents:
        if content not in staying and (content.is_empty or any(map(is_empty, content.parts))):
            words = "has an empty part" if content.parts else "has no parts"
            yield Spot(content.place, words, content)


def leave_out(draft: RequestDraft, contents: list[Content]) -> None:
    for content in contents:
        content.parts = [part for part in content.parts if not is_empty(part)]
    emptied = {content for content in contents if not content.parts}
    draft.contents = [content for content in draft.contents if content not in emptied]


def empty_message(draft: RequestDraft) -> Iterator[Spot]:
    for last in draft.rounds[-1:]:
        if last.answering and all(content.is_empty for content in last.answering):
            yield Spot(last.answering[-1].place, "is the last message, and is empty")


def models_end(draft: RequestDraft) -> Iterator[Spot]:
    for last in draft.contents[-1:]:
        if last.is_the_models:
            yield Spot(last.place, "is the model's, and ends the history")


def _is_result(part: Json) -> bool:
    return isinstance(get(part, "functionResponse"), dict)


def parts_after_results(draft: RequestDraft) -> Iterator[Spot]:
    for content in draft.contents:
        kinds = list(map(_is_result, content.parts))
        if True in kinds and not all(kinds[kinds.index(True) :]) and not content.calls:
            yield Spot(content.place, "has text or media after a result", content)


def set_apart(draft: RequestDraft, contents: list[Content]) -> None:
    """No media goes inside a result, since it may be the next result's, or the user's."""
    later = {}
    for content in contents:
        start = list(map(_is_result, content.parts)).index(True)
        rest = content.parts[start:]
        content.parts[start:] = filter(_is_result, rest)
        later[content] = [Content(content.place, "user", [p for p in rest if not _is_result(p)])]
    draft.contents = [one for old in draft.contents for one in (old, *later.get(old, ()))]


def references(draft: RequestDraft) -> Iterator[Spot]:
    for content in draft.contents:
        for result in filter(has_dangling_reference, content.results):
            yield Spot(content.place, f"has `$ref` in its result for {named(result)}", result)


def has_dangling_reference(result: Json) -> bool:
    """Whether a result has a `$ref` that points at none of its media."""
    media = each(result, "parts", "inlineData") + each(result, "parts", "fileData")
    names = [name for medium in media if (name := get(medium, "displayName"))]
    objects = objects_in(result.get("response"))
    return any("$ref" in inner and inner["$ref"] not in names for inner in objects)


def as_text(response: Any) -> Json:
    return {"output": json.dumps(response, ensure_ascii=False)}


def send_as_text(draft: RequestDraft, results: list[Json]) -> None:
    for result in results:
        result["response"] = as_text(result["response"])


def opening_calls(draft: RequestDraft) -> Iterator[Spot]:
    for first in () if draft.is_partial else draft.rounds[:1]:
        for call in first.calls[:1]:
            words = f"has a call to {named(call)} that follows no message of the user's"
            yield Spot(first.asking[0].place, words)


def put_a_message_first(draft: RequestDraft, targets: list[None]) -> None:
    contents = draft.contents
    draft.contents = [Content(contents[0].place, "user", [{"text": _OPENING}]), *contents]


def signatures(draft: RequestDraft) -> Iterator[Spot]:
    """Every signature, since Gemini does not say which one it finds invalid."""
    for content in draft.contents:
        for part in content.parts:
            if get(part, "thoughtSignature") not in (None, "", SIGNATURE_STAND_IN):
                yield Spot(
                    content.place, "has a thought signature that may not be valid here", part
                )


def unsigned_calls(draft: RequestDraft) -> Iterator[Spot]:
    """Gemini checks each step's first call and built-in parts, since the user last spoke."""
    present: list[Content] = []
    for content in draft.contents:
        is_a_tools_media = present and not any("text" in part for part in content.parts)
        if content.is_the_models or content.results or (is_a_tools_media and present[-1].results):
            present.append(content)
        else:
            present.clear()
    for content in present:
        builtins = [p for p in content.parts if each(p, "toolCall") or each(p, "toolResponse")]
        for part in (*builtins, *content.call_parts[:1]):
            if not get(part, "thoughtSignature"):
                call = get(part, "functionCall")
                subject = f"a call to {named(call)}" if call else "a built-in tool's call or result"
                yield Spot(content.place, f"has {subject} with no thought signature", part)


def sign(draft: RequestDraft, parts: list[Json]) -> None:
    """Give each part the stand-in. A text needs no signature, and only loses its own."""
    for part in parts:
        for key in spellings("thoughtSignature"):
            part.pop(key, None)
        if not ("text" in part or is_empty(part)):
            part["thoughtSignature"] = SIGNATURE_STAND_IN
    leave_out(draft, [spot.target for spot in empty_contents(draft)])


def builtins_beside_functions(draft: RequestDraft) -> Iterator[Spot]:
    kinds = {key in GROUP_KEYS for tool in each(draft.request, "tools") for key in tool}
    if len(kinds) == 2 and not get(draft.request, "toolConfig", _FLAG):
        yield Spot("tools", "has built-in tools beside functions")


def set_the_flag(draft: RequestDraft, targets: list[None]) -> None:
    settings: Json = next(iter(each(draft.request, "toolConfig")), {})
    settings = {**without(settings, _FLAG), _FLAG: True}
    draft.request = {**without(draft.request, "toolConfig"), "toolConfig": settings}
