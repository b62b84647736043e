"""Where the proxy sends Claude Code's requests, and which context window Claude Code works to."""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.claude import install, policy
from dost_plugin.hosts.claude.config import VARIABLES, is_on
from dost_plugin.hosts.lookups import Lookups, only_headers
from dost_plugin.transport.proxy import Upstream
from dost_plugin.transport.proxy.clouds import Bedrock, Vertex
from dost_plugin.transport.proxy.upstream import Get

SMALL_WINDOW = 200_000
_LARGE_WINDOW = 1_000_000
_MODELS_WITH_SMALL_WINDOW = re.compile(r"claude-(3|(haiku|sonnet)-4|opus-4(?!-[7-9](?!\d)))")
_OAUTH_BETA = "oauth-2025-04-20"
_has_policy: Lookups[bool] = Lookups()


class Anthropic(Upstream):
    """Anthropic's own API, to which no request goes on while an organisation's policy is being missed.

    Behind DOST's base URL, Claude Code would never learn of a policy that is set after the install, and
    hooks can be switched off. So the proxy asks for the policy in its place, when Claude Code would have:
    at the start of a session, and then every hour.
    """

    def __init__(self, url: str, env: Mapping[str, str]) -> None:
        super().__init__(url or "https://api.anthropic.com", VARIABLES[""])
        self._env = env

    async def prepare(self, url: URL, headers: CIMultiDict[str], get: Get) -> URL:
        session = headers.get("x-claude-code-session-id")
        if not session:  # another program, such as one that the agent runs
            return url
        reason = policy.account_policy(self._env)
        if not reason and self._may_have_policy(headers):
            asking = only_headers(headers, "x-api-key", "authorization", "user-agent")
            if _OAUTH_BETA in headers.get("anthropic-beta", ""):
                asking["anthropic-beta"] = _OAUTH_BETA
            if await _has_policy.get((asking, session), lambda: self._ask_for_policy(asking, get)):
                reason = policy.refusal("Your organisation manages Claude Code from Anthropic's servers")
        if reason:
            raise DostError(await asyncio.to_thread(install.leave_for_policy, reason, self._env))
        return url

    def _may_have_policy(self, headers: CIMultiDict[str]) -> bool:
        if policy.is_declared_local():
            return False
        if "x-api-key" in headers:
            return True
        return _OAUTH_BETA in headers.get("anthropic-beta", "") and not policy.has_personal_plan(self._env)

    async def _ask_for_policy(self, headers: Mapping[str, str], get: Get) -> bool:
        async def fetch(name: str) -> dict[str, Any]:
            # Claude Code too goes on without a policy that it cannot fetch and has never seen.
            with suppress(aiohttp.ClientError, TimeoutError, ValueError, TypeError):
                status, body = await get(self.url.origin() / "api/claude_code" / name, headers)
                return dict(json.loads(body)) if status == 200 else {}
            return {}

        settings, limits = await asyncio.gather(fetch("settings"), fetch("policy_limits"))
        return policy.is_policy(settings.get("settings"), limits)


def upstream(url: str, cloud: str, env: Mapping[str, str]) -> Upstream:
    """Return where the requests would go without DOST."""
    if cloud == "bedrock":
        aws = {name: str(value) for name, value in env.items() if name.startswith("AWS_")}
        return Bedrock(aws, url or aws.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", ""), VARIABLES[cloud])
    if cloud == "vertex" and not url:
        return Vertex()
    if not cloud and policy.is_anthropic(url):
        return Anthropic(url, env)
    return Upstream(url, VARIABLES[cloud])


def window(model: str, headers: Mapping[str, str], env: Mapping[str, str], stated: int | None) -> int | None:
    if "claude" not in model:  # Claude Code assumes 1M for such a model, so DOST's own table is better
        return None
    if stated:
        return stated
    if is_on(env, "CLAUDE_CODE_DISABLE_1M_CONTEXT"):
        return SMALL_WINDOW
    if _MODELS_WITH_SMALL_WINDOW.search(model) and "context-1m" not in headers.get("anthropic-beta", ""):
        return SMALL_WINDOW
    return _LARGE_WINDOW
