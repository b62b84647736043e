"""AWS signatures, by AWS's own library."""

import hashlib
from collections.abc import Mapping

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.session import Session
from multidict import CIMultiDict
from yarl import URL

from dost_plugin.core.errors import DostError

_PLACES = {
    "profile": ("AWS_PROFILE", None),
    "config_file": ("AWS_CONFIG_FILE", "~/.aws/config"),
    "credentials_file": ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
}


class Signer:
    """Signs as the host would. A process may serve several accounts, so its own keys are never used."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._profiles: dict[str, Credentials] = {}

    def sign(
        self, method: str, url: URL, headers: CIMultiDict[str], body: bytes, *, key: str, region: str
    ) -> None:
        """Replaces the signature that the host made with the access key `key`."""
        for name in ("Authorization", "X-Amz-Date", "X-Amz-Security-Token"):
            headers.popall(name, None)
        headers["X-Amz-Content-SHA256"] = hashlib.sha256(body).hexdigest()
        covered = {
            name: headers[name] for name in headers if name.lower().startswith(("x-amz-", "content-type"))
        }
        request = AWSRequest(method, str(url), covered, body)
        try:
            SigV4Auth(self._credentials(key).get_frozen_credentials(), "bedrock", region).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            self._profiles.clear()  # the user may log in, and try again
            raise DostError(f"DOST cannot sign this request for Bedrock. {error}") from error
        headers.update(request.headers.items())

    def _credentials(self, key: str) -> Credentials:
        env = self._env
        if key == env.get("AWS_ACCESS_KEY_ID") and env.get("AWS_SECRET_ACCESS_KEY"):
            return Credentials(key, env["AWS_SECRET_ACCESS_KEY"], env.get("AWS_SESSION_TOKEN"))
        if key not in self._profiles:  # when the host has new keys, so may the files
            self._profiles = {key: self._from_profile()}
        return self._profiles[key]

    def _from_profile(self) -> Credentials:
        places = {
            name: (None, None, self._env.get(variable) or default, None)
            for name, (variable, default) in _PLACES.items()
        }
        session = Session(session_vars=places)
        chain = session.get_component("credential_provider")
        chain.remove("env")
        if self._env.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
            chain.remove("iam-role")
        if (credentials := session.get_credentials()) is None:
            raise NoCredentialsError
        return credentials
