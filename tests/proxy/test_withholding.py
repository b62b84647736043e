"""What a strategy withholds stays back on the proxy's paths that get no view, or add to one."""

import json

import httpx
import pytest
from aiohttp import web

from dost_plugin import Strategy, hookimpl
from dost_plugin.transport import gateway
from dost_plugin.transport.proxy import bodies
from tests.proxy.serving import history, serving

SECRET = "hunter2-db"


class Passwords(Strategy):
    @hookimpl
    def withhold(self, text):
        return [SECRET] if f"password={SECRET}" in text else []


@pytest.fixture
def forwarded():
    async def echo(request):
        return web.Response(body=await request.read())

    def send(body, path="/v1/chat/completions"):
        sent = httpx.post(proxy.url + path, json=body, timeout=60).json()
        assert SECRET not in json.dumps(sent)
        return json.dumps(sent)

    with serving(echo) as proxy:
        proxy.dost.register(Passwords)
        yield send


def with_secret():
    body = history("chat", 1)
    body["messages"][-1]["content"] = f"password={SECRET}"
    return body


def test_aiders_files_are_masked_and_so_are_the_turns_that_quote_them(forwarded):
    said = [
        ("system", "Act as a developer."),
        ("user", f"I have *added these files to the chat*\ndb.py\npassword={SECRET}"),
        ("assistant", "Ok."),
        ("user", f"Is {SECRET} weak?"),
    ]
    sent = forwarded(
        {"model": "gpt-4o", "messages": [{"role": role, "content": text} for role, text in said]}
    )
    assert "password=[withheld]" in sent
    assert "Is [withheld] weak?" in sent


def test_after_an_error_in_the_adapter(forwarded, monkeypatch):
    monkeypatch.setattr(gateway, "recognise", None)
    assert "password=[withheld]" in forwarded(with_secret())


def test_in_a_body_that_is_too_intricate_to_parse(forwarded, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_VALUES", 3)
    assert "password=[withheld]" in forwarded(with_secret())


def test_for_a_model_whose_format_dost_does_not_know(forwarded):
    assert "password=[withheld]" in forwarded({"prompt": f"password={SECRET}"}, "/model/meta.llama/invoke")


def test_a_request_in_an_unknown_format_is_masked_too(forwarded):
    assert "password=[withheld]" in forwarded(with_secret(), "/api/chat")
