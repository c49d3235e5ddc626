"""Law 4 over lost turns: whatever the server does, the caller is no worse off than unguarded.

A script is a list of turns. Each is the first answer to one request of the application's, with
those that its retries get. A plain client gets the first answers alone.
"""

import asyncio
import itertools
import json
import re
from collections import Counter
from typing import NamedTuple

import pytest
from google import genai
from hypothesis import given, settings
from hypothesis import strategies as st

from safetools import GuardedClient

from support import DROP, IS_OLD_SDK, Scripted, chunk, follows_streamed_calls, obj

LEAK = "print(default_api.pay(amount=1))"
BARE = {"usageMetadata": {"totalTokenCount": 1}}


class Said(NamedTuple):
    """One answer, before it is laid out for an API."""

    text: str = ""
    calls: tuple = ()  # (name, key, amount)
    end: object = "STOP"  # a finish reason, `None`, `DROP` or an HTTP status
    opens_bare: bool = False

    @property
    def good_calls(self):
        return [amount for name, key, amount in self.calls if (name, key) == ("pay", "amount")]

    @property
    def has_wrong_call(self):
        return len(self.good_calls) < len(self.calls)

    @property
    def is_healthy(self):
        is_answer = self.text not in ("", LEAK) and not self.calls
        return self.end == "STOP" and (is_answer or 0 < len(self.good_calls) == len(self.calls))


AMOUNTS = st.integers(1, 3)
GOOD = st.tuples(st.just("pay"), st.just("amount"), AMOUNTS)
WRONG = st.sampled_from([("pay", "amont", 0), ("refund", "amount", 0)])
TEXT = st.sampled_from(["", "", "Text."])
HEALTHY = st.tuples(TEXT, st.tuples(GOOD)).map(lambda fields: Said(*fields)) | st.just(
    Said("Text.")
)
ANY = st.tuples(
    st.sampled_from(["", "", "Text.", LEAK]),
    st.lists(GOOD | WRONG, max_size=2).map(tuple),
    st.sampled_from([*["STOP"] * 5, *["MALFORMED_FUNCTION_CALL"] * 3, None, DROP, 429, 503]),
    st.sampled_from([False, False, False, True]),
).map(Said._make)
LOST = st.sampled_from([Said(), Said(LEAK), Said(end="MALFORMED_FUNCTION_CALL")]) | ANY
TURN = st.tuples(HEALTHY | LOST, HEALTHY | ANY, HEALTHY | ANY)
SCRIPTS = st.lists(TURN, min_size=1, max_size=4)


def generated(said, name, stream):
    calls = [
        {"functionCall": {"id": f"{name}-{place}", "name": tool, "args": {key: amount}}}
        for place, (tool, key, amount) in enumerate(said.calls)
    ]
    parts = [*[said.text] * bool(said.text), *calls]
    ending = {"finishReason": said.end} if isinstance(said.end, str) else {}
    if not stream:
        return chunk(*parts, **ending) if parts else {"candidates": [ending]}
    last = chunk("", **ending) if parts and said.end == "STOP" else {"candidates": [ending]}
    last = {DROP: DROP, 503: {"error": {"code": 503}}}.get(said.end, last)
    return [*[BARE] * said.opens_bare, *map(chunk, parts), *[last] * (said.end is not None)]


def interaction(said, name, stream):
    steps = [{"type": "model_output", "content": [{"type": "text", "text": said.text}]}]
    steps = steps[: bool(said.text)] + [
        {"type": "function_call", "id": f"{name}-{at}", "name": tool, "arguments": {key: amount}}
        for at, (tool, key, amount) in enumerate(said.calls)
    ]
    error = {"code": "service_unavailable" if said.end == 503 else "malformed_function_call"}
    ended = {"id": name, "status": "requires_action" if said.calls else "completed"}
    if not stream:
        failure = {"status": "failed", "errors": [error]} if said.end not in ("STOP", None) else {}
        return {**ended, **failure, "steps": steps}
    events = [
        {"event_type": "interaction.created", "interaction": ended | {"status": "in_progress"}}
    ]
    for index, step in enumerate(steps):
        start, deltas = {"type": "model_output"}, step.get("content")
        if not deltas:
            text, start = json.dumps(step["arguments"]), step | {"arguments": {}}
            deltas = [{"type": "arguments_delta", "arguments": t} for t in (text[:4], text[4:])]
        events.append({"event_type": "step.start", "index": index, "step": start})
        events += [{"event_type": "step.delta", "index": index, "delta": d} for d in deltas]
        events.append({"event_type": "step.stop", "index": index})
    endings = {
        "STOP": [{"event_type": "interaction.completed", "interaction": ended}],
        None: [],
        DROP: [DROP],
    }
    return events + endings.get(said.end, [{"event_type": "error", "error": error}])


class Conversation:
    """Plays a script. Texts and ids say which answer they came in."""

    def __init__(self, script, make, api, stream, is_async):
        self.script, self.stream, self.is_async = script, stream, is_async
        self.lay_out = interaction if api == "interactions" else generated
        self.turn, self.attempt = -1, 0  # the application's request, and the answer to it
        self.seen = {}  # by turn: the texts and calls that the caller got
        self.ran, self.error = [], None
        self.server = Scripted(*[self.answer] * 100)
        self.client = self.server.client(make, {"retry_options": {"attempts": 1}}, **self.on(make))
        self.api = self.client.aio if is_async else self.client

    def on(self, make):
        self.is_retry = False
        return {"on_turn": self.note} if make is GuardedClient else {}

    def note(self, turn):
        self.is_retry = turn.retried

    def said(self, turn, attempt):
        return self.script[turn][attempt] if turn < len(self.script) else Said("Text.")

    def answer(self, body):
        self.turn, self.attempt = (
            (self.turn, self.attempt + 1) if self.is_retry else (self.turn + 1, 0)
        )
        self.is_retry = False
        said, name = self.said(self.turn, self.attempt), f"t{self.turn}a{self.attempt}"
        if said.end == 429 or (said.end in (DROP, 503) and not self.stream):
            return said.end
        said = said._replace(text=said.text.replace("Text", name))
        return self.lay_out(said, name, self.stream)

    def pay(self, amount: int = 0) -> str:
        self.ran.append((self.turn, amount))
        return "receipt"

    async def read(self, result):
        result = await result if self.is_async else result
        if not self.stream:
            yield result
        elif self.is_async:
            async for each in result:
                yield each
        else:
            for each in result:
                yield each

    def got(self, *things):
        self.seen.setdefault(self.turn, []).extend(filter(None, things))

    async def chat(self):
        def pay(amount: int = 0) -> str:
            return self.pay(amount)

        self.chat_ = self.api.chats.create(model="m", config={"tools": [pay]})
        send = self.chat_.send_message_stream if self.stream else self.chat_.send_message
        await self.read_responses(send("go"))

    async def automatic(self):
        def pay(amount: int = 0) -> str:
            return self.pay(amount)

        models = self.api.models
        send = models.generate_content_stream if self.stream else models.generate_content
        await self.read_responses(send(model="m", contents="go", config={"tools": [pay]}))

    async def read_responses(self, result):
        async for response in self.read(result):
            for part in response.parts or ():
                self.got(part.text, part.function_call and part.function_call.id)

    async def interactions(self):
        tools = [{"type": "function", "name": "pay", "parameters": obj("amount")}]
        request = {"input": "go"}
        while True:
            steps, name = {}, None
            create = self.api.interactions.create
            async for each in self.read(
                create(model="m", tools=tools, stream=self.stream, **request)
            ):
                whole = each.model_dump(exclude_none=True)
                name = name or whole.get("interaction", whole).get("id")
                steps |= dict(enumerate(whole.get("steps", ())))
                if "step" in whole:
                    steps[each.index] = whole["step"] | {"pieces": ""}
                elif "delta" in whole:
                    steps[each.index]["pieces"] += whole["delta"].get("arguments", "")
                    self.got(whole["delta"].get("text"))
            calls = [step for step in steps.values() if step["type"] == "function_call"]
            self.got(*(block["text"] for s in steps.values() for block in s.get("content", ())))
            for step in calls:
                self.got(step["id"])
                args = json.loads(step["pieces"]) if self.stream else step["arguments"]
                if step["name"] == "pay":
                    self.pay(args.get("amount", 0))
            if not calls:
                return
            results = [
                {"type": "function_result", "call_id": s["id"], "result": "ok"} for s in calls
            ]
            request = {"input": results, "previous_interaction_id": name}

    def play(self, api):
        try:
            asyncio.run(getattr(self, api)())
        except Exception as error:
            self.error = error
        return self

    def can_go_on(self):
        """Whether the chat's history has a result for each call, and one for each run."""
        history = self.chat_.get_history(curated=True)
        parts = [part for content in history for part in content.parts]
        calls = [part.function_call for part in parts if part.function_call]
        results = [part for part in parts if part.function_response]
        return not self.error and len(calls) == len(results) == len(self.ran)


def check_a_turn(ours, turn):
    """The caller has a healthy answer, or the first one whole; and nothing twice."""
    seen, first = ours.seen.get(turn, []), ours.said(turn, 0)
    marks = [mark for each in seen for mark in re.findall(r"t\da\d(?:-\d)?", each)]
    assert len(marks) == len(set(marks))
    speakers = [ours.said(turn, int(mark[3])) for mark in marks if "-" not in mark]
    assert all(said.has_wrong_call for said in speakers[:-1])
    if taken := max((int(mark[3]) for mark in marks), default=0):
        retry = ours.said(turn, taken)
        assert not first.is_healthy and not retry.has_wrong_call and retry.end in ("STOP", None)
        assert not Counter(first.good_calls) - Counter(retry.good_calls)
    elif marks and not ours.error:
        assert len(marks) == len(first.calls) + (first.text == "Text.")


@pytest.mark.filterwarnings("ignore:.*non-text parts")
@pytest.mark.parametrize("api", ["chat", "automatic", "interactions"])
@pytest.mark.parametrize("stream", [False, True])
@settings(max_examples=60)
@given(script=SCRIPTS, is_async=st.booleans())
def test_law_4_a_retry_can_only_help(api, stream, script, is_async):
    if api == "interactions" and IS_OLD_SDK:
        pytest.skip("this google-genai retries an interaction by itself, even with `attempts=1`")
    if stream and api != "interactions" and not follows_streamed_calls():
        pytest.skip("this google-genai's automatic calling loses streamed calls by itself")
    ours = Conversation(script, GuardedClient, api, stream, is_async).play(api)
    for turn in range(ours.turn + 1):
        check_a_turn(ours, turn)

    assert all(amount for _, amount in ours.ran), "a wrong call has run"
    for (turn, earlier), (later, amount) in itertools.combinations(ours.ran, 2):
        first = ours.said(later, 0)
        is_repeat = turn < later and amount == earlier and not first.has_wrong_call
        assert not is_repeat or amount in first.good_calls, "a retry has repeated it"

    if isinstance(ours.error, KeyError):  # of automatic calling, as for any unknown tool
        assert "not_made_" in str(ours.error) and ours.said(ours.turn, 0).has_wrong_call
        return
    if ours.error:  # then a plain client raises the same for that first answer
        alone = [(ours.said(ours.turn, 0)._replace(calls=()),)]
        plain = Conversation(alone, genai.Client, api, stream, is_async).play(api)
        assert type(plain.error) is type(ours.error), ours.error

    plain = Conversation(script, genai.Client, api, stream, is_async).play(api)
    if api == "chat" and plain.can_go_on() and plain.turn >= ours.turn:
        assert ours.can_go_on()
    if all(turn[0].is_healthy for turn in script):
        assert (ours.seen, ours.ran, ours.server.bodies) == (
            plain.seen,
            plain.ran,
            plain.server.bodies,
        )
