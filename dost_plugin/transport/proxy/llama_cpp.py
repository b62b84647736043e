"""Asks llama.cpp's server for its context window, which is whatever it was started with."""

import asyncio
import json
import time
from collections.abc import Mapping
from contextlib import suppress

import aiohttp
from yarl import URL

from dost_plugin.transport.proxy.network import is_loopback
from dost_plugin.transport.proxy.upstream import Get

_TIMEOUT = 3
_ASK_AGAIN_AFTER = 60
"""Seconds. The server may have been restarted with another window."""
_MAX_ANSWERS = 1_000


class LlamaCppWindows:
    """Asks only a server that has named itself, or a local one that is sent an unknown model."""

    def __init__(self) -> None:
        self._servers: set[URL] = set()
        self._answers: dict[tuple[URL, str], tuple[float, int | None]] = {}

    def note_reply(self, base_url: URL, headers: Mapping[str, str]) -> None:
        if headers.get("Server") == "llama.cpp":
            self._servers.add(base_url)

    def may_ask(self, base_url: URL, *, model_is_known: bool) -> bool:
        is_local = base_url.scheme == "http" or is_loopback(base_url)
        return base_url in self._servers or (is_local and not model_is_known)

    async def window(self, base_url: URL, model: str, headers: Mapping[str, str], get: Get) -> int | None:
        """Returns None if the server does not answer as llama.cpp's does."""
        asked_at, window = self._answers.get((base_url, model), (None, None))
        if asked_at is None or time.monotonic() - asked_at > _ASK_AGAIN_AFTER:
            # A server that is busy or is still loading a model keeps the window that it gave before.
            window = await _ask(base_url, model, headers, get) or window
            if len(self._answers) >= _MAX_ANSWERS:
                self._answers.clear()
            self._answers[base_url, model] = time.monotonic(), window
        return window


async def _ask(base_url: URL, model: str, headers: Mapping[str, str], get: Get) -> int | None:
    url = base_url.with_path(base_url.path.rstrip("/").removesuffix("/v1") + "/props")
    key = {name: headers[name] for name in ("Authorization", "X-Api-Key") if name in headers}
    with suppress(aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
        async with asyncio.timeout(_TIMEOUT):
            # A server that routes between several models gives 0 until it is told which one is meant.
            for address in (url, url.with_query(model=model)):
                _, body = await get(address, key)
                if window := int(json.loads(body)["default_generation_settings"]["n_ctx"]):
                    return window
    return None
