"""A chat survives a failure at any step, and keeps the result of a tool that has run."""

import asyncio
import contextlib
import datetime
import decimal
import functools
import json
from unittest import mock

import pytest
from google import genai
from google.genai import errors, types

from safetools import GuardedClient, install
from safetools._base.fields import each, get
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
        self.server = Scripted(*[self.answer] * 50)
        self.client = self.server.client(make)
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
            answer = FAILURES.get(self.failure, answer)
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


def result(name, output, id=None):
    return types.Part(function_response={"name": name, "id": id, "response": {"output": output}})


@pytest.mark.parametrize("is_installed", [False, pytest.param(True, marks=pytest.mark.slow)])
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


@pytest.mark.parametrize("way", ["by hand", "by hand async stream", "automatic", "automatic async"])
@pytest.mark.parametrize("answer", [403, 413, 500, FAILURES["filter"], {"error": {"code": 400}}])
@sync
async def test_a_result_that_gemini_will_not_take_is_given_up(way, answer):
    def answer_to(body):
        if "receipt" not in str(body):
            return task.answer(body)
        return [answer] if "stream" in way and answer == FAILURES["filter"] else answer

    task = Task(way, 9, None)
    task.server.answers[:] = [answer_to] * 20
    await task.run()
    with contextlib.suppress(errors.APIError):
        await task.send("Well?")
    assert "receipt" in str(task.server.bodies[-1])
    await task.send("Well?")
    assert len(task.served) == 1
    assert chats.LEFT_OUT in task.served[0] and "may not have run" not in task.served[0]


@pytest.mark.parametrize("way", ["by hand", "automatic"])
@pytest.mark.parametrize(
    ("answer", "notes"), [(403, 0), (FAILURES["filter"], 0), (FAILURES["silence"], 1)]
)
@sync
async def test_its_note_is_given_up_too_unless_the_model_is_only_silent(way, answer, notes):
    def answer_to(body):
        is_spoilt = "receipt" in str(body) or chats.LEFT_OUT in str(body)
        return answer if is_spoilt and "Well?" not in str(body) else task.answer(body)

    task = Task(way, 9, None)
    task.server.answers[:] = [answer_to] * 30
    await task.run()
    for _ in range(2):
        with contextlib.suppress(errors.APIError):
            await task.send("Hello?")
    await task.send("Well?")
    assert task.served[0].count(chats.LEFT_OUT) == notes


@pytest.mark.parametrize("status", [401, 429])
@sync
async def test_errors_that_are_not_about_the_result_do_not_give_it_up(status):
    task = Task("by hand", 9, None)
    task.server.answers[1:4] = [status] * 3
    await task.run()
    for _ in range(3):
        with contextlib.suppress(errors.APIError):
            await task.send("Well?")
    assert "pay receipt" in task.served[0]


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (decimal.Decimal("5.10"), {"result": "5.10"}),
        ({"on": datetime.date(2027, 1, 1)}, {"result": {"on": "2027-01-01"}}),
        (object(), {"note": chats.LEFT_OUT}),
    ],
)
def test_a_result_that_the_sdk_cannot_send_fails_only_one_message(value, sent):
    def pay():
        return value

    server = Scripted(chunk({"functionCall": {"name": "pay", "args": {}}}), chunk("Paid."))
    chat = server.client().chats.create(model="m", config={"tools": [pay]})
    with pytest.raises(TypeError):
        chat.send_message("go")
    assert chat.send_message("Well?").text == "Paid."
    assert each(server.bodies[-1], "contents", "parts", "functionResponse", "response") == [sent]


@pytest.mark.parametrize("is_installed", [False, True])
@pytest.mark.parametrize("way", ["by hand", "automatic", "automatic async"])
@sync
async def test_what_was_recorded_does_not_come_back_once_it_is_deleted(is_installed, way):
    with install() if is_installed else contextlib.nullcontext():
        task = await Task(way, 9, None, genai.Client if is_installed else GuardedClient).run()
        for kept in (4, 0):
            del task.chat.get_history(curated=True)[kept:]
            await task.send("Well?")
    assert [text.count("receipt") for text in task.served] == [1, 0]


PHOTO = types.Part.from_bytes(data=b"png", mime_type="image/png")
A, B = result("pay", "A"), result("pay", "B")


@pytest.mark.parametrize(
    ("failed", "message", "outputs"),
    [
        ([[A], [result("pay", "B", "2")]], [A, result("pay", "B", "2")], "AB"),
        ([[A, B]], [B], "AB"),
        ([[A, B, PHOTO, "What is it?"]], [PHOTO, "What is it?"], "ABP"),
        ([[A, B, PHOTO]], ["Well?"], "ABP"),
    ],
)
def test_nothing_comes_twice_however_it_is_sent_again(failed, message, outputs):
    calls = [{"functionCall": {"name": "pay"}}] * 2
    server = Scripted(chunk(*calls), *[503] * len(failed), chunk("Paid."))
    chat = server.client().chats.create(
        model="m", config={"tools": [{"function_declarations": [{"name": "pay"}]}]}
    )
    chat.send_message("go")
    for each_message in failed:
        with pytest.raises(errors.ServerError):
            chat.send_message(each_message)
    chat.send_message(message)
    parts = each(server.bodies[-1]["contents"][2:], "parts")
    sent = [
        get(p, "functionResponse", "response", "output") or "P" for p in parts if "text" not in p
    ]
    assert "".join(sent) == outputs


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
        task.chat._modules.generate_content.assert_called_once()
    assert "pay receipt" in str(generate.call_args)
    task = await Task("by hand", 1, "503", functools.partial(GuardedClient, observe=True)).run()
    with pytest.raises(errors.ClientError):
        await task.send("Well?")
