import json

import pytest

from dost_plugin import Dost
from dost_plugin.core.tokens import count_tokens
from dost_plugin.core.toolbox import schema_tokens
from dost_plugin.retrieval import choice
from dost_plugin.testing import Chat
from tests.support.agent import Agent
from tests.support.tools import anthropic_tools, catalogue, tool

OWN = {"compress", "recall", "search_tools"}
WEATHER = "What is the weather forecast for Paris?"
INVOICE = "Refund the customer's invoice payment through the billing system"
TRANSLATE = "Translate this whole paragraph of text into the Spanish language"


def chat(preset="dost", tools=None, window=None, **settings):
    settings = {"preset": preset, "rules": {"tool_selection": settings}}
    return Chat(settings=settings, tools=tools or catalogue(), window=window)


def hosts(sent):
    return [name for name in sent.tools if name not in OWN]


def test_a_first_request_has_three_to_five_tools_and_says_what_else_exists():
    sent = chat().user(WEATHER).send()
    assert "get_weather" in sent.tools
    assert 3 <= len(hosts(sent)) <= 5
    description = sent.body["tools"][sent.tools.index("search_tools")]["function"]["description"]
    assert f"{len(catalogue()) - len(hosts(sent))} more" in description
    assert "warehouse" in description


def test_each_part_of_a_request_gets_a_tool():
    request = "List the warehouse shelves, count the warehouse pallets and crates. Then check the weather."
    assert "get_weather" in chat().user(request).send().tools


def test_each_turn_chooses_again():
    talk = chat().user(WEATHER)
    talk.send()
    sent = talk.say("Sunny.").user(INVOICE).send()
    assert "refund_payment" in sent.tools
    assert "get_weather" not in sent.tools


@pytest.mark.parametrize("follow_up", ["and tomorrow?", "那明天呢", "Und wie sieht es übermorgen dort aus?"])
@pytest.mark.parametrize("seen_before", [True, False])
def test_a_follow_up_keeps_the_tool_of_the_turn_before(follow_up, seen_before):
    talk = chat().user(WEATHER)
    if seen_before:
        talk.send()
    assert "get_weather" in talk.say("Sunny.").user(follow_up).send().tools
    assert "get_weather" in talk.say("Rain.").user(follow_up).send().tools


def test_yes_takes_up_what_the_model_offered():
    talk = chat().user(WEATHER)
    talk.send()
    assert "send_email" in talk.say("Rain. Shall I send an email to the team?").user("Yes").send().tools


def test_keywords_work_in_a_script_without_spaces():
    assert "huoche" in chat().user("帮我查一下去上海的火车票").send().tools


def test_later_steps_of_a_turn_rank_nothing(monkeypatch):
    talk = chat().user(WEATHER)
    first = talk.send()
    monkeypatch.setattr(choice, "choose", None)
    talk.call("get_weather", {}, "Sunny")
    assert talk.send().body["tools"] == first.body["tools"]
    assert talk.restart().call("get_weather", {"day": 2}, "Rain").send().body["tools"] == first.body["tools"]


def test_a_call_to_a_hidden_tool_activates_it_for_three_more_turns():
    talk = chat().user(INVOICE)
    assert "get_weather" not in talk.send().tools
    assert "get_weather" in talk.call("get_weather", {}, "Sunny").send().tools
    offered = ["get_weather" in talk.say("Done.").user(TRANSLATE).send().tools for _ in range(4)]
    assert offered == [True, True, True, False]


@pytest.mark.parametrize("preset", ["dost", "balanced"])
@pytest.mark.parametrize("query", ["weather forecast", "get_weather", "GET_WEATHER, send_email"])
def test_what_search_tools_finds_is_callable_next_even_from_another_process(preset, query):
    talk = chat(preset).user(INVOICE)
    assert "get_weather" not in talk.send().tools
    talk.restart().call("search_tools", {"query": query}).restart()
    assert "get_weather" in talk.send().tools


def test_search_tools_works_under_a_hosts_prefix():
    talk = chat(tools=[*catalogue(), tool("mcp__dost__search_tools", "Search")]).user(INVOICE)
    assert "get_weather" not in talk.send(offer_tools=False).tools
    talk.call("mcp__dost__search_tools", {"query": "weather"})
    assert "get_weather" in talk.send(offer_tools=False).tools


def test_search_tools_explains_a_miss_and_a_bad_call():
    talk = chat().user(INVOICE)
    before = talk.send().tools
    assert "get_weather" in talk.call("search_tools", {"query": "zzyzx"}).messages[-1]["content"]
    assert "needs a `query`" in talk.call("search_tools", {"query": 7}).messages[-1]["content"]
    assert talk.send().tools == before


def test_core_and_pinned_tools_stay_in_any_letter_case():
    kept = ["Bash", "Read", "ToolSearch", "GitHub_star"]
    tools = [*(tool(name, "Does a thing.") for name in kept), *catalogue()]
    names = hosts(chat(tools=tools, pinned=["github_*"]).user(WEATHER).send())
    assert names[:4] == kept
    assert len(names) <= 9


def test_a_host_that_cannot_search_gets_every_tool_unless_the_user_asks():
    assert len(chat().user(WEATHER).send(offer_tools=False).tools) == len(catalogue())
    names = chat(without_search=True).user(WEATHER).send(offer_tools=False).tools
    assert "get_weather" in names
    assert len(names) <= 5
    assert "search_tools" not in names


@pytest.mark.parametrize(("preset", "size"), [("dost", 5), ("balanced", 12), ("dcp", 60)])
def test_nothing_is_hidden_where_it_would_not_pay(preset, size):
    sent = Chat(settings={"preset": preset}, tools=catalogue()[:size]).user(WEATHER).send()
    assert len(hosts(sent)) == size
    assert "search_tools" not in sent.tools


def test_a_tool_that_the_host_adds_during_a_turn_is_ranked():
    talk = chat().user("Water the tomato plants in the greenhouse")
    talk.send()
    talk._tools.append(tool("water_plants", "Water the plants in a greenhouse."))
    assert "water_plants" in talk.call("get_weather", {}, "Dry").send().tools


def test_malformed_schemas_are_ranked_like_the_rest():
    odd = tool("odd", "Weather \ud83d")
    odd["function"]["parameters"] = {"properties": [1], "items": 3, "enum": "x", "description": {}}
    assert "odd" in chat(tools=[odd, *catalogue()]).user("weather \ud83d").send().tools


class TestCompanions:
    TOOLS = (
        *catalogue(),
        tool("mcp__maps__route", "Plan a route between two points."),
        tool("mcp__maps__geocode", "Turn an address into coordinates."),
        tool("mcp__maps__parking", "Show car parks near a point."),
    )

    @pytest.mark.parametrize("preset", ["dost", "balanced"])
    @pytest.mark.parametrize(
        "call", [("search_tools", {"query": "mcp__maps__route"}), ("mcp__maps__route", {}, "A1")]
    )
    def test_a_servers_other_tools_come_in_the_same_miss_and_stay(self, preset, call):
        talk = chat(preset, self.TOOLS).user(INVOICE)
        talk.send()
        sent = talk.call(*call).send()
        assert {"mcp__maps__geocode", "mcp__maps__parking"} <= set(sent.tools)
        later = talk.restart().call("mcp__maps__geocode", {}, "48 N").send()
        assert (later.body["tools"], later.rewrite) == (sent.body["tools"], None)

    @pytest.mark.parametrize("multiple", [0, 1, 2])
    def test_they_keep_to_their_share_of_tokens(self, multiple):
        talk = chat(tools=self.TOOLS, companions=multiple).user(INVOICE)
        of_turn = {*hosts(talk.send()), "mcp__maps__route"}
        brought = set(hosts(talk.call("mcp__maps__route", {}, "A1").send())) - of_turn
        sizes = {each["function"]["name"]: schema_tokens(**each["function"]) for each in self.TOOLS}
        share = sum(map(sizes.get, brought)) / sum(map(sizes.get, of_turn))
        assert multiple - 0.5 < share <= multiple

    def test_they_leave_with_the_turn(self):
        talk = chat(tools=self.TOOLS).user(INVOICE)
        talk.send()
        talk.call("mcp__maps__route", {}, "A1").send()
        names = talk.say("Done.").user(TRANSLATE).send().tools
        assert [name for name in names if "maps" in name] == ["mcp__maps__route"]

    def test_the_overview_names_a_server_once(self):
        sent = chat("balanced", self.TOOLS).user(INVOICE).send()
        description = sent.body["tools"][sent.tools.index("search_tools")]["function"]["description"]
        assert "mcp__maps__{route,geocode,parking}" in description


class TestBalanced:
    def test_the_list_only_grows_in_the_hosts_order_while_the_cache_is_warm(self):
        talk = chat("balanced").user(WEATHER)
        first = talk.send()
        same = talk.say("Sunny.").user("and the forecast for Oslo?").send()
        assert (same.body["tools"], same.rewrite) == (first.body["tools"], None)
        grown = hosts(talk.say("Rain.").user(INVOICE).send())
        assert {*hosts(first), "refund_payment"} <= set(grown)
        assert grown == [name for each in catalogue() if (name := each["function"]["name"]) in grown]
        assert len(grown) <= 10

    def test_tools_are_dropped_once_the_cache_is_cold(self):
        talk = chat("balanced").user(WEATHER)
        talk.send()
        assert "get_weather" in talk.say("Sunny.").user(INVOICE).send().tools
        talk.now += 7200
        assert "get_weather" not in talk.say("Done.").user(INVOICE).send().tools

    def test_nothing_is_hidden_where_a_few_misses_would_cost_more_than_hiding_saves(self):
        talk = chat("balanced").user(WEATHER + " Background: " + "sun rain wind " * 2_000)
        assert len(hosts(talk.send())) == len(catalogue())

    def test_a_model_with_no_cache_has_no_miss_to_fear(self):
        talk = Chat(settings={"model": {"cache_read": 1, "cache_write": 1}}, tools=catalogue())
        assert len(hosts(talk.user(WEATHER + " sun rain wind" * 2_000).send())) <= 5

    def long_talk(self):
        talk = chat("balanced").user(WEATHER)
        first = talk.send()
        talk.say("Which days?").user("These: " + "zig zag zog " * 10_000).send()
        return talk, first

    def test_a_guess_is_not_worth_a_large_cache(self):
        talk, first = self.long_talk()
        assert talk.say("Sunny.").user(INVOICE).send().body["tools"] == first.body["tools"]

    def test_once_misses_have_lost_more_than_the_hidden_tools_cost_every_tool_is_sent(self):
        talk, _ = self.long_talk()
        sent = talk.call("search_tools", {"query": "refund"}).send()
        assert len(hosts(sent)) == len(catalogue())
        assert talk.call("refund_payment", {}, "Done").send().body["tools"] == sent.body["tools"]

    @pytest.mark.parametrize(("marker", "brought"), [({}, True), ({"ttl": "1h"}, False)])
    def test_a_miss_is_priced_by_the_lifetime_of_the_markers(self, marker, brought):
        settings = {"rules": {"tool_selection": {"defer": False}}}
        talk = Agent("messages", settings, model="claude-sonnet-4-5", tools=anthropic_tools())
        talk.marker = {"type": "ephemeral", **marker}
        talk.user(WEATHER).reads(12, lines=34).answer()
        assert ("refund_payment" in talk.user(INVOICE).send().callable) == brought
        assert talk.record.prices.write == (2 if marker else 1.25)

    @pytest.mark.parametrize("each", [500, 5000])
    def test_30k_of_schemas_fit_a_32k_window(self, each):
        tools = [tool(f"weather_{n}", "Weather. " + "word " * each) for n in range(30_000 // each)]
        talk = chat("balanced", tools, window=32_000, min_tokens=100_000).user(WEATHER)
        talk.send()
        sent = talk.call("weather_0", {}, "sun rain wind " * 2000).send()
        assert count_tokens(json.dumps(sent.body)) < 24_000
        assert sent.results[0].count("sun") == 2000


class TestMessagesApi:
    def offered(self, extra_tools=(), messages=(), window=None, **fields):
        body = {
            "model": "claude-sonnet-4-5",
            "max_tokens": 100,
            "tools": [*anthropic_tools(), *extra_tools],
            "messages": [*messages, {"role": "user", "content": INVOICE}],
            **fields,
        }
        view = Dost({"preset": "dost"}).before_request(body, api="messages", window=window)
        return {each["name"] for each in view["tools"]} - OWN

    def test_provider_tools_and_the_tool_choice_stay(self):
        search = {"type": "web_search_20250305", "name": "web_search"}
        names = self.offered([search], tool_choice={"type": "tool", "name": "get_weather"})
        assert {"web_search", "get_weather"} <= names
        assert len(names) <= 7

    def test_a_hosts_own_tool_search_is_left_alone(self):
        deferred = {"name": "later", "input_schema": {"type": "object"}, "defer_loading": True}
        assert len(self.offered([deferred])) == len(catalogue()) + 1
        crowded = self.offered([deferred], window=16_000)
        assert "later" in crowded
        assert len(crowded) <= 6

    def test_a_tool_that_the_history_refers_to_stays_declared(self):
        reference = [{"type": "tool_reference", "tool_name": "get_weather"}]
        messages = [
            {"role": "user", "content": "Hello"},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "a", "name": "ToolSearch", "input": {}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": reference}]},
        ]
        for _ in range(5):
            messages += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": TRANSLATE}]
        names = self.offered(messages=[*messages, {"role": "assistant", "content": "Done."}])
        assert "get_weather" in names
        assert len(names) <= 6
