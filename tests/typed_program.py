"""A user's program, for `test_types.py` to check. Each `type: ignore` marks a slip to be caught."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, assert_type

import mcp
from google import genai
from google.genai import interactions, models, types

import safetools
from safetools import Finding, GuardedClient, Toolbox
from safetools.testing import Call, FakeGemini


def forecast(city: str) -> str:
    return city


TOOLS = [forecast, {"name": "send"}, types.FunctionDeclaration(name="find")]

assert_type(safetools.__version__, str)
assert_type(safetools.lint(TOOLS, ignore={"reserved-word"}), list[Finding])
required = safetools.plan({"name": "send"}, case="snake").schema["required"]
box = Toolbox(TOOLS, auto_rename=True)
box.add(types.Tool())


@box.fallback
async def call_api(tool: Mapping[str, Any], args: dict[str, Any]) -> str:
    return str(tool["x-http"])


async def serve(session: mcp.ClientSession) -> None:
    await box.add_mcp(session, server="memory", exclude=["erase"])
    with GuardedClient(api_key="k", toolbox=box, on_malformed=lambda e: e.save("a")) as client:
        offered = client.toolbox.select(*box.names)
        chat = client.aio.chats.create(model="m", config=types.GenerateContentConfig(tools=offered))
        response = await chat.send_message("Go.", config={"tools": box.tools})
        await chat.send_message(await box.arespond(response.function_calls, only=offered))
        assert_type(safetools.bisect(client, incident=Path("a")).tools, tuple[str, ...])
    await box.add_mcp("npx server")  # type: ignore[arg-type]


with FakeGemini() as gemini, safetools.install(auto_rename=True) as installed:
    gemini.script(Call("send", {"from_": "a"}), "Sent.")
    assert_type(gemini.guarded(tools=TOOLS, retry_malformed=1).toolbox, Toolbox)
    gemini.guarded(autorename=True)  # type: ignore[call-arg]

safetools.lint(Path("tools.yaml"))  # type: ignore[arg-type]
safetools.lint(TOOLS, case="kebab")  # type: ignore[arg-type]
GuardedClient(on_malformed="retry")  # type: ignore[arg-type]
box.respond(types.Part(), only=3)  # type: ignore[call-overload]

client = GuardedClient()
talk = client.chats.create(model="m", config={"tools": box.tools})
answer = talk.send_message(box.respond(talk.send_message("Go.").function_calls))
assert_type(answer, types.GenerateContentResponse)
assert_type(client.models.generate_content(model="m", contents="Go.").text, str | None)
client.models.generate_content(model="m", contents="Go.", config={"tools": box.select("send")})
print(answer.txet)  # type: ignore[attr-defined]
client.models.generate_content(modle="m")  # type: ignore[call-arg]
print(client.aio.modles)  # type: ignore[attr-defined]
print(box.respond(answer.function_calls)[0].function_respnose)  # type: ignore[union-attr]
for piece in client.models.generate_content_stream(model="m", contents=[*box.respond(None)]):
    assert_type(piece.function_calls, list[types.FunctionCall] | None)
assert_type(GuardedClient(genai.Client()).aio.models, models.AsyncModels)
plain: genai.Client = client

interaction = client.interactions.create(model="m", input="Go.", tools=box.tools, stream=False)
assert isinstance(interaction, interactions.Interaction)
steps = [step for step in interaction.steps or () if step.type == "function_call"]
client.interactions.create(
    model="m",
    input=box.respond(steps, only=box.select("send")),
    previous_interaction_id=interaction.id or "",
    tools=[*box.select("send"), {"type": "google_search"}],
)
box.respond([{"type": "function_call", "id": "1", "name": "send", "arguments": {}}])
box.respond(["send"])  # type: ignore[list-item]
safetools.assert_clean(box)


async def interact(events: list[interactions.InteractionSSEEvent]) -> None:
    await client.aio.interactions.create(model="m", input=await box.arespond(events))
