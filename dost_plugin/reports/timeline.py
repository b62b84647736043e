"""Reads a session's journal once, and puts its requests in order, each with its history, view and cost.

The requests form a tree, because a user can rewind, and because a subagent or the host's own compaction
starts a new conversation in the same session.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from dost_plugin.core.conversation import Call, Head, Step
from dost_plugin.core.edits import Edit, Fold, OfferTools
from dost_plugin.core.errors import DostError
from dost_plugin.core.reasons import RewriteReason
from dost_plugin.core.toolbox import Toolbox, own_name
from dost_plugin.core.view import View
from dost_plugin.reading import actions
from dost_plugin.reports.baseline import Correction, LiveBaseline, RequestCost
from dost_plugin.reports.costs import Harm, Totals
from dost_plugin.store.journal import Journal
from dost_plugin.store.record import Record
from dost_plugin.strategies.rules.tool_selection import SEARCH_TOOLS


@dataclass(frozen=True, eq=False)
class PastRequest:
    index: int
    """Its place in `Timeline.requests`. People are shown `number`."""
    previous: "PastRequest | None"
    """The request before it in the same conversation."""
    record: Record
    head: Head
    edits: dict[str, Edit]
    """The edits in force. It is the same object as the previous request's if none changed."""
    versions: Mapping[int, int]
    """By step number: which version this request had of each step that the host changed in place."""
    new_steps: list[Step]
    totals: Totals
    correction: Correction

    @property
    def number(self) -> int:
        return self.index + 1

    @property
    def only_appends(self) -> bool:
        """Whether its view is the previous request's view plus the new steps."""
        previous = self.previous
        return (
            previous is not None
            and self.edits is previous.edits
            and self.versions == previous.versions
            and self.head is previous.head
            and self.record.thinking_from == previous.record.thinking_from
            and not any(step.compacts for step in self.new_steps)
        )

    @property
    def own_tools(self) -> list[str]:
        """The names of DOST's own tools that were sent."""
        offer = self.edits.get("tools")
        hides_tools = isinstance(offer, OfferTools) and len(offer.names) < len(self.head.tools)
        return [name for name in self.record.own_tools or () if hides_tools or name != SEARCH_TOOLS]

    def chain(self) -> list["PastRequest"]:
        """Return the requests of its conversation, from the first up to this one."""
        requests = [self]
        while requests[-1].previous:
            requests.append(requests[-1].previous)
        return requests[::-1]


@dataclass(frozen=True)
class Payback:
    """What a rewrite cost by losing the cache, and when the smaller requests had made up for that."""

    resent_tokens: int
    """The tokens that would have been read from the cache, and were paid for again."""
    dollars: float | None
    """What that cost. None where the model has no price, or is free."""
    paid_at: int | None
    """The number of the request by which it had paid for itself. None if it has not."""
    unavoidable: bool = False
    """The window forced it, so there is no cheaper alternative against which it could pay for itself."""


class Timeline:
    def __init__(self, journal: Journal, costs: Mapping[str, RequestCost] | None = None) -> None:
        """A replay gives the `costs` by record key, since its baseline comes from the transcript."""
        records = journal.records()  # read before the steps, so that a running session cannot outgrow them
        archive = journal.archive()
        self.session = journal.session
        self.parents = archive.parents
        self.versions: dict[int, list[Step]] = {}
        """By step number: the step as it first came, and then after each change that the host made to it."""
        for step in archive.steps:
            self.versions.setdefault(step.number, []).append(step)
        self.requests: list[PastRequest] = []
        self._changed_steps = {number for number, steps in self.versions.items() if len(steps) > 1}
        self._continued_steps = set(self.parents.values())

        heads = {key: journal.head(record) for key, record in {r.head: r for r in records}.items()}
        self._baseline = LiveBaseline(archive, records, heads)
        self._rereads = _RereadCounter(self)
        edits_by_tip: dict[int, dict[str, Edit]] = {}
        requests_by_tip: dict[int, PastRequest] = {}
        for record in records:
            previous_tip = next((n for n in self._numbers_back_from(record.tip) if n in edits_by_tip), 0)
            edits = edits_by_tip.get(previous_tip, {})
            if record.added or record.removed:
                edits = dict(edits)
                record.apply(edits)
            edits_by_tip[record.tip] = edits
            if record.inherited:  # it belongs to the session that this one was forked from
                continue
            previous = requests_by_tip.get(previous_tip)
            cost = costs[record.key] if costs else self._baseline.price(record, previous_tip)
            versions = self._versions_in(record, edits, previous.versions if previous else {})
            new_steps = self._steps(record.tip, versions, after=previous_tip)
            harm = self._harm(record, new_steps, previous)
            request = PastRequest(
                index=len(self.requests),
                previous=previous,
                record=record,
                head=heads[record.head],
                edits=edits,
                versions=versions,
                new_steps=new_steps,
                totals=replace(cost.totals, rewrites=int(bool(record.rewrite)), harm=harm),
                correction=cost.correction,
            )
            requests_by_tip[record.tip] = request
            self.requests.append(request)
        self.summaries = [
            (time, cost) for time, cost in summary_costs(journal, records) if self._is_compared_at(time)
        ]

    @cached_property
    def totals(self) -> Totals:
        costs = [request.totals for request in self.requests] + [cost for _, cost in self.summaries]
        return sum(costs, Totals())

    @property
    def latest(self) -> PastRequest:
        """The latest request of the conversation that the user is in, which is not a subagent's."""
        if not self.requests:
            raise DostError("DOST has no request of this session yet.")
        return max(self.requests, key=lambda r: (not r.record.subagent, r.record.time, r.index))

    def history(self, request: PastRequest) -> list[Step]:
        return self._steps(request.record.tip, request.versions)

    def view(self, request: PastRequest) -> View:
        toolbox = Toolbox(request.head.tools, None, may_add=False)  # the record has the size of DOST's tools
        history = self.history(request)
        return View(request.head, history, toolbox, request.edits, request.record.thinking_from)

    def last_after(self, request: PastRequest) -> PastRequest:
        """Return the newest request that continues this one's conversation."""
        family = {request}
        for later in self.requests[request.index + 1 :]:
            if later.previous in family:
                family.add(later)
        return max(family, key=lambda member: member.index)

    def payback(self, request: PastRequest) -> Payback | None:
        """Work out what a request's rewrite cost. Returns None unless it gave up a warm cache.

        Without the rewrite, the removed tokens would have been sent with this request and each later one.
        """
        figures = request.record.figures
        prices = request.record.prices
        if not (request.record.rewrite and request.previous and figures.raw_cached and prices.read < 1):
            return None
        kept_tokens = figures.tokens - sum(step.tokens for step in request.new_steps)
        resent = kept_tokens - figures.cached
        if resent <= 0:
            return None
        removed = request.previous.record.figures.tokens - kept_tokens
        usage = request.record.usage
        write_price = 1 if usage and usage.cached is not None and not usage.written else prices.write
        bill = (write_price - prices.read) * resent

        scale = request.correction.scale
        payback = Payback(round(scale * resent), scale * bill * prices.input if prices.input else None, None)
        if request.record.rewrite in (RewriteReason.WINDOW_NEAR, RewriteReason.WINDOW_FULL):
            return replace(payback, unavoidable=True)
        regained = 0.0
        for later in self.last_after(request).chain():
            if later.index >= request.index:
                regained += removed * (prices.read if later.record.figures.raw_cached else write_price)
                if regained >= bill:
                    return replace(payback, paid_at=later.number)
        return payback

    def _numbers_back_from(self, number: int, stop: int = 0) -> Iterator[int]:
        while number != stop and number in self.versions:
            yield number
            number = self.parents[number]

    def _steps(self, tip: int, versions: Mapping[int, int], after: int = 0) -> list[Step]:
        numbers = self._numbers_back_from(tip, after)
        return [self.versions[number][versions.get(number, 0)] for number in numbers][::-1]

    def _versions_in(
        self, record: Record, edits: Mapping[str, Edit], earlier: Mapping[int, int]
    ) -> Mapping[int, int]:
        """Work out which version a request had of each step that the host changed in place.

        The journal does not say when the host made a change, but it has the size of each request's history.
        So a change is placed at the first request whose size it helps to explain.
        """
        if not self._changed_steps:
            return earlier
        history = self._steps(record.tip, earlier)
        figures = record.figures
        added_to_system = sum(edit.system_tokens for edit in edits.values() if isinstance(edit, Fold))
        head = figures.raw_tool_tokens + figures.system_tokens - added_to_system
        difference = figures.raw_tokens - head - sum(step.raw_tokens for step in history)
        versions = dict(earlier)
        for step in history:
            if step.number not in self._changed_steps:
                continue
            growth = [version.raw_tokens - step.raw_tokens for version in self.versions[step.number]]
            candidates = range(earlier.get(step.number, 0), len(growth))
            if record.tip in self._continued_steps:
                _, version = min((abs(difference - growth[each]), each) for each in candidates)
            else:
                version = candidates[-1]
            if version:
                versions[step.number] = version
            difference -= growth[version]
        return versions

    def _harm(self, record: Record, new_steps: list[Step], previous: PastRequest | None) -> Harm:
        own_calls = [call for step in new_steps for call in self._baseline.own_calls(step)]
        return Harm(
            recalls=sum(own_name(call.tool) == "recall" for call in own_calls),
            rereads=sum(self._rereads.count(step, previous) for step in new_steps),
            refused=record.refused,
        )

    def _is_compared_at(self, time: float) -> bool:
        """A summary counts against DOST only while what it saves counts too."""
        earlier = [request for request in self.requests if request.record.time <= time]
        return not earlier or bool(earlier[-1].totals.compared)


def summary_costs(journal: Journal, records: Sequence[Record]) -> list[tuple[float, Totals]]:
    """Return the time and the cost of each call to the summary model."""
    price = records[-1].prices.input if records else None
    costs = []
    for summary in journal.summaries().values():
        tokens = summary.input_tokens + summary.output_tokens
        if not tokens or summary.inherited:
            continue
        cost = Totals(
            tokens_with=tokens,
            bill_with=summary.cost / price if summary.cost is not None and price else tokens,
            dollars_with=summary.cost or 0,
            unpriced=int(summary.cost is None),
        )
        costs.append((summary.time, cost))
    return costs


class _RereadCounter:
    """Counts the reads that a fold caused: reads of text that the model had read, and could no longer see."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._reads: dict[str, list[tuple[Step, Call]]] = defaultdict(list)
        self._lines = cache(_lines_of)

    def count(self, step: Step, answered: PastRequest | None) -> int:
        """Call this once for each step, in order, with the request that the step answered."""
        rereads = 0
        for call in step.calls:
            paths = {action.path for action in actions(call) if action.verb == "read"}
            earlier = [read for path in paths for read in self._reads[path]]
            if earlier and answered and any(isinstance(edit, Fold) for edit in answered.edits.values()):
                view = self._timeline.view(answered)
                copies = self._copies(call, earlier, view)
                if copies and not any(view.shows(copy.index) for copy in copies):
                    rereads += 1
            for path in paths:
                self._reads[path].append((step, call))
        return rereads

    def _copies(self, call: Call, earlier: list[tuple[Step, Call]], view: View) -> list[Step]:
        """Find the steps that read most of the same lines. Another part of the file is not a copy."""
        lines = self._lines(call)
        return [
            step
            for step, read in earlier
            if is_in_history(step, view) and 2 * len(lines & self._lines(read)) > len(lines)
        ]


def is_in_history(step: Step, view: View) -> bool:
    return step.index < len(view.history) and view.history[step.index].number == step.number


def _lines_of(call: Call) -> frozenset[str]:
    """Return a result's lines without their numbers, which change when the file is edited."""
    text = call.result.original if call.result else ""
    return frozenset(line.lstrip("0123456789 \t:|→") for line in text.split("\n")) - {""}
