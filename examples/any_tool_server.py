"""An MCP server whose one tool has `from`, `$schema` and a `oneOf`."""

try:
    from mcp.server import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

SCHEMA = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "mail": {
            "type": "object",
            "properties": {
                "from": {"type": "string"},
                "to": {
                    "oneOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]
                },
            },
            "additionalProperties": False,
        }
    },
}


class Server(MCPServer):
    async def list_tools(self):
        (tool,) = await super().list_tools()
        return [type(tool)(name=tool.name, description=tool.description, inputSchema=SCHEMA)]


server = Server("mail", log_level="CRITICAL")


@server.tool()
def send(mail: dict) -> str:
    """Send an e-mail."""
    return f"Sent from {mail['from']} to {mail['to']}."


server.run()
