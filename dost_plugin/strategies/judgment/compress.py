"""The `compress` tool: the model names finished steps and summarises them, and the summary replaces them.

Answering a call only checks it. The fold is made when the call shows up in a history, so that it follows the
conversation through undo, fork and restart.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from dost_plugin.core.edits import Fold
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.reasons import RewriteReason
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Strategy, Tool
from dost_plugin.core.tokens import count_tokens
from dost_plugin.reading import quoted, users_words
from dost_plugin.settings.prompts import read_prompt
from dost_plugin.settings.schema import Settings as Config
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.strategies.spans import COMPRESSED, REFUSAL, Span, checksum, placed_spans, read_span

_CALL_TOKENS = 100  # What a call and its answer add to the view, besides a copy of the summary.

# Every request pays for this schema. A call that lacks an argument gets advice, so none is required.
_PARAMETERS = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("from", "to", "summary")},
}


class _RefusedError(Exception):
    """A span cannot be compressed. The message tells the model what to do instead."""


class Compress(Strategy):
    class Settings(StrategySettings):
        """The `compress` tool, with which the model replaces finished steps by its own summary."""

    name = "compress"
    tier = "judgment"

    def tool(self, config: Config) -> Tool:
        return Tool("compress", read_prompt("compress", config.prompts, {}), _PARAMETERS, role="handles")

    def answer(self, request: Request, arguments: Mapping[str, Any]) -> str:
        span = read_span(arguments)
        try:
            if not arguments.keys() & {"from", "to", "summary"}:
                raise _RefusedError('give arguments such as {"from": "m3", "to": "m9", "summary": "..."}.')
            fold = _make_fold(request, span, len(request.history))
        except _RefusedError as refusal:
            return f"{REFUSAL} nothing was compressed: {refusal}"

        steps = {step.number: step for step in request.history}
        assert span.first and span.last
        name = _span_name(request, fold.first, fold.last)
        return (
            f"{COMPRESSED} {name} ({checksum(steps[span.first], steps[span.last])}). Carry on with the task."
        )

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Fold]:
        for step in request.history[request.memory.get("read", 0) :]:
            for call in step.calls:
                for span in placed_spans(request, call):
                    if not span.waits:
                        with suppress(_RefusedError):
                            yield _make_fold(request, span, step.index)
        # A last step whose call still lacks its result is read again next time.
        is_unanswered = any(call.result is None for call in request.history[-1].calls)
        request.memory["read"] = len(request.history) - 1 if is_unanswered else len(request.history)


def _make_fold(request: Request, span: Span, call_index: int) -> Fold:
    first, last = _step_indexes(request, span, call_index)
    steps = request.history[first : last + 1]
    name = _span_name(request, first, last)

    # The user's words in the span must follow a message of theirs. If none is before it, the first one stays.
    opener = None
    if not request.history[first - 1].words:
        opener = next((step.index for step in steps[:-1] if users_words(step)), None)
    must_stay = [] if opener is None else [opener]
    if steps[-1].words:  # The user's latest words are still to be answered.
        must_stay.append(last)
    keep = request.staying(first, last, must_stay)

    lines = [request.prompt("compressed", span=name), quoted(span.summary)]
    lines += _earlier_summaries(request, first, last, call_index)
    typed_lines: list[str] = []
    for step in steps:
        if step.index not in keep and (words := users_words(step)):
            # An answer that came through a tool stays in a tool result.
            destination = lines if step.calls else typed_lines
            destination += [f"Meanwhile the user wrote ({step.handle}):", quoted(words, "user")]

    fold = Fold(
        first,
        last,
        "\n".join(lines),
        keep,
        after=opener,
        user_text="\n".join(typed_lines),
        urgent=True,
        reason=RewriteReason.MODEL_COMPRESSED,
    )
    saving = request.view.tokens - request.view.with_edits(fold).tokens
    if saving < _CALL_TOKENS + count_tokens(span.summary):
        raise _RefusedError(
            f"{name} would not get smaller: it is short, already summarised or protected. "
            "Choose a longer run of finished steps, or carry on with the task."
        )
    return fold


def _step_indexes(request: Request, span: Span, call_index: int) -> tuple[int, int]:
    """Return the span's first and last step, grown over earlier summaries and kept clear of the digest."""
    indexes = {step.number: step.index for step in request.history[:call_index]}
    shown = [step for step in request.view.steps if 0 < step.index < call_index]
    advice = "Nothing is finished yet."
    if shown:
        advice = f"Use handles from {shown[0].handle} to {shown[-1].handle}."
    if span.first is None or span.last is None or span.first not in indexes or span.last not in indexes:
        raise _RefusedError(f"`from` and `to` must be handles of earlier messages. {advice}")
    if not span.summary:
        raise _RefusedError(
            "the summary is empty. Say what was done, found and decided, with exact paths and names."
        )

    first, last = sorted((indexes[span.first], indexes[span.last]))
    first = max(first, 1)
    for fold in request.view.folds:
        if fold.last < first or last < fold.first:
            continue
        if fold.strategy == Compress.name:
            first = min(first, fold.first)
            last = max(last, fold.last)
        else:
            first = fold.last + 1
    if first > last:
        raise _RefusedError(f"those messages are already folded, or are the user's first request. {advice}")
    return first, last


def _earlier_summaries(request: Request, first: int, last: int, call_index: int) -> list[str]:
    """Say where the earlier summaries of these steps are. If the model cannot recall them, quote them."""
    numbers = range(request.history[first].number, request.history[last].number + 1)
    earlier = [
        (step, span)
        for step in request.history[first:call_index]
        for call in step.calls
        for span in placed_spans(request, call)
        if span.last in numbers
    ]
    if not earlier:
        return []
    if not request.can_call("recall"):
        return [f"Your earlier summary of a part:\n{quoted(span.summary)}" for _, span in earlier]
    handles = dict.fromkeys(step.handle for step, _ in earlier)
    return [f"Your earlier summaries of parts of it: recall {', '.join(handles)}."]


def _span_name(request: Request, first: int, last: int) -> str:
    if first == last:
        return request.history[first].handle
    return f"{request.history[first].handle}-{request.history[last].handle}"
