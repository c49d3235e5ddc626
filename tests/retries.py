"""The tools, the turns and the callers that the tests of retries share."""

import json

import pytest

from safetools.testing import Call, Collapse

from support import (
    config,
    follows_streamed_calls,
    obj,
    tool,
)

MAIL = tool(obj("to_addr", required=["to_addr"]), "mail")
REQUEST = {"model": "gemini-3.8-flash", "contents": "go", "config": config(MAIL)}
FUNCTION = {"type": "function", "name": "mail", "parameters": MAIL["parameters_json_schema"]}
INTERACTION = {"model": "m", "input": "go", "tools": [FUNCTION]}
GOOD, MANGLED = Call("mail", {"to_addr": "bo"}), Call("mail", {"toAddr": "bo"})
PAY, EMPTY = Call("pay", {"amount": 5}), Collapse("empty")
MALFORMED = {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}
streams = pytest.mark.parametrize("stream", [False, True])


def part(scripted, **more):
    return {"functionCall": {"name": scripted.name, "args": scripted.args}, **more}


def answers(send, stream, /, **request):
    return list(getattr(*send)(**request)) if stream else [getattr(*send)(**request)]


def generate(client, stream, **request):
    method = "generate_content_stream" if stream else "generate_content"
    return answers((client.models, method), stream, **REQUEST | request)


def dumped(models):
    return str([each.model_dump() for each in models])


def calls_in(responses):
    return [Call(each.name, each.args) for r in responses for each in r.function_calls or ()]


def text_of(responses):
    parts = (p for r in responses for c in r.candidates or () if c.content for p in c.content.parts)
    return "".join(each.text or "" for each in parts if not each.thought)


class Payments:
    """A chat with automatic calling, whose first turn pays."""

    def __init__(self, gemini, stream, *script):
        if stream and not follows_streamed_calls():
            pytest.skip("this google-genai's automatic calling loses streamed calls by itself")
        self.paid, self.stream = [], stream

        def pay(amount: int, currency: str = "EUR", note: str = "") -> str:
            self.paid.append(amount)
            return "receipt"

        gemini.script(*script)
        self.chat = gemini.guarded().chats.create(model="gemini-3.8-flash", config={"tools": [pay]})

    def say(self, message="go"):
        method = "send_message_stream" if self.stream else "send_message"
        return answers((self.chat, method), self.stream, message=message)

    @property
    def history(self):
        """The kind of each part that the chat will send."""
        parts = (part for each in self.chat.get_history(curated=True) for part in each.parts)
        kinds = (
            next(iter(each.model_dump(exclude_none=True))) for each in parts if each.text != ""
        )
        return [kind.removeprefix("function_") for kind in kinds]


def told(request):
    """What the model has been told beyond the prompt."""
    history = request.body.get("contents") or request.body["input"]
    return "" if isinstance(history, str) else json.dumps(history[1:])


def user(*parts):
    return {"role": "user", "parts": list(parts)}


IMAGE = {"inline_data": {"mime_type": "image/png", "data": b"png"}}
MAILED = [
    user({"text": "go"}),
    {"role": "model", "parts": [{"function_call": {"name": "mail", "args": GOOD.args}}]},
    user({"function_response": {"name": "mail", "response": {}}}),
]
