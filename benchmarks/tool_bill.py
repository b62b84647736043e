"""What hiding tools does to the bill where each late tool costs a cache miss.

The recorded sessions have few tools, so each gets real MCP tools besides. At random steps a script calls
two or three of one server's tools, which nothing in the conversation foretells, and searches first for any
that is hidden. The referee's cache model bills every request, the searches too.
"""

import json
import random
import sys
import tempfile
from itertools import product
from statistics import mean

from benchmarks import sessions
from benchmarks.tool_recall import load
from dost_plugin.api import Dost

sys.path.insert(0, str(sessions.SHARED / "referee"))
import referee

STEPS = 40
TARIFF = referee.TARIFFS["classic"]
SERVERS = (slice(0, 12), slice(12, 24), slice(24, 46), slice(46, 56))  # Each one's tools in the catalogue.
TIMES_NEEDED = {"never": 0, "once": 1, "four times": 4}


class Run:
    """One session's requests, and what they have cost. With no settings, there is no DOST."""

    def __init__(self, tools, settings, home):
        self.messages = []
        self.now = 0
        self.bill = 0
        self._tools = tools
        self._provider = referee.Provider(TARIFF.lifetime)
        self._dost = Dost(settings, clock=lambda: self.now, home=home) if settings else None

    def send(self):
        body = {"model": TARIFF.model, "tools": self._tools, "messages": self.messages}
        view = self._dost.before_request(body) if self._dost else body
        tokens, cached = self._provider.receive(view, self.now)
        self.bill += TARIFF.read * cached + TARIFF.write * (tokens - cached)
        return {tool["function"]["name"] for tool in view["tools"]}

    def use(self, name):
        if name not in self.send():
            self._call("search_tools", {"query": name}, self._dost.call_tool("search_tools", {"query": name}))
            assert name in self.send()
        self._call(name, {}, "Done.")

    def _call(self, name, arguments, result):
        call_id = f"mcp_{len(self.messages)}"
        function = {"name": name, "arguments": json.dumps(arguments)}
        self.messages += [
            {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]


def bills(session, extra, times_needed, settings):
    """Return the cost so far, after each of the recorded steps."""
    messages = session["messages"]
    rng = random.Random(session["source"])
    roles = [message["role"] for message in messages]
    replies = [at for at, role in enumerate(roles) if role == "assistant" and roles[at - 1] != role][:STEPS]
    due = rng.sample(replies, min(times_needed, len(replies)))
    taken = {tool["function"]["name"] for tool in extra}
    tools = [*(tool for tool in session["tools"] if tool["function"]["name"] not in taken), *extra]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        run = Run(tools, settings, home)
        so_far = []
        for start, reply in zip([0, *replies], replies, strict=False):
            run.messages += messages[start:reply]
            run.now = session["times"][reply - 1]
            if reply in due:
                for tool in rng.sample(extra[rng.choice(SERVERS)], rng.randint(2, 3)):
                    run.use(tool["function"]["name"])
            run.send()
            so_far.append(run.bill)
        return so_far


def main():
    few = load("catalogue-60")["tools"]
    many = [*few, *load("livemcp")["tools"][:130]]
    held_out = [path for path in sessions.paths() if not sessions.is_tuning(sessions.read(path))]
    recorded = [referee.load(path) for path in held_out[2::5]]
    without_selection = {"rules": {"tool_selection": False}}
    with_selection = {"rules": {"tool_selection": {"encoder": "off"}}}
    all_settings = (None, without_selection, with_selection)
    print(f"{len(recorded)} sessions, as % of the cost without DOST.\n")
    print("| Tools | Needed | Mean cost | Without tool selection | Worst session | Worst moment |")
    print("|---:|---|---:|---:|---:|---:|")
    for extra, needed in product((few, many), TIMES_NEEDED):
        raw, plain, hiding = (
            [bills(session, extra, TIMES_NEEDED[needed], settings) for session in recorded]
            for settings in all_settings
        )
        shares = [[100 * a / b for a, b in zip(*pair, strict=True)] for pair in zip(hiding, raw, strict=True)]
        without = mean(100 * a[-1] / b[-1] for a, b in zip(plain, raw, strict=True))
        ends = [share[-1] for share in shares]
        figures = mean(ends), without, max(ends), max(map(max, shares))
        print(
            f"| {len(extra)} | {needed} | {' | '.join(f'{figure:.0f}' for figure in figures)} |", flush=True
        )


if __name__ == "__main__":
    main()
