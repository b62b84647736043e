import json
from collections import Counter

import pytest

from dost_plugin.hosts import all_hosts
from dost_plugin.transport.sessions import recognise
from tests.support.shared import SHARED, needs_shared

ASK = {"role": "user", "content": "Fix the parser"}
TALK = [ASK, {"role": "assistant", "content": "Done."}, {"role": "user", "content": "Now the lexer"}]


@needs_shared
@pytest.mark.parametrize(
    ("host", "kinds"),
    [
        ("claude-code", {"turn": 15, "side": 24, "compaction": 2}),
        ("codex", {"turn": 14, "compaction": 1}),
        ("codex-gpt-5.5", {"turn": 14, "compaction": 1}),
        ("mini-swe-agent", {"turn": 7}),
        ("aider", {"turn": 6, "side": 3}),
        ("opencode-responses", {"turn": 17, "side": 2}),
    ],
)
def test_captured_requests(host, kinds):
    lines = (SHARED / "wire" / f"{host}.jsonl").read_text(encoding="utf-8").splitlines()
    origins = [
        recognise(r["headers"], r["body"], r["path"].split("?")[0], all_hosts())
        for r in map(json.loads, lines)
    ]
    assert Counter(origin.kind for origin in origins) == kinds
    if host.startswith(("claude", "codex")):
        assert len({origin.session for origin in origins}) == 1


def test_without_a_header_no_session_is_named():
    assert recognise({}, {"messages": TALK}, hosts=all_hosts()).session is None


def test_a_header_in_any_case_wins():
    origin = recognise({"X-Dost-Session": "mine", "Thread-Id": "t"}, {"messages": TALK}, hosts=all_hosts())
    assert (origin.session, origin.host) == ("mine", "codex")


@pytest.mark.parametrize(
    ("headers", "path", "kind"),
    [
        ({}, "/v1/messages/count_tokens", "count"),
        ({}, "/v1/responses/input_tokens", "count"),
        ({}, "/v1/responses/compact", "compaction"),
        ({"x-claude-code-request-class": "auxiliary"}, "/v1/messages", "count"),
        ({"x-claude-code-request-class": "subagent"}, "/v1/messages", "turn"),
        ({"X-OpenAI-Subagent": "guardian"}, "/v1/responses", "side"),
        ({"x-openai-subagent": "review"}, "/v1/responses", "turn"),
        ({"x-codex-turn-metadata": "[not json"}, "/v1/responses", "turn"),
    ],
)
def test_kinds(headers, path, kind):
    assert recognise(headers, {"messages": TALK}, path, all_hosts()).kind == kind


@pytest.mark.parametrize(
    "messages", [None, 3, "hi", [None, {"role": [], "content": 4}], [{"role": "user", "content": "\ud83d"}]]
)
def test_odd_bodies_are_side_requests(messages):
    assert recognise({}, {"input": messages}).kind == "side"


def test_claude_codes_prompt_suggestion_gets_the_view_and_changes_nothing():
    suggest = {"role": "user", "content": "[SUGGESTION MODE: Suggest what the user might type next]"}
    assert recognise({}, {"messages": [*TALK[:2], suggest]}, hosts=all_hosts()).kind == "count"
