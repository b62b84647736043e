"""`dost serve` and `dost daemon`, the two ways to keep the proxy running."""

from contextlib import closing, suppress
from functools import partial

import click

from dost_plugin.cli._terminal import say


@click.command()
@click.option(
    "--upstream",
    required=True,
    metavar="URL",
    help="The provider's base URL, such as https://api.anthropic.com.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8787, show_default=True, help="0 picks a free one."
)
def serve(upstream: str, port: int) -> None:
    """Prune requests on their way to a provider, as a proxy on loopback.

    Requests in a format that DOST does not know pass through. Only your own user is served.
    """
    import asyncio
    import signal

    from dost_plugin import Dost
    from dost_plugin.hosts import all_hosts, upstream_at
    from dost_plugin.transport.proxy import Proxy, Route, Upstream

    notify = partial(say, err=True)

    async def listen(provider: Upstream) -> None:
        with closing(Dost(notify=notify)) as dost, closing(Proxy(all_hosts())) as proxy:
            async with proxy.listening(Route(dost, provider, notify=notify), port) as url:
                say(f"DOST is listening on {url} and forwarding to {provider.url.with_query(None)}")
                await asyncio.Event().wait()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM stops it as cleanly as Ctrl-C.
    with suppress(KeyboardInterrupt):
        asyncio.run(listen(upstream_at(upstream)))


@click.command()
@click.argument("action", type=click.Choice(["status", "start", "stop"]), default="status")
def daemon(action: str) -> None:
    """See, start or stop the background process that serves the installed hosts.

    A host starts it when it needs it. At a stop, replies that are on their way still arrive.
    """
    from dost_plugin.transport.daemon import client, state

    if action == "stop" and client.stop():
        restart = " A host's next prompt starts it again." if state.destinations() else ""
        say(f"DOST's background process has stopped.{restart}")
        return
    if action == "start":
        client.ensure()
    if greeting := client.hello():
        port = state.read("address")["port"]
        say(f"DOST's background process {greeting['pid']} listens on 127.0.0.1:{port}.")
    else:
        say("DOST's background process is not running.")


COMMANDS = [serve, daemon]
