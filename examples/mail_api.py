"""A tool that mirrors a mail API, whose `from` cannot be given another name."""

from typing import Any

from safetools import ToolError
from safetools.testing import Call, FakeGemini

MAX_TURNS = 5
SEND_EMAIL = {
    "name": "send_email",
    "description": "Send an e-mail.",
    "parameters": {
        "type": "object",
        "properties": {name: {"type": "string"} for name in ("from", "to", "subject")},
        "required": ["from", "to"],
    },
}

with FakeGemini() as gemini:
    client = gemini.guarded(tools=[SEND_EMAIL], rename={"from": "from_"})
    toolbox = client.toolbox

    @toolbox.handler("send_email")
    def send_email(args: dict[str, Any]) -> dict[str, Any]:
        if not args["from"].endswith("@example.com"):
            raise ToolError("The sender must be at example.com.")
        print("POST /emails", args)
        return {"status": "queued"}

    # The model first leaves out the sender. It is told so, and tries again.
    gemini.script(
        Call("send_email", {"to": "bo@example.com"}),
        Call("send_email", {"from_": "ann@example.com", "to": "bo@example.com"}),
        "The e-mail is on its way.",
    )
    chat = client.chats.create(model="m", config={"tools": toolbox.tools})
    response = chat.send_message("Write to Bo from Ann.")
    for _ in range(MAX_TURNS):
        if not response.function_calls:
            break
        results = toolbox.respond(response.function_calls)
        print("Result:", *results[0].function_response.response.values())
        response = chat.send_message(results)
    print(response.text)
