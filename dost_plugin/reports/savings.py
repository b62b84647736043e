"""What live sessions have cost and saved, in total and by group, for `dost stats`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

from dost_plugin.core.errors import DostError
from dost_plugin.reports.timeline import Timeline
from dost_plugin.reports.totals import Sum, Totals
from dost_plugin.store.journal import Journal, tenant_of
from dost_plugin.store.project import root_of
from dost_plugin.store.record import Record

OWN_COSTS = "DOST's own costs"


class Labels(NamedTuple):
    """What requests can be grouped by. Each is empty where it is unknown."""

    day: str
    project: str
    model: str
    host: str
    key: str
    """The start of a hash of the API key, where a gateway names one."""
    session: str


@dataclass(frozen=True)
class Gain(Sum):
    tokens_saved: int = 0
    dollars_saved: float = 0


@dataclass(frozen=True)
class Quota:
    """A subscriber's allowance, as the provider last reported it."""

    name: str
    used: float
    resets: float | None
    seen: float
    host: str
    key: str


@dataclass
class Savings:
    unreadable: dict[str, str] = field(default_factory=dict)
    """The cause, by session."""
    _cells: dict[Labels, Totals] = field(default_factory=lambda: defaultdict(Totals))
    _gains: dict[str, Gain] = field(default_factory=lambda: defaultdict(Gain))
    _quotas: dict[tuple[str, str, str], Quota] = field(default_factory=dict)

    @property
    def total(self) -> Totals:
        return sum(self._cells.values(), Totals())

    def by(self, *names: str) -> dict[tuple[str, ...], Totals]:
        """Sessions keep the order in which they were counted; all else is sorted."""
        groups: dict[tuple[str, ...], Totals] = defaultdict(Totals)
        for labels, totals in self._cells.items():
            groups[tuple(getattr(labels, name) for name in names)] += totals
        return dict(groups.items() if names == ("session",) else sorted(groups.items()))

    @property
    def by_strategy(self) -> dict[str, Gain]:
        """Each before costs. The last row holds those, so the rows add up to the total."""
        gains = dict(sorted(self._gains.items(), key=lambda pair: -pair[1].tokens_saved))
        total, gross = self.total, sum(gains.values(), Gain())
        own = Gain(total.tokens_saved - gross.tokens_saved, total.dollars_saved - gross.dollars_saved)
        return {**gains, OWN_COSTS: own}

    @property
    def quotas(self) -> list[Quota]:
        return [quota for _, quota in sorted(self._quotas.items())]

    def count_all(self, journals: Sequence[Journal], since: float = 0, until: float = math.inf) -> None:
        """A session that cannot be read is noted, and costs no other."""
        for journal in journals:
            try:
                self.count(journal, since, until)
            except DostError as error:
                self.unreadable[journal.session] = str(error)

    def count(self, journal: Journal, since: float = 0, until: float = math.inf) -> None:
        timeline, folder, tenant = Timeline(journal), journal.project(), tenant_of(journal.session)
        labels = Labels(
            "", root_of(folder) if folder else "", "", "", tenant and f"key-{tenant[:12]}", journal.session
        )
        for moment in timeline.moments:
            record = moment.record
            labels = labels._replace(day=_day(record.time), model=record.model, host=record.host)
            if since <= record.time < until:
                self._cells[labels] += moment.cost
                before = None if moment.before is None else timeline.moments[moment.before].record
                self._credit(record, before, moment.scale)
                self._note_quotas(record, labels)
        for time, cost in timeline.summaries:
            if since <= time < until:
                self._cells[labels._replace(day=_day(time))] += cost

    def _credit(self, record: Record, before: Record | None, scale: float) -> None:
        """A removed token would have been read from the cache, unless it is new or the cache is cold."""
        prices, figures = record.prices, record.figures
        if record.usage and record.usage.cached is not None and not record.usage.written:
            prices = replace(prices, write=1)
        for strategy, tokens in figures.saved.items():
            earlier = before.figures.saved.get(strategy, 0) if before else 0
            fresh = tokens if not figures.raw_cached else 0 if record.rewrite else tokens - earlier
            bill = prices.write * fresh + prices.read * (tokens - fresh)
            self._gains[strategy] += Gain(round(scale * tokens), scale * bill * (prices.input or 0))

    def _note_quotas(self, record: Record, labels: Labels) -> None:
        for name, window in (record.quota or {}).items():
            place = labels.key, labels.host, name
            used = window.get("used") if isinstance(window, dict) else None
            newer = place not in self._quotas or self._quotas[place].seen <= record.time
            if newer and isinstance(used, int | float):
                self._quotas[place] = Quota(
                    name, used, window.get("resets"), record.time, labels.host, labels.key
                )


def _day(time: float) -> str:
    return str(date.fromtimestamp(time))
