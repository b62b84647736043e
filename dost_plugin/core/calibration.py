"""Relates DOST's count of a request's tokens to the provider's.

DOST counts with one tokeniser and each provider with its own, and providers add text that DOST never sees.
Over the requests of one conversation the two counts lie close to a straight line:

    reported = scale * (counted + overhead)

DOST removes text from the history, so `scale` says what a removed token was worth.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import median
from typing import TypeVar

T = TypeVar("T")

PLAUSIBLE_SCALES = (0.6, 2.2)
"""No two tokenisers differ by more. A count beyond this is of some other text, or of several passes."""

_MAX_SAMPLES = 40
_MIN_SPREAD = 500  # tokens; the slope between two requests of nearly the same size is noise


@dataclass(frozen=True)
class TokenFit:
    scale: float = 1
    """The provider's tokens for each token that DOST counts."""
    overhead: int = 0
    """What the provider counts in every request beyond DOST's count, in DOST's tokens. It can be negative."""

    def predict(self, counted: int) -> float:
        return self.scale * (counted + self.overhead)


def is_plausible(scale: float) -> bool:
    return PLAUSIBLE_SCALES[0] <= scale <= PLAUSIBLE_SCALES[1]


def sample(requests: Sequence[T]) -> Sequence[T]:
    """Pick a few dozen evenly spaced requests, starting with the first. A fit needs no more."""
    return requests[:: 1 + len(requests) // _MAX_SAMPLES]


def fit_tokens(counts: Sequence[tuple[int, int]]) -> TokenFit | None:
    """Fit the line to pairs of (counted, reported) tokens.

    The scale is the median slope between two requests (the Theil-Sen estimator), so a few odd requests do not
    tilt it. Returns None if the requests are too close in size to give a slope, or if it is not plausible.
    """
    points = sample(counts)
    sizes = [counted for counted, _ in points]
    min_distance = max(_MIN_SPREAD, (max(sizes, default=0) - min(sizes, default=0)) / 4)
    slopes = [
        (y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in combinations(points, 2) if abs(x2 - x1) > min_distance
    ]
    if not slopes or not is_plausible(median(slopes)):
        return None
    return fit_overhead(counts, median(slopes))


def fit_scale(ratios: Sequence[float]) -> TokenFit:
    """Fit a line with no overhead to a few ratios of reported to counted tokens.

    A running session has too few requests of different sizes for `fit_tokens`. It only has to predict a
    request about as large as its latest ones, and for that their ratio is enough.
    """
    return TokenFit(median(ratios))


def fit_overhead(counts: Sequence[tuple[int, int]], scale: float) -> TokenFit:
    """Fit the line to pairs of (counted, reported) tokens, where its scale is given."""
    return TokenFit(scale, round(median(reported / scale - counted for counted, reported in counts)))
