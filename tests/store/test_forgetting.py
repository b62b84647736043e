"""What `dost forget` says is gone is gone from every file, and a damaged store is no exception."""

import sqlite3
import time
from contextlib import closing

import pytest
from click.testing import CliRunner

from dost_plugin import Dost
from dost_plugin.cli import main
from dost_plugin.settings import paths
from dost_plugin.store import sqlite

BODY = {"model": "gpt-5", "messages": [{"role": "user", "content": "The code is hunter2."}]}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sqlite, "LOCK_WAIT", 0.1)
    Dost().before_request(BODY, session="one")


def dost(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


def on_disk():
    return b"".join(file.read_bytes() for file in paths.home().rglob("*") if file.is_file())


def damage():
    """Spoils the header of a copy of the store, as a bad disk or a sync tool might, and opens it."""
    path = paths.home() / "store" / "dost.sqlite3"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    content = path.read_bytes()
    for file in path.parent.glob("dost.sqlite3*"):
        file.unlink()
    path.write_bytes(b"x" * 100 + content[100:])
    told = []
    Dost(notify=told.append).before_request({**BODY, "messages": [{"role": "user", "content": "Hi"}]})
    return told


def test_forget_says_when_a_reader_keeps_the_text_in_the_log():
    with closing(sqlite3.connect(paths.home() / "store" / "dost.sqlite3")) as reader:
        reader.executescript("BEGIN; SELECT * FROM entries")
        result = dost("forget", "--session", "one")
        assert result.exit_code == 1
        assert "not gone yet" in result.output and "Deleted" not in result.output
        assert b"hunter2" in on_disk()
        reader.rollback()
        assert dost("forget", "--leftovers").exit_code == 0
        assert b"hunter2" not in on_disk()


@pytest.mark.parametrize("words", [("--session", "one"), ("--project", "--yes"), ("--all", "--yes"), ()])
def test_a_damaged_store_is_forgotten_too(words):
    damage()
    assert b"hunter2" in on_disk()
    assert "1 damaged store" in dost("forget", *words).output
    assert b"hunter2" not in on_disk()


@pytest.mark.parametrize(("days", "stays"), [(29, True), (31, False)])
def test_a_damaged_store_expires(days, stays):
    damage()
    later = Dost(clock=lambda: time.time() + days * 86400)
    later.before_request({**BODY, "messages": [{"role": "user", "content": "Hello"}]}, session="two")
    later.close()
    assert (b"hunter2" in on_disk()) == stays


def test_the_notice_of_damage_names_the_lost_pins():
    dost("pin", 'Say "ahoy".', "--session", "one")
    dost("pin", "--project", "Use metres.")
    (notice,) = damage()
    assert 'Say "ahoy".' in notice and "Use metres." in notice
