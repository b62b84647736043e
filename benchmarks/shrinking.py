"""What each way of shrinking saves on the recorded sessions, as a share of all the tokens of their histories.

Each session is sent once, whole and with nothing folded, so each result counts once. No model runs.
"""

import statistics
import tempfile
from collections import Counter

from benchmarks import sessions
from dost_plugin.api import Dost
from dost_plugin.core.edits import Replace
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.strategy import Stage, Strategy
from dost_plugin.core.tokens import count_tokens
from dost_plugin.strategies.arrival import Sections

OTHER_RULES = ("fold", "deduplication", "purge_errors", "tool_selection", "backstop")
ANY_TOOL = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]


class Tally(Strategy):
    """Adds up the tokens that the edits saved, by their reasons."""

    stage = Stage.GUARD

    def __init__(self):
        self.saved = Counter()
        self.history_tokens = 0

    @hookimpl
    def before_request(self, request):
        self.history_tokens = sum(step.tokens for step in request.history)
        sizes = {}
        for edit in request.view.edits.values():
            if not isinstance(edit, Replace):
                continue
            part = request.view.part(edit.at)
            saving = sizes.get(edit.at, part.tokens) - edit.tokens
            sizes[edit.at] = edit.tokens
            if edit.strategy == "tidy":  # One edit may shorten both the header and the output.
                in_header = count_tokens(Sections.of(part.text).header) - count_tokens(
                    Sections.of(edit.text).header
                )
                self.saved["a shorter form: headers"] += in_header
                saving -= in_header
            self.saved[edit.reason] += saving


def measure(session):
    messages = session["messages"]
    last = max(index for index, message in enumerate(messages) if message["role"] != "assistant")
    body = {
        "model": "claude-sonnet-4-6",
        "messages": messages[: last + 1],
        "tools": session["tools"] or ANY_TOOL,
    }
    tally = Tally()
    with tempfile.TemporaryDirectory() as home:
        dost = Dost({"rules": dict.fromkeys(OTHER_RULES, False), "judgment": {"nudge": False}}, home=home)
        dost.register(tally)
        dost.before_request(body, window=10**7)
        dost.close()
    return tally


def share_saved(tallies, reason=None):
    saved = sum(tally.saved[reason] if reason else tally.saved.total() for tally in tallies)
    return saved / sum(tally.history_tokens for tally in tallies)


def print_row(name, shares):
    print(f"| {name} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |")


def main():
    tuning = []
    others = []
    for session in map(sessions.read, sessions.paths()):
        group = tuning if sessions.is_tuning(session) else others
        group.append(measure(session))
    groups = (tuning, others, tuning + others)

    print("| % of tokens saved by | Tuning sessions | The others | All |\n|---|--:|--:|--:|")
    for reason, _ in sum((tally.saved for tally in tuning + others), Counter()).most_common():
        print_row(reason, [share_saved(group, reason) for group in groups])
    print_row("All together", [share_saved(group) for group in groups])
    medians = [statistics.median(share_saved([tally]) for tally in group) for group in groups]
    print_row("All together, in the median session", medians)


if __name__ == "__main__":
    main()
