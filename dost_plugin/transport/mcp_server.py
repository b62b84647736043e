"""Serves DOST's tools over MCP, for hosts whose requests pass through the proxy."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.sessions import session_of_tool_call

# The tools change nothing of the user's, and `codex exec` cancels a call to any tool that does not say so.
_READ_ONLY = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
_NO_SESSION = "DOST cannot tell which conversation this is. Ask the user to set `dost mcp --session ID`."


async def serve(ask: Callable[..., Any], hosts: Sequence[ProxyClient], session: str | None) -> None:
    """Answer on standard input and output until the host closes them.

    `ask(verb, **arguments)` runs a control verb. `session` is for hosts that do not name one in each call.
    """

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        tools = await asyncio.to_thread(ask, "tools")
        return types.ListToolsResult(tools=[types.Tool(**tool, annotations=_READ_ONLY) for tool in tools])

    def session_of_call(call_id: str) -> str | None:
        found: str | None = ask("session_of_call", call_id=call_id)
        return found

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        caller = session or session_of_tool_call(hosts, params.meta or {}, session_of_call)
        if not caller:
            return types.CallToolResult(content=[types.TextContent(text=_NO_SESSION)], is_error=True)
        arguments = params.arguments or {}
        text = await asyncio.to_thread(
            ask, "call_tool", session=caller, name=params.name, arguments=arguments
        )
        # MCP's encoder refuses half an emoji, which a recalled result can hold.
        text = text.encode(errors="backslashreplace").decode()
        return types.CallToolResult(content=[types.TextContent(text=text)])

    server = Server("dost", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())
