"""From a collapse in production to its cure: save the incident, bisect it, paste the rename."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from safetools import MalformedCallError
from safetools.testing import Call, FakeGemini


def tool(name: str, *properties: str) -> dict[str, object]:
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in properties}}
    return {"name": name, "parameters": schema}


TOOLS = [tool("send", "from", "to"), tool("search", "query", "filter"), tool("archive", "thread")]

# This server trips over `filter`, which no rule knows, as well as over `from`.
with FakeGemini(trigger={"from", "filter"}) as gemini, tempfile.TemporaryDirectory() as folder:
    incident = Path(folder, "incident.json")

    def keep(error: MalformedCallError) -> None:
        print(f"Collapsed: {error.kind}, after {error.attempts} attempts")
        with contextlib.suppress(OSError):  # what this function raises would fail the request
            error.save(incident)

    def converse(rename: dict[str, str]) -> None:
        client = gemini.guarded(tools=TOOLS, auto_rename=True, rename=rename, on_malformed=keep)
        client.toolbox.handler("send")(lambda args: "sent")
        config = {"tools": client.toolbox.tools, "system_instruction": "You handle Ann's mail."}
        chat = client.chats.create(model="gemini-3.8-flash", config=config)
        gemini.script(Call("send", {"from_": "ann", "to": "bo"}), "Sent.")
        calls = chat.send_message("Write to Bo.").function_calls
        chat.send_message(client.toolbox.respond(calls))
        calls = chat.send_message("Now find his answer.").function_calls
        print("Calls:", {call.name: list(call.args) for call in calls or ()})

    converse(rename={})

    command = [sys.executable, "-m", "safetools", "bisect", "--incident", incident]
    report = subprocess.check_output(
        command, env=os.environ | gemini.environ, cwd=folder, text=True
    )
    print(report)

    converse(rename=json.loads(re.findall(r"rename=(\{.*\})", report)[0]))
