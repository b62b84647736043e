"""Bedrock and Vertex, whose address depends on each request's region."""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

from multidict import CIMultiDict
from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.transport.proxy.upstream import Upstream

if TYPE_CHECKING:
    from dost_plugin.transport.proxy.signing import Signer

_REGION = "[a-z0-9-]+"  # nothing that could lead out of the cloud's domain
_SIGNATURE = re.compile(rf"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]+)/\d+/(?P<region>{_REGION})/bedrock/")


class Vertex(Upstream):
    """Google's token does not cover the body, so it passes as it is."""

    def __init__(self) -> None:
        super().__init__("https://aiplatform.googleapis.com/v1")

    def locate(self, wanted: URL, headers: Mapping[str, str]) -> URL:
        url = super().locate(wanted, headers)
        found = re.search(f"/locations/({_REGION})/", wanted.path)
        if not found or found[1] == "global":
            return url
        name = f"aiplatform.{found[1]}.rep" if found[1] in ("us", "eu") else f"{found[1]}-aiplatform"
        return url.with_host(f"{name}.googleapis.com")


class Bedrock(Upstream):
    """A bearer key passes as it is. A signature covers the host and the body, so it is made again."""

    lends_credentials = True

    def __init__(self, env: Mapping[str, str], base_url: str = "", source: str = "The upstream") -> None:
        """`env` is the host's, which says whose credentials sign and need not be this process's."""
        self._given = bool(base_url)
        self._region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or ""
        self._fips = "-fips" if env.get("AWS_USE_FIPS_ENDPOINT", "").lower() == "true" else ""
        if not re.fullmatch(_REGION, self._region) and not base_url:
            raise DostError("Set AWS_REGION to your Bedrock region, such as us-east-1.")
        super().__init__(base_url or f"https://{self._host('bedrock-runtime', self._region)}", source)
        self._env = env
        self._signer: Signer | None = None

    def locate(self, wanted: URL, headers: Mapping[str, str]) -> URL:
        url = super().locate(wanted, headers)
        if self._given:
            return url
        signed = _SIGNATURE.match(headers.get("Authorization", ""))
        # With a base URL set, Claude Code asks it for the list of models too.
        service = "bedrock" if wanted.path.startswith("/inference-profiles") else "bedrock-runtime"
        return url.with_host(self._host(service, signed["region"] if signed else self._region))

    def must_sign(self, headers: Mapping[str, str]) -> bool:
        return bool(_SIGNATURE.match(headers.get("Authorization", "")))

    def sign(self, method: str, url: URL, headers: CIMultiDict[str], body: bytes) -> None:
        if not find_spec("botocore"):
            raise DostError(
                "To sign Bedrock requests, install dost-plugin[bedrock], or set AWS_BEARER_TOKEN_BEDROCK."
            )
        from dost_plugin.transport.proxy.signing import Signer

        signed = _SIGNATURE.match(headers["Authorization"])
        assert signed
        self._signer = self._signer or Signer(self._env)
        self._signer.sign(method, url, headers, body, key=signed["key"], region=signed["region"])

    def _host(self, service: str, region: str) -> str:
        return f"{service}{self._fips}.{region}.amazonaws.com"
