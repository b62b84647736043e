"""What each arrival edit saves on the recorded sessions, as a share of all the tokens of their histories.

Each session is sent once, whole, with nothing folded, so each result counts once. A result's saving goes to
the form that took off the most, less its header's. No model runs.
"""

import statistics
import tempfile
from collections import Counter

from benchmarks import sessions
from dost_plugin.api import Dost
from dost_plugin.core.edits import Replace
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.strategy import Stage, Strategy
from dost_plugin.core.tokens import count
from dost_plugin.strategies.arrival import Sections

OTHERS = ("fold", "deduplication", "purge_errors", "resurface", "tool_selection", "backstop")
ANY_TOOL = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]


class Tally(Strategy):
    stage = Stage.GUARD

    def __init__(self):
        self.saved, self.history = Counter(), 0

    @hookimpl
    def before_request(self, request):
        self.history = sum(step.tokens for step in request.history)
        sizes = {}
        for edit in (edit for edit in request.view.edits.values() if isinstance(edit, Replace)):
            part = request.view.part(edit.at)
            gain = sizes.get(edit.at, part.tokens) - edit.tokens
            sizes[edit.at] = edit.tokens
            if edit.strategy == "tidy":
                of_header = count(Sections.of(part.text).header) - count(Sections.of(edit.text).header)
                self.saved["a shorter form: headers"] += of_header
                gain -= of_header
            self.saved[edit.reason] += gain


def tally(session):
    messages = session["messages"]
    messages = messages[: max(n for n, message in enumerate(messages) if message["role"] != "assistant") + 1]
    body = {"model": "claude-sonnet-4-6", "messages": messages, "tools": session["tools"] or ANY_TOOL}
    with tempfile.TemporaryDirectory() as home:
        dost = Dost({"rules": dict.fromkeys(OTHERS, False), "judgment": {"nudge": False}}, home=home)
        dost.register(found := Tally())
        dost.before_request(body, window=10**7)
        dost.close()
    return found


def main():
    tuning, others = [], []
    for session in map(sessions.read, sessions.paths()):
        (tuning if sessions.is_tuning(session) else others).append(tally(session))

    def row(name, figure):
        print(f"| {name} | {100 * figure(tuning):.1f} | {100 * figure(others):.1f} |")

    def share(part):
        return lambda group: sum(part(one.saved) for one in group) / sum(one.history for one in group)

    print("| Edit | Tuning sessions | The others |\n|---|--:|--:|")
    for reason, _ in sum((one.saved for one in tuning + others), Counter()).most_common():
        row(reason, share(lambda saved, reason=reason: saved[reason]))
    row("All", share(Counter.total))
    row("The middle session", lambda group: statistics.median(t.saved.total() / t.history for t in group))


if __name__ == "__main__":
    main()
