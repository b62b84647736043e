"""Formats figures and tables, so that they read the same in the terminal and on the page."""

import time
from collections.abc import Iterable, Sequence

from dost_plugin.core.errors import printable

_TIME_UNITS = ((86_400, "day"), (3_600, "hour"), (60, "minute"))


def format_count(count: float) -> str:
    """Round a count to three digits, as in "41.5K"."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "K")):
        if abs(count) >= 0.9995 * size:
            return f"{count / size:.3g}{suffix}"
    return f"{count:.0f}"


def format_tokens(count: float) -> str:
    return f"{format_count(count)} tokens"


def format_dollars(amount: float) -> str:
    sign = "-" if amount < 0 else ""
    decimals = 4 if 0 < abs(amount) < 0.1 else 2
    return f"{sign}${abs(amount):,.{decimals}f}"


def format_saving(share: float | None) -> str:
    """Describe the share that DOST saved, which is None where there was nothing to compare."""
    if share is None:
        return "no figure"
    if abs(share) < 0.0005:
        return "no change"
    return f"{share:.1%} saved" if share > 0 else f"{-share:.1%} more"


def format_duration(seconds: float) -> str:
    for size, unit in _TIME_UNITS:
        if seconds >= 2 * size or seconds == size:
            return plural(round(seconds / size), unit)
    return plural(round(seconds), "second")


def format_ago(timestamp: float) -> str:
    seconds = time.time() - timestamp
    return f"{format_duration(seconds)} ago" if seconds >= 120 else "just now"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def one_line(text: str, width: int) -> str:
    """Collapse a text's whitespace, and cut it to a width."""
    text = " ".join(text[: 8 * width].split())
    return text if len(text) <= width else text[: width - 1].rstrip() + "…"


def format_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: Sequence[int] = (0,)
) -> str:
    """Lay out plain columns, which read the same in a pipe and inside a host. Figures are aligned right."""
    cells = [[printable(" ".join(cell.split())) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = [
            cell.ljust(widths[column]) if column in text_columns else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)
