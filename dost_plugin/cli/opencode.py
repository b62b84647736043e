"""`dost install opencode` and `dost uninstall opencode`."""

from pathlib import Path

import click

from dost_plugin.cli._terminal import say

_host = click.argument("host", type=click.Choice(["opencode"], case_sensitive=False))
_everywhere = click.option(
    "--global", "everywhere", is_flag=True, help="For all projects, not just this one."
)


@click.command()
@_host
@_everywhere
def install(host: str, everywhere: bool) -> None:
    """Enable DOST in OpenCode's config. For other hosts, see `dost run`."""
    from dost_plugin.hosts.opencode.install import install

    file = install(None if everywhere else Path.cwd())
    say(f"DOST is enabled in {file}. Restart OpenCode to load it.")


@click.command()
@_host
@_everywhere
def uninstall(host: str, everywhere: bool) -> None:
    """Take DOST out of OpenCode's config."""
    from dost_plugin.hosts.opencode.install import installed, uninstall

    files = uninstall(None if everywhere else Path.cwd())
    for file in files:
        say(f"DOST is removed from {file}.")
    if files:
        say("A long session may be past the window without it: run /compact there before you restart.")
    else:
        say(f"DOST was not enabled {'globally' if everywhere else 'in this folder'}.")
    for entry in installed(Path.cwd()):
        say(f"It is still enabled in {entry.file}.")


@click.command("opencode-child", hidden=True)
def child() -> None:
    """Serve the OpenCode plugin on standard input and output."""
    from dost_plugin.hosts.opencode.child import serve

    serve()


COMMANDS = [install, uninstall, child]
