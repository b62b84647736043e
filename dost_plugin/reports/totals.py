"""What requests cost without and with DOST. Totals add up, from one request to many sessions."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from dost_plugin.core.prices import Prices
from dost_plugin.providers.usage import Usage

_USUAL_OUTPUT_MULTIPLE = 5  # an output token over an input token, where prices are not known


@dataclass(frozen=True)
class Sum:
    """Adds field by field, but keeps the larger of two peaks."""

    def __add__(self, other: Self) -> Self:
        mine, theirs = vars(self), vars(other)
        added: dict[str, Any] = {
            name: max(value, theirs[name]) if name.startswith("peak") else value + theirs[name]
            for name, value in mine.items()
        }
        return type(self)(**added)

    def figures(self) -> dict[str, Any]:
        """Its own numbers, without the sums inside it."""
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: value for name, value in values if not isinstance(value, Sum)}


@dataclass(frozen=True)
class Reported(Sum):
    """What providers counted, at list prices. No estimate enters it."""

    requests: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    written_tokens: int = 0
    output_tokens: int = 0
    bill: float = 0
    """In fresh input tokens, output included."""
    dollars: float = 0
    unpriced: int = 0

    @staticmethod
    def of(usage: Usage | None, prices: Prices) -> "Reported":
        if usage is None:
            return Reported()
        bill = input_bill(usage, prices) + output_bill(usage.output, prices)
        counts = usage.input, usage.cached or 0, usage.written, usage.output
        return Reported(1, *counts, bill, bill * (prices.input or 0), int(prices.input is None))


@dataclass(frozen=True)
class Harm(Sum):
    """Signs that the model wanted something that it no longer had."""

    recalls: int = 0
    rereads: int = 0
    """Reads of text that had been read before, and folded since."""
    refused: int = 0
    """Requests that the provider refused as too long."""


@dataclass(frozen=True)
class Totals(Sum):
    requests: int = 0
    tokens_without: int = 0
    tokens_with: int = 0
    peak_without: int = 0
    """The largest request."""
    peak_with: int = 0
    bill_without: float = 0
    """Input, in fresh tokens. DOST's side also has what is written for it: summaries, and calls to it."""
    bill_with: float = 0
    dollars_without: float = 0
    dollars_with: float = 0
    output_dollars: float = 0
    """The rest of the invoice, which is the same on both sides. Only reported usage tells it."""
    unpriced: int = 0
    """Calls to a model with no known price, which the money leaves out."""
    past_window: int = 0
    """Requests that could not have been sent without DOST."""
    rewrites: int = 0
    reported: Reported = Reported()
    harm: Harm = Harm()

    @staticmethod
    def of(without: Usage, with_dost: Usage, prices: Prices) -> "Totals":
        """One request."""
        price, bills = prices.input or 0, (input_bill(without, prices), input_bill(with_dost, prices))
        return Totals(
            requests=1,
            tokens_without=without.input,
            tokens_with=with_dost.input,
            peak_without=without.input,
            peak_with=with_dost.input,
            bill_without=bills[0],
            bill_with=bills[1],
            dollars_without=bills[0] * price,
            dollars_with=bills[1] * price,
            output_dollars=output_bill(without.output, prices) * price,
            unpriced=int(prices.input is None),
        )

    def charged(self, tokens: int, bill: float, prices: Prices) -> "Totals":
        """With more on DOST's side."""
        return self + Totals(tokens_with=tokens, bill_with=bill, dollars_with=bill * (prices.input or 0))

    @property
    def priced(self) -> bool:
        return not self.unpriced or bool(self.dollars_without)

    @property
    def tokens_saved(self) -> int:
        return self.tokens_without - self.tokens_with

    @property
    def dollars_saved(self) -> float:
        return self.dollars_without - self.dollars_with

    @property
    def share_of_tokens_saved(self) -> float:
        return self.tokens_saved / self.tokens_without if self.tokens_without else 0

    @property
    def share_of_bill_saved(self) -> float:
        """Money weighs a mix of models, where all have a price."""
        if self.dollars_without and not self.unpriced:
            return self.dollars_saved / self.dollars_without
        return 1 - self.bill_with / self.bill_without if self.bill_without else 0

    @property
    def share_of_invoice_saved(self) -> float | None:
        """Output included. None where the output, or every price, is unknown."""
        invoice = self.dollars_without + self.output_dollars
        return self.dollars_saved / invoice if self.reported.requests and invoice else None


@dataclass(frozen=True)
class Score(Sum):
    """Totals, with what only a replay can tell."""

    totals: Totals = Totals()
    calling_steps: int = 0
    missing_steps: int = 0
    """Those whose calls used something out of view."""
    replayed: int = 0
    """Sessions."""
    recorded: int = 0
    """Those whose side without DOST is their recorded usage."""


def input_bill(usage: Usage, prices: Prices) -> float:
    """In fresh tokens. What is neither read from the cache nor written to it costs the plain price."""
    cached = usage.cached or 0
    fresh = usage.input - cached
    write = 1 + (prices.write - 1) * usage.written / fresh if fresh > 0 else 1
    return replace(prices, write=write, step=prices.listed_step or prices.step).bill(usage.input, cached)


def output_bill(tokens: int, prices: Prices) -> float:
    """In fresh input tokens."""
    return tokens * (
        prices.output / prices.input if prices.input and prices.output else _USUAL_OUTPUT_MULTIPLE
    )
