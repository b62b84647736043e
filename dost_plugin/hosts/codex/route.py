"""What the proxy must know of Codex: where its requests go, their project, and its window."""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from html import unescape
from pathlib import Path
from typing import Any

from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.codex.config import configuration, home
from dost_plugin.transport.proxy import Upstream, bodies
from dost_plugin.transport.sessions import messages_of, texts_of

_FOLDER = re.compile(r"\s*<environment_context>.*?<cwd>([^<]+)</cwd>", re.DOTALL)


class OpenAI(Upstream):
    """Where Codex goes with no base URL: to ChatGPT on a subscription, and to the API with a key.

    Each request says which it is, since the login may be in a keyring or change while Codex runs.
    """

    def __init__(self) -> None:
        super().__init__("https://api.openai.com/v1")
        self._chatgpt = Upstream("https://chatgpt.com/backend-api/codex")

    def locate(self, wanted: URL, headers: Mapping[str, str]) -> URL:
        if "ChatGPT-Account-ID" in headers:
            return self._chatgpt.locate(wanted, headers)
        return super().locate(wanted, headers)


def upstream(url: str, cloud: str, env: Mapping[str, str]) -> Upstream:
    return Upstream(url, "Codex's base URL") if url else OpenAI()


def project(headers: Mapping[str, str], sent: bytes) -> str | None:
    """From the request itself, since Codex runs no hook until the user has trusted it."""
    with suppress(bodies.Unreadable):
        messages = messages_of(bodies.parse(sent, headers.get("Content-Encoding", "")))
        said = (one for one in reversed(messages) if one.get("role") == "user")
        for text in (text for message in said for text in texts_of(message.get("content"))):
            if (found := _FOLDER.match(text)) and Path(unescape(found[1])).is_absolute():
                return unescape(found[1])
    return None


def window(model: str, headers: Mapping[str, str], env: Mapping[str, str], told: int | None) -> int | None:
    """A share of the window in its settings, or else in its catalogue. It only guesses for other models."""
    with suppress(DostError, OSError, ValueError, KeyError, TypeError, subprocess.SubprocessError):
        listed = next((one for one in _catalogue(env) if one["slug"] == model), {})
        size = told or configuration(env=env).get("model_context_window") or listed["context_window"]
        size = min(size, listed.get("max_context_window") or size)
        return int(size * listed.get("effective_context_window_percent", 95) // 100)
    return None


def _catalogue(env: Mapping[str, str]) -> list[dict[str, Any]]:
    fetched = home(env) / "models_cache.json"
    program = shutil.which("codex", path=env.get("PATH"))
    files = [file for file in (fetched, program and Path(program)) if file and file.exists()]
    return [model for file in files for model in _models(file, file.stat().st_mtime)]


@lru_cache(maxsize=8)
def _models(file: Path, changed: float) -> list[dict[str, Any]]:
    """Those that Codex last fetched, or that its program holds."""
    if file.suffix == ".json":
        return list(json.loads(file.read_bytes())["models"])
    listing = subprocess.run(
        [file, "debug", "models", "--bundled"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20
    )
    return list(json.loads(listing.stdout)["models"]) if listing.returncode == 0 else []
