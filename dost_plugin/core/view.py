"""The view: a history with edits laid over it. It says what the model sees, and how many tokens that is."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from dost_plugin.core.conversation import MESSAGE_TOKENS, At, Head, Part, Schema, Step
from dost_plugin.core.edits import HEAD, Edit, Fold, LoadTools, Note, OfferTools, Replace, Withdraw
from dost_plugin.core.toolbox import Toolbox, own_name

HANDLE_TOKENS = 4
FOLDED_RESULT = "[DOST: this result is folded away.]"
_FOLDED_RESULT_TOKENS = MESSAGE_TOKENS + 10

_SIZES = ("tokens", "_running_totals", "_added_by_edits")
"""The cached properties of `View` that every edit changes."""


def carrier_tokens(step: Step) -> int:
    """Returns what it costs to send a folded step's calls without their results. See `Fold.carrier`."""
    parts = (part for part in step.parts if part.kind in ("reply", "call", "opaque"))
    return sum(MESSAGE_TOKENS + part.tokens for part in parts) + _FOLDED_RESULT_TOKENS * len(step.calls)


@dataclass
class View:
    """What the model gets in place of the history. Strategies read it, and only the planner changes it."""

    head: Head
    """The model, its tools and the size of the system prompt."""
    history: Sequence[Step]
    """Every step, folded or not."""
    toolbox: Toolbox
    """The host's tools and DOST's own."""
    edits: dict[str, Edit]
    """The edits in force, by slot, in the order in which they were applied."""
    thinking_from: int = 0
    """Steps before this one are sent without their signed thinking."""

    def with_edits(self, *edits: Edit) -> "View":
        """Returns what the view would be if these edits were applied."""
        trial = View(self.head, self.history, self.toolbox, dict(self.edits), self.thinking_from)
        for edit in edits:
            trial.add(edit)
        trial.drop_invalid_edits()
        return trial

    # What the model sees

    @cached_property
    def folds(self) -> list[Fold]:
        """The folds in force, in the order of their steps."""
        folds = [edit for edit in self.edits.values() if isinstance(edit, Fold)]
        return sorted(folds, key=lambda fold: fold.first)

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
        """Returns the steps in view, from the one with this index on."""
        return self.steps[bisect_left(self._indexes, index) :]

    def shows(self, index: int) -> bool:
        """Whether the step with this index is in view."""
        return index in self._shown

    def part(self, at: At) -> Part:
        """Returns the part at a place in the history."""
        return self.history[at[0]].parts[at[1]]

    @cached_property
    def compacted_at(self) -> int:
        """The step that holds the provider's latest summary, or 0. The model reads nothing before it."""
        return max([step.index for step in self.steps if step.compacts], default=0)

    def replacement(self, at: At) -> Replace | None:
        """Returns the `Replace` that the model sees at this place, if there is one."""
        return self._replacements.get(at)

    def text(self, part: Part) -> str:
        """Returns a part's text as the model sees it."""
        edit = self._replacements.get(part.at)
        return edit.text if edit else part.text

    def size(self, part: Part) -> int:
        """Returns the tokens of `text(part)`."""
        edit = self._replacements.get(part.at)
        return edit.tokens if edit else part.tokens

    def intact(self, at: At) -> bool:
        """Whether the model can still read this part, as it came or in a `faithful` form."""
        index, number = at
        if index not in self._shown or index < self.compacted_at:
            return False
        parts = self.history[index].parts
        if number < len(parts) and parts[number].scripted:
            return False
        edit = self._replacements.get(at)
        return edit is None or edit.faithful

    def notes(self, strategy: str | None = None) -> list[Note]:
        """Returns the notes in force, of one strategy or of all."""
        return [note for note in self._notes if strategy is None or note.strategy == strategy]

    @cached_property
    def additions(self) -> Mapping[int, list[Note | Fold]]:
        """The texts that follow each step in view. A fold whose own step is folded follows an earlier one."""
        found: dict[int, list[Note | Fold]] = {}
        for fold in self.folds:
            anchor = next(index for index in range(fold.anchor, -1, -1) if self.shows(index))
            found.setdefault(anchor, []).append(fold)
        for note in self._notes:
            found.setdefault(note.step, []).append(note)
        return found

    def user_text_step(self, fold: Fold) -> int:
        """Returns the step that a fold's `user_text` follows. For a digest it is the one before its span."""
        place = fold.first - 1 if fold.digest else fold.anchor
        return next(index for index in range(place, -1, -1) if self.shows(index))

    def carried(self, places: Iterable[At]) -> list[Part]:
        """Returns the system messages at these places, less any that the host has since taken out."""
        parts = (part for index, number in places for part in self.history[index].parts[number : number + 1])
        return [part for part in parts if part.kind == "system"]

    def has_handle(self, step: Step) -> bool:
        """Whether the model sees this step's handle."""
        return self.toolbox.uses_handles and step.number > 0 and not step.waits

    # Tools

    @property
    def offer(self) -> OfferTools | None:
        """The choice of tools in force, if any are hidden."""
        edit = self.edits.get("tools")
        return edit if isinstance(edit, OfferTools) else None

    @cached_property
    def tools(self) -> list[Schema]:
        """The tools that are sent, including DOST's own."""
        return self.toolbox.offered(self.offer)

    @cached_property
    def hidden(self) -> list[Schema]:
        """The host's tools that the offer leaves out."""
        sent = {tool.name for tool in self.tools}
        return [tool for tool in self.toolbox.hosts if tool.name not in sent]

    @property
    def defers(self) -> bool:
        """Whether the provider holds the hidden tools ready for `LoadTools`."""
        return bool(self.offer and self.offer.defer and self.head.late_tools and self.tools)

    def can_load(self, step: Step) -> bool:
        """Whether `LoadTools` can bring hidden tools in at this step."""
        has_place = self.head.late_tools == "anywhere" or self.search_result(step) is not None
        return self.defers and has_place and self.shows(step.index) and not step.waits

    def search_result(self, step: Step) -> Part | None:
        """Returns the answer to the step's last search for tools."""
        searches = (call for call in reversed(step.calls) if own_name(call.tool) == self.toolbox.search)
        return next((call.result for call in searches if call.result and not call.result.is_error), None)

    @cached_property
    def loaded(self) -> Mapping[int, list[Schema]]:
        """The hidden tools that each step brings in. No tool is brought in twice."""
        loads = [edit for edit in self.edits.values() if isinstance(edit, LoadTools)]
        if not loads:
            return {}
        still_hidden = {tool.name: tool for tool in self.hidden}
        found = {}
        for load in sorted(loads, key=lambda load: load.step):
            if tools := [still_hidden.pop(name) for name in load.names if name in still_hidden]:
                found[load.step] = tools
        return found

    # Sizes

    @cached_property
    def head_tokens(self) -> int:
        """The tokens of the system prompt and the tools."""
        schemas = sum(tool.tokens for tool in self.tools if tool.kind != "deferred")
        return self.head.system_tokens + schemas + sum(fold.system_tokens for fold in self.folds)

    @cached_property
    def tokens(self) -> int:
        """The tokens of the whole view."""
        return self.tokens_between(HEAD, len(self.history))

    def tokens_between(self, start: int, stop: int) -> int:
        """Returns the tokens of the steps in view from `start` up to `stop`. The head counts as step -1."""
        totals = self._running_totals
        steps = totals[bisect_left(self._indexes, stop)] - totals[bisect_left(self._indexes, start)]
        return max(steps, 0) + (self.head_tokens if start <= HEAD < stop else 0)

    def step_tokens(self, step: Step) -> int:
        """Returns the tokens of a step as it would be sent, with its notes and its handle."""
        tokens = step.tokens + self._added_by_edits.get(step.index, 0)
        if self.has_handle(step):
            tokens += HANDLE_TOKENS
        if step.index < self.thinking_from:
            tokens -= step.thinking
        return tokens

    def savings(self) -> dict[str, int]:
        """Returns the tokens that each strategy's edits save. What a strategy adds counts against it."""
        saved: Counter[str] = Counter()
        for edit in self._replacements.values():
            saved[edit.strategy] += self.part(edit.at).tokens - edit.tokens
        for note in self._notes:
            saved[note.strategy] -= note.tokens
        for fold in self.folds:
            span = sum([step.tokens for step in self.history[fold.first : fold.last + 1]])
            kept = sum(self.history[index].tokens for index in fold.keep)
            saved[fold.strategy] += span - kept - self._addition_tokens(fold) - fold.system_tokens
        if self.offer:
            loaded = sum(tool.tokens for tools in self.loaded.values() for tool in tools)
            saved[self.offer.strategy] += sum(tool.tokens for tool in self.hidden) - loaded
        return dict(saved)

    # Changes, for the planner alone. They have comments, since a docstring would put them in the reference.

    def add(self, edit: Edit) -> None:
        if isinstance(edit, Fold):
            self.remove([fold for fold in self.folds if edit.first <= fold.first and fold.last <= edit.last])
        self.edits.pop(edit.slot, None)
        if not isinstance(edit, Withdraw):
            self.edits[edit.slot] = edit
        # Replacements and notes come in large numbers, so what they leave true stays cached.
        if isinstance(edit, Replace):
            self._replacements[edit.at] = edit
            self._clear_cache("_invalid_edits", *_SIZES)
        elif isinstance(edit, Note):
            self._clear_cache("_invalid_edits", "_notes", "additions", *_SIZES)
        else:
            self._clear_cache()

    def remove(self, edits: Iterable[Edit]) -> None:
        for edit in edits:
            del self.edits[edit.slot]
        self._clear_cache()

    def reset(self, edits: dict[str, Edit], thinking_from: int) -> None:
        self.edits = dict(edits)
        self.thinking_from = thinking_from
        self._clear_cache()

    def revise(self, step: Step, at: At) -> None:
        # The part `at` has other text in this version of the step, so the edits made from its old text end.
        assert isinstance(self.history, list)
        self.history[step.index] = step
        replacements = [edit for edit in self.edits.values() if isinstance(edit, Replace)]
        self.remove([edit for edit in replacements if at == edit.at or at in edit.targets])

    def drop_thinking(self) -> None:
        self.thinking_from = len(self.history)
        self._clear_cache(*_SIZES)

    def basis(self, edit: Replace) -> str:
        # This is `Replace.basis`: hashes of the text that the edit replaces, and of the text it points to.
        basis = self.history[edit.at[0]].content
        if edit.needs:
            basis += "".join(self.history[index].content for index, _ in edit.targets)
            basis += "".join(
                other.fingerprint for other in map(self._replacements.get, edit.targets) if other
            )
        return basis

    def drop_invalid_edits(self) -> None:
        # Dropping one edit can invalidate another that points to its part.
        while self._invalid_edits:
            self.remove(self._invalid_edits)

    @cached_property
    def _invalid_edits(self) -> list[Edit]:
        """The edits to steps that are folded or text that has changed, and those that point at nothing."""
        return [edit for edit in self.edits.values() if not self._is_valid(edit)]

    def _is_valid(self, edit: Edit) -> bool:
        if isinstance(edit, Replace):
            index, number = edit.at
            return (
                index in self._shown
                and number < len(self.history[index].parts)
                and edit.basis == self.basis(edit)
                and (not edit.needs or all(map(self.intact, edit.targets)))
            )
        if isinstance(edit, Note):
            return edit.step in self._shown and edit.step >= self.compacted_at
        if isinstance(edit, LoadTools):
            return self.can_load(self.history[edit.step])
        return True

    @cached_property
    def _indexes(self) -> list[int]:
        return [step.index for step in self.steps]

    @cached_property
    def _shown(self) -> set[int]:
        return set(self._indexes)

    @cached_property
    def _notes(self) -> list[Note]:
        return [edit for edit in self.edits.values() if isinstance(edit, Note)]

    @cached_property
    def _replacements(self) -> dict[At, Replace]:
        """The `Replace` that wins at each place, which is the one applied last."""
        return {edit.at: edit for edit in self.edits.values() if isinstance(edit, Replace)}

    @cached_property
    def _running_totals(self) -> list[int]:
        """For each step in view, the tokens of all the steps before it. The last entry is the total."""
        return [0, *accumulate(map(self.step_tokens, self.steps))]

    @cached_property
    def _added_by_edits(self) -> dict[int, int]:
        """The tokens that edits add to each step. It is negative where they shorten the step."""
        added: dict[int, int] = {}
        for at, edit in self._replacements.items():
            added[at[0]] = added.get(at[0], 0) + edit.tokens - self.part(at).tokens
        for index, additions in self.additions.items():
            added[index] = added.get(index, 0) + sum(map(self._addition_tokens, additions))
        for index, tools in self.loaded.items():
            added[index] = added.get(index, 0) + sum(tool.tokens for tool in tools)
        return added

    def _addition_tokens(self, edit: Note | Fold) -> int:
        if isinstance(edit, Note):
            return edit.tokens
        tokens = edit.tokens + sum(MESSAGE_TOKENS + part.tokens for part in self.carried(edit.carry))
        if edit.carrier is not None and edit.carrier < len(self.history) and not self.shows(edit.carrier):
            carrier = self.history[edit.carrier]
            tokens += carrier_tokens(carrier)
            if carrier.index >= self.thinking_from:
                tokens += carrier.thinking
        return tokens

    def _clear_cache(self, *names: str) -> None:
        """Forgets these cached properties, or all of them."""
        cache = vars(self)
        for name in names or _CACHED_PROPERTIES:
            cache.pop(name, None)


_CACHED_PROPERTIES = [name for name, value in vars(View).items() if isinstance(value, cached_property)]
