"""`Upstream`, the provider that the proxy forwards to."""

from collections.abc import Awaitable, Callable, Mapping

from multidict import CIMultiDict
from yarl import URL

from dost_plugin.core.errors import DostError

Get = Callable[[URL, Mapping[str, str]], Awaitable[tuple[int, bytes]]]
"""Makes a GET request with these headers, over the host's network. Returns the status and the body."""


class Upstream:
    """A provider's base URL. A request chooses the path below it, but never the server.

    For each request the proxy calls `locate`, then `prepare`, and then `sign` if `must_sign` says so.
    """

    lends_credentials = False
    """Whether it signs with the user's keys, so that whoever can reach it can use them."""

    def __init__(self, base_url: str, source: str = "The upstream") -> None:
        """`source` is how error messages refer to the URL. They never quote it, since it may hold a key."""
        try:
            self.url = URL(base_url.strip())
        except ValueError as error:
            raise DostError(f"{source} is not a valid URL; check its host and port.") from error
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise DostError(f"{source} must be a URL that starts with https:// or http://.")
        if self.url.user or self.url.password:
            raise DostError(f"{source} holds a login. Have the host send it in a header instead.")

    def locate(self, wanted: URL, headers: Mapping[str, str]) -> URL:
        """Return where a request goes. Base URLs come with `/v1` and without, so it is never doubled."""
        base = self.url.raw_path.rstrip("/")
        if wanted.raw_path.startswith("/v1/"):
            base = base.removesuffix("/v1")
        return URL.build(
            scheme=self.url.scheme,
            authority=self.url.raw_authority,
            path=f"{base}/{wanted.raw_path.removeprefix('/')}",
            query_string="&".join(filter(None, [self.url.raw_query_string, wanted.raw_query_string])),
            encoded=True,
        )

    async def prepare(self, url: URL, headers: CIMultiDict[str], get: Get) -> URL:
        """Return the final URL, for a provider that must first be asked where requests go.

        It may change `headers`. A `DostError` stops the request, and the host shows its message.
        """
        return url

    def must_sign(self, headers: Mapping[str, str]) -> bool:
        """Say whether the request has a signature that would no longer be valid at the provider."""
        return False

    def sign(self, method: str, url: URL, headers: CIMultiDict[str], body: bytes) -> None:
        """Replace that signature in `headers`. This may block."""
        raise NotImplementedError
