"""`dost mcp`."""

import click


@click.command()
@click.option(
    "--session", metavar="ID", help="For a client that names its session in the X-Dost-Session header."
)
def mcp(session: str | None) -> None:
    """Give a host behind the proxy DOST's tools, as an MCP server on stdio.

    Claude Code and Codex say which session each call belongs to.
    """
    import asyncio

    from dost_plugin import Dost
    from dost_plugin.hosts import all_hosts
    from dost_plugin.transport.mcp_server import serve
    from dost_plugin.transport.toolbench import Toolbench

    bench = Toolbench(Dost())
    bench.dost.warm_up(wait=False)
    asyncio.run(serve(lambda method, **values: getattr(bench, method)(**values), all_hosts(), session))


COMMANDS = [mcp]
