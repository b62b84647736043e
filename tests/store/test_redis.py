import socket
import sys
import time

import pytest
import redis

from dost_plugin.core.errors import StoreError
from dost_plugin.store.base import FORKS
from dost_plugin.store.opening import open_store
from dost_plugin.store.redis import RedisStore
from tests.support.redis_server import RedisServer


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


def test_every_key_expires_and_use_renews_the_whole_session(server):
    client = redis.Redis.from_url(server.url)
    RedisStore(server.url, 100).put("s", {("t", "k"): 1, (FORKS, "f"): 1}, 1)
    RedisStore(server.url, 100).reserve("counted", 1, 1)
    assert [0 < client.ttl(key) <= 100 for key in client.scan_iter()] == [True] * 3
    RedisStore(server.url, 5000).put("s", {}, 2)
    assert client.ttl(*client.keys("*:session:s")) > 100


def test_an_expired_session_is_gone_whole(server):
    store = RedisStore(server.url, 100)
    store.put("s", {("t", "k"): 1, (FORKS, "f"): 1}, 1)
    RedisStore(server.url, 0.001).reserve("s", 5, 2)
    time.sleep(0.02)
    assert store.sessions() == store.table("s", "t") == store.find(["f"]) == {}


def test_forgetting_leaves_no_key(server):
    store = RedisStore(server.url, 100)
    store.put("s", {("t", "k"): 1, (FORKS, "f"): 1}, 1)
    store.forget("s")
    assert redis.Redis.from_url(server.url).keys() == []


def test_it_fails_while_the_server_is_down_and_serves_when_it_is_back(server):
    store = RedisStore(server.url, 100)
    store.reserve("s", 1, 1)
    server.stop()
    with pytest.raises(StoreError, match=f"{server.port}.*cannot be reached"):
        store.reserve("s", 1, 2)
    server.start()
    assert store.reserve("s", 4, 3) == 4


def test_a_server_that_hangs_is_waited_for_once():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        store = RedisStore(f"redis://127.0.0.1:{silent.getsockname()[1]}?socket_timeout=0.05", 100)
        for _ in range(5):
            with pytest.raises(StoreError, match="does not answer"):
                store.get("s", [("t", "k")])
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_full_server_writes_nothing_and_its_error_quotes_no_content(server):
    store = RedisStore(server.url, 100)
    store.put("s", {("t", "old"): 1}, 1)
    redis.Redis.from_url(server.url).config_set("maxmemory", 1)
    with pytest.raises(StoreError, match="maxmemory") as failure:
        store.put("s", {("t", "new"): "private words"}, 2)
    assert "private" not in str(failure.value)
    assert store.table("s", "t") == {"old": 1}


def test_no_message_shows_the_password(tmp_path):
    with RedisServer(tmp_path, "--requirepass", "right-word") as server:
        assert RedisStore(server.url.replace("//", "//:right-word@"), 100).reserve("s", 1, 1) == 1
        for password, cause in [("wrong-word", "refuses"), ("wrong/word", "not a valid Redis URL")]:
            with pytest.raises(StoreError, match=cause) as failure:
                RedisStore(server.url.replace("//", f"//:{password}@"), 100).sessions()
            assert "wrong" not in str(failure.value)


def test_without_the_extra_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "dost_plugin.store.redis")
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(StoreError, match=r"pip install .\.\[redis\]."):
        open_store("redis://127.0.0.1", tmp_path, pytest.fail, 100)
