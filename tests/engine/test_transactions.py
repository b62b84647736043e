"""How often a request uses the store, and what happens when processes race for it."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from dost_plugin import Controls, Strategy, hookimpl
from dost_plugin.store.project import Project
from dost_plugin.store.sqlite import SqliteStore
from dost_plugin.strategies.rules.pins import PROJECT_PINS
from tests.support.agent import APIS, Agent


def project_of(agent, folder="."):
    return Project(agent.dost.journal(agent.session), str(Path(folder).resolve()))


@pytest.mark.parametrize("api", APIS)
def test_a_request_that_only_appends_reads_the_store_once_and_writes_it_once(api, monkeypatch):
    agent = Agent(api).user("Go.").reads(2, thinking="Hm.")
    project_of(agent).put(PROJECT_PINS, ["Use tabs."])
    agent.reads(2, prefix="more", thinking="Hm.")
    transactions = []
    run = SqliteStore._run

    def note_transaction(store, work, begin):
        transactions.append("write" if "IMMEDIATE" in begin else "read")
        return run(store, work, begin)

    monkeypatch.setattr(SqliteStore, "_run", note_transaction)
    agent.answer(thinking="Done.").user("Now the docs.").read("docs", thinking="Hm.").send()
    assert transactions == ["read", "write"] * 3
    assert "Use tabs." in agent.request.text


def test_what_another_process_changes_counts_on_the_next_request():
    agent = Agent().user("Go.").reads(3)
    other = agent.branch()
    other.restart()
    project_of(other).put(PROJECT_PINS, ["For the project."])
    other.dost.journal("s").set_controls(replace(Controls(), pins=("For the session.",)))
    text = agent.send().text
    assert "For the project." in text
    assert "For the session." in text


def test_two_processes_that_number_steps_at_once_give_no_handle_twice():
    calls = []

    class LetsAnotherProcessIn(Strategy):
        @hookimpl
        def after_tool_result(self, call):
            calls.append(call.output)
            if call.output == "the main agent's":
                subagent.user("Look around.").step(("bash", {}, "the subagent's")).send()

        @hookimpl
        def on_turn_end(self):
            calls.append("the turn ended")

    subagent = Agent()
    agent = Agent(strategies=[LetsAnotherProcessIn]).user("Go.").answer().user("Go on.")
    agent.step(("bash", {}, "the main agent's"), request=agent.request).send()
    handles = [re.findall(r"\[(m\d+)\]", one.request.text) for one in (agent, subagent)]
    assert handles == [["m1", "m4", "m5"], ["m2", "m3"]]
    assert "the main agent's" in agent.ask("recall", {"handle": "m5"})
    assert "the subagent's" in agent.ask("recall", {"handle": "m3"})
    assert calls == ["the main agent's", "the turn ended"]


def test_a_home_folder_under_git_does_not_make_the_folders_in_it_one_project(scratch_home):
    for folder in (".git", "taxes", "thesis", "code/.git", "code/src"):
        (scratch_home / folder).mkdir(parents=True)
    agent = Agent().user("Go.").read("a")
    for folder in ("taxes", "code"):
        project_of(agent, scratch_home / folder).put(PROJECT_PINS, [folder])
    pins = [
        project_of(agent, scratch_home / folder).get(PROJECT_PINS)
        for folder in ("taxes", "thesis", "code/src")
    ]
    assert pins == [["taxes"], None, ["code"]]
