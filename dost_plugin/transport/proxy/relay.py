"""Carries one request to the provider, and its reply back. `ModelRequest` makes the view in between."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from yarl import URL

from dost_plugin.core.errors import DostError, printable
from dost_plugin.providers.models import listed_name
from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.proxy import bodies
from dost_plugin.transport.proxy.endpoints import Endpoint, endpoint_at, is_model_request
from dost_plugin.transport.proxy.llama_cpp import LlamaCppWindows
from dost_plugin.transport.proxy.model_request import ModelRequest, without_secrets
from dost_plugin.transport.proxy.network import Network, is_loopback
from dost_plugin.transport.proxy.replies import (
    Framing,
    JsonArray,
    Reply,
    ServerSentEvents,
    framing_named,
    framing_seen_in,
)
from dost_plugin.transport.proxy.routing import Route, read_body, refusal
from dost_plugin.transport.proxy.workers import Workers
from dost_plugin.transport.sessions import SESSION_HEADER, recognise

_METRICS_PATH = "/dost/metrics"  # A local model server may have a /metrics of its own.
_PRUNED_HEADER = "x-dost-pruned"
"""Tells a second DOST on this machine that the request is already a view."""
_NOT_FORWARDED = {
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    SESSION_HEADER,
    _PRUNED_HEADER,
}
_MOST_BYTES_INSPECTED = 16 * 2**20
"""A larger body for an unknown path may be an upload, so it is forwarded as a stream and not looked at."""


class Relay:
    def __init__(
        self,
        request: web.BaseRequest,
        route: Route,
        hosts: Sequence[ProxyClient],
        client: aiohttp.ClientSession,
        workers: Workers,
        llama_cpp: LlamaCppWindows,
        notify: Callable[[str], None],
    ) -> None:
        self._request = request
        self._route = route
        self._hosts = hosts
        self._client = client
        self._workers = workers
        self._llama_cpp = llama_cpp
        self._loop = asyncio.get_running_loop()
        self._notify = notify
        self._wanted = request.rel_url if route.path is None else route.path
        self._url = route.upstream.locate(self._wanted, request.headers)
        self._response = web.StreamResponse()
        if route.host:
            self._network = Network(route.host.network(route.env), route.env)
        else:
            self._network = Network.of_any_host(hosts, route.env)

    async def run(self) -> web.StreamResponse:
        request = self._request
        try:
            if request.method == "GET" and self._wanted.path == _METRICS_PATH:
                return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})
            if request.method != "POST" or _PRUNED_HEADER in request.headers:
                await self._pass_through()
            elif endpoint := endpoint_at(self._wanted.path):
                await self._prune(endpoint)
            else:
                await self._pass_on_unknown_path()
        except (aiohttp.ClientError, TimeoutError, DostError) as error:
            if self._response.prepared:
                # Ending the reply properly would pass half of it off as whole.
                if request.transport:
                    request.transport.close()
            elif isinstance(error, DostError):
                raise
            else:
                cause = self._network.explain(self._url, error)
                return refusal(502, f"DOST got no reply from {self._url.origin()}: {cause}")
        return self._response

    async def _prune(self, endpoint: Endpoint) -> None:
        """Send the view, and again for as long as the model calls only tools that the proxy answers."""
        original = await read_body(self._request)
        model_request = ModelRequest(
            self._route, self._hosts, endpoint, self._request.headers, original, self._ask_window
        )
        await self._send_view(model_request)
        while model_request.tool_loop is not None and await self._workers.run(model_request.answer_own_tools):
            await self._send_view(model_request)

    async def _send_view(self, model_request: ModelRequest) -> None:
        """Send the view. If the provider refuses it as too long, send a tighter one, once."""
        headers = self._request.headers
        original = model_request.original
        view = await self._view(model_request)
        if model_request.is_unknown_format:
            self._report_unknown_format()
        if model_request.session:
            self._route.on_turn(model_request.session)

        async with self._send(_headers_for_view(headers, changed=view is not original), view) as answer:
            reply = await self._pass_back(answer, model_request)
        if not reply.refusal:
            return
        tighter = await self._view(model_request, overflowed=reply.refusal_text)
        if tighter not in (view, original):
            async with self._send(_headers_for_view(headers, changed=True), tighter) as second_answer:
                # An error's body cannot continue a stream that has begun, so then the first refusal does.
                if second_answer.ok or not self._response.prepared:
                    answer = second_answer
                    reply = await self._pass_back(answer, model_request)
        if reply.refusal:
            await self._begin_response(answer)
            await self._response.write(reply.refusal)

    async def _view(self, model_request: ModelRequest, *, overflowed: str = "") -> bytes:
        """Return the bytes to forward. Whatever goes wrong in DOST, the request still goes out."""
        try:
            return await self._workers.run(partial(model_request.view, overflowed=overflowed))
        except bodies.TooLarge:
            raise
        except bodies.Unreadable as error:
            self._notify(f"A request went out unpruned, because {error}.")
        except Exception as error:
            self._notify(f"A request went out unpruned, after a {type(error).__name__} in DOST.")
        with suppress(Exception):  # The user has been told.
            return await self._workers.run(model_request.unpruned)
        return model_request.original

    async def _pass_back(self, answer: aiohttp.ClientResponse, model_request: ModelRequest) -> Reply:
        """Pass a model's reply on to the host, unless it is a refusal for length."""
        first_chunk = b"" if "Content-Type" in answer.headers else await answer.content.readany()
        framing = framing_seen_in(first_chunk) if first_chunk else framing_named(answer.content_type)
        if answer.ok and not framing.streamed and model_request.is_gemini_stream:
            framing = JsonArray()
        reply = Reply(framing, answer.headers.get("Content-Encoding", ""))
        if framing.streamed and answer.ok:
            await self._begin_response(answer, framing)
        try:
            chunk = first_chunk or await answer.content.readany()
            while True:
                ready = reply.feed(chunk)
                if model_request.tool_loop and isinstance(framing, ServerSentEvents):
                    ready = model_request.tool_loop.filter(ready)
                while reply.mcp_calls:  # This comes first, since the host runs a call as soon as it sees it.
                    await self._workers.run(partial(model_request.claim_call, *reply.mcp_calls.pop()))
                has_ended = not chunk
                if ready or (has_ended and not reply.refusal):
                    await self._begin_response(answer)
                    await self._response.write(ready)
                if has_ended:
                    return reply
                chunk = await answer.content.readany()
        finally:  # Codex hangs up as soon as it has the last event, which cancels this task.
            if reply.usage and model_request.tool_loop:  # It must be recorded before the next round starts.
                await self._workers.run(partial(model_request.report_usage, reply.usage, answer.headers))
            elif reply.usage:
                self._workers.later(partial(model_request.report_usage, reply.usage, answer.headers))

    async def _pass_through(self, masked: bytes | None = None) -> None:
        """Forward the request as it came, or with the body `masked` in place of its own."""
        request = self._request
        headers = _forwarded(request.headers)
        data: bytes | aiohttp.StreamReader | None = request.content
        if masked:
            headers = _headers_for_view(request.headers, changed=True)
            data = masked
        # The body is not streamed if there is none, if it has been read already, or if it must be signed.
        elif not request.can_read_body or self._route.upstream.must_sign(request.headers):
            data = await read_body(request) or None
        async with self._send(headers, data) as answer:
            await self._begin_response(answer)
            async for chunk in answer.content.iter_any():
                await self._response.write(chunk)

    async def _pass_on_unknown_path(self) -> None:
        """A request for a model in an unknown format is reported, and loses only its withheld secrets."""
        request = self._request
        original = b""
        if 0 < (request.content_length or 0) <= _MOST_BYTES_INSPECTED:
            original = await read_body(request)
        encoding = request.headers.get("Content-Encoding", "")
        masked = original
        if await self._workers.run(partial(is_model_request, self._wanted.path, original, encoding)):
            self._report_unknown_format()
            session = recognise(request.headers, {}, hosts=self._hosts).session
            masked = await self._workers.run(
                partial(without_secrets, self._route.dost, original, encoding, session)
            )
        await self._pass_through(None if masked is original else masked)

    def _report_unknown_format(self) -> None:
        dost = self._route.dost
        if not dost.settings():
            return
        path = printable(self._wanted.path[:200])
        host = (
            self._route.host.name
            if self._route.host
            else recognise(self._request.headers, {}, hosts=self._hosts).host
        )
        self._workers.later(partial(dost.count_unknown_format, path, host))
        self._notify(
            f"DOST does not know the format of requests to {path}, so they go out unpruned. To have them "
            "pruned, set the client to OpenAI's Chat Completions format, which Ollama and most other "
            "servers offer at /v1/chat/completions."
        )

    @asynccontextmanager
    async def _send(
        self, headers: CIMultiDict[str], data: bytes | aiohttp.StreamReader | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        upstream = self._route.upstream
        method = self._request.method
        self._url = upstream.locate(self._wanted, self._request.headers)
        self._url = await upstream.prepare(self._url, headers, self._get)
        if is_loopback(self._url):
            headers[_PRUNED_HEADER] = "1"
        if upstream.must_sign(headers):
            body = data if isinstance(data, bytes) else b""
            await asyncio.to_thread(upstream.sign, method, self._url, headers, body)
        options = self._network.options(self._url)
        async with self._client.request(
            method, self._url, headers=headers, data=data, allow_redirects=False, **options
        ) as answer:
            self._llama_cpp.note_reply(upstream.url, answer.headers)
            yield answer

    def _ask_window(self, model: str) -> int | None:
        """Return the window that the server itself gives for a model. This is called on a worker thread."""
        url = self._route.upstream.url
        if not self._llama_cpp.may_ask(url, model_is_known=listed_name(model) is not None):
            return None
        asking = self._llama_cpp.window(url, model, self._request.headers, self._get)
        return asyncio.run_coroutine_threadsafe(asking, self._loop).result(timeout=30)

    async def _get(self, url: URL, headers: Mapping[str, str]) -> tuple[int, bytes]:
        options = self._network.options(url)
        async with (
            asyncio.timeout(30),
            self._client.get(url, headers=headers, allow_redirects=False, **options) as answer,
        ):
            return answer.status, await answer.read()

    async def _begin_response(self, answer: aiohttp.ClientResponse, stream: Framing | None = None) -> None:
        response = self._response
        if response.prepared:
            return
        response.set_status(answer.status, answer.reason)
        response.headers.extend(_forwarded(answer.headers))
        if stream:
            response.headers.setdefault("Content-Type", stream.content_type)  # aiohttp would add a wrong one.
            response.headers.popall("Content-Length", None)  # A second try may continue this stream.
        await response.prepare(self._request)


def _forwarded(headers: Mapping[str, str]) -> CIMultiDict[str]:
    """Return the headers without those that concern only one connection."""
    dropped = _NOT_FORWARDED.union(headers.get("Connection", "").lower().replace(",", " ").split())
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def _headers_for_view(headers: Mapping[str, str], *, changed: bool) -> CIMultiDict[str]:
    forwarded = _forwarded(headers)
    forwarded["Accept-Encoding"] = "identity"  # The reply must be readable as it passes.
    if changed:
        forwarded.popall("Content-Length", None)
        forwarded.popall("Content-Encoding", None)
    return forwarded
