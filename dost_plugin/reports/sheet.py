"""Grouped figures as flat rows, for JSON and for a spreadsheet. No text of a conversation is in them."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from dost_plugin.core.errors import printable
from dost_plugin.reports.savings import Savings
from dost_plugin.reports.totals import Totals

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def groups(savings: Savings, names: Sequence[str]) -> list[tuple[dict[str, str], Totals]]:
    """A project goes by its folder's name, unless two share one."""
    folders = Counter(PurePath(root).name for (root,) in savings.by("project"))
    found = []
    for values, totals in savings.by(*names).items():
        labels = dict(zip(names, values, strict=True))
        if (root := labels.get("project")) and folders[PurePath(root).name] == 1:
            labels["project"] = PurePath(root).name or root
        found.append((labels, totals))
    return found


def rows(savings: Savings, names: Sequence[str]) -> list[dict[str, Any]]:
    return [{**labels, **_columns(totals)} for labels, totals in groups(savings, names)]


def as_csv(savings: Savings, names: Sequence[str]) -> str:
    text = io.StringIO()
    # Quoted, so that a spreadsheet that splits at semicolons finds no cell inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow([*names, *_columns(Totals())])
    writer.writerows(map(_cell, row.values()) for row in rows(savings, names))
    return text.getvalue()


def _columns(totals: Totals) -> dict[str, Any]:
    """Each name says whether its figure was reported or estimated. Money that is unknown is None."""
    reported = totals.reported
    return {
        "requests": totals.requests,
        "reported_requests": reported.requests,
        "reported_input_tokens": reported.input_tokens,
        "reported_cached_tokens": reported.cached_tokens,
        "reported_written_tokens": reported.written_tokens,
        "reported_output_tokens": reported.output_tokens,
        "reported_dollars": round(reported.dollars, 6) if reported.requests > reported.unpriced else None,
        "estimated_tokens_without": totals.tokens_without,
        "estimated_tokens_with": totals.tokens_with,
        "estimated_dollars_saved": round(totals.dollars_saved, 6) if totals.priced else None,
        "estimated_share_of_bill_saved": round(totals.share_of_bill_saved, 4),
        "unpriced_requests": totals.unpriced,
        **totals.harm.figures(),
    }


def _cell(value: Any) -> Any:
    """Spreadsheets run text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
