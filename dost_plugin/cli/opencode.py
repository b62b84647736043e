"""The command that OpenCode's plugin runs when its entry names no Python."""

import click


@click.command("opencode-child", hidden=True)
def child() -> None:
    """Serve the OpenCode plugin on standard input and output."""
    from dost_plugin.transport.child import Child, serve

    serve(Child)


COMMANDS = [child]
