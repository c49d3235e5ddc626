"""Places the media of a tool's result where the request's model and back end take it."""

import itertools
import re
from typing import Any

from safetools._base.fields import Json, each, edit, get, listed, without
from safetools._base.log import log
from safetools._base.rule_table import Backend
from safetools._guard.refused.contents import as_text, has_dangling_reference

# https://ai.google.dev/gemini-api/docs/function-calling#multimodal
MEDIA_TYPES = frozenset({"image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain"})
# The Computer Use model of that time takes its screenshots inside the response.
_BEFORE_GEMINI_3 = re.compile(r"gemini-(?:live-)?[12]\b(?!.*computer-use)")


def _mime_type(part: Json) -> Any:
    return get(get(part, "inlineData") or get(part, "fileData"), "mimeType")


def with_media_placed(contents: Any, model: str) -> Any:
    """The contents, with the media that cannot be inside a function response put after it.

    Before Gemini 3 such media gives a 400, and goes into the same content
    (https://github.com/google-gemini/gemini-cli/issues/19436). From then on it is a file's URI,
    which the model does not see there on the Developer API. It gets a content of its own after all
    the results, since beside them it is recorded to bring junk.
    """
    if all(_can_stay(p, model) for p in each(contents, "parts", "functionResponse", "parts")):
        return contents
    placed: list[Any] = []
    media: list[Json] = []
    for content, following in itertools.pairwise([*listed(contents), None]):
        content = edit(content, ("parts", "functionResponse"), lambda r: _take_out(r, model, media))
        after = []
        if media and _BEFORE_GEMINI_3.search(model):
            content = {**content, "parts": [*listed(content["parts"]), *media]}
            media.clear()
        elif media and not each(following, "parts", "functionResponse"):
            after = [{"role": "user", "parts": list(media)}]
            media.clear()
        placed += [content, *after]
    return placed


def without_misplaced_media(response: Json, model: str, tool: str) -> Json:
    """A result for Live, less the media that cannot be inside it. Live has no other place."""
    left_out: list[Json] = []
    response = _take_out(response, model, left_out)
    for part in left_out:
        about = {
            "tool": tool,
            "mime_type": _mime_type(part),
            "size": None,
        }
        log("warning", "safetools.media_left_out", **about, cause="Live takes none for this model")
    return response


def _take_out(response: Json, model: str, taken: list[Json]) -> Json:
    parts = each(response, "parts")
    staying = [part for part in parts if _can_stay(part, model)]
    if len(staying) == len(parts):
        return response
    taken += (part for part in parts if not _can_stay(part, model))
    response = {**response, "parts": staying} if staying else without(response, "parts")
    if has_dangling_reference(response) and not _BEFORE_GEMINI_3.search(model):
        return {**response, "response": as_text(response["response"])}
    return response


def _can_stay(part: Json, model: str) -> bool:
    if _BEFORE_GEMINI_3.search(model):
        return False
    return not get(part, "fileData") or Backend.of(model) is Backend.VERTEX
