"""The model names finished steps and summarises them; the summary then stands in for them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from dost_plugin.conversation import Step
from dost_plugin.edits import Fold
from dost_plugin.hookspecs import hookimpl
from dost_plugin.prompts import read_prompt
from dost_plugin.reading.text import quoted
from dost_plugin.request import Request
from dost_plugin.settings import schema
from dost_plugin.spans import REFUSAL, Span, accepted_spans, read_spans
from dost_plugin.strategy import Strategy, Tool
from dost_plugin.view import View

_LEAST_GAIN = 100

_SPAN = {
    "type": "object",
    "properties": {"from": {"type": "string"}, "to": {"type": "string"}, "summary": {"type": "string"}},
    "required": ["from", "to", "summary"],
}
_PARAMETERS = {
    "type": "object",
    "properties": {"spans": {"type": "array", "items": _SPAN}},
    "required": ["spans"],
}


class Refusal(Exception):
    """Says what the model should do instead."""


class Compress(Strategy):
    class Settings(schema.StrategySettings):
        """The `compress` tool, with which the model replaces finished steps by its own summary."""

    name = "compress"
    tier = "judgment"

    def tool(self, config: schema.Settings) -> Tool:
        return Tool("compress", read_prompt("compress", config.prompts, {}), _PARAMETERS)

    def answer(self, request: Request, arguments: Mapping[str, Any]) -> str:
        """Only checks the call. It takes effect when it shows up in a history."""
        spans, trial, names = read_spans(arguments), request.view.copy(), []
        try:
            if not spans:
                raise Refusal('give `spans`, such as [{"from": "m3", "to": "m9", "summary": "..."}].')
            for span in spans:
                fold = self._fold(request, trial, span, len(request.history))
                trial.add(fold)
                names.append(_name(request, fold.first, fold.last))
        except Refusal as refusal:
            return f"{REFUSAL} nothing was compressed: {refusal}"
        trial.remove(list(trial.loose_ends()))
        saved = request.view.tokens - trial.tokens
        return f"Compressed {', '.join(names)}, saving about {saved:,} tokens. Carry on with the task."

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Fold]:
        for step in request.history[request.memory.get("read", 0) :]:
            for span in (span for call in step.calls for span in accepted_spans(call)):
                with suppress(Refusal):
                    yield self._fold(request, request.view, span, step.index)
        # The last step is read again, since the host may replace it.
        request.memory["read"] = len(request.history) - 1

    def _fold(self, request: Request, view: View, span: Span, stop: int) -> Fold:
        first, last = self._bounds(request, view, span, stop)
        steps = request.history[first : last + 1]
        inner = [fold for fold in view.folds if first <= fold.first and fold.last <= last]
        # The user's words must hang on a user message, and their latest is still to be answered.
        spoken = [step.index for step in steps if step.words]
        opener = [] if request.history[first - 1].words else spoken[:1]
        keep = request.staying(first, last, [*opener, *({last} & set(spoken))])

        hidden = [step for step in steps if step.index not in keep]
        text = self._text(request, span, hidden, inner, _name(request, first, last))
        fold = Fold(
            first, last, text, keep, next(iter(opener), None), urgent=True, reason="the model compressed"
        )
        before = view.tokens_between(first, last + 1) + sum(f.tokens for f in inner if f.anchor < first)
        gain = before - fold.tokens - sum(request.history[index].tokens for index in keep)
        if gain < max(_LEAST_GAIN, before // 10):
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
        if span.first not in places or span.last not in places:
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

    def _text(self, request: Request, span: Span, hidden: list[Step], inner: list[Fold], name: str) -> str:
        lines = [request.prompt("compressed", span=name), quoted(span.summary)]
        if inner and request.can_call("recall"):
            steps = request.history[inner[0].first : len(request.history)]
            numbers = {step.number for step in request.history[inner[0].first : inner[-1].last + 1]}
            holders = [
                step.handle
                for step in steps
                if any(s.last in numbers and s != span for call in step.calls for s in accepted_spans(call))
            ]
            lines.append(f"Your earlier summaries of parts of it are in {', '.join(holders)}.")
        for step in hidden:
            if step.words:
                lines += [f"Meanwhile the user wrote ({step.handle}):", quoted(step.words, "user")]
        return "\n".join(lines)


def _name(request: Request, first: int, last: int) -> str:
    return "-".join(dict.fromkeys(request.history[index].handle for index in (first, last)))
