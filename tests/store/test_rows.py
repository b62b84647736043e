"""Rows that another version wrote, rows that are broken, and sessions that expire."""

import sqlite3
import threading
from contextlib import closing
from dataclasses import replace

import pytest
from click.testing import CliRunner

from dost_plugin import Dost
from dost_plugin.cli import main
from dost_plugin.store.sqlite import SqliteStore
from tests.support.agent import Agent, extends, source

TABLES = ("session", "numbers", "steps", "records", "heads", "summaries")


def pinned_and_folded(session="s"):
    agent = Agent().user(f"Task {session}.")
    agent.session = session
    journal = agent.reads(12).dost.journal(session)
    journal.set_controls(replace(journal.controls(), pins=("Use tabs.",)))
    agent.pause().read("more").send()
    agent.dost.report_usage({"input_tokens": agent.record.figures.tokens}, session)
    return agent


def coloured(value, name=""):
    """With one more field in every object that stands for a class."""
    if isinstance(value, list):
        return [coloured(item) for item in value]
    if not isinstance(value, dict) or name in ("saved", "waiting", "sizes", "memory", "parameters"):
        return value
    fields = {key: coloured(item, key) for key, item in value.items()}
    return fields if name == "learned" else fields | {"colour": "red"}


def dost(*words):
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 0, result.output or result.exception
    return result.output


def test_fields_that_dost_does_not_know_are_ignored():
    agent = pinned_and_folded()
    journal, before = agent.dost.journal("s"), agent.request
    journal.put({("summaries", "key"): {"last": 99, "text": ""}})
    rows = {(table, key): row for table in TABLES for key, row in journal.store.table("s", table).items()}
    journal.put({address: coloured(row, address[1]) for address, row in rows.items()})
    agent.restart()
    assert extends(agent.send(), before) and "Use tabs." in agent.request.text
    assert source("file0") in agent.ask("recall", {"handle": "m2"})
    for command in (["stats", "--all"], ["context", "--session", "s"], ["forget", "--session", "s"]):
        dost(*command)


@pytest.mark.parametrize("table", ["records", "steps", "heads", "session"])
@pytest.mark.parametrize("rubbish", [{"colour": "red"}, 7])
def test_one_bad_session_breaks_no_command_for_the_others_and_can_be_forgotten(table, rubbish):
    pinned_and_folded("good")
    journal = pinned_and_folded("bad").dost.journal("bad")
    journal.put({(table, key): rubbish for key in journal.store.table("bad", table)})
    assert "good" in dost("stats", "--all") and "good" in dost("context", "--session", "go")
    dost("stats", "--project")
    dost("forget", "--session", "bad")
    assert "bad" not in journal.store.sessions()


def test_a_session_whose_records_are_broken_goes_on_pruned_and_with_its_pins():
    agent = pinned_and_folded()
    journal = agent.dost.journal("s")
    journal.put({("records", key): {} for key in journal.store.table("s", "records")})
    agent.restart()
    assert "Use tabs." in agent.send().text and source("file0") not in agent.request.text


def request(folder, settings, session, now):
    host = Dost(settings, project=folder, clock=lambda: now)
    host.before_request(
        {"model": "gpt-5", "messages": [{"role": "user", "content": session}]}, session=session
    )
    return host


def test_each_session_expires_by_its_own_projects_setting(tmp_path):
    request(tmp_path / "patient", {}, "stays", 0)
    request(tmp_path / "hasty", {"keep_sessions": "2h"}, "goes", 0).close()
    host = request(tmp_path / "hasty", {"keep_sessions": "2h"}, "today", 86_400)
    host.close()
    assert set(host.journal("").store.sessions()) == {"stays", "today"}


def test_no_request_waits_for_sessions_to_expire(tmp_path, monkeypatch):
    request(tmp_path, {}, "old", 0)
    served, forget = threading.Event(), SqliteStore.forget

    def forget_later(store, session, **options):
        assert served.wait(60)
        forget(store, session, **options)

    monkeypatch.setattr(SqliteStore, "forget", forget_later)
    host = request(tmp_path, {}, "new", 40 * 86_400)
    assert "old" in host.journal("").store.sessions()
    served.set()
    host.close()
    assert set(host.journal("").store.sessions()) == {"new"}


def test_a_row_that_cannot_be_decoded_costs_no_other_session():
    good, store = pinned_and_folded("good"), pinned_and_folded("bad").dost.journal("bad").store
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("UPDATE entries SET value = x'ff' WHERE session = (SELECT max(id) FROM sessions)")
    assert "good" in dost("stats", "--all")
    dost("forget", "--session", "bad")
    assert source("file0") in good.ask("recall", {"handle": "m2"})
