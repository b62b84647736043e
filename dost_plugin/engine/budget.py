"""What a request would have cost without DOST, and so how much DOST may spend on a rewrite."""

from functools import cached_property

from dost_plugin.core.prices import Prices
from dost_plugin.store.conversation import Conversation


class RewriteBudget:
    def __init__(self, conversation: Conversation, prices: Prices, risk: float, now: float) -> None:
        self._conversation = conversation
        self._prices = prices
        self._risk = risk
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
        sizes = [step.raw_tokens for step in conversation.history]
        if not (self.cache_is_warm and conversation.last):
            return head + sum(sizes), 0
        unchanged = min([conversation.last.length, *conversation.changed])
        return head + sum(sizes), head + sum(sizes[:unchanged])

    def after_sending(self, tokens: int, cached: int) -> float:
        """Returns the budget that is left once a view of this size has been sent, in uncached tokens.

        The budget is all that the conversation has saved, plus `planner.risk` times its cost without DOST.
        """
        last = self._conversation.last
        prices = self._prices
        if last and self.is_retry:
            # A retry is counted once, so it saves nothing more. A rewrite in it still costs.
            return last.budget - (prices.write - prices.read) * (tokens - cached)
        before = last.budget if last else 0
        return before + (1 + self._risk) * prices.bill(*self.raw_size) - prices.bill(tokens, cached)
