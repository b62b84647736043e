"""Turns the bytes that a host sent into the bytes of the view. This blocks, so it runs on a worker thread."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from dost_plugin import Dost
from dost_plugin.providers.formats import FORMATS
from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.gateway import GatewayRequest
from dost_plugin.transport.proxy import bodies
from dost_plugin.transport.proxy.endpoints import Endpoint
from dost_plugin.transport.proxy.routing import Route
from dost_plugin.transport.proxy.tool_loop import ToolLoop
from dost_plugin.transport.quota import read_quota
from dost_plugin.transport.sessions import recognise


class ModelRequest:
    """A request to one of the endpoints that DOST prunes."""

    def __init__(
        self,
        route: Route,
        hosts: Sequence[ProxyClient],
        endpoint: Endpoint,
        headers: Mapping[str, str],
        original: bytes,
        ask_window: Callable[[str], int | None],
    ) -> None:
        """`ask_window` returns the window that the server itself gives for a model, if it gives one."""
        self.original = original
        """The body as the host sent it."""
        self.session: str | None = None
        """The session's id. It is set by `view`, and only for a turn."""
        self.is_unknown_format = False
        """Set by `view` if the body is for another maker's model, as it can be on Bedrock."""
        self.is_gemini_stream = endpoint.path == ":streamGenerateContent"
        self.tool_loop: ToolLoop | None = None
        """Set by `view` if the proxy answers DOST's tools for this host."""
        self._dost = route.dost
        self._route = route
        self._hosts = hosts
        self._endpoint = endpoint
        self._headers = headers
        self._ask_window = ask_window
        self._encoding = headers.get("Content-Encoding", "")
        self._parsed: dict[str, Any] = {}
        self._body: dict[str, Any] | None = None
        self._request: GatewayRequest | None = None

    def view(self, *, overflowed: str = "") -> bytes:
        """Return the bytes to forward. If DOST changes nothing, that is `original` itself.

        overflowed: the words with which the provider has just refused the previous view as too long.
        """
        if self._request is None:
            self._parsed = bodies.parse(self.original, self._encoding)
            self._body = self._endpoint.unwrap(self._parsed)
            if self._body is None:
                self.is_unknown_format = True
                return self.unpruned()
            self.tool_loop = self._start_tool_loop(self._body)
            self._request = self._gateway_request(self.tool_loop.body() if self.tool_loop else self._body)
        view = self._request.view(overflowed=overflowed or False)
        if self._request.kind == "turn" and self._request.prepared:
            self.session = self._request.prepared.session
        if view is self._body:
            return self.original
        return bodies.serialise(self._endpoint.wrap(view, self._parsed))

    def answer_own_tools(self) -> bool:
        """Answer the reply's calls to DOST's tools. Return whether `view` now has another request to send."""
        prepared = self._request.prepared if self._request else None
        if not (self.tool_loop and prepared and self.tool_loop.answer(prepared)):
            return False
        self._request = self._gateway_request(self.tool_loop.body())
        return True

    def unpruned(self) -> bytes:
        """Return `original` without the secrets that strategies withhold, for a request that gets no view."""
        session = self.session or recognise(self._headers, {}, hosts=self._hosts).session
        return without_secrets(self._dost, self.original, self._encoding, session)

    def report_usage(self, usage: Mapping[str, Any], reply_headers: Mapping[str, str]) -> None:
        if self._request:
            self._request.report_usage(usage, read_quota(reply_headers))

    def claim_call(self, call_id: str, tool_name: str) -> None:
        """Record the session of a call to one of DOST's tools. The MCP server will get only its id."""
        if self.session and any(tool_name.endswith(f"__{tool.name}") for tool in self._dost.tools()):
            self._dost.claim_call(call_id, self.session)

    def _start_tool_loop(self, body: dict[str, Any]) -> ToolLoop | None:
        if self.is_gemini_stream and any(host.needs_tools_answered(self._headers) for host in self._hosts):
            origin = recognise(self._headers, body, hosts=self._hosts)
            if origin.kind == "turn" and FORMATS["gemini"].messages(body):
                return ToolLoop(self._dost, body, origin.session)
        return None

    def _gateway_request(self, body: dict[str, Any]) -> GatewayRequest:
        return GatewayRequest(
            self._dost,
            body,
            self._endpoint.api,
            self._headers,
            self._endpoint.path,
            hosts=self._hosts,
            window=self._window(str(body.get("model") or "")),
            host=self._route.host.name if self._route.host else "",
            server=str(self._route.upstream.url),
            offer_tools=self.tool_loop is not None,
        )

    def _window(self, model: str) -> int | None:
        """Return the window from DOST's settings or else the host's, but no more than the server has."""
        route = self._route
        settings = self._dost.settings(model)
        if settings is None:
            return None
        window = settings.model.window
        if route.host and not window:
            window = route.host.window(model, self._headers, route.env, route.window)
        return min(filter(None, [window, self._ask_window(model)]), default=None)


def without_secrets(dost: Dost, original: bytes, encoding: str, session: str | None) -> bytes:
    """Return any body without the secrets that strategies withhold. If it has none, that is `original`."""
    with suppress(bodies.Unreadable):
        body = bodies.parse(original, encoding)
        masked = dost.withhold(body, session)
        return original if masked == body else bodies.serialise(masked)
    if encoding:
        return original
    text = original.decode(errors="surrogateescape")
    masked = dost.withhold(text, session)
    return original if masked == text else str(masked).encode(errors="surrogateescape")
