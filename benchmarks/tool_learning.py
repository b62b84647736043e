"""What companions and a project's record gain. The model is a script that knows which tools it needs."""

import json
import random
import tempfile
from contextlib import contextmanager
from functools import cache
from itertools import count, product
from statistics import mean
from unittest.mock import patch

from benchmarks.tool_recall import load
from dost_plugin.api import Dost
from dost_plugin.core.tokens import count_tokens as tokens
from dost_plugin.providers.formats.parsing import HeadParser
from dost_plugin.retrieval.models import OnnxEncoder
from dost_plugin.retrieval.terms import split_name
from tests.support.encoders import minilm
from tests.support.shared import SHARED

PROJECTS = 6
TOOLS_PER_PROJECT = 20
HALVES = {"tuning": 0, "held out": 1}
_numbers = count()


def make_dost(home, preset, project=None, **settings):
    rules = {"tool_selection": {"encoder": minilm(), **settings}}
    judgment = {"recall": {"encoder": "off"}}
    dost = Dost({"preset": preset, "rules": rules, "judgment": judgment}, home=home, project=project)
    dost.warm_up()
    return dost


class Task:
    """One conversation, with the list of tools that each of its requests had."""

    def __init__(self, dost, tools, words):
        self._dost = dost
        self._session = f"task {next(_numbers)}"
        self._body = {"model": "gpt-4o", "tools": tools, "messages": [{"role": "user", "content": words}]}
        self.lists = []

    def send(self, kind="turn"):
        view = self._dost.before_request(self._body, session=self._session, kind=kind)
        self.lists.append(view["tools"])
        return {tool["function"]["name"] for tool in view["tools"]}

    def call(self, name, result="Done.", **arguments):
        call_id = f"call_{next(_numbers)}"
        function = {"name": name, "arguments": json.dumps(arguments)}
        self._body["messages"] += [
            {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]
        return self.send()

    def search(self, query):
        answer = self._dost.call_tool("search_tools", {"query": query}, self._session)
        return self.call("search_tools", answer, query=query)


def carry_out(task, query, by_name):
    """Calls each needed tool in order, after a search if it is hidden."""
    offered = task.send()
    for need in query["needs"]:
        serving = [need, *query.get("also_ok", {}).get(need, ())]
        for words in [need] if by_name else [split_name(need.rpartition("__")[2]), need]:
            if offered.isdisjoint(serving):
                offered = task.search(words)
        offered = task.call(next(name for name in serving if name in offered))
    changes = sum(before != after for before, after in zip(task.lists, task.lists[1:], strict=False))
    return changes, mean(tokens(json.dumps(tools)) for tools in task.lists)


def several_tools(home):
    data = load("livemcp")
    print("| Preset | Search by | Tasks | Changes | With companions | Schema tokens | With companions |")
    print("|---|---|---|---:|---:|---:|---:|")
    for preset, by_name, half in product(("balanced", "dost"), (True, False), HALVES):
        queries = [query for query in data["queries"][HALVES[half] :: 2] if len(query["needs"]) > 1]
        runs = (
            [carry_out(Task(dost, data["tools"], query["text"]), query, by_name) for query in queries]
            for dost in (
                make_dost(home, preset, learn=False, companions=0),
                make_dost(home, preset, learn=False),
            )
        )
        (changes, size), (fewer, larger) = (map(mean, zip(*run, strict=True)) for run in runs)
        print(
            f"| `{preset}` | {'name' if by_name else 'words'} | {len(queries)}, {half} "
            f"| {changes:.2f} | {fewer:.2f} ({fewer / changes - 1:+.0%}) "
            f"| {size:,.0f} | {larger:,.0f} ({larger / size:.2f}x) |",
            flush=True,
        )


def project_history(home, data, pool, seed, plain):
    """For the second half of the requests: whether the tool was offered, without and with the record."""
    rng = random.Random(seed)
    own = set(rng.sample(pool, TOOLS_PER_PROJECT))
    usual = [query for query in data["queries"] if query["needs"][0] in own]
    unusual = [query for query in data["queries"] if query["needs"][0] in set(pool) - own]
    rng.shuffle(usual)
    rng.shuffle(unusual)
    dost = make_dost(home, "dost", tempfile.mkdtemp(dir=home))
    rows = []

    def found(dost, query):
        return query["needs"][0] in Task(dost, data["tools"], query["text"]).send("count")

    for number, (query, other) in enumerate(zip(usual, unusual, strict=False)):
        task = Task(dost, data["tools"], query["text"])
        if number >= len(usual) / 2:
            offered = query["needs"][0] in task.send()
            rows.append((found(plain, query), offered, found(plain, other), found(dost, other)))
        task.call(query["needs"][0])
    return rows


def projects(home):
    data = load("metatool-single")
    plain = make_dost(home, "dost", learn=False)
    names = sorted({query["needs"][0] for query in data["queries"]})
    print("| Projects | Requests | Its own tools | With the record | Never called | With the record |")
    print("|---|---:|---:|---:|---:|---:|")
    for label, half in HALVES.items():
        rows = [
            row
            for seed in range(PROJECTS)
            for row in project_history(home, data, names[half::2], seed, plain)
        ]
        shares = " | ".join(f"{100 * mean(column):.1f}" for column in zip(*rows, strict=True))
        print(f"| {PROJECTS}, {label} | {len(rows)} | {shares} |", flush=True)


@contextmanager
def without_repeats():
    """Each request is embedded once, and each catalogue parsed once. It changes only the time taken."""
    encode = cache(OnnxEncoder.encode_parts)
    with (
        patch.object(OnnxEncoder, "encode_parts", lambda self, parts: encode(self, tuple(parts))),
        patch("dost_plugin.store.session.HeadParser", cache(HeadParser)),
    ):
        yield


def main():
    if not SHARED.is_dir():
        print("Tool learning: skipped, because the labelled sets are not beside this checkout.")
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, without_repeats():
        several_tools(home)
        print()
        projects(home)


if __name__ == "__main__":
    main()
