"""Suggests that the model call `compress`. It is never forced, and DOST never waits for it.

The model is asked when the user runs `dost compress`. Where folding is off, it is also asked when work looks
finished or the window fills. Where old steps are folded anyway, a summary costs more than it saves.

The strategy's memory holds:

    occasion   the step at which work last looked finished, and a sentence that says why
    red        whether the last test run failed
    done       how many to-dos were completed
    ignored    how many nudges in a row came to nothing
    due        the first step at which the model may be nudged again
    firm       whether the last nudge was a firm one
"""

from collections.abc import Iterator, Mapping

from dost_plugin.core.conversation import Call, Step
from dost_plugin.core.edits import Fold, Note
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.reasons import RewriteReason
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Stage, Strategy
from dost_plugin.reading import actions, refused_commit, todos, users_words, verdict
from dost_plugin.settings.schema import Settings as Config
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.settings.values import Share, Tokens
from dost_plugin.strategies.spans import is_accepted_compress

_PAUSE_STEPS = 3  # It doubles with each nudge that comes to nothing.
_MOST_DOUBLINGS = 8
_NEGLIGIBLE_TOKENS = 1_000
_SUMMARY_TOKENS = 1_500  # What models write in a call to `compress`.


class Nudge(Strategy):
    class Settings(StrategySettings):
        """Asks the model to call `compress` when you do, and with folding off when work looks finished."""

        min_tokens: Tokens = 4_000
        """With folding off, how much finished work must be in view."""
        firm_at: Share = 0.7
        """With folding off, the share of the window from which the nudge is firm and needs no occasion."""

        def overridden(self, settings: Config) -> Mapping[str, str]:
            if not _folds(settings):
                return {}
            return dict.fromkeys(("min_tokens", "firm_at"), "It has no effect, because rules.fold is on.")

    name = "nudge"
    tier = "judgment"
    stage = Stage.FOLLOW

    @hookimpl
    def after_tool_result(self, request: Request, call: Call) -> None:
        if is_accepted_compress(call):
            request.memory.update(ignored=0, due=call.step + _PAUSE_STEPS)
        if occasion := _note_progress(request, call):
            request.memory["occasion"] = [call.step, occasion]

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Note]:
        if request.purpose != "turn" or not request.can_call("compress"):
            return
        if request.outlook.asked:
            yield from _nudge_for_the_user(request)
            return
        if _folds(request.config) or request.config.manual or _is_subagent(request):
            return
        if request.outlook.welcome:
            yield from _nudge_after_work(request)


def _folds(config: Config) -> bool:
    return "fold" in config.rules and config.rules["fold"].enabled


def _note_progress(request: Request, call: Call) -> str | None:
    """Remember the state of tests and to-dos, and return a sentence if this call finished some work."""
    memory = request.memory
    verbs = {action.verb for action in actions(call)}
    occasion = None
    if "test" in verbs:
        were_failing = memory.get("red")
        memory["red"] = request.failed(call) or verdict(call.output).failed
        if were_failing and not memory["red"]:
            occasion = "The tests pass now."
    if "commit" in verbs and not request.failed(call) and not refused_commit(call.output):
        occasion = "You have committed."

    items = todos(call)
    if items is not None:
        done_before = memory.get("done", 0)
        memory["done"] = sum(status == "completed" for _, status in items)
        return "You have closed a to-do." if memory["done"] > done_before else None
    if call.arguments.get("status") == "completed":
        return "You have closed a to-do."
    return occasion


def _nudge_for_the_user(request: Request) -> Iterator[Note]:
    steps = _finished_steps(request)
    if not steps:
        request.notify("There is nothing to compress yet.")
        return
    controls = request.controls
    focus = f" Focus: {controls.focus}" if controls.focus else ""
    text = request.prompt("nudge_asked", first=steps[0].handle, last=steps[-1].handle, focus=focus)
    last = len(request.history) - 1
    topic = str(controls.compress)
    yield Note(last, text, topic=topic, urgent=True, reason=RewriteReason.USER_ASKED, spare=True)


def _nudge_after_work(request: Request) -> Iterator[Note]:
    memory = request.memory
    last = len(request.history) - 1
    fullness = request.view.tokens / request.outlook.limit
    is_firm = fullness >= request.settings.firm_at
    if is_firm and not memory.get("firm"):  # Gentle nudges that were ignored do not silence the firm one.
        memory.update(ignored=0, due=min(memory.get("due", 0), last + _PAUSE_STEPS), firm=True)

    occasion = _occasion(request)
    if last < memory.get("due", 0) or not (is_firm or occasion):
        return
    steps = _finished_steps(request)
    tokens = _removable_tokens(request, steps)
    if not steps or tokens < min(request.settings.min_tokens, request.outlook.limit // 4):
        return
    if not is_firm and not _is_affordable(request, steps):
        return

    ignored = memory.get("ignored", 0)
    pause = _PAUSE_STEPS * 2 ** min(ignored, _MOST_DOUBLINGS)
    memory.update(ignored=ignored + 1, due=last + pause, firm=is_firm)
    text = request.prompt(
        "nudge_firm" if is_firm else "nudge",
        first=steps[0].handle,
        last=steps[-1].handle,
        occasion=occasion or "",
        tokens=f"{round(tokens, -2):,}",
        full=f"{fullness:.0%}",
    )
    yield Note(last, text, reason="the window is filling" if is_firm else "work looks finished", spare=True)


def _is_affordable(request: Request, steps: list[Step]) -> bool:
    """A nudge must not lead the model into a rewrite that the planner would not pay for."""
    if request.config.planner.timing == "immediate":
        return True
    first = steps[0].index
    last = steps[-1].index
    stand_in = "word " * (2 * _SUMMARY_TOKENS)  # The summary stands twice: in the call and in the fold.
    return request.outlook.affords(Fold(first, last, stand_in, request.staying(first, last)))


def _is_subagent(request: Request) -> bool:
    """A subagent's next words may be its report, and a nudge must not displace that.

    Where the host does not say, a subagent is a conversation that starts in the middle of a session.
    """
    return request.subagent or (request.turn == 1 and request.history[0].number > 1)


def _occasion(request: Request) -> str | None:
    last = request.history[-1]
    if users_words(last) and not last.calls:
        return "The last turn is over."
    step, occasion = request.memory.get("occasion", (None, None))
    return occasion if step == last.index else None


def _finished_steps(request: Request) -> list[Step]:
    """Return the steps that a summary could replace.

    They start after the digest. They also start after an earlier summary, unless much work lies before it.
    """
    last = len(request.history) - 1
    staying = {0, last}
    if last > 1:
        staying.update(request.staying(1, last - 1))
    steps = [step for step in request.view.steps if step.index not in staying]
    start = 0
    for fold in request.view.folds:
        before = [step for step in steps if step.index <= fold.last]
        if fold.digest:
            steps = steps[len(before) :]
        elif _removable_tokens(request, before) < _NEGLIGIBLE_TOKENS:
            start = len(before)
    return steps[start:]


def _removable_tokens(request: Request, steps: list[Step]) -> int:
    """Count all but the user's words, which stay whatever the model does."""
    view = request.view
    parts = sum(view.size(part) for step in steps for part in step.parts if part.kind != "user")
    thinking = sum(step.thinking for step in steps if step.index >= view.thinking_from)
    return parts + thinking
