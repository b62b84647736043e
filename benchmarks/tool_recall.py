"""The share of the needed tools that a first request offers, with the `dost` preset."""

import json
import random
import tempfile
from functools import cache
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from dost_plugin.api import Dost
from dost_plugin.providers.formats.parsing import HeadParser
from dost_plugin.retrieval.encoders import RECALL_ENCODER, TOOL_ENCODER, Encoders
from dost_plugin.strategies.rules.tool_selection import ToolSelectionSettings
from tests.support.encoders import minilm, static_model
from tests.support.shared import SHARED

SETS = ("metatool-single", "bfcl-live", "livemcp")


def load(name):
    return json.loads((SHARED / "toolsets" / f"{name}.json").read_bytes())


def ranker(encoder, home):
    rules = {"tool_selection": {"encoder": encoder or "off"}}
    judgment = {"recall": {"encoder": "off"}}
    dost = Dost({"preset": "dost", "rules": rules, "judgment": judgment}, home=home)
    dost.warm_up()
    return dost


# Each query is a new conversation. Sharing a parser spares counting the same schemas thousands of times.
@patch("dost_plugin.store.session.HeadParser", cache(HeadParser))
def recalls(dost, tools, queries):
    """Return the share of each query's tools that is offered, and check the limit of five on the way."""
    settings = ToolSelectionSettings()
    optional = {name for tool in tools if not settings.pins(name := tool["function"]["name"])}
    shares = []
    for query in queries:
        body = {"model": "gpt-4o", "tools": tools, "messages": [{"role": "user", "content": query["text"]}]}
        view = dost.before_request(body, kind="count")  # the same view, without storing the catalogue again
        offered = {tool["function"]["name"] for tool in view["tools"]}
        assert len(offered & optional) <= 5, query["text"]
        needs = [{need, *query.get("also_ok", {}).get(need, ())} for need in query["needs"]]
        shares.append(mean(bool(offered & need) for need in needs))
    return shares


def joined(queries, count=200):
    """Requests for two or three things at once, made by joining queries of the second half."""
    rng = random.Random(0)
    short = [query for query in queries[1::2] if len(query["text"]) < 200]
    groups = (rng.sample(short, 2 + number % 2) for number in range(count))
    return [
        {"text": " ".join(q["text"] for q in group), "needs": [need for q in group for need in q["needs"]]}
        for group in groups
    ]


def main():
    """The halves are the even and the odd queries. Ideas were tried on the first."""
    if not SHARED.is_dir():
        print("Tool recall: skipped, because the labelled sets are not beside this checkout.")
        return
    sets = [load(name) for name in SETS]
    print(f"| Ranking | {' | '.join(SETS)} | Mean | Mean, second half | Several needs |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        rankings = {TOOL_ENCODER: minilm(), "Static vectors made from MiniLM": static_model()}
        if Encoders(Path(home), lambda text: None).wait(RECALL_ENCODER):
            rankings[RECALL_ENCODER] = RECALL_ENCODER
        for label, encoder in {**rankings, "BM25 alone": None}.items():
            dost = ranker(encoder, home)
            shares = [recalls(dost, each["tools"], each["queries"]) for each in sets]
            several = [recalls(dost, each["tools"], joined(each["queries"])) for each in sets[:2]]
            figures = [
                *map(mean, shares),
                mean(map(mean, shares)),
                mean(mean(each[1::2]) for each in shares),
                mean(map(mean, several)),
            ]
            print(f"| {label} | {' | '.join(f'{100 * figure:.1f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
