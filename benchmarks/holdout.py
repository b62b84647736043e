"""How often the holdout's 95% interval covers the true saving, on seeded draws from the recorded sessions."""

import random
from statistics import fmean, median

from benchmarks import sessions
from dost_plugin.hosts.transcripts.files import read
from dost_plugin.reports.holdout import saving_interval
from dost_plugin.reports.replay.batch import Batch

CASES = ((100, 0.1), (200, 0.1), (500, 0.1), (2_000, 0.1), (40, 0.5), (200, 0.5))


def true_saving(costs):
    """`costs` has each session's, without DOST and with it."""
    return 1 - fmean(with_dost for _, with_dost in costs) / fmean(without for without, _ in costs)


def intervals(costs, size, share, draws):
    """Of the draws that had enough sessions for one. A session is seen on one side only."""
    lots = random.Random(f"{size} {share}")
    for _ in range(draws):
        drawn = [(pair, lots.random() < share) for pair in lots.choices(costs, k=size)]
        with_dost = [pair[1] for pair, held_out in drawn if not held_out]
        if interval := saving_interval(with_dost, [pair[0] for pair, held_out in drawn if held_out]):
            yield interval


def main():
    batch = Batch(read, [{"preset": "balanced"}])
    for path in sessions.paths():
        batch.add(path, lambda share: None)
    totals = (result.outcomes["balanced"].totals for result in batch.results)
    report([(each.bill_without, each.bill_with) for each in totals])


def report(costs):
    true = true_saving(costs)
    print(f"{len(costs)} sessions, replayed; the true saving is {true:.0%}. 1,000 draws a row.\n")
    print(
        "| Sessions | Held out | Draws with an interval | It covers | It shows a saving | Median interval |"
    )
    print("|---" * 6 + "|")
    for size, share in CASES:
        found = list(intervals(costs, size, share, 1_000))
        covers, shows = fmean(low <= true <= high for low, high in found), fmean(low > 0 for low, _ in found)
        low, high = map(median, zip(*found, strict=True))
        case = f"{size:,} | {share:.0%} | {len(found):,}"
        print(f"| {case} | {covers:.0%} | {shows:.0%} | {low:.0%} to {high:.0%} |")


if __name__ == "__main__":
    main()
