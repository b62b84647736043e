"""Some time after a call failed, its bulky arguments go. Its error text stays."""

from collections.abc import Iterator

from pydantic import NonNegativeInt

from dost_plugin.core.conversation import Step
from dost_plugin.core.edits import Edit, Withdraw
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.reasons import RewriteReason
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Strategy
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.strategies.arguments import omit_bulky_arguments

_LONGEST_ARGUMENT = 200  # Characters. A path or a command stays, and a file's content goes.


class PurgeErrors(Strategy):
    class Settings(StrategySettings):
        """Some time after a call failed, its bulky arguments go. Its error text stays."""

        turns: NonNegativeInt = 4
        """The arguments go this many user messages after the failure."""
        steps: NonNegativeInt | None = None
        """If set, they also go this many steps after it, if that comes first."""

    name = "purge_errors"

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Edit]:
        for step in request.view.steps:
            if not _is_old_enough(request, step):
                continue
            for call in step.calls:
                is_long = len(call.input.text) > _LONGEST_ARGUMENT
                if is_long and request.failed(call) and not request.protected(call) and not call.input.signed:
                    reason = "the call failed a while ago"
                    yield from omit_bulky_arguments(request, call, _LONGEST_ARGUMENT, reason)
        # The engine puts back a restored step's arguments. The note that they went is this strategy's own.
        for note in request.view.notes(self.name):
            if request.history[note.step].number in request.controls.restored:
                yield Withdraw(note, urgent=True, reason=RewriteReason.STEP_RESTORED)


def _is_old_enough(request: Request, step: Step) -> bool:
    settings: PurgeErrors.Settings = request.settings
    steps_since = len(request.history) - 1 - step.index
    if settings.steps is not None and steps_since >= settings.steps:
        return True
    return request.turn - step.turn >= settings.turns
