"""One listening proxy whose router serves several projects."""

import json
from dataclasses import replace

import httpx
import pytest
from aiohttp import web
from yarl import URL

from dost_plugin import Dost, Strategy, hookimpl
from dost_plugin.core.errors import DostError
from dost_plugin.core.strategy import Tool
from dost_plugin.hosts import host_named
from dost_plugin.transport.proxy import Upstream, read_body, refusal
from tests.proxy.serving import history, serving

SESSION = {"x-dost-session": "s"}


async def echo(request):
    return web.json_response({"path": request.path_qs, "sent": (await request.read()).decode()})


@pytest.fixture
def routed(tmp_path):
    off, turns = Dost({"enabled": False}, home=tmp_path), []

    def router(plain):
        routes = {
            "small": replace(plain, host=host_named("pi"), window=16_000, on_turn=turns.append),
            "off": replace(plain, dost=off, upstream=Upstream(f"{plain.upstream.url}/other")),
        }

        async def route(request):
            _, name, rest = request.raw_path.split("/", 2)
            if name == "control":
                return web.json_response({"turns": turns})
            if name == "broken":
                raise DostError("Mend the settings.")
            await read_body(request)
            if name in routes:
                return replace(routes[name], path=URL(f"/{rest}", encoded=True))
            return refusal(403, "Unknown.")

        return route

    with serving(echo, router=router) as proxy:
        yield proxy


def test_each_request_gets_its_own_settings_upstream_window_and_host(routed):
    body = history("chat", 20)
    small, off = (
        httpx.post(f"{routed.url}/{name}/v1/chat/completions?a=%2F", json=body, headers=SESSION, timeout=60)
        for name in ("small", "off")
    )
    assert small.json()["path"] == "/v1/chat/completions?a=%2F"
    assert len(small.json()["sent"]) < len(json.dumps(body)) / 2
    assert off.json()["path"] == "/other/v1/chat/completions?a=%2F"
    assert json.loads(off.json()["sent"]) == body
    record = routed.dost.status("s").latest
    assert (record.host, record.figures.window) == ("pi", 16_000)
    assert httpx.get(f"{routed.url}/control/").json() == {"turns": ["s"]}


def test_a_body_that_the_router_has_read_still_passes_through(routed):
    assert httpx.post(f"{routed.url}/small/v1/files", content=b"plain").json()["sent"] == "plain"


@pytest.mark.parametrize(("name", "status", "text"), [("x", 403, "Unknown."), ("broken", 400, "Mend the")])
def test_a_router_refuses_in_words_that_the_host_shows(routed, name, status, text):
    reply = httpx.post(f"{routed.url}/{name}/v1/messages", json={})
    assert reply.status_code == status
    assert reply.json()["error"]["message"].startswith(text)


def test_a_call_to_a_plugins_tool_is_claimed_for_its_session():
    class Tickets(Strategy):
        def answer(self, request, arguments):
            return "Open."

        def tool(self, config):
            return Tool("lookup_ticket", "Finds a ticket.", {"type": "object"})

        @hookimpl
        def before_request(self, request):
            return []

    async def call(request):
        names = {"ours": "mcp__dost__lookup_ticket", "theirs": "mcp__jira__close_ticket"}
        return web.json_response(
            {"content": [{"type": "tool_use", "id": key, "name": name} for key, name in names.items()]}
        )

    with serving(call) as proxy:
        proxy.dost.register(Tickets)
        headers = {"x-claude-code-session-id": "s"}
        httpx.post(f"{proxy.url}/v1/messages", json=history("messages", 1), headers=headers, timeout=60)
        assert [proxy.dost.session_of_call(key) for key in ("ours", "theirs")] == ["s", None]
        assert proxy.dost.status("s").latest.host == "claude"
