"""Reads an interaction's request into an `Expectation`, and its answer into a `Reply`."""

import http
from typing import Any

from safetools._base.fields import Json, each, get, listed
from safetools._guard.interactions.steps import call_id_of, call_key
from safetools._guard.transcript import BegunCall, Expectation, Reply, TokenFields, Transcript
from safetools._guard.turns.stream import State

RUNNING = ("queued", "in_progress")
_TOKEN_FIELDS = TokenFields("total_tokens", "total_input_tokens", "total_cached_tokens")
_MEDIA = ("image", "audio", "video", "document", "output.audio.append", "output.transcript.delta")
# The codes of HTTP errors, which a stream can carry too:
# https://ai.google.dev/gemini-api/docs/api-errors
_HTTP_ERRORS = {
    *("invalid_request", "failed_precondition", "parameter_unknown", "authentication", "aborted"),
    *("permission_denied", "model_not_found", "already_exists", "out_of_range", "cancelled"),
    *("rate_limit_exceeded", "quota_exceeded", "api_error", "unimplemented", "deadline_exceeded"),
    *(form for status in http.HTTPStatus for form in (status.name.lower(), str(status.value))),
}


def expectation(request: Json) -> Expectation:
    config = request.get("generation_config")
    choice = get(config, "tool_choice")
    mode = get(choice, "allowed_tools", "mode") or choice
    wants_json = "json" in str(request.get("response_mime_type")) or any(
        "json" in str(form.get("mime_type")) or form.keys() & {"schema", "properties", "items"}
        for form in each(request, "response_format")
    )
    names = listed(get(choice, "allowed_tools", "tools"))
    allowed = frozenset() if mode == "none" else frozenset(map(str, names)) or None
    last_kind = [step.get("type") for step in each(request, "input")[-1:]]
    return Expectation(
        allowed,
        mode == "any",
        wants_json,
        is_deterministic=get(config, "temperature") == 0 or get(config, "seed") is not None,
        streams_arguments=bool(get(config, "stream_function_call_arguments")),
        may_be_silent=request.get("input_mode") == "silent",
        follows_results=last_kind == ["function_result"],
    )


def note(reply: Reply, chunk: Json) -> State:
    """Add an event, a whole interaction, or the body of an HTTP error to `reply`.

    No retry can follow any event, since the caller must see one interaction with one id.
    """
    if reply.is_stream:
        note_event(reply, chunk)
    elif isinstance(chunk.get("error"), dict) and "status" not in chunk:
        note_error(reply, chunk["error"])
    else:
        note_interaction(reply, chunk)
    return State.HANDING_ON


def note_interaction(reply: Reply, interaction: Json) -> None:
    """Note an interaction as a whole answer gives it, or as the event that ends a stream does."""
    reply.note_usage(interaction.get("id"), interaction.get("usage"), _TOKEN_FIELDS)
    reason, status = reply.first.finish_reason, interaction.get("status")
    if steps := [*each(interaction, "steps"), *each(interaction, "outputs")]:
        for step in steps:
            _note_step(reply, step)
    reply.is_unfinished = status in (*RUNNING, "cancelled")
    reply.continuation = (
        interaction.get("continuation_token") if status == "requires_continuation" else None
    )
    if not (reply.is_unfinished or reply.continuation):
        reply.first.finish_reason = reason or (str(status) if status else None)
        for error in each(interaction, "errors")[:1] if status in ("failed", None) else ():
            note_error(reply, error)
    if status in ("requires_action", "completed"):
        for call in reply.first.calls:
            call.is_closed = True


def note_error(reply: Reply, error: Json) -> None:
    reply.continuation = None
    if str(error.get("code")).lower() in _HTTP_ERRORS:  # the model is not at fault
        reply.is_unfinished = True
        return
    reply.first.finish_reason = str(error.get("code") or "failed")
    reply.first.finish_message = str(error.get("message") or "")


def note_event(reply: Reply, event: Json) -> None:
    """Add one event of a stream or of a websocket to `reply`."""
    index, calls = str(event.get("index")), reply.first.call_at
    match event.get("event_type"):
        case "interaction.created":
            reply.note_usage(get(event, "interaction", "id"), None, _TOKEN_FIELDS)
        case "interaction.status_update":
            reply.continuation = event.get("continuation_token") or reply.continuation
        case "interaction.completed":
            interaction = event.get("interaction")
            if get(interaction, "steps"):  # they repeat the events
                reply.candidates["0"] = Transcript(finish_reason=reply.first.finish_reason)
            note_interaction(reply, {"status": "completed", **next(iter(each(interaction)), {})})
            if get(interaction, "status") in ("failed", "incomplete"):
                _doubt_the_last_step(reply)
        case "error":
            note_error(reply, next(iter(each(event, "error")), {}))
            _doubt_the_last_step(reply)
        case "step.start":
            reply.latest_step = index
            for step in each(event, "step"):
                _note_step(reply, step, index, is_closed=False)
        case "step.delta" if get(event, "delta", "type") == "arguments_delta":
            if index in calls:
                calls[index].argument_text.append(str(event["delta"].get("arguments") or ""))
        case "step.delta":
            for delta in each(event, "delta"):
                _note_step(reply, delta)
        case "step.stop" if index in calls:
            calls[index].is_closed = True
        case _:
            _note_step(reply, {**event, "type": event.get("event_type")})


def _doubt_the_last_step(reply: Reply) -> None:
    """In a stream that fails, a call with no arguments may have been stopped before they came."""
    if call := reply.first.call_at.get(reply.latest_step):
        call.is_closed = call.is_closed and bool(call.args)


def _note_step(reply: Reply, step: Json, place: str = "", *, is_closed: bool = True) -> None:
    said = reply.first
    kind: Any = step.get("type")
    if kind == "function_call":
        is_closed = is_closed or bool(step.get("arguments"))
        call = BegunCall(step.get("name"), is_closed, step.get("arguments"), call_id_of(step))
        said.calls.append(call)
        said.call_at[place] = said.call_at[call_key(call.call_id, call.name)] = call
    elif kind == "function_result":
        _note_result(reply, step)
    elif kind == "user_input":  # all before it was an earlier turn
        reply.candidates["0"] = Transcript()
    elif kind == "text":
        said.say(step.get("text"))
    elif kind in _MEDIA:
        said.has_media = True
    elif kind == "code_execution_call":
        for arguments in each(step, "arguments"):
            said.say_code(arguments.get("code") or "")
    elif kind in ("model_output", None):
        for block in each(step, "content"):
            _note_step(reply, block)
    elif str(kind).endswith(("_call", "_result")):
        said.has_used_builtin = True


def _note_result(reply: Reply, result: Json) -> None:
    """Forget the call that a result answers, since it is the server's own or an earlier turn's."""
    said, call_id = reply.first, result.get("call_id")
    answered = [call for call in said.calls if call.call_id == call_id]
    for call in answered:
        said.call_at.pop(call_key(call_id, call.name), None)
    said.calls, said.good_calls = [call for call in said.calls if call.call_id != call_id], 0
    if not (answered or said.calls):  # then it is the input, and all before it an earlier turn
        reply.candidates["0"] = Transcript()
