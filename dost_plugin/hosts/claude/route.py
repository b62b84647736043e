"""What the proxy must know of Claude Code: where its requests go, and its window."""

import re
from collections.abc import Mapping

from dost_plugin.hosts.claude.config import VARIABLES, is_on
from dost_plugin.transport.proxy import Upstream
from dost_plugin.transport.proxy.clouds import Bedrock, Vertex

SMALL, _LARGE = 200_000, 1_000_000
_OLDER = re.compile(r"claude-(3|(haiku|sonnet)-4|opus-4(?!-[7-9](?!\d)))")


def upstream(url: str, cloud: str, env: Mapping[str, str]) -> Upstream:
    """Where the requests would go without DOST."""
    if cloud == "bedrock":
        aws = {name: str(value) for name, value in env.items() if name.startswith("AWS_")}
        return Bedrock(aws, url or aws.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", ""), VARIABLES[cloud])
    if cloud == "vertex" and not url:
        return Vertex()
    return Upstream(url or "https://api.anthropic.com", VARIABLES[cloud])


def window(model: str, headers: Mapping[str, str], env: Mapping[str, str], told: int | None) -> int | None:
    """Claude Code takes a model that it does not know for one of 1M, so for those DOST's own table serves."""
    if "claude" not in model:
        return None
    if told:
        return told
    if is_on(env, "CLAUDE_CODE_DISABLE_1M_CONTEXT"):
        return SMALL
    return SMALL if _OLDER.search(model) and "context-1m" not in headers.get("anthropic-beta", "") else _LARGE
