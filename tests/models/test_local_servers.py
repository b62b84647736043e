"""A local server's window is whatever it was started with, so DOST has to ask for it or learn it."""

import httpx
import pytest

from dost_plugin import Dost
from tests.proxy.serving import history, serving
from tests.support.provider import Provider, Rules

WINDOW = 16_384
REFUSAL = f"This model's maximum context length is {WINDOW} tokens."


def send(proxy, session, steps=30, model="my-coder"):
    """Sends a history of about 1,400 tokens a step, and returns the reply."""
    body = history("chat", steps) | {"model": model}
    headers = {"x-dost-session": session}
    return httpx.post(f"{proxy.url}/v1/chat/completions", json=body, headers=headers, timeout=60)


def test_a_refusal_teaches_the_window_to_later_sessions_and_processes():
    with Provider(rules=Rules(window=WINDOW)) as provider:
        for session, steps in [("first", 40), ("second", 50)]:
            with serving(provider.url, {"preset": "cautious"}) as proxy:
                assert send(proxy, session, steps).is_success
                assert any("16,384" in notice for notice in proxy.notices) == (session == "first")
    assert len(provider.rejected) == 1


@pytest.mark.parametrize(
    ("model", "server", "settings", "expected"),
    [
        ("my-coder", "http://127.0.0.1:1/v1/", {}, WINDOW),
        ("my-coder", "http://127.0.0.1:2", {}, 128_000),
        ("my-writer", "http://127.0.0.1:1", {}, 128_000),
        ("my-coder", "http://127.0.0.1:1", {"model": {"window": "64k"}}, 64_000),
    ],
)
def test_it_holds_for_that_server_and_model_until_the_user_sets_one(model, server, settings, expected):
    body = history("chat", 2) | {"model": "my-coder"}
    for overflowed in (False, REFUSAL):
        Dost({}).prepare(body, session="first", server="http://127.0.0.1:1", overflowed=overflowed)
    later = Dost(settings).prepare(body | {"model": model}, session="second", server=server)
    assert later.record.figures.window == expected


def test_llama_cpp_is_asked_before_the_first_request():
    provider = Provider(rules=Rules(window=WINDOW, llama_cpp=True))
    with provider, serving(f"{provider.url}/v1", {"preset": "cautious"}) as proxy:
        assert all(send(proxy, "one", steps).is_success for steps in (30, 31))
    assert (provider.rejected, provider.fetched) == ([], ["/props"])


@pytest.mark.parametrize("llama_cpp", [True, False])
def test_a_server_with_a_known_model_is_asked_only_once_it_has_named_itself(llama_cpp):
    with (
        Provider(rules=Rules(window=WINDOW, llama_cpp=llama_cpp)) as provider,
        serving(provider.url) as proxy,
    ):
        assert send(proxy, "one", 1, model="gpt-4o").is_success
        assert provider.fetched == []
        assert send(proxy, "one", 2, model="gpt-4o").is_success
    assert provider.fetched == (["/props"] if llama_cpp else [])
