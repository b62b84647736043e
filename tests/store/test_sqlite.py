import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from dost_plugin.core.errors import StoreError
from dost_plugin.store import sqlite
from dost_plugin.store.base import FORMAT_VERSION
from dost_plugin.store.sqlite import SqliteStore

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, limits and unlinking")


@pytest.fixture
def told():
    return []


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def store(home, told):
    store = SqliteStore(home, told.append)
    store.put("s", {("t", str(n)): f"row {n} " * 20 for n in range(300)}, 1)
    yield store
    store.close()


def on_disk(home):
    return b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())


def run(code, *arguments):
    imports = (
        "import os, sys, pathlib, pytest\nfrom dost_plugin.store.sqlite import SqliteStore, StoreError\n"
    )
    done = subprocess.run([sys.executable, "-c", imports + code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_reading_a_missing_store_creates_nothing(home):
    store = SqliteStore(home, pytest.fail)
    (
        store.get("s", [("t", "k")]),
        store.table("s", "t"),
        store.find(["k"]),
        store.sessions(),
        store.forget("s"),
    )
    assert not home.exists()


@posix
def test_only_the_owner_can_read_it(store, home):
    assert store.path.with_name(f"{store.path.name}-wal").exists()
    assert [path for path in [home, *home.rglob("*")] if path.stat().st_mode & 0o077] == []


def test_big_rows_are_compressed(store):
    store.put("s", {("t", "big"): "a line of a log\n" * 200_000}, 1)
    store.close()
    assert store.path.stat().st_size < 300_000


def test_forgotten_content_leaves_the_files(store, home):
    other = SqliteStore(home, pytest.fail)
    for n in range(50):
        store.put("secret-session", {("t", str(n % 30)): f"hunter2 {n}"}, 1)
        other.put("s", {("u", str(n)): n}, 1)
    assert b"hunter2" in on_disk(home)
    store.forget("secret-session")
    assert store.purge()
    assert b"hunter2" not in on_disk(home)
    assert b"secret-session" not in on_disk(home)
    assert len(other.table("s", "u")) == 50


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"not a database " * 500,
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192] + b"\xff" * (len(data) - 8192),
    ],
    ids=["overwritten", "truncated", "bad pages"],
)
def test_a_damaged_store_is_set_aside_and_the_user_is_told_once(store, home, told, spoil):
    store.close()
    damaged = spoil(store.path.read_bytes())
    store.path.write_bytes(damaged)
    assert store.table("s", "t") == {}
    store.put("s", {("t", "k"): 1}, 2)
    assert store.table("s", "t") == {"k": 1}
    (kept,) = home.rglob(f"damaged-*/{store.path.name}")
    assert kept.read_bytes() == damaged
    assert len(told) == 1
    assert str(kept.parent) in told[0]


def test_a_second_damaged_store_does_not_replace_the_first(store, home):
    for junk in (b"first " * 99, b"second " * 99):
        store.close()
        store.path.write_bytes(junk)
        store.reserve("s", 1, 1)
    assert {file.read_bytes()[:5] for file in home.rglob("damaged-*/*.sqlite3")} == {b"first", b"secon"}


@posix
def test_an_open_store_follows_when_its_files_are_replaced(store, home):
    shutil.rmtree(home)
    other = SqliteStore(home, pytest.fail)
    other.put("new", {("t", "a"): 1}, 1)
    store.put("new", {("t", "b"): 2}, 1)
    assert store.table("new", "t") == other.table("new", "t") == {"a": 1, "b": 2}


def test_a_newer_store_is_refused_and_left_untouched(store, home, told):
    store.close()
    with closing(sqlite3.connect(store.path)) as db:
        db.executescript(f"PRAGMA journal_mode = DELETE; PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = on_disk(home)
    for call in (store.sessions, lambda: store.put("s", {("t", "k"): 1}, 2), lambda: store.forget("s")):
        with pytest.raises(StoreError, match="newer DOST"):
            call()
    assert (on_disk(home), told) == (before, [])


def test_a_lock_held_too_long_fails_writes_but_not_reads(store, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_WAIT", 0.05)
    store.close()
    with closing(sqlite3.connect(store.path)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked"):
            store.reserve("s", 1, 2)
        assert len(store.table("s", "t")) == 300
    assert store.reserve("s", 1, 2) == 1


def test_a_home_that_is_a_file_is_named(home):
    home.write_text("")
    with pytest.raises(StoreError, match="home"):
        SqliteStore(home, pytest.fail).put("s", {}, 1)


@posix
def test_a_disk_that_fills_in_the_middle_of_a_write_loses_nothing(store, home):
    code = """
import resource
store = SqliteStore(pathlib.Path(sys.argv[1]), exit)
rows = {("new", str(n)): os.urandom(20_000).hex() for n in range(200)}
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
with pytest.raises(StoreError, match="disk"):
    store.put("s", rows, 2)
assert store.table("s", "new") == {}
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
store.put("s", rows, 3)
"""
    run(code, home)
    assert (len(store.table("s", "t")), len(store.table("s", "new"))) == (300, 200)


@posix
def test_a_read_only_store_fails_writes_and_is_not_taken_for_damaged():
    code = """
import filelock, tempfile
if os.geteuid() == 0:
    os.seteuid(65534)  # permissions do not bind root
with tempfile.TemporaryDirectory() as home:
    store = SqliteStore(pathlib.Path(home), exit)
    store.put("s", {("t", "k"): 1}, 1)
    store.close()
    store.path.chmod(0o400)
    store.path.parent.chmod(0o500)
    with pytest.raises(StoreError, match="readonly|unable to open"):
        store.put("s", {("t", "k"): 2}, 2)
    store.path.parent.chmod(0o700)
    store.path.chmod(0o600)
    assert store.reserve("s", 1, 3) == 1
    assert store.table("s", "t") == {"k": 1}
"""
    run(code)
