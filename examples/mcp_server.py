"""A small MCP server over stdio, with a nested `from`. It runs on `mcp` 1.x and 2.x."""

import pydantic

try:
    from mcp.server import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("graph", log_level="CRITICAL")


class Relation(pydantic.BaseModel):
    source: str = pydantic.Field("nowhere", alias="from")


@server.tool()
def create_relations(relations: list[Relation]) -> dict[str, str]:
    """Store relations."""
    return {"from": relations[0].source}


@server.tool()
def erase() -> str:
    """Erase the graph."""
    raise PermissionError("the graph cannot be erased")


if __name__ == "__main__":
    server.run()
