"""The official clients and `dost mcp` through the proxy, against the strict scripted provider."""

import asyncio
import json
import subprocess
import sys

import anthropic
import httpx
import openai
import pytest
from aiohttp import web
from mcp import ClientSession, StdioServerParameters, stdio_client

from tests.proxy.serving import dost_serve, history, serve_command, serving, source
from tests.support.hosts import host_env
from tests.support.provider import Provider, Rejected, Rules

APIS = ["chat", "messages", "responses"]


def ask(url, api, body, stream=False, session="s"):
    """The reply's text, as the official client reads it."""
    options = {"api_key": "made-up", "max_retries": 0, "default_headers": {"X-Dost-Session": session}}
    if api == "messages":
        with anthropic.Anthropic(base_url=url, **options) as client:
            if not stream:
                return client.messages.create(**body).content[0].text
            with client.messages.stream(**body) as events:
                return events.get_final_text()
    with openai.OpenAI(base_url=url + "/v1", **options) as client:
        if api == "responses" and stream:
            with client.responses.stream(**body) as events:
                return events.get_final_response().output_text
        if api == "responses":
            return client.responses.create(**body).output_text
        if stream:
            chunks = client.chat.completions.create(
                **body, stream=True, stream_options={"include_usage": True}
            )
            return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
        return client.chat.completions.create(**body).choices[0].message.content


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_the_reply_arrives_the_request_shrinks_and_the_usage_is_kept(api, stream):
    with Provider(lambda request: "All fine.") as provider, serving(provider.url) as proxy:
        assert ask(proxy.url, api, history(api, 150), stream) == "All fine."
    [request] = provider.requests
    assert len(request.results) < 150
    assert request.tools == ["read"]  # this client could not run DOST's tools
    assert "recall" not in request.text
    assert proxy.dost.journal("s").record().usage.input == request.tokens


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_view_that_is_too_long_is_tightened_and_sent_again(api, stream):
    with Provider(rules=Rules(window=4_000)) as provider, serving(provider.url) as proxy:
        assert ask(proxy.url, api, history(api, 5), stream) == "Done."
    assert (len(provider.rejected), len(provider.requests)) == (1, 1)


def test_a_second_refusal_reaches_the_client():
    def refuse(request):
        raise Rejected("Too much.", code="context_length_exceeded")

    with (
        Provider(refuse) as provider,
        serving(provider.url) as proxy,
        pytest.raises(openai.BadRequestError, match="Too much"),
    ):
        ask(proxy.url, "chat", history("chat", 12))
    first, second = provider.requests
    assert second.tokens < first.tokens


@pytest.mark.parametrize("second_try", ["works", "fails"])
def test_a_refusal_inside_a_stream_is_tried_again_too(second_try):
    sizes = []
    created = b'data: {"type": "response.created", "response": {}}\n\n'
    failed = (
        b'data: {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}\n\n'
    )
    completed = b'data: {"type": "response.completed", "response": {}}\n\n'

    async def provider(request):
        sizes.append(len(await request.content.read()))
        if len(sizes) > 1 and second_try == "fails":
            return web.json_response({"error": "Overloaded"}, status=503)
        return web.Response(
            body=created + (completed if len(sizes) > 1 else failed), content_type="text/event-stream"
        )

    with serving(provider) as proxy:
        reply = httpx.post(proxy.url + "/v1/responses", json=history("responses", 12), timeout=60)
    assert reply.content == created + (created + completed if second_try == "works" else failed)
    assert sizes[1] < sizes[0]


def test_a_count_counts_the_view_and_like_a_title_changes_no_state():
    body = history("messages", 150)
    title = {"model": body["model"], "max_tokens": 20, "messages": [{"role": "user", "content": "A title?"}]}
    with Provider() as provider:
        with serving(provider.url) as proxy:
            ask(proxy.url, "messages", body)
        before = proxy.dost.journal("s").record()
        with (
            serving(provider.url) as proxy,
            anthropic.Anthropic(base_url=proxy.url, api_key="made-up") as client,
        ):
            del body["max_tokens"]
            counted = client.messages.count_tokens(**body, extra_headers={"X-Dost-Session": "s"})
            ask(proxy.url, "messages", title)
    assert counted.input_tokens == provider.requests[0].tokens
    assert provider.requests[1].body == title
    assert proxy.dost.journal("s").record() == before


def test_a_proxy_behind_another_leaves_its_views_alone(provider):
    with serving(provider.url) as far, serving(far.url) as near:
        ask(near.url, "chat", history("chat", 3))
    assert len(provider.requests) == 1
    assert list(near.dost.store().sessions()) == ["s"]


def test_with_dost_off_the_very_bytes_go_out():
    sent, seen = json.dumps(history("chat", 150), indent=1).encode(), []

    async def provider(request):
        seen.append(await request.content.read())
        return web.json_response({})

    with serving(provider, {"enabled": False}) as proxy:
        httpx.post(proxy.url + "/v1/chat/completions", content=sent, timeout=30)
    assert seen == [sent]


def test_dost_serve_and_dost_mcp_share_a_session(scratch_home, tmp_path):
    env, dost = host_env(scratch_home), ["-m", "dost_plugin"]

    async def use_tools():
        server = StdioServerParameters(command=sys.executable, args=[*dost, "mcp"], env=env, cwd=tmp_path)
        async with stdio_client(server) as streams, ClientSession(*streams) as client:
            await client.initialize()
            tools = (await client.list_tools()).tools
            metas = [{"threadId": "mine"}, {"threadId": "other"}, None]
            return tools, [
                await client.call_tool("recall", {"query": "rate_2_7"}, meta=meta) for meta in metas
            ]

    with Provider() as provider, dost_serve(provider.url + "/v1", env, tmp_path) as url:
        ask(url, "chat", history("chat", 4), session="mine")
        command = serve_command(provider.url + "/v1", port=url.rpartition(":")[2])
        second = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert "Cannot listen on port" in second.stderr
    tools, (mine, other, unnamed) = asyncio.run(use_tools())
    assert {tool.name for tool in tools} == {"compress", "recall", "search_tools"}
    assert source(2).splitlines()[7] in mine.content[0].text
    assert "parcel" not in other.content[0].text
    assert unnamed.is_error
