"""Works out which of the tools that may be hidden a request should have."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from dost_plugin.core.conversation import Schema, Step, fingerprint
from dost_plugin.core.request import Request
from dost_plugin.retrieval.usage import UsageRecord
from dost_plugin.strategies.rules.tool_selection.learning import load_usage
from dost_plugin.strategies.rules.tool_selection.search import found_by
from dost_plugin.strategies.rules.tool_selection.settings import ToolSelectionSettings

if TYPE_CHECKING:
    from dost_plugin.retrieval.choice import Choice, Ranker

CROWDED_SHARE = 1 / 3
"""Schemas that take more than this share of the window are cut down, whatever that costs."""
_LIKELY_SHARE = 0.8
"""Only a tool with this share of the best score is worth a cache miss before the model asks for it."""
_MOST_COMPANION_TOKENS = 3_000


class ToolUse:
    """An index of the last turn in which each tool was called or found."""

    def __init__(self) -> None:
        self.turns: dict[str, int] = {}
        self.referenced: set[str] = set()
        """The tools that the history refers to by name, which the provider needs to have declared."""

    def add(self, step: Step, request: Request) -> None:
        self.referenced.update(step.loads)
        for call in step.calls:
            for name in (call.tool, *found_by(call)):
                self.turns[name] = step.turn

    def since(self, turn: int) -> set[str]:
        return {name for name, last in self.turns.items() if last >= turn}


class ToolNeeds:
    """Three sets of tools, from the surest need to the widest."""

    required: set[str]
    """The tools that the model has called or found, or that the request names."""
    likely: set[str]
    """On the first request of a turn, the tools that the turn will probably need."""
    wanted: set[str]
    """All the tools that would serve the turn."""

    def __init__(self, request: Request, tools: Sequence[Schema], present: Collection[str]) -> None:
        """`tools` are those that may be hidden, and `present` those that the model can call so far."""
        self._request = request
        self._tools = tools
        self._settings: ToolSelectionSettings = request.settings
        self._sizes = {tool.name: tool.tokens for tool in tools}
        self._room = CROWDED_SHARE * request.outlook.limit
        self._use = request.index(ToolUse)

        recent = self._use.since(request.turn - self._settings.sticky_turns)
        self.required = {*request.head.chosen, *self._use.referenced, *recent} & self._sizes.keys()
        self.likely = set()
        chosen = self._within_room(self._choose())
        self.wanted = {*self.required, *chosen, *request.memory.get("companions", ())} & self._sizes.keys()
        if missing := self.required.difference(present):
            self._add_companions(missing, chosen, present)

    def tokens(self, names: Iterable[str]) -> int:
        return sum(self._sizes[name] for name in names)

    def _choose(self) -> Choice:
        """Rank on the first request of a turn, and again only if the host's tools change."""
        from dost_plugin.retrieval.choice import choose

        request = self._request
        memory = request.memory
        turn_and_tools = [request.turn, fingerprint(*self._sizes)]
        choice = [(name, score) for name, score in memory.get("choice", ()) if name in self._sizes]
        if memory.get("chosen_for") == turn_and_tools or (choice and request.purpose == "compaction"):
            return choice

        # In a conversation that is new to DOST, the messages before the last give it its context.
        for step in reversed(self._latest_user_steps(1 if choice else 3)):
            choice = choose(self._ranker, step.words, step.reply, choice, self._settings.max_tools)
        memory.update(chosen_for=turn_and_tools, choice=[list(entry) for entry in choice], companions=[])
        for name, score in self._within_room(choice).items():
            if score > _LIKELY_SHARE * choice[0][1]:
                self.likely.add(name)
        return choice

    def _within_room(self, choice: Choice) -> dict[str, float]:
        """Return the best of the chosen tools, and as many more as leave the window uncrowded."""
        chosen = dict(choice)
        while len(chosen) > 1 and self.tokens(chosen) > self._room:
            chosen.popitem()
        return chosen

    def _add_companions(self, missing: set[str], chosen: Iterable[str], present: Collection[str]) -> None:
        """The list of tools has to change anyway, so a tool that comes along now costs no miss of its own."""
        from dost_plugin.retrieval.choice import companions

        request = self._request
        present = self.wanted.union(present)
        tools_of_turn = self.wanted & self._use.since(request.turn).union(chosen)
        budget = min(
            self._settings.companions * self.tokens(tools_of_turn),
            _MOST_COMPANION_TOKENS,
            self._room - self.tokens(present),
        )
        if budget <= 0:
            return
        just_used = [name for call in request.history[-1].calls for name in (call.tool, *found_by(call))]
        needed = [name for name in dict.fromkeys([*just_used, *sorted(missing)]) if name in missing]
        words = "".join(step.words for step in self._latest_user_steps(1))
        added = companions(self._ranker, words, needed=needed, present=present, tokens=budget)
        request.memory["companions"] = [*request.memory.get("companions", ()), *added]
        self.wanted.update(added)

    def _latest_user_steps(self, count: int) -> list[Step]:
        """Return the steps with the user's last messages, the latest first."""
        return list(islice((step for step in reversed(self._request.history) if step.words), count))

    @cached_property
    def _ranker(self) -> Ranker:
        from dost_plugin.retrieval.catalogue import catalogue_of
        from dost_plugin.retrieval.choice import Ranker

        catalogue = catalogue_of(self._tools)
        encoder = catalogue.ready_encoder(self._request.encoders, self._settings.encoder)
        usage = load_usage(self._request.project) if self._settings.learn else UsageRecord()
        return Ranker(catalogue, encoder, usage)
