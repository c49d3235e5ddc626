"""Registered tools, their handlers, and MCP."""
