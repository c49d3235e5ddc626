"""A chat survives a failure at any step, and keeps the result of a tool that has run."""

import asyncio
import contextlib
import functools
import json
from unittest import mock

import pytest
from google import genai
from google.genai import errors, types

from safetools import GuardedClient, install
from safetools._base.fields import each
from safetools._client.sdk import chats
from safetools.testing import _histories

from support import DROP, Scripted, chunk, follows_streamed_calls, httpx, sync

MODEL = "gemini-3.8-flash"
TOOLS = ("pay", "mail")
FAILURES = {
    "429": 429,
    "503": 503,
    "dropped line": DROP,
    "filter": {"candidates": [{"finishReason": "SAFETY"}]},
    "silence": {"candidates": [{"content": {"role": "model"}, "finishReason": "STOP"}]},
}
pytestmark = pytest.mark.filterwarnings("ignore:.*non-text parts")


class Task:
    """A chat whose model calls two tools in turn, and which fails once at request `step`."""

    def __init__(self, way, step, failure, make=GuardedClient):
        self.way, self.step, self.failure = way, step, failure
        self.sent, self.served, self.ran = set(), [], []
        self.client = Scripted(*[self.answer] * 50).client(make)
        self.chat = self.new_chat()

    def new_chat(self):
        limit = {"maximum_remote_calls": self.step + 1} if self.failure == "limit" else {}
        calling = {"disable": True} if "by hand" in self.way else limit
        settings = {"tools": list(map(self.tool, TOOLS)), "automatic_function_calling": calling}
        api = self.client.aio if "async" in self.way else self.client
        return api.chats.create(model=MODEL, config=settings)

    def tool(self, name):
        def function() -> str:
            if self.failure == "handler" and len(self.ran) == self.step:
                raise LookupError
            self.ran.append(name)
            return f"{name} receipt"

        function.__name__ = name
        return function

    def answer(self, body):
        for words in _histories.refusals(body, MODEL, is_vertex=False):
            return {"error": {"code": 400, "message": words}}
        text, results = (
            json.dumps(body["contents"]),
            each(body, "contents", "parts", "functionResponse"),
        )
        answer = chunk("Done.", finishReason="STOP")
        if "Well?" in text:
            self.served.append(text)
            return [answer] if "stream" in self.way else answer
        self.sent |= {name for name in TOOLS if f"{name} receipt" in text}
        if len(results) < len(TOOLS):
            call = {"name": TOOLS[len(results)], "args": {}}
            answer = chunk({"functionCall": call, "thoughtSignature": "c2ln"}, finishReason="STOP")
        if len(results) == self.step and self.failure == "cancel":
            if "stream" in self.way:
                return [chunk("Wait"), answer]
            raise asyncio.CancelledError
        if len(results) == self.step:
            answer = {**FAILURES, "too large": 413}.get(self.failure, answer)
        return [answer] if "stream" in self.way and isinstance(answer, dict) else answer

    async def send(self, message, chat=None):
        chat = chat or self.chat
        result = (chat.send_message_stream if "stream" in self.way else chat.send_message)(message)
        result = await result if "async" in self.way else result
        if "stream" not in self.way:
            return result.function_calls
        calls = []
        async with contextlib.aclosing(
            result if "async" in self.way else as_async(result)
        ) as chunks:
            async for one in chunks:
                if one.candidates[0].content and one.text == "Wait":
                    raise asyncio.CancelledError
                calls += one.function_calls or ()
        return calls

    async def run(self):
        failures = errors.APIError, httpx.ReadError, asyncio.CancelledError, LookupError
        with contextlib.suppress(*failures):
            calls = await self.send("go")
            while calls and "by hand" in self.way:
                calls = await self.send([result(c.name, self.tool(c.name)()) for c in calls])
        return self


async def as_async(chunks):
    with contextlib.closing(chunks):
        for one in chunks:
            yield one


def result(name, output):
    return types.Part.from_function_response(name=name, response={"output": output})


@pytest.mark.parametrize("is_installed", [False, True])
@pytest.mark.parametrize("caller", ["by hand", "automatic"])
@pytest.mark.parametrize("way", ["whole", "stream", "async whole", "async stream"])
@sync
async def test_the_next_message_is_served_with_each_true_result_once(is_installed, caller, way):
    if "stream" in way and caller == "automatic" and not follows_streamed_calls():
        pytest.skip("this google-genai's automatic calling loses streamed calls by itself")
    for failure in (*FAILURES, "cancel", "handler", "limit"):
        for step in range(3):
            with install() if is_installed else contextlib.nullcontext():
                make = genai.Client if is_installed else GuardedClient
                task = await Task(f"{caller} {way}", step, failure, make).run()
                for chat in (task.new_chat(), task.chat, task.chat):
                    await task.send("Well?", chat)
            other, *own = task.served
            assert "receipt" not in other and len(own) == 2, (failure, step)
            for name in task.sent:
                assert [text.count(f"{name} receipt") for text in own] == [1, 1], (failure, step)
            assert failure in ("handler", "limit") or len(task.sent) == step


@pytest.mark.parametrize("failures_between", [0, 2])
@sync
async def test_a_message_that_brings_the_result_itself_has_it_once(failures_between):
    task = await Task("by hand", 1, "503").run()
    for _ in range(failures_between):
        with pytest.raises(errors.ServerError):
            await task.send("Hello?")
    await task.send([result("pay", "pay receipt, again"), "Well?"])
    assert task.served[0].count("pay receipt") == task.served[0].count("again") == 1
    assert task.chat.get_history() == task.chat.get_history(curated=True)


@pytest.mark.parametrize("way", ["whole", "stream", "async whole", "async stream"])
@sync
async def test_a_result_that_is_refused_itself_does_not_fail_the_chat_for_good(way):
    task = await Task(f"by hand {way}", 1, "too large").run()
    await task.send("Well?")
    assert task.sent and "receipt" not in task.served[0] and "may not have run" in task.served[0]


@sync
async def test_a_history_that_its_owner_has_changed_is_left_alone():
    task = await Task("by hand", 1, "503").run()
    task.chat.get_history(curated=True).clear()
    await task.send("Well?")
    assert "receipt" not in task.served[0]


@sync
async def test_if_the_sdks_chat_changes_a_mend_still_saves_it():
    task = Task("by hand", 1, "503")
    with (
        mock.patch.object(chats, "SENDERS", ["gone"]),
        mock.patch.object(chats, "_watching", chats._watching.__wrapped__),
    ):
        await task.run()
        await task.send("Well?")
    assert "may not have run" in task.served[0]


@sync
async def test_a_mock_that_is_set_later_is_used_and_an_observer_adds_nothing():
    task = await Task("by hand", 1, "503").run()
    with mock.patch.object(task.client.models, "generate_content") as generate:
        generate.return_value = types.GenerateContentResponse()
        await task.send("Well?")
    assert "pay receipt" in str(generate.call_args)
    task = await Task("by hand", 1, "503", functools.partial(GuardedClient, observe=True)).run()
    with pytest.raises(errors.ClientError):
        await task.send("Well?")
