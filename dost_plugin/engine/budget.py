"""What a request would have cost without DOST, and so how much DOST may spend on a rewrite."""

from collections import Counter
from functools import cached_property

from dost_plugin.core.conversation import Step
from dost_plugin.core.request import Request
from dost_plugin.store.conversation import Conversation


class HistorySizes:
    """An index of running totals, so that a request adds up only its new steps."""

    def __init__(self) -> None:
        self.raw_tokens_before = [0]
        """For each step, the tokens of the steps before it as the host sent them. The last is the total."""
        self.saved_on_arrival: Counter[str] = Counter()
        """By strategy."""

    def add(self, step: Step, request: Request) -> None:
        self.raw_tokens_before.append(self.raw_tokens_before[-1] + step.raw_tokens)
        for part in step.parts:
            if part.revision:
                self.saved_on_arrival.update(dict(part.revision.saved))


class RewriteBudget:
    def __init__(self, request: Request, conversation: Conversation, now: float) -> None:
        self._request = request
        self._conversation = conversation
        prices = request.prices
        last = conversation.last
        self.is_retry = last is not None and last.length == len(conversation.history)
        self.pause = now - max(last.time, last.renewed) if last else 0
        """Seconds since the cache was last used."""
        self.cache_expired = self.pause > prices.lifetime
        self.cache_is_warm = (
            last is not None and last.head == conversation.head.key and not self.cache_expired
        )
        self.raw_tool_tokens = sum(tool.tokens for tool in conversation.head.tools if tool.kind != "deferred")

    @cached_property
    def raw_size(self) -> tuple[int, int]:
        """The tokens of the request as the host made it, and how many of them would have been cached."""
        conversation = self._conversation
        head = conversation.head.system_tokens + self.raw_tool_tokens
        tokens_before = self._request.index(HistorySizes).raw_tokens_before
        if not (self.cache_is_warm and conversation.last):
            return head + tokens_before[-1], 0
        unchanged = min([conversation.last.length, *conversation.changed])
        return head + tokens_before[-1], head + tokens_before[unchanged]

    def after_sending(self, tokens: int, cached: int) -> float:
        """Returns the budget that is left once a view of this size has been sent, in uncached tokens.

        The budget is all that the conversation has saved, plus `planner.risk` times its cost without DOST.
        """
        last = self._conversation.last
        prices = self._request.prices
        risk = self._request.config.planner.risk
        if last and self.is_retry:
            # A retry is counted once, so it saves nothing more. A rewrite in it still costs.
            return last.budget - (prices.write - prices.read) * (tokens - cached)
        before = last.budget if last else 0
        return before + (1 + risk) * prices.bill(*self.raw_size) - prices.bill(tokens, cached)
