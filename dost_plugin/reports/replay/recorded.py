"""Prices a replay from the transcript's own usage, and keeps the score of how well the model fits it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from dost_plugin.core.prices import Prices
from dost_plugin.providers.models import Profile
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.replay.fit import Fit
from dost_plugin.reports.replay.transcript import RecordedRequest
from dost_plugin.reports.sides import Shape, both_sides
from dost_plugin.reports.totals import Reported, Totals
from dost_plugin.store.record import Record


@dataclass(frozen=True)
class Agreement:
    """The fitted model, and how near it comes to the record."""

    scale: float
    """The provider's tokens for each that DOST counts."""
    unseen_tokens: int
    """What each request held beyond the transcript, by the provider's count."""
    cache_lifetime: float
    size_error: float
    """The model's sizes are off by this share, on average."""
    cache_agreement: float
    """The share of requests whose history hit or missed the cache as its lifetime predicts."""


class Recorded:
    def __init__(self, fit: Fit, profile: Callable[[str], Profile]) -> None:
        self._fit, self._profile = fit, profile
        self.costs: dict[str, Totals] = {}
        """By record key."""
        self.aside = Totals()
        """Requests that cost the same with DOST."""
        self.unrecorded = 0
        self._sizes: list[tuple[float, int]] = []
        self._predicted: list[bool] = []
        self._lifetimes: Counter[float] = Counter()

    def add(self, original: RecordedRequest, record: Record) -> Usage | None:
        """Returns what the provider would have reported with DOST."""
        line = self._fit.line(original)
        unseen = line.unseen - self._fit.filler(original)
        raw, sent = Shape.without_dost(record).plus(unseen), Shape.with_dost(record).plus(unseen)
        if (usage := original.usage) is None:
            self.unrecorded += 1
            self.costs[record.key] = _unrecorded(raw, sent, line.scale, record.prices)
            return None
        prices = self._prices(record, original, usage)
        without, with_dost = both_sides(usage, raw, sent)
        self.costs[record.key] = replace(
            Totals.of(without, with_dost, prices), reported=Reported.of(usage, prices)
        )
        self._sizes.append((line.scale * raw.tokens, usage.input))
        self._lifetimes[prices.lifetime] += 1
        if record.figures.pause and usage.cached is not None:
            hit = usage.cached * raw.tokens / usage.input > (raw.head + raw.shared) / 2
            self._predicted.append(hit == bool(raw.cached))
        return with_dost

    def set_aside(self, model: str, usage: Usage, written_long: int = 0) -> None:
        known = self._profile(model)
        prices = Prices(
            read=known.cache_read,
            write=_write_price(known, usage, written_long),
            lifetime=known.cache_lifetime,
            input=known.input_price,
            output=known.output_price,
            step=known.price_step,
            step_factor=known.price_step_factor,
        )
        same = replace(Totals.of(usage, usage, prices), peak_without=0, peak_with=0)
        self.aside += replace(same, reported=Reported.of(usage, prices))

    def agreement(self) -> Agreement | None:
        if not self._sizes:
            return None
        line = self._fit.main
        error = sum(abs(fitted - size) for fitted, size in self._sizes) / sum(size for _, size in self._sizes)
        right = sum(self._predicted) / len(self._predicted) if self._predicted else 1
        lifetime = self._lifetimes.most_common(1)[0][0]
        unseen = round(line.scale * max(0, line.unseen))
        return Agreement(round(line.scale, 3), unseen, lifetime, round(error, 4), round(right, 4))

    def _prices(self, record: Record, request: RecordedRequest, usage: Usage) -> Prices:
        if not request.written_long:
            return record.prices
        return replace(
            record.prices, write=_write_price(self._profile(record.model), usage, request.written_long)
        )


def _write_price(known: Profile, usage: Usage, written_long: int) -> float:
    long = min(1, written_long / usage.written) if usage.written else 0
    return long * known.cache_write_long + (1 - long) * known.cache_write


def _unrecorded(raw: Shape, sent: Shape, scale: float, prices: Prices) -> Totals:
    """An interrupted request is on neither side's bill. A rewrite on it would be, with the next request."""
    sizes = Totals(requests=1, peak_without=round(scale * raw.tokens), peak_with=round(scale * sent.tokens))
    missed = max(0, (sent.tokens - sent.cached) - (raw.tokens - raw.cached)) if sent.rewritten else 0
    return sizes.charged(0, scale * missed * (prices.write - prices.read), prices)
