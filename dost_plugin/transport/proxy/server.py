"""The listening side of the proxy. It decides who may be served, and finds each request's route."""

import asyncio
import logging
import os
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp import web

from dost_plugin.core.errors import DostError
from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.proxy import bodies
from dost_plugin.transport.proxy.llama_cpp import LlamaCppWindows
from dost_plugin.transport.proxy.network import new_client
from dost_plugin.transport.proxy.peers import is_own_user
from dost_plugin.transport.proxy.relay import Relay
from dost_plugin.transport.proxy.routing import Route, Router, behind, refusal
from dost_plugin.transport.proxy.workers import Workers

# aiohttp logs a malformed request with its header lines, and those hold credentials.
_SILENT = logging.Logger("dost.proxy", logging.CRITICAL + 1)


class Proxy:
    def __init__(self, hosts: Sequence[ProxyClient], self_checking_paths: tuple[str, ...] = ()) -> None:
        """
        hosts: those whose requests it should recognise.
        self_checking_paths: prefixes under which the router itself checks who is calling. For any other
            path the proxy looks up the connection's owner, which takes a few milliseconds.
        """
        self._hosts = hosts
        self._self_checking_paths = self_checking_paths
        self._llama_cpp = LlamaCppWindows()
        self._workers = Workers()
        self._notices_given: set[tuple[int, str]] = set()
        self._is_own_connection: WeakKeyDictionary[object, bool] = WeakKeyDictionary()

    @asynccontextmanager
    async def listening(self, router: Route | Router, port: int = 0, grace: float = 1) -> AsyncIterator[str]:
        """Serve on loopback, and give the local base URL. Port 0 picks a free one.

        At the end the port is freed at once, and replies that are on their way get `grace` seconds.
        """
        prefix = ""
        if isinstance(router, Route):
            router.dost.warm_up(wait=False)
            if router.upstream.lends_credentials:
                secret = secrets.token_hex(16)
                prefix = f"/{secret}"
                router = behind(secret, router)
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(new_client())
            server = web.Server(
                partial(self._handle, client, router),
                request_factory=_new_request,
                handler_cancellation=True,  # A client that hangs up ends the call to the provider.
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
        """Wait until the last reply's usage is stored. Close each route's `Dost` only after this."""
        self._workers.finish()

    async def _handle(
        self, client: aiohttp.ClientSession, router: Route | Router, request: web.BaseRequest
    ) -> web.StreamResponse:
        if _is_from_web_page(request):
            message = "DOST serves only programs that call it as 127.0.0.1 or localhost, and no web page."
            return refusal(403, message)
        if not await self._is_allowed(request):
            return refusal(403, "This DOST serves only the user who started it.")
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return refusal(426, "DOST speaks HTTP only.")  # On this status Codex falls back at once.
        try:
            route = router if isinstance(router, Route) else await router(request)
            if not isinstance(route, Route):
                return route
            notify = partial(self._notify_once, route)
            return await Relay(
                request, route, self._hosts, client, self._workers, self._llama_cpp, notify
            ).run()
        except (bodies.TooLarge, web.HTTPRequestEntityTooLarge):
            limit = bodies.MAX_BYTES // 2**20
            return refusal(413, f"The request is larger than DOST's limit of {limit} MiB.")
        except DostError as error:
            return refusal(400, str(error))  # No host tries again on this status.

    async def _is_allowed(self, request: web.BaseRequest) -> bool:
        if request.rel_url.raw_path.startswith(self._self_checking_paths):
            return True
        connection = request.transport
        if connection is None:
            return False
        if connection not in self._is_own_connection:
            client = connection.get_extra_info("peername")
            server = connection.get_extra_info("sockname")
            self._is_own_connection[connection] = await asyncio.to_thread(is_own_user, client, server)
        return self._is_own_connection[connection]

    def _notify_once(self, route: Route, message: str) -> None:
        notice = (id(route.dost), message)
        if notice not in self._notices_given:
            self._notices_given.add(notice)
            route.notify(message)


def _new_request(*parts: Any) -> web.BaseRequest:
    make = partial(web.BaseRequest, loop=asyncio.get_running_loop(), client_max_size=bodies.MAX_BYTES)
    return make(*parts)


def _is_from_web_page(request: web.BaseRequest) -> bool:
    """A browser says where a request comes from. If a page has rebound its domain, `Host` shows that."""
    if "Origin" in request.headers or "Sec-Fetch-Site" in request.headers:
        return True
    return request.headers.get("Host", "").partition(":")[0].lower() not in ("127.0.0.1", "localhost")
