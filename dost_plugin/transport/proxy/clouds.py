"""Bedrock and Vertex, whose address depends on each request's region. Signing needs botocore."""

import hashlib
import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from multidict import CIMultiDict
from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.transport.proxy.upstream import Upstream

_REGION = "[a-z0-9-]+"  # It allows nothing that could lead out of the cloud's domain.
_SIGNATURE = re.compile(rf"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]+)/\d+/(?P<region>{_REGION})/bedrock/")
_PROFILE_SETTINGS = {
    "profile": ("AWS_PROFILE", None),
    "config_file": ("AWS_CONFIG_FILE", "~/.aws/config"),
    "credentials_file": ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
}
"""For each of botocore's settings, the host's variable that gives it, and its default."""


class Vertex(Upstream):
    """Google's token does not cover the body, so it passes unchanged."""

    def __init__(self) -> None:
        super().__init__("https://aiplatform.googleapis.com/v1")

    def locate(self, wanted: URL, headers: Mapping[str, str]) -> URL:
        url = super().locate(wanted, headers)
        match = re.search(f"/locations/({_REGION})/", wanted.path)
        region = match[1] if match else "global"
        if region == "global":
            return url
        if region in ("us", "eu"):
            return url.with_host(f"aiplatform.{region}.rep.googleapis.com")
        return url.with_host(f"{region}-aiplatform.googleapis.com")


class Bedrock(Upstream):
    """A bearer key passes unchanged. A signature covers the server's name and the body, so it is made again.

    It signs with the credentials that the host's environment names. The background process may serve
    several accounts, so keys in its own environment are never used.
    """

    lends_credentials = True

    def __init__(self, env: Mapping[str, str], base_url: str = "", source: str = "The upstream") -> None:
        self._env = env
        self._has_base_url = bool(base_url)
        self._region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or ""
        self._profile_credentials: dict[str, Any] = {}
        if not re.fullmatch(_REGION, self._region) and not base_url:
            raise DostError("Set AWS_REGION to your Bedrock region, such as us-east-1.")
        super().__init__(base_url or f"https://{self._server('bedrock-runtime', self._region)}", source)

    def locate(self, wanted: URL, headers: Mapping[str, str]) -> URL:
        url = super().locate(wanted, headers)
        if self._has_base_url:
            return url
        signature = _SIGNATURE.match(headers.get("Authorization", ""))
        # Once a base URL is set, Claude Code also asks it for the list of models.
        service = "bedrock" if wanted.path.startswith("/inference-profiles") else "bedrock-runtime"
        return url.with_host(self._server(service, signature["region"] if signature else self._region))

    def must_sign(self, headers: Mapping[str, str]) -> bool:
        return bool(_SIGNATURE.match(headers.get("Authorization", "")))

    def sign(self, method: str, url: URL, headers: CIMultiDict[str], body: bytes) -> None:
        if not find_spec("botocore"):
            raise DostError(
                "To sign Bedrock requests, install DOST's `bedrock` extra, or set AWS_BEARER_TOKEN_BEDROCK."
            )
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError

        signature = _SIGNATURE.match(headers["Authorization"])
        assert signature
        for name in ("Authorization", "X-Amz-Date", "X-Amz-Security-Token"):
            headers.popall(name, None)
        headers["X-Amz-Content-SHA256"] = hashlib.sha256(body).hexdigest()
        covered = {
            name: headers[name] for name in headers if name.lower().startswith(("x-amz-", "content-type"))
        }
        request = AWSRequest(method, str(url), covered, body)
        try:
            credentials = self._credentials(signature["key"]).get_frozen_credentials()
            SigV4Auth(credentials, "bedrock", signature["region"]).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            self._profile_credentials = {}  # The user may log in and try again.
            raise DostError(f"DOST cannot sign this request for Bedrock. {error}") from error
        headers.update(request.headers.items())

    def _server(self, service: str, region: str) -> str:
        if self._env.get("AWS_USE_FIPS_ENDPOINT", "").lower() == "true":
            service += "-fips"
        return f"{service}.{region}.amazonaws.com"

    def _credentials(self, access_key: str) -> Any:
        """Return botocore's credentials for a request that the host signed with this access key."""
        from botocore.credentials import Credentials

        env = self._env
        if access_key == env.get("AWS_ACCESS_KEY_ID") and env.get("AWS_SECRET_ACCESS_KEY"):
            token = env.get("AWS_SESSION_TOKEN") or env.get("AWS_SECURITY_TOKEN")
            return Credentials(access_key, env["AWS_SECRET_ACCESS_KEY"], token)
        if access_key not in self._profile_credentials:  # If the host has a new key, so may the files.
            self._profile_credentials = {access_key: self._read_profile()}
        return self._profile_credentials[access_key]

    def _read_profile(self) -> Any:
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        settings = {
            name: (None, None, self._env.get(variable) or default, None)
            for name, (variable, default) in _PROFILE_SETTINGS.items()
        }
        session = Session(session_vars=settings)
        providers = session.get_component("credential_provider")
        providers.remove("env")
        if self._env.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
            providers.remove("iam-role")
        if (credentials := session.get_credentials()) is None:
            raise NoCredentialsError
        return credentials
