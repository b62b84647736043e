"""What the proxy and the MCP server need to know about a program that calls them.

This is the half of `dost_plugin.hosts.Host` that concerns requests. It is declared here, and the hosts are
passed in, so that no transport depends on a particular host.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from dost_plugin.core.request import Purpose
    from dost_plugin.transport.proxy.upstream import Upstream


class SplitPrompt(Protocol):
    """A request whose conversation has been separated from the text that the host rebuilds each time."""

    @property
    def conversation(self) -> dict[str, Any]:
        """The body with only the system prompt and the turns."""

    @property
    def current(self) -> list[dict[str, Any]]:
        """The messages of the current turn. A request without any only keeps the cache warm."""

    def lifted_tokens(self) -> int:
        """Count the tokens that were taken out, for which the view must leave room."""

    def around(self, view: dict[str, Any]) -> dict[str, Any]:
        """Put what was taken out back around the view of `conversation`."""


class ProxyClient(Protocol):
    """How a host's requests look. Every member but `name` has a default. Header names are in lower case."""

    name: str
    """The name of the host's program, as users type it."""
    session_header: str = ""
    """The header in which the host sends its session id. It also identifies the host's requests."""
    subagent_header: str = ""
    """A header that only a subagent's requests have."""
    session_variable: str = ""
    """The environment variable that holds the session id in programs that the host starts."""

    def session_of(self, headers: Mapping[str, str], body: Mapping[str, Any]) -> str | None:
        """Return the session id that a request states, if the request is this host's."""
        return headers.get(self.session_header) if self.session_header else None

    def purpose_of(self, headers: Mapping[str, str], last_user_text: str) -> Purpose | None:
        """Return `"compaction"` or `"side"` if the host has marked the request as one of those."""
        return None

    def must_pass_through(self, headers: Mapping[str, str]) -> bool:
        """Say whether the model must see this request whole, as a safety review must."""
        return False

    def split_prompt(self, body: dict[str, Any]) -> SplitPrompt | None:
        """Take a request apart, for a host whose requests do not simply grow at their end."""
        return None

    def session_of_tool_call(
        self, meta: Mapping[str, Any], session_of_call: Callable[[str], str | None]
    ) -> str | None:
        """Return the session that made an MCP call, given the call's `_meta`.

        `session_of_call` looks a session up by the id of a tool call that the proxy has seen in a reply.
        """
        return None

    def window(
        self, model: str, headers: Mapping[str, str], env: Mapping[str, str], stated: int | None
    ) -> int | None:
        """Return the context window that the host works to, or None to use DOST's table of models.

        `env` is the host's environment, and `stated` is a window that its hook or its arguments named.
        """
        return stated

    def project_of_request(self, headers: Mapping[str, str], sent: bytes) -> str | None:
        """Return the folder in which the host works, if the request says so."""
        return None

    def upstream(self, url: str, cloud: str, env: Mapping[str, str]) -> Upstream:
        """Return where the background process forwards to. An empty `url` means the host's default."""
        from dost_plugin.transport.proxy.upstream import Upstream

        return Upstream(url, f"The base URL of {self.name}")
