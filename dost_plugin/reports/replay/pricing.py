"""Prices a replay from the transcript's own usage.

Most transcripts leave out the system prompt and the tool schemas, which every request pays for. Without them
DOST's saving would look larger than it is. So their size is worked out from the recorded usage, and filler of
that size stands in for them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from dost_plugin.core.calibration import TokenFit, fit_overhead, fit_tokens, sample
from dost_plugin.core.conversation import Json, Step
from dost_plugin.core.request import Prices
from dost_plugin.providers.formats import FORMATS
from dost_plugin.providers.formats.base import Format
from dost_plugin.providers.formats.parsing import Body, HeadParser, parse_steps
from dost_plugin.providers.models import Profile
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.baseline import Correction, RequestCost, RequestSize, check_window, estimate_usage
from dost_plugin.reports.costs import ReportedUsage, Totals
from dost_plugin.reports.replay.transcript import RecordedRequest, Transcript
from dost_plugin.store.record import Record

USUAL_HEAD_TOKENS = 10_000
"""Assumed for the system prompt and tools together, where the transcript has no usage to tell their size."""


@dataclass(frozen=True)
class AgentFit:
    """The fit for one agent on one model, since each has its own prompt and its own tokeniser."""

    best: TokenFit
    """The line that comes closest to the recorded usage."""
    bounded: TokenFit
    """The same line, with no more overhead than the agent's first request leaves room for."""
    filler: int


class TranscriptFit:
    """Relates the text in a transcript to the usage that it records."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        groups = defaultdict(list)
        first_usage: dict[str, int] = {}
        for request in transcript.requests:
            groups[_agent_and_model(request)].append(request)
            if request.usage:
                first_usage.setdefault(request.agent, request.usage.input)
        self._fits = {
            key: _fit_agent(requests, transcript.complete, first_usage.get(key[0], 0))
            for key, requests in groups.items()
        }
        main = max(groups, key=lambda key: (not key[0], len(groups[key])))
        self.main = self._fits[main].bounded

    def of(self, request: RecordedRequest) -> AgentFit:
        return self._fits[_agent_and_model(request)]

    def requests(self) -> Iterator[RecordedRequest]:
        """Yield each request with its filler. It asks for the one-hour cache where its usage shows that."""
        filler_text = cache(lambda tokens: " filler" * tokens)
        uses_long_cache: dict[str, bool] = {}
        for request in self._transcript.requests:
            body = dict(request.body)
            if filler := filler_text(self.of(request).filler):
                _add_to_prompt(body, FORMATS[request.api], filler)
            if request.usage and request.usage.written:
                uses_long_cache[request.agent] = bool(request.written_long)
            if uses_long_cache.get(request.agent):
                body["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
            yield replace(request, body=body)


def _add_to_prompt(body: Json, format: Format, text: str) -> None:
    system_messages: list[Json] = []
    format.append_to_system_prompt(body, system_messages, text)
    body[format.history_field] = [*system_messages, *body[format.history_field]]


def _agent_and_model(request: RecordedRequest) -> tuple[str, str]:
    return request.agent, str(request.body.get("model") or "")


def _fit_agent(requests: list[RecordedRequest], complete: bool, first_usage: int) -> AgentFit:
    head = next((head for _, head, _ in _count_requests(requests[:1])), USUAL_HEAD_TOKENS)
    measured = _count_requests(sample([request for request in requests if request.usage]))
    counts = [(tokens, request.usage.input) for request, _, tokens in measured if request.usage]
    if not counts:
        filler = 0 if complete else max(0, USUAL_HEAD_TOKENS - head)
        return AgentFit(TokenFit(1, filler), TokenFit(1, filler), filler)

    best = fit_tokens(counts) or fit_overhead(counts, 1)
    # Text that the log lacks can also come later, and then it must not be taken for part of the prompt.
    first_counted, first_reported = counts[0]
    room = min(first_reported / best.scale - first_counted, first_usage / best.scale - head)
    bounded = TokenFit(best.scale, min(best.overhead, int(room)))
    # However a provider counts code, it needs no fewer tokens for a prompt than DOST's tokeniser does.
    whole_head = min(1, best.scale) * (head + bounded.overhead)
    return AgentFit(best, bounded, 0 if complete else max(0, round(whole_head) - head))


def _count_requests(requests: Sequence[RecordedRequest]) -> Iterator[tuple[RecordedRequest, int, int]]:
    """Yield each request with DOST's count of its head, and of the whole of it."""
    heads = HeadParser()
    steps: list[Step] = []
    for request in requests:
        if body := Body.read(FORMATS[request.api], request.body):
            head = heads.parse(body)
            steps, _ = parse_steps(body, steps)
            head_tokens = head.system_tokens + sum(t.tokens for t in head.tools if t.kind != "deferred")
            yield request, head_tokens, head_tokens + request.reserved + sum(step.tokens for step in steps)


@dataclass(frozen=True)
class FitQuality:
    """A transcript's fit, and how close it comes to the recorded usage."""

    scale: float
    """The provider's tokens for each token that DOST counts."""
    unseen_tokens: int
    """The size of the prompt and tools that the transcript lacks, in the provider's count."""
    cache_lifetime: float
    size_error: float
    """The share by which the fitted sizes differ from the recorded ones, on average."""
    cache_agreement: float
    """The share of requests that hit or missed the cache as its lifetime predicts."""


class ReplayPricing:
    """Prices each replayed request against the recorded one."""

    def __init__(
        self, transcript: Transcript, fit: TranscriptFit, profile: Callable[[str], Profile], other_model: bool
    ) -> None:
        """With `other_model`, a request's recorded usage does not show that it fits in the window."""
        self._transcript = transcript
        self._has_usage = transcript.has_usage
        self._fit = fit
        self._profile = profile
        self._other_model = other_model
        self.costs: dict[str, RequestCost] = {}
        """By record key."""
        self.unchanged = Totals()
        """The requests that were not replayed, and cost the same with DOST."""
        self.requests_without_usage = 0
        self.undersized_requests = 0
        """The requests whose recorded usage is less than half of what their messages would take."""
        self._size_error = 0.0
        self._recorded_tokens = 0
        self._cache_predictions: list[bool] = []
        self._lifetimes: Counter[float] = Counter()

    def add(self, original: RecordedRequest, record: Record) -> Usage | None:
        """Price a request. Returns the usage that the provider would have reported with DOST, if known."""
        agent = self._fit.of(original)
        fit = replace(agent.bounded, overhead=agent.bounded.overhead - agent.filler)
        recorded = RequestSize.without_dost(record)
        replayed = RequestSize.with_dost(record)
        if record.own_tools:
            replayed = replayed.add_to_head(self._transcript.attachment_tokens)
        usage = original.usage
        correction = Correction.of(usage, recorded, replayed, fit)
        without, with_dost = estimate_usage(usage, recorded, replayed, correction)

        prices = record.prices
        if usage and original.written_long:
            prices = replace(
                prices, write=_write_price(self._profile(record.model), usage, original.written_long)
            )
        totals = replace(Totals.compare(without, with_dost, prices), reported=ReportedUsage.of(usage, prices))
        if usage:
            self._check_fit(record, usage, agent, correction.apply(recorded))
        elif self._has_usage:
            self.requests_without_usage += 1
            totals = _charge_only_rewrite(totals, without, with_dost, record)
        if self._other_model or not self._has_usage:
            totals = check_window(totals, record.figures.window)
        self.costs[record.key] = RequestCost(totals, correction)
        return with_dost if usage else None

    def add_unchanged(self, model: str, usage: Usage, written_long: int = 0) -> None:
        profile = self._profile(model)
        prices = Prices(
            read=profile.cache_read,
            write=_write_price(profile, usage, written_long),
            lifetime=profile.cache_lifetime,
            input=profile.input_price,
            output=profile.output_price,
            step=profile.price_step,
            step_factor=profile.price_step_factor,
        )
        totals = replace(Totals.compare(usage, usage, prices), reported=ReportedUsage.of(usage, prices))
        self.unchanged += replace(totals, peak_without=0, peak_with=0)

    def quality(self) -> FitQuality | None:
        """Returns None if no usage is recorded."""
        if not self._recorded_tokens:
            return None
        fit = self._fit.main
        predictions = self._cache_predictions
        return FitQuality(
            scale=round(fit.scale, 3),
            unseen_tokens=round(fit.scale * max(0, fit.overhead)),
            cache_lifetime=self._lifetimes.most_common(1)[0][0],
            size_error=round(self._size_error / self._recorded_tokens, 4),
            cache_agreement=round(sum(predictions) / len(predictions), 4) if predictions else 1,
        )

    def _check_fit(self, record: Record, usage: Usage, agent: AgentFit, size: RequestSize) -> None:
        counted = RequestSize.without_dost(record)
        overhead = max(agent.best.overhead - agent.filler, -counted.head)
        fitted = agent.best.scale * (counted.tokens + overhead)
        self._size_error += abs(fitted - usage.input)
        self.undersized_requests += usage.input < fitted / 2
        self._recorded_tokens += usage.input
        self._lifetimes[record.prices.lifetime] += 1
        if record.figures.pause and usage.cached is not None:
            history_was_cached = usage.cached * size.tokens / usage.input > (size.head + size.cacheable) / 2
            self._cache_predictions.append(history_was_cached == bool(size.cached))


def _write_price(profile: Profile, usage: Usage, written_long: int) -> float:
    long_share = min(1, written_long / usage.written) if usage.written else 0
    return long_share * profile.cache_write_long + (1 - long_share) * profile.cache_write


def _charge_only_rewrite(totals: Totals, without: Usage, with_dost: Usage, record: Record) -> Totals:
    """An interrupted request is not billed. If it held a rewrite, the next one pays for the cache miss."""
    prices = record.prices
    missed = max(0, with_dost.written - without.written) if record.rewrite else 0
    return totals.without_comparison().charge_dost(0, missed * (prices.write - prices.read), prices)
