"""Compares what sessions really cost with DOST and without, where a holdout drew them by lot."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from dost_plugin.core.errors import DostError
from dost_plugin.reports.interval import FEWEST, saving_interval
from dost_plugin.reports.timeline import summary_costs
from dost_plugin.reports.totals import Reported, Totals
from dost_plugin.store.journal import Journal


@dataclass(frozen=True)
class Arm:
    sessions: int
    mean_cost: float | None
    mean_requests: float | None


@dataclass(frozen=True)
class Trial:
    with_dost: Arm
    held_out: Arm
    unit: str
    """Of the costs: `dollars`, or `fresh tokens` where any model has no price."""
    unreported: int
    """Sessions that are left out, since no usage was reported for them."""
    share_saved: float | None
    """Of the whole invoice. None, like the 95% `interval`, while there are too few sessions."""
    interval: tuple[float, float] | None

    @property
    def verdict(self) -> str:
        if self.interval is None or self.share_saved is None:
            return f"Too few sessions to tell: each group needs at least {FEWEST}, and usually many more."
        low, high = self.interval
        found = f"{_saving(self.share_saved)} (95% interval: from {_saving(low)} to {_saving(high)})"
        if low <= 0 <= high:
            return f"Too few sessions to tell whether DOST saves. So far a session with it costs {found}."
        return f"A session with DOST costs {found}."


def _saving(share: float) -> str:
    return f"{abs(share):.0%} {'less' if share >= 0 else 'more'}"


def compare(journals: Iterable[Journal], since: float = 0, until: float = math.inf) -> Trial | None:
    """Whole sessions that began in the period, and ran under a holdout throughout. None if there are none."""
    arms: dict[bool, list[Totals]] = {False: [], True: []}
    for journal in journals:
        with suppress(DostError):  # whoever counts the savings names it
            if not ((latest := journal.record()) and latest.holdout):
                continue
            records = [record for record in journal.records() if not record.inherited]
            if records and all(record.holdout for record in records) and since <= records[0].time < until:
                reported = sum((Reported.of(record.usage, record.prices) for record in records), Reported())
                spent = Totals(requests=len(records), reported=reported)
                summaries = (cost for _, cost in summary_costs(journal, records))
                arms[records[0].held_out].append(sum(summaries, spent))
    drawn = [*arms[False], *arms[True]]
    if not drawn:
        return None
    priced = all(one.reported.dollars and not one.reported.unpriced for one in drawn if one.reported.requests)
    groups = [[session for session in arms[held] if session.reported.requests] for held in (False, True)]
    costs = [[_cost(session, priced) for session in group] for group in groups]
    interval = saving_interval(*costs)
    return Trial(
        with_dost=_arm(groups[0], costs[0]),
        held_out=_arm(groups[1], costs[1]),
        unit="dollars" if priced else "fresh tokens",
        unreported=len(drawn) - sum(map(len, groups)),
        share_saved=interval and 1 - fmean(costs[0]) / fmean(costs[1]),
        interval=interval,
    )


def _cost(session: Totals, priced: bool) -> float:
    """All that was reported, output too, and the summaries that DOST had written."""
    if priced:
        return session.reported.dollars + session.dollars_with
    return session.reported.bill + session.bill_with


def _arm(sessions: Sequence[Totals], costs: Sequence[float]) -> Arm:
    if not sessions:
        return Arm(0, None, None)
    return Arm(len(sessions), fmean(costs), fmean(session.requests for session in sessions))
