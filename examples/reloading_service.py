"""A service that checks its tools at start-up, and reloads more of them from a YAML file."""

import tempfile
from pathlib import Path

from safetools import SchemaError, assert_clean
from safetools.testing import FakeGemini

TOOLS_FILE = """\
tools:
  - name: set_reminder
    parameters:
      type: object
      properties:
        note: {type: string}
        minutes: {type: integer}
"""


def get_time(zone: str) -> str:
    """Tell the time in a time zone."""
    return f"noon in {zone}"


assert_clean([get_time])  # needs no client, key or network

with FakeGemini() as gemini, tempfile.TemporaryDirectory() as folder:
    client = gemini.guarded(tools=[get_time])  # in production: GuardedClient(tools=...)
    path = Path(folder, "tools.yaml")

    def reload(text: str) -> None:
        path.write_text(text)
        try:
            client.toolbox.load(path)
        except SchemaError as error:
            print(f"Kept the old tools: {error}")
        config = {"tools": client.toolbox.tools}
        response = client.models.generate_content(model="m", contents="Go.", config=config)
        print("Serving", {call.name: list(call.args) for call in response.function_calls})

    reload(TOOLS_FILE)
    reload(TOOLS_FILE.replace("minutes", "in"))
    reload(TOOLS_FILE.replace("minutes", "delay"))
