"""The summary call, through the real litellm to a scripted provider."""

import subprocess
import sys
import threading

import pytest

from dost_plugin.core.errors import DostError
from dost_plugin.providers.summariser import summarise
from tests.support.hosts import host_env
from tests.support.provider import Provider, Rejected, Reply

USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}


@pytest.fixture(autouse=True)
def made_up_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")


def ask(provider, model="openai/gpt-4o", text="The story.", timeout=30):
    return summarise(model, "Be brief.", text, api_base=f"{provider.url}/v1", max_tokens=200, timeout=timeout)


def test_it_returns_the_text_with_its_tokens_and_cost():
    with Provider(lambda request: Reply("In short.", usage=USAGE)) as provider:
        done = ask(provider, text="Half a pair: \ud83d")
        assert ask(provider, "openai/unlisted").cost is None
    assert (done.text, done.complete, done.input_tokens, done.output_tokens) == ("In short.", True, 1000, 100)
    assert done.cost == pytest.approx(1000 * 2.5e-6 + 100 * 10e-6)
    request = provider.requests[0]
    assert (request.system, request.last.text, request.body["max_tokens"]) == (
        "Be brief.",
        "Half a pair: ?",
        200,
    )


def test_a_reply_cut_at_its_cap_is_not_complete():
    with Provider(lambda request: Reply("In sh", truncated=True)) as provider:
        assert not ask(provider).complete


def test_a_refusal_is_an_error_and_is_not_retried():
    def refuse(request):
        raise Rejected("over capacity", 503)

    with Provider(refuse) as provider, pytest.raises(DostError, match=r"gpt-4o.*over capacity"):
        ask(provider)
    assert len(provider.requests) == 1


def test_a_model_that_hangs_is_given_up():
    released = threading.Event()
    with Provider(lambda request: str(released.wait())) as provider:
        with pytest.raises(DostError, match=r"(?i)time"):
            ask(provider, timeout=0.2)
        released.set()


def test_a_fresh_process_prints_nothing_fetches_nothing_and_ignores_a_projects_dotenv(tmp_path):
    code = """
import os, sys
from dost_plugin.providers.summariser import DostError
from dost_plugin.providers.summariser import summarise

def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        os._exit(3)

sys.addaudithook(only_loopback)
refused = []
for model in ("openai/m", "no-provider"):
    try:
        summarise(model, "Be brief.", "The story.", api_base=sys.argv[1], max_tokens=9, timeout=30)
    except DostError:
        refused.append(model)
assert refused == ["no-provider"]
assert "FROM_DOTENV" not in os.environ
"""
    (tmp_path / ".env").write_text("FROM_DOTENV=1")
    env = host_env(tmp_path, OPENAI_API_KEY="sk-made-up")
    del env["LITELLM_LOCAL_MODEL_COST_MAP"]
    with Provider() as provider:
        command = [sys.executable, "-c", code, f"{provider.url}/v1"]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(provider.requests)) == (0, "", 1), done.stderr
