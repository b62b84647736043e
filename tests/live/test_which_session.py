import json
from pathlib import Path

import pytest

from dost_plugin.cli.slash import run
from tests.support.live import ScriptedAgent, dost


@pytest.fixture
def two(host):
    host.send()
    second = ScriptedAgent("second", host="codex")
    second.now += 10
    second.send()
    return host, second


def pins(session):
    return dost("pin", "--session", session, "--json")["pins"]


def test_at_a_terminal_it_asks_when_several_are_in_use(two, monkeypatch):
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda self: True, raising=False)
    asked = dost("pin", "use metres", typed="2\n")
    assert "1. second (codex, just now): Please tidy up the second module." in asked
    assert (pins("first"), pins("second")) == (["use metres"], [])


def test_a_script_gets_the_latest_and_is_told(two):
    assert "Taking the latest" in dost("pin", "use metres")
    assert (pins("first"), pins("second")) == ([], ["use metres"])


def test_a_session_of_yesterday_is_no_reason_to_ask(host):
    old = ScriptedAgent("old")
    old.now -= 86_400
    old.send()
    host.send()
    assert "in use" not in dost("pin", "use metres")


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"])
def test_a_hosts_shell_means_its_own_session(two, monkeypatch, variable):
    monkeypatch.setenv(variable, "first")
    assert "in use" not in dost("pin", "use metres")
    assert (pins("first"), pins("second")) == (["use metres"], [])


def test_inside_a_host_a_session_can_be_steered_before_its_first_request(host):
    host.send()
    assert "1. use metres" in run("pin use metres", "fresh")["output"]
    assert run("status", "fresh")["output"] == "DOST: ready, 1 pin"
    assert "no request of this session yet" in run("context", "fresh")["output"]
    assert "use metres" in ScriptedAgent("fresh").send()
    assert pins("first") == []


def test_an_unreadable_session_stops_no_other_and_can_be_forgotten(two):
    journal = two[1].dost.journal("second")
    journal.put({("records", journal.record().key): {"colour": "red"}})
    assert "session 'second' cannot be read" in dost("pin", "use metres")
    assert pins("first") == ["use metres"]
    dost("forget", "--session", "second")
    assert list(journal.store.sessions()) == ["first"]


def test_status(host, tmp_path, monkeypatch):
    assert dost("status") == "DOST: no session here\n"
    host.compressed()
    status = dost("status", "--json")
    assert f"({1 - status['tokens'] / status['raw_tokens']:.0%} less)" in status["line"]
    told = json.dumps({"session_id": "first", "cwd": str(Path.cwd())})
    monkeypatch.chdir(tmp_path)
    assert dost("status", "--stdin", typed=told) == status["line"] + "\n"
    assert "session_id" in dost("status", "--stdin", typed="[]", fails=True)
    dost("off")
    assert dost("status") == "DOST: off for this session\n"


def test_a_projects_pin_is_prose_too(host):
    assert """don't say "x" -v""" in run("""pin --project don't say "x" -v""", "fresh")["output"]


def test_folders_in_a_home_that_is_kept_in_git_are_not_one_project(scratch_home, monkeypatch):
    for folder in (".git", "one", "two"):
        (scratch_home / folder).mkdir()
    ScriptedAgent("elsewhere", project=scratch_home / "one").send()
    monkeypatch.chdir(scratch_home / "two")
    assert "has seen no request from" in dost("context", fails=True)
