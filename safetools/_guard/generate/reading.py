"""Reads a generate request into an `Expectation`, and its answer into a `Reply`."""

from safetools._base.fields import Json, each, get, listed
from safetools._guard.turns.transcript import (
    BegunCall,
    Expectation,
    Reply,
    Transcript,
    tools_that_have_run,
)

_NO_REASON = (None, "", "FINISH_REASON_UNSPECIFIED", "TURN_COMPLETE_REASON_UNSPECIFIED")
_SCHEMA_FIELDS = ("responseSchema", "responseJsonSchema", "schema")


def expectation(request: Json) -> Expectation:
    choice = get(request, "toolConfig", "functionCallingConfig")
    mode, names = get(choice, "mode"), listed(get(choice, "allowedFunctionNames"))
    mode = mode.upper() if isinstance(mode, str) else None
    config = get(request, "generationConfig") or None
    formats = each(config) + each(config, "responseFormat", "text")
    count = get(config, "candidateCount")
    return Expectation(
        allowed=frozenset() if mode == "NONE" else frozenset(map(str, names)) or None,
        must_call=mode == "ANY",
        wants_json=any(map(_is_json, formats)),
        candidates=max(count, 1) if isinstance(count, int) else 1,
        has_run=frozenset() if _ends_with_a_prompt(request) else tools_that_have_run(request),
    )


def _ends_with_a_prompt(request: Json) -> bool:
    """A quick test that spares most requests a reading of their whole history."""
    contents = request.get("contents")
    last = contents[-1] if isinstance(contents, list) and contents else None
    return get(last, "role") == "user" and not each(last, "parts", "functionResponse")


def _is_json(output: Json) -> bool:
    media_type = str(get(output, "responseMimeType") or get(output, "mimeType"))
    return "json" in media_type.lower() or any(get(output, k) is not None for k in _SCHEMA_FIELDS)


def finish_reason(written: object) -> str | None:
    return None if written in _NO_REASON else str(written)


def note_answer(reply: Reply, answer: Json) -> None:
    """Add a whole answer, or a chunk of a stream, to `reply`."""
    reply.note_usage(get(answer, "responseId"), get(answer, "usageMetadata", "totalTokenCount"))
    if reason := get(answer, "promptFeedback", "blockReason"):
        reply.first.is_prompt_blocked, reply.first.finish_reason = True, str(reason)
    for place, candidate in enumerate(each(answer, "candidates")):
        said = reply.candidates[str(candidate.get("index", place))]
        for part in each(candidate, "content", "parts"):
            reply.has_parts |= bool(part)
            note_part(said, part)
        reason = finish_reason(get(candidate, "finishReason"))
        if reason == "CONTINUATION" or (reply.is_stream and not reason):
            reply.continuation = get(candidate, "continuationToken") or reply.continuation
        if reason and not (reason == "CONTINUATION" and reply.continuation):
            reply.continuation = None
            said.finish_reason = reason
            said.finish_message = str(get(candidate, "finishMessage") or "")


def note_part(said: Transcript, part: Json) -> None:
    if isinstance(call := get(part, "functionCall"), dict):
        note_call(said, call)
    elif part.get("thought"):
        return
    elif part.get("text"):
        said.say(part["text"])
    elif code := get(part, "executableCode", "code"):
        said.say_code(code)
    elif get(part, "inlineData") or get(part, "fileData"):
        said.has_media = True
    elif any(get(part, key) for key in ("toolCall", "toolResponse", "codeExecutionResult")):
        said.has_used_builtin = True


def note_call(said: Transcript, call: Json) -> None:
    """Note a call, or a piece of one. Only the first piece need have the name."""
    name, latest = call.get("name"), said.calls.get(len(said.calls) - 1)
    if latest is None or latest.is_closed or name not in (None, "", latest.name):
        if not name:
            return
        latest = said.calls[len(said.calls)] = BegunCall(name)
    latest.args = call.get("args") or latest.args
    latest.argument_paths += (get(arg, "jsonPath") for arg in each(call, "partialArgs"))
    latest.is_closed = not get(call, "willContinue")
