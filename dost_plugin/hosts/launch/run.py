"""Starts the proxy, then the host, and says at the end what was saved."""

import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from aiohttp import web

from dost_plugin import Dost
from dost_plugin.core.errors import DostError
from dost_plugin.hosts import all_hosts, host_named
from dost_plugin.hosts.launch.loopback import direct_to_loopback
from dost_plugin.hosts.launch.process import run_process
from dost_plugin.reports.savings import describe_run
from dost_plugin.transport.proxy import Proxy, Route, Upstream
from dost_plugin.transport.proxy.routing import behind
from dost_plugin.transport.warming import Warming


async def run(host: str, args: Sequence[str], say: Callable[[str], None]) -> int:
    """Returns the host's exit code. Nothing is said until the host has left the screen."""
    program = shutil.which(host)
    if program is None:
        raise DostError(f"There is no `{host}` on PATH. Install it first.")
    notices: list[str] = []
    dost = Dost(notify=notices.append)
    proxy = Proxy(all_hosts())
    sessions: set[str] = set()
    started = time.time()
    async with AsyncExitStack() as stack:
        stack.callback(dost.close)
        stack.callback(proxy.close)

        async def listen(upstream: Upstream) -> str:
            secret = secrets.token_hex(16)
            guarded = behind(
                secret,
                Route(dost, upstream, host=host_named(host), notify=notices.append, on_turn=sessions.add),
            )

            async def router(request: web.BaseRequest) -> Route | web.StreamResponse:
                if isinstance(route := await guarded(request), Route):
                    return replace(route, window=wired.window)
                return route

            return f"{await stack.enter_async_context(proxy.listening(router))}/{secret}"

        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="dost-"))
        wired = await host_named(host).wire(args, listen, Path(scratch))
        errand = wired.errand or bool({"--version", "--help", "-h"} & set(args))
        if not errand:
            Warming(dost).wait()
        # DOST_RUN tells an installed DOST that the requests are looked after.
        env = os.environ | wired.env | direct_to_loopback() | {"DOST_RUN": host}
        try:
            code = await run_process([program, *wired.args], env)
        except OSError as error:
            raise DostError(f"Cannot start {program}: {error.strerror}.") from error
    if sessions or not errand:
        savings = describe_run(dost, sessions, started)
        for line in [*(notices if sessions or not dost.settings() else []), savings]:
            say(line)
    return code
