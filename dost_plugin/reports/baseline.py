"""Estimates the version of a request that was not sent, from the usage of the version that was.

In a live session the request without DOST was never sent, and in a replay the request with DOST was not. The
rules are the same in both directions:

1. The provider counts the text that differs at the rate at which it is seen to count the history.
2. The unsent version is as lucky with the cache as the sent one: it hits and misses in the same places.
3. A rewrite is DOST's own doing, so only the version with DOST pays for its cache miss.
4. A history that is too long for the window could not have been sent, so nothing is compared with it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dost_plugin.core.calibration import TokenFit, fit_tokens, is_plausible
from dost_plugin.core.conversation import MESSAGE_TOKENS, Call, Head, Step
from dost_plugin.core.toolbox import own_name
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.costs import ReportedUsage, Totals, output_bill
from dost_plugin.store.archive import Archive
from dost_plugin.store.record import Record

# Codex declares these as soon as it has any MCP server, and DOST's tools come from one.
_MCP_RESOURCE_TOOLS = {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
_TOLERANCE = 2_000  # tokens; a provider's own additions can multiply the size of a request this small


@dataclass(frozen=True)
class RequestSize:
    """One version of a request, in DOST's count of tokens."""

    tokens: int
    head: int
    """The system prompt and tools, which other sessions can keep in the cache."""
    cached: int
    """What the cache should hold, by its stated rules."""
    cacheable: int
    """What the cache would hold if it never expired. For a first request this is an upper bound."""
    rewritten: bool = False

    @staticmethod
    def without_dost(record: Record) -> "RequestSize":
        figures = record.figures
        return RequestSize(
            tokens=figures.raw_tokens + figures.reserved,
            head=figures.system_tokens + figures.raw_tool_tokens,
            cached=figures.raw_cached,
            cacheable=figures.raw_cached or figures.raw_tokens,
        )

    @staticmethod
    def with_dost(record: Record) -> "RequestSize":
        figures = record.figures
        rewritten = record.rewrite is not None
        head = figures.system_tokens + figures.tool_tokens
        cacheable = head if rewritten else figures.tokens
        if figures.raw_cached:
            cacheable = figures.cached
        return RequestSize(figures.tokens + figures.reserved, head, figures.cached, cacheable, rewritten)

    def add_to_head(self, tokens: int) -> "RequestSize":
        return RequestSize(
            tokens=self.tokens + tokens,
            head=self.head + tokens,
            cached=max(0, self.cached + tokens) if self.cached else 0,
            cacheable=max(0, self.cacheable + tokens) if self.cacheable else 0,
            rewritten=self.rewritten,
        )

    def add_to_history(self, tokens: int) -> "RequestSize":
        """Add text at an unknown place in the history. A rewrite is assumed to lose it from the cache."""
        if self.rewritten:
            return replace(self, tokens=self.tokens + tokens)
        return replace(self.add_to_head(tokens), head=self.head)

    def expected_usage(self, scale: float = 1, output: int = 0) -> Usage:
        """Return the usage to expect if the cache follows its stated rules."""
        tokens = round(scale * self.tokens)
        cached = round(scale * self.cached)
        return Usage(tokens, cached, tokens - cached, output)


@dataclass(frozen=True)
class Correction:
    """How DOST's count of one request becomes the provider's: `scale * (count + overhead + unexplained)`."""

    scale: float = 1
    overhead: int = 0
    """The tokens that the provider counts in the system prompt and tools beyond DOST's count."""
    unexplained: int = 0
    """The tokens that it counts beyond that in this request. DOST never saw them, so it removes none."""

    @staticmethod
    def of(usage: Usage | None, sent: RequestSize, other: RequestSize, fit: TokenFit) -> "Correction":
        overhead = max(fit.overhead, -sent.head, -other.head)
        if usage is None:
            return Correction(fit.scale, overhead)
        unexplained = max(0, round(usage.input / fit.scale) - sent.tokens - overhead)
        return Correction(usage.input / max(1, sent.tokens + overhead + unexplained), overhead, unexplained)

    def apply(self, size: RequestSize) -> RequestSize:
        return size.add_to_head(self.overhead).add_to_history(self.unexplained)


@dataclass(frozen=True)
class RequestCost:
    totals: Totals
    correction: Correction


def estimate_usage(
    usage: Usage | None, sent: RequestSize, other: RequestSize, correction: Correction
) -> tuple[Usage, Usage]:
    """Return the usage of the version that was sent, with any gaps filled in, and that of the other."""
    scale = correction.scale
    sent = correction.apply(sent)
    other = correction.apply(other)
    if usage is None or usage.cached is None:
        output = usage.output if usage else 0
        return sent.expected_usage(scale, output), other.expected_usage(scale, output)
    tokens = round(scale * other.tokens)
    cached = round(scale * _matching_cache_hit(usage.cached / scale, sent, other))
    cached = max(0, min(tokens, cached))
    after_last_marker = max(0, usage.input - usage.cached - usage.written)
    written = max(0, tokens - cached - after_last_marker) if usage.written else 0
    return usage, Usage(tokens, cached, written, usage.output)


def _matching_cache_hit(hit: float, sent: RequestSize, other: RequestSize) -> float:
    """Find the place in the other version that corresponds to the end of the sent version's cache hit."""
    if sent.rewritten and other.cached:
        return other.cached
    head = min(sent.head, sent.cacheable)
    other_head = min(other.head, other.cacheable)
    if hit <= head:
        return hit * other_head / head if head else 0
    # Both versions end in the same latest steps, so a hit that falls a little short does so equally in both.
    tail = min(sent.cacheable - head, other.cacheable - other_head) / 2
    shortfall = sent.cacheable - hit
    if shortfall <= tail:
        return other.cacheable - (max(shortfall, 0) if other.rewritten else shortfall)
    position = (hit - head) / (sent.cacheable - tail - head)
    return other_head + position * (other.cacheable - tail - other_head)


def check_window(totals: Totals, window: int) -> Totals:
    """Take one request out of the comparison if its history would not have fitted in the window."""
    if totals.peak_without <= window:
        return totals
    fits = totals.peak_with <= window
    return replace(
        totals.without_comparison(),
        past_window=1,
        kept_in_window=int(fits),
        peak_past_window=totals.peak_without,
        peak_window=window,
    )


class LiveBaseline:
    """Prices the requests of a live session against those that the host would have sent without DOST.

    Without DOST there would be no schemas for its tools, no calls to them, and no requests that only answer
    such calls. All three are taken out of the baseline, so they count against DOST.
    """

    def __init__(self, archive: Archive, records: Sequence[Record], heads: Mapping[str, Head]) -> None:
        self._steps = archive.by_number
        self._own_tools = {name for record in records for name in record.own_tools or ()}
        self._own_schema_tokens = {key: self._count_own_schemas(head) for key, head in heads.items()}
        self._own_call_tokens = {0: 0}
        """By step number: the tokens of the calls to DOST and their results, up to and including the step."""
        self._own_output_tokens: dict[int, int] = {}
        """By step number: the tokens of the calls to DOST in the reply that followed the step."""
        for number, step in self._steps.items():  # a parent always has a lower number than its children
            parent = archive.parents[number]
            calls = self.own_calls(step)
            parts = [part for call in calls for part in (call.input, call.result) if part]
            tokens = sum(MESSAGE_TOKENS + part.tokens for part in parts)
            self._own_call_tokens[number] = self._own_call_tokens.get(parent, 0) + tokens
            self._own_output_tokens[parent] = sum(call.input.tokens for call in calls)

        counts = defaultdict(list)
        self._largest_accepted: dict[str, int] = defaultdict(int)
        self._smallest_refused: dict[str, int] = {}
        for record in records:
            if usage := record.usage:
                size = RequestSize.with_dost(record).tokens
                counts[record.head].append((size, usage.input))
                if is_plausible(usage.input / max(1, size)):
                    self._largest_accepted[record.model] = max(
                        self._largest_accepted[record.model], usage.input
                    )
        self._fits = {head: fit_tokens(pairs) for head, pairs in counts.items()}

    def own_calls(self, step: Step) -> list[Call]:
        """Return the step's calls to DOST's own tools."""
        return [call for call in step.calls if own_name(call.tool) in self._own_tools]

    def price(self, record: Record, previous_tip: int) -> RequestCost:
        """Price each request in turn. `previous_tip` is that of the one before it in its conversation."""
        prices = record.prices
        sent = RequestSize.with_dost(record)
        unsent = self._size_without_dost(record, previous_tip)
        fit, matches = self._fit(record, sent)
        correction = Correction.of(record.usage, sent, unsent, fit)
        with_dost, without = estimate_usage(record.usage, sent, unsent, correction)

        history_tokens = without.input
        own_output = self._own_output_tokens.get(record.tip, 0)
        without = replace(without, output=max(0, without.output - own_output))
        if self._only_calls_dost(record.tip):
            without = Usage(0, 0, 0, without.output)
        totals = Totals.compare(without, with_dost, prices)
        totals = totals.charge_dost(own_output, output_bill(own_output, prices), prices)
        totals = replace(totals, peak_without=history_tokens, reported=ReportedUsage.of(record.usage, prices))
        if not matches:
            return RequestCost(replace(totals.without_comparison(), mismatched=1), correction)
        return RequestCost(self._check_window(record, totals), correction)

    def _fit(self, record: Record, sent: RequestSize) -> tuple[TokenFit, bool]:
        """Return the fit to use for a request, and whether its reported usage agrees with it."""
        if record.usage is None:
            return TokenFit(), True
        fit = self._fits[record.head]
        predicted = fit.predict(sent.tokens) if fit else sent.tokens
        ratio = record.usage.input / max(1, predicted)
        if is_plausible(ratio):
            return fit or TokenFit(ratio), True
        return fit or TokenFit(), abs(record.usage.input - predicted) < _TOLERANCE

    def _check_window(self, record: Record, totals: Totals) -> Totals:
        """The window on record can be a guess. What the provider accepted or refused corrects it."""
        model = record.model
        if record.refused:
            self._smallest_refused.setdefault(model, totals.peak_without)
        window = record.figures.window
        if model in self._smallest_refused:
            window = min(window, self._smallest_refused[model] - 1)
        window = max(window, self._largest_accepted[model])
        checked = check_window(totals, window)
        return checked if window == record.figures.window else replace(checked, peak_window=0)

    def _size_without_dost(self, record: Record, previous_tip: int) -> RequestSize:
        if record.held_out:
            return RequestSize.with_dost(record)
        size = RequestSize.without_dost(record)
        schemas = self._own_schema_tokens[record.head]
        own_tokens = schemas + self._own_call_tokens.get(record.tip, 0)
        cached = max(0, size.cached - schemas - self._own_call_tokens.get(previous_tip, 0))
        return RequestSize(
            tokens=size.tokens - own_tokens,
            head=size.head - schemas,
            cached=cached,
            cacheable=cached or size.cacheable - own_tokens,
        )

    def _count_own_schemas(self, head: Head) -> int:
        """Count the tokens of the tools that the host declares only because DOST is attached."""
        tokens = 0
        has_own_server = False
        other_names = [call.tool for step in self._steps.values() for call in step.calls]
        for tool in head.tools:
            names = tool.members or (tool.name,)
            if all(own_name(name) in self._own_tools for name in names):
                has_own_server |= names[0] != own_name(names[0])
                tokens += 0 if tool.kind == "deferred" else tool.tokens
            else:
                other_names += names
        has_other_server = any(name.startswith("mcp__") and name == own_name(name) for name in other_names)
        if has_own_server and not has_other_server:
            tokens += sum(tool.tokens for tool in head.tools if tool.name in _MCP_RESOURCE_TOOLS)
        return tokens

    def _only_calls_dost(self, tip: int) -> bool:
        """A request that only answers calls to DOST would not have been made without it."""
        step = self._steps.get(tip)
        return bool(step and step.calls and not step.words and self.own_calls(step) == list(step.calls))
