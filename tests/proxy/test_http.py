"""The proxy as an HTTP hop, in front of handlers that play a provider."""

import asyncio
import gzip
import http.client
import json
import logging
import socket
import threading
import tracemalloc

import httpx
import pytest
from aiohttp import web
from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.transport.proxy import Upstream, bodies
from tests.proxy.serving import history, serving
from tests.support.live import dost

CHAT = "/v1/chat/completions"
SSE = {"Content-Type": "text/event-stream"}


@pytest.fixture
def recorded():
    """A proxy whose upstream keeps each request, in `.seen`."""
    seen = []

    async def record(request):
        seen.append((request, await request.content.read()))
        return web.json_response({})

    with serving(record) as proxy:
        proxy.seen = seen
        yield proxy


def test_each_event_arrives_before_the_next_is_written():
    events = [
        b'data: {"n": 1}\r\n\r\n',
        b": comment\n\n",
        'data: {"text": "é"}\n\n'.encode(),
        b"data: [DONE]",
    ]
    received = threading.Semaphore(0)

    async def stream(request):
        response = web.StreamResponse(headers=SSE)
        await response.prepare(request)
        for event in events[:-1]:
            await response.write(event)
            assert await asyncio.to_thread(received.acquire, timeout=20)
        await response.write(events[-1])
        return response

    with (
        serving(stream) as proxy,
        httpx.stream("POST", proxy.url + CHAT, json=history("chat", 1), timeout=30) as reply,
    ):
        chunks = []
        for chunk in reply.iter_raw():
            chunks.append(chunk)
            received.release()
    assert chunks == events


@pytest.mark.parametrize("status", [307, 400, 429, 529])
def test_errors_and_their_headers_come_back_unchanged(status):
    calls = []

    async def refuse(request):
        calls.append(request)
        headers = [
            ("Retry-After", "7"),
            ("x-should-retry", "true"),
            ("Location", "/elsewhere"),
            ("Set-Cookie", "a=1"),
            ("Set-Cookie", "b=2"),
        ]
        return web.Response(status=status, body=b'{"error": {"message":  "Slow down"}}', headers=headers)

    with serving(refuse) as proxy:
        reply = httpx.post(proxy.url + CHAT, json=history("chat", 2), timeout=30)
    assert (reply.status_code, reply.content) == (status, b'{"error": {"message":  "Slow down"}}')
    assert (reply.headers["retry-after"], reply.headers["x-should-retry"]) == ("7", "true")
    assert reply.headers.get_list("set-cookie") == ["a=1", "b=2"]
    assert len(calls) == 1


@pytest.mark.parametrize("begun", [False, True])
def test_a_client_that_leaves_cancels_the_upstream_call(begun):
    arrived, cancelled = threading.Event(), threading.Event()

    async def think(request):
        if begun:
            await web.StreamResponse(headers=SSE).prepare(request)
        arrived.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with serving(think) as proxy:
        client = http.client.HTTPConnection("127.0.0.1", URL(proxy.url).port)
        client.request("POST", CHAT, json.dumps(history("chat", 1)))
        assert arrived.wait(20)
        client.close()
        assert cancelled.wait(20)


def test_a_stream_that_breaks_upstream_breaks_for_the_client_too():
    async def break_off(request):
        response = web.StreamResponse(headers=SSE)
        await response.prepare(request)
        await response.write(b'data: {"n": 1}\n\n')
        request.transport.close()
        return response

    with serving(break_off) as proxy, pytest.raises(httpx.RemoteProtocolError):
        httpx.post(proxy.url + CHAT, json=history("chat", 1), timeout=30)


def test_an_upstream_that_is_down_is_a_502_without_the_query():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with serving(f"http://127.0.0.1:{deaf.getsockname()[1]}") as proxy:
            reply = httpx.get(proxy.url + "/v1/models?key=made-up")
    assert reply.status_code == 502
    assert "no reply from http://127.0.0.1" in reply.json()["error"]["message"]
    assert "made-up" not in reply.text


def test_other_routes_pass_byte_for_byte(recorded):
    data = gzip.compress(b"not JSON")
    httpx.put(recorded.url + "/v1/files/a%2Fb?x=%20&x=2", content=data, headers={"Content-Encoding": "gzip"})
    [(request, body)] = recorded.seen
    assert (request.method, request.raw_path, body) == ("PUT", "/v1/files/a%2Fb?x=%20&x=2", data)
    assert (request.headers["Content-Encoding"], request.content_length) == ("gzip", len(data))


@pytest.mark.parametrize("compress", [None, gzip, bodies.zstd])
def test_compressed_bodies_are_pruned_and_the_headers_match(recorded, compress):
    data = json.dumps(history("chat", 150)).encode()
    headers = {"Content-Encoding": "gzip" if compress is gzip else "zstd"} if compress else {}
    httpx.post(
        recorded.url + CHAT,
        content=compress.compress(data) if compress else data,
        headers=headers,
        timeout=60,
    )
    [(request, body)] = recorded.seen
    assert len(json.loads(body)["messages"]) < 301
    assert request.content_length == len(body) < len(data)
    assert "Content-Encoding" not in request.headers


def test_any_string_that_json_allows_is_still_pruned(recorded):
    body = history("chat", 150)
    body["messages"][-1]["content"] = "half an emoji \ud83d, 漢字 and \0"
    httpx.post(recorded.url + CHAT, content=json.dumps(body), timeout=60)
    messages = json.loads(recorded.seen[0][1].decode())["messages"]
    assert len(messages) < 301
    assert body["messages"][-1]["content"] in messages[-1]["content"]


@pytest.mark.parametrize(
    ("data", "encoding", "reason"),
    [
        (b"{broken", "identity", "not valid JSON"),
        (b"[]", "identity", "not a JSON object"),
        (b'{"messages":' + b"[" * 500_000 + b"]" * 500_000 + b"}", "identity", "nested too deeply"),
        (b'{"messages":[' + b"{}," * 2_000_001 + b"{}]}", "identity", "commas and brackets"),
        (b"junk", "gzip", "not valid gzip"),
        (b"junk", "zstd", "not valid zstd"),
        (b"junk", "br", "neither gzip nor zstd"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_passes_through_and_the_user_is_told_once(recorded, data, encoding, reason):
    for _ in range(2):
        httpx.post(recorded.url + CHAT, content=data, headers={"Content-Encoding": encoding}, timeout=30)
    assert [(request.headers["Content-Encoding"], body) for request, body in recorded.seen] == [
        (encoding, data)
    ] * 2
    [notice] = recorded.notices
    assert reason in notice


@pytest.mark.parametrize("how", ["declared", "chunked", "gzip", "zstd"])
def test_a_body_past_the_limit_is_refused_without_being_held(recorded, monkeypatch, how):
    monkeypatch.setattr(bodies, "MAX_BYTES", 2**20)
    piece = b" " * 2**20
    content, headers = {
        "declared": (piece * 2, {}),
        "chunked": (iter([piece] * 64), {}),
        "gzip": (gzip.compress(piece) * 500, {"Content-Encoding": "gzip"}),
        "zstd": (bodies.zstd.compress(piece) * 500, {"Content-Encoding": "zstd"}),
    }[how]
    with httpx.Client(timeout=30) as client:
        tracemalloc.start()
        reply = client.post(recorded.url + CHAT, content=content, headers=headers)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert reply.status_code == 413
    assert "limit of 1 MiB" in reply.text
    assert peak < 16 * 2**20
    assert not recorded.seen


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "page.example"},
    ],
)
def test_web_pages_are_refused(recorded, headers):
    assert httpx.post(recorded.url + CHAT, json=history("chat", 1), headers=headers).status_code == 403
    assert httpx.get(recorded.url + "/v1/models", headers=headers).status_code == 403
    assert not recorded.seen


def test_nodes_fetch_is_not_taken_for_a_page(recorded):
    assert httpx.get(recorded.url + "/v1/models", headers={"Sec-Fetch-Mode": "cors"}).status_code == 200


def test_a_websocket_is_told_to_use_http(recorded):
    headers = {"Upgrade": "websocket", "Connection": "Upgrade"}
    assert httpx.get(recorded.url + "/v1/responses", headers=headers).status_code == 426


def test_a_request_cannot_choose_another_server(recorded):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        for target in (f"http://{address}/x", f"//{address}/x", f"/@{address}/x"):
            client = http.client.HTTPConnection("127.0.0.1", URL(recorded.url).port, timeout=10)
            client.request("GET", target)
            assert client.getresponse().read() == b"{}"
            client.close()
    assert len(recorded.seen) == 3


def test_credentials_are_forwarded_and_neither_logged_nor_stored(recorded, scratch_home, caplog):
    caplog.set_level(logging.DEBUG, "aiohttp")
    headers = {"Authorization": "Bearer made-up-secret", "x-api-key": "made-up-secret"}
    httpx.post(recorded.url + CHAT, json=history("chat", 3), headers=headers, timeout=30)
    with socket.create_connection(("127.0.0.1", URL(recorded.url).port)) as client:
        client.sendall(b"GET / HTTP/1.1\r\nAuthorization : made-up-secret\r\n\r\n")
        assert b" 400 " in client.recv(1000)
    [(request, _)] = recorded.seen
    assert {name: request.headers[name] for name in headers} == headers
    stored = b"".join(file.read_bytes() for file in scratch_home.rglob("*") if file.is_file())
    assert stored
    assert b"made-up-secret" not in stored + caplog.text.encode()


def test_a_slow_session_holds_up_no_other(recorded, monkeypatch):
    stuck, released = threading.Event(), threading.Event()
    prepare = recorded.dost.prepare

    def slow_for_one(body, api, session, **options):
        if session == "slow":
            stuck.set()
            released.wait(30)
        return prepare(body, api, session, **options)

    def ask(session):
        return httpx.post(
            recorded.url + CHAT, json=history("chat", 1), headers={"X-Dost-Session": session}, timeout=20
        )

    monkeypatch.setattr(recorded.dost, "prepare", slow_for_one)
    slow = threading.Thread(target=ask, args=["slow"])
    slow.start()
    assert stuck.wait(20)
    assert ask("quick").status_code == 200
    assert len(recorded.seen) == 1
    released.set()
    slow.join()


@pytest.mark.parametrize(
    ("base", "wanted", "url"),
    [
        ("https://a.example", "/v1/messages?beta=true", "https://a.example/v1/messages?beta=true"),
        ("https://a.example/api/v1/", "/v1/responses", "https://a.example/api/v1/responses"),
        ("https://a.example/v1", "/responses", "https://a.example/v1/responses"),
        ("http://[::1]:81/x?version=2", "/responses?a=1", "http://[::1]:81/x/responses?version=2&a=1"),
    ],
)
def test_base_urls_with_and_without_v1(base, wanted, url):
    assert str(Upstream(base).locate(URL(wanted), {})) == url


@pytest.mark.parametrize(
    "base", ["api.example", "ftp://a.example", "http://a.example:port", "https://me:secret@a.example"]
)
def test_a_bad_upstream_is_explained_without_being_quoted(base):
    with pytest.raises(DostError, match="upstream") as caught:
        Upstream(base)
    assert base not in str(caught.value)


def test_a_stream_with_no_content_type_passes_event_by_event_and_its_usage_is_read():
    events = [
        b'event: x\ndata: {"type": "response.created"}\n\n',
        b'data: {"usage": {"input_tokens": 7}}\n\n',
    ]
    received = threading.Semaphore(0)

    async def stream(request):
        await request.read()
        request.transport.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")  # aiohttp would add a type
        for event in events:
            request.transport.write(event)
            assert await asyncio.to_thread(received.acquire, timeout=20)
        request.transport.close()
        return web.Response()

    options = {"json": history("responses", 1), "headers": {"thread-id": "s"}, "timeout": 30}
    with serving(stream) as proxy, httpx.stream("POST", f"{proxy.url}/responses", **options) as reply:
        assert [received.release() or chunk for chunk in reply.iter_raw()] == events
    assert reply.headers["Content-Type"] == SSE["Content-Type"]
    assert proxy.dost.journal("s").record().usage.input == 7


def test_codexs_guardian_sees_its_request_whole(recorded):
    data = json.dumps(history("responses", 150)).encode()
    headers = {"thread-id": "s", "x-openai-subagent": "guardian"}
    httpx.post(recorded.url + "/v1/responses", content=data, headers=headers, timeout=60)
    assert recorded.seen[0][1] == data
    assert recorded.dost.status("s").latest is None


ASKED = [{"role": "user", "content": "Hello"}]


@pytest.mark.parametrize(
    ("path", "body", "is_for_a_model"),
    [
        ("/api/chat", {"messages": ASKED}, True),
        ("/api/generate", {"prompt": "Hello"}, True),
        ("/v1/completions", {"prompt": "Hello"}, True),
        ("/model/amazon.nova/converse-stream", {"messages": ASKED}, True),
        ("/model/meta.llama/invoke", {"prompt": "Hello"}, True),
        ("/v9/invented", {"inputs": ASKED}, True),
        ("/v1/embeddings", {"input": ["Hello"]}, False),
        ("/apply-template", {"messages": ASKED}, False),
        ("/api/show", {"model": "m"}, False),
    ],
)
def test_a_model_request_in_an_unknown_format_is_reported_once(recorded, path, body, is_for_a_model):
    data = json.dumps(body).encode()
    for _ in range(2):
        httpx.post(f"{recorded.url}{path}?key=made-up", content=data, timeout=60)
    assert [sent for _, sent in recorded.seen] == [data, data]
    if is_for_a_model:
        [notice] = recorded.notices
        assert f"requests to {path}, so" in notice
        assert "/v1/chat/completions" in notice
    else:
        assert recorded.notices == []


def test_dost_stats_counts_the_requests_in_an_unknown_format():
    async def answer(request):
        return web.json_response({})

    with serving(answer) as proxy:
        for _ in range(3):
            httpx.post(f"{proxy.url}/api/chat?key=made-up", json={"messages": ASKED}, timeout=60)
    [line] = [line for line in dost("stats").splitlines() if "/api/chat" in line]
    assert "3" in line
    assert "made-up" not in line


def test_two_people_who_open_alike_and_name_no_session_share_nothing(recorded):
    for first in (0, 500):
        for steps in range(3):
            httpx.post(recorded.url + CHAT, json=history("chat", steps, first), timeout=60)
    sessions = [name for name in recorded.dost.store().sessions() if recorded.dost.status(name).latest]
    recalled = [
        recorded.dost.call_tool("recall", {"query": "rate_1_7 rate_501_7"}, name) for name in sessions
    ]
    found = sorted(("def rate_1_7(" in text, "def rate_501_7(" in text) for text in recalled)
    assert found == [(False, True), (True, False)]
