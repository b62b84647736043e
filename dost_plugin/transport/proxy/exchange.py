"""One request to a model, from bytes to bytes. Its methods block, so the server calls them on threads."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from dost_plugin.transport.calls import claim_call
from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.passing import Passing
from dost_plugin.transport.proxy import bodies
from dost_plugin.transport.proxy.endpoints import Endpoint
from dost_plugin.transport.proxy.routing import Route
from dost_plugin.transport.quota import read_quota
from dost_plugin.transport.sessions import recognise


class Exchange:
    def __init__(
        self,
        hosts: Sequence[ProxyClient],
        route: Route,
        endpoint: Endpoint,
        headers: Mapping[str, str],
        sent: bytes,
    ) -> None:
        self.sent = sent
        self._hosts = hosts
        self._route, self._dost = route, route.dost
        self._endpoint = endpoint
        self._headers = headers
        self._encoding = headers.get("Content-Encoding", "")
        self._body: dict[str, Any] | None = None
        self._passing: Passing | None = None

    @property
    def session(self) -> str | None:
        """Known once the body has been read, and only for a turn."""
        return self._passing.session if self._passing and self._passing.kind == "turn" else None

    def view(self, *, overflowed: bool = False) -> bytes:
        """The bytes to forward: `sent` itself, if DOST changes nothing."""
        route, endpoint = self._route, self._endpoint
        if self._passing is None:
            self._body = endpoint.open(bodies.parse(self.sent, self._encoding))
            if self._body is None:
                return self.unpruned()
            model, window = str(self._body.get("model") or ""), None
            if route.host and (settings := self._dost.settings(model)) and not settings.model.window:
                window = route.host.window(model, self._headers, route.env, route.window)
            self._passing = Passing(
                self._dost,
                self._body,
                endpoint.api,
                self._headers,
                endpoint.path,
                window=window,
                hosts=self._hosts,
                host=route.host.name if route.host else "",
            )
        view = self._passing.view(overflowed=overflowed)
        return self.sent if view is self._body else bodies.serialise(endpoint.close(view))

    def unpruned(self) -> bytes:
        """For a request that gets no view: `sent`, without what the strategies withhold."""
        session = (
            self._passing.session if self._passing else recognise(self._headers, {}, "", self._hosts).session
        )
        with suppress(bodies.Unreadable):
            body = bodies.parse(self.sent, self._encoding)
            masked = self._dost.withhold(body, session)
            return self.sent if masked == body else bodies.serialise(masked)
        if self._encoding:
            return self.sent
        text = self.sent.decode(errors="surrogateescape")
        masked = self._dost.withhold(text, session)
        return self.sent if masked == text else str(masked).encode(errors="surrogateescape")

    def report(self, usage: Mapping[str, Any], headers: Mapping[str, str]) -> None:
        if self._passing:
            self._passing.report(usage, read_quota(headers))

    def claim(self, call_id: str, name: str) -> None:
        """Notes the session of a call to an MCP server, if the tool is DOST's."""
        if self.session and any(name.endswith(f"__{tool.name}") for tool in self._dost.tools()):
            claim_call(self._dost, call_id, self.session)
