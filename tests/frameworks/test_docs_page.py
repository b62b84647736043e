"""The code on the page for Python developers runs as it is written."""

import pytest

from dost_plugin import Dost
from tests.frameworks.agents import KEY, READ, LangChain, PydanticAI, source
from tests.frameworks.test_every_adapter import RECALL
from tests.support.docs import blocks
from tests.support.provider import in_order

pytestmark = pytest.mark.slow

SNIPPETS = [code for _, code in blocks("python.md", "python")]


def read(path: str) -> str:
    """Read a file."""
    return source(path)


def snippet(words):
    (code,) = [code for code in SNIPPETS if words in code]
    return code


@pytest.mark.parametrize("words", ["DostMiddleware", "DostCapability", "DostModel", "OpenAI()", "litellm"])
def test_a_snippet_attaches_dost(provider, monkeypatch, words):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    names = {
        "messages": [{"role": "user", "content": "Why?"}],
        "tools": [{"type": "function", "function": READ}],
    }
    if words == "DostMiddleware":
        names = {"model": LangChain(provider.url, "chat").chat_model(), "tools": [read]}
    elif words == "DostCapability":
        names = {"model": PydanticAI(provider.url, "chat").language_model(), "tools": [read]}
    elif words == "DostModel":
        from agents import function_tool

        names = {"model": "gpt-5", "tools": [function_tool(read)]}
    provider.script = in_order(RECALL, "It is in the van.")
    exec(snippet(words), names)
    assert provider.requests[-1].last.result.call.name == "recall"
    (session,) = Dost().store().sessions()
    assert session == "order-4711" or session.startswith("agents-sdk:group:")


def test_the_snippet_for_a_loop_of_ones_own():
    names = {"body": {"model": "gpt-5", "messages": [{"role": "user", "content": "What is ERR_4012?"}]}}
    exec(snippet("dost.prepare"), names)
    assert "ERR_4012" in str(names["view"]["messages"])
    assert "What is ERR_4012?" in names["text"]
