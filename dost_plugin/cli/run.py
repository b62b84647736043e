"""`dost run`."""

import sys
from functools import partial

import click

from dost_plugin.cli._terminal import say
from dost_plugin.hosts import Host, hosts_with


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("host", type=click.Choice(list(hosts_with(Host.wire))))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(host: str, args: tuple[str, ...]) -> None:
    """Start Claude Code, Codex, Gemini CLI or aider with DOST in front of its provider.

    ARGS go to the host as they are. Its files, its login and its base URL stay the same.
    """
    import asyncio

    from dost_plugin.hosts.launch.run import run as launch

    sys.exit(asyncio.run(launch(host, args, partial(say, err=True))))


COMMANDS = [run]
