"""Chooses which steps to fold, and which stay in view as they are. The planner decides when."""

from collections.abc import Iterator, Mapping

from pydantic import NonNegativeInt, PositiveInt

from dost_plugin.core.conversation import Step
from dost_plugin.core.edits import Fold
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Strategy
from dost_plugin.core.toolbox import own_name
from dost_plugin.reading import actions, fetches, users_words
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.settings.values import Tokens
from dost_plugin.strategies.rules.fold import budgets
from dost_plugin.strategies.rules.fold.working_files import working_steps
from dost_plugin.strategies.rules.fold.writer import Digest


class FoldOldSteps(Strategy):
    class Settings(StrategySettings):
        """Old steps are replaced, whole, by a digest. The `digest` settings say what that holds."""

        raw_steps: PositiveInt = 4
        """This many of the latest steps stay as they are, unless they exceed `raw_tokens`."""
        raw_tokens: Tokens | None = None
        """The most that those steps may take together. Unset, it is 2,000 tokens for each of `raw_steps`."""
        raw_turns: NonNegativeInt = 0
        """Above 0, each finished turn's calls are folded, and the messages of this many turns stay."""
        open_tokens: Tokens = 48_000
        """What the agent has looked up for the current request stays, up to this size, until it acts."""
        min_tokens: Tokens = 2_000
        """Steps are folded only when they come to at least this many tokens."""

        def overridden(self, settings: object) -> Mapping[str, str]:
            if self.raw_tokens is not None and self.raw_tokens < budgets.RAW_STEP_TOKENS * self.raw_steps:
                return {"raw_steps": f"Fewer may stay, because rules.fold.raw_tokens is {self.raw_tokens:,}."}
            return {}

    name = "fold"

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Fold]:
        settings: FoldOldSteps.Settings = request.settings
        view = request.view
        last = _first_raw_step(request) - 1
        keep = []
        if settings.raw_turns:
            messages = [step.index for step in view.steps if step.words]
            if messages:
                last = max(last, messages[-1] - 1)
            keep += messages[-settings.raw_turns - 1 :]
        keep += _fetched_again(request, last)
        keep += _open_evidence(request)
        if not settings.raw_turns:
            keep += working_steps(request, last, keep)
        while last in keep and not any(fold.last >= last for fold in view.folds):
            last -= 1
        if last < 1:
            return

        digest = Digest.until(request, last, keep)
        fewest_tokens = min(settings.min_tokens, request.room // 3)
        if settings.raw_turns and view.folds and request.history[-1].words:
            fewest_tokens = 1  # Once there is a digest, each turn's end renews it.
        if digest.tokens_to_fold() >= fewest_tokens:
            yield digest.proposal("old steps")


def _first_raw_step(request: Request) -> int:
    """Return the index of the first of the latest steps, which stay as they are."""
    settings: FoldOldSteps.Settings = request.settings
    view = request.view
    wanted = (
        budgets.RAW_STEP_TOKENS * settings.raw_steps if settings.raw_tokens is None else settings.raw_tokens
    )
    start = len(request.history) - 1
    tokens = view.step_tokens(request.history[-1])
    for count, step in enumerate(reversed(view.steps[1:-1]), 2):
        tokens += view.step_tokens(step)
        limit: float = min(wanted, request.room // 4)
        if count <= budgets.READS_TOGETHER and _reads_files(step):
            limit = budgets.READS_OF_ROOM * request.room
        if count > settings.raw_steps or tokens > limit or step.index != start - 1:
            break
        start = step.index
    return start


def _open_evidence(request: Request) -> Iterator[int]:
    """Yield the steps with the current request's images, and with what was looked up before any change."""
    view = request.view
    turn = request.index(CurrentTurn)
    lookups: list[int] = []
    if not turn.has_acted:
        is_short = len(request.history) - turn.start <= budgets.SHORT_SEARCH_STEPS
        lookups = list(range(turn.start, len(request.history))) if is_short else turn.fetches
    room = min(request.settings.open_tokens, budgets.OPEN_OF_ROOM * request.room)
    for index in (*turn.images, *reversed(lookups)):
        if index and view.shows(index):
            room -= view.step_tokens(view.history[index])
            if room < 0:
                return
            yield index


def _fetched_again(request: Request, last: int) -> Iterator[int]:
    """Yield the recent steps that fetched folded text again. Folding them at once would start a loop."""
    view = request.view
    if not view.folds:
        return
    start = len(request.history) - budgets.FETCHED_AGAIN_STEPS
    if request.settings.raw_turns:
        start = max([start, *(step.index for step in view.steps if step.words)])
    first_reads = request.index(Rereads).earlier_step
    room = request.room // 3
    for step in reversed(view.steps_from(start)):
        earlier = first_reads.get(step.index)
        if step.index <= last and earlier is not None and not view.shows(earlier):
            room -= view.step_tokens(step)
            if room < 0:
                return
            yield step.index


class CurrentTurn:
    """An index of what has happened since the user last wrote."""

    def __init__(self) -> None:
        self._begin(0)

    def _begin(self, index: int) -> None:
        self.start = index
        self.images: list[int] = []
        self.fetches: list[int] = []
        """The steps that got something from outside the project."""
        self.has_acted = False

    def add(self, step: Step, request: Request) -> None:
        if step.words and users_words(step):
            self._begin(step.index)
        if (step.words or not step.calls) and any(part.kind == "media" for part in step.parts):
            self.images.append(step.index)
        if not self.has_acted:
            self.has_acted = any(action.verb != "read" for call in step.calls for action in actions(call))
            if any(map(fetches, step.calls)):
                self.fetches.append(step.index)


class Rereads:
    """An index of the steps that recall, or that repeat an earlier read with about the same result."""

    def __init__(self) -> None:
        self.earlier_step: dict[int, int] = {}
        """For each such step, the index of the step that it repeats, or -1 for a recall."""
        self._latest: dict[object, int] = {}

    def add(self, step: Step, request: Request) -> None:
        for call in step.calls:
            if own_name(call.tool) == "recall":
                self.earlier_step[step.index] = -1
            elif any(action.verb == "read" for action in actions(call)):
                key = call.signature, len(call.output) // 50
                if key in self._latest:
                    self.earlier_step[step.index] = self._latest[key]
                self._latest[key] = step.index


def _reads_files(step: Step) -> bool:
    return any(action.verb == "read" for call in step.calls for action in actions(call))
