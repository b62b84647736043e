"""`dost daemon`."""

import click

from dost_plugin.cli._terminal import say


@click.command()
@click.argument("action", type=click.Choice(["status", "start", "stop"]), default="status")
def daemon(action: str) -> None:
    """See, start or stop the background process that serves Claude Code and Codex.

    A host starts it when it needs it. At a stop, replies that are on their way still arrive.
    """
    from dost_plugin.transport.daemon import client, state

    if action == "stop" and client.stop():
        say("DOST's background process has stopped. A host's next prompt starts it again.")
        return
    if action == "start":
        client.ensure()
    if said := client.hello():
        say(f"DOST's background process {said['pid']} listens on 127.0.0.1:{state.read('address')['port']}.")
    else:
        say("DOST's background process is not running.")


COMMANDS = [daemon]
