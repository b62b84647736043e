"""One request's way to the provider, and its reply's way back."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from dost_plugin.core.errors import DostError
from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.proxy import bodies, framing
from dost_plugin.transport.proxy.endpoints import Endpoint, endpoint_at
from dost_plugin.transport.proxy.exchange import Exchange
from dost_plugin.transport.proxy.replies import Reply
from dost_plugin.transport.proxy.routing import Route, read_body, refusal
from dost_plugin.transport.proxy.workers import Workers

LOOPBACK = ("127.0.0.1", "localhost")
_METRICS = "/dost/metrics"  # a local model server may have a /metrics of its own
_PRUNED = "x-dost-pruned"
_HOP_BY_HOP = (
    "connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    f"transfer-encoding upgrade host expect x-dost-session {_PRUNED}"
)


class Relay:
    def __init__(
        self,
        hosts: Sequence[ProxyClient],
        request: web.BaseRequest,
        route: Route,
        client: aiohttp.ClientSession,
        workers: Workers,
        tell: Callable[[str], None],
    ) -> None:
        self._request, self._route = request, route
        self._client, self._workers, self._tell = client, workers, tell
        self._wanted = request.rel_url if route.path is None else route.path
        self._url = route.upstream.locate(self._wanted, request.headers)
        self._hosts = hosts
        self._response = web.StreamResponse()

    async def run(self) -> web.StreamResponse:
        request = self._request
        try:
            if request.method == "GET" and self._wanted.path == _METRICS:
                return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})
            endpoint = endpoint_at(self._wanted.path)
            if endpoint and request.method == "POST" and _PRUNED not in request.headers:
                await self._prune(endpoint)
            else:
                await self._pass_through()
        except (aiohttp.ClientError, TimeoutError, DostError) as error:
            if not self._response.prepared:
                if isinstance(error, DostError):
                    raise
                return refusal(502, f"DOST got no reply from {self._url.origin()}: {_cause(error)}")
            if request.transport:
                request.transport.close()  # ending the reply properly would pass half of it off as whole
        return self._response

    async def _pass_through(self) -> None:
        request = self._request
        data: bytes | aiohttp.StreamReader | None = request.content
        if not request.can_read_body or self._route.upstream.must_sign(request.headers):
            data = (
                await read_body(request) or None
            )  # there is none, the router has read it, or it is needed whole
        async with self._send(_end_to_end(request.headers), data) as answer:
            await self._begin(answer)
            async for chunk in answer.content.iter_any():
                await self._response.write(chunk)

    async def _prune(self, endpoint: Endpoint) -> None:
        headers, sent = self._request.headers, await read_body(self._request)
        exchange = Exchange(self._hosts, self._route, endpoint, headers, sent)
        view = await self._view(exchange)
        if exchange.session:
            self._route.on_turn(exchange.session)

        async with self._send(_for_model(headers, view is sent), view) as answer:
            too_long = await self._pass_back(answer, exchange)
        if not too_long:
            return
        if (tighter := await self._view(exchange, overflowed=True)) not in (view, sent):
            async with self._send(_for_model(headers, False), tighter) as second:
                if second.ok or not self._response.prepared:  # an error body cannot go on from an open stream
                    answer, too_long = second, await self._pass_back(second, exchange)
        if too_long:
            await self._begin(answer)
            await self._response.write(too_long)

    async def _view(self, exchange: Exchange, *, overflowed: bool = False) -> bytes:
        try:
            return await self._workers.run(partial(exchange.view, overflowed=overflowed))
        except bodies.TooLarge:
            raise
        except bodies.Unreadable as error:
            self._tell(f"A request went out unpruned, because {error}.")
        except Exception as error:  # DOST never stops the agent
            self._tell(f"A request went out unpruned, after a {type(error).__name__} in DOST.")
        with suppress(Exception):  # the user has been told
            return await self._workers.run(exchange.unpruned)
        return exchange.sent

    @asynccontextmanager
    async def _send(
        self, headers: CIMultiDict[str], data: bytes | aiohttp.StreamReader | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if self._url.host in LOOPBACK:  # it may be `dost serve`, which must not take a view for a history
            headers[_PRUNED] = "1"
        upstream, method = self._route.upstream, self._request.method
        if upstream.must_sign(headers):
            await asyncio.to_thread(
                upstream.sign, method, self._url, headers, data if isinstance(data, bytes) else b""
            )
        async with self._client.request(
            method,
            self._url,
            headers=headers,
            data=data,
            allow_redirects=False,
            proxy=upstream.network_proxy,
        ) as answer:
            yield answer

    async def _pass_back(self, answer: aiohttp.ClientResponse, exchange: Exchange) -> bytes:
        """Passes a model's reply on, except for a refusal for length, which it returns."""
        start = b"" if "Content-Type" in answer.headers else await answer.content.readany()
        framed = framing.seen_in(start) if start else framing.named(answer.content_type)
        reply = Reply(framed, answer.headers.get("Content-Encoding", ""))
        if framed.streamed and answer.ok:
            await self._begin(answer, framed)
        try:
            chunk = None
            while chunk != b"":
                chunk, start = start or await answer.content.readany(), b""
                ready = reply.feed(chunk)
                while reply.mcp_calls:  # first, because the host runs a call as soon as it sees it
                    await self._workers.run(partial(exchange.claim, *reply.mcp_calls.pop()))
                if ready or not (chunk or reply.refusal):
                    await self._begin(answer)
                    await self._response.write(ready)
        finally:  # Codex hangs up as soon as it has the last event
            if reply.usage:
                self._workers.later(partial(exchange.report, reply.usage, answer.headers))
        return reply.refusal

    async def _begin(self, answer: aiohttp.ClientResponse, stream: framing.Framing | None = None) -> None:
        response = self._response
        if not response.prepared:
            response.set_status(answer.status, answer.reason)
            response.headers.extend(_end_to_end(answer.headers))
            if stream:
                response.headers.setdefault(
                    "Content-Type", stream.content_type
                )  # aiohttp would put a wrong one
                response.headers.popall("Content-Length", None)  # a second try may go on from it
            await response.prepare(self._request)


def _end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    dropped = f"{_HOP_BY_HOP} {headers.get('Connection', '').lower()}".replace(",", " ").split()
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def _for_model(headers: Mapping[str, str], unchanged: bool) -> CIMultiDict[str]:
    forwarded = _end_to_end(headers)
    forwarded["Accept-Encoding"] = "identity"  # so that the reply can be read as it passes
    if not unchanged:
        forwarded.popall("Content-Length", None)
        forwarded.popall("Content-Encoding", None)
    return forwarded


def _cause(error: Exception) -> str:
    """Not the error's own text, which can hold the URL's query and so a key."""
    return getattr(error, "strerror", None) or type(error).__name__
