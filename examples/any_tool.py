"""Gives a real MCP server's session straight to `config.tools`. It needs the `mcp` extra."""

import asyncio
import sys
from pathlib import Path

import mcp

from safetools.testing import Call, FakeGemini

SERVER = mcp.StdioServerParameters(
    command=sys.executable, args=[str(Path(__file__).with_name("any_tool_server.py"))]
)


async def main(gemini: FakeGemini) -> None:
    async with mcp.stdio_client(SERVER) as streams, mcp.ClientSession(*streams) as session:
        await session.initialize()
        request = {"model": "m", "contents": "Write to Bo.", "config": {"tools": [session]}}

        plain = gemini.client()
        try:
            response = await plain.aio.models.generate_content(**request)
            print(f"genai.Client fails: {response.candidates[0].finish_reason}")
        except Exception as error:
            print(f"genai.Client fails: {type(error).__name__}: {error}")

        gemini.script(Call("send", {"mail": {"from_": "ann", "to": "bo"}}), "Done.")
        guarded = gemini.guarded(auto_rename=True)
        response = await guarded.aio.models.generate_content(**request)
        result = response.automatic_function_calling_history[-1].parts[0].function_response
        print("GuardedClient calls it:", result.response["result"].content[0].text)


with FakeGemini() as fake:
    asyncio.run(main(fake))
