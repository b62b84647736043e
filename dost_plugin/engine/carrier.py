"""Chooses the tool result that carries a fold's text.

A fold's text quotes tools. In the user's role it would have the user's authority, both for the model and
for safety checks that read user messages, so it goes in a tool result. A result needs a call, and DOST
cannot make one up: some providers want signed reasoning on every call, and a model imitates the calls that
it sees. So the text goes in the result of a call that the model really made.
"""

from dost_plugin.core.conversation import Step
from dost_plugin.core.edits import Fold
from dost_plugin.core.request import Request
from dost_plugin.core.view import carrier_tokens
from dost_plugin.reading import only_looks

_SMALL_CARRIER_TOKENS = 150
_LARGEST_CARRIER_SHARE = 0.2  # of the window


def choose_carrier(fold: Fold, request: Request) -> int | None:
    """Return the index of the step whose result takes the text, or None if no result can.

    In order of preference, that is:

    1. The step that the text follows.
    2. For a digest, the first small folded step that only looked at something. That keeps a long text out
       of the results that the model is working from, and no harm is done if the model imitates the call.
    3. The next step that stays in view and has a result.
    4. The smallest folded step with a result.
    """
    history = request.history
    if _has_results(history[fold.anchor], request):
        return fold.anchor
    kept = set(fold.keep)
    span = history[max(fold.first, fold.anchor + 1) : fold.last + 1]
    folded = [step for step in span if step.calls and step.index not in kept]
    if not any(step.calls and step.index not in kept for step in history[fold.first : fold.last + 1]):
        return None  # no tool's result is folded

    if fold.digest:
        for step in folded:
            if _is_small_lookup(step, request) and _can_stand_alone(step, request):
                return step.index

    for step in request.view.steps_from(fold.anchor + 1):
        if (step.index in kept or step.index > fold.last) and _can_stand_alone(step, request):
            return step.index

    candidates = (step for step in folded if _can_stand_alone(step, request))
    smallest = min(candidates, key=carrier_tokens, default=None)
    if smallest and carrier_tokens(smallest) <= _LARGEST_CARRIER_SHARE * request.outlook.limit:
        return smallest.index
    return None


def _has_results(step: Step, request: Request) -> bool:
    """A result that a script reads, or one that may list tool references, cannot take more text."""
    if step.waits or step.loads or request.view.search_result(step):
        return False
    return any(call.result for call in step.calls)


def _can_stand_alone(step: Step, request: Request) -> bool:
    """Whether the step's calls and results make a valid request without the steps around them."""
    return (
        _has_results(step, request)
        and all(call.result for call in step.calls)
        and not step.answers_earlier
        and not any(part.kind == "report" for part in step.parts)
    )


def _is_small_lookup(step: Step, request: Request) -> bool:
    if request.head.needs_turn_opener and not step.thinking:
        return False  # it would open the turn, and so must start with thinking
    return carrier_tokens(step) <= _SMALL_CARRIER_TOKENS and all(
        only_looks(call) and not request.failed(call) for call in step.calls
    )
