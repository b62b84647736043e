"""What the providers' docs demand of a view. `Agent` has the strict provider check every request."""

import copy
import json

import pytest

from dost_plugin import Note, Replace, Stage, Strategy, hookimpl
from tests.provider.features import rows, script_call, script_end, setting
from tests.support.agent import Agent, dumped, extends, source
from tests.support.chats import steer
from tests.support.provider import Rules, check
from tests.support.provider.signatures import credit_token, thoughts

MARKER = {"type": "ephemeral"}
PATIENT = {"planner": {"patience": 1000}}


def fold(agent, **keywords):
    """The request that folds all that the agent has done so far."""
    request = (
        agent.reads(14, prefix=f"dull{len(agent.history)}", **keywords).pause().read("x", **keywords).request
    )
    assert agent.record.figures.saved["fold"] > 0
    return request


@pytest.mark.parametrize(
    ("model", "keeps"),
    [
        ("deepseek-v4-pro", True),
        ("kimi-k2.5", True),
        ("claude-opus-5", True),
        ("claude-sonnet-5", True),
        ("us.anthropic.claude-fable-5", True),
        ("claude-fable-5-1", False),
        ("claude-opus-5-5", False),
        ("claude-sonnet-5-5", False),
    ],
)
def test_only_models_that_bind_thinking_give_it_up_at_a_fold(model, keeps):
    agent = Agent(model=model, thinking={"type": "enabled" if "claude" not in model else "adaptive"})
    agent.rules = Rules(signatures="text", reasoning_content=True) if keeps else Rules()
    request = fold(agent.user("Go."), thinking="Hm.")
    assert len(list(thoughts(request.body))) == (len(request.calls) if keeps else 0)


# System messages and settings


def with_system(**message):
    agent = Agent()
    agent.marker = MARKER
    agent.user("Go.").send()
    agent.history.append({"role": "system", **message})
    agent.marker = None
    agent.read("first").marker = MARKER
    return agent


def test_a_message_that_is_to_be_cleared_gets_no_marker_and_the_digest_does():
    fleeting = {"role": "system", "content": "Hurry.", "clear_at": "next_user_message"}
    _, system, _, digest = fold(with_system(**fleeting)).body["messages"][:4]
    assert system == fleeting
    assert digest["content"][-1]["cache_control"] == MARKER


def test_a_message_that_is_to_be_cleared_does_not_come_to_last_beside_one_that_is_carried():
    agent = with_system(content="Hurry.", clear_at="next_user_message")
    agent.history.append({"role": "system", "content": "Use tabs."})
    system = fold(agent).system
    assert "Use tabs." in system and "Hurry." not in system


def test_a_setting_with_no_content_stays_beside_the_digest():
    setting = {"role": "system", "output_config": {"effort": "low"}}
    assert fold(with_system(**setting)).body["messages"][1] == setting


@pytest.mark.parametrize("api", ["messages", "responses"])
@pytest.mark.parametrize("kept", [None, 0, 1, 2])
def test_the_latest_setting_is_in_force_whichever_steps_are_folded(api, kept):
    agent = Agent(api, {"protect": {"files": [f"set{kept}.py"]}}).user("Go.").read("first")
    for number, effort in enumerate(["high", "low", "high"]):
        agent.read(f"set{number}").history.append(setting(api, effort))
    agent.read("last")
    if api == "messages":
        agent.history.append({"role": "system", "content": ""})  # as Claude Code sends them
    assert dumped(fold(agent)).rpartition('"effort": ')[2].startswith('"high"')


@pytest.mark.parametrize("restart", [False, True])
def test_a_system_message_that_is_added_after_a_result_can_be_recalled(restart):
    agent = Agent("chat").user("Go.").read("a")
    before = agent.send()
    if restart:
        agent.restart()
    agent.history.append({"role": "system", "content": "The staging password rotates on Fridays."})
    assert extends(agent.user("Carry on.").send(), before)
    assert not agent.rewrites
    agent.restart()
    assert "rotates on Fridays" in agent.ask("recall", {"query": "staging password"})


# The provider's own scripts


class Meddling(Strategy):
    """Edits each result in every way that a strategy can."""

    stage = Stage.FOLLOW

    @hookimpl
    def after_tool_result(self, call):
        yield Replace(call.result.at, "shorter")

    @hookimpl
    def before_request(self, request):
        step = request.history[-1]
        yield Note(step.index, "[DOST: a note]")
        for call in step.calls:
            yield Note(step.index, "[DOST: another]", part=call.result.at[1])
            yield Replace(call.result.at, "shortest")


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_a_scripts_result_goes_out_byte_for_byte(api):
    agent = Agent(api, strategies=[Meddling]).user("Go.").read("a")
    for number in (0, 1):
        body = script_call(agent, number).send().body
        assert body.get("messages", body.get("input"))[-2:] == agent.history[-2:]
    assert "[DOST: a note]" in script_end(agent).send().last.text


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_a_running_script_stays_whole_through_a_fold_and_goes_whole_later(api):
    agent = Agent(api, PATIENT).user("Go.").reads(20)
    start = len(agent.history)
    for number in range(12):
        body = script_call(agent.pause(), number).send().body
        assert body.get("messages", body.get("input"))[start - len(agent.history) :] == agent.history[start:]
    assert agent.record.figures.saved["fold"] > 0
    assert '"script"' not in dumped(fold(script_end(agent).answer().user("Next.")))


@pytest.mark.parametrize("api", ["messages", "responses"])
@pytest.mark.parametrize("first", [2, 3, 4, 5])
def test_a_summary_of_a_span_that_starts_inside_a_script_stands_behind_the_script(api, first):
    agent = Agent(api, {"preset": "dcp"}).user("Go.")
    agent.send()
    for number in range(3):
        script_call(agent, number).send()
    script_end(agent).reads(6).compress(f"m{first}", "m9", "All is well.").send()
    assert (
        "All is well."
        in "".join(result.text for result in agent.request.results) + agent.request.messages[1].text
    )
    assert dumped(agent.request).count(json.dumps(rows(2))) == (first > 2)


def test_a_result_like_a_scripts_is_no_repeat_of_it_and_has_its_own_size():
    agent = Agent().user("Go.")
    script_call(agent, 0).send()
    script_end(agent).step(("read", {"path": "rows.json"}, rows(0)))
    agent.restart()
    assert "199" in agent.send().last.text
    assert agent.record.figures.raw_tokens > 4_000


def test_a_server_tool_that_waits_for_a_result_stays_with_its_own():
    agent = Agent(settings={"protect": {"files": ["kept.py"]}}).user("Go.").read("a").read("b")
    agent.history[-2]["content"].insert(
        0, {"type": "server_tool_use", "id": "w", "name": "web_search", "input": {}}
    )
    agent.read("kept")
    agent.history[-2]["content"].insert(
        0, {"type": "web_search_tool_result", "tool_use_id": "w", "content": []}
    )
    assert "server_tool_use" in dumped(fold(agent))


# The provider's compaction, and its retry on another model


def test_the_digest_stands_after_the_providers_compaction():
    agent = Agent().user("Go.").reads(3).read("compacted")
    agent.history[-2]["content"].insert(0, {"type": "compaction", "content": "Three files were read."})
    request = fold(agent.answer().user("Never touch the vendored code."))
    assert request.messages[1].text == "Three files were read."
    assert "Never touch the vendored code." in request.text


@pytest.mark.parametrize("cold", [False, True])
def test_pins_and_repeated_results_are_given_again_after_the_providers_compaction(cold):
    agent = Agent().user("Go.")
    agent.send()
    steer(agent, pins=("Use metres.",))
    agent.read("a", thinking="Hm.").read("b", thinking="Hm.")
    agent.step(("read", {"path": "copy.py"}, source("a")))
    agent.history[-2]["content"].insert(0, {"type": "compaction", "content": "Two files were read."})
    text = (agent.pause() if cold else agent).send().text
    assert "Use metres." in text and source("a") in text


@pytest.mark.parametrize("continued", [False, True])
@pytest.mark.parametrize("rewritten", [False, True])
def test_a_retry_with_a_fallback_credit_repeats_the_refused_view(continued, rewritten):
    agent = Agent(settings=PATIENT)
    agent.marker = MARKER
    agent.user("Go.").reads(20, thinking="Hm.")
    refused = (agent.compress("m15", "m17") if rewritten else agent).send().body
    agent.restart()
    retry = {**agent.body(), "model": "claude-opus-4-8", "fallback_credit_token": credit_token(refused)}
    retry["messages"] += [{"role": "assistant", "content": [{"type": "text", "text": "I was"}]}] * continued
    view = agent.dost.before_request(copy.deepcopy(retry), "messages", agent.session)
    assert check(view, "messages").body["model"] == "claude-opus-4-8"
    agent.fields["model"], agent.rules = "claude-opus-4-8", Rules(signatures="text")
    assert source("on", 3) in agent.read("on", 3, request=agent.request).send().text


def test_a_plain_retry_of_a_rewrite_has_the_same_markers():
    agent = Agent(settings={"preset": "dcp"})
    agent.marker = MARKER
    first = agent.user("Go.").reads(8).compress("m5", "m7").send().body
    assert agent.send().body == first


def test_markers_that_dost_adds_to_the_history_are_no_dearer_than_the_hosts():
    agent = Agent()
    agent.marker = MARKER
    agent.system = [{"type": "text", "text": "Be brief.", "cache_control": {**MARKER, "ttl": "1h"}}]
    assert dumped(fold(agent.user("Go."))).count('"1h"') == 1
    assert (agent.record.prices.write, agent.record.prices.lifetime) == (1.25, 300)
