"""Places the media of a tool's result where the request's model and back end take it."""

import re
from typing import Any

from safetools._base.fields import Json, each, edit, get, listed, without
from safetools._base.log import log
from safetools._base.rule_table import Backend

# https://ai.google.dev/gemini-api/docs/function-calling#multimodal
MEDIA_TYPES = frozenset({"image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain"})
# The Computer Use model of that time takes its screenshots inside the response.
_BEFORE_GEMINI_3 = re.compile(r"gemini-(?:live-)?[12]\b(?!.*computer-use)")


def fits_in_a_result(part: Json, model: str) -> bool:
    """Whether a part is nothing but media that a function response can hold."""
    is_media = len(part) == 1 and str(_mime_type(part)) in MEDIA_TYPES
    return is_media and _can_stay(part, model)


def _mime_type(part: Json) -> Any:
    return get(get(part, "inlineData") or get(part, "fileData"), "mimeType")


def with_media_placed(content: Json, model: str) -> Any:
    """A content in which media that cannot be inside a function response follows the responses.

    There it gives a 400 before Gemini 3, and the Developer API has no field for a file's URI. See
    https://github.com/google-gemini/gemini-cli/issues/19436.
    """
    beside: list[Json] = []
    edited = edit(content, ("parts", "functionResponse"), lambda r: _take_out(r, model, beside))
    return {**edited, "parts": [*listed(edited["parts"]), *beside]} if beside else content


def without_misplaced_media(response: Json, model: str, tool: str) -> Json:
    """A function response for Live, which has no place beside it."""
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
    return {**response, "parts": staying} if staying else without(response, "parts")


def _can_stay(part: Json, model: str) -> bool:
    if _BEFORE_GEMINI_3.search(model):
        return False
    return not get(part, "fileData") or Backend.of(model) is Backend.VERTEX
