"""Replaces old steps, whole, by a digest. The planner says when."""

from collections.abc import Iterator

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
from dost_plugin.strategies.rules.fold.working_files import working_steps
from dost_plugin.strategies.rules.fold.writer import Digest

_TOGETHER = 3  # so many reads stay if they fit at all, since a task may need several large files at once
_WANTED_FOR = 12  # steps
_FEW_STEPS = 9  # a longer search through the project's files folds, since they can be read again
_MOST_OPEN = 0.6  # of the room


class FoldOldSteps(Strategy):
    class Settings(StrategySettings):
        """Old steps are replaced, whole, by a digest. The `digest` settings say what that holds."""

        raw_steps: PositiveInt = 4
        """Up to this many of the latest steps stay as they are."""
        raw_tokens: Tokens = 8_000
        """Fewer stay, down to three, when they are larger than this together."""
        raw_turns: NonNegativeInt = 0
        """Above 0, the tool traffic of every finished turn is folded, and the text of this many stays."""
        open_tokens: Tokens = 48_000
        """What the agent has looked up for the current request stays, up to this size, until it acts."""
        min_tokens: Tokens = 2_000
        """The least that is worth folding."""

    name = "fold"

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Fold]:
        settings: FoldOldSteps.Settings = request.settings
        history, view = request.history, request.view
        last, keep = self._tail(request) - 1, []
        if settings.raw_turns:
            spoken = [step.index for step in view.steps if step.words]
            last, keep = max(last, spoken[-1] - 1 if spoken else 0), spoken[-settings.raw_turns - 1 :]
        keep += [*self._wanted(request, last), *self._open(request)]
        if not settings.raw_turns:
            keep += working_steps(request, last, keep)
        while last in keep and not any(fold.last >= last for fold in view.folds):
            last -= 1
        if last < 1:
            return
        digest = Digest.until(request, last, keep)
        # Once there is a digest, a turn's end renews it however little has been added.
        renews = settings.raw_turns and view.folds and history[-1].words
        if digest.tokens_to_fold() >= (1 if renews else min(settings.min_tokens, request.room // 3)):
            yield digest.proposal("old steps")

    def _tail(self, request: Request) -> int:
        """The first of the latest steps that stay raw."""
        settings, view = request.settings, request.view
        start, tokens = len(request.history) - 1, view.step_tokens(request.history[-1])
        spare = 0.92 * request.room
        for count, step in enumerate(reversed(view.steps[1:-1]), 2):
            tokens += view.step_tokens(step)
            most = (
                spare if count <= _TOGETHER and _reads(step) else min(settings.raw_tokens, request.room // 4)
            )
            if count > settings.raw_steps or tokens > most or step.index != start - 1:
                break
            start = step.index
        return start

    def _open(self, request: Request) -> Iterator[int]:
        """The evidence for the current request: its images, and what was looked up before any change."""
        view, turn = request.view, request.index(OpenTurn)
        room = min(request.settings.open_tokens, _MOST_OPEN * request.room)
        brief = len(request.history) - turn.start <= _FEW_STEPS
        steps = () if turn.acted else range(turn.start, len(request.history)) if brief else turn.fetches
        for index in (*turn.images, *reversed(steps)):
            if index and view.shows(index) and (room := room - view.step_tokens(view.history[index])) >= 0:
                yield index

    def _wanted(self, request: Request, last: int) -> Iterator[int]:
        """Text that the agent had to fetch again stays a while, or folding and fetching would take turns."""
        view, room = request.view, request.room // 3
        if not view.folds:
            return
        spoken = (step.index for step in view.steps if step.words and request.settings.raw_turns)
        start = max([len(request.history) - _WANTED_FOR, *spoken])
        fetched = request.index(Rereads).again
        for step in reversed(view.steps_from(start)):
            earlier = fetched.get(step.index)
            if step.index <= last and earlier is not None and not view.shows(earlier):
                if (room := room - view.step_tokens(step)) < 0:
                    return
                yield step.index


class OpenTurn:
    def __init__(self) -> None:
        self.start = 0
        self.images: list[int] = []
        self.fetches: list[int] = []
        """The steps that got something from outside the project."""
        self.acted = False

    def add(self, step: Step, request: Request) -> None:
        if step.words and users_words(step):
            self.start, self.images, self.fetches, self.acted = step.index, [], [], False
        if (step.words or not step.calls) and any(part.kind == "media" for part in step.parts):
            self.images.append(step.index)
        if not self.acted:
            self.acted = any(a.verb != "read" for call in step.calls for a in actions(call))
            self.fetches += [step.index] if any(map(fetches, step.calls)) else []


class Rereads:
    def __init__(self) -> None:
        self.again: dict[int, int] = {}
        """For a step that recalls, or reads what an earlier one read with the same outcome: that one."""
        self._latest: dict[object, int] = {}

    def add(self, step: Step, request: Request) -> None:
        for call in step.calls:
            if own_name(call.tool) == "recall":
                self.again[step.index] = -1
            elif any(action.verb == "read" for action in actions(call)):
                key = call.signature, len(call.output) // 50
                if key in self._latest:
                    self.again[step.index] = self._latest[key]
                self._latest[key] = step.index


def _reads(step: Step) -> bool:
    return any(action.verb == "read" for call in step.calls for action in actions(call))
