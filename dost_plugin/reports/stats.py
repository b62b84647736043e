"""The output of `dost stats`, as text, JSON or CSV. None of them holds any text of a conversation."""

import csv
import io
import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import PurePath
from typing import Any, Literal

from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import printable
from dost_plugin.reports.costs import Outcome, Totals, rounded
from dost_plugin.reports.holdout import Group, HoldoutResult, compare_holdout
from dost_plugin.reports.savings import Labels, Quota, Savings
from dost_plugin.reports.sessions import Sessions
from dost_plugin.reports.summary import caveats
from dost_plugin.reports.wording import (
    format_ago,
    format_count,
    format_dollars,
    format_saving,
    format_table,
    plural,
)

Scope = Literal["session", "project", "all"]

_TINY_REQUEST = 2_000  # tokens
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


class StatsReport:
    def __init__(
        self,
        sessions: Sessions,
        scope: Scope,
        session: str | None = None,
        period: tuple[float, float] = (0, math.inf),
        by: Sequence[str] = (),
    ) -> None:
        """`by` has the names of the `Labels` to group by."""
        self._by = by
        self.savings = Savings(*period)
        for project in sessions.project_journals(everywhere=scope == "all"):
            self.savings.count_passed_through(project)
        # One session is in only one group of a holdout, so its project's comparison is shown.
        compared = sessions.everywhere() if scope == "all" else sessions.here()
        if scope != "session":
            counted = compared
        elif self.savings.passed_through and not (compared or session or sessions.inside):
            counted = []
        else:
            counted = [sessions.choose(session)]
        self.savings.count_all(each.journal for each in counted)
        self._holdout = compare_holdout((each.journal for each in compared), *period)
        self._is_limited = period[0] > 0 or period[1] < math.inf

    def as_text(self) -> str:
        total = self.savings.total
        if not total.requests:
            if self.savings.passed_through:
                return f"DOST has pruned no request.\n{self._passed_through_note()}"
            if self._is_limited:
                return "DOST has no request from that period."
            return "DOST has seen no request yet. `dost doctor` checks that it is attached."
        headlines = [
            *_headlines(total, bool(self.savings.assumed_prices)),
            self._assumed_prices_note(),
            self._tiny_requests_note(),
            self._passed_through_note(),
            *map(_describe_quota, self.savings.quotas),
        ]
        groupings = [self._by] if self._by else [["session"], ["day"]]
        sections = [
            "\n".join(filter(None, headlines)),
            _holdout_text(self._holdout) if self._holdout else "",
            *map(self._group_table, groupings),
            self._strategy_table() if total.compared else "",
        ]
        return "\n\n".join(filter(None, sections))

    def as_json(self) -> Json:
        savings = self.savings
        total = savings.total
        return {
            "estimated": {
                "total": _estimate_json(total),
                "by_session": {name: _estimate_json(each) for (name,), each in savings.by("session").items()},
                "by_day": {day: _estimate_json(each) for (day,), each in savings.by("day").items()},
                "by_strategy": {name: asdict(saving) for name, saving in savings.by_strategy.items()},
            },
            "reported": asdict(total.reported),
            "harm": asdict(total.harm),
            "quota": [asdict(quota) for quota in savings.quotas],
            "holdout": self._holdout and {**asdict(self._holdout), "verdict": self._holdout.verdict},
            "groups": self._rows(self._by) if self._by else [],
            "passed_through": [
                {"host": host, "path": path, "requests": count}
                for (host, path), count in savings.passed_through.most_common()
            ],
            "notes": list(filter(None, [*caveats({"": Outcome(total)}), self._assumed_prices_note()])),
            "unreadable": savings.unreadable,
        }

    def as_csv(self) -> str:
        names = self._by or [name for name in Labels._fields if name != "session"]
        text = io.StringIO()
        # Text is quoted, so that a spreadsheet that splits at semicolons finds no cell inside a name.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow([*names, *_columns(Totals())])
        writer.writerows(map(_csv_cell, row.values()) for row in self._rows(names))
        return text.getvalue()

    def _groups(self, names: Sequence[str]) -> list[tuple[dict[str, str], Totals]]:
        """Return each group's labels and totals. A project goes by its folder's name unless two share one."""
        folder_names = Counter(PurePath(root).name for (root,) in self.savings.by("project"))
        groups = []
        for values, totals in self.savings.by(*names).items():
            labels = dict(zip(names, values, strict=True))
            root = labels.get("project")
            if root and folder_names[PurePath(root).name] == 1:
                labels["project"] = PurePath(root).name or root
            groups.append((labels, totals))
        return groups

    def _rows(self, names: Sequence[str]) -> list[Json]:
        return [{**labels, **_columns(totals)} for labels, totals in self._groups(names)]

    def _group_table(self, names: Sequence[str]) -> str:
        groups = [
            ([label or "(none)" for label in labels.values()], each) for labels, each in self._groups(names)
        ]
        if len(groups) > 1:
            groups.append((["Total"] + [""] * (len(names) - 1), self.savings.total))
        header = [name.capitalize() for name in names]
        header += ["Requests", "Spent", "Tokens without", "Tokens with", "Input cost", "Amount saved"]
        header += ["Recalls", "Re-reads", "Refused"]
        rows = [
            [
                *labels,
                f"{totals.requests:,}",
                format_dollars(totals.reported.dollars) if totals.reported.has_price else "-",
                f"{totals.tokens_without:,}" if totals.compared else "-",
                f"{totals.tokens_with:,}" if totals.compared else "-",
                _describe_saving(totals, totals.share_of_cost_saved) if totals.has_cost else "-",
                format_dollars(totals.dollars_saved) if totals.has_cost else "-",
                *(f"{count:,}" for count in totals.harm.numbers().values()),
            ]
            for labels, totals in groups
        ]
        return format_table(header, rows, text_columns=range(len(names)))

    def _strategy_table(self) -> str:
        has_cost = self.savings.total.has_cost
        rows = [
            (name, f"{saving.tokens_saved:,}", format_dollars(saving.dollars_saved) if has_cost else "-")
            for name, saving in self.savings.by_strategy.items()
        ]
        return (
            format_table(("Strategy", "Tokens saved", "Amount saved"), rows)
            + "\n\nDOST's own costs are its tools, handles and summaries, and its rewrites' cache misses."
            + '\n"Spent" is what the provider reported. The token counts and the savings are estimates.'
        )

    def _assumed_prices_note(self) -> str:
        if not self.savings.assumed_prices:
            return ""
        models = printable(", ".join(sorted(self.savings.assumed_prices)))
        return (
            f"The price table does not list {models}, so DOST assumed a similar model's prices."
            " The setting `model.input_price` corrects that."
        )

    def _tiny_requests_note(self) -> str:
        tiny = sum(filter(_is_mostly_schemas, self.savings.by("session").values()), Totals())
        if not tiny.requests:
            return ""
        return (
            f"DOST's own tool schemas added {plural(tiny.schema_tokens, 'token')} to"
            f" {plural(tiny.compared, 'tiny request')}, where there was next to nothing to remove."
        )

    def _passed_through_note(self) -> str:
        passed = self.savings.passed_through
        if not passed:
            return ""
        places = ", ".join(f"{host} {path}".strip() for (host, path), _ in passed.most_common(3))
        return (
            f"DOST passed on {plural(passed.total(), 'model request')} unchanged, in a format that it does"
            f" not know ({places}). The figures leave them out."
        )


def _is_mostly_schemas(totals: Totals) -> bool:
    """Whether these are tiny requests that grew, mainly by the schemas of DOST's tools."""
    is_tiny = totals.tokens_without < _TINY_REQUEST * totals.compared
    return is_tiny and 0 < -totals.tokens_saved <= 2 * totals.schema_tokens


def _describe_saving(totals: Totals, share: float | None) -> str:
    """A percentage of a tiny request looks alarming and says little, so that case is given in tokens."""
    if _is_mostly_schemas(totals):
        return f"{plural(-totals.tokens_saved, 'token')} more"
    return format_saving(share)


def _headlines(total: Totals, has_assumed_prices: bool) -> list[str]:
    reported = total.reported
    if reported.requests:
        usage = (
            f"The provider reported usage for {reported.requests:,} of {plural(total.requests, 'request')}:"
            f" {reported.input_tokens:,} input tokens ({reported.cached_tokens:,} from the cache)"
            f" and {reported.output_tokens:,} output tokens."
        )
        if reported.dollars:
            prices = "prices that include assumed ones" if has_assumed_prices else "list prices"
            usage += f" They cost {format_dollars(reported.dollars)} at {prices}."
    else:
        usage = "The provider reported no usage, so every figure rests on DOST's own count of tokens."
    lines = [usage, *caveats({"": Outcome(total)})]
    if total.has_cost:
        saving = _describe_saving(total, total.share_of_cost_saved)
        cost = (
            f"Input cost: {format_dollars(total.dollars_with)} with DOST, against an estimated"
            f" {format_dollars(total.dollars_without)} without it ({saving})."
        )
        if total.share_of_invoice_saved is not None and not _is_mostly_schemas(total):
            cost += f" With the output included: {format_saving(total.share_of_invoice_saved)}."
        lines.append(cost)
    if total.tokens_without:
        saving = _describe_saving(total, total.share_of_tokens_saved)
        lines.append(
            f"Input tokens: {format_count(total.tokens_with)} with DOST, against an estimated"
            f" {format_count(total.tokens_without)} without it ({saving})."
        )
    harm = total.harm
    lines.append(
        f"Signs of harm: {plural(harm.recalls, 'recall')}, {plural(harm.rereads, 're-read')} after a fold,"
        f" {plural(harm.refused, 'request')} refused as too long."
    )
    return lines


def _describe_quota(quota: Quota) -> str:
    whose = ", ".join(filter(None, [quota.name, quota.host, quota.key]))
    used = f"Quota ({whose}): {quota.used:.0%} used, as reported {format_ago(quota.seen)}."
    if not quota.resets:
        return used
    if quota.resets < time.time():
        return f"{used} It has been reset since."
    return f"{used} It resets on {datetime.fromtimestamp(quota.resets):%d %b at %H:%M}."


def _holdout_text(result: HoldoutResult) -> str:
    def row(name: str, group: Group) -> tuple[str, ...]:
        if group.mean_cost is None:
            return name, "0", "", ""
        if result.unit == "dollars":
            cost = format_dollars(group.mean_cost)
        else:
            cost = f"as {format_count(group.mean_cost)} uncached tokens"
        return name, f"{group.sessions:,}", cost, f"{group.mean_requests:,.1f}"

    header = ("Holdout (reported)", "Sessions", "Mean cost", "Mean requests")
    lines = [format_table(header, [row("With DOST", result.with_dost), row("Held out", result.held_out)])]
    lines.append(result.verdict)
    if result.unreported:
        lines.append(f"That leaves out {plural(result.unreported, 'session')} with no reported usage.")
    return "\n".join(lines)


def _estimate_json(totals: Totals) -> Json:
    derived = ("tokens_saved", "dollars_saved", "share_of_bill_saved", "share_of_invoice_saved")
    return {**totals.numbers(), **{name: getattr(totals, name) for name in derived}}


def _columns(totals: Totals) -> Json:
    """Return a group's figures. Each name says whether it was reported or estimated, and None is unknown."""
    reported = totals.reported
    return {
        "requests": totals.requests,
        "reported_requests": reported.requests,
        "reported_input_tokens": reported.input_tokens,
        "reported_cached_tokens": reported.cached_tokens,
        "reported_written_tokens": reported.written_tokens,
        "reported_output_tokens": reported.output_tokens,
        "reported_dollars": round(reported.dollars, 6) if reported.has_price else None,
        "estimated_tokens_without": totals.tokens_without,
        "estimated_tokens_with": totals.tokens_with,
        "estimated_dollars_saved": round(totals.dollars_saved, 6) if totals.has_cost else None,
        "estimated_share_of_bill_saved": rounded(totals.share_of_bill_saved),
        "unpriced_requests": totals.unpriced,
        **totals.harm.numbers(),
        "compared_requests": totals.compared,
        "requests_past_window": totals.past_window,
    }


def _csv_cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
