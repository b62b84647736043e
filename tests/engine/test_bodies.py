"""Bodies as real hosts and small models make them are still pruned, and those past a limit pass through."""

import copy
import json

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from dost_plugin import Dost
from dost_plugin.core.conversation import MAX_NESTING
from dost_plugin.hosts import all_hosts
from dost_plugin.transport.sessions import recognise
from tests.support.agent import APIS, Agent, size, source, tool
from tests.support.provider import Rules, check
from tests.support.shared import SHARED, needs_shared

CAPTURES = sorted(path.name for path in SHARED.glob("wire/*.jsonl"))
ENDPOINTS = {
    "completions": "chat",
    "messages": "messages",
    "count_tokens": "messages",
    "responses": "responses",
}


def captured(name):
    for line in (SHARED / "wire" / name).read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        path = row["path"].partition("?")[0]
        yield (
            row["body"],
            ENDPOINTS[path.rpartition("/")[2]],
            recognise(row["headers"], row["body"], path, all_hosts())[:2],
        )


@needs_shared
@pytest.mark.parametrize("name", CAPTURES)
@pytest.mark.parametrize("switch", ["setting", "variable"])
def test_captured_requests_are_equal_and_nothing_is_stored_when_off(name, switch, scratch_home, monkeypatch):
    if switch == "variable":
        monkeypatch.setenv("DOST_DISABLED", "1")
    dost = Dost({"enabled": switch != "setting"})
    for body, api, _ in captured(name):
        assert dost.before_request(copy.deepcopy(body), api) == body
        dost.after_tool_result("call_1", failed=True)
        dost.report_usage({"prompt_tokens": 100})
        dost.on_turn_end()
    assert not list(scratch_home.iterdir())


@needs_shared
@pytest.mark.parametrize("name", CAPTURES)
def test_captured_requests_are_equal_when_no_strategy_runs(name):
    notices = []
    tiers = {"rules": {}, "judgment": {}}
    for strategy, (tier, *_) in Dost({}).plugins.sections().items():
        tiers[tier][strategy] = False
    dost = Dost(tiers, notify=notices.append)
    for body, api, (session, kind) in captured(name):
        assert dost.before_request(copy.deepcopy(body), api, session, kind=kind) == body
    assert all("litellm's table" in notice for notice in notices)


@needs_shared
@pytest.mark.parametrize("name", CAPTURES)
@pytest.mark.parametrize("preset", ["balanced", "dcp", "dost"])
def test_captured_requests_are_valid_when_on(name, preset):
    notices, changed = [], 0
    dost = Dost({"preset": preset}, notify=notices.append)
    for body, api, (session, kind) in captured(name):
        original = copy.deepcopy(body)
        view = dost.before_request(body, api, session, kind=kind)
        check(view, api, Rules(signatures="any"))
        assert body == original
        changed += view != body
    assert changed or name == "aider.jsonl"
    assert all("litellm's table" in notice for notice in notices)


def chat_body(calls):
    messages = [{"role": "user", "content": "Go."}]
    for number, call in enumerate(calls):
        answer = {"tool_call_id": call["id"]} if "id" in call else {}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "content": source(f"file{number}"), **answer})
    return {"model": "gpt-5.5", "messages": messages}


def nested(levels):
    return "[" * levels + "]" * levels


@pytest.mark.parametrize("identity", [{}, {"id": None}, {"id": "call_0"}])
def test_sloppy_ids_and_arguments_are_still_pruned(identity):
    sloppy = [
        "",
        None,
        "null",
        "[1]",
        '{"path": "a',
        {"path": "a.py"},
        '{"path": 7}',
        '{"path": NaN}',
        "9" * 5_000,
    ]
    sloppy += ['{"command": ["ls", 1], "todos": "x"}', *(f'{{"path": {nested(n)}}}' for n in (900, 100_000))]
    names = ["read", "bash", "todowrite", "compress", "edit", None]
    calls = [{**identity, "function": {"name": name, "arguments": a}} for a in sloppy for name in names]
    notices = []
    dost = Dost({}, notify=notices.append)
    body = chat_body([*calls, {**identity, "function": {"name": "read"}}])
    view = dost.before_request(body, window=16_000)
    assert not notices
    assert len(view["messages"]) < 30
    assert source("file0") in dost.call_tool("recall", {"handle": "m2"})


@pytest.mark.parametrize("api", APIS)
@settings(
    max_examples=4, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(odd=st.text(st.characters(exclude_categories=()), min_size=1))
@example(odd="\ud83d \x00 \udc00 <|endoftext|> \u2028 ${x} $y {0} \\ 😀 \x1b[")
@pytest.mark.slow
def test_any_string_that_json_allows_is_pruned_and_recalled(api, odd):
    agent = Agent(api, window=8_000)
    agent.session, agent.system = odd, f"System {odd}"
    agent.user(f"Go {odd}").step(("read", {"path": odd}, f"needle {odd}\n{source('a')}"), text=f"So {odd}")
    agent.step(("write", {"path": odd, "content": odd}, f"Error: {odd}")).answer().user(f"Never {odd}")
    agent.reads(2, 250).send()
    assert agent.rewrites
    agent.restart()
    assert f"needle {odd}" in agent.ask("recall", {"handle": "m2"})
    assert "needle" in agent.ask("recall", {"query": f"needle {odd}"})
    assert not agent.notices


@pytest.mark.parametrize("unit", ["a", " ", "a/", "\x1b[", "<system-reminder>", "Error: ", "=", "語"])
@pytest.mark.slow
def test_a_10_mb_result_on_one_line_is_clipped_and_then_folded(unit):
    agent = Agent("chat", window=16_000).user("Go.")
    agent.step(("bash", {"command": "pytest"}, unit * (10_000_000 // len(unit))))
    assert size(agent.send()) <= 12_000
    assert size(agent.reads(3, 300).pause().send()) <= 12_000
    assert "[DOST: end of the record" in agent.request.text


@pytest.mark.parametrize("levels", [MAX_NESTING + 1, 5_000])
def test_a_request_nested_past_the_limit_passes_through_and_the_user_is_told_once(levels):
    block = []
    for _ in range(levels):
        block = [block]
    notices = []
    dost = Dost({}, notify=notices.append)
    messages = [{"role": "user", "content": [{"type": "hologram", "depth": block}]}]
    for _ in range(2):
        assert dost.before_request({"model": "gpt-5.5", "messages": messages})["messages"] is messages
    assert [f"more than {MAX_NESTING} levels" in notice for notice in notices] == [True]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("body", [None, [], {}, {"messages": 7, "input": 7}, {"messages": [7], "input": [7]}])
def test_what_is_no_request_passes_through(api, body):
    assert Dost({}).before_request(body, api) == body


def test_dosts_tools_are_noticed_where_codex_declares_them_in_mid_history():
    agent = Agent("responses").user("Go.")
    agent.keywords["offer_tools"] = False
    namespace = {"type": "namespace", "name": "mcp__dost", "tools": [tool("responses", "recall")]}
    agent.read("a").history.append({"type": "additional_tools", "role": "developer", "tools": [namespace]})
    request = agent.reads(13).pause().send()
    assert "mcp__dost.recall" in request.tools
    assert request.last.text.endswith("[m15]")
    assert source("file1") not in request.text


def test_a_purged_patch_leaves_no_placeholder_in_a_custom_tools_input():
    agent = Agent("responses", {"preset": "dcp"}).user("Go.")
    agent.step(("apply_patch", source("patch"), "apply_patch verification failed"))
    for turn in range(6):
        agent.answer().user(f"Task {turn}.")
    assert agent.send().calls[0].arguments == ""


@pytest.mark.parametrize("name", ["recall", "search_tools"])
def test_a_hosts_own_tool_with_one_of_dosts_names_is_left_alone(name):
    parameters = {"type": "object", "properties": {"query": {"type": "string"}}}
    function = {"name": name, "description": "Search the CRM.", "parameters": parameters}
    body = {
        "tools": [{"type": "function", "function": function}],
        "messages": [{"role": "user", "content": "Hi"}],
    }
    assert Dost({}).before_request(body, offer_tools=False) == body


def test_data_in_an_unknown_block_is_recalled_unless_it_is_base64():
    block = {"type": "invented", "input": {"data": "KEEPME"}, "data": "QUJD" * 500}
    agent = Agent().user("Go.", block)
    agent.send()
    text = agent.ask("recall", {"handle": "m1"})
    assert "KEEPME" in text and "QUJD" not in text


def test_outcomes_and_usage_count_where_dost_is_on_for_one_model_alone():
    agent = Agent("chat", {"enabled": False, "models": {"gpt-*": {"enabled": True}}}).user("Go.")
    agent.send()
    agent.dost.report_usage({"prompt_tokens": 400}, agent.session)
    assert agent.dost.journal(agent.session).record().usage.input == 400
