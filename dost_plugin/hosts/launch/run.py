"""Starts the proxy, then the host, and says at the end what was saved."""

import asyncio
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from aiohttp import web

from dost_plugin import Dost
from dost_plugin.core.errors import DostError
from dost_plugin.hosts import all_hosts, host_named
from dost_plugin.hosts.launch.wiring import direct_to_loopback
from dost_plugin.reports.savings import describe_run
from dost_plugin.transport.proxy import Proxy, Route, Upstream
from dost_plugin.transport.proxy.routing import behind
from dost_plugin.transport.warming import Warming

_KEYBOARD_SIGNALS = ("SIGINT", "SIGQUIT", "SIGBREAK")
_FORWARDED_SIGNALS = (*_KEYBOARD_SIGNALS, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


async def run(name: str, args: Sequence[str], say: Callable[[str], None]) -> int:
    """Run a host behind DOST, and return its exit code. Notices wait until the host has left the screen."""
    program = shutil.which(name)
    if program is None:
        raise DostError(f"There is no `{name}` on PATH. Install it first.")
    host = host_named(name)
    notices: list[str] = []
    sessions: set[str] = set()
    dost = Dost(notify=notices.append)
    proxy = Proxy(all_hosts())
    started = time.time()
    async with AsyncExitStack() as stack:
        stack.callback(dost.close)
        stack.callback(proxy.close)

        async def listen(upstream: Upstream) -> str:
            secret = secrets.token_hex(16)
            route = Route(dost, upstream, host=host, notify=notices.append, on_turn=sessions.add)
            check_secret = behind(secret, route)

            async def router(request: web.BaseRequest) -> Route | web.StreamResponse:
                found = await check_secret(request)
                if isinstance(found, Route):  # `wired` is complete before the host starts
                    return replace(found, window=wired.window, env={**wired.host_env, "PWD": str(Path.cwd())})
                return found

            return f"{await stack.enter_async_context(proxy.listening(router))}/{secret}"

        try:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="dost-"))
            wired = await host.wire(args, listen, Path(scratch))
        except OSError as error:
            say(f"DOST cannot write its temporary files ({error.strerror}), so {name} starts without it.")
            return await run_process([program, *args], os.environ)
        if wired.refusal:
            say(f"{wired.refusal} Starting {name} without DOST.")
            return await run_process([program, *args], os.environ)

        expects_conversation = wired.is_conversation and not {"--version", "--help", "-h"} & set(args)
        if expects_conversation:
            Warming(dost).wait()
        # DOST_RUN tells an installed DOST to leave this host's requests to this process.
        env = os.environ | direct_to_loopback() | wired.env | {"DOST_RUN": name}
        code = await run_process([program, *wired.args], env)

    if sessions or expects_conversation:
        summary = describe_run(dost, sessions, started)
        if sessions or not dost.settings():
            for notice in notices:
                say(notice)
        say(summary)
    return code


async def run_process(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Run a host on this terminal, and pass signals on to it.

    Return its exit code or, as a shell does, 128 plus the number of the signal that ended it.
    """
    try:
        child = subprocess.Popen(command, env=env)
    except OSError as error:
        raise DostError(f"Cannot start {command[0]}: {error.strerror}.") from error

    def forward(number: int, frame: object) -> None:
        # A terminal signals the host itself, and a second Ctrl-C would tell most hosts to quit.
        if signal.Signals(number).name not in _KEYBOARD_SIGNALS or not _is_in_foreground():
            child.send_signal(number)

    with child, ExitStack() as handlers:
        for number in signal.Signals:
            if number.name in _FORWARDED_SIGNALS:
                previous = signal.signal(number, forward)
                handlers.callback(signal.signal, number, previous)
        code = await asyncio.to_thread(child.wait)
    return code if code >= 0 else 128 - code


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), Path(os.ctermid()).open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
