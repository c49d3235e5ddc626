"""Reads a generate request into an `Expectation`, and its answer into a `Reply`."""

from typing import Any

from safetools._base.fields import Json, each, get, listed
from safetools._guard.entries import entries, is_partial
from safetools._guard.scope import Scope
from safetools._guard.transcript import BegunCall, Expectation, Reply, TokenFields, Transcript
from safetools._guard.turns.past import Past
from safetools._guard.turns.stream import State

TOKEN_FIELDS = TokenFields("totalTokenCount", "promptTokenCount", "cachedContentTokenCount")
_NO_REASON = (None, "", "FINISH_REASON_UNSPECIFIED", "TURN_COMPLETE_REASON_UNSPECIFIED")
_SCHEMA_FIELDS = ("responseSchema", "responseJsonSchema", "schema")


def expectation(request: Json, *, is_automatic: bool = False) -> Expectation:
    contents = request.get("contents")
    last = contents[-1] if isinstance(contents, list) and contents else None
    expected = Expectation(follows_results=bool(each(last, "parts", "functionResponse")))
    if choice := get(request, "toolConfig", "functionCallingConfig"):
        mode, names = get(choice, "mode"), listed(get(choice, "allowedFunctionNames"))
        mode = mode.upper() if isinstance(mode, str) else None
        expected = expected._replace(
            allowed=frozenset() if mode == "NONE" else frozenset(map(str, names)) or None,
            must_call=mode == "ANY",
            streams_arguments=bool(get(choice, "streamFunctionCallArguments")),
        )
    if config := get(request, "generationConfig"):
        count = get(config, "candidateCount")
        expected = expected._replace(
            wants_json=any(map(_is_json, each(config) + each(config, "responseFormat", "text"))),
            candidates=max(count, 1) if isinstance(count, int) else 1,
            is_deterministic=get(config, "temperature") == 0 or get(config, "seed") is not None,
        )
    # A chat also leaves the SDK's tag on requests that it has no function to run for.
    if (
        is_automatic
        and not expected.streams_arguments
        and any(get(tool, "functionDeclarations") for tool in each(request, "tools"))
    ):
        expected = expected._replace(is_automatic=True)
    return expected


def past_of(request: Json, scope: Scope) -> Past:
    return Past(scope, lambda: entries(request), is_partial=is_partial(request))


def _is_json(output: Json) -> bool:
    media_type = str(get(output, "responseMimeType") or get(output, "mimeType"))
    return "json" in media_type.lower() or any(get(output, k) is not None for k in _SCHEMA_FIELDS)


def finish_reason(written: object) -> str | None:
    return None if written in _NO_REASON else str(written)


def note_answer(reply: Reply, answer: Json) -> State:
    """Add a whole answer or a chunk to `reply`. Returns a stream's state once it is delivered."""
    reply.note_usage(get(answer, "responseId"), get(answer, "usageMetadata"), TOKEN_FIELDS)
    if "error" in answer and (reply.is_final or not reply.has_ended):  # the SDK raises it
        reply.is_unfinished = True
    if reason := get(answer, "promptFeedback", "blockReason"):
        reply.first.is_prompt_blocked, reply.first.finish_reason = True, str(reason)
    states = []
    for place, candidate in enumerate(each(answer, "candidates")):
        said = reply.candidates[str(candidate.get("index", place))]
        parts = each(candidate, "content", "parts")
        states += [note_part(said, part) for part in parts if part]
        if said.calls or not (said.has_media and reply.is_stream):  # which may be hours of audio
            said.parts += parts
        reason = finish_reason(get(candidate, "finishReason"))
        if reason == "CONTINUATION" or (reply.is_stream and not reason):
            reply.continuation = get(candidate, "continuationToken") or reply.continuation
        if reason and not (reason == "CONTINUATION" and reply.continuation):
            reply.continuation = None
            said.finish_reason = reason
            said.finish_message = str(get(candidate, "finishMessage") or "")
    reply.has_parts |= bool(states)
    return max(states) if states else State.BROKEN


def note_part(said: Transcript, part: Json) -> State:
    """Add a part to `said`. Returns a stream's state once it is delivered."""
    if isinstance(call := get(part, "functionCall"), dict):
        note_call(said, call)
        return State.HANDING_ON
    if part.get("thought") or part.get("text") == "":
        # A chat would keep a signature beside a retry's.
        return State.SHOWING_TEXT if get(part, "thoughtSignature") else State.HOLDING_BACK
    if part.get("text"):
        said.say(part["text"])
    elif code := get(part, "executableCode", "code"):
        said.say_code(code)
    elif get(part, "inlineData") or get(part, "fileData"):
        said.has_media = True
        return State.HANDING_ON
    elif any(get(part, key) for key in ("toolCall", "toolResponse", "codeExecutionResult")):
        said.has_used_builtin = True
    elif get(part, "functionResponse"):
        return State.HANDING_ON
    return State.SHOWING_TEXT


def note_call(said: Transcript, call: Json) -> None:
    """Note a call, or a piece of one. Only the first piece need have the name.

    The key of each piece in `call_at` is its `id()`.
    """
    name, latest = call.get("name"), said.calls[-1] if said.calls else None
    if latest is None or latest.is_closed or name not in (None, "", latest.name):
        if not name:
            return
        said.calls.append(latest := BegunCall(name, call_id=call.get("id")))
    latest.pieces.append(call)
    said.call_at[id(call)] = latest
    latest.args = call.get("args") or latest.args
    latest.argument_paths += argument_paths(call)
    latest.is_closed = not get(call, "willContinue")


def argument_paths(call: Json) -> tuple[Any, ...]:
    """The JSON Paths of the arguments that a piece of a streamed call brings."""
    pieces = get(call, "partialArgs")
    return tuple(get(piece, "jsonPath") for piece in each(pieces)) if pieces else ()
