"""Suggests `compress` when work looks finished and there is enough to gain. It is never forced."""

from collections.abc import Iterator

from dost_plugin.conversation import Call, Step
from dost_plugin.edits import Note
from dost_plugin.hookspecs import hookimpl
from dost_plugin.reading.calls import actions, todos
from dost_plugin.reading.verdicts import verdict
from dost_plugin.request import Request
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.settings.values import Share, Tokens
from dost_plugin.spans import accepted_spans
from dost_plugin.strategy import Stage, Strategy

_PAUSE = 3  # steps; it doubles with each nudge that comes to nothing
_MOST_DOUBLINGS = 8


class Nudge(Strategy):
    class Settings(StrategySettings):
        """Suggests `compress` after a finished turn, green tests, a commit or a closed to-do."""

        min_tokens: Tokens = 4_000
        """How much finished work must be in view."""
        firm_at: Share = 0.7
        """From this share of the window, the nudge is firm and needs no such occasion."""

    name = "nudge"
    tier = "judgment"
    stage = Stage.FOLLOW

    @hookimpl
    def after_tool_result(self, request: Request, call: Call) -> None:
        memory, verbs = request.memory, {action.verb for action in actions(call)}
        occasion = None
        if "test" in verbs:
            was_red, memory["red"] = memory.get("red"), request.failed(call) or verdict(call.output).failed
            occasion = "The tests pass now." if was_red and not memory["red"] else None
        if "commit" in verbs and not request.failed(call):
            occasion = "You have committed."
        if (items := todos(call)) is not None:
            done, memory["done"] = memory.get("done", 0), sum(status == "completed" for _, status in items)
            occasion = "You have closed a to-do." if memory["done"] > done else None
        elif call.arguments.get("status") == "completed":
            occasion = "You have closed a to-do."
        if occasion:
            memory["occasion"] = [call.step, occasion]

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Note]:
        memory, controls, last = request.memory, request.controls, request.history[-1]
        asked = controls.compress > memory.get("asked", controls.compress)
        memory["asked"] = controls.compress
        if any(accepted_spans(call) for call in last.calls):
            memory.update(ignored=0, due=last.index + _PAUSE)
        if request.purpose != "turn" or not request.can_call("compress"):
            return
        finished = _finished(request)
        span = {"first": finished[0].handle, "last": finished[-1].handle} if finished else None
        if asked and span:
            focus = f" Focus: {controls.focus}" if controls.focus else ""
            text = request.prompt("nudge_asked", **span, focus=focus)
            yield Note(last.index, text, topic=str(controls.compress), urgent=True, reason="the user asked")
            return
        if (
            not span
            or not request.outlook.welcome
            or request.config.manual
            or last.index < memory.get("due", 0)
        ):
            return

        tokens = sum(map(request.view.step_tokens, finished))
        full = request.view.tokens / request.outlook.limit
        firm = full >= request.settings.firm_at
        occasion = self._occasion(request)
        if (firm or occasion) and tokens >= min(request.settings.min_tokens, request.outlook.limit // 4):
            ignored = memory.get("ignored", 0)
            memory.update(ignored=ignored + 1, due=last.index + _PAUSE * 2 ** min(ignored, _MOST_DOUBLINGS))
            values = {**span, "occasion": occasion, "tokens": f"{round(tokens, -2):,}", "full": f"{full:.0%}"}
            text = request.prompt("nudge_firm" if firm else "nudge", **values)
            yield Note(last.index, text, reason="the window is filling" if firm else "work looks finished")

    def _occasion(self, request: Request) -> str | None:
        last = request.history[-1]
        if last.words and last.has_reply:
            return "The last turn is over."
        step, occasion = request.memory.get("occasion", (None, None))
        return occasion if step == last.index else None


def _finished(request: Request) -> list[Step]:
    """The steps since the last summary that a summary could replace."""
    view, last = request.view, len(request.history) - 1
    start = view.folds[-1].last + 1 if view.folds else 1
    staying = request.staying(start, last - 1) if start < last else ()
    return [step for step in request.history[start:last] if step.index not in staying]
