"""Edits the requests and the answers of Interactions, for a retry or around a wrong call."""

from collections.abc import Iterator
from typing import Any

from safetools._base.fields import Json, each, edit, get, listed, replace
from safetools._guard.interactions.steps import call_id_of
from safetools._guard.turns.feedback import Feedback
from safetools._guard.turns.outcomes import FINISH_REASONS
from safetools._guard.turns.past import CONTENT_TYPES
from safetools._guard.turns.transcript import BegunCall, Reply
from safetools._guard.turns.wrong_calls import NOT_MADE


def call_step(call: BegunCall) -> Json:
    about = {"id": call.call_id, "name": call.name, "arguments": call.arguments or {}}
    return {"type": "function_call", **about}


def error_step(call: BegunCall, error: str) -> Json:
    about = {"call_id": call.call_id, "name": call.name, "result": error, "is_error": True}
    return {"type": "function_result", **about}


def _text_step(kind: str, text: str) -> Json:
    return {"type": kind, "content": [{"type": "text", "text": text}]}


def _input_steps(request: Json) -> list[Any]:
    """A request's input as steps. It may be a text, or the blocks of one message."""
    given = listed(request.get("input"))
    blocks = [{"type": "text", "text": item} if isinstance(item, str) else item for item in given]
    is_message = blocks and all(get(block, "type") in CONTENT_TYPES for block in blocks)
    return [{"type": "user_input", "content": blocks}] if is_message else blocks


def with_feedback(request: Json, feedback: Feedback) -> Json:
    said, errors, line = feedback
    steps: list[Json] = []
    if said:
        steps += ({"type": "thought", "signature": signature} for signature in said.signatures)
        steps += [_text_step("model_output", "".join(said.text))] * said.has_text
    steps += [call_step(call) for call, _ in errors] + [error_step(*error) for error in errors]
    steps += [_text_step("user_input", line)] * bool(line)
    return {**request, "input": [*_input_steps(request), *steps]} if steps else request


def with_results(request: Json, results: list[Json]) -> Json:
    """A request that also answers the calls which were taken out of the interaction before it."""
    answered = {str(step.get("call_id")) for step in each(request, "input")}
    missing = [result for result in results if str(result["call_id"]) not in answered]
    return {**request, "input": [*missing, *_input_steps(request)]} if missing else request


def with_usage(chunks: list[Json], usage: Json) -> list[Json]:
    def summed(chunk: Json) -> Any:
        if chunk.get("event_type") == "interaction.completed":
            return edit(chunk, ("interaction",), summed)
        return chunk if "event_type" in chunk else {**chunk, "usage": usage}

    return list(map(summed, chunks))


def without_calls(wrong: list[BegunCall], reply: Reply, chunks: list[Json]) -> list[Json]:
    """An interaction, or its events, with one sentence in place of its wrong calls."""
    identities = [(call.call_id, call.name) for call in wrong]
    sentence = "\n" * reply.first.has_text + NOT_MADE

    def is_wrong(step: Any) -> bool:
        is_call = get(step, "type") == "function_call"
        return is_call and (call_id_of(step), step.get("name")) in identities

    def steps(old: Any) -> list[Any]:
        kept = [step for step in listed(old) if not is_wrong(step)]
        return [*kept, _text_step("model_output", sentence)] if kept != listed(old) else old

    def interaction(old: Json) -> Json:
        new = replace(replace(old, "steps", steps), "outputs", steps)
        if len(wrong) < len(reply.calls) or old.get("status") == "in_progress":
            return new
        error = {"code": FINISH_REASONS[str(wrong[0].fault)].interactions, "message": NOT_MADE}
        return {**new, "status": "failed", "errors": [error]}

    def events() -> Iterator[Json]:
        """A wrong call's step becomes one of text, so that the indexes have no gap."""
        places = {place for place, call in reply.first.calls.items() if call in wrong}
        texts, replaced = [{"type": "text", "text": sentence}], set()
        for event in chunks:
            kind, place = event.get("event_type"), str(event.get("index"))
            whole_calls = event.get("delta"), {**event, "type": kind}
            if kind == "step.start" and is_wrong(event.get("step")):
                replaced.add(place)
                yield {**event, "step": {"type": "model_output"}}
                while texts:
                    yield {
                        "event_type": "step.delta",
                        "index": event["index"],
                        "delta": texts.pop(),
                    }
            elif kind == "step.stop" and place in replaced:
                yield event
            elif place not in places | replaced and not any(map(is_wrong, whole_calls)):
                yield edit(event, ("interaction",), interaction)

    return list(events() if reply.is_stream else map(interaction, chunks))
