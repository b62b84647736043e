"""What the sessions of a project share, and that no other project or tenant gets any of it."""

import copy
import re
from pathlib import Path

import pytest

from dost_plugin.store.names import scoped
from dost_plugin.store.project import Project
from tests.support.live import ScriptedAgent, dost


@pytest.fixture
def elsewhere(tmp_path_factory):
    return tmp_path_factory.mktemp("elsewhere")


def pins(view):
    return re.findall(r"has pinned this\] (\w+)", view)


def test_a_project_pin_reaches_its_sessions_present_and_future_and_no_others(elsewhere):
    dost("pin", "--project", "Before any session")
    running, strangers = (
        ScriptedAgent("running"),
        [ScriptedAgent("other", project=elsewhere), ScriptedAgent(scoped("acme", "theirs"))],
    )
    running.send()
    dost("pin", "--project", "Meanwhile")
    assert pins(running.read("a")) == pins(ScriptedAgent("later").send()) == ["Before", "Meanwhile"]
    assert [pins(host.send()) for host in strangers] == [[], []]
    dost("pin", "--project", "--remove", "1")
    assert pins(running.read("b")) == ["Meanwhile"]
    assert dost("pin", "--project", "--json") == {"project": str(Path.cwd()), "pins": ["Meanwhile"]}
    assert "project has 1 of its own" in dost("pin", "--session", "running")


def test_a_tenants_project_pin_stays_the_tenants():
    acme, plain = ScriptedAgent(scoped("acme", "one")), ScriptedAgent("plain")
    acme.send()
    dost("pin", "--project", "Theirs", "--session", acme.session)
    views = [
        host.send()
        for host in (ScriptedAgent(scoped("acme", "two")), ScriptedAgent(scoped("globex", "two")), plain)
    ]
    assert [pins(view) for view in views] == [["Theirs"], [], []]


def test_a_project_pin_breaks_no_cache_and_lists_no_sessions(host, monkeypatch):
    host.send()
    host.read("a")
    monkeypatch.setattr(host.dost.store(), "sessions", lambda: pytest.fail("a scan"))
    dost("pin", "--project", "Metres")
    dost("pin", "Metres", "--session", "first")
    for name in "bcd":
        before = host.view["messages"]
        assert pins(host.read(name, 3)) == ["Metres"] and host.view["messages"][: len(before)] == before


def test_a_sessions_pins_follow_a_fork_and_a_clear_and_then_part_ways(host):
    host.send()
    host.read("a")
    dost("pin", "Metres")
    fork, cleared, unrelated = ScriptedAgent("fork"), ScriptedAgent("cleared"), ScriptedAgent("unrelated")
    fork.messages[:] = copy.deepcopy(host.messages)
    cleared.dost.carry_on("first", "cleared")
    assert [pins(each.read("b")) for each in (fork, cleared, unrelated)] == [["Metres"], ["Metres"], []]
    dost("pin", "--remove", "1", "--session", "fork")
    assert [pins(each.read("c")) for each in (fork, host)] == [[], ["Metres"]]


@pytest.fixture
def past(host, elsewhere):
    """Three earlier sessions that each read a `tariff`. Only Monday's is this project's and tenant's."""
    monday = ScriptedAgent("monday")
    for each, name in [
        (monday, "ours"),
        (ScriptedAgent("x", project=elsewhere), "abroad"),
        (ScriptedAgent(scoped("a", "b")), "rented"),
    ]:
        each.read(f"tariff_{name}", 3)
    host.now += 60
    host.send()
    return monday


def test_the_user_searches_the_projects_sessions_and_opens_a_step_of_one(past):
    assert "Nothing in this session" in dost("recall", "tariff")
    found = dost("recall", "--project", "tariff")
    assert set(re.findall(r"tariff_([a-z]+)", found)) == {"ours"} and "is monday" in found
    handle = re.search(r"--- (\w{6}/m2) result", found)[1]
    assert "def tariff_ours_2(" in dost("recall", handle)
    assert "no handle" in dost("recall", "abcdef/m2", fails=True)


def test_a_session_with_no_request_yet_can_search_the_others(past):
    from dost_plugin.cli.slash import run

    assert "tariff_ours" in run("recall --project tariff", "just-cleared")["output"]


def test_an_unreadable_session_is_skipped(past):
    broken = ScriptedAgent("broken")
    broken.send()
    broken.dost.journal("broken").put({("steps", "1 x"): {}})
    assert "tariff_ours" in dost("recall", "--project", "tariff", "--session", "first")


@pytest.mark.parametrize(("setting", "trusted"), [(False, True), (True, False), (True, True)])
def test_the_model_searches_them_only_if_a_trusted_file_says_so(past, host, setting, trusted):
    handle = re.search(r"\w{6}/m2", dost("recall", "--project", "tariff"))[0]
    Path(".dost.yaml").write_text(f"judgment:\n  recall:\n    project: {setting}\n")
    if trusted:
        dost("trust", typed="y\n")
    host = ScriptedAgent()
    host.send()
    schema = next(tool for tool in host.dost.tools() if tool.name == "recall").parameters["properties"]
    calls = {"query": "tariff", "project": True}, {"handle": handle}
    found = ["tariff_ours" in host.dost.call_tool("recall", call, "first") for call in calls]
    assert [*found, "project" in schema] == [setting and trusted] * 3


def test_forget_clears_a_project_and_leaves_the_others(past, host, elsewhere):
    dost("pin", "--project", "Ours")
    dost("pin", "--project", "Abroad", "--session", "x")
    record = Project(host.dost.journal("first"), str(Path.cwd()))
    record.put("a.record", 1)
    assert "the 2 sessions" in dost("forget", "--project", typed="n\n", fails=True)
    assert record.get("a.record") == 1
    dost("forget", "--project", "--yes")
    assert record.get("a.record") is None and pins(ScriptedAgent("new").send()) == []
    assert pins(ScriptedAgent("y", project=elsewhere).send()) == ["Abroad"]
    assert "all 4 stored sessions, the pins and tool records of 1 project" in dost("forget", "--all", "--yes")
    assert not host.dost.store().sessions()


def test_forget_clears_a_project_that_has_no_session_left():
    dost("pin", "--project", "Ours")
    dost("forget", "--project", "--yes")
    assert dost("pin", "--project", "--json")["pins"] == []
