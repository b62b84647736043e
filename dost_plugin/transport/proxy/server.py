"""The listening side of the proxy: whom it serves, and who decides where a request goes."""

import asyncio
import logging
import os
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import aiohttp
from aiohttp import web

from dost_plugin.core.errors import DostError
from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.proxy import bodies
from dost_plugin.transport.proxy.relay import LOOPBACK, Relay
from dost_plugin.transport.proxy.routing import Route, Router, behind, refusal
from dost_plugin.transport.proxy.workers import Workers

# aiohttp logs a malformed request with its header lines, and those hold credentials.
_SILENT = logging.Logger("dost.proxy", logging.CRITICAL + 1)


class Proxy:
    def __init__(self, hosts: Sequence[ProxyClient]) -> None:
        self._hosts = hosts
        self._workers = Workers()
        self._told: set[tuple[object, str]] = set()

    @asynccontextmanager
    async def listening(self, router: Route | Router, port: int = 0, grace: float = 1) -> AsyncIterator[str]:
        """Serves on loopback, and gives the local base URL. Port 0 picks a free one.

        At the end the port is freed at once, and replies that are on their way get `grace` seconds.
        """
        prefix = ""
        if isinstance(router, Route):
            router.dost.warm_up(wait=False)
            if router.upstream.lends_credentials:
                secret = secrets.token_hex(16)
                prefix, router = f"/{secret}", behind(secret, router)
        async with AsyncExitStack() as stack:
            client = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                # How long to wait for a reply is the host's choice.
                timeout=aiohttp.ClientTimeout(sock_connect=30),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
                auto_decompress=False,
                max_field_size=2**16,
            )
            await stack.enter_async_context(client)
            server = web.Server(
                partial(self._handle, client, router),
                request_factory=_new_request,
                handler_cancellation=True,  # a client that hangs up ends the upstream call
                auto_decompress=False,
                max_field_size=2**16,
                access_log=None,
                logger=_SILENT,
            )
            runner = web.ServerRunner(server, shutdown_timeout=grace)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            try:
                await web.TCPSite(runner, "127.0.0.1", port).start()
            except OSError as error:
                raise DostError(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.") from error
            yield f"http://127.0.0.1:{runner.addresses[0][1]}{prefix}"

    def close(self) -> None:
        """Waits until the last reply's usage is in the store. Each `Dost` is its owner's to close, after."""
        self._workers.finish()

    async def _handle(
        self, client: aiohttp.ClientSession, router: Route | Router, request: web.BaseRequest
    ) -> web.StreamResponse:
        if _from_web_page(request):
            return refusal(
                403, "DOST serves only programs that call it as 127.0.0.1 or localhost, and no web page."
            )
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return refusal(426, "DOST speaks HTTP only.")  # on this status Codex falls back at once
        try:
            route = router if isinstance(router, Route) else await router(request)
            if not isinstance(route, Route):
                return route
            return await Relay(
                self._hosts, request, route, client, self._workers, partial(self._tell, route)
            ).run()
        except (bodies.TooLarge, web.HTTPRequestEntityTooLarge):
            return refusal(
                413, f"The request is larger than DOST's limit of {bodies.MAX_BYTES // 2**20} MiB."
            )
        except DostError as error:
            return refusal(400, str(error))  # on which no host tries again

    def _tell(self, route: Route, message: str) -> None:
        if (told := (id(route.dost), message)) not in self._told:
            self._told.add(told)
            route.notify(message)


def _new_request(*parts: Any) -> web.BaseRequest:
    make = partial(web.BaseRequest, loop=asyncio.get_running_loop(), client_max_size=bodies.MAX_BYTES)
    return make(*parts)


def _from_web_page(request: web.BaseRequest) -> bool:
    """Browsers say where a request comes from, or else betray a rebound domain in its Host."""
    host = request.headers.get("Host", "").partition(":")[0].lower()
    return "Origin" in request.headers or "Sec-Fetch-Site" in request.headers or host not in LOOPBACK
