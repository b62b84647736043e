"""Adds up what live sessions have cost and saved over a period, in total and by group."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from dost_plugin.api import Dost
from dost_plugin.core.errors import DostError, StoreError
from dost_plugin.providers.models import profile
from dost_plugin.reports.costs import Summable, Totals
from dost_plugin.reports.summary import window_note
from dost_plugin.reports.timeline import PastRequest, Timeline
from dost_plugin.reports.wording import format_saving, plural
from dost_plugin.settings.schema import ModelSettings
from dost_plugin.store.journal import Journal
from dost_plugin.store.names import tenant_of
from dost_plugin.store.project import root_of
from dost_plugin.store.record import Record

OWN_COSTS = "DOST's own costs"

_AGO = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(m|h|d|w)")
_SECONDS = {"m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_DAYS_BACK = {"today": 0, "yesterday": 1}


class Labels(NamedTuple):
    """What requests can be grouped by. A label is empty where it is unknown."""

    day: str
    project: str
    model: str
    host: str
    key: str
    """The start of a hash of the API key, where a gateway names one."""
    session: str


@dataclass(frozen=True)
class StrategySaving(Summable):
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


class Savings:
    def __init__(self, since: float = 0, until: float = math.inf) -> None:
        self.since = since
        self.until = until
        self.unreadable: dict[str, str] = {}
        """By session: why it could not be read."""
        self.passed_through: Counter[tuple[str, str]] = Counter()
        """By host and path: the model requests in a format that DOST does not know."""
        self.assumed_prices: set[str] = set()
        """The models that were priced as a similar model, because they are not in the price table."""
        self._totals: dict[Labels, Totals] = defaultdict(Totals)
        self._by_strategy: dict[str, StrategySaving] = defaultdict(StrategySaving)
        self._quotas: dict[tuple[str, str, str], Quota] = {}

    @property
    def total(self) -> Totals:
        return sum(self._totals.values(), Totals())

    def by(self, *names: str) -> dict[tuple[str, ...], Totals]:
        """Group the totals by some of the `Labels`. All groups but sessions are sorted."""
        groups: dict[tuple[str, ...], Totals] = defaultdict(Totals)
        for labels, totals in self._totals.items():
            groups[tuple(getattr(labels, name) for name in names)] += totals
        return dict(groups.items() if names == ("session",) else sorted(groups.items()))

    @property
    def by_strategy(self) -> dict[str, StrategySaving]:
        """What each strategy removed. A last row holds DOST's own costs, so the rows add up to the total."""
        rows = dict(sorted(self._by_strategy.items(), key=lambda pair: -pair[1].tokens_saved))
        net = self.total
        gross = sum(rows.values(), StrategySaving())
        rows[OWN_COSTS] = StrategySaving(
            net.tokens_saved - gross.tokens_saved, net.dollars_saved - gross.dollars_saved
        )
        return rows

    @property
    def quotas(self) -> list[Quota]:
        return [quota for _, quota in sorted(self._quotas.items())]

    def count_all(self, journals: Iterable[Journal]) -> None:
        """Count several sessions. One that cannot be read is noted, and the rest are still counted."""
        for journal in journals:
            try:
                self.count(journal)
            except DostError as error:
                self.unreadable[journal.session] = str(error)

    def count(self, journal: Journal) -> None:
        timeline = Timeline(journal)
        folder = journal.project()
        tenant = tenant_of(journal.session)
        labels = Labels(
            day="",
            project=root_of(folder) if folder else "",
            model="",
            host="",
            key=f"key-{tenant[:12]}" if tenant else "",
            session=journal.session,
        )
        for request in timeline.requests:
            record = request.record
            labels = labels._replace(day=_local_day(record.time), model=record.model, host=record.host)
            if self._covers(record.time):
                self._totals[labels] += request.totals
                self._note_quotas(record, labels)
                if request.totals.compared:
                    self._credit_strategies(request)
                    added = max(0, record.figures.tool_tokens - record.figures.raw_tool_tokens)
                    self._totals[labels] += Totals(schema_tokens=round(request.correction.scale * added))
                if _has_assumed_price(record):
                    self.assumed_prices.add(record.model)
        for written_at, cost in timeline.summaries:
            if self._covers(written_at):
                self._totals[labels._replace(day=_local_day(written_at))] += cost

    def count_passed_through(self, project: Journal) -> None:
        """Count a project's requests in unknown formats. They belong to no session, and are stored by day."""
        for row in project.store.table(project.session, "passed_through").values():
            if self._covers(row["time"]):
                self.passed_through[row["host"], row["path"]] += row["count"]

    def _covers(self, timestamp: float) -> bool:
        return self.since <= timestamp < self.until

    def _credit_strategies(self, request: PastRequest) -> None:
        """A removed token would have been read from the cache, unless it is new or the cache was cold."""
        record = request.record
        prices = record.prices
        if record.usage and record.usage.cached is not None and not record.usage.written:
            prices = replace(prices, write=1)
        earlier = request.previous.record.figures.saved if request.previous else {}
        scale = request.correction.scale
        for strategy, tokens in record.figures.saved.items():
            if not record.figures.raw_cached:
                uncached = tokens
            elif record.rewrite:
                uncached = 0
            else:
                uncached = tokens - earlier.get(strategy, 0)
            bill = prices.write * uncached + prices.read * (tokens - uncached)
            dollars = scale * bill * (prices.input or 0)
            self._by_strategy[strategy] += StrategySaving(round(scale * tokens), dollars)

    def _note_quotas(self, record: Record, labels: Labels) -> None:
        for name, allowance in (record.quota or {}).items():
            key = (labels.key, labels.host, name)
            used = allowance.get("used") if isinstance(allowance, dict) else None
            is_newest = key not in self._quotas or self._quotas[key].seen <= record.time
            if is_newest and isinstance(used, int | float):
                self._quotas[key] = Quota(
                    name, used, allowance.get("resets"), record.time, labels.host, labels.key
                )


def _has_assumed_price(record: Record) -> bool:
    """A price that the user has set differs from the one that DOST would assume."""
    default = profile(record.model, ModelSettings())
    return bool(default.guess and record.prices.input) and record.prices.input == default.input_price


def describe_run(dost: Dost, sessions: Iterable[str], since: float) -> str:
    """Say what DOST saved in some sessions, for the last line of `dost run`."""
    if dost.settings() is None:
        return "DOST was off, so every request went out as it was."
    savings = Savings(since)
    try:
        for session in sessions:
            savings.count(dost.journal(session))
    except StoreError as error:
        return f"DOST cannot say what it saved. {error}"
    total = savings.total
    if not total.requests:
        return "DOST saw no conversation. If the host held one, its provider is set where DOST does not look."
    sentences = [window_note(total)] if total.past_window else []
    if total.tokens_without:
        figures = f"tokens: {format_saving(total.share_of_tokens_saved)}"
        if total.has_cost:
            figures += f"; estimated input cost: {format_saving(total.share_of_cost_saved)}"
        sentences.append(
            f"DOST sent {total.tokens_with:,} tokens in place of {total.tokens_without:,}"
            f" in {plural(total.compared, 'request')} ({figures})."
        )
    return " ".join(sentences) or f"DOST handled {plural(total.requests, 'request')}."


def parse_period(since: str | None, until: str | None, now: float) -> tuple[float, float]:
    """Turn `--since` and `--until` into Unix seconds. A day is local, and counts whole at either end."""
    start = -math.inf if since is None else _parse_time(since, now, "--since")
    end = math.inf if until is None else _parse_time(until, now, "--until")
    if start >= end:
        raise DostError(f"--since {since} is not before --until {until}.")
    return start, end


def _parse_time(typed: str, now: float, option: str) -> float:
    text = typed.strip()
    if ago := _AGO.fullmatch(text.lower()):
        return now - float(ago[1]) * _SECONDS[ago[2]]
    with suppress(ValueError, OverflowError, OSError):
        day = _parse_day(text, now)
        if day is None:
            return datetime.fromisoformat(text).timestamp()
        if option == "--until":
            day += timedelta(days=1)
        return datetime.combine(day, time()).timestamp()
    raise DostError(
        f"{option} cannot be {typed!r}. Give a day (2026-03-31, today, yesterday), a time (2026-03-31T14:00)"
        " or how long ago (90m, 12h, 7d, 2w)."
    )


def _parse_day(text: str, now: float) -> date | None:
    if text.lower() in _DAYS_BACK:
        return date.fromtimestamp(now) - timedelta(days=_DAYS_BACK[text.lower()])
    with suppress(ValueError):
        return date.fromisoformat(text)
    return None


def _local_day(timestamp: float) -> str:
    return str(date.fromtimestamp(timestamp))
