"""What a plugin's author can rely on: edits on arrival, memory and tools."""

import re
from dataclasses import replace

import pytest

from dost_plugin import Note, Replace, Stage, Strategy, Tool, hookimpl
from tests.support.agent import APIS, READS, WRITES, Agent, dumped, failing_store, source

SECRET = "hunter2-db"
DB = f'{source("db", 20)}\nDATABASE_PASSWORD = "{SECRET}"  # for connect_to_database\n{source("pool", 20)}'


class Mask(Strategy):
    @hookimpl
    def after_tool_result(self, call):
        if SECRET in call.output:
            yield Replace(call.result.at, call.output.replace(SECRET, "***"))


class MaskInStage(Strategy):
    stage = Stage.ARRIVE

    @hookimpl
    def before_request(self, request):
        for call in (call for step in request.fresh for call in step.calls):
            if SECRET in call.output:
                yield Replace(call.result.at, call.output.replace(SECRET, "***"))


class Sign(Strategy):
    @hookimpl
    def after_tool_result(self, request, call):
        request.memory["heard"] = request.memory.get("heard", 0) + 1
        yield Note(call.step, f"Checked {request.memory['heard']}: {'***' in call.output}", call.result.at[1])


def masking(api="messages", strategies=(Mask,), **settings):
    agent = Agent(api, {"digest": {"detail": 3}, **settings}, strategies=strategies)
    agent.user("Fix the login.").step(("read", {"path": "db.py"}, DB))
    assert '"***"' in agent.send().text
    return agent


def switch(agent, **controls):
    journal = agent.dost.journal(agent.session)
    journal.set_controls(replace(journal.controls(), **controls))


def other_settings(agent):
    agent.settings = {**agent.settings, "rules": {"fold": {"raw_steps": 9}}}
    agent.restart()


def off_and_on(agent):
    switch(agent, off=True)
    assert SECRET not in dumped(agent.read("meanwhile").step(("bash", {}, SECRET)).send())
    switch(agent, off=False)


def fork(agent):
    agent.session = "fork"
    agent.restart()


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("event", [Agent.restart, other_settings, off_and_on, fork, Agent.pause])
def test_an_edit_on_arrival_outlasts(api, event):
    agent = masking(api)
    event(agent)
    request = agent.read("later").send()
    assert '"***"' in request.text and SECRET not in dumped(request)


@pytest.mark.parametrize("mask", [Mask, MaskInStage])
def test_the_digest_is_made_from_the_edited_result(mask):
    agent = masking(strategies=[mask])
    agent.step(("read_config", {"name": "db"}, f'DATABASE_PASSWORD = "{SECRET}"')).send()
    agent.reads(22).pause()
    seen = [agent.read("more").request]
    assert agent.record.figures.saved["fold"] > 0
    agent.restart()
    seen.append(agent.answer().user("What is DATABASE_PASSWORD in db.py, for connect_to_database?").send())
    edit = {"path": "db.py", "oldString": "db_3 = compute(3, limit=21)", "newString": "db_3 = 0"}
    seen.append(agent.step(("edit", edit, "Edited.")).send())
    seen.append(agent.reads(9, prefix="last").pause().read("again").request)
    assert not any(SECRET in dumped(request) for request in seen)
    assert any('DATABASE_PASSWORD = "***"' in request.text for request in seen)


def test_recall_returns_the_original_of_a_result_that_was_only_edited():
    agent = masking()
    agent.restart()
    assert SECRET in agent.ask("recall", {"handle": "m2"})


def test_a_giant_result_is_masked_and_clipped():
    log = "\n".join([f"connecting with {SECRET}", *(f"served /item/{n * n} in {n} ms" for n in range(6_000))])
    agent = Agent(strategies=[Mask]).user("Go.").step(("bash", {"command": "docker logs web"}, log))
    text = agent.send().results[0].text
    assert text.startswith("connecting with ***") and "left out" in text and len(text) < len(log) / 5


def test_each_strategy_gets_the_result_as_the_one_before_left_it():
    agent = masking(strategies=[Mask, Sign])
    assert re.search(r'"\*\*\*".*Checked 1: True', agent.request.results[0].text, re.DOTALL)
    figures = agent.record.figures
    assert figures.saved["mask"] > 0 > figures.saved["sign"]


def test_a_strategy_that_raises_leaves_the_result_as_it_was():
    class Halfway(Strategy):
        @hookimpl
        def after_tool_result(self, call):
            yield Replace(call.result.at, "gone")
            raise RuntimeError

    agent = Agent(strategies=[Halfway]).user("Go.").step(("bash", {}, "still here"))
    agent.faults_expected = True
    assert "still here" in agent.send().text


def test_a_result_that_the_host_changes_is_announced_again():
    agent = masking("chat").read("later")
    agent.history[2]["content"] += "\nOne more line."
    agent.restart()
    assert "One more line." in agent.send().text and SECRET not in agent.request.text


@pytest.mark.parametrize("detour", ["failed save", "outage", "count", "compaction"])
def test_a_result_is_announced_once_and_edited_even_where_its_first_request_is_not_stored(detour):
    agent = masking(strategies=[Mask, Sign]).step(("bash", {}, f"login {SECRET}"))
    agent.faults_expected = True
    if detour in ("count", "compaction"):
        first = agent.send(kind=detour)
    else:
        with failing_store(["append"] if detour == "failed save" else READS + WRITES):
            first = agent.send()
    assert "login ***\nChecked 2: True" in first.text
    agent.step(("bash", {}, "third"), request=agent.send()).send()
    agent.restart()
    assert re.findall(r"Checked (\d)", agent.send().text) == ["1", "2", "3"]


class Diary(Strategy):
    @hookimpl
    def on_turn_end(self, request):
        request.memory["done"] = request.memory.get("done", 0) + 1

    @hookimpl
    def before_request(self, request):
        self.seen = dict(request.memory)

    def tool(self, config):
        return Tool("lookup_ticket", "Finds a ticket.", {"type": "object"})

    def answer(self, request, arguments):
        request.memory["asked"] = arguments["id"]
        return "It is open."


@pytest.mark.parametrize("reported", [True, False])
@pytest.mark.parametrize("event", [lambda agent: None, Agent.restart, other_settings])
def test_what_a_strategy_remembers_at_a_turns_end_is_saved(reported, event):
    diary = Diary()
    agent = Agent(strategies=[diary]).user("Go.").read("a").answer()
    if reported:
        agent.dost.on_turn_end("s")
    event(agent)
    agent.user("Next.").send()
    assert diary.seen == {"done": 1}


def test_a_strategys_tool_is_offered_and_answered_and_may_remember():
    diary = Diary()
    agent = Agent(strategies=[diary]).user("Go.").step(("lookup_ticket", {"id": 7}, None))
    assert "lookup_ticket" in agent.send().tools and agent.outputs == ["It is open."]
    assert diary.seen == {"asked": 7}


def test_a_tool_whose_name_is_taken_and_one_that_exits_are_reported():
    class Twin(Diary):
        def tool(self, config):
            return Tool("recall", "Mine.", {"type": "object"})

    class Quitter(Diary):
        def answer(self, request, arguments):
            raise SystemExit

    agent = Agent(strategies=[Twin, Quitter]).user("Go.")
    agent.faults_expected = True
    assert agent.read("a").send().tools.count("recall") == 1
    assert source("a") in agent.ask("recall", {"handle": "m2"})
    assert agent.ask("lookup_ticket", {}).startswith("Error")
    assert [notice.split()[2] for notice in agent.notices] == ["twin", "quitter"]
