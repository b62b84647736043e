"""A request that passes a gateway, the proxy or LiteLLM's, of which only its headers and body are known."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dost_plugin import Dost
from dost_plugin.core.conversation import Json
from dost_plugin.transport import metrics
from dost_plugin.transport.clients import ProxyClient, SplitPrompt
from dost_plugin.transport.sessions import host_of, is_subagent, recognise


class Passing:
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
        other: str = "",
        scope: Callable[[str], str] = str,
    ) -> None:
        """Without a `host`, it is the one that the request shows, or else `other`.

        `scope` keeps one tenant's session ids apart from another's.
        """
        self._dost, self._body, self._api, self._window = dost, body, api, window
        splits = ((one.name, prompt) for one in hosts if (prompt := one.split_prompt(body)))
        self._prompt: SplitPrompt | None
        splitter, self._prompt = next(splits, None) or ("", None)
        self._history = self._prompt.conversation if self._prompt else body
        session, self.kind = recognise(headers, self._history, path, hosts)
        self.session = scope(session)
        if self._prompt:
            self.kind = "turn" if self._prompt.current else "count"
        self._host = host or splitter or host_of(hosts, headers) or other
        self._subagent = is_subagent(hosts, headers)
        self._counted: metrics.CountedTurn | None = None

    def view(self, *, overflowed: bool = False) -> Json:
        """The body to forward: the very one that came, if DOST changes nothing."""
        dost, prompt, started = self._dost, self._prompt, time.perf_counter()
        if prompt:  # a secret that shows only in aider's files may stand in the turns too
            dost.withhold(self._body, self.session)
        earlier = dost.last_record(self.session)
        view = dost.before_request(
            self._history,
            api=self._api,
            session=self.session,
            kind=self.kind,
            window=self._window,
            reserved=prompt.lifted_tokens() if prompt else 0,
            offer_tools=False,  # the client runs the tools, so it gets only those that it declares
            overflowed=overflowed,
            subagent=self._subagent,
            host=self._host,
        )
        if self._counted:
            self._counted.refused()
        elif self.kind == "turn":
            record, model = dost.last_record(self.session), str(self._body.get("model") or "")
            seconds = time.perf_counter() - started
            self._counted = metrics.CountedTurn(
                self._host, model, None if record is earlier else record, seconds
            )
        if prompt:
            view = dost.withhold(self._body if view == self._history else prompt.around(view), self.session)
        return self._body if view == self._body else view

    def report(self, usage: Mapping[str, Any], quota: Json | None = None) -> None:
        if self._counted:
            self._dost.report_usage(usage, self.session, body=self._history, quota=quota)
            self._counted.answered(usage, quota)
