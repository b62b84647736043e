"""What a hook is given: the conversation, the view so far, and what the planner knows."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, Protocol, TypeVar

from dost_plugin.core.conversation import At, Call, Head, Step
from dost_plugin.core.edits import Edit
from dost_plugin.core.pacing import give_way
from dost_plugin.core.services import EncoderService, ProjectService, SummaryService
from dost_plugin.core.view import View
from dost_plugin.settings.prompts import read_prompt
from dost_plugin.settings.schema import Settings

Purpose = Literal["turn", "side", "count", "compaction"]

_END_LENGTH = 400


class Index(Protocol):
    """Something derived from the history, one step at a time. See `Request.index`."""

    def add(self, step: Step, request: "Request") -> None: ...


class ProtectionIndex(Index, Protocol):
    """The engine's index of what must stay in view."""

    calls: set[At]

    def staying(self, request: "Request", first: int, last: int, keep: Iterable[int]) -> tuple[int, ...]: ...

    def required(self, request: "Request", first: int, last: int, keep: Iterable[int]) -> tuple[int, ...]: ...


IndexT = TypeVar("IndexT", bound=Index)


@dataclass(frozen=True)
class Controls:
    """What the user has asked of a running session."""

    off: bool = False
    """Whether `dost off` is in force."""
    sweep: int = 0
    """Goes up by one for each `dost sweep`."""
    compress: int = 0
    """Goes up by one for each `dost compress`."""
    focus: str = ""
    """What the latest `dost compress` asked to be summarised."""
    pins: tuple[str, ...] = ()
    """The texts given to `dost pin`."""
    restored: tuple[int, ...] = ()
    """The numbers of steps that stay in view, whole."""


@dataclass(frozen=True)
class Prices:
    """A model's prices. Those of the cache are multiples of the price of an uncached input token."""

    read: float
    """The price of a token that is read from the cache, such as 0.1."""
    write: float
    """The price of a token that is written to the cache, such as 1.25."""
    lifetime: float
    """Seconds for which an unused cache lives."""
    input: float | None = None
    """The price of an uncached input token in dollars, if it is known."""
    output: float | None = None
    step: int | None = None
    """The size above which every token costs `step_factor` times as much."""
    step_factor: float = 1.0
    listed_step: int | None = None
    """`step` is in DOST's count of tokens; this is the same size in the provider's."""

    def bill(self, tokens: int, cached: int) -> float:
        """Returns the input cost of a request, in uncached tokens."""
        factor = self.step_factor if self.step and tokens > self.step else 1.0
        return factor * (self.read * cached + self.write * (tokens - cached))


@dataclass
class Outlook:
    """What the planner knows about this request. It changes as edits are applied."""

    limit: int
    """The most tokens that the view may have."""
    fresh_from: int
    """The index of the first step that is not cached. Edits from there on cost no cache miss."""
    cold: bool = False
    """Whether nothing at all is cached."""
    rewrite: str | None = None
    """Why this request rewrites what was sent, if it does."""
    welcome: bool = False
    """A rewrite would soon pay, so this is a good time to ask the model for one."""
    asked: bool = False
    """The user has just asked that the model compress."""
    savings: float = 0
    """What a rewrite may cost, in uncached tokens: all that has been saved so far, plus `planner.risk`."""
    affords: Callable[[Edit], bool] = lambda edit: False
    """Whether the session has saved what an edit would cost, so that it could be applied as `eager`."""


@dataclass
class Request:
    """What each hook is given."""

    view: View
    """What the model would get if no more edits were applied."""
    outlook: Outlook
    """What the planner knows of this request."""
    config: Settings
    """All the settings in force."""
    controls: Controls
    """What the user has asked for with the live commands."""
    encoders: EncoderService
    """Embedding models, for search by meaning."""
    summaries: SummaryService
    """Calls a summary model in the background."""
    project: ProjectService
    """What this project's sessions share."""
    notify: Callable[[str], None]
    """Shows the user a message. The same message is shown only once."""
    archive: Callable[[], Sequence[Step]]
    """Returns every step that the session has held. An unnamed conversation gets only its own."""
    outcomes: Mapping[str, bool]
    indexes: dict[object, tuple[Any, int]]
    prices: Prices
    """What this model's tokens cost."""
    _protection: Callable[[], ProtectionIndex]
    purpose: Purpose = "turn"
    """Usually `turn`. A `count` of tokens and a host's `compaction` get a view too, but change no state."""
    subagent: bool = False
    """The host says that this conversation reports to another agent."""
    settings: Any = None
    """This strategy's own settings, as an instance of its `Settings`."""
    memory: dict[str, Any] = field(default_factory=dict)
    """A little JSON that this strategy keeps. It follows the history through undo, fork and restart."""

    @property
    def history(self) -> Sequence[Step]:
        """Every step, folded or not, with the edits made on arrival."""
        return self.view.history

    @property
    def head(self) -> Head:
        """The model, its tools and the size of the system prompt."""
        return self.view.head

    @property
    def turn(self) -> int:
        """How many messages the user has sent."""
        last = self.history[-1]
        return last.turn + bool(last.words)

    @property
    def fresh(self) -> list[Step]:
        """The steps in view that can be edited at no cost."""
        return self.view.steps_from(max(self.outlook.fresh_from, self.view.compacted_at))

    @property
    def room(self) -> int:
        """The tokens left for the history, after the system prompt and the tools."""
        return self.outlook.limit - self.view.head_tokens

    def failed(self, call: Call) -> bool:
        """Whether a call failed, as the host reported, or else by its error flag or `failures.patterns`."""
        if call.result is None:
            return False
        if call.id in self.outcomes:
            return self.outcomes[call.id]
        return call.result.is_error or _matches_any(_ends(call.output), self.config.failures.patterns)

    def protected(self, call: Call) -> bool:
        """Whether a call and its result must stay as they are."""
        restored = self.history[call.step].number in self.controls.restored
        return restored or call.input.at in self.index(self._protection).calls

    def staying(self, first: int, last: int, keep: Iterable[int] = ()) -> tuple[int, ...]:
        """Returns the steps that stay in view when this span is folded, such as the protected ones."""
        return self.index(self._protection).staying(self, first, last, keep)

    def required(self, first: int, last: int, keep: Iterable[int] = ()) -> tuple[int, ...]:
        """Returns `keep` with the steps that a valid request needs. Only a guard's fold may keep so few."""
        return self.index(self._protection).required(self, first, last, keep)

    def can_call(self, tool: str) -> bool:
        """Whether the model can call this tool of DOST's. If not, the view must not mention it."""
        return self.view.toolbox.has(tool)

    def recall_hint(self, step: Step) -> str:
        """Returns a sentence, with a leading space, that says how to get a step back, or else ""."""
        tool = self.view.toolbox.recall
        return f" {tool} {step.handle} has it all." if tool and step.number else ""

    def prompt(self, name: str, **values: object) -> str:
        """Returns the text of `config/prompts/NAME.md`, or the user's own, with `$values` filled in."""
        return read_prompt(name, self.config.prompts, values)

    def index(self, kind: Callable[[], IndexT]) -> IndexT:
        """Returns an instance of a class whose `add(step, request)` has been called for every step.

        DOST keeps the instance between requests, so each step is read only once.
        """
        index: IndexT
        # It is out of `indexes` while it is updated, so that one which raises halfway is not used again.
        index, steps_read = self.indexes.pop(kind, None) or (kind(), 0)
        for step in self.history[steps_read:]:
            give_way()
            index.add(step, self)
        self.indexes[kind] = index, len(self.history)
        return index


def _ends(text: str) -> str:
    """Returns the start and the end of a long result, which is where a failure shows."""
    if len(text) <= 2 * _END_LENGTH:
        return text
    return f"{text[:_END_LENGTH]}\n{text[-_END_LENGTH:]}"


@lru_cache(maxsize=2048)
def _matches_any(text: str, patterns: tuple[str, ...]) -> bool:
    return any(re.search(pattern, text) for pattern in patterns)
