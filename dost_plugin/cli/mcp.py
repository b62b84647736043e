"""`dost mcp`, and the hidden command that OpenCode's plugin starts. Both serve on stdio."""

from typing import Any

import click


@click.command()
@click.option(
    "--session", metavar="ID", help="For a client that names its session in the X-Dost-Session header."
)
def mcp(session: str | None) -> None:
    """Give DOST's tools to a host behind the proxy, as an MCP server on stdio.

    Claude Code and Codex say which session each call belongs to. For any other client, use --session.
    """
    import asyncio

    from dost_plugin import Dost
    from dost_plugin.hosts import all_hosts
    from dost_plugin.transport.control import Control
    from dost_plugin.transport.mcp_server import serve

    control = Control(Dost())
    control.dost.warm_up(wait=False)

    def ask(verb: str, **arguments: Any) -> Any:
        return control.call(verb, arguments)

    asyncio.run(serve(ask, all_hosts(), session))


@click.command("opencode-child", hidden=True)
def opencode_child() -> None:
    """Serve OpenCode's plugin, when its entry in OpenCode's config names no Python."""
    from dost_plugin.transport.stdio import serve_child

    serve_child("opencode")


COMMANDS = [mcp, opencode_child]
