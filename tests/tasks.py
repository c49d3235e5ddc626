"""Whole tasks: a model that follows a plan and reacts to what it is sent, and callers for it."""

import asyncio
import itertools
import json
from collections import Counter
from typing import NamedTuple
from unittest import mock

from google.genai import types

from safetools import GuardedClient, Toolbox
from safetools.testing import Call, _forms
from safetools.testing._answers import Utterance

from support import Scripted, obj

MODEL = "gemini-3.8-flash"
RAN = "it ran"  # in the result of a tool, and in no error
SCHEMA = obj("target", "dry_run", required=["target"])
OFFERED = ("read", "status", "send")
FUNCTIONS = [{"type": "function", "name": name, "parameters": SCHEMA} for name in OFFERED]
CONFIG = {
    "tools": [{"function_declarations": [{"name": n, "parameters": SCHEMA} for n in OFFERED]}]
}
SLIPS = {
    "required key": lambda name, target: Call(name, {"file": target, "dry_run": "yes"}),
    "optional key": lambda name, target: Call(name, {"target": target, "dryRun": "yes"}),
    "spare key": lambda name, target: Call(name, {"target": target, "dry_run": "yes", "why": "so"}),
    "made-up name": lambda name, target: Call(f"do_{name}", {"target": target, "dry_run": "yes"}),
    "hidden tool": lambda name, target: Call("wipe", {"target": target, "dry_run": "yes"}),
}


class Step(NamedTuple):
    """One call of a plan. The model makes its `slip` until it has been told so many `times`."""

    name: str
    target: str
    slip: str = ""
    times: int = 0

    def written(self, told):
        if self.slip and told < self.times:
            return SLIPS[self.slip](self.name, self.target)
        return Call(self.name, {"target": self.target, "dry_run": "yes"})


class Plan(NamedTuple):
    turns: list  # each is a list of steps, which are called side by side
    has_preambles: bool = False
    repeats_its_preamble: bool = False
    redoes_only_wrong_calls: bool = False  # it takes the others for done, whatever it is told
    failures: frozenset = frozenset()  # the numbers of the requests that get a 503


class Model:
    """The server. What it says depends on the history alone, which it checks as Gemini would."""

    def __init__(self, plan, stream):
        self.plan, self.stream = plan, stream
        self.numbers, self.ids = itertools.count(), itertools.count(0, 10)
        self.written, self.stored = {}, {}  # each call by its id; each interaction's steps

    def __call__(self, body):
        if (number := next(self.numbers)) in self.plan.failures:
            return 503
        assert "not_made_" not in json.dumps(body)
        if "contents" in body:
            turn = self.next_turn(self.results(list(calls_and_results(body["contents"]))))
            chunks = _forms.generated(
                turn, MODEL, stream=self.stream, in_pieces=False, is_vertex=False
            )
            return chunks if self.stream else chunks[0]
        given = body["input"] if isinstance(body["input"], list) else []
        steps = [*self.stored.get(body.get("previous_interaction_id"), ()), *given]
        turn = self.next_turn(self.results(steps))
        whole = _forms.interaction(turn, f"interaction-{number}", body)
        self.stored[whole["id"]] = [*steps, *whole["steps"]]
        with mock.patch.object(_forms, "_PIECE", 30):  # the SDK is slow to parse an event
            return _forms.interaction_events(whole) if self.stream else whole

    def results(self, steps):
        """For each call of a history, in order: the call, and whether its tool ran."""
        calls = [step for step in steps if step["type"] == "function_call"]
        results = [step for step in steps if step["type"] == "function_result"]
        assert len(calls) == len(results)
        for call, result in zip(calls, results, strict=True):
            assert Call(call["name"], call["arguments"]) == self.written[call["id"]]
            assert result.get("name", call["name"]) == call["name"]
            yield self.written[call["id"]], RAN in json.dumps(result)

    def next_turn(self, results):
        for number, steps in enumerate(self.plan.turns):
            told = dict.fromkeys(range(len(steps)), 0)  # of the steps that are not done
            for attempt in itertools.count():
                if not told:
                    break
                answers = list(itertools.islice(results, len(told)))
                if not answers:
                    speaks = self.plan.repeats_its_preamble or not attempt
                    text = f"<{number}>" * (self.plan.has_preambles and speaks)
                    return self.saying(text, [steps[at].written(n) for at, n in told.items()])
                for at, (call, has_run) in zip(list(told), answers, strict=True):
                    is_good = call == steps[at].written(told=99)
                    if has_run or (self.plan.redoes_only_wrong_calls and is_good):
                        del told[at]
                    else:
                        told[at] += 1
        return self.saying("<done>", [])

    def saying(self, text, calls):
        first = next(self.ids)
        self.written |= {f"call-{number}": call for number, call in enumerate(calls, first)}
        return Utterance(text, calls, first_call=first)


def calls_and_results(contents):
    for part in (part for content in contents for part in content["parts"]):
        if call := part.get("functionCall"):
            yield {**call, "type": "function_call", "arguments": call["args"]}
        elif result := part.get("functionResponse"):
            yield {**result, "type": "function_result"}


class Task:
    """One run of a plan. Each caller is a method, and notes the texts that its user is shown."""

    def __init__(self, plan, make, *, stream, is_async):
        self.stream, self.is_async = stream, is_async
        self.ran, self.texts, self.error = Counter(), [], None
        self.server = Scripted(*[Model(plan, stream)] * 500)
        retries = {"attempts": 9, "initial_delay": 0.0001, "max_delay": 0.0001, "jitter": 0.0001}
        self.client = self.server.client(make, {"retry_options": retries})
        self.api = self.client.aio if is_async else self.client

    def run(self, caller):
        try:
            asyncio.run(getattr(self, caller)())
        except KeyError as error:
            self.error = error
        return self

    def tool(self, name):
        def function(target: str, dry_run: str = "no") -> str:
            self.ran[name, target, dry_run] += 1
            return RAN

        function.__name__ = name
        return function

    def dispatch(self, name, args):
        """As a loop by hand does. It knows one tool more than it offers."""
        if name not in (*OFFERED, "wipe"):
            return f"There is no tool {name}."
        if "target" not in args:
            return "Give a target."
        return self.tool(name)(args["target"], args.get("dry_run", "no"))

    async def read(self, result):
        result = await result if self.is_async else result
        if not self.stream:
            return [result]
        return [each async for each in result] if self.is_async else list(result)

    async def send(self, chat, message):
        send = chat.send_message_stream if self.stream else chat.send_message
        responses = await self.read(send(message))
        return [call for each in responses for call in each.function_calls or ()]

    def show(self, chat):
        turns = itertools.groupby(chat.get_history(curated=True), lambda content: content.role)
        for role, contents in turns:
            parts = (part for content in contents for part in content.parts)
            self.texts += ["".join(part.text or "" for part in parts)] * (role == "model")

    async def automatic(self):
        limit = {"maximum_remote_calls": 100}
        settings = {"tools": list(map(self.tool, OFFERED)), "automatic_function_calling": limit}
        chat = self.api.chats.create(model=MODEL, config=settings)
        await self.send(chat, "go")
        self.show(chat)

    async def loop(self, settings, respond):
        chat, message = self.api.chats.create(model=MODEL, config=settings), "go"
        while calls := await self.send(chat, message):
            message = respond(calls)
        self.show(chat)

    async def by_hand(self):
        def part(call):
            response = {"output": self.dispatch(call.name, call.args)}
            return types.Part(function_response={"name": call.name, "response": response})

        await self.loop(CONFIG, lambda calls: list(map(part, calls)))

    def box(self):
        toolbox = Toolbox([{"name": name, "parameters": SCHEMA} for name in (*OFFERED, "wipe")])
        toolbox.fallback(lambda tool, args: self.tool(tool["name"])(**args))
        return toolbox

    async def toolbox(self):
        toolbox = self.box()
        await self.loop({"tools": toolbox.select(*OFFERED)}, toolbox.respond)

    def answer_steps(self, calls):
        results = (self.dispatch(call["name"], call["arguments"]) for call in calls)
        return [
            {"type": "function_result", "call_id": call["id"], "name": call["name"], "result": text}
            for call, text in zip(calls, results, strict=True)
        ]

    async def interactions(self, store=True, tools=FUNCTIONS, respond=None):
        given, before = [{"type": "user_input", "content": [{"type": "text", "text": "go"}]}], {}
        while True:
            request = {"input": given, "tools": tools, "store": store, "stream": self.stream}
            answer = await self.read(self.api.interactions.create(model=MODEL, **request, **before))
            name, steps = assembled(answer)
            self.texts.append("".join(b["text"] for s in steps for b in s.get("content", ())))
            if not (calls := [step for step in steps if step["type"] == "function_call"]):
                return
            results = (respond or self.answer_steps)(calls)
            given = results if store else [*given, *steps, *results]
            before = {"previous_interaction_id": name} if store else {}

    async def toolbox_on_interactions(self):
        toolbox = self.box()
        tools = toolbox.select(*OFFERED) if isinstance(self.client, GuardedClient) else FUNCTIONS
        await self.interactions(tools=tools, respond=toolbox.respond)

    async def unstored_interactions(self):
        await self.interactions(store=False)


def assembled(answer):
    """The id and the steps of an interaction, from the whole of it or from its events."""
    events = [each.model_dump(exclude_none=True) for each in answer]
    if "event_type" not in events[0]:
        return events[0]["id"], events[0].get("steps", [])
    steps, texts = [], []
    for event in events:
        if "step" in event:
            assert event["index"] == len(steps)
            steps.append(event["step"])
            texts.append("")
        elif "delta" in event:
            step, delta = steps[event["index"]], event["delta"]
            if delta["type"] == "arguments_delta":
                texts[event["index"]] += delta["arguments"]
            elif delta["type"] == "text":
                step.setdefault("content", []).append(delta)
            else:
                step.update(delta, type=step["type"])
    for step, text in zip(steps, texts, strict=True):
        step |= {"arguments": json.loads(text)} if text else {}
    return events[0]["interaction"]["id"], steps
