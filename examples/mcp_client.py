"""Tools from an MCP server, behind the guard. Needs the `mcp` extra.

Give the command of a stdio server, or none to use `mcp_server.py`. FakeGemini calls every tool that
it is offered, so with a server of your own, only the tool named by --call is.
"""

import argparse
import asyncio
import sys
from pathlib import Path

import mcp

from safetools.testing import FakeGemini


async def main(command: list[str], tool: str) -> None:
    server = mcp.StdioServerParameters(command=command[0], args=command[1:])
    with FakeGemini() as gemini:
        client = gemini.guarded(auto_rename=True)
        async with (
            client.aio as aio,
            mcp.stdio_client(server) as streams,
            mcp.ClientSession(*streams) as session,
        ):
            await session.initialize()
            await client.toolbox.add_mcp(session)
            offered = client.toolbox.select(tool)
            chat = aio.chats.create(model="m", config={"tools": offered})
            response = await chat.send_message("Link two things.")
            print("The model was sent:", gemini.property_names())
            results = await client.toolbox.arespond(response.function_calls, only=offered)
            print("The server answered:", results[0].function_response.response)
            print((await chat.send_message(results)).text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--call", default="create_relations")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    own = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
    asyncio.run(main(options.command or own, options.call))
