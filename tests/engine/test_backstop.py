"""No view exceeds the window, and keeping it so does not go round in circles."""

import pytest

from dost_plugin import Controls
from tests.support.agent import APIS, Agent, chinese, dumped, hashes, size, source, tool

CRITICAL = "CRITICAL: Respond with TEXT ONLY. " + "Summarise file3.py, and every request of the user. " * 90


def bulky_tools(tokens):
    return [tool("chat", f"tool{n}", "word " * 960) for n in range(tokens // 1_000)]


@pytest.mark.parametrize("preset", ["balanced", "dcp", "dost"])
@pytest.mark.parametrize(("make", "lines"), [(source, 50), (hashes, 16), (chinese, 10)])
def test_an_8k_window_with_a_long_reply_limit_is_not_folded_on_every_step(preset, make, lines):
    settings = {"preset": preset, "digest": {"detail": 1}}
    agent = Agent("chat", settings, window=8_192, max_tokens=32_000).user("Go.")
    for number in range(24):
        assert size(agent.read(f"file{number}", lines, make).request) <= 8_192 - 2_048
    assert 0 < len(agent.rewrites) < 24 / 2


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("make", [source, hashes, chinese])
def test_one_result_larger_than_the_window_is_clipped_and_can_be_recalled(api, make):
    agent = Agent(api, window=8_000).user("Go.").read("huge", 1_000, make)
    assert 2_000 < size(agent.send()) <= 6_000
    assert "recall m2" in agent.request.last.text
    assert make("huge", 3) in agent.ask("recall", {"handle": "m2"})


CROWDS = {
    "results": [("read", {"path": f"f{n}"}, source(f"f{n}", 20)) for n in range(80)],
    "inputs": [("write", {"path": f"f{n}", "content": source(f"f{n}", 60)}, "Written.") for n in range(12)],
}


@pytest.mark.parametrize("crowd", CROWDS)
def test_one_step_of_many_parallel_calls_fits(crowd):
    request = Agent(window=8_000).user("Go.").step(*CROWDS[crowd]).send()
    assert size(request) <= 6_000
    assert not any("DOST" in str(call.arguments) for call in request.calls)


def test_a_giant_first_request_and_a_giant_latest_one_fit():
    agent = Agent(window=8_000).user(f"Fix this.\n{source('a', 2_000)}").reads(3).answer()
    request = agent.user(f"{source('b', 2_000)}\nAnd explain this.").send()
    assert size(request) <= 6_000
    assert "Fix this." in request.text
    assert "And explain this." in request.text


def test_protected_content_gives_way_last_and_not_on_every_step():
    agent = Agent(settings={"protect": {"files": ["keep*"]}}, window=16_000).user("Go.")
    agent.reads(6, 90, prefix="keep").reads(24, 30)
    assert "keep0_89 " in agent.request.text
    assert len(agent.rewrites) <= 8
    assert size(agent.reads(9, 90, prefix="keep_more").request) <= 12_000


def test_30k_of_schemas_fit_a_32k_window():
    agent = Agent("chat", {"preset": "dcp"}, window=32_768, tools=bulky_tools(30_000)).user("Go.")
    for number in range(8):
        assert size(agent.read(f"file{number}").request) < 32_768


@pytest.mark.parametrize("preset", ["balanced", "dcp", "dost"])
def test_system_and_tools_of_12k_in_an_8k_window_get_one_message_and_no_retry_loop(preset):
    agent = Agent("chat", {"preset": preset}, window=8_000).user("Go.")
    agent.system, agent.faults_expected = "word " * 12_000, True
    first = agent.reads(4).send()
    assert agent.send(overflowed=True).body == first.body
    assert ["alone fill" in notice for notice in agent.notices] == [True]


def test_recalled_text_is_still_there_in_the_next_request():
    agent = Agent(window=12_000).user("Go.").reads(14)
    assert "file0_31 " not in agent.request.text
    agent.step(("recall", {"handle": "m2"}, None)).pause()
    assert source("file0") in agent.send().last.text


def test_three_large_files_just_over_the_trigger_stay_in_view_together():
    agent = Agent(window=32_000).user("Go.").reads(8).reads(3, 420, prefix="big")
    text = agent.send().text
    assert agent.rewrites
    assert all(source(f"big{n}", 420) in text for n in range(3))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("preset", ["balanced", "dcp", "dost"])
def test_a_host_that_cannot_run_dosts_tools_never_hears_of_them(api, preset):
    agent = Agent(api, {"preset": preset}, window=8_000).user("Go.")
    agent.keywords["offer_tools"] = False
    request = agent.reads(10).read("file9").read("huge", 1_000).send()
    assert size(request) <= 6_000
    assert request.tools == ["read", "write", "bash"]
    assert not any(word in dumped(request) for word in ("recall", "compress", "search_tools", "[m1"))


@pytest.mark.parametrize("window", [8_000, 32_000])
def test_claude_codes_compaction_fits_ends_with_its_instructions_and_changes_no_state(window):
    agent = Agent(window=window).user("Go.").reads(20, 150, thinking="Hm.").read("huge", 3_000)
    before = agent.dost.journal("s").records()
    agent.history[-1]["content"].append(agent.text(CRITICAL))
    request = agent.send(kind="compaction")
    assert size(request) <= 0.75 * window
    assert request.body["messages"][-1]["content"][-1] == agent.text(CRITICAL)
    assert agent.dost.journal("s").records() == before

    agent.history = []
    assert "[DOST" not in agent.user("The work so far: twenty files were read.").send().text


def test_nothing_is_brought_back_after_a_hosts_compaction_instructions():
    agent = Agent(settings={"digest": {"detail": 1}}).user("Go.").reads(14).pause().answer()
    assert agent.user(CRITICAL + "file3_7").send(kind="compaction").last.text == CRITICAL + "file3_7"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("kind", ["compaction", "turn"])
def test_opencodes_flattened_compaction_fits_and_keeps_both_ends(api, kind):
    agent = Agent(api, window=8_000).user("Go.").reads(2)
    opening = "Here is the conversation so far:\n\n<conversation>\n"
    closing = "\n</conversation>\n\n" + "Keep the goal, the decisions and the open questions.\n" * 50
    other = agent.branch().user(opening + source("old", 5_000) + closing)
    other.fields = {"model": agent.fields["model"]}
    request = other.send(kind=kind)
    assert size(request) <= 6_000
    assert request.last.text.startswith(opening)
    assert request.last.text.endswith(closing)
    assert "recall" not in dumped(request)


def test_a_text_document_is_counted_cut_and_recalled():
    text = {"type": "text", "media_type": "text/plain", "data": source("clause", 4_000)}
    agent = Agent(window=32_000).user("Review this.", {"type": "document", "source": text})
    assert size(agent.send()) < 28_000
    assert "clause_2000 =" in agent.ask("recall", {"query": "clause_2000"})


def test_a_refused_compaction_is_tightened_and_leaves_no_ceiling():
    agent = Agent(settings={"planner": {"patience": 1000}}).user("Go.").reads(10)
    whole = size(agent.send(kind="compaction"))
    assert size(agent.send(kind="compaction", overflowed=True)) < 0.8 * whole
    assert size(agent.send()) >= whole


def test_a_ceiling_ends_when_the_window_is_corrected():
    agent = Agent(settings={"planner": {"patience": 1000}}, window=50_000).user("Go.").reads(10)
    refused = size(agent.send())
    agent.send(overflowed=True)
    agent.keywords["window"] = 200_000
    assert size(agent.reads(12, prefix="more").send()) > refused


def test_a_pin_stays_in_view_in_the_very_request_in_which_the_backstop_folds_its_step():
    agent = Agent(settings={"rules": {"fold": False}}, window=12_000).user("Fix the build.").reads(3)
    agent.dost.journal("s").set_controls(Controls(pins=("Use tabs.",)))
    for number in range(14):
        assert agent.read(f"more{number}").request.text.count("Use tabs.") == 1
    assert "the window is full" in agent.rewrites
