"""From the usage of the request that was sent to the usage of the one that was not.

Live, the request without DOST was never sent; in a replay, the one with it. The rule is the same both ways:

1. The provider counts the other side as it counted this one. `slope` says how.
2. The other side is as lucky with the cache. What this one found there, or lost, so does that.
3. A rewrite is DOST's own doing, so only DOST's side pays for it.
"""

from dataclasses import dataclass, replace

from dost_plugin.providers.usage import Usage
from dost_plugin.store.record import Record


@dataclass(frozen=True)
class Shape:
    """One side of a request, by DOST's own count."""

    tokens: int
    head: int
    """The system prompt and tools, which other sessions can keep warm."""
    cached: int
    """By the cache's stated rules."""
    shared: int
    """What would be cached had the cache lasted. Without a warm request before it, at most this."""
    rewritten: bool = False

    @staticmethod
    def without_dost(record: Record) -> "Shape":
        figures = record.figures
        head = figures.system_tokens + figures.raw_tool_tokens
        tokens, cached = figures.raw_tokens, figures.raw_cached
        return Shape(tokens + figures.reserved, head, cached, cached or tokens)

    @staticmethod
    def with_dost(record: Record) -> "Shape":
        figures, rewritten = record.figures, record.rewrite is not None
        head = figures.system_tokens + figures.tool_tokens
        shared = figures.cached if figures.raw_cached else head if rewritten else figures.tokens
        return Shape(figures.tokens + figures.reserved, head, figures.cached, shared, rewritten)

    def plus(self, unseen: int) -> "Shape":
        """With what the provider counts in the head beyond DOST's count, or short of it."""
        unseen = max(unseen, -self.head)
        cached, shared = (size and max(0, size + unseen) for size in (self.cached, self.shared))
        return replace(
            self, tokens=self.tokens + unseen, head=self.head + unseen, cached=cached, shared=shared
        )

    def by_the_rules(self, scale: float = 1, output: int = 0) -> Usage:
        """The usage to expect where the provider says nothing of its cache."""
        tokens, cached = round(scale * self.tokens), round(scale * self.cached)
        return Usage(tokens, cached, tokens - cached, output)


def both_sides(usage: Usage | None, sent: Shape, other: Shape) -> tuple[Usage, Usage]:
    """The usage of the side that was sent, with any gaps filled, and of the other."""
    if usage is None or not sent.tokens:
        return sent.by_the_rules(), other.by_the_rules()
    scale = usage.input / sent.tokens
    if usage.cached is None:
        return sent.by_the_rules(scale, usage.output), other.by_the_rules(scale, usage.output)
    tokens = round(scale * other.tokens)
    cached = max(0, min(tokens, round(scale * _hit(usage.cached / scale, sent, other))))
    unmarked = max(0, usage.input - usage.cached - usage.written)  # past the last cache marker
    written = max(0, tokens - cached - unmarked) if usage.written else 0
    return usage, Usage(tokens, cached, written, usage.output)


def _hit(hit: float, sent: Shape, other: Shape) -> float:
    """The place in the other side's prompt that matches the end of this side's cache hit."""
    if sent.rewritten and other.cached:
        return other.cached
    head, other_head = min(sent.head, sent.shared), min(other.head, other.shared)
    if hit <= head:
        return hit * other_head / head if head else 0
    # Both sides end in the same latest steps, so a hit that falls a little short does so equally on both.
    tail = min(sent.shared - head, other.shared - other_head) / 2
    if (short := sent.shared - hit) <= tail:
        return other.shared - (max(short, 0) if other.rewritten else short)
    return other_head + (hit - head) * (other.shared - tail - other_head) / (sent.shared - tail - head)
