"""Finds a name that the lint does not know, on a FakeGemini that trips over it."""

import safetools
from safetools.testing import FakeGemini


def tool(name: str, *properties: str) -> dict[str, object]:
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in properties}}
    return {"name": name, "parameters": schema}


TOOLS = [tool(f"lookup_{number}", "query", "page") for number in range(40)]
TOOLS[23] = tool("make_labels", "text", "print", "size")

with FakeGemini(trigger={"print"}) as gemini:
    print("The lint finds:", safetools.lint(TOOLS))
    diagnosis = safetools.bisect(
        gemini.client(), model="m", contents="Go.", tools=TOOLS, on_call=print
    )
    print(diagnosis)
