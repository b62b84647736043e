"""Turns `ToolNeeds` into edits, each marked by how much it matters. The planner decides when they land.

Tools stand at the very start of a request, so changing their list loses the whole cache. That is why a tool
that is missing is brought in by the cheapest means that will do:

| The tools that are not yet sent | The edit                                           |
|---------------------------------|----------------------------------------------------|
| Any, where the provider allows  | Loads them at the last step, which breaks no cache |
| Were called or found            | An urgent change of the list                       |
| Are likely to be needed         | An eager change of the list                        |
| None, but many others are idle  | A shorter list, which waits for a rewrite          |
"""

from collections.abc import Iterator, Sequence

from dost_plugin.core.conversation import Schema
from dost_plugin.core.edits import HEAD, Edit, LoadTools, OfferTools, Withdraw
from dost_plugin.core.request import Request
from dost_plugin.strategies.rules.tool_selection.needs import CROWDED_SHARE, ToolNeeds
from dost_plugin.strategies.rules.tool_selection.search import SEARCH_TOOLS
from dost_plugin.strategies.rules.tool_selection.settings import ToolSelectionSettings

_FOR_THE_TURN = "the tools for this turn"
_NEEDS_ANOTHER = "the turn needs another tool"
_IDLE = "tools that are no longer used"
_EXPECTED_MISSES = 3
"""The cache misses that hiding tools may cause in a task. benchmarks/tool_bill.py measures a change."""


class Offers:
    def __init__(self, request: Request, tools: Sequence[Schema]) -> None:
        """`tools` are those that may be hidden."""
        self._request = request
        self._view = request.view
        self._tools = tools
        self._settings: ToolSelectionSettings = request.settings
        self._all = {tool.name for tool in tools}
        self._can_search = request.can_call(SEARCH_TOOLS)
        can_defer = bool(request.head.late_tools) and self._can_search and not host_searches(request)
        self._defers = can_defer and self._settings.defer and not self._settings.each_turn

    def every_tool(self, reason: str) -> Iterator[Edit]:
        yield from self._replace_list(self._all, reason, urgent=True)

    def edits(self) -> Iterator[Edit]:
        request = self._request
        view = self._view
        listed = self._all.intersection(view.offer.names) if view.offer else self._all
        loaded = self._all.intersection(tool.name for tools in view.loaded.values() for tool in tools)
        sent = listed | loaded
        needs = ToolNeeds(request, self._tools, sent)
        wanted = needs.wanted
        lacks_required = not needs.required <= sent
        lacks_likely = not needs.likely <= sent

        if self._settings.each_turn or needs.tokens(sent) > CROWDED_SHARE * request.outlook.limit:
            yield from self._replace_list(wanted, _FOR_THE_TURN, urgent=True)
        elif request.outlook.fresh_from == HEAD:  # Nothing is cached, so any list costs the same.
            names = wanted if self._is_worth_hiding(needs) else self._all
            yield from self._replace_list(names, _FOR_THE_TURN, urgent=lacks_required)
        elif not wanted <= sent and view.can_load(request.history[-1]):
            step = request.history[-1].index
            names = (wanted - sent).union(tool.name for tool in view.loaded.get(step, ()))
            yield LoadTools(step, tuple(sorted(names)), reason=_NEEDS_ANOTHER, urgent=True)
        elif lacks_required or (lacks_likely and not self._can_search):
            yield from self._replace_list(self._or_all(needs, sent | wanted), _NEEDS_ANOTHER, urgent=True)
        elif lacks_likely and self._is_worth_guessing(needs, sent | wanted):
            yield self._offer(sent | wanted, _NEEDS_ANOTHER, eager=True)
        else:
            yield from self._unload_all_but(wanted)
            idle_tokens = needs.tokens(listed - wanted)
            if idle_tokens > needs.tokens(self._all - wanted) / 2 and self._is_worth_hiding(needs):
                yield self._offer(wanted, _IDLE)

    def _or_all(self, needs: ToolNeeds, names: set[str]) -> set[str]:
        """Return every tool once misses have lost more than sending them costs, so that no other follows."""
        lost = self._cost_of_miss(names) - self._request.outlook.savings
        if lost > self._cost_of_unwanted(needs) and self._may_send_all(needs):
            return self._all
        return names

    def _is_worth_hiding(self, needs: ToolNeeds) -> bool:
        """The model may ask for a hidden tool at any step, so the savings must cover the misses of a task."""
        if self._defers or not self._may_send_all(needs):
            return True
        savings = self._request.outlook.savings + self._cost_of_unwanted(needs)
        return savings >= _EXPECTED_MISSES * self._cost_of_miss(needs.wanted)

    def _is_worth_guessing(self, needs: ToolNeeds, names: set[str]) -> bool:
        """A wrong guess wastes a miss and a right one saves only a search, so the miss must be cheap."""
        budget = min(self._request.outlook.savings / _EXPECTED_MISSES, self._cost_of_unwanted(needs))
        return not self._defers and self._cost_of_miss(names) <= budget

    def _cost_of_unwanted(self, needs: ToolNeeds) -> float:
        """What it costs, in fresh tokens, to write the tools that the turn does not need to the cache."""
        return self._request.prices.write * needs.tokens(self._all - needs.wanted)

    def _cost_of_miss(self, names: set[str]) -> float:
        """What it costs, in fresh tokens, to lose the cache of a request with these tools."""
        prices = self._request.prices
        view = self._view.with_edits(OfferTools(self._with_pinned(names)))
        return (prices.write - prices.read) * view.tokens

    def _may_send_all(self, needs: ToolNeeds) -> bool:
        return self._can_search and needs.tokens(self._all) <= CROWDED_SHARE * self._request.outlook.limit

    def _replace_list(self, names: set[str], reason: str, *, urgent: bool = False) -> Iterator[Edit]:
        offer = self._view.offer
        is_cold = self._request.outlook.fresh_from == HEAD
        if offer is None or offer.names != self._with_pinned(names) or is_cold:
            yield self._offer(names, reason, urgent=urgent)
        # If the new list has landed, the steps that loaded tools no longer need to.
        if self._view.offer and names.issubset(self._view.offer.names):
            yield from self._unload_all_but(set(), urgent=urgent)

    def _unload_all_but(self, wanted: set[str], *, urgent: bool = False) -> Iterator[Withdraw]:
        """A step that loads tools cannot be folded, so it should not hold idle ones for good."""
        for edit in list(self._view.edits.values()):
            if isinstance(edit, LoadTools) and wanted.isdisjoint(edit.names):
                yield Withdraw(edit, reason=_IDLE, urgent=urgent)

    def _offer(
        self, names: set[str], reason: str, *, urgent: bool = False, eager: bool = False
    ) -> OfferTools:
        from dost_plugin.retrieval.overview import overview

        all_names = tuple(tool.name for tool in self._tools)
        hidden = [name for name in all_names if name not in names]
        hint = f"{len(hidden)} more: {overview(hidden, all_names, self._settings.overview_tokens)}"
        offered = self._with_pinned(names)
        return OfferTools(offered, hint, self._defers, reason=reason, urgent=urgent, eager=eager)

    def _with_pinned(self, names: set[str]) -> tuple[str, ...]:
        """Add the tools that are always sent, and put all in the host's order."""
        hidden = self._all - names
        return tuple(tool.name for tool in self._view.toolbox.hosts if tool.name not in hidden)


def host_searches(request: Request) -> bool:
    """Whether the host has a tool search of its own."""
    return any(tool.kind in ("deferred", "loaded") for tool in request.head.tools)
