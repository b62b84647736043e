"""Views that a provider would refuse. `Agent` has the strict provider check every request."""

import copy

import pytest

from dost_plugin import Fold, Note, Replace, Stage, Strategy, hookimpl
from dost_plugin.core.edits import OfferTools
from tests.support.agent import APIS, Agent, dumped, extends, image, source, tool
from tests.support.provider import Rules
from tests.support.provider.signatures import thoughts


def proposing(make, stage=Stage.PROPOSE):
    class Proposing(Strategy):
        @hookimpl
        def before_request(self, request):
            return make(request)

    Proposing.stage = stage
    return [Proposing]


def folded(agent, **keywords):
    """An agent whose last request folded its first steps."""
    agent.user("Fix the build.").reads(13, **keywords).pause().read("last", **keywords)
    assert agent.record.figures.saved["fold"] > 0
    return agent


@pytest.mark.parametrize("api", APIS)
def test_parallel_calls_and_reasoning_items_survive_a_cut_at_every_index(api):
    span = []
    cut = proposing(lambda request: [Fold(*span, "[DOST: cut]", urgent=True)] if span else [])
    agent = Agent(api, {"preset": "dcp"}, strategies=cut).user("Go.")
    for number in range(5):
        agent.step(*[("read", {"path": f"{number}{n}"}, f"text {number}{n}") for n in "abc"], thinking="Hm.")
    agent.send()
    for first in range(1, 5):
        for last in range(first, 5):
            span[:] = first, last
            assert len(agent.send(kind="count").results) == 15 - 3 * (last - first + 1)


def test_a_result_that_an_unknown_item_parts_from_its_call_stays_with_it():
    cut = proposing(lambda request: [Fold(1, 1, "[DOST: cut]", urgent=True)] * (len(request.history) > 3))
    agent = Agent("responses", strategies=cut).user("Go.")
    agent.step(("read", {"path": "a"}, "A"), ("read", {"path": "b"}, "B"))
    agent.history.insert(-1, {"type": "hologram"})
    assert [result.text[0] for result in agent.read("c").send().results] == ["A", "B", "c"]


def test_pruning_one_call_between_thinking_blocks_alters_no_surviving_block():
    prune = proposing(lambda r: [Replace(r.history[1].calls[0].input.at, "{}")] if r.history[1:] else [])
    agent = Agent(strategies=prune, model="claude-sonnet-4-5").user("Go.")
    agent.rules = Rules(signatures="any")
    agent.step(("write", {"content": source("a")}, "ok"), ("read", {"path": "b"}, "B"), thinking="First.")
    content = agent.history[1]["content"]
    content.insert(2, {"type": "redacted_thinking", "data": "opaque"})
    assert agent.send().body["messages"][1]["content"] == [
        content[0],
        {**content[1], "input": {}},
        *content[2:],
    ]


def test_bound_thinking_is_given_up_once_at_a_rewrite_and_a_restart_remembers():
    agent = folded(Agent(), thinking="Hm.")
    assert not list(thoughts(agent.request.body))
    for later in range(1, 4):
        before = agent.request
        agent.restart()
        agent.read(f"more{later}", 5, thinking="Hm.")
        assert len(list(thoughts(agent.request.body))) == later
        assert extends(agent.request, before)


def test_a_model_that_does_not_bind_keeps_its_thinking_and_the_turns_opener():
    agent = Agent(model="claude-sonnet-4-5", thinking={"type": "enabled", "budget_tokens": 1024})
    agent.rules = Rules(signatures="text")
    agent.user("Fix it.").read("opener", thinking="Plan.").reads(12).pause().send()
    assert agent.record.figures.saved["fold"] > 0
    assert agent.request.body["thinking"]["type"] == "enabled"
    assert [text for _, text, _ in thoughts(agent.request.body)] == ["Plan."]


def test_new_wording_for_dosts_tools_gives_up_bound_thinking(tmp_path):
    agent = Agent().user("Go.").reads(2, thinking="Hm.")
    (tmp_path / "recall.md").write_text("Gets things back.")
    agent.settings = {"prompts": str(tmp_path)}
    agent.restart()
    assert agent.send().schemas["recall"]["description"] == "Gets things back."


def test_a_branch_goes_on_after_a_retry_on_another_has_changed_their_shared_past():
    agent = Agent().user("Go.").reads(4, thinking="Hm.")
    other = agent.branch(agent.history)
    agent.reads(2, prefix="more", thinking="Hm.").compress("m4", "m6", thinking="Hm.").read(
        "a", thinking="Hm."
    )
    other.send(window=4_000)
    assert other.record.figures.saved["fold"] > 0
    agent.restart()
    request = agent.send()
    assert "The files were read." in request.messages[3 * 2 - 1].text
    assert "file0_59 " in request.text


def test_a_provider_that_wants_reasoning_content_gets_no_invented_assistant_message():
    agent = Agent("chat")
    agent.rules = Rules(reasoning_content=True)
    folded(agent, thinking="Hm.").compress("m12", "m13", thinking="Hm.").send()
    assert agent.record.figures.saved["compress"] > 0


@pytest.mark.parametrize("api", APIS)
def test_a_nudge_straight_after_a_tool_result_joins_that_result(api):
    agent = Agent(api, {"preset": "dcp"}).user("Go.").reads(8)
    agent.rules = Rules(no_user_after_tool=True)
    request = agent.step(("bash", {"command": "git commit -m done"}, "[main 1a2b3c4] done")).send()
    assert request.last.role == "tool"
    assert "compress" in request.last.text


def test_server_tools_images_invented_blocks_and_markers_pass_unchanged():
    marker = {"cache_control": {"type": "ephemeral"}}
    odd = [{**image("messages"), **marker}, {"type": "hologram", "depth": [1, {"a": None}], **marker}]
    served = [
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [{"encrypted_content": "x"}]},
    ]
    agent = Agent()
    agent.system, agent.marker = [{"type": "text", "text": "Be brief.", **marker}], marker["cache_control"]
    folded(agent.user("Look.", *odd).answer()).read("odd")
    agent.history[-2]["content"][:0] = copy.deepcopy(served)
    body = agent.send().body
    assert body["messages"][0]["content"][1:3] == odd
    assert body["messages"][-2]["content"][:2] == served
    assert dumped(agent.request).count("cache_control") == 4


def test_a_chat_call_of_an_unknown_type_stays_whole_and_the_rest_is_pruned():
    agent = Agent("chat").user("Go.").reads(13)
    odd = {"id": "odd", "type": "hologram", "hologram": {"depth": 1}}
    agent.history += [
        {"role": "assistant", "tool_calls": [odd]},
        {"role": "tool", "tool_call_id": "odd", "content": "ok"},
    ]
    view = agent.pause().dost.before_request(agent.body(), session="s")
    assert view["messages"][-2]["tool_calls"] == [odd]
    assert len(view["messages"]) < len(agent.history)


@pytest.mark.parametrize("field", ["previous_response_id", "conversation"])
def test_previous_response_id_passes_through(field):
    agent = Agent("responses", **{field: "resp_1"}).user("Go on.")
    assert agent.send().body == agent.body()
    assert not agent.dost.store().sessions()


@pytest.mark.parametrize("place", ["conversation", "system"])
def test_a_template_that_allows_system_only_first_accepts_a_summary_and_a_note(place):
    note = proposing(lambda request: [Note(len(request.history) - 1, "[DOST: tidy up]")], Stage.FOLLOW)
    agent = Agent("chat", {"digest": {"place": place}}, strategies=note)
    agent.rules = Rules(system_only_first=True, no_user_after_tool=True)
    request = folded(agent).compress("m12", "m13").send()
    assert "The files were read." in request.text
    assert request.last.text.endswith("[DOST: tidy up]")


def test_a_tool_that_the_history_refers_to_is_still_declared():
    agent = Agent(strategies=proposing(lambda request: [OfferTools(("read",))]))
    agent.history = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "read", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": []}]},
    ]
    agent.history[-1]["content"][0]["content"].append({"type": "tool_reference", "tool_name": "bash"})
    tools = agent.reads(13).pause().send().tools
    assert "bash" in tools
    assert "write" not in tools


def test_with_no_room_for_dosts_tools_the_view_does_not_mention_them():
    agent = Agent("chat", {"preset": "dcp"}, tools=[tool("chat", f"tool{n}") for n in range(128)])
    request = agent.user("Go.").read("a").read("a").send()
    assert "superseded" in request.text
    assert "recall" not in dumped(request)


@pytest.mark.parametrize("api", APIS)
def test_of_ten_large_images_the_oldest_give_way_and_are_named(api):
    agent = Agent(api).user("Compare these.").answer()
    for number in range(10):
        agent.user(f"Picture {number}.", image(api, 4_000_000))
    pictures = [message for message in agent.send().messages if message.text.startswith("Picture")]
    assert (pictures[0].media, pictures[-1].media) == (0, 1)
    assert "image/png, 3000 kB" in pictures[0].text


def test_of_two_15_mb_pdfs_the_older_gives_way_and_is_named():
    agent = Agent()
    for title in ("old.pdf", "new.pdf"):
        data = {"type": "base64", "media_type": "application/pdf", "data": "A" * 20_000_000}
        agent.user("Read this.", {"type": "document", "title": title, "source": data})
    _, old, new = agent.send().messages
    assert (old.media, new.media) == (0, 1)
    assert "old.pdf" in old.text
