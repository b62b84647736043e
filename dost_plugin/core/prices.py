"""What a request costs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prices:
    """A model's prices. Those of the cache are multiples of the price of an uncached input token."""

    read: float
    """The price of a token that is read from the cache, such as 0.1."""
    write: float
    """The price of a token that is written to the cache, such as 1.25."""
    lifetime: float
    """Seconds for which an unused cache lives."""
    input: float | None = None
    """The price of an uncached input token in dollars, if it is known."""
    output: float | None = None
    step: int | None = None
    """The size above which every token costs `step_factor` times as much."""
    step_factor: float = 1.0
    listed_step: int | None = None
    """`step` is in DOST's count of tokens; this is the same size in the provider's."""

    def bill(self, tokens: int, cached: int) -> float:
        """Returns the input cost of a request, in uncached tokens."""
        factor = self.step_factor if self.step and tokens > self.step else 1.0
        return factor * (self.read * cached + self.write * (tokens - cached))
