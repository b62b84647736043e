"""A project's record of the tools that it calls."""

import copy
import json
from itertools import count
from pathlib import Path

import pytest
from click.testing import CliRunner

from dost_plugin.api import Dost
from dost_plugin.cli import main
from dost_plugin.retrieval.usage import HALF_LIFE, UsageRecord
from dost_plugin.store.names import scoped
from dost_plugin.store.project import Project
from dost_plugin.testing import Chat
from tests.support.agent import failing_store
from tests.support.tools import catalogue, tool

TOOLS = [*catalogue(), tool("bash", "Run a command.")]
LIST = "List the shelves"
UMBRELLA = "Should I pack an umbrella?"
_numbers = count()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "shop" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "shop")
    return tmp_path / "shop"


class Talk(Chat):
    """A session in the current folder, on the store that the commands read."""

    def __init__(self, session=None, tools=TOOLS, **settings):
        super().__init__(settings={"preset": "dost", "rules": {"tool_selection": settings}}, tools=tools)
        self.session = session or f"session {next(_numbers)}"
        self._calls = 1000 * next(_numbers)

    def restart(self):
        self.dost = Dost(self._settings, clock=lambda: self.now, notify=self.notices.append)
        return self

    def use(self, *names):
        for name in names:
            self.send()
            self.call(name, {}, "Done.")
        return self.send()


def dost(*arguments):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def record():
    return {row.pop("name"): row for row in json.loads(dost("tools", "--json"))["tools"]}


def calls():
    return {name: row["calls"] for name, row in record().items()}


def offered(words, session=None, **settings):
    return Talk(session, **settings).user(words).send().tools


class TestRanking:
    def test_a_tool_that_the_project_calls_wins_among_equals(self):
        assert "warehouse_list_trolleys" not in offered(LIST)
        Talk().user("Carry on").use("warehouse_list_trolleys")
        assert "warehouse_list_trolleys" in offered(LIST)
        assert "warehouse_list_trolleys" not in offered(LIST, learn=False)

    def test_the_words_of_earlier_requests_tell_the_usual_tools_apart(self):
        for name in ("send_email", "refund_payment", "huoche") * 2:
            Talk().user("Carry on").use(name)
        assert "get_weather" not in offered("Umbrella or not?")
        Talk().user(UMBRELLA).use("get_weather")
        assert "get_weather" in offered("Umbrella or not?")

    def test_no_habit_shuts_out_the_best_three(self):
        request = "Count the pallets"
        best = [row["name"] for row in self.ranking(request)[:3]]
        for name in ("send_email", "refund_payment", "huoche", "get_weather", "translateText") * 2:
            Talk().user(request).use(name)
        names = offered(request)
        assert set(best) < set(names)
        assert len({*names} - {"bash", "recall", "search_tools"}) == 5

    def ranking(self, request):
        Path("tools.json").write_text(json.dumps(TOOLS))
        return json.loads(dost("tools", request, "--from", "tools.json", "--encoder", "off", "--json"))[
            "ranking"
        ]

    def test_the_command_ranks_as_a_request_would(self):
        Talk().user("Carry on").use("warehouse_list_trolleys")
        sent = {row["name"]: row["habit"] for row in self.ranking(LIST) if row["sent"]}
        assert set(sent) == set(offered(LIST)) - {"bash", "recall", "search_tools"}
        assert [name for name, habit in sent.items() if habit] == ["warehouse_list_trolleys"]
        assert "Habit" in dost("tools", LIST, "--from", "tools.json", "--encoder", "off")

    def test_a_tool_brings_those_that_were_called_with_it(self):
        assert "huoche" not in Talk().user("Go on").use("send_email").tools
        for name in (
            "get_weather",
            "refund_payment",
            "calendar_agenda",
        ) * 2:  # these fill the places that go by the record
            Talk().user(LIST).use(name)
        Talk().user("Book it").use("huoche", "send_email")
        talk = Talk(companions=0.08).user(LIST)
        assert "huoche" not in talk.send().tools
        assert "huoche" in talk.use("send_email").tools


class TestFading:
    def test_a_weight_halves_as_other_tools_are_used_and_is_dropped_in_the_end(self):
        usage = UsageRecord()
        usage.add_use("old", ["word"], [])
        first = usage.bonuses(["word"])["old"]
        for _ in range(HALF_LIFE):
            usage.add_use("new", [], [])
        assert usage.tools["old"].weight == pytest.approx(0.5, abs=0.01)
        assert usage.bonuses(["word"])["old"] < first
        for _ in range(3 * HALF_LIFE):
            usage.add_use("new", [], [])
        assert list(usage.tools) == ["new"]

    def test_the_record_stays_small_and_has_room_for_a_newcomer(self):
        usage = UsageRecord()
        for number in range(600):
            name = f"mcp__server__tool_{number % 150}"
            usage.add_use(name, [f"{number} {word}" for word in range(50)], list(usage.tools)[:20])
            assert name in usage.tools
        assert len(usage.model_dump_json()) < 70_000

    def test_a_loop_of_calls_weighs_as_one_turn(self):
        talk = Talk().user(UMBRELLA)
        talk.use(*["get_weather"] * 4)
        assert record()["get_weather"] == {"calls": 4, "weight": 1, "partners": []}
        talk.say("Rain.").user("And Oslo?").use("get_weather")
        assert record()["get_weather"]["weight"] == pytest.approx(2, abs=0.02)


class TestCounting:
    @pytest.fixture
    def talk(self):
        talk = Talk().user(UMBRELLA)
        talk.use("get_weather", "bash", "made_up", "send_email")
        return talk

    def test_only_declared_tools_that_may_be_hidden_count(self, talk):
        assert calls() == {"get_weather": 1, "send_email": 1}
        assert record()["get_weather"]["partners"] == ["send_email"]

    def test_a_call_counts_once(self, talk):
        talk.send()
        talk.restart().send()
        talk.send(kind="count")
        talk.restart().user("Stop, I meant Oslo").send()
        talk._settings = {"preset": "balanced"}
        talk.restart().say("Sorry.").user("Go on").send()
        fork = Talk()
        fork.messages = copy.deepcopy(talk.messages[:6])
        fork.use("huoche")
        assert calls() == {"get_weather": 1, "send_email": 1, "huoche": 1}

    def test_a_call_counts_once_though_its_request_could_not_be_stored(self, talk, monkeypatch):
        talk.call("huoche", {}, "Done.")
        with monkeypatch.context() as patch:
            patch.setattr("dost_plugin.store.session.Session.save", lambda *arguments: 1 / 0)
            talk.dost.before_request(
                {"model": talk._model, "messages": talk.messages, "tools": TOOLS}, session=talk.session
            )
        assert calls()["huoche"] == 1
        talk.notices.clear()
        talk.restart().send()
        assert calls()["huoche"] == 1

    def test_a_call_made_while_the_store_is_down_counts_afterwards(self, talk):
        with failing_store():
            talk.call("huoche", {}, "Done.").send()
        talk.call("bash", {}, "Done.").send()
        assert calls()["huoche"] == 1

    def test_the_store_is_used_only_to_rank_or_to_count(self, talk, monkeypatch):
        uses = []

        def watched(method):
            def run(project, key, *value):
                uses.extend([method.__name__] if key.startswith("tool_selection") else [])
                return method(project, key, *value)

            return run

        monkeypatch.setattr(Project, "get", watched(Project.get))
        monkeypatch.setattr(Project, "put", watched(Project.put))
        talk.use("bash", "made_up")
        Talk(tools=TOOLS[-3:]).user(LIST).use("bash")
        assert uses == []
        for _ in range(30):
            talk.call("get_weather", {}, "Rain.")
        talk.send()
        assert uses == ["get", "put"]
        assert calls()["get_weather"] == 31

    def test_with_learn_off_nothing_is_kept(self):
        Talk(learn=False).user(UMBRELLA).use("get_weather")
        assert record() == {}

    def test_the_record_spells_none_of_the_users_words(self, talk, project):
        kept = json.dumps(Project(talk.dost.journal("any"), str(project)).get("tool_selection.record"))
        assert "get_weather" in kept
        assert "umbrella" not in kept.lower()

    @pytest.mark.parametrize("row", ["text", {"tools": {"a": {"weight": "heavy"}}}, {"later": 1}])
    def test_a_record_that_cannot_be_read_starts_again(self, talk, project, row):
        Project(talk.dost.journal("any"), str(project)).put("tool_selection.record", row)
        Talk().user(LIST).use("huoche")
        assert calls() == {"huoche": 1}


class TestWhoSeesIt:
    def test_a_subfolder_shares_the_record_and_another_project_does_not(self, project, monkeypatch):
        Talk().user(UMBRELLA).use("get_weather")
        for folder, shared in ((project / "src", True), (project.parent / "other", False)):
            folder.mkdir()
            monkeypatch.chdir(folder)
            assert ("get_weather" in offered(UMBRELLA)) == ("get_weather" in record()) == shared

    def test_it_never_crosses_tenants(self):
        Talk(scoped("alice", "one")).user(UMBRELLA).use("get_weather")
        assert "get_weather" in offered(UMBRELLA, scoped("alice", "two"))
        assert "get_weather" not in offered(UMBRELLA, scoped("bob", "two"))
        assert "get_weather" not in offered(UMBRELLA)

    def test_a_replay_neither_reads_nor_writes_it(self):
        talk = Talk(learn=False).user(UMBRELLA)
        talk.use("huoche")
        body = {"model": "gpt-4o", "tools": TOOLS, "messages": talk.say("Done.").messages}
        Path("session.json").write_text(json.dumps(body))
        before = dost("replay", "session.json", "--preset", "dost", "--json")
        assert record() == {}
        Talk().user(UMBRELLA).use("get_weather")
        assert dost("replay", "session.json", "--preset", "dost", "--json") == before
        assert calls() == {"get_weather": 1}

    def test_the_command_shows_it_and_forget_clears_it(self):
        assert "no record" in dost("tools")
        Talk().user(UMBRELLA).use("get_weather", "send_email", "send_email")
        assert [line.split() for line in dost("tools").splitlines()[1:3]] == [
            ["send_email", "1.0", "2", "get_weather"],
            ["get_weather", "1.0", "1", "send_email"],
        ]
        dost("forget", "--project", "--yes")
        assert record() == {}
        assert "get_weather" not in offered(UMBRELLA)

    @pytest.mark.parametrize(("arguments", "lacking"), [(["weather"], "--from"), (["--from", "-"], "QUERY")])
    def test_half_a_ranking_command_says_what_it_lacks(self, arguments, lacking):
        result = CliRunner().invoke(main, ["tools", *arguments])
        assert result.exit_code == 2
        assert f"needs {'a ' * (lacking == 'QUERY')}{lacking}" in result.output
