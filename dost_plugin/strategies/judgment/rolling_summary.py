"""A fast model summarises older turns in the background. The digest then carries its summary."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated

from dost_plugin.conversation import Step
from dost_plugin.digest.writer import Digest
from dost_plugin.edits import Fold
from dost_plugin.errors import DostError
from dost_plugin.hookspecs import hookimpl
from dost_plugin.models import profile
from dost_plugin.reading.calls import subject
from dost_plugin.reading.output import unwrapped
from dost_plugin.reading.text import clip, one_line, quoted
from dost_plugin.request import Request
from dost_plugin.settings.schema import Model, StrategySettings
from dost_plugin.settings.values import NEEDS_TRUST, Duration, Tokens
from dost_plugin.strategy import Strategy
from dost_plugin.summaries import Summary
from dost_plugin.tokens import count

_RAW_TURNS = 2


class RollingSummary(Strategy):
    class Settings(StrategySettings):
        """A fast model summarises all but the last two turns, in the background. Off until `model` is set."""

        model: Annotated[str | None, NEEDS_TRUST] = None
        """A litellm name, such as `groq/llama-3.1-8b-instant` or `ollama_chat/qwen3:4b`. It gets your history."""
        api_base: Annotated[str | None, NEEDS_TRUST] = None
        """The model's URL, if it is not its provider's usual one."""
        threshold: Tokens = 30_000
        """How long the history must be, since the last summary, before the model is called."""
        input_tokens: Tokens = 6_000
        """The most that one call sends; less if the model's window is known to be smaller."""
        max_tokens: Tokens = 600
        """The most that the summary may take. One that is cut off there is not used."""
        timeout: Duration = 60
        """How long to wait for the model."""

    name = "rolling_summary"
    tier = "judgment"

    @hookimpl
    def on_turn_end(self, request: Request) -> None:
        settings: RollingSummary.Settings = request.settings
        if not settings.model or request.config.manual:
            return
        history = request.history
        # When the next turn has begun, its message is in the history but is not one of the raw pairs.
        begun = bool(history[-1].words and history[-1].has_reply) and request.outlook.fresh_from < len(
            history
        )
        openers = [step.index for step in history if step.words][: -_RAW_TURNS - begun + 1 or None]
        last = openers[-1] - 1 if openers else 0
        attempts = request.summaries.of(history)
        if last < 1 or (attempts and attempts[-1].last >= last):
            return
        earlier = next((summary for summary in reversed(attempts) if summary.text), None)
        start = earlier.last + 1 if earlier else 0
        if sum(step.tokens for step in history[start:]) >= settings.threshold:
            request.summaries.start(history, _job(request, history[start : last + 1], earlier))

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Fold]:
        if request.settings.model:
            summaries = [summary for summary in request.summaries.of(request.history) if summary.text]
            if summaries and (digest := Digest.until(request, summaries[-1].last)).tokens_to_fold():
                if not any(fold.last > summaries[-1].last for fold in request.view.folds if fold.first == 1):
                    yield digest.proposal("a summary is ready")


def _job(request: Request, steps: Sequence[Step], earlier: Summary | None) -> Callable[[float], Summary]:
    settings, instructions = request.settings, request.prompt("summary")
    failed = {call for step in steps for call in step.calls if request.failed(call)}

    def write(now: float) -> Summary:
        so_far = f"The summary so far:\n{quoted(earlier.text)}\n\n" if earlier else ""
        window = profile(settings.model, Model()).window * 3 // 4 - settings.max_tokens
        room = max(min(settings.input_tokens, window) - count(instructions + so_far) - 50, 100)
        text = so_far + quoted(_transcript(steps, failed, room), "conversation")
        attempt = Summary(steps[-1].index, "", now)
        try:
            done = request.summaries.complete(
                settings.model,
                instructions,
                text,
                api_base=settings.api_base,
                max_tokens=settings.max_tokens,
                timeout=settings.timeout,
            )
        except DostError as error:
            request.notify(f"{one_line(str(error), 300)} The digest serves without a summary.")
            return attempt
        attempt = replace(
            attempt, input_tokens=done.input_tokens, output_tokens=done.output_tokens, cost=done.cost
        )
        if done.complete and _is_sound(done.text, instructions, text):
            return replace(attempt, text=done.text.strip())
        request.notify(f"{settings.model} wrote no usable summary. The digest serves without it.")
        return attempt

    return write


def _transcript(steps: Sequence[Step], failed: set[object], tokens: int) -> str:
    """Plain text, so no attachment's bytes. Results give way first."""
    for length in (1_500, 400, 100, 0):
        lines = []
        for step in steps:
            lines += [f"Assistant: {clip(step.reply, 2_000)}"] * bool(step.reply)
            for call in step.calls:
                lines.append(
                    f"Call{' (failed)' * (call in failed)}: {call.tool} {one_line(subject(call), 200)}"
                )
                lines += [f"Result: {clip(unwrapped(call.output), length)}"] if length else []
            lines += [f"User: {clip(step.words, 3_000)}"] * bool(step.words)
        text = "\n".join(lines)
        if count(text) <= tokens:
            return text
    while count(text) > tokens:
        text = clip(text, len(text) * tokens * 8 // (10 * count(text)))
    return text


def _is_sound(summary: str, instructions: str, source: str) -> bool:
    """It has the headings that were asked for, says something of the conversation, and does not loop."""
    headings = [line.strip("# ").lower() for line in instructions.splitlines() if line.startswith("## ")]
    lines = [line.strip() for line in summary.splitlines() if line.strip()]
    structured = 2 * sum(heading in summary.lower() for heading in headings) >= len(headings)
    own = [line for line in lines if line not in instructions]
    return structured and bool(own) and len(set(lines)) > 0.6 * len(lines) and len(summary) < 2 * len(source)
