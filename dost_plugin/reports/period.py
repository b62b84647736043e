"""The times that `--since` and `--until` take."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from dost_plugin.core.errors import DostError

_AGO = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(m|h|d|w)")
_SECONDS = {"m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_DAYS_BACK = {"today": 0, "yesterday": 1}


def period(since: str | None, until: str | None, now: float) -> tuple[float, float]:
    """In Unix seconds. A day is local, and counts whole at either end."""
    start = -math.inf if since is None else _moment(since, now, "--since")
    end = math.inf if until is None else _moment(until, now, "--until")
    if start >= end:
        raise DostError(f"--since {since} is not before --until {until}.")
    return start, end


def _moment(typed: str, now: float, option: str) -> float:
    text = typed.strip()
    if ago := _AGO.fullmatch(text.lower()):
        return now - float(ago[1]) * _SECONDS[ago[2]]
    with suppress(ValueError, OverflowError, OSError):
        if day := _day(text, now):
            return datetime.combine(day + timedelta(days=option == "--until"), time()).timestamp()
        return datetime.fromisoformat(text).timestamp()
    raise DostError(
        f"{option} cannot be {typed!r}. Give a day (2026-03-31, today, yesterday), a time (2026-03-31T14:00)"
        " or how long ago (90m, 12h, 7d, 2w)."
    )


def _day(text: str, now: float) -> date | None:
    if text.lower() in _DAYS_BACK:
        return date.fromtimestamp(now) - timedelta(days=_DAYS_BACK[text.lower()])
    with suppress(ValueError):
        return date.fromisoformat(text)
    return None
