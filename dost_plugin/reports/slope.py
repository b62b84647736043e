"""Fits DOST's count of a conversation to the provider's: `reported = scale * (counted + unseen)`.

Providers count a prompt and its schemas at another rate than the history, and add text of their own. DOST
removes history, so it is the history's rate that says what was saved.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import median
from typing import TypeVar

_T = TypeVar("_T")
_SAMPLES = 40
_APART = 500  # tokens; the slope between two requests of nearly one size is noise
_PLAUSIBLE = (0.6, 2.0)


@dataclass(frozen=True)
class FittedLine:
    scale: float = 1
    unseen: int = 0
    """By DOST's count."""


def sample(requests: Sequence[_T]) -> Sequence[_T]:
    return requests[:: 1 + len(requests) // _SAMPLES]


def slope(points: Sequence[tuple[int, int]]) -> float | None:
    """Of (counted, reported), by Theil and Sen, so that a few odd requests do not tilt it."""
    sizes, pairs = [counted for counted, _ in points], combinations(points, 2)
    apart = max(_APART, (max(sizes) - min(sizes)) / 4)
    slopes = [(y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in pairs if abs(x2 - x1) > apart]
    return median(slopes) if slopes and _PLAUSIBLE[0] <= median(slopes) <= _PLAUSIBLE[1] else None


def line_through(points: Sequence[tuple[int, int]], scale: float) -> FittedLine:
    return FittedLine(scale, round(median(reported / scale - counted for counted, reported in points)))
