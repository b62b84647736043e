"""A journal, read once and put in order: each request with its history, its view and its cost."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dost_plugin.core.conversation import Head, Part, Step
from dost_plugin.core.edits import Edit, OfferTools
from dost_plugin.core.toolbox import Toolbox, own_name
from dost_plugin.core.view import View
from dost_plugin.reports.baseline import Baseline
from dost_plugin.reports.rereads import RereadCounter
from dost_plugin.reports.totals import Harm, Totals
from dost_plugin.store.journal import Journal
from dost_plugin.store.record import Record
from dost_plugin.strategies.rules.tool_selection import SEARCH_TOOLS


@dataclass(frozen=True)
class Moment:
    """One request."""

    record: Record
    cost: Totals
    head: Head
    edits: dict[str, Edit]
    new: list[Step]
    """The steps since the request before it in the same conversation."""
    before: int | None
    """That request's place in the timeline."""
    unseen: int
    """What the provider counts in the head beyond DOST's count."""

    @property
    def scale(self) -> float:
        """The provider's tokens for each that DOST counts; 1 where it reported none."""
        figures = self.record.figures
        return self.cost.peak_with / max(1, figures.tokens + figures.reserved + self.unseen)

    @property
    def own_tools(self) -> list[str]:
        """Those of DOST's tools that were sent."""
        offer = self.edits.get("tools")
        hides = isinstance(offer, OfferTools) and len(offer.names) < len(self.head.tools)
        return [name for name in self.record.own_tools or () if hides or name != SEARCH_TOOLS]


class Timeline:
    def __init__(self, journal: Journal, costs: Mapping[str, Totals] | None = None) -> None:
        """`costs`, by record key, are for a replay, where the side that was sent is the one without DOST."""
        records = journal.records()  # before the steps, so that a running session cannot outgrow them
        archive = journal.archive()
        self.parents = archive.parents
        self.versions: dict[int, list[Step]] = {}
        """By number: the step as it first came, then each change that the host made to it."""
        for step in archive.steps:
            self.versions.setdefault(step.number, []).append(step)
        self.moments: list[Moment] = []
        self.summaries = summary_costs(journal, records)

        heads = {key: journal.head(record) for key, record in {r.head: r for r in records}.items()}
        self._baseline, self._rereads = Baseline(archive, records, heads), RereadCounter()
        edits_at: dict[int, dict[str, Edit]] = {}
        places: dict[int, int] = {}
        for record in records:
            earlier = next(
                (step.number for step in self._back_from(record.tip) if step.number in edits_at), 0
            )
            edits = edits_at.get(earlier, {})
            if record.added or record.removed:
                record.apply(edits := dict(edits))
            edits_at[record.tip] = edits
            if not record.inherited:
                new, before = self.history(record.tip, after=earlier), places.get(earlier)
                places[record.tip] = len(self.moments)
                cost = (costs or {}).get(record.key) or self._baseline.totals(record, earlier)
                cost = replace(cost, rewrites=int(bool(record.rewrite)), harm=self._harm(record, new, before))
                unseen = self._baseline.unseen(record)
                self.moments.append(Moment(record, cost, heads[record.head], edits, new, before, unseen))

    @cached_property
    def totals(self) -> Totals:
        costs = [*(moment.cost for moment in self.moments), *(cost for _, cost in self.summaries)]
        return sum(costs, Totals())

    def _harm(self, record: Record, new: list[Step], before: int | None) -> Harm:
        def folded_view() -> View | None:
            view = None if before is None else self.view(self.moments[before])
            return view if view and view.folds else None

        own = (call for step in new for call in self._baseline.own_calls(step))
        recalls = sum(own_name(call.tool) == "recall" for call in own)
        return Harm(recalls, sum(self._rereads.count(step, folded_view) for step in new), record.refused)

    def history(self, tip: int, after: int = 0) -> list[Step]:
        return list(self._back_from(tip, after))[::-1]

    def view(self, moment: Moment) -> View:
        toolbox = Toolbox(moment.head.tools, None, may_add=False)
        history = self.history(moment.record.tip)
        return View(moment.head, history, toolbox, moment.edits, moment.record.thinking_from)

    def _back_from(self, number: int, stop: int = 0) -> Iterator[Step]:
        while number != stop and number in self.versions:
            yield self.versions[number][0]
            number = self.parents[number]


def summary_costs(journal: Journal, records: list[Record]) -> list[tuple[float, Totals]]:
    """Each call to the summary model, with its time. It counts against DOST."""
    price = records[-1].prices.input if records else None
    costs = []
    for summary in journal.summaries().values():
        tokens = summary.input_tokens + summary.output_tokens
        if tokens and not summary.inherited:
            bill = summary.cost / price if summary.cost is not None and price else tokens
            spent = Totals(tokens_with=tokens, bill_with=bill, dollars_with=summary.cost or 0)
            costs.append((summary.time, replace(spent, unpriced=int(summary.cost is None))))
    return costs


def tool_of(step: Step, part: Part) -> str:
    return next((call.tool for call in step.calls if call.result is part), part.tool)


def readable_arguments(text: str) -> str:
    """A call's arguments as `name: value` lines, without JSON's escapes."""
    try:
        return "\n".join(_lines(json.loads(text, strict=False), ""))
    except (ValueError, RecursionError):
        return text


def _lines(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _lines(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, name)
    else:
        text = value if isinstance(value, str) else json.dumps(value)
        yield f"{name}:\n{text}" if "\n" in text else f"{name}: {text}"
