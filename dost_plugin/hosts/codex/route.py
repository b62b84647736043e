"""Where the proxy sends Codex's requests, which project they are from, and Codex's context window."""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from html import unescape
from pathlib import Path
from typing import Any, NamedTuple

from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.codex.config import configuration, home, requirements
from dost_plugin.hosts.lookups import Lookups, only_headers
from dost_plugin.transport.proxy import Upstream, bodies
from dost_plugin.transport.proxy.upstream import Get
from dost_plugin.transport.sessions import messages_of, texts_of

_API = "https://api.openai.com/v1"
_CHATGPT = URL("https://chatgpt.com/backend-api")
_ACCOUNT_HEADER = "ChatGPT-Account-ID"
_ROUTING_HEADER = "x-openai-account-routing-override"
_UNCONSTRAINED = "NO_CONSTRAINT"
_FOLDER = re.compile(r"\s*<environment_context>.*?<cwd>([^<]+)</cwd>", re.DOTALL)


class _Workspace(NamedTuple):
    """Where a ChatGPT workspace's requests must go. None leaves that part open."""

    origin: URL | None = None
    routing: str | None = None


_workspaces: Lookups[_Workspace] = Lookups()


class OpenAI(Upstream):
    """Where Codex would send a request without DOST.

    With no base URL of the user's, that is ChatGPT on a subscription and the API with a key. Each request
    says which, since the login may be in a keyring or change while Codex runs.

    A ChatGPT workspace can be bound to a region. Codex asks ChatGPT for it, but ignores the answer behind a
    base URL on another server. So DOST asks too, and like Codex it sends nothing until it knows.
    """

    def __init__(self, url: str, env: Mapping[str, str], settings: Mapping[str, Any] | None) -> None:
        super().__init__(url or _API, "Codex's base URL")
        self._chatgpt = None if url else Upstream(str(_CHATGPT / "codex"))
        self._env = env
        self._settings = settings

    def locate(self, wanted: URL, headers: Mapping[str, str]) -> URL:
        if self._chatgpt and _ACCOUNT_HEADER in headers:
            return self._chatgpt.locate(wanted, headers)
        return super().locate(wanted, headers)

    async def prepare(self, url: URL, headers: CIMultiDict[str], get: Get) -> URL:
        if _ACCOUNT_HEADER not in headers or url.name == "models":  # Codex routes no list of models
            return url
        required = requirements().get("chatgpt_base_url")
        settings = self._settings or configuration(env=self._env)
        chatgpt = Upstream(
            required or settings.get("chatgpt_base_url") or str(_CHATGPT), "chatgpt_base_url"
        ).url
        is_bound = url.origin() in (chatgpt.origin(), _CHATGPT.origin())
        if not is_bound and not str(url.host).endswith(f".{chatgpt.host}"):
            return url  # the user's own gateway

        asking = only_headers(headers, "Authorization", _ACCOUNT_HEADER, "User-Agent", "X-OpenAI-Fedramp")
        key = (chatgpt, asking, headers.get("thread-id"))
        workspace = await _workspaces.get(key, lambda: self._ask_for_workspace(chatgpt, asking, get))
        origin = workspace.origin or chatgpt.origin()
        if required and origin != chatgpt.origin():
            raise DostError(
                "Your ChatGPT workspace's backend is not the one that your administrator requires."
            )
        if not is_bound and url.origin() != origin:
            return url
        headers.popall(_ROUTING_HEADER, None)
        if workspace.routing:
            headers[_ROUTING_HEADER] = workspace.routing
        return URL(f"{origin}{url.raw_path_qs}", encoded=True)

    async def _ask_for_workspace(self, chatgpt: URL, headers: Mapping[str, str], get: Get) -> _Workspace:
        if chatgpt.origin() == _CHATGPT.origin():
            chatgpt = _CHATGPT  # the setting may leave the path out
        path = "wham/accounts/check" if "/backend-api" in chatgpt.path else "api/codex/accounts/check"
        status, body = await get(chatgpt / path, headers)
        if status == 401:
            raise web.HTTPUnauthorized(text="The ChatGPT login has expired.")  # Codex then renews it
        if status == 404 and chatgpt != _CHATGPT and not self._chatgpt:
            return _Workspace()  # the user's own gateway, which has no workspaces
        if status == 200:
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                return _parse_workspace(json.loads(body), headers[_ACCOUNT_HEADER])
        text = f"ChatGPT did not say where your workspace's requests go (status {status}), so DOST sent none."
        raise web.HTTPServiceUnavailable(text=text)


def _parse_workspace(answer: Any, account_id: str) -> _Workspace:
    accounts = answer["accounts"]
    if isinstance(accounts, dict):
        accounts = [entry["account"] for entry in accounts.values()]
    [account] = [one for one in accounts if account_id in (one.get("id"), one.get("account_id"))]
    backend = account["workspace_backend_origin"]
    routing = account["account_routing_override"]
    if not re.fullmatch(r"[\w-]+", routing, re.ASCII):
        raise ValueError("the routing cannot stand in a header")
    origin = None if backend == _UNCONSTRAINED else URL(backend).origin()
    if origin and origin.scheme != "https":
        raise ValueError("the login would go out in clear text")
    return _Workspace(origin, None if routing == _UNCONSTRAINED else routing)


def upstream(
    url: str, cloud: str, env: Mapping[str, str], settings: Mapping[str, Any] | None = None
) -> Upstream:
    """`settings` are Codex's, if its arguments change them. Otherwise its files are read when needed."""
    return OpenAI(url, env, settings)


def provider_urls(url: str) -> list[URL]:
    """Return the servers to which requests can go, given the user's base URL."""
    return [upstream(url, "", {}).url] if url else [_CHATGPT, URL(_API)]


def project(headers: Mapping[str, str], sent: bytes) -> str | None:
    """Read the folder from the request itself, since Codex runs no hook until the user has trusted it."""
    try:
        messages = messages_of(bodies.parse(sent, headers.get("Content-Encoding", "")))
    except bodies.Unreadable:
        return None
    for message in reversed(messages):
        if message.get("role") != "user":
            continue
        for text in texts_of(message.get("content")):
            if (found := _FOLDER.match(text)) and Path(unescape(found[1])).is_absolute():
                return unescape(found[1])
    return None


def window(model: str, headers: Mapping[str, str], env: Mapping[str, str], stated: int | None) -> int | None:
    """Return the usable share of the window in Codex's settings or catalogue, or None if it has none."""
    with suppress(DostError, OSError, ValueError, KeyError, TypeError, subprocess.SubprocessError):
        listed = next((one for one in _catalogue(env) if one["slug"] == model), {})
        size = stated or configuration(env=env).get("model_context_window") or listed["context_window"]
        size = min(size, listed.get("max_context_window") or size)
        return int(size * listed.get("effective_context_window_percent", 95) // 100)
    return None


def _catalogue(env: Mapping[str, str]) -> list[dict[str, Any]]:
    """Return the models that Codex last fetched, and then those that its program holds."""
    files = [home(env) / "models_cache.json"]
    if program := shutil.which("codex", path=env.get("PATH")):
        files.append(Path(program))
    return [model for file in files if file.exists() for model in _models(file, file.stat().st_mtime)]


@lru_cache(maxsize=8)
def _models(file: Path, modified: float) -> list[dict[str, Any]]:
    if file.suffix == ".json":
        return list(json.loads(file.read_bytes())["models"])
    listing = subprocess.run(
        [file, "debug", "models", "--bundled"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20
    )
    return list(json.loads(listing.stdout)["models"]) if listing.returncode == 0 else []
