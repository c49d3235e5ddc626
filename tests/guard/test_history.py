"""A conversation outlives its tools."""

import itertools
import json
import tempfile
from pathlib import Path

import pytest
from google.genai import types
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from safetools import NoHandlerError, SchemaError, plan
from safetools.testing import Call, FakeGemini

from support import LOG, ask, chunk, config, events, obj, results, tool


def calls_in(request):
    parts = (part for content in request.body["contents"] for part in content["parts"])
    calls = (part["functionCall"] for part in parts if "functionCall" in part)
    return [(call["name"], call["args"]) for call in calls]


def result_names(request):
    parts = (part for content in request.body["contents"] for part in content["parts"])
    return [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]


CHANGES = [
    ({}, tool(obj("from_")), Call("t", {"from_": "a"}), tool(obj("from"))),
    ({"case": "camel"}, tool(obj("userId")), Call("t", {"userId": "a"}), tool(obj("user_id"))),
    ({}, tool(obj("from"), "a/b"), Call("a_b_", {"from_": "a"}), tool(name="other")),
    ({}, tool(obj("from"), "a/b"), Call("a_b_", {"from_": "a"}), tool(obj("to"), "a/b")),
    ({}, tool(obj("from")), Call("t", {"from_": "a"}), tool(obj("from", "from_"))),
]


@pytest.mark.parametrize(("policy", "before", "written", "after"), CHANGES)
def test_an_old_call_goes_back_as_it_was_written(gemini, policy, before, written, after):
    client = gemini.guarded(auto_rename=True, **policy)
    chat = client.chats.create(model="m")
    gemini.script(written, "Done.")
    (made,) = chat.send_message("go", config(before)).function_calls
    chat.send_message(types.Part.from_function_response(name=made.name, response={}), config(after))
    assert calls_in(gemini.requests[-1]) == [(written.name, written.args)]
    assert result_names(gemini.requests[-1]) == [written.name]


@pytest.mark.parametrize(("policy", "before", "written", "after"), CHANGES)
def test_the_same_holds_for_interactions(gemini, policy, before, written, after):
    def tools(declaration):
        schema = declaration.get("parameters_json_schema", obj())
        return [{"type": "function", "name": declaration["name"], "parameters": schema}]

    client = gemini.guarded(auto_rename=True, **policy)
    gemini.script(written, "Done.")
    (step,) = client.interactions.create(model="m", input="go", tools=tools(before)).steps
    result = {"type": "function_result", "call_id": step.id, "name": step.name, "result": "ok"}
    history = [step.model_dump(exclude_none=True), result]
    client.interactions.create(model="m", input=history, tools=tools(after))
    sent_call, sent_result = gemini.requests[-1].body["input"]
    assert (sent_call["name"], sent_call["arguments"]) == (written.name, written.args)
    assert sent_result["name"] == written.name


def test_a_call_by_the_original_name_goes_back_so_when_its_tool_is_no_longer_offered(gemini):
    client = gemini.guarded(tools=[tool(obj("from"), "a/b"), tool()], auto_rename=True, **LOG)
    chat = client.chats.create(model="m", config={"tools": client.toolbox.tools})
    gemini.script(Call("a/b", {"from_": "a"}), "Done.")
    chat.send_message("go")
    chat.send_message("again", {"tools": client.toolbox.select("t")})
    assert calls_in(gemini.requests[-1]) == [("a/b", {"from_": "a"})]


def test_in_a_new_process_the_present_tools_decide_and_the_rest_stands(gemini):
    old = [("t", {"from_": "a", "in": "b"}), ("gone/now", {"from": "a"})]
    parts = [types.Part.from_function_call(name=name, args=args) for name, args in old]
    contents = [types.UserContent("go"), types.ModelContent(parts), types.UserContent("again")]
    ask(gemini.guarded(auto_rename=True), tool(obj("from", "in")), contents=contents)
    assert calls_in(gemini.requests[-1]) == [
        ("t", {"from_": "a", "in_": "b"}),
        ("gone_now_", {"from": "a"}),
    ]


NAMES = st.sampled_from(["send", "mail/send", "find"])
KEYS = st.lists(st.sampled_from(["from", "from_", "userId", "user_id"]), max_size=2, unique=True)


class Service(RuleBasedStateMachine):
    """One chat, while its toolbox changes. `tools` and `handlers` say what should hold."""

    def __init__(self):
        super().__init__()
        self.gemini, self.folder = FakeGemini(), tempfile.TemporaryDirectory()
        self.tools = {}  # name: (source, keys)
        self.handlers = {}  # name: (source, what it answers)
        self.fallback = None
        self.written = []
        self.numbers = itertools.count()

    def teardown(self):
        self.gemini.close()
        self.folder.cleanup()

    @initialize(case=st.sampled_from([None, "camel", "snake"]), keys=KEYS)
    def start(self, case, keys):
        self.policy = {"auto_rename": True, "case": case}
        self.client = self.gemini.guarded(**self.policy, **LOG)
        self.box, self.chat = self.client.toolbox, self.client.chats.create(model="m")
        self.load({"mail/send": keys})

    @rule(name=NAMES, keys=KEYS)
    def add(self, name, keys):
        if self.succeeds(lambda: self.box.add(tool(obj(*keys), name))):
            self.tools[name] = "code", keys
            self.handlers.pop(name, None)

    @rule()
    def add_a_function(self):
        def find():
            return "function"

        if self.succeeds(lambda: self.box.add(find)):
            self.tools["find"], self.handlers["find"] = ("code", []), ("code", "function")

    @rule(tools=st.dictionaries(NAMES, KEYS, min_size=1, max_size=2))
    def load(self, tools):
        file = Path(self.folder.name, "tools.json")
        file.write_text(json.dumps([tool(obj(*keys), name) for name, keys in tools.items()]))
        if self.succeeds(lambda: self.box.load(file)):
            self.tools = {name: each for name, each in self.tools.items() if each[0] != "file"}
            self.tools |= {name: ("file", keys) for name, keys in tools.items()}

    def succeeds(self, change):
        try:
            change()
        except SchemaError:
            assert set(self.box.names) == set(self.tools)
            return False
        return True

    @rule(name=NAMES)
    def remove(self, name):
        if self.tools.pop(name, None):
            self.box.remove(name)
            self.handlers.pop(name, None)

    @rule(name=NAMES)
    def set_handler(self, name):
        if name in self.tools:
            mark = next(self.numbers)
            self.box.handler(name)(lambda args: mark)
            self.handlers[name] = self.tools[name][0], mark

    @rule()
    def set_fallback(self):
        self.fallback = mark = next(self.numbers)
        self.box.fallback(lambda tool, args: f"{mark} {tool['name']}")

    @precondition(lambda self: self.tools)
    @rule(data=st.data(), is_withheld=st.booleans(), streams=st.booleans())
    def turn(self, data, is_withheld, streams):
        name = data.draw(st.sampled_from(sorted(self.tools)))
        args = dict.fromkeys(self.tools[name][1], "x")
        planned = plan(tool(obj(*args), name), **self.policy)
        offered = self.box.select(*(n for n in self.tools if n != name or not is_withheld))
        self.gemini.script(Call(planned.name, planned.to_wire(args)), "Done.")
        calls = self.send("go", offered, streams)
        given = "not_made_" * is_withheld + name
        assert [(each.name, each.args) for each in calls] == [(given, args)]
        self.written.append((planned.name, planned.to_wire(args)))
        try:
            parts = self.box.respond(calls, only=offered)
        except NoHandlerError:
            assert name not in self.handlers and self.fallback is None
            parts = [types.Part.from_function_response(name=name, response={})]
        else:
            own = self.handlers.get(name, (None, f"{self.fallback} {name}"))[1]
            assert results(parts)[0].get("output") == (None if is_withheld else own)
        self.send(parts, offered, streams)
        assert result_names(self.gemini.requests[-1]) == [name for name, _ in self.written]

    def send(self, message, offered, streams):
        if streams:
            answers = list(self.chat.send_message_stream(message, {"tools": offered}))
        else:
            answers = [self.chat.send_message(message, {"tools": offered})]
        assert calls_in(self.gemini.requests[-1]) == self.written
        return [call for answer in answers for call in answer.function_calls or ()]


TestService = Service.TestCase
TestService.settings = settings(max_examples=40, stateful_step_count=30)


def test_two_calls_that_look_alike_each_go_back_as_they_were_written(gemini):
    chat = gemini.guarded(auto_rename=True).chats.create(model="m", config=config(tool(obj("in"))))
    written = [("t", {"in": "a"}), ("t", {"in_": "a"})]
    gemini.script(*(Call(*each) for each in written))
    for _ in range(3):
        chat.send_message("go")
    assert calls_in(gemini.requests[-1]) == written


@pytest.mark.parametrize(
    ("written", "key"),
    [
        (Call("t", {"from": "a"}), "from"),
        # With no id or signature, nothing tells this call from the other conversation's.
        (chunk({"functionCall": {"name": "t", "args": {"from": "a"}}}), "from_"),
        (chunk({"functionCall": {"name": "default_api.t", "args": {"from_": "a"}}}), "from_"),
    ],
)
def test_one_conversation_never_changes_another(gemini, written, key):
    client, declaration = gemini.guarded(auto_rename=True), tool(obj("from"))
    chat = client.chats.create(model="m", config=config(declaration))
    gemini.script(written)
    chat.send_message("go")
    equal = types.ModelContent(types.Part.from_function_call(name="t", args={"from": "a"}))
    ask(client, declaration, contents=[types.UserContent("go"), equal])
    assert calls_in(gemini.requests[-1]) == [("t", {"from_": "a"})]
    chat.send_message("again")
    assert calls_in(gemini.requests[-1]) == [("t", {key: "a"})]


def test_each_call_of_a_signed_turn_goes_back_as_it_was_written(gemini):
    calls = [{"functionCall": {"name": "default_api.t", "args": {"a": a}}} for a in "123"]
    gemini.script(chunk({**calls[0], "thoughtSignature": "c2ln"}, *calls[1:]))
    chat = gemini.guarded().chats.create(model="m", config=config(tool(obj("a"))))
    for message in ("go", "again"):
        chat.send_message(message)
    assert calls_in(gemini.requests[-1]) == [("default_api.t", {"a": a}) for a in "123"]


@pytest.mark.parametrize("prefix", ["default_api:", "default_api."])
@pytest.mark.parametrize(("policy", "key"), [({}, "to"), ({"rename": {"to": "to_"}}, "to_")])
def test_a_name_with_the_models_prefix_is_understood(gemini, logs, prefix, policy, key):
    sent = []

    def send(to: str) -> None:
        sent.append(to)

    written = [(f"{prefix}send", {key: "bo"}), ("send", {key: "cy"})]
    gemini.script([Call(*each) for each in written], "Sent.")
    chat = gemini.guarded(**policy).chats.create(model="m", config={"tools": [send]})
    assert (chat.send_message("go").text, sent) == ("Sent.", ["bo", "cy"])
    assert calls_in(gemini.requests[-1]) == written
    assert result_names(gemini.requests[-1]) == [name for name, _ in written]
    assert [event["tool"] for event in events(logs, "altered_name")] == ["send"]
    assert events(logs, "unknown_tool") == []
