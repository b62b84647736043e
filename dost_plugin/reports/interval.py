"""A 95% interval for the share of the mean cost that DOST saves.

A few long sessions make most of a bill. A small group has often drawn none, and then looks both cheap and
steady, so the textbook interval is too narrow just when it is wrong. Each end is therefore taken as if the
group that would move it had one more session, as dear as the dearest seen in either.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

FEWEST = 10
_Z = NormalDist().inv_cdf(0.975)


def saving_interval(with_dost: Sequence[float], held_out: Sequence[float]) -> tuple[float, float] | None:
    """Of each session's cost. None where either group has too few."""
    if min(len(with_dost), len(held_out)) < FEWEST:
        return None
    dearest = max(*with_dost, *held_out)
    pairs = (with_dost, held_out), ([*with_dost, dearest], held_out), (with_dost, [*held_out, dearest])
    ends = [1 - math.exp(end) for pair in pairs for end in _log_ratio(*pair)]
    return min(ends), max(ends)


def _log_ratio(one: Sequence[float], other: Sequence[float]) -> tuple[float, float]:
    """Welch's interval for the log of the ratio of two means, by the delta method."""
    middle, variances = math.log(fmean(one) / fmean(other)), (_log_variance(one), _log_variance(other))
    if not (variance := sum(variances)):
        return middle, middle
    freedom = 1 / sum(
        (v / variance) ** 2 / (len(g) - 1) for v, g in zip(variances, (one, other), strict=True)
    )
    reach = _student(freedom) * math.sqrt(variance)
    return middle - reach, middle + reach


def _log_variance(costs: Sequence[float]) -> float:
    """Of the log of their mean."""
    mean = fmean(costs)
    return fmean((cost / mean - 1) ** 2 for cost in costs) / (len(costs) - 1)


def _student(freedom: float) -> float:
    """The 97.5th percentile of Student's t, by Fisher's series: within 0.005 from nine degrees up."""
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
