"""What the proxy counts, and what it reads of a subscriber's quota."""

import json
from collections import Counter

import httpx
import pytest
from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from dost_plugin.transport.quota import read_quota
from tests.proxy.serving import history, serving

MARKER = "zqxmarker"
CLAUDE = {
    "Anthropic-Ratelimit-Unified-5h-Utilization": "0.25",
    "Anthropic-Ratelimit-Unified-5h-Reset": "1800000000",
    "Anthropic-Ratelimit-Unified-7d-Utilization": "1.02",
    "Anthropic-Ratelimit-Unified-Status": "allowed",
}
CLAUDE_QUOTA = {"5h": {"used": 0.25, "resets": 1800000000}, "7d": {"used": 1.0}}
USAGE = {
    "input_tokens": 5,
    "cache_read_input_tokens": 70,
    "cache_creation_input_tokens": 20,
    "output_tokens": 3,
}


def totals(**labels):
    found = Counter()
    for family in text_string_to_metric_families(generate_latest().decode()):
        for sample in family.samples:
            if sample.name.endswith("_total") and labels.items() <= sample.labels.items():
                found[sample.labels.get("kind", sample.name)] += sample.value
    return found


def test_turns_tokens_refusals_and_the_quota_are_counted():
    answers = [web.json_response({"error": "prompt is too long"}, status=400)]

    async def answer(request):
        return answers.pop() if answers else web.json_response({"usage": USAGE}, headers=CLAUDE)

    labels, headers = {"host": "claude", "model": "claude-sonnet-4-5"}, {"x-claude-code-session-id": "s"}
    before = totals(**labels)
    with serving(answer) as proxy:
        for path, steps in (("/v1/messages", 20), ("/v1/messages", 21), ("/v1/messages/count_tokens", 21)):
            httpx.post(proxy.url + path, json=history("messages", steps), headers=headers, timeout=60)
    counted, records = totals(**labels) - before, proxy.dost.journal("s").records()
    assert (counted["dost_requests_total"], counted["dost_refusals_total"]) == (2, 1)
    assert counted["dost_history_tokens_total"] == sum(record.figures.raw_tokens for record in records)
    assert 0 < counted["dost_view_tokens_total"] < counted["dost_history_tokens_total"]
    assert [counted[kind] for kind in ("fresh", "cache_read", "cache_write", "output")] == [10, 140, 40, 6]
    assert records[-1].quota == CLAUDE_QUOTA
    assert b'dost_quota_used_ratio{host="claude",window="5h"} 0.25' in generate_latest()


def test_nothing_that_a_client_sends_reaches_the_page():
    async def answer(request):
        return web.json_response({"usage": USAGE | {MARKER: 1}})

    text = json.dumps(history("messages", 2)).replace("rate", MARKER).replace('"read"', f'"{MARKER}"')
    assert text.count(MARKER) > 100
    before = totals(host="other", model="other")
    with serving(answer) as proxy:
        for model in (MARKER, f"{MARKER}/gpt-4o", f"gpt-4o:{MARKER}", f"{MARKER}-2"):
            body = json.loads(text) | {"model": model}
            headers = {"x-dost-session": MARKER, "user-agent": MARKER}
            httpx.post(f"{proxy.url}/{MARKER}/messages?{MARKER}", json=body, headers=headers, timeout=60)
        page = httpx.get(f"{proxy.url}/dost/metrics").text
    assert 'dost_requests_total{host="other",mode="on",model="gpt-4o"}' in page
    assert MARKER not in page + generate_latest().decode()
    assert (totals(host="other", model="other") - before)["dost_requests_total"] == 2


def codex(name, used, minutes):
    fields = {"used-percent": used, "window-minutes": minutes, "reset-at": "1800000000"}
    return {f"x-codex-{name}-{field}": value for field, value in fields.items()}


@pytest.mark.parametrize(
    ("headers", "quota"),
    [
        (CLAUDE, CLAUDE_QUOTA),
        (
            codex("primary", "12.5", "300") | codex("secondary", "40", "10080"),
            {"5h": {"used": 0.125, "resets": 1800000000}, "7d": {"used": 0.4, "resets": 1800000000}},
        ),
        ({"x-codex-primary-used-percent": "50"}, {"primary": {"used": 0.5}}),
        (codex("primary", "nan", "300") | codex("secondary", "0", "0"), None),
        ({"anthropic-ratelimit-unified-5h-utilization": "", "x-ratelimit-limit-tokens": "9"}, None),
    ],
)
def test_quota_headers(headers, quota):
    assert read_quota(headers) == quota
