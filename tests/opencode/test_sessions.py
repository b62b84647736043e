"""Whole sessions in the real OpenCode, with a scripted model behind the strict provider."""

import json
from itertools import pairwise

import pytest

from tests.opencode.driver import WIRES, handles, read, reads, source
from tests.support.hosts import OFFICE_SERVER
from tests.support.provider import Call, Rejected, Reply

pytestmark = pytest.mark.host


@pytest.mark.parametrize("api", WIRES)
def test_rules_compress_and_recall_survive_a_restart(opencode, api):
    host = opencode(api, {"preset": "dcp", "judgment": {"nudge": {"min_tokens": 1000}}})
    calc, notes = host.write("calc.py", source("calc")), host.write("notes.py", source("notes"))
    doomed = Call("bash", {"command": f"cat missing.txt # {'bulky input ' * 200}", "description": "Fails"})

    def compress(request):
        span = {
            "from": handles(request)[-3],
            "to": handles(request)[-2],
            "summary": "The notes hold 80 rules.",
        }
        return Reply(calls=[Call("compress", span)], thinking="That part is finished.")

    first = host.say("Read calc.py.", read(calc), read(calc), read(calc), doomed, "It has 80 rules.")
    assert first[-1].text.count("calc rule number 7'") == 1
    assert "bulky input" in first[-1].text
    for turn in range(3):
        host.say(f"Question {turn}?", "An answer.")
    assert "notes rule number 7'" in host.say("Read notes.py.", read(notes), "Read.")[-1].text
    before = host.say("Tidy up.", compress, "Tidied.")[-1]
    expected = "litellm's table", "The encoder"  # the model is made up, and the test is offline
    assert all(any(words in toast for words in expected) for toast in host.toasts("warning"))
    host.stop()

    requests = host.script(Call("recall", {"query": "notes_limit_7"}), "It is 259.")
    host.cli("run", "--session", host.session, "What is the seventh limit?")
    after, recalled = requests
    for request in (before, after):
        assert request.text.count("calc rule number 7'") == 1
        assert "bulky input " * 50 not in request.text
        assert "missing.txt: No such file" in request.text
        assert "notes rule number 7'" not in request.text
        assert "The notes hold 80 rules." in request.text
    assert after.pieces[: len(before.pieces)] == before.pieces
    assert "notes_limit_7 = compute('notes rule number 7', 259)" in recalled.results[-1].text
    assert "query" in json.dumps(after.schemas["recall"])
    assert not [name for name in after.headers if "dost" in name]

    messages = json.loads(host.cli("export", host.session).stdout)["messages"]
    parts = [part for message in messages for part in message["parts"]]
    hosts_own = json.dumps([part for part in parts if part.get("tool") not in ("compress", "recall")])
    outputs = [part["state"]["output"] for part in parts if part.get("tool") == "read"]
    assert [output.count("rule number") for output in outputs] == [80] * 4
    assert doomed.arguments["command"] in hosts_own
    assert any("compress them" in request.text for request in host.provider.requests)  # it was nudged
    assert "[DOST" not in hosts_own
    assert not [handle for handle in handles(after) if f"[{handle}]" in hosts_own]


@pytest.mark.parametrize("api", WIRES)
def test_a_session_of_several_windows_folds_and_is_never_refused(opencode, api):
    host = opencode(api, window=24_000)
    requests = host.say("Never touch vendor/. Read every part.", *reads(host, 30), "All read.")
    assert len(requests) == 31  # OpenCode saw no need to compact
    assert sum(request.results[-1].text.count("rule number") for request in requests[1:]) == 30 * 120
    folds = sum(after.tokens < before.tokens for before, after in pairwise(requests))
    assert folds >= 3
    assert "Never touch vendor/." in requests[-1].text
    assert len(host.toasts("info")) >= folds


def test_a_view_that_is_refused_as_too_long_is_tightened_and_sent_again(opencode):
    host = opencode()

    def refuse(request):
        raise Rejected("This model's maximum context length is lower.", code="context_length_exceeded")

    *_, refused, again = host.say("Read every part.", *reads(host, 8), refuse, "All read.")
    assert again.tokens < refused.tokens
    assert "read" in again.tools  # the same request, not OpenCode's compaction


def test_opencodes_own_compaction_fits_and_the_next_request_starts_clean(opencode):
    host = opencode("messages", window=24_000)
    parts = reads(host, 60)  # OpenCode cuts each result to 2,000 characters for its summariser
    host.say("Read every part.", *parts[:30], "Half read.")
    host.say("Never touch vendor/. Read on.", *parts[30:], "All read.")
    requests = host.script("The agent read thirty parts.")
    host.call("{session}/summarize", {"providerID": "mock", "modelID": host.model})
    (compaction,) = requests
    assert "lines left out" in compaction.text
    assert "Read every part." in compaction.text
    assert "Never touch vendor/." in compaction.text
    assert "Create a new anchored summary" in compaction.text
    after = host.say("Carry on.", "Done.")[0]
    assert "The agent read thirty parts." in after.text
    assert "part0_limit" not in after.text


def test_a_hidden_mcp_tool_is_found_and_called(opencode):
    server = {"type": "local", "command": OFFICE_SERVER}
    settings = {"preset": "dost", "rules": {"tool_selection": {"companions": 0}}}  # the printer stays hidden
    host = opencode(settings=settings, mcp={"office": server | {"timeout": 120_000}})
    first, found, called, unasked = host.say(
        "Which invoice is overdue?",
        Call("search_tools", {"query": "look up the humidity of a greenhouse"}),
        Call("office_get_greenhouse", {"name": "north"}),
        Call("office_get_printer", {"name": "hall"}),
        "Done.",
    )
    assert 1 <= sum(name.startswith("office_") for name in first.tools) <= 5
    assert {"read", "bash", "search_tools"} <= set(first.tools)
    assert "office_get_greenhouse" not in first.tools
    assert "office_get_greenhouse" in found.tools
    assert "get greenhouse north: done" in called.results[-1].text
    assert "office_get_printer" not in called.tools
    assert "get printer hall: done" in unasked.results[-1].text


def test_a_subagent_that_may_compress_gets_no_nudge(opencode):
    host = opencode(settings={"preset": "dcp", "judgment": {"nudge": {"min_tokens": 100, "firm_at": 0.01}}})
    reads = [read(host.write(f"{name}.py", source(name))) for name in ("calc", "tax", "fees")]
    task = Call("task", {"description": "Look", "prompt": "Read the files.", "subagent_type": "general"})
    subagent, parent = host.say("Delegate.", *reads, task, *reads, "They have 240 rules.", "Done.")[-2:]
    assert "compress" in subagent.tools
    assert "Call compress now" in parent.text and "Call compress now" not in subagent.text


def test_titles_subagents_usage_and_the_off_switch(opencode):
    host = opencode(settings={"preset": "dcp"})
    calc = host.write("calc.py", source("calc"))
    task = Call("task", {"description": "Look", "prompt": "Read calc.py.", "subagent_type": "explore"})
    requests = host.say("Delegate.", read(calc), task, read(calc), read(calc), "It has 80 rules.", "Done.")
    subagent, parent = requests[-2:]
    assert subagent.text.count("calc rule number 7'") == parent.text.count("calc rule number 7'") == 1
    assert "recall" in parent.tools
    assert "recall" not in subagent.tools  # OpenCode allows this agent only a few tools
    (title,) = [request for request in host.provider.requests if request not in requests]
    assert (title.tools, handles(title)) == ([], [])

    host.configure({"enabled": False})
    untouched = host.say("Again.", read(calc), "Done.")[-1]
    assert untouched.text.count("calc rule number 7'") == 2
    assert not {"compress", "recall", "search_tools"} & set(untouched.tools)
    assert handles(untouched) == []
