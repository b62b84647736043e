"""What a request would have cost without DOST, and so what DOST has to spend."""

from collections import Counter
from functools import cached_property

from dost_plugin.core.prices import Prices
from dost_plugin.store.thread import Thread


class Purse:
    def __init__(self, thread: Thread, prices: Prices, risk: float, now: float) -> None:
        self._thread, self._prices, self._risk = thread, prices, risk
        last = thread.last
        self.retry = last is not None and last.length == len(thread.history)
        self.pause = now - max(last.time, last.renewed) if last else 0
        self.expired = self.pause > prices.lifetime
        self.warm = last is not None and last.head == thread.head.key and not self.expired
        self.raw_tools = sum(tool.tokens for tool in thread.head.tools if tool.kind != "deferred")

    @cached_property
    def raw(self) -> tuple[int, int]:
        """The tokens of the request as the host made it, and how many of them would have been cached."""
        thread = self._thread
        head, sizes = thread.head.system_tokens + self.raw_tools, [step.raw_tokens for step in thread.history]
        intact = min([thread.last.length, *thread.changed]) if thread.last else 0
        return head + sum(sizes), head + sum(sizes[:intact]) if self.warm else 0

    def credit(self, tokens: int, cached: int) -> float:
        """All that the conversation has saved, and the stake, once a view of this size has been sent."""
        last, bill = self._thread.last, self._prices.bill
        if last and self.retry:  # it is counted once, so it gains nothing, but a rewrite in it still costs
            return last.credit - (self._prices.write - self._prices.read) * (tokens - cached)
        return (last.credit if last else 0) + (1 + self._risk) * bill(*self.raw) - bill(tokens, cached)

    def saved_on_arrival(self) -> Counter[str]:
        saved: Counter[str] = Counter()
        for step in self._thread.history:
            if step.raw_tokens != step.tokens:
                for part in step.parts:
                    saved.update(dict(part.revision.saved) if part.revision else {})
        return saved
