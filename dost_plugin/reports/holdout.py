"""Compares what sessions really cost with and without DOST, where a holdout assigned them at random."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import NormalDist, fmean

from dost_plugin.core.errors import DostError
from dost_plugin.reports.costs import ReportedUsage, Totals
from dost_plugin.reports.timeline import summary_costs
from dost_plugin.store.journal import Journal

MIN_SESSIONS = 10
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Group:
    sessions: int
    mean_cost: float | None
    mean_requests: float | None


@dataclass(frozen=True)
class HoldoutResult:
    with_dost: Group
    held_out: Group
    unit: str
    """The unit of the costs: `dollars`, or `fresh tokens` (uncached input tokens) if a price is missing."""
    unreported: int
    """The sessions that are left out because no usage was reported for them."""
    share_saved: float | None
    """The share of the cost of input and output together. None while there are too few sessions."""
    interval: tuple[float, float] | None
    """The 95% confidence interval of `share_saved`."""

    @property
    def verdict(self) -> str:
        if self.interval is None or self.share_saved is None:
            return (
                f"Too few sessions to tell: each group needs at least {MIN_SESSIONS}, and usually many more."
            )
        low, high = self.interval
        found = (
            f"{_less_or_more(self.share_saved)} (95% interval: {_less_or_more(low)} to {_less_or_more(high)})"
        )
        if low <= 0 <= high:
            return f"Too few sessions to tell whether DOST saves. So far a session with it costs {found}."
        return f"A session with DOST costs {found}."


def _less_or_more(share: float) -> str:
    return f"{abs(share):.0%} {'less' if share >= 0 else 'more'}"


def compare_holdout(
    journals: Iterable[Journal], since: float = 0, until: float = math.inf
) -> HoldoutResult | None:
    """Compare the sessions that began in a period and ran under a holdout throughout, if there are any."""
    with_dost: list[Totals] = []
    held_out: list[Totals] = []
    unreported = 0
    for journal in journals:
        with suppress(DostError):  # `Savings` names a session that cannot be read
            latest = journal.record()
            if not (latest and latest.holdout):
                continue
            records = [record for record in journal.records() if not record.inherited]
            if not (
                records and all(record.holdout for record in records) and since <= records[0].time < until
            ):
                continue
            reported = sum((ReportedUsage.of(r.usage, r.prices) for r in records), ReportedUsage())
            if not reported.requests:
                unreported += 1
                continue
            summaries = [cost for _, cost in summary_costs(journal, records)]
            group = held_out if records[0].held_out else with_dost
            group.append(sum(summaries, Totals(requests=len(records), reported=reported)))
    if not (with_dost or held_out or unreported):
        return None

    priced = all(each.reported.dollars and not each.reported.unpriced for each in with_dost + held_out)
    costs_with = [_cost(session, priced) for session in with_dost]
    costs_without = [_cost(session, priced) for session in held_out]
    interval = saving_interval(costs_with, costs_without)
    return HoldoutResult(
        with_dost=_group(with_dost, costs_with),
        held_out=_group(held_out, costs_without),
        unit="dollars" if priced else "fresh tokens",
        unreported=unreported,
        share_saved=1 - fmean(costs_with) / fmean(costs_without) if interval else None,
        interval=interval,
    )


def _cost(session: Totals, priced: bool) -> float:
    """Add the summaries that DOST asked for to the reported cost of input and output."""
    if priced:
        return session.reported.dollars + session.dollars_with
    return session.reported.bill + session.bill_with


def _group(sessions: Sequence[Totals], costs: Sequence[float]) -> Group:
    if not sessions:
        return Group(0, None, None)
    return Group(len(sessions), fmean(costs), fmean(session.requests for session in sessions))


def saving_interval(with_dost: Sequence[float], held_out: Sequence[float]) -> tuple[float, float] | None:
    """Return a 95% interval for the share of the mean cost that DOST saves, given each session's cost.

    A few long sessions make up most of the cost. A small group often has none of them, and then looks both
    cheap and steady, so the textbook interval is too narrow just when it is wrong. Each end is therefore
    taken as if the group that would move it had one more session, as costly as the costliest seen.
    """
    if min(len(with_dost), len(held_out)) < MIN_SESSIONS:
        return None
    costliest = max(*with_dost, *held_out)
    log_ratios = [
        *_log_ratio_interval(with_dost, held_out),
        *_log_ratio_interval([*with_dost, costliest], held_out),
        *_log_ratio_interval(with_dost, [*held_out, costliest]),
    ]
    savings = [1 - math.exp(log_ratio) for log_ratio in log_ratios]
    return min(savings), max(savings)


def _log_ratio_interval(one: Sequence[float], other: Sequence[float]) -> tuple[float, float]:
    """Return Welch's interval for the log of the ratio of two means, by the delta method."""
    centre = math.log(fmean(one) / fmean(other))
    one_variance = _variance_of_log_mean(one)
    other_variance = _variance_of_log_mean(other)
    variance = one_variance + other_variance
    if not variance:
        return centre, centre
    degrees_of_freedom = 1 / (
        (one_variance / variance) ** 2 / (len(one) - 1) + (other_variance / variance) ** 2 / (len(other) - 1)
    )
    margin = _students_t(degrees_of_freedom) * math.sqrt(variance)
    return centre - margin, centre + margin


def _variance_of_log_mean(costs: Sequence[float]) -> float:
    mean = fmean(costs)
    return fmean((cost / mean - 1) ** 2 for cost in costs) / (len(costs) - 1)


def _students_t(degrees: float) -> float:
    """Return the 97.5th percentile by Fisher's series, which is within 0.005 from nine degrees of freedom."""
    return _Z + (_Z**3 + _Z) / (4 * degrees) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * degrees**2)
