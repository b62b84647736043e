"""What the engine may expect of any store."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from dost_plugin.store.base import FORKS
from dost_plugin.store.opening import open_store
from tests.support.redis_server import RedisServer

AWKWARD = [
    "",
    "\0",
    "a\0b",
    "\ud800",
    "\udc00x",
    "日本語 🎉",
    "'; DROP TABLE entries; --",
    "*",
    "[a]?\\",
    "a:b",
]


@pytest.fixture(params=["sqlite", "redis"])
def url(request, tmp_path):
    if request.param == "sqlite":
        yield None
    else:
        with RedisServer(tmp_path) as server:
            yield server.url


@pytest.fixture
def store(url, tmp_path):
    return open_store(url, tmp_path / "home", pytest.fail, 3600)


@pytest.fixture
def spawn(url, tmp_path):
    """Runs code in another process, where `store` is the same store."""
    opening = f"""from pathlib import Path
from dost_plugin.store.opening import open_store
store = open_store({url!r}, Path({str(tmp_path / "home")!r}), exit, 3600)
"""
    return lambda code: subprocess.Popen([sys.executable, "-c", opening + code], stdout=subprocess.PIPE)


def test_an_empty_store_has_nothing(store):
    store.forget("s")
    assert store.get("s", [("t", "k")]) == store.table("s", "t") == store.find(["k"]) == {}
    assert store.get("s", []) == store.find([]) == store.sessions() == {}


def test_rows_come_back_by_address_and_by_table(store):
    rows = {("t", "a"): {"n": [1, 2.5, True]}, ("t", "b"): None, ("u", "a"): "long " * 9000, ("u", "z"): 0}
    store.put("s", rows, 5)
    store.put("other", {("t", "c"): 1}, 6)
    assert store.get("s", [*rows, ("t", "c")]) == rows
    assert store.table("s", "t") == {"a": {"n": [1, 2.5, True]}, "b": None}


def test_a_row_is_replaced(store):
    store.put("s", {("t", "k"): 1}, 1)
    store.put("s", {("t", "k"): 2}, 2)
    assert store.table("s", "t") == {"k": 2}


def test_any_string_serves_as_session_table_key_and_value(store):
    for text in AWKWARD:
        store.put(text, {(table, text): [table, text * 600] for table in [*AWKWARD, FORKS]}, 1)
    assert set(store.sessions()) == set(AWKWARD)
    assert store.find(AWKWARD) == {text: text for text in AWKWARD}
    for text in AWKWARD:
        for table in AWKWARD:
            assert store.table(text, table) == {text: [table, text * 600]}
            assert store.get(text, [(table, text)]) == {(table, text): [table, text * 600]}


def test_one_call_takes_more_addresses_than_sql_takes_variables(store):
    rows = {("t", str(n)): n for n in range(33_000)}
    store.put("s", rows, 1)
    assert store.get("s", list(rows)) == rows


def test_a_write_with_one_bad_row_writes_none(store):
    with pytest.raises(TypeError):
        store.put("s", {("t", "good"): 1, ("t", "bad"): object()}, 1)
    assert store.table("s", "t") == store.sessions() == {}


def test_writes_mark_a_session_as_used_and_reads_do_not(store):
    store.put("a", {}, 1.5)
    assert [store.reserve("b", 3, 2), store.reserve("b", 0, 3), store.reserve("b", 2, 4.25)] == [3, 3, 5]
    store.table("a", "t")
    assert store.sessions() == {"a": 1.5, "b": 4.25}


def test_only_forks_are_found_and_only_while_a_session_holds_them(store):
    store.put("parent", {(FORKS, "k"): 1, ("t", "private"): 1}, 1)
    store.put("child", {(FORKS, "k"): 1}, 2)
    store.forget("child")
    assert store.find(["k", "private"]) == {"k": "parent"}
    store.forget("parent")
    assert store.find(["k"]) == {}


def test_forgetting_takes_one_session_and_its_counter(store):
    for session in ("gone", "kept"):
        store.put(session, {("t", "k"): session}, 1)
        store.reserve(session, 7, 1)
    store.forget("gone")
    assert store.sessions() == {"kept": 1}
    assert (store.table("gone", "t"), store.table("kept", "t")) == ({}, {"k": "kept"})
    assert (store.reserve("gone", 1, 2), store.reserve("kept", 1, 2)) == (1, 8)


def test_threads_never_get_the_same_number(store):
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: store.reserve("s", 1, 1), range(200))) == list(range(1, 201))


def test_processes_that_start_together_lose_no_write(store, spawn):
    code = "for _ in range(40): store.put('s', {('t', str(store.reserve('s', 1, 1))): 'x' * 999}, 1)"
    for process in [spawn(code) for _ in range(4)]:
        process.communicate()
        assert process.returncode == 0
    assert sorted(map(int, store.table("s", "t"))) == list(range(1, 161))


def test_a_process_killed_while_writing_leaves_whole_writes_only(store, spawn):
    code = """
import itertools, os
padding = os.urandom(200).hex()
for n in itertools.count():
    store.put('s', {('t', str(row)): [n, padding] for row in range(3000)}, 1)
    print(n, flush=True)
"""
    for pause in (0.02, 0.05, 0.08):
        with spawn(code) as process:
            assert process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(pause)
            process.kill()
        rows = store.table("s", "t")
        assert len(rows) == 3000
        assert len({tuple(row) for row in rows.values()}) == 1


def test_rows_of_several_sessions_are_read_at_once(store):
    store.put("a", {("t", "k"): 1}, 1)
    store.put("b", {("t", "k"): 2}, 1)
    wanted = {"a": [("t", "k"), ("t", "none")], "b": [("t", "k")], "c": [("t", "k")], "d": []}
    assert store.get_many(wanted) == {"a": {("t", "k"): 1}, "b": {("t", "k"): 2}, "c": {}, "d": {}}


def test_append_writes_only_if_the_counter_is_as_expected(store):
    store.reserve("s", 3, 1)
    assert store.append("s", {("t", "a"): 1}, 2, counter=3, count=2)
    assert store.append("s", {("t", "no new numbers"): 1}, 2, counter=3, count=0)
    assert store.reserve("s", 0, 2) == 5
    assert not store.append("s", {("t", "numbers taken"): 1}, 3, counter=3, count=1)
    assert set(store.table("s", "t")) == {"a", "no new numbers"}
    store.forget("s")
    assert not store.append("s", {("t", "deleted"): 1}, 4, counter=5, count=0)
    assert store.table("s", "t") == {}
