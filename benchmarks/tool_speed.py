"""The time to choose among 1,000 indexed tools, beside the time to embed the query."""

import itertools
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.tool_recall import ranker
from dost_plugin.retrieval import choice
from dost_plugin.retrieval.encoders import Encoders
from tests.support.encoders import minilm, static_model

SERVICES = [
    "github",
    "jira",
    "slack",
    "drive",
    "calendar",
    "stripe",
    "postgres",
    "sentry",
    "notion",
    "zendesk",
]
ACTIONS = ["list", "create", "update", "delete", "search", "export", "archive", "share", "count", "restore"]
THINGS = [
    "issues",
    "comments",
    "users",
    "files",
    "invoices",
    "events",
    "alerts",
    "pages",
    "tickets",
    "reports",
]
QUERIES = [
    "Find the open Sentry alerts from last night",
    "Export this month's invoices from Stripe as a spreadsheet for the accountant",
    "Which Zendesk tickets mention the broken checkout page since Tuesday's release?",
    "Search Jira for issues about the login timeout, and share the report with the team in Slack.",
    "I am away next week. Archive my calendar events, then create a Notion page for the handover.",
]
ROUNDS = 20


def catalogue():
    for service, action, things in itertools.product(SERVICES, ACTIONS, THINGS):
        properties = {
            "filter": {"type": "string", "description": f"Which {things} to {action}."},
            "limit": {"type": "integer", "description": "The most results to return."},
        }
        function = {
            "name": f"{service}_{action}_{things}",
            "description": f"{action.title()} {things} in the user's {service.title()} workspace.",
            "parameters": {"type": "object", "properties": properties},
        }
        yield {"type": "function", "function": function}


def timed(function, times):
    def run(*arguments, **keywords):
        start = time.perf_counter()
        result = function(*arguments, **keywords)
        times.append(1000 * (time.perf_counter() - start))
        return result

    return run


def measure(model, home):
    dost = ranker(model, home)
    encoder = Encoders(Path(home), print).wait(model)
    tools = list(catalogue())
    times = defaultdict(list)
    for number in range(ROUNDS):
        messages = []
        body = {"model": "gpt-4o", "tools": tools, "messages": messages}
        for turn, query in enumerate(QUERIES):
            messages.append({"role": "user", "content": query})
            with patch.object(choice, "choose", timed(choice.choose, times["choosing"])):
                timed(dost.before_request, times["new turn"] if turn else [])(
                    body, session=f"{model} {number}"
                )
            function = {"name": "jira_list_issues", "arguments": "{}"}
            messages += [
                {
                    "role": "assistant",
                    "tool_calls": [{"id": str(turn), "type": "function", "function": function}],
                },
                {"role": "tool", "tool_call_id": str(turn), "content": "None."},
            ]
            with patch.object(choice, "choose", timed(choice.choose, times["choosing again"])):
                timed(dost.before_request, times["later step"])(body, session=f"{model} {number}")
            messages.append({"role": "assistant", "content": "Done."})
            timed(encoder.encode, times["embedding"])([query])
    return times


def main():
    print(
        "| Encoder | Embedding the query | Choosing | Ratio | Choosing, later steps "
        "| Whole request, new turn | Whole request, later step |"
    )
    print("|---|---:|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        for label, model in {"MiniLM": minilm(), "Static vectors": static_model()}.items():
            times = measure(model, home)
            embedding = median(times["embedding"])
            choosing = median(times["choosing"])
            again = sum(times["choosing again"])
            first = median(times["new turn"])
            later = median(times["later step"])
            print(
                f"| {label} | {embedding:.2f} ms | {choosing:.2f} ms | {choosing / embedding:.1f} "
                f"| {again:.0f} ms | {first:.1f} ms | {later:.1f} ms |"
            )


if __name__ == "__main__":
    main()
