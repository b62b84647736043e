"""Whatever fails, a valid request goes out, the user is told once, and no false promise is made."""

import os
import re
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from dost_plugin.store.sqlite import SqliteStore
from tests.support.agent import APIS, READS, WRITES, Agent, dumped, extends, failing_store, size, source
from tests.support.provider.signatures import thoughts

ROOT = Path(__file__).parents[2]


def store_file():
    return Path(os.environ["DOST_HOME"]) / "store" / "dost.sqlite3"


def folded(api="messages"):
    agent = Agent(api, window=12_000).user("Fix the build.").reads(12, thinking="Hm.")
    assert source("file0") not in agent.request.text
    agent.faults_expected = True
    return agent


def assert_every_handle_can_be_recalled(agent):
    for handle in set(re.findall(r"\bm\d+\b", agent.request.text)):
        assert f"--- {handle} " in agent.ask("recall", {"handle": handle})


@pytest.mark.parametrize("api", APIS)
def test_a_store_that_cannot_be_made_leaves_requests_alone_until_they_would_overflow(api):
    Path(os.environ["DOST_HOME"]).write_text("a file, where a folder should be")
    agent = Agent(api, window=12_000).user("Go.")
    agent.faults_expected = True
    assert agent.read("a", thinking="Hm.").read("a", thinking="Hm.").send().body == agent.body()
    request = agent.reads(16, thinking="Hm.").send()
    assert size(request) <= 9_000
    assert "recall" not in dumped(request)
    assert len(agent.notices) == 1


@pytest.mark.parametrize("methods", [WRITES, READS + WRITES, ("append",)])
def test_an_outage_sends_the_last_good_view_and_recovery_stores_what_was_missed(methods):
    agent = folded()
    before = agent.request
    with failing_store(methods):
        assert extends(agent.read("missed", 5, thinking="Hm.").request, before)
        assert size(agent.reads(12, prefix="during", thinking="Hm.").request) <= 9_000
        assert_every_handle_can_be_recalled(agent)
    agent.reads(2, prefix="after", thinking="Hm.").restart()
    assert source("missed", 5) in agent.ask("recall", {"query": "missed_3"})
    assert_every_handle_can_be_recalled(agent)
    assert len(agent.notices) == 1


def test_a_new_process_with_no_store_still_fits_a_bound_history_twice_the_window():
    agent = folded().reads(16, prefix="more", thinking="Hm.")
    agent.restart()
    with failing_store():
        assert size(agent.reads(3, prefix="offline", thinking="Hm.").request) <= 9_000
        assert "recall" not in dumped(agent.request)


def test_a_corrupt_store_is_set_aside_and_the_history_is_stored_again():
    agent = folded()
    agent.dost.store().close()
    store_file().write_bytes(b"not a database" * 100)
    assert size(agent.reads(2, prefix="more", thinking="Hm.").request) <= 9_000
    assert source("file0") in agent.ask("recall", {"handle": "m2"})
    assert [file.stat().st_size for file in store_file().parent.glob("damaged-*/dost.sqlite3")] == [1_400]
    assert ["damaged" in notice for notice in agent.notices] == [True]


def test_a_newer_store_is_left_as_it_is():
    agent = folded()
    agent.dost.store().close()
    with closing(sqlite3.connect(store_file())) as db:
        db.execute("PRAGMA user_version = 99")
    written = store_file().read_bytes()
    agent.restart()
    assert size(agent.reads(2, prefix="more", thinking="Hm.").request) <= 9_000
    assert "recall" not in dumped(agent.request)
    assert store_file().read_bytes() == written
    assert ["upgrade DOST" in notice for notice in agent.notices] == [True]


def test_a_session_forgotten_while_it_runs_holds_only_what_its_history_still_does():
    agent = folded()
    agent.branch().user("A subagent's secret.").send()
    agent.dost.store().forget("s")
    assert agent.ask("recall", {"query": "secret"}).startswith("Error")
    agent.read("more", thinking="Hm.")
    assert source("file0") in agent.ask("recall", {"handle": "m2"})
    assert "secret" not in agent.ask("recall", {"query": "secret"})
    assert not agent.notices


def test_a_store_that_is_emptied_in_the_middle_of_a_request_is_filled_again(monkeypatch):
    agent = folded()
    append = SqliteStore.append

    def forget_first(store, session, *arguments):
        monkeypatch.setattr(SqliteStore, "append", append)
        store.forget(session)
        return append(store, session, *arguments)

    monkeypatch.setattr(SqliteStore, "append", forget_first)
    agent.send()
    assert source("file0") in agent.ask("recall", {"handle": "m2"})
    assert_every_handle_can_be_recalled(agent)


@pytest.mark.parametrize("jump", [-(10**9), 10**9])
def test_a_clock_that_jumps_loses_nothing(jump):
    agent = folded()
    agent.now += jump
    agent.reads(3, prefix="more", thinking="Hm.").restart()
    assert source("file0") in agent.ask("recall", {"handle": "m2"})
    assert not agent.notices


def test_an_unused_session_expires_and_is_stored_again_if_it_resumes():
    old = folded()
    new = Agent().user("Another task.")
    new.session, new.now = "new", old.now + 31 * 86_400
    new.send()
    new.dost.close()
    assert list(new.dost.store().sessions()) == ["new"]
    old.now = new.now
    old.read("more", thinking="Hm.")
    assert source("file0") in old.ask("recall", {"handle": "m2"})


def test_when_the_whole_engine_fails_the_original_goes_out_without_thinking_signed_against_a_view(
    monkeypatch,
):
    agent = folded()
    agent.fields["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    monkeypatch.setattr("dost_plugin.providers.formats.rendering.Renderer.render", lambda *arguments: 1 / 0)
    request = agent.read("more", thinking="Hm.").send()
    assert source("file0") in request.text
    assert not list(thoughts(request.body))
    assert ["ZeroDivisionError" in notice for notice in agent.notices] == [True]


def test_threads_serve_sessions_side_by_side():
    first = Agent("chat", window=8_000)

    def run(name):
        agent = first.branch().user(f"Task {name}.")
        agent.session = name
        return agent.reads(9, prefix=name).ask("recall", {"handle": "m2"})

    with ThreadPoolExecutor(4) as pool:
        assert all(
            source(f"{name}0") in text for name, text in zip("abcd", pool.map(run, "abcd"), strict=True)
        )


def test_the_view_still_fits_in_an_outage_when_the_digest_would_hold_a_stored_summary():
    agent = Agent(settings={"judgment": {"rolling_summary": {"model": "openai/unused"}}}, window=12_000)
    agent.user("Go.").reads(2).faults_expected = True
    with failing_store():
        assert size(agent.reads(14, prefix="during").request) <= 9_000
    assert len(agent.notices) == 1


def test_an_idle_session_leaves_memory_and_goes_on_from_the_store():
    agent = folded()
    other, before = agent.branch().user("Another task."), agent.send()
    other.session, other.now = "other", agent.now
    agent.now += 3_600
    other.send()
    assert [session.name for session in agent.dost._sessions.in_memory()] == ["other"]
    assert agent.send().body == before.body


@pytest.mark.parametrize("session", ["s", None])
@pytest.mark.parametrize("store_exists", [False, True])
def test_a_full_disk_stops_no_request_even_if_the_notice_cannot_be_written(session, store_exists, tmp_path):
    code = f"""
import resource, signal
from dost_plugin import Dost
from tests.support.agent import Agent, size

def write_notice(text):
    agent.notices.append(text)
    with open({str(tmp_path / "log")!r}, "a") as log:
        log.write(text)

agent = Agent(window=12_000).user("Go.")
agent.session = {session!r}
agent.faults_expected = True
agent.dost = Dost({{}}, clock=lambda: agent.now, notify=write_notice)
if {store_exists}:
    agent.reads(2)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))  # No file can grow from here on.
assert size(agent.reads(14, prefix="full").request) <= 9_000
agent.dost.after_tool_result("call_1", True, agent.session)
agent.dost.report_usage({{"prompt_tokens": 100}}, agent.session)
agent.dost.on_turn_end(agent.session)
assert agent.ask("recall", {{"handle": "m2"}})
assert "cannot be used" in agent.notices[0]
"""
    done = subprocess.run([sys.executable, "-B", "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
