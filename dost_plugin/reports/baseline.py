"""A live request beside the one that the host would have made had DOST not been there."""

from collections import defaultdict
from dataclasses import replace

from dost_plugin.core.conversation import MESSAGE_TOKENS, Call, Head, Step
from dost_plugin.core.toolbox import own_name
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.sides import Shape, both_sides
from dost_plugin.reports.slope import line_through, sample, slope
from dost_plugin.reports.totals import Reported, Totals, output_bill
from dost_plugin.store.archive import Archive
from dost_plugin.store.record import Record


class Baseline:
    """Without DOST there would be no schemas for its tools, no calls to them, and no requests for those."""

    def __init__(self, archive: Archive, records: list[Record], heads: dict[str, Head]) -> None:
        self._steps = archive.by_number
        self._names = {name for record in records for name in record.own_tools or ()}
        self._schemas = {
            key: sum(tool.tokens for tool in head.tools if own_name(tool.name) in self._names)
            for key, head in heads.items()
        }
        self._unseen = _unseen(records)
        self._own_until = {0: 0}
        self._written_after: dict[int, int] = {}
        for number, step in self._steps.items():  # a parent has the lower number
            calls, parent = self.own_calls(step), archive.parents[number]
            parts = (part for call in calls for part in (call.input, call.result) if part)
            own = sum(MESSAGE_TOKENS + part.tokens for part in parts)
            self._own_until[number] = self._own_until.get(parent, 0) + own
            self._written_after[parent] = sum(call.input.tokens for call in calls)

    def own_calls(self, step: Step) -> list[Call]:
        return [call for call in step.calls if own_name(call.tool) in self._names]

    def unseen(self, record: Record) -> int:
        """What the provider counts in this request's head beyond DOST's count."""
        head = record.figures.system_tokens + record.figures.tool_tokens
        return max(-head, self._unseen.get(record.head, 0)) if record.usage else 0

    def totals(self, record: Record, before: int) -> Totals:
        """`before` is the tip of the request before this one, in the same conversation."""
        prices, unseen = record.prices, self.unseen(record)
        sent, raw = Shape.with_dost(record).plus(unseen), self._shape(record, before).plus(unseen)
        with_dost, without = both_sides(record.usage, sent, raw)
        written = self._written_after.get(record.tip, 0)
        without = replace(without, output=max(0, without.output - written))
        size = without.input
        if self._only_calls_dost(record.tip):
            without = Usage(0, 0, 0, without.output)
        return replace(
            Totals.of(without, with_dost, prices).charged(written, output_bill(written, prices), prices),
            peak_without=size,
            past_window=int(without.input > record.figures.window),
            reported=Reported.of(record.usage, prices),
        )

    def _shape(self, record: Record, before: int) -> Shape:
        if record.held_out:
            return Shape.with_dost(record)
        raw, schemas = Shape.without_dost(record), self._schemas[record.head]
        own = schemas + self._own_until.get(record.tip, 0)
        cached = max(0, raw.cached - schemas - self._own_until.get(before, 0))
        return Shape(raw.tokens - own, raw.head - schemas, cached, cached or raw.shared - own)

    def _only_calls_dost(self, tip: int) -> bool:
        """The request that answers such a step is one more than there would have been."""
        step = self._steps.get(tip)
        return bool(step and step.calls and not step.words and self.own_calls(step) == list(step.calls))


def _unseen(records: list[Record]) -> dict[str, int]:
    """By head. Where its requests give no slope, head and history are taken to be counted alike."""
    points = defaultdict(list)
    for record in records:
        if record.usage:
            points[record.head].append((record.figures.tokens + record.figures.reserved, record.usage.input))
    scales = {head: slope(sample(each)) for head, each in points.items()}
    return {head: line_through(points[head], scale).unseen for head, scale in scales.items() if scale}
