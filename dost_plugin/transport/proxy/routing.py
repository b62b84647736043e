"""What the proxy must know of each request, and how its owner says so."""

import hmac
import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace

from aiohttp import web
from yarl import URL

from dost_plugin import Dost
from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.proxy import bodies
from dost_plugin.transport.proxy.upstream import Upstream


@dataclass(frozen=True)
class Route:
    """Whose settings and store serve a request, and where it goes next."""

    dost: Dost
    upstream: Upstream
    path: URL | None = None
    """The path and query below the upstream, where the request's own start with a prefix of the router's."""
    host: ProxyClient | None = None
    """The host that sends the requests. By default, each request's headers show it."""
    env: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    """The host's environment variables."""
    window: int | None = None
    """A context window that the host's hook or its arguments named."""
    notify: Callable[[str], None] = logging.getLogger("dost").warning
    on_turn: Callable[[str], None] = lambda session: None
    """Hears of each turn's session, before the request goes on."""


Router = Callable[[web.BaseRequest], Awaitable[Route | web.StreamResponse]]
"""Gives a request its route, or answers it: with `refusal`, or as a route of the router's own."""


def behind(secret: str, route: Route) -> Router:
    """Serves only requests whose path starts with `secret`, since other users can reach a loopback port."""

    async def router(request: web.BaseRequest) -> Route | web.StreamResponse:
        given, slash, rest = request.raw_path.removeprefix("/").partition("/")
        if not hmac.compare_digest(given.encode(errors="replace"), secret.encode()):
            return refusal(403, "This proxy serves only the program that DOST started.")
        return replace(route, path=URL(slash + rest, encoded=True))

    return router


def refusal(status: int, message: str) -> web.Response:
    """In a shape that OpenAI's, Anthropic's and AWS's clients all show to the user."""
    return web.json_response(
        {"type": "error", "error": {"type": "dost_error", "message": message}, "message": message},
        status=status,
    )


async def read_body(request: web.BaseRequest) -> bytes:
    """The body as it was sent. A router that must look inside uses this, so that it can still go on."""
    if (request.content_length or 0) > bodies.MAX_BYTES:
        raise bodies.TooLarge
    if request.headers.get("Expect", "").lower() == "100-continue" and request.can_read_body:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # the reply itself has not begun
    return await request.read()
