"""DOST's tools as an MCP server, for hosts whose requests pass through the proxy."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.sessions import caller

# They change nothing of the user's, and `codex exec` cancels a call to any tool that does not say so.
_HARMLESS = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
_NO_SESSION = "DOST cannot tell which conversation this is. Ask the user to set `dost mcp --session ID`."


async def serve(ask: Callable[..., Any], hosts: Sequence[ProxyClient], session: str | None) -> None:
    """Answers on stdio until the host closes it.

    `ask` calls a method of a `Toolbench` by name. `session` is for hosts that name none themselves.
    """

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        tools = await asyncio.to_thread(ask, "tools")
        return types.ListToolsResult(tools=[types.Tool(**tool, annotations=_HARMLESS) for tool in tools])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        asking = session or caller(
            hosts, params.meta or {}, lambda call: ask("session_of_call", call_id=call)
        )
        if not asking:
            return types.CallToolResult(content=[types.TextContent(text=_NO_SESSION)], is_error=True)
        text = await asyncio.to_thread(
            ask, "call_tool", session=asking, name=params.name, arguments=params.arguments or {}
        )
        # MCP's encoder refuses half an emoji, which a recalled result can hold.
        return types.CallToolResult(
            content=[types.TextContent(text=text.encode(errors="backslashreplace").decode())]
        )

    server = Server("dost", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())
