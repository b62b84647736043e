"""How much of a subscription is used up, from the headers of Claude's and Codex's replies."""

import math
import re
from collections.abc import Mapping
from typing import Any

_CLAUDE = re.compile(r"(anthropic-ratelimit-unified-(\d{1,3}[mhd](?:_[a-z]{1,12})?))-utilization")
_CODEX = re.compile(r"(x-codex-(primary|secondary))-used-percent")


def read_quota(headers: Mapping[str, str]) -> dict[str, Any] | None:
    """By window, such as `5h`: the share `used`, and when it `resets` in epoch seconds, if that is said."""
    headers = {name.lower(): value for name, value in headers.items()}

    def number(name: str) -> float | None:
        try:
            value = float(headers[name])
        except (KeyError, ValueError):
            return None
        return value if math.isfinite(value) and value >= 0 else None

    quota = {}
    for name in headers:
        if found := _CLAUDE.fullmatch(name):
            window, whole, resets = found[2], 1, number(f"{found[1]}-reset")
        elif found := _CODEX.fullmatch(name):
            minutes = number(f"{found[1]}-window-minutes")
            if minutes == 0:  # the plan has no such limit
                continue
            window, whole, resets = (
                _span(int(minutes)) if minutes else found[2],
                100,
                number(f"{found[1]}-reset-at"),
            )
        else:
            continue
        if (used := number(name)) is not None:
            quota[window] = {"used": min(1.0, used / whole), **({"resets": int(resets)} if resets else {})}
    return quota or None


def _span(minutes: int) -> str:
    return next(
        f"{minutes // size}{unit}" for size, unit in ((1440, "d"), (60, "h"), (1, "m")) if minutes % size == 0
    )
