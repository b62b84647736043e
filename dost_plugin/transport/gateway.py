"""Hands a request to the engine for a gateway, which knows only its headers and its body.

DOST's own proxy and the callback for LiteLLM's proxy both use this.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from dost_plugin import Dost, PreparedRequest
from dost_plugin.core.conversation import Json
from dost_plugin.transport.clients import ProxyClient, SplitPrompt
from dost_plugin.transport.metrics import TurnMetrics
from dost_plugin.transport.sessions import recognise


class GatewayRequest:
    """One request to a model. Its methods block."""

    def __init__(
        self,
        dost: Dost,
        body: Json,
        api: str,
        headers: Mapping[str, str],
        path: str,
        *,
        hosts: Sequence[ProxyClient],
        window: int | None,
        host: str = "",
        default_host: str = "",
        tenant: str | None = None,
        server: str = "",
        offer_tools: bool = False,
    ) -> None:
        """
        host: the sender's name, if the gateway knows it. Otherwise it is the one of `hosts` that the
            request shows, or else `default_host`.
        tenant: who is calling, where one gateway serves people whose sessions must stay apart.
        server: the provider's base URL, under which DOST remembers a window that it learns.
        offer_tools: the gateway answers DOST's tools. Otherwise the model gets only the client's.
        """
        self.body = body
        self.prepared: PreparedRequest | None = None
        """The engine's latest answer. It is None until `view` has been called."""
        self._dost = dost
        self._api = api
        self._window = window
        self._tenant = tenant
        self._server = server
        self._offer_tools = offer_tools
        self._metrics: TurnMetrics | None = None

        self._split: SplitPrompt | None = None
        for candidate in hosts:
            if split := candidate.split_prompt(body):
                self._split = split
                host = host or candidate.name
                break
        self._history = self._split.conversation if self._split else body

        origin = recognise(headers, self._history, path, hosts)
        self._session = origin.session
        self._host = host or origin.host or default_host
        self._subagent = origin.subagent
        self.kind = origin.kind
        if self._split:
            self.kind = "turn" if self._split.current else "count"

    def view(self, *, overflowed: bool | str = False) -> Json:
        """Return the body to forward. If DOST changes nothing, that is `self.body` itself.

        overflowed: the provider has just refused the previous view as too long. Pass its words, or True.
        """
        started = time.perf_counter()
        if self._split:
            self.masked()  # A secret that is recognised only in the text lifted out may be in the turns too.
        prepared = self._dost.prepare(
            self._history,
            self._api,
            self._session,
            tenant=self._tenant,
            kind=self.kind,
            window=self._window,
            reserved=self._split.lifted_tokens() if self._split else 0,
            offer_tools=self._offer_tools,
            overflowed=overflowed,
            subagent=self._subagent,
            host=self._host,
            server=self._server,
        )
        self.prepared = prepared

        if self._metrics:
            self._metrics.count_refusal()
        elif self.kind == "turn":
            model = str(self.body.get("model") or "")
            self._metrics = TurnMetrics(self._host, model, prepared.record, time.perf_counter() - started)

        view = prepared.body
        if self._split:
            whole = self.body if view == self._history else self._split.around(view)
            view = self._dost.withhold(whole, prepared)
        return self.body if view == self.body else view

    def masked(self) -> Json:
        """Return the whole body, unpruned, but without the secrets that strategies withhold."""
        masked: Json = self._dost.withhold(self.body, self._session, tenant=self._tenant)
        return masked

    def report_usage(self, usage: Mapping[str, Any], quota: Json | None = None) -> None:
        """Record the token counts from the provider's reply. Only those of turns are kept."""
        if self._metrics:
            self._dost.report_usage(usage, self.prepared, quota=quota)
            self._metrics.count_usage(usage, quota)
