"""What `dost stats` prints: tables, or one JSON object."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from dost_plugin.cli._terminal import ago, say, table
from dost_plugin.reports import sheet
from dost_plugin.reports.holdout import Trial
from dost_plugin.reports.savings import Quota, Savings
from dost_plugin.reports.totals import Totals
from dost_plugin.reports.wording import counted, dollars, tokens

_COLUMNS = ("Requests", "Spent", "Tokens without", "With DOST", "Bill saved", "Money saved")
_HARM = ("Recalls", "Re-reads", "Refused")


def print_tables(savings: Savings, by: Sequence[str], trial: Trial | None) -> None:
    total = savings.total
    _headlines(total)
    for quota in savings.quotas:
        say(_quota(quota))
    if trial:
        _trial(trial)
    say("\nSpent is reported, and the four columns after it are estimates.")
    for names in [by] if by else [["session"], ["day"]]:
        _groups(savings, names)
    rows = [
        (name, f"{gain.tokens_saved:,}", dollars(gain.dollars_saved) if total.priced else "unknown")
        for name, gain in savings.by_strategy.items()
    ]
    table(("Strategy (estimates)", "Tokens saved", "Money saved"), rows)
    say("DOST's own costs are its schemas, handles, tool calls, summaries and the cache misses of rewrites.")


def _headlines(total: Totals) -> None:
    reported, harm, invoice = total.reported, total.harm, total.share_of_invoice_saved
    if reported.requests:
        cost = f"{_spent(total)} at list prices, for " if reported.requests > reported.unpriced else ""
        say(
            f"Reported by the provider, for {reported.requests:,} of {total.requests:,} requests: {cost}"
            f"{reported.input_tokens:,} input tokens ({reported.cached_tokens:,} from the cache) "
            f"and {reported.output_tokens:,} output tokens."
        )
    else:
        say("The provider reported no usage, so every figure rests on DOST's own counts.")
    money = f"{dollars(total.dollars_saved)}, " if total.priced else ""
    whole = "" if invoice is None else f" and {invoice:.1%} of the invoice with its output"
    share = f"{total.share_of_bill_saved:.1%} of the input bill"
    say(f"Estimated saving, net of DOST's own costs: {money}{share}{whole}.")
    say(
        f"Signs of harm: {counted(harm.recalls, 'recall')}, {counted(harm.rereads, 're-read')} after a fold,"
        f" {counted(harm.refused, 'request')} refused as too long."
    )
    if total.share_of_bill_saved < 0:
        say("So far DOST has cost more than it has saved.")
    if total.unpriced:
        say(f"Money leaves out {total.unpriced:,} calls of unknown price; `model.input_price` sets one.")
    if total.past_window:
        say(f"Without DOST, {total.past_window:,} requests are past the window: the host would compact.")


def _spent(totals: Totals) -> str:
    reported = totals.reported
    return dollars(reported.dollars) if reported.requests > reported.unpriced else "unknown"


def _quota(quota: Quota) -> str:
    whose = ", ".join(filter(None, [quota.name, quota.host, quota.key]))
    used = f"Quota ({whose}): {quota.used:.0%} used, as reported {ago(quota.seen)}"
    if not quota.resets:
        return f"{used}."
    if quota.resets < time.time():
        return f"{used}; it has been reset since."
    return f"{used}; it resets on {datetime.fromtimestamp(quota.resets):%d %b at %H:%M}."


def _trial(trial: Trial) -> None:
    amount = dollars if trial.unit == "dollars" else lambda cost: f"{tokens(cost)} fresh tokens"
    rows = [
        (name, f"{arm.sessions:,}", amount(arm.mean_cost), f"{arm.mean_requests:,.1f}")
        if arm.mean_cost is not None
        else (name, "0", "", "")
        for name, arm in (("With DOST", trial.with_dost), ("Held out", trial.held_out))
    ]
    say()
    table(("Holdout (reported)", "Sessions", "Mean cost", "Mean requests"), rows)
    say(trial.verdict)
    if trial.unreported:
        say(f"That leaves out {counted(trial.unreported, 'session')} with no reported usage.")


def _groups(savings: Savings, names: Sequence[str]) -> None:
    groups = [
        ([label or "(none)" for label in labels.values()], one)
        for labels, one in sheet.groups(savings, names)
    ]
    if len(groups) > 1:
        groups.append((["total", *[""] * (len(names) - 1)], savings.total))
    rows = [
        (
            *labels,
            f"{one.requests:,}",
            _spent(one),
            *(f"{figure:,}" for figure in (one.tokens_without, one.tokens_with)),
            f"{one.share_of_bill_saved:z.1%}",
            dollars(one.dollars_saved) if one.priced else "unknown",
            *(f"{count:,}" for count in one.harm.figures().values()),
        )
        for labels, one in groups
    ]
    table((*map(str.capitalize, names), *_COLUMNS, *_HARM), rows, text_columns=range(len(names)))
    say()


def as_json(savings: Savings, by: Sequence[str], trial: Trial | None) -> dict[str, Any]:
    total = savings.total
    return {
        "estimated": {
            "total": _estimate_json(total),
            "by_session": {name: _estimate_json(one) for (name,), one in savings.by("session").items()},
            "by_day": {day: _estimate_json(one) for (day,), one in savings.by("day").items()},
            "by_strategy": {name: asdict(gain) for name, gain in savings.by_strategy.items()},
        },
        "reported": asdict(total.reported),
        "harm": asdict(total.harm),
        "quota": list(map(asdict, savings.quotas)),
        "holdout": trial and {**asdict(trial), "verdict": trial.verdict},
        "groups": sheet.rows(savings, by) if by else [],
        "unreadable": savings.unreadable,
    }


def _estimate_json(totals: Totals) -> dict[str, Any]:
    derived = ("tokens_saved", "dollars_saved", "share_of_bill_saved", "share_of_invoice_saved")
    return {**totals.figures(), **{name: getattr(totals, name) for name in derived}}
