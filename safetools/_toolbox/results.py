"""Makes a function's result of what a handler returns, with its media beside the JSON."""

import base64
import email.message
import json
from typing import Any, NamedTuple

import pydantic
from google.genai import types

from safetools._base.fields import Json, keys_in, listed
from safetools._base.log import log
from safetools._base.names import quoted
from safetools._check.placement import interaction_fields
from safetools._guard.generate.media import MEDIA_TYPES
from safetools._tools.shapes import read_tools

MAX_MEDIA_BYTES = 10_000_000  # of one result; as base64 it still fits a request of 20 MB

_ANY: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(
    Any, config=pydantic.ConfigDict(ser_json_bytes="base64", ser_json_inf_nan="constants")
)


class Attachments:
    """The media of one result."""

    def __init__(self, tool: str) -> None:
        self.parts: list[types.FunctionResponsePart] = []
        self._tool = tool
        self._size = 0

    def add(self, media: types.Blob | types.FileData, kind: str, uri: object = None) -> str:
        """Attach media if Gemini takes it. Gives the text that stands in its place."""
        header = email.message.Message()
        header["content-type"] = media.mime_type or ""
        mime_type = header.get_content_type() if media.mime_type else ""
        charset = header.get_content_charset("utf-8")
        content = (media.data or b"") if isinstance(media, types.Blob) else b""
        is_text = mime_type.startswith("text/") or mime_type.endswith(("/json", "+json", "/xml"))
        gemini_takes_it = isinstance(media, types.FileData) or mime_type in MEDIA_TYPES
        if not (is_text or gemini_takes_it):
            return self._left_out(media, kind, uri, None)
        if self._size + len(content) > MAX_MEDIA_BYTES:
            return self._left_out(media, kind, uri, f"over {MAX_MEDIA_BYTES // 10**6} MB")
        try:
            text = content.decode(charset) if is_text else ""
        except (UnicodeError, LookupError):
            text = None
        if text is None or "\0" in text:
            cause = f"it is not text in {charset[:40]}; its type must name its charset"
            return self._left_out(media, kind, uri, cause)
        self._size += len(content)
        if not gemini_takes_it or (text and charset != "utf-8"):
            return text.removeprefix("\ufeff")
        self.parts.append(_response_part(media, mime_type))
        return f"[{kind} content is attached: {f'{uri}, ' if uri else ''}{mime_type}]"

    def _left_out(self, media: Any, kind: str, uri: object, cause: str | None) -> str:
        mime_type, size = media.mime_type or "no type", len(getattr(media, "data", None) or b"")
        about = {"tool": self._tool, "mime_type": mime_type[:100], "size": size}
        log(
            "warning",
            "safetools.media_left_out",
            **about,
            cause=cause or "not a type that Gemini takes",
        )
        return left_out(kind, uri, mime_type, cause)


def left_out(kind: object, *about: object) -> str:
    """The line that names content which the model does not get."""
    details = ", ".join(str(each) for each in about if each)
    return f"[{kind} content was not passed on{': ' if details else ''}{details}]"


def _response_part(
    media: types.Blob | types.FileData, mime_type: str
) -> types.FunctionResponsePart:
    if isinstance(media, types.Blob):
        return types.FunctionResponsePart.from_bytes(data=media.data or b"", mime_type=mime_type)
    file = types.FunctionResponseFileData(file_uri=media.file_uri, mime_type=mime_type or None)
    return types.FunctionResponsePart(file_data=file)


class WithMedia(NamedTuple):
    """A handler's value, whose media has been taken out already."""

    value: Any
    attachments: Attachments


class Answer(NamedTuple):
    """Makes the result of one call, in the form that it was asked in: a part, a step or an event.

    A tool that `is_search` gives declarations.
    """

    call: types.FunctionCall
    form: str = "part"
    is_search: bool = False

    def error(self, text: str) -> Any:
        if self.form == "part":
            return _part(self.call, {"error": text}, None)
        return {**self._step(text), "is_error": True}

    def output(self, value: Any) -> Any:
        if self.form != "part" and (found := self._found_tools(value)) is not None:
            return self._step(found)
        if not isinstance(value, WithMedia):
            value = WithMedia(value, Attachments(self.call.name or ""))
        output, media = _as_json(self.call, value), value.attachments.parts
        if self.form == "part":
            return _part(self.call, {"output": output}, media or None)
        # To that API, a list is one of content blocks.
        text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
        if media:
            return self._step([{"type": "text", "text": text}, *map(_content_block, media)])
        # An older SDK would drop an object's own nulls.
        is_kept_whole = isinstance(output, dict) and None not in output.values()
        return self._step(output if is_kept_whole else text)

    def _step(self, result: Any) -> Json:
        kind = {"type" if self.form == "step" else "event_type": "function_result"}
        return {**kind, "call_id": self.call.id, "name": self.call.name, "result": result}

    def _found_tools(self, value: Any) -> list[Json] | None:
        """The declarations that a search has given, after any texts, if that is what `value` is."""
        given = listed(value) if not isinstance(value, WithMedia) else []
        texts = [{"type": "text", "text": one} for one in given if isinstance(one, str)]
        items = [one for one in given if not isinstance(one, str)]
        if not items or not (self.is_search or all(isinstance(one, types.Tool) for one in items)):
            return None
        tools = read_tools(items)
        return None if tools.findings else [*texts, *map(interaction_fields, tools.declarations)]


def _as_json(call: types.FunctionCall, value: WithMedia) -> Any:
    try:
        output = _ANY.dump_python(_without_media(*value), mode="json", by_alias=True)
        output = json.loads(json.dumps(output), parse_constant=str)  # JSON has no NaN or Infinity
    except (ValueError, RecursionError) as error:
        raise TypeError(f"the result of {quoted(call.name)} is not JSON: {error}") from error
    # Gemini 3 takes a `$ref` in a result for a reference to one of its parts, and gives a 400:
    # https://github.com/vercel/ai/issues/14369
    return json.dumps(output, ensure_ascii=False) if "$ref" in keys_in(output) else output


def _content_block(part: types.FunctionResponsePart) -> Json:
    """Media as Interactions have it."""
    blob, file = part.inline_data, part.file_data
    mime_type = getattr(blob or file, "mime_type", None) or ""
    content = (blob and blob.data) or b""
    if blob and mime_type == "text/plain":
        return {"type": "text", "text": content.decode()}
    kind = mime_type.partition("/")[0]
    block = {"type": kind if kind in ("image", "audio", "video") else "document"}
    source = {"uri": file.file_uri} if file else {"data": base64.b64encode(content).decode()}
    return {**block, **source, **({"mime_type": mime_type} if mime_type else {})}


def _without_media(value: Any, attachments: Attachments) -> Any:
    """`value` with text in place of each `Part` that has text or media."""
    if isinstance(value, types.Part):
        if media := value.inline_data or value.file_data:
            return attachments.add(media, "media")
        return value if value.text is None else value.text
    if type(value) is dict:
        return {key: _without_media(member, attachments) for key, member in value.items()}
    if type(value) in (list, tuple):
        return [_without_media(item, attachments) for item in value]
    return value


def _part(
    call: types.FunctionCall,
    response: dict[str, Any],
    parts: list[types.FunctionResponsePart] | None,
) -> types.Part:
    result = types.FunctionResponse(id=call.id, name=call.name, response=response)
    if parts:
        result.parts = parts
    return types.Part(function_response=result)
