"""The model names finished steps and summarises them; the summary then stands in for them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dost_plugin.core.edits import Fold
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Strategy, Tool
from dost_plugin.core.tokens import count
from dost_plugin.core.view import View
from dost_plugin.reading import quoted, users_words
from dost_plugin.settings import schema
from dost_plugin.settings.prompts import read_prompt
from dost_plugin.strategies.judgment.nudge import awaits_summary
from dost_plugin.strategies.spans import COMPRESSED, KEPT, REFUSAL, Span, placed_spans, read_spans, seal

_CALL_TOKENS = 100  # what a call and its answer add to the view, besides a copy of the summary

# Paid for on every request. A call that lacks an argument gets advice, so none is marked as required.
_PARAMETERS = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("from", "to", "summary")},
}


class Refusal(Exception):
    """Says what the model should do instead."""


class Compress(Strategy):
    class Settings(schema.StrategySettings):
        """The `compress` tool, with which the model replaces finished steps by its own summary."""

    name = "compress"
    tier = "judgment"

    def tool(self, config: schema.Settings) -> Tool:
        return Tool("compress", read_prompt("compress", config.prompts, {}), _PARAMETERS, role="handles")

    def answer(self, request: Request, arguments: Mapping[str, Any]) -> str:
        """Only checks the call. It takes effect when it shows up in a history."""
        spans, trial, names = read_spans(arguments), request.view, []
        try:
            if not spans:
                raise Refusal('give arguments such as {"from": "m3", "to": "m9", "summary": "..."}.')
            for span in spans:
                fold = self._fold(request, trial, span, len(request.history))
                trial = trial.with_edits(fold)
                names.append(_name(request, fold.first, fold.last))
        except Refusal as refusal:
            return f"{REFUSAL} nothing was compressed: {refusal}"
        steps = {step.number: step for step in request.history}
        seals = " ".join(seal(steps[span.first or 0], steps[span.last or 0]) for span in spans)
        if awaits_summary(request):  # DOST asked for it, so the planner still picks the time to rewrite
            return f"{KEPT} of {', '.join(names)} ({seals}) for when they are folded. Carry on with the task."
        return f"{COMPRESSED} {', '.join(names)} ({seals}). Carry on with the task."

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Fold]:
        for step in request.history[request.memory.get("read", 0) :]:
            for span in (span for call in step.calls for span in placed_spans(request, call)):
                with suppress(Refusal):
                    if not span.waits:
                        yield self._fold(request, request.view, span, step.index)
        # A call may still lack its result.
        unanswered = any(call.result is None for call in request.history[-1].calls)
        request.memory["read"] = len(request.history) - unanswered

    def _fold(self, request: Request, view: View, span: Span, stop: int) -> Fold:
        first, last = self._bounds(request, view, span, stop)
        steps = request.history[first : last + 1]
        # The user's latest words are still to be answered, and their others must hang on a user message.
        spoken = [step.index for step in steps[:-1] if users_words(step)]
        opener = [] if request.history[first - 1].words else spoken[:1]
        keep = request.staying(first, last, [*opener, last] if steps[-1].words else opener)

        lines = [request.prompt("compressed", span=_name(request, first, last)), quoted(span.summary)]
        lines += _nested(request, first, last, stop)
        typed: list[str] = []
        for step in steps:
            if step.index not in keep and (words := users_words(step)):
                # An answer that came through a tool stays in a tool result.
                place = lines if step.calls else typed
                place += [f"Meanwhile the user wrote ({step.handle}):", quoted(words, "user")]
        after = opener[0] if opener else None
        fold = Fold(first, last, "\n".join(lines), keep, after, urgent=True, reason="the model compressed")
        fold = replace(fold, user_text="\n".join(typed))
        if view.tokens - view.with_edits(fold).tokens < _CALL_TOKENS + count(span.summary):
            raise Refusal(
                f"{_name(request, first, last)} would not get smaller: it is short, already summarised or "
                "protected. Choose a longer run of finished steps, or carry on with the task."
            )
        return fold

    def _bounds(self, request: Request, view: View, span: Span, stop: int) -> tuple[int, int]:
        """The span as step indexes: grown over earlier summaries, and clear of the digest."""
        places = {step.number: step.index for step in request.history[:stop]}
        shown = [step for step in view.steps if 0 < step.index < stop]
        usable = (
            f"Use handles from {shown[0].handle} to {shown[-1].handle}."
            if shown
            else "Nothing is finished yet."
        )
        if span.first is None or span.last is None or not {span.first, span.last} <= places.keys():
            raise Refusal(f"`from` and `to` must be handles of earlier messages. {usable}")
        if not span.summary:
            raise Refusal(
                "the summary is empty. Say what was done, found and decided, with exact paths and names."
            )
        first, last = sorted((places[span.first], places[span.last]))
        first = max(first, 1)
        for fold in view.folds:
            if fold.first <= last and first <= fold.last:
                if fold.strategy in (self.name, ""):
                    first, last = min(first, fold.first), max(last, fold.last)
                else:
                    first = fold.last + 1
        if first > last:
            raise Refusal(f"those messages are already folded, or are the user's first request. {usable}")
        return first, last


def _nested(request: Request, first: int, last: int, stop: int) -> Iterator[str]:
    """Where the earlier summaries of these steps are; or, with no way to get them back, their text."""
    numbers = range(request.history[first].number, request.history[last].number + 1)
    earlier = [
        (step, span)
        for step in request.history[first:stop]
        for call in step.calls
        for span in placed_spans(request, call)
        if span.last in numbers
    ]
    if not request.can_call("recall"):
        yield from (f"Your earlier summary of a part:\n{quoted(span.summary)}" for _, span in earlier)
    elif handles := dict.fromkeys(step.handle for step, _ in earlier):
        yield f"Your earlier summaries of parts of it: recall {', '.join(handles)}."


def _name(request: Request, first: int, last: int) -> str:
    return "-".join(dict.fromkeys(request.history[index].handle for index in (first, last)))
