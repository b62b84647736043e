"""The holdout's interval covers the true saving, though a few sessions make most of the cost."""

import json
import random
from itertools import accumulate
from statistics import fmean

import pytest

from benchmarks import sessions
from benchmarks.holdout import intervals, true_saving
from dost_plugin.reports.holdout import saving_interval
from tests.support.shared import needs_shared

CASES = pytest.mark.parametrize(("size", "share"), [(100, 0.1), (500, 0.1), (40, 0.5)])


def coverage(costs, size, share):
    true, found = true_saving(costs), list(intervals(costs, size, share, 300))
    assert len(found) > 100
    return fmean(low <= true <= high for low, high in found)


@pytest.fixture(scope="module")
def recorded():
    """Each session's cached bill, whole and with its history capped. `benchmarks.holdout` uses the engine."""
    costs = []
    for path in sessions.paths():
        messages = sessions.read(path)["messages"]
        grown = zip(messages, accumulate(len(json.dumps(message)) // 4 for message in messages), strict=True)
        sizes = [10_000 + size for message, size in grown if message["role"] == "assistant"]
        costs.append(
            [1.15 * sizes[-1] + 0.1 * sum(min(size, cap) for size in sizes) for cap in (1e9, 40_000)]
        )
    return costs


@needs_shared
@CASES
def test_it_covers_on_draws_from_the_recorded_sessions(recorded, size, share):
    assert coverage(recorded, size, share) >= 0.9


@CASES
@pytest.mark.parametrize("power", [0.75, 1, 1.1], ids=["saves", "does nothing", "costs more"])
def test_it_covers_with_a_heavier_tail(size, share, power):
    lots = random.Random(1)
    costs = [lots.lognormvariate(0, 1.5) for _ in range(2_000)]
    assert coverage([(cost, cost**power if cost > 1 else cost) for cost in costs], size, share) >= 0.9


def test_it_is_narrow_where_it_can_be_and_absent_with_too_few():
    lots = random.Random(2)
    with_dost, held_out = ([lots.uniform(mean / 2, 1.5 * mean) for _ in range(300)] for mean in (1, 2))
    assert saving_interval(with_dost, held_out) == pytest.approx((0.475, 0.525), abs=0.025)
    assert saving_interval(with_dost, held_out[:9]) is None
    assert saving_interval([3] * 10, [3] * 10) == (0, 0)
