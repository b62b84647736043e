"""DOST's tools for a host behind the proxy: what they are, whose a call is, and its answer."""

from typing import Any

from dost_plugin import Dost
from dost_plugin.transport.calls import session_of_call


class Toolbench:
    """All that goes in and out is JSON, so the background process can serve it to an MCP server."""

    def __init__(self, dost: Dost) -> None:
        self.dost = dost

    def tools(self) -> list[dict[str, Any]]:
        return [
            {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}
            for tool in self.dost.tools()
        ]

    def session_of_call(self, call_id: str) -> str | None:
        return session_of_call(self.dost, call_id)

    def call_tool(self, session: str, name: str, arguments: dict[str, Any]) -> str:
        return self.dost.call_tool(name, arguments, session)
