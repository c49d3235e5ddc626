"""An MCP server over stdio, for `mcp` 1.x or 2.x."""

import pydantic

try:
    from mcp.server import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("graph", log_level="CRITICAL")


class Relation(pydantic.BaseModel):
    source: str = pydantic.Field("missing", alias="from")


@server.tool()
def link(relations: list[Relation]) -> dict[str, str]:
    """Store relations."""
    return {"received": relations[0].source}


@server.tool()
def fail() -> str:
    """Fail."""
    raise RuntimeError


server.run()
