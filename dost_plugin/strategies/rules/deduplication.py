"""Of calls with the same tool and arguments, only the latest result stays."""

from collections import Counter
from collections.abc import Iterator

from dost_plugin.core.conversation import Call
from dost_plugin.core.edits import Replace
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Strategy
from dost_plugin.core.tokens import count_tokens
from dost_plugin.reading import looks_again, polls, says_unchanged
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.strategies.arrival import Sections


class Deduplication(Strategy):
    class Settings(StrategySettings):
        """Of equal calls, only the latest result stays, if it is the same or the call only looks again."""

    name = "deduplication"

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Replace]:
        view = request.view
        calls = [call for step in view.steps for call in step.calls]
        times_called = Counter(call.signature for call in calls)
        later_successes: set[tuple[str, str]] = set()
        later_failures: set[tuple[str, str]] = set()
        for call in reversed(calls):
            if times_called[call.signature] == 1 or call.result is None or polls(call):
                continue
            # A pointer or an "unchanged" refers to an older copy, and must go when that copy does.
            edit = view.replacement(call.result.at)
            is_reference = bool(edit.needs) if edit else says_unchanged(call)
            if not is_reference and not view.intact(call.result.at):
                continue

            key = _key(call)
            has_failed = request.failed(call)
            if key in later_successes or (has_failed and key in later_failures):
                outcome = "failed, and " if has_failed else ""
                hint = request.recall_hint(request.history[call.step])
                note = f"[DOST: {outcome}superseded by the same call later.{hint}]"
                if is_reference or view.size(call.result) > count_tokens(note):
                    yield Replace(call.result.at, note, reason="the same call was made again")
            elif not is_reference:
                later = later_failures if has_failed else later_successes
                later.add(key)


def _key(call: Call) -> tuple[str, str]:
    """Equal for two calls if the later result makes the earlier one obsolete."""
    if looks_again(call) or says_unchanged(call):
        return call.signature, ""
    # A click on "Next" or a pop from a queue is the same call each time, and yet its result is news.
    return call.signature, Sections.of(call.output).output.rstrip()
