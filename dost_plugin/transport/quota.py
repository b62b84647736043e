"""Reads how much of a subscription is used up from the headers of Claude's and Codex's replies."""

import math
import re
from collections.abc import Mapping
from typing import Any

_CLAUDE = re.compile(r"(anthropic-ratelimit-unified-(\d{1,3}[mhd](?:_[a-z]{1,12})?))-utilization")
_CODEX = re.compile(r"(x-codex-(primary|secondary))-used-percent")


def read_quota(headers: Mapping[str, str]) -> dict[str, Any] | None:
    """Return, for each period such as `5h`, the share `used` and the Unix time at which it `resets`."""
    headers = {name.lower(): value for name, value in headers.items()}
    quota = {}
    for name in headers:
        if match := _CLAUDE.fullmatch(name):
            period = match[2]
            full = 1
            resets = _number(headers, f"{match[1]}-reset")
        elif match := _CODEX.fullmatch(name):
            minutes = _number(headers, f"{match[1]}-window-minutes")
            if minutes == 0:  # The plan has no such limit.
                continue
            period = _period(int(minutes)) if minutes else match[2]
            full = 100
            resets = _number(headers, f"{match[1]}-reset-at")
        else:
            continue
        used = _number(headers, name)
        if used is not None:
            quota[period] = {"used": min(1.0, used / full)}
            if resets:
                quota[period]["resets"] = int(resets)
    return quota or None


def _number(headers: Mapping[str, str], name: str) -> float | None:
    try:
        value = float(headers[name])
    except (KeyError, ValueError):
        return None
    return value if math.isfinite(value) and value >= 0 else None


def _period(minutes: int) -> str:
    if minutes % 1440 == 0:
        return f"{minutes // 1440}d"
    if minutes % 60 == 0:
        return f"{minutes // 60}h"
    return f"{minutes}m"
