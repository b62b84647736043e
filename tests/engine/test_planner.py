"""When edits land, and what that does to the bill."""

from dataclasses import replace

import pytest

from dost_plugin import Fold, Replace, RewriteReason, Strategy, WaitReason, hookimpl
from tests.support.agent import APIS, Agent, extends, source
from tests.support.provider.rules import blocks

HOUR = {"type": "ephemeral", "ttl": "1h"}


class Shorten(Strategy):
    """Shows the first half of each new result."""

    @hookimpl
    def before_request(self, request):
        for call in request.history[-1].calls:
            yield Replace(call.result.at, call.output[: len(call.output) // 2], faithful=True)


class OneAtATime(Strategy):
    """Drops one more result each time that it runs."""

    @hookimpl
    def before_request(self, request):
        results = [call.result for step in request.view.steps for call in step.calls]
        for result in [result for result in results if request.view.intact(result.at)][:1]:
            yield Replace(result.at, "[gone]")


def waiting(settings=None, **fields):
    """An agent whose fold is proposed but does not pay yet."""
    agent = Agent(settings={"planner": {"patience": 1000}, **(settings or {})}, **fields)
    agent.user("Fix the build.").reads(14, 80)
    assert not agent.rewrites
    assert agent.record.figures.waiting["fold"] > 0
    return agent


def markers(body):
    places = [
        *body["tools"],
        *blocks(body["system"]),
        *(b for m in body["messages"] for b in blocks(m["content"])),
    ]
    return [place["cache_control"] for place in places if "cache_control" in place]


def report(agent, tokens, cached=None, **more):
    details = {} if cached is None else {"prompt_tokens_details": {"cached_tokens": cached}}
    agent.dost.report_usage({"prompt_tokens": int(tokens), **details, **more}, agent.session)


def sweep(agent):
    journal = agent.dost.journal(agent.session)
    journal.set_controls(replace(journal.controls(), sweep=1))


CAUSES = {
    "the cache had expired": Agent.pause,
    "the model, system prompt or tools changed": lambda agent: agent.fields["tools"].pop(),
    "the window is near": lambda agent: agent.keywords.update(window=16_000),
    "the user asked": sweep,
    "the model compressed": lambda agent: agent.compress("m13", "m14"),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_waiting_edits_land_together_and_the_cause_is_recorded(cause):
    agent = waiting()
    assert "waiting has cost" in agent.record.wait
    CAUSES[cause](agent)
    agent.send()
    assert agent.rewrites == [cause]
    assert agent.record.figures.saved["fold"] > 0


def test_edits_land_once_waiting_has_cost_more_than_the_rewrite():
    settings = {"planner": {"patience": 0.7, "risk": 1}}
    agent = Agent(settings=settings, model="claude-sonnet-4-5").user("Go.").reads(40)
    assert set(agent.rewrites) == {"waiting has cost more than a rewrite"}
    assert len(agent.rewrites) <= 3
    bill = sum(r.prices.bill(r.figures.tokens, r.figures.cached) for r in agent.records)
    assert bill < sum(r.prices.bill(r.figures.raw_tokens, r.figures.raw_cached) for r in agent.records)


def test_with_no_risk_allowed_a_rewrite_waits_however_impatient_the_planner():
    agent = Agent(settings={"planner": {"patience": 0, "risk": 0}}).user("Go.").reads(14)
    assert not agent.rewrites
    assert "too short" in agent.record.wait


def test_a_view_that_has_grown_large_is_folded_whatever_it_costs():
    agent = waiting({"planner": {"patience": 1000, "max_tokens": 20_000}}).reads(8, 80, prefix="more")
    assert agent.rewrites == ["the view has grown large"]


def test_the_view_stays_under_a_price_step():
    agent = waiting({"model": {"price_step": 20_000}}).reads(8, 80, prefix="more")
    assert agent.rewrites == ["a price step is near"]
    assert max(record.figures.tokens for record in agent.records) < 20_000


def test_edits_land_at_once_where_there_is_no_cache():
    agent = Agent(settings={"planner": {"patience": 1000}, "model": {"cache_read": 1}})
    assert set(agent.user("Go.").reads(14, 80).rewrites) == {"this model has no cache"}


@pytest.mark.parametrize(("cached", "read"), [(0, 1), (None, 0.1)])
def test_only_reported_misses_show_that_there_is_no_cache(cached, read):
    agent = Agent("chat", model="homemade")
    agent.faults_expected = True
    agent.user("Go.").read("big", 500)
    for number in range(7):
        report(agent.read(f"file{number}", 3), agent.record.figures.tokens, cached)
    assert agent.read("last", 3).record.prices.read == pytest.approx(read)


def test_a_hit_after_a_long_pause_lengthens_the_lifetime_and_one_after_a_jump_of_the_clock_does_not():
    agent = Agent().user("Go.").read("big", 700).read("a", 3)
    for pause in (1_000, 10**8):
        agent.now += pause
        report(agent.read("b", 3), agent.record.figures.tokens, agent.record.figures.tokens)
        assert agent.read("c", 3).record.prices.lifetime == 1_005


def test_an_unlisted_model_is_announced_once_and_the_hosts_window_wins():
    agent = Agent("chat", model="homemade")
    agent.faults_expected = True
    agent.user("Go.").reads(2).send(window=50_000)
    assert [record.figures.window for record in agent.records] == [128_000, 128_000, 50_000]
    assert ["homemade" in notice for notice in agent.notices] == [True]


@pytest.mark.parametrize("api", APIS)
def test_ten_turns_above_the_nudge_threshold_each_extend_the_one_before(api):
    agent = Agent(api, {"preset": "dcp"}).user("Go.").reads(8)
    for turn in range(10):
        before = agent.request
        assert extends(agent.answer().request, before)
        agent.user(f"Task {turn}.")
    assert agent.record.figures.saved["nudge"] < 0


def test_after_a_rewrite_of_the_first_step_a_live_breakpoint_covers_tools_and_system():
    agent = Agent()
    agent.marker = {"type": "ephemeral"}
    before = agent.user("Go.").reads(4).request.body
    after = agent.compress("m2", "m4").send().body
    assert agent.rewrites == ["the model compressed"]
    assert (after["tools"], after["system"]) == (before["tools"], before["system"])
    assert "cache_control" in after["system"][-1]


def test_a_host_that_sets_no_marker_gets_none():
    assert not markers(waiting().pause().send().body)


@pytest.mark.parametrize("preset", ["balanced", "dcp", "dost"])
def test_a_retry_gets_the_same_view_and_is_counted_once(preset):
    agent = Agent(settings={"preset": preset}, window=12_000).user("Go.")
    for number in range(14):
        first = agent.send()
        figures = agent.record.figures
        assert agent.send().body == first.body
        assert (agent.record.figures.tokens, agent.record.figures.cached) == (figures.tokens, figures.cached)
        agent.read(f"file{number % 11}", 90, request=first, thinking="Hm.")
    assert agent.rewrites
    assert len(agent.dost.journal("s").records()) == 14


def test_markers_of_an_hour_keep_that_lifetime_when_one_is_folded():
    agent = Agent(settings={"planner": {"patience": 1000}})
    agent.marker = HOUR
    agent.user("Go.").reads(14, 80)
    agent.history[2]["content"][0]["cache_control"] = HOUR
    agent.now += 1_800
    assert not agent.read("soon").rewrites
    assert (agent.record.prices.lifetime, agent.record.prices.write) == (3_600, 2)
    assert markers(agent.pause().send().body) == [HOUR] * 3


SUMMED = {"input_tokens": 14_000, "server_tool_use": {"web_search_requests": 1}}


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": 0}, {"input_tokens": 90_000}, SUMMED])
def test_usage_that_is_zero_absent_or_summed_leaves_the_estimate_alone(usage):
    def sizes(session, usage):
        agent = Agent(settings={"planner": {"patience": 1000}}, window=20_000)
        agent.session = session
        agent.user(f"Task {len(session)}.")
        for number in range(16):
            agent.read(f"file{number}", 80).dost.report_usage(usage, session)
        return [bool(record.rewrite) for record in agent.records]

    silent = sizes("silent", None)
    assert any(silent) and sizes("reporting", usage) == silent


def test_reported_usage_corrects_the_count_for_a_wordier_tokeniser():
    agent = Agent(settings={"planner": {"patience": 1000}}, window=20_000).user("Go.")
    for number in range(20):
        tokens = 1.6 * agent.read(f"file{number}", 80).record.figures.tokens
        assert tokens <= 15_000  # the window, less room for the reply
        report(agent, tokens)


def test_after_an_overflow_the_view_is_tighter_and_stays_so():
    agent = waiting()
    refused = agent.send().tokens
    assert agent.send(overflowed=True).tokens < 0.8 * refused
    agent.restart()
    for number in range(12):
        assert agent.read(f"more{number}", 80).request.tokens < 0.8 * refused


def test_an_edit_to_new_content_lands_at_once_with_no_rewrite():
    agent = Agent().user("Go.").read("a").read("a")
    assert "same output" in agent.send().last.text
    assert not agent.rewrites


def test_the_waiting_figures_add_up_to_what_a_sweep_then_saves():
    class FoldAll(Strategy):
        @hookimpl
        def before_request(self, request):
            if len(request.history) > 2:
                yield Fold(1, len(request.history) - 2, "Files were read.")

    settings = {"planner": {"patience": 1000}, "rules": {"fold": False}}
    agent = Agent(settings=settings, strategies=[Shorten, FoldAll]).user("Fix the build.")
    agent.reads(6).send()
    before = agent.record.figures
    assert before.saved["shorten"] > 0
    sweep(agent)
    agent.send()
    assert sum(before.waiting.values()) == before.tokens - agent.record.figures.tokens > 0


def test_a_request_that_is_sent_again_keeps_its_reported_usage():
    agent = Agent().user("Go.")
    agent.send()
    report(agent, 321)
    agent.send()
    assert agent.dost.status("s").latest.usage.input == 321


@pytest.mark.parametrize("restart", [False, True])
def test_a_retry_gets_the_same_view_though_a_strategy_has_more_to_propose(restart):
    agent = Agent(settings={"planner": {"timing": "immediate"}}, strategies=[OneAtATime]).user("Go.")
    first = agent.step(*[("bash", {"command": f"job {n}"}, source(f"job{n}")) for n in range(3)]).send()
    assert first.text.count("[gone]") == 1
    if restart:
        agent.restart()
    assert agent.send().body == first.body
    assert agent.read("next").send().text.count("[gone]") == 2


@pytest.mark.parametrize("settings", [{}, {"model": {"cache_read": 1}}], ids=["a cache", "no cache"])
def test_with_timing_at_limit_edits_wait_for_a_limit_even_when_nothing_is_cached(settings):
    agent = Agent(settings={"planner": {"timing": "at_limit", "patience": 0, "risk": 1}, **settings})
    agent.user("Fix the build.").reads(14, 80).pause().read("late").send()
    assert not agent.rewrites
    assert agent.record.wait is WaitReason.NO_LIMIT_NEAR
    agent.read("near").send(window=16_000)
    assert agent.rewrites == [RewriteReason.WINDOW_NEAR]
