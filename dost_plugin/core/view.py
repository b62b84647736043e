"""The view: a history with edits laid over it. It answers what the model sees, and at what size."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from dost_plugin.core.conversation import MESSAGE_TOKENS, At, Head, Part, Schema, Step
from dost_plugin.core.edits import HEAD, Edit, Fold, LoadTools, Note, OfferTools, Replace, Withdraw
from dost_plugin.core.toolbox import Toolbox, own_name

HANDLE_TOKENS = 4
FOLDED_RESULT = "[DOST: this result is folded away.]"
_FOLDED_RESULT_TOKENS = MESSAGE_TOKENS + 10


def carrier_tokens(step: Step) -> int:
    """Return what it costs to send a folded step's calls without their results. See `Fold.carrier`."""
    parts = (part for part in step.parts if part.kind in ("reply", "call", "opaque"))
    return sum(MESSAGE_TOKENS + part.tokens for part in parts) + _FOLDED_RESULT_TOKENS * len(step.calls)


@dataclass
class View:
    """Strategies read it; only the planner changes it."""

    head: Head
    """The model, its tools and the size of the system prompt."""
    history: Sequence[Step]
    """Every step, folded or not."""
    toolbox: Toolbox
    """The host's tools and DOST's own."""
    edits: dict[str, Edit]
    """By slot, in the order in which they landed."""
    thinking_from: int = 0
    """Steps before this one have given up their signed thinking."""

    def with_edits(self, *edits: Edit) -> "View":
        """What the view would be if these landed."""
        trial = View(self.head, self.history, self.toolbox, dict(self.edits), self.thinking_from)
        for edit in edits:
            trial.add(edit)
        trial.drop_loose_ends()
        return trial

    # What the model sees

    @cached_property
    def folds(self) -> list[Fold]:
        """The folds in force, in order."""
        return sorted((e for e in self.edits.values() if isinstance(e, Fold)), key=lambda fold: fold.first)

    @cached_property
    def steps(self) -> list[Step]:
        """The steps that are not folded."""
        steps: list[Step] = []
        start = 0
        for fold in self.folds:
            steps += self.history[start : fold.first]
            steps += (self.history[index] for index in fold.keep)
            start = fold.last + 1
        return [*steps, *self.history[start:]]

    def steps_from(self, index: int) -> list[Step]:
        """The steps in view, from this one on."""
        return self.steps[bisect_left(self.steps, index, key=lambda step: step.index) :]

    def shows(self, index: int) -> bool:
        """Whether the step with this index is in view."""
        return index in self._shown

    @cached_property
    def compacted_at(self) -> int:
        """The step with the provider's latest summary, or 0. Those before it are sent, but not read."""
        return max((step.index for step in self.steps if step.compacts), default=0)

    def replacement(self, at: At) -> Replace | None:
        """The `Replace` that the model sees at this place, if any."""
        return self._replaced.get(at)

    def text(self, part: Part) -> str:
        """A part as the model sees it."""
        edit = self._replaced.get(part.at)
        return edit.text if edit else part.text

    def size(self, part: Part) -> int:
        """The tokens of `text(part)`."""
        edit = self._replaced.get(part.at)
        return edit.tokens if edit else part.tokens

    def intact(self, at: At) -> bool:
        """Whether the model can still read this part."""
        edit = self._replaced.get(at)
        is_read = self.shows(at[0]) and at[0] >= self.compacted_at and not self._scripted(at)
        return is_read and (edit is None or edit.faithful)

    @cached_property
    def additions(self) -> Mapping[int, list[Note | Fold]]:
        """What is added to each step in view. Text whose step is folded goes to the one before."""
        found: dict[int, list[Note | Fold]] = {}
        for fold in self.folds:
            anchor = next(index for index in range(fold.anchor, -1, -1) if self.shows(index))
            found.setdefault(anchor, []).append(fold)
        for note in self.notes():
            found.setdefault(note.step, []).append(note)
        return found

    def notes(self, strategy: str | None = None) -> list[Note]:
        """The notes in force, of one strategy or of all."""
        return [e for e in self.edits.values() if isinstance(e, Note) and strategy in (None, e.strategy)]

    @property
    def offer(self) -> OfferTools | None:
        """The choice of tools in force, if any are hidden."""
        edit = self.edits.get("tools")
        return edit if isinstance(edit, OfferTools) else None

    @cached_property
    def tools(self) -> list[Schema]:
        """The tools that are sent, DOST's own included."""
        return self.toolbox.offered(self.offer)

    @cached_property
    def hidden(self) -> list[Schema]:
        """The host's tools that the offer leaves out."""
        sent = {tool.name for tool in self.tools}
        return [tool for tool in self.toolbox.hosts if tool.name not in sent]

    @property
    def defers(self) -> bool:
        return bool(self.offer and self.offer.defer and self.head.late_tools and self.tools)

    def can_load(self, step: Step) -> bool:
        """Whether `LoadTools` can bring hidden tools in at this step."""
        has_place = self.head.late_tools == "anywhere" or self.search_result(step) is not None
        return self.defers and has_place and self.shows(step.index) and not step.waits

    def search_result(self, step: Step) -> Part | None:
        """The answer to the step's last search for tools."""
        searches = (call for call in reversed(step.calls) if own_name(call.tool) == self.toolbox.search)
        return next((call.result for call in searches if call.result and not call.result.is_error), None)

    @cached_property
    def loaded(self) -> Mapping[int, list[Schema]]:
        """The hidden tools that each step brings in. None comes twice."""
        loads = sorted((e for e in self.edits.values() if isinstance(e, LoadTools)), key=lambda e: e.step)
        waiting = {tool.name: tool for tool in self.hidden} if loads else {}
        found = {e.step: [waiting.pop(name) for name in e.names if name in waiting] for e in loads}
        return {index: tools for index, tools in found.items() if tools}

    def has_handle(self, step: Step) -> bool:
        """Whether the model sees this step's handle."""
        return self.toolbox.uses_handles and step.number > 0 and not step.waits

    # Sizes

    @property
    def head_tokens(self) -> int:
        """Of the system prompt and the tools."""
        schemas = sum(tool.tokens for tool in self.tools if tool.kind != "deferred")
        return self.head.system_tokens + schemas + sum(fold.system_tokens for fold in self.folds)

    @cached_property
    def tokens(self) -> int:
        """Of the whole view."""
        return self.tokens_between(HEAD, len(self.history))

    def tokens_between(self, start: int, stop: int) -> int:
        """Of the steps in view from `start` up to `stop`. The head counts as step -1."""
        indexes, totals = self._sizes
        steps = max(totals[bisect_left(indexes, stop)] - totals[bisect_left(indexes, start)], 0)
        return steps + (self.head_tokens if start <= HEAD < stop else 0)

    def step_tokens(self, step: Step) -> int:
        """Of a step as it would be sent, with its notes."""
        total = step.tokens + self._growth.get(step.index, 0) + HANDLE_TOKENS * self.has_handle(step)
        return total - step.thinking if step.index < self.thinking_from else total

    def savings(self) -> dict[str, int]:
        """Tokens saved, by strategy. What a strategy only adds counts against it."""
        saved: Counter[str] = Counter()
        for edit in self._replaced.values():
            saved[edit.strategy] += self.part(edit.at).tokens - edit.tokens
        for note in self.notes():
            saved[note.strategy] -= note.tokens
        for fold in self.folds:
            span = sum(step.tokens for step in self.history[fold.first : fold.last + 1])
            kept = sum(self.history[index].tokens for index in fold.keep)
            saved[fold.strategy] += span - kept - self._added_tokens(fold) - fold.system_tokens
        if self.offer:
            loaded = sum(tool.tokens for tools in self.loaded.values() for tool in tools)
            saved[self.offer.strategy] += sum(tool.tokens for tool in self.hidden) - loaded
        return dict(saved)

    def part(self, at: At) -> Part:
        """The part at a place."""
        return self.history[at[0]].parts[at[1]]

    # Changes

    def add(self, edit: Edit) -> None:
        if isinstance(edit, Fold):
            self.remove([f for f in self.folds if edit.first <= f.first and f.last <= edit.last])
        self.edits.pop(edit.slot, None)
        if isinstance(edit, Withdraw):
            self._forget()
            return
        self.edits[edit.slot] = edit
        if isinstance(edit, Replace):  # these come in thousands, so keep what they leave true
            self._replaced[edit.at] = edit
            self._forget("tokens", "_sizes", "_growth")
        else:
            self._forget()

    def remove(self, edits: Iterable[Edit]) -> None:
        for edit in edits:
            del self.edits[edit.slot]
        self._forget()

    def revise(self, step: Step, at: At) -> None:
        assert isinstance(self.history, list)
        self.history[step.index] = step
        replacing = (edit for edit in self.edits.values() if isinstance(edit, Replace))
        self.remove([edit for edit in replacing if at in (edit.at, *edit.targets)])

    def drop_thinking(self) -> None:
        self.thinking_from = len(self.history)
        self._forget("tokens", "_sizes")

    def basis(self, edit: Replace) -> str:
        shown = (other.fingerprint for other in map(self._replaced.get, edit.targets) if other)
        return "".join([*(self.history[at[0]].content for at in (edit.at, *edit.targets)), *shown])

    def drop_loose_ends(self) -> None:
        while loose := list(self._loose_ends()):  # one pointer's end can be another's
            self.remove(loose)

    def _loose_ends(self) -> Iterator[Edit]:
        """Edits to steps that are folded, to text that has changed, or that point at nothing."""
        for edit in self.edits.values():
            match edit:
                case Note() if not self.shows(edit.step) or edit.step < self.compacted_at:
                    yield edit
                case LoadTools() if not self.can_load(self.history[edit.step]):
                    yield edit
                case Replace() if not self._holds(edit):
                    yield edit

    def _holds(self, edit: Replace) -> bool:
        index, number = edit.at
        return (
            self.shows(index)
            and number < len(self.history[index].parts)
            and edit.basis == self.basis(edit)
            and all(map(self.intact, edit.targets))
        )

    @cached_property
    def _shown(self) -> set[int]:
        return {step.index for step in self.steps}

    @cached_property
    def _replaced(self) -> dict[At, Replace]:
        return {edit.at: edit for edit in self.edits.values() if isinstance(edit, Replace)}

    @cached_property
    def _sizes(self) -> tuple[list[int], list[int]]:
        """The index of each step in view, and the tokens of all before it."""
        return [step.index for step in self.steps], [0, *accumulate(map(self.step_tokens, self.steps))]

    @cached_property
    def _growth(self) -> Counter[int]:
        growth: Counter[int] = Counter()
        for at, edit in self._replaced.items():
            growth[at[0]] += edit.tokens - self.part(at).tokens
        for index, additions in self.additions.items():
            growth[index] += sum(map(self._added_tokens, additions))
        for index, tools in self.loaded.items():
            growth[index] += sum(tool.tokens for tool in tools)
        return growth

    def _scripted(self, at: At) -> bool:
        return any(part.scripted for part in self.history[at[0]].parts[at[1] : at[1] + 1])

    def _added_tokens(self, edit: Note | Fold) -> int:
        if isinstance(edit, Note):
            return edit.tokens
        tokens = edit.tokens + sum(MESSAGE_TOKENS + part.tokens for part in self.carried(edit.carry))
        if edit.carrier is not None and edit.carrier < len(self.history) and not self.shows(edit.carrier):
            carrier = self.history[edit.carrier]
            tokens += carrier_tokens(carrier)
            if carrier.index >= self.thinking_from:
                tokens += carrier.thinking
        return tokens

    def carried(self, places: Iterable[At]) -> list[Part]:
        """The system messages at these places, less any that the host has since taken out."""
        parts = (part for index, number in places for part in self.history[index].parts[number : number + 1])
        return [part for part in parts if part.kind == "system"]

    def _forget(self, *names: str) -> None:
        for name in names or _DERIVED:
            vars(self).pop(name, None)


_DERIVED = [name for name, value in vars(View).items() if isinstance(value, cached_property)]
