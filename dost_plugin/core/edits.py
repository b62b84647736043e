"""The differences between history and view that a strategy can propose."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

from dost_plugin.core.conversation import At, fingerprint
from dost_plugin.core.tokens import count_tokens

HEAD = -1
"""The position of the tools and the system prompt, which come before every step."""


@dataclass(frozen=True)
class Edit:
    """What all edits have. These fields are given by keyword."""

    _: KW_ONLY
    reason: str = ""
    """Why, in a few words for the user."""
    urgent: bool = False
    """Apply it now, even if that costs a cache miss."""
    eager: bool = False
    """Apply it now if the session has saved what that costs, and otherwise drop it."""
    strategy: str = ""
    """Filled in by the planner: the name of the strategy that proposed it."""
    guards: bool = False
    """Filled in by the planner: it was made so that the view fits, so `dost restore` does not undo it."""

    @property
    def slot(self) -> str:
        """A later edit takes the place of an earlier one with the same slot."""
        raise NotImplementedError

    @property
    def position(self) -> int:
        """The first step that looks different because of it."""
        raise NotImplementedError


@dataclass(frozen=True)
class Replace(Edit):
    """Other text for one part. For a call it is the new arguments, as a JSON object."""

    at: At
    """The `at` of the part to replace."""
    text: str
    """What the model gets in its place."""
    faithful: bool = False
    """The new text still serves as a copy of the old, so other edits may point to it."""
    needs: At | tuple[At, ...] | None = None
    """The part or parts that the text points to. The edit ends when one leaves the view, or changes."""
    basis: str = ""
    """Filled in by the planner: the edit ends if the host changes the text that it was made from."""

    @property
    def slot(self) -> str:
        return f"part {self.at[0]}.{self.at[1]} {self.strategy}"

    @property
    def position(self) -> int:
        return self.at[0]

    @property
    def targets(self) -> tuple[At, ...]:
        """The places in `needs`, whether it gives one or several."""
        needs: Any = self.needs or ()
        is_one_place = bool(needs) and isinstance(needs[0], int)
        return (needs,) if is_one_place else tuple(needs)

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.text)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.text)


@dataclass(frozen=True)
class Note(Edit):
    """Text added at the end of a step, or of one of its results. It is never the model's own text."""

    step: int
    """The step's index."""
    text: str
    """The text to add."""
    part: int | None = None
    """To add the text to one result, the second number of that result's `at`."""
    topic: str = ""
    """Tells apart one strategy's notes on one step."""
    spare: bool = False
    """It is the first thing to go when the window is full."""
    movable: bool = False
    """It is not about its step, so if a guard folds that step it moves to one that stays in view."""

    @property
    def slot(self) -> str:
        return f"note {self.step}.{self.part} {self.strategy} {self.topic}"

    @property
    def position(self) -> int:
        return self.step

    @cached_property
    def tokens(self) -> int:
        return 1 + count_tokens(self.text)


@dataclass(frozen=True)
class Fold(Edit):
    """Text that stands in for the steps `first` to `last`. It takes the place of folds inside it."""

    first: int
    """The index of the first step. Step 0 cannot be folded."""
    last: int
    """The index of the last step. The history's last step cannot be folded."""
    text: str
    """The text that stands in for them."""
    keep: tuple[int, ...] = ()
    """Steps of the span that stay in view. The planner adds the protected ones."""
    after: int | None = None
    """The step that the text follows; by default the one before the span."""
    system: str = ""
    """More text, for the end of the system prompt."""
    carry: tuple[At, ...] = ()
    """Filled in by the planner: the host's system messages in the span, which stay."""
    write: Callable[[], "Fold"] | None = field(default=None, compare=False)
    """For text that is slow to write. It is called only when the fold is applied, and returns the texts."""
    estimate: int = 0
    """The tokens that `write` is expected to produce."""
    digest: bool = False
    """Whether it is DOST's digest, and not the summary of work that the model or a plugin deems finished."""
    user_text: str = ""
    """What the user typed in the span. It goes in the user's role, ahead of `text`, so it must hold nothing
    that a tool or the model wrote."""
    carrier: int | None = None
    """Filled in by the planner: the step in whose tool result `text` goes, or None if there is no such step.
    If that step is folded, its calls are still sent, and `text` takes the place of their results."""

    @property
    def slot(self) -> str:
        return f"fold {self.first}"

    @property
    def anchor(self) -> int:
        return self.first - 1 if self.after is None else self.after

    @property
    def position(self) -> int:
        if self.system:
            return HEAD
        # A digest's `user_text` follows the step before its span, wherever its `text` goes.
        return min(self.anchor, self.first - 1 if self.digest else self.first)

    @cached_property
    def tokens(self) -> int:
        return self.estimate if self.write else 1 + count_tokens(self.text) + count_tokens(self.user_text)

    @cached_property
    def system_tokens(self) -> int:
        return count_tokens(self.system)


@dataclass(frozen=True)
class OfferTools(Edit):
    """Of the host's function tools, only these are sent. They keep the host's order."""

    names: tuple[str, ...]
    """The tools to send."""
    hint: str = ""
    """Added to the description of the tool that searches for tools, to say what else exists."""
    defer: bool = False
    """Where the provider can, it holds the other tools ready for `LoadTools`."""

    @property
    def slot(self) -> str:
        return "tools"

    @property
    def position(self) -> int:
        return HEAD


@dataclass(frozen=True)
class LoadTools(Edit):
    """Hidden tools that can be called from this step on, with no change before it. See `View.can_load`."""

    step: int
    """The step's index."""
    names: tuple[str, ...]
    """The tools to bring in."""

    @property
    def slot(self) -> str:
        return f"tools {self.step}"

    @property
    def position(self) -> int:
        return self.step


@dataclass(frozen=True)
class Withdraw(Edit):
    """Takes back an edit that is in the view."""

    edit: Edit
    """The edit to take back, which is one of `view.edits`."""

    @property
    def slot(self) -> str:
        return self.edit.slot

    @property
    def position(self) -> int:
        return self.edit.position
