"""A fast model summarises older turns in the background. The digest then carries its summary."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Annotated

from dost_plugin.core.conversation import Step
from dost_plugin.core.edits import Fold
from dost_plugin.core.errors import DostError
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.request import Request
from dost_plugin.core.services import Summary
from dost_plugin.core.strategy import Strategy
from dost_plugin.core.tokens import count_tokens
from dost_plugin.reading import one_line, quoted, users_words
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.settings.values import NEEDS_TRUST, Duration, Tokens
from dost_plugin.strategies.judgment.summary_text import transcript, usable_summary
from dost_plugin.strategies.rules.fold.writer import Digest

_RAW_TURNS = 2  # The latest turns are never summarised.
_LONGEST_BACK_OFF = 16  # Turns to wait after the model has failed several times.


class RollingSummary(Strategy):
    class Settings(StrategySettings):
        """A fast model summarises all but the last two turns, in the background. Off until `model` is set."""

        model: Annotated[str | None, NEEDS_TRUST] = None
        """The model that gets your history, by its litellm name, such as `groq/llama-3.1-8b-instant`."""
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
        # Where the engine infers the end of a turn, the next turn's message is here already.
        _start_summary(request, has_open_turn=request.outlook.fresh_from < len(request.history))

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Fold]:
        if not request.settings.model:
            return
        if request.purpose == "turn" and users_words(request.history[-1]):
            # The last process may have ended before its summary was written.
            _start_summary(request, has_open_turn=True)
        summary = request.summaries.latest(request.history)
        if summary is None:
            return
        # A digest that reaches further takes the summary in when it is next written.
        if any(fold.first == 1 and fold.last > summary.last for fold in request.view.folds):
            return
        digest = Digest.until(request, summary.last)
        if digest.tokens_to_fold():
            yield digest.proposal("a summary is ready")


def _start_summary(request: Request, *, has_open_turn: bool) -> None:
    """Start a call to the summary model, if enough has happened since the last one."""
    settings: RollingSummary.Settings = request.settings
    history = request.history
    if not settings.model or request.config.manual:
        return
    raw_turns = _RAW_TURNS + 1 if has_open_turn else _RAW_TURNS  # A turn with no answer yet comes on top.
    turn_starts = [step.index for step in history if step.words and users_words(step)]
    if len(turn_starts) <= raw_turns:
        return
    last = turn_starts[-raw_turns] - 1
    if last < 1:
        return

    attempts = request.summaries.of(history)
    if attempts and (attempts[-1].last >= last or _is_backing_off(attempts, turn_starts, last)):
        return
    earlier = next((summary for summary in reversed(attempts) if summary.text), None)
    start = earlier.last + 1 if earlier else 0
    if sum(step.tokens for step in history[start:]) >= settings.threshold:
        job = _SummaryJob(request, history[start : last + 2], earlier)
        request.summaries.start(history[last].key, job.write)


def _is_backing_off(attempts: Sequence[Summary], turn_starts: Sequence[int], last: int) -> bool:
    """After each failure in a row, twice as many turns pass before the model is asked again."""
    failures = len(list(takewhile(lambda attempt: not attempt.text, reversed(attempts))))
    turns_since = sum(attempts[-1].last < start <= last for start in turn_starts)
    return failures > 0 and turns_since < min(1 << failures, _LONGEST_BACK_OFF)


class _SummaryJob:
    """Summarises all of `steps` but the last, which stays in view. Its answer tells how their work ended.

    `write` runs on another thread, after the request has moved on, so all else is read from it here.
    """

    def __init__(self, request: Request, steps: Sequence[Step], earlier: Summary | None) -> None:
        self._settings: RollingSummary.Settings = request.settings
        self._summaries = request.summaries
        self._notify = request.notify
        self._steps = steps
        self._failed_calls = {call for step in steps for call in step.calls if request.failed(call)}
        self._contents = tuple(step.content[:8] for step in request.history[: steps[-1].index])
        self._preamble = f"What was said earlier, in short:\n{quoted(earlier.text)}\n\n" if earlier else ""
        self._system_prompt = request.prompt("summary_system")
        self._instructions = request.prompt("summary")
        # A small model echoes the conversation, unless the instructions come last and follow an example.
        conversation = quoted(request.prompt("summary_example"), "conversation")
        self._example = (f"{conversation}\n\n{self._instructions}", request.prompt("summary_example_reply"))

    def write(self, now: float) -> Summary:
        """Return the attempt, which has no text if the model failed."""
        settings = self._settings
        assert settings.model
        conversation = transcript(self._steps, self._failed_calls, self._room(settings.model))
        text = self._preamble + quoted(conversation, "conversation")
        attempt = Summary(self._steps[-2].index, "", now, contents=self._contents)
        try:
            reply = self._summaries.complete(
                settings.model,
                self._system_prompt,
                f"{text}\n\n{self._instructions}",
                example=self._example,
                api_base=settings.api_base,
                max_tokens=settings.max_tokens,
                timeout=settings.timeout,
            )
        except DostError as error:
            self._notify(f"{one_line(str(error), 300)} The digest serves without a summary.")
            return attempt

        summary = usable_summary(reply.text, self._instructions, text) if reply.complete else ""
        if not summary:
            self._notify(f"{settings.model} wrote no usable summary. The digest serves without it.")
        return replace(
            attempt,
            text=summary,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cost=reply.cost,
        )

    def _room(self, model: str) -> int:
        """The tokens that are left for the conversation. The model may count a third more than DOST."""
        window = self._summaries.window(model) * 3 // 4 - self._settings.max_tokens
        prompts = count_tokens(
            "".join([self._system_prompt, *self._example, self._instructions, self._preamble])
        )
        return max(min(self._settings.input_tokens, window) - prompts - 50, 100)
