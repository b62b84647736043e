"""`Route`, which tells the proxy how to serve a request, and the helpers for code that chooses one."""

import hmac
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace

from aiohttp import web
from yarl import URL

from dost_plugin import Dost
from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.proxy import bodies
from dost_plugin.transport.proxy.network import own_environment
from dost_plugin.transport.proxy.upstream import Upstream


@dataclass(frozen=True)
class Route:
    dost: Dost
    """Its settings and its store serve the request."""
    upstream: Upstream
    path: URL | None = None
    """The path and query below the upstream, if the request's own start with a prefix of the router's."""
    host: ProxyClient | None = None
    """The host that sends the requests. By default, each request's headers show it."""
    env: Mapping[str, str] = field(default_factory=own_environment, repr=False)
    """The host's environment, which names its network proxy and its certificates."""
    window: int | None = None
    """A context window that the host's hook or its arguments named."""
    notify: Callable[[str], None] = logging.getLogger("dost").warning
    """Gets each message for the user, once."""
    on_turn: Callable[[str], None] = lambda session: None
    """Gets the session of each turn, before the request is forwarded."""


Router = Callable[[web.BaseRequest], Awaitable[Route | web.StreamResponse]]
"""Returns a request's route, or else answers the request itself, as with `refusal`."""


def behind(secret: str, route: Route) -> Router:
    """Return a router that serves only the requests whose path starts with `secret`."""

    async def router(request: web.BaseRequest) -> Route | web.StreamResponse:
        given, slash, rest = request.raw_path.removeprefix("/").partition("/")
        if not hmac.compare_digest(given.encode(errors="replace"), secret.encode()):
            return refusal(403, "This proxy serves only the program that DOST started.")
        return replace(route, path=URL(slash + rest, encoded=True))

    return router


def refusal(status: int, message: str) -> web.Response:
    """Return an error in a shape that OpenAI's, Anthropic's and AWS's clients all show to the user."""
    return web.json_response(
        {"type": "error", "error": {"type": "dost_error", "message": message}, "message": message},
        status=status,
    )


async def read_body(request: web.BaseRequest) -> bytes:
    """Return the body as it was sent. It can be read again, so a router may look inside with this."""
    if (request.content_length or 0) > bodies.MAX_BYTES:
        raise bodies.TooLarge
    if request.headers.get("Expect", "").lower() == "100-continue" and request.can_read_body:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # The reply itself has not begun.
    return await request.read()
