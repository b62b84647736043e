"""`dost serve`."""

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

    It speaks Chat Completions, Anthropic Messages and Responses, and passes other routes through.
    """
    import asyncio
    import signal

    from dost_plugin import Dost
    from dost_plugin.hosts import all_hosts
    from dost_plugin.transport.proxy import Proxy, Route, Upstream

    notify = partial(say, err=True)

    async def listen(provider: Upstream) -> None:
        with closing(Dost(notify=notify)) as dost, closing(Proxy(all_hosts())) as proxy:
            async with proxy.listening(Route(dost, provider, notify=notify), port) as url:
                say(f"DOST is listening on {url} and forwarding to {provider.url.with_query(None)}")
                await asyncio.Event().wait()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service manager gets the same clean stop
    with suppress(KeyboardInterrupt):
        asyncio.run(listen(Upstream(upstream)))


COMMANDS = [serve]
