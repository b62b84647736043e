"""Where the proxy forwards to."""

from collections.abc import Mapping
from urllib.request import getproxies, proxy_bypass

from multidict import CIMultiDict
from yarl import URL

from dost_plugin.core.errors import DostError


class Upstream:
    """A provider's base URL. A request chooses the path below it, and never the host."""

    lends_credentials = False
    """It can sign with the user's keys, so whoever can reach it can use them."""

    def __init__(self, base_url: str, source: str = "The upstream") -> None:
        # The messages leave the URL out, since people put keys in URLs.
        try:
            self.url = URL(base_url.strip())
        except ValueError as error:
            raise DostError(f"{source} is not a valid URL; check its host and port.") from error
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise DostError(f"{source} must be a URL that starts with https:// or http://.")
        if self.url.user or self.url.password:
            raise DostError(f"{source} holds a login. Have the host send it in a header instead.")
        # aiohttp's `trust_env` would find this too, but would also send passwords from ~/.netrc.
        self.network_proxy = None if proxy_bypass(self.url.host) else getproxies().get(self.url.scheme)

    def locate(self, wanted: URL, headers: Mapping[str, str]) -> URL:
        """Where a request goes. Base URLs come with `/v1` and without, so it is never doubled."""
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

    def must_sign(self, headers: Mapping[str, str]) -> bool:
        """Whether the request has a signature that would not hold at the provider."""
        return False

    def sign(self, method: str, url: URL, headers: CIMultiDict[str], body: bytes) -> None:
        """Replaces that signature in `headers`. It may block."""
        raise NotImplementedError
