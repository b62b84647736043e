"""What the proxy and the MCP server need to know about a program that calls them.

This is the half of `dost_plugin.hosts.Host` that concerns requests. It is declared here, and the hosts are
passed in, so that no transport depends on a particular host.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from dost_plugin.core.request import Purpose
    from dost_plugin.transport.proxy.upstream import Upstream


@dataclass(frozen=True)
class NetworkSettings:
    """How a host reaches its provider. The proxy connects in the same way. An empty text means none."""

    http_proxy: str = field(default="", repr=False)
    """The network proxy for `http://` URLs. It may hold a password."""
    https_proxy: str = field(default="", repr=False)
    """The network proxy for `https://` URLs. It may hold a password."""
    no_proxy: str = ""
    """The names and addresses that are reached directly, separated by commas or spaces."""
    authorities: tuple[str, ...] = ()
    """Files or folders of certificates that are trusted in addition to the system's."""
    client_certificate: str = ""
    client_key: str = ""
    """The file with the client certificate's private key, if the certificate's own file lacks it."""
    key_passphrase: str = field(default="", repr=False)
    verifies: bool = True
    """False only where the user has told the host itself not to check certificates."""


def first_set(env: Mapping[str, str], *names: str) -> str:
    """Return the value of the first of these variables that is not empty."""
    return next((env[name] for name in names if env.get(name)), "")


def all_set(env: Mapping[str, str], *names: str) -> tuple[str, ...]:
    """Return the values of those of these variables that are not empty."""
    return tuple(env[name] for name in names if env.get(name))


def usual_network(env: Mapping[str, str]) -> NetworkSettings:
    """Read the variables that programs in Node, Python and Rust commonly follow."""
    return NetworkSettings(
        http_proxy=first_set(env, "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
        https_proxy=first_set(env, "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
        no_proxy=first_set(env, "no_proxy", "NO_PROXY"),
        authorities=all_set(
            env, "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"
        ),
    )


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
    variables: tuple[str, ...] = ()
    """The environment variables that this host's methods read, besides those of `usual_network`.

    The background process is given only these. A name that ends in `_` stands for all that start with it.
    """

    def session_of(self, headers: Mapping[str, str], body: Mapping[str, Any]) -> str | None:
        """Return the session id that a request states, if the request is this host's."""
        return headers.get(self.session_header) if self.session_header else None

    def purpose_of(self, headers: Mapping[str, str], last_user_text: str) -> Purpose | None:
        """Return `"compaction"` or `"side"` if the host has marked the request as one of those."""
        return None

    def must_pass_through(self, headers: Mapping[str, str]) -> bool:
        """Say whether the model must see this request whole, as a safety review must."""
        return False

    def turns_have_tools(self, headers: Mapping[str, str]) -> bool:
        """Say whether a request of this host's that has no tools is a side request, whatever it quotes."""
        return False

    def needs_tools_answered(self, headers: Mapping[str, str]) -> bool:
        """Say whether the proxy must offer and answer DOST's tools itself. It can in Gemini's format."""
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

    def network(self, env: Mapping[str, str]) -> NetworkSettings:
        """Return the network proxy and the certificates that the host would use in this environment."""
        return usual_network(env)

    def upstream(self, url: str, cloud: str, env: Mapping[str, str]) -> Upstream:
        """Return where the background process forwards to.

        `url` is the user's own base URL, and is empty for the host's default. `cloud` is `"bedrock"` or
        `"vertex"` if the host reaches its model through that service, and is otherwise empty. Both come from
        the `Destination` that the host's install made. `env` is the host's environment.
        """
        from dost_plugin.transport.proxy.upstream import Upstream

        return Upstream(url, f"The base URL of {self.name}")
