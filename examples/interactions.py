"""A conversation on the Interactions API through the toolbox, with a tool search on the way.

It runs stored and unstored, whole and streamed. The server is FakeGemini, with a scripted model.
"""

import json
from pathlib import Path

from safetools import SchemaNameError, Toolbox, assert_clean
from safetools.testing import Call, FakeGemini

MODEL = "gemini-3.8-flash"
PROMPT = {
    "type": "user_input",
    "content": [{"type": "text", "text": "Write to Bo, and remind me."}],
}

toolbox = Toolbox(auto_rename=True)
toolbox.load(Path(__file__).with_name("interactions_tools.yaml"))
assert_clean(toolbox)


@toolbox.handler("find_tools")
def find_tools(args):
    return toolbox.select("set_reminder")


@toolbox.fallback
def run(tool, args):
    print(f"  {tool['name']} gets {json.dumps(args)}")
    return "done"


def read_stream(events) -> tuple[str, list[dict]]:
    """The id and the steps of a streamed interaction. An unstored one needs them all again."""
    interaction_id, steps, arguments = "", {}, {}
    for event in events:
        if event.event_type == "interaction.created":
            interaction_id = event.interaction.id
        elif event.event_type == "step.start":
            steps[event.index] = event.step.model_dump(exclude_none=True)
        elif event.event_type == "step.delta":
            step, delta = steps[event.index], event.delta.model_dump(exclude_none=True)
            if delta["type"] == "arguments_delta":
                arguments[event.index] = arguments.get(event.index, "") + delta["arguments"]
            elif delta["type"] == "thought_signature":
                step["signature"] = delta["signature"]
            elif delta["type"] == "text":
                step.setdefault("content", []).append(delta)
    for index, text in arguments.items():
        steps[index]["arguments"] = json.loads(text)
    return interaction_id, list(steps.values())


def converse(client, *, store: bool, stream: bool) -> str:
    request = {"input": [PROMPT], "tools": toolbox.select("send_email", "find_tools")}
    while True:
        answer = client.interactions.create(model=MODEL, store=store, stream=stream, **request)
        if stream:
            interaction_id, steps = read_stream(answer)
        else:
            interaction_id, steps = answer.id, answer.model_dump(exclude_none=True)["steps"]
        calls = [step for step in steps if step["type"] == "function_call"]
        if not calls:
            return "".join(block["text"] for block in steps[-1]["content"])
        if store:
            request |= {"input": toolbox.respond(calls), "previous_interaction_id": interaction_id}
        else:
            request["input"] += [*steps, *toolbox.respond(calls)]


SCRIPT = [  # in the names that Gemini sees
    Call("send_email", {"from_": "ann", "to": "bo"}),
    Call("find_tools", {"query": "reminders"}),
    Call("set_reminder", {"note": "Bo", "in_": "1h"}),
    "Sent, and I will remind you.",
]

if __name__ == "__main__":
    with FakeGemini(strict=True) as gemini:
        for store in (True, False):
            for stream in (False, True):
                print(f"store={store}, stream={stream}")
                gemini.script(*SCRIPT)
                print(" ", converse(gemini.guarded(toolbox=toolbox), store=store, stream=stream))

        print("With a client that renames `from` but not `in`, the tool that is found is refused")
        gemini.script(*SCRIPT)
        try:
            converse(gemini.guarded(rename={"from": "from_"}), store=True, stream=False)
        except SchemaNameError as error:
            print(f"  SchemaNameError: {error}")
