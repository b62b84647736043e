"""What requests cost with and without DOST. `Totals` add up, from one request to many sessions.

A "bill" is a cost in units of one uncached input token, so it exists even where a model's price is unknown.
It appears only in JSON. People are shown dollars, or no cost at all.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from dost_plugin.core.request import Prices
from dost_plugin.providers.usage import Usage

_USUAL_OUTPUT_PRICE = 5  # times the input price, for a model whose prices are unknown


@dataclass(frozen=True)
class Summable:
    """A dataclass that adds up field by field. A field named `peak_...` keeps the larger value."""

    def __add__(self, other: Self) -> Self:
        added: dict[str, Any] = {}
        for name, value in vars(self).items():
            other_value = getattr(other, name)
            added[name] = max(value, other_value) if name.startswith("peak") else value + other_value
        return type(self)(**added)

    def numbers(self) -> dict[str, Any]:
        """Return the fields that are plain numbers, by name."""
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: value for name, value in values if not isinstance(value, Summable)}


@dataclass(frozen=True)
class ReportedUsage(Summable):
    """What providers counted, at list prices. Nothing in it is an estimate."""

    requests: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    written_tokens: int = 0
    output_tokens: int = 0
    bill: float = 0
    """The bill for input and output together."""
    dollars: float = 0
    unpriced: int = 0
    """The requests to a model with no known price, which `dollars` leaves out."""

    @staticmethod
    def of(usage: Usage | None, prices: Prices) -> "ReportedUsage":
        if usage is None:
            return ReportedUsage()
        bill = input_bill(usage, prices) + output_bill(usage.output, prices)
        return ReportedUsage(
            requests=1,
            input_tokens=usage.input,
            cached_tokens=usage.cached or 0,
            written_tokens=usage.written,
            output_tokens=usage.output,
            bill=bill,
            dollars=bill * (prices.input or 0),
            unpriced=int(prices.input is None),
        )

    @property
    def has_price(self) -> bool:
        return self.requests > self.unpriced


@dataclass(frozen=True)
class Harm(Summable):
    """Signs that the model wanted something that it no longer had."""

    recalls: int = 0
    rereads: int = 0
    """Reads of text that the model had read before, and that had been folded since."""
    refused: int = 0
    """Requests that the provider refused as too long."""


@dataclass(frozen=True)
class Totals(Summable):
    """The figures of some requests.

    The tokens, bills and dollars with and without DOST cover only the requests that can be compared. Those
    counted in `past_window` and `mismatched` are left out of both.
    """

    requests: int = 0
    tokens_without: int = 0
    tokens_with: int = 0
    peak_without: int = 0
    """The tokens of the largest history, whether or not it could have been sent."""
    peak_with: int = 0
    bill_without: float = 0
    bill_with: float = 0
    """The input, plus what models wrote only because of DOST: summaries, and calls to its tools."""
    dollars_without: float = 0
    dollars_with: float = 0
    output_dollars: float = 0
    """The cost of the output, which is the same either way. Only reported usage tells it."""
    unpriced: int = 0
    """Calls to a model with no known price, which the dollars leave out."""
    free: int = 0
    """Requests to a model that costs nothing."""
    past_window: int = 0
    """Requests whose history was too long to have been sent without DOST."""
    kept_in_window: int = 0
    """Those of `past_window` that fitted with DOST."""
    peak_past_window: int = 0
    """The tokens of the largest history among them."""
    peak_window: int = 0
    """The window that they were past, in tokens, or 0 if only a provider's refusal tells of it."""
    mismatched: int = 0
    """Requests whose reported usage is far from the size of the text that DOST saw."""
    rewrites: int = 0
    schema_tokens: int = 0
    """What the schemas of DOST's tools added to `tokens_with`. Only `Savings` counts it."""
    reported: ReportedUsage = ReportedUsage()
    harm: Harm = Harm()

    @staticmethod
    def compare(without: Usage, with_dost: Usage, prices: Prices) -> "Totals":
        """Price the two versions of one request."""
        is_free = prices.input == 0
        bill_without = 0 if is_free else input_bill(without, prices)
        bill_with = 0 if is_free else input_bill(with_dost, prices)
        price = prices.input or 0
        return Totals(
            requests=1,
            tokens_without=without.input,
            tokens_with=with_dost.input,
            peak_without=without.input,
            peak_with=with_dost.input,
            bill_without=bill_without,
            bill_with=bill_with,
            dollars_without=bill_without * price,
            dollars_with=bill_with * price,
            output_dollars=output_bill(without.output, prices) * price,
            unpriced=int(prices.input is None),
            free=int(is_free),
        )

    def charge_dost(self, tokens: int, bill: float, prices: Prices) -> "Totals":
        """Add a cost that only the version with DOST has."""
        if prices.input == 0:
            bill = 0
        return self + Totals(tokens_with=tokens, bill_with=bill, dollars_with=bill * (prices.input or 0))

    def without_comparison(self) -> "Totals":
        """Keep the counts and sizes, and drop everything that a saving is worked out from."""
        return replace(
            self,
            tokens_without=0,
            tokens_with=0,
            bill_without=0,
            bill_with=0,
            dollars_without=0,
            dollars_with=0,
            output_dollars=0,
        )

    @property
    def compared(self) -> int:
        """The number of requests that the savings cover."""
        return self.requests - self.past_window - self.mismatched

    @property
    def has_cost(self) -> bool:
        return self.dollars_without > 0

    @property
    def tokens_saved(self) -> int:
        return self.tokens_without - self.tokens_with

    @property
    def dollars_saved(self) -> float:
        return self.dollars_without - self.dollars_with

    @property
    def share_of_tokens_saved(self) -> float | None:
        return self.tokens_saved / self.tokens_without if self.tokens_without else None

    @property
    def share_of_cost_saved(self) -> float | None:
        """The share of the input cost, in dollars. It covers the same requests as `dollars_saved`."""
        return self.dollars_saved / self.dollars_without if self.has_cost else None

    @property
    def share_of_bill_saved(self) -> float | None:
        """The same as `share_of_cost_saved`, but where no price is known at all it goes by the bills."""
        if self.has_cost or not self.bill_without:
            return self.share_of_cost_saved
        return 1 - self.bill_with / self.bill_without

    @property
    def share_of_invoice_saved(self) -> float | None:
        """The share of the cost of input and output together. None unless usage was reported."""
        if not (self.has_cost and self.reported.requests):
            return None
        return self.dollars_saved / (self.dollars_without + self.output_dollars)


@dataclass(frozen=True)
class Outcome(Summable):
    """The totals of some sessions, with the counts that only a replay has."""

    totals: Totals = Totals()
    steps_with_calls: int = 0
    steps_out_of_view: int = 0
    """The steps whose calls used text that DOST had removed."""
    replayed_sessions: int = 0
    sessions_with_usage: int = 0
    """The replayed sessions whose transcripts record usage."""


def input_bill(usage: Usage, prices: Prices) -> float:
    """Price a request's input. Tokens that are neither read from the cache nor written to it cost 1 each."""
    cached = usage.cached or 0
    uncached = usage.input - cached
    written_share = usage.written / uncached if uncached > 0 else 0
    as_billed = replace(
        prices, write=1 + (prices.write - 1) * written_share, step=prices.listed_step or prices.step
    )
    return as_billed.bill(usage.input, cached)


def output_bill(tokens: int, prices: Prices) -> float:
    if prices.input and prices.output:
        return tokens * prices.output / prices.input
    return tokens * _USUAL_OUTPUT_PRICE


def rounded(value: float | None, digits: int = 4) -> float | None:
    return None if value is None else round(value, digits)
