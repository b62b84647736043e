"""DOST beside the features that each framework has of its own."""

import asyncio
import json

import pytest

from dost_plugin import Dost
from tests.frameworks.agents import PNG, PNG_BASE64, LangChain, Limit, OpenAIAgents, PydanticAI, source
from tests.frameworks.test_every_adapter import RECALL, RECALLED, SUMMARY, compress, extends, read
from tests.support.provider import Call, Reply, in_order

READ_AND_COMPRESS = (read("alpha"), read("beta"), read("gamma"), compress)


def read_file(path: str) -> str:
    """Read a file."""
    return source(path)


read_file.__name__ = "read"


def test_langchain_checkpoints_keep_the_originals_and_an_interrupted_recall_resumes(provider):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    from dost_plugin.hosts.langchain import DostMiddleware

    def new_agent():
        middleware = [HumanInTheLoopMiddleware({"recall": True}), DostMiddleware(Dost({}))]
        model = LangChain(provider.url, "messages").chat_model()
        return create_agent(model, [read_file], middleware=middleware, checkpointer=checkpointer)

    checkpointer = InMemorySaver()
    config = {"configurable": {"thread_id": 7}}
    provider.script = in_order(*READ_AND_COMPRESS, RECALL, "It is 763.")
    assert new_agent().invoke({"messages": ["Read the files."]}, config)["__interrupt__"]
    agent = new_agent()
    agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    assert RECALLED in provider.requests[-1].last.text
    assert source("alpha") not in provider.requests[-2].text
    saved = [
        message.content for message in agent.get_state(config).values["messages"] if message.name == "read"
    ]
    assert saved == [source("alpha"), source("beta"), source("gamma")]


def test_langchains_cache_markers_and_images_in_results_reach_the_model(provider):
    from langchain.agents import create_agent
    from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

    from dost_plugin.hosts.langchain import DostMiddleware

    def screenshot():
        """Take a screenshot."""
        return [
            {"type": "text", "text": "Taken."},
            {"type": "image", "base64": PNG_BASE64, "mime_type": "image/png"},
        ]

    provider.script = in_order(read("alpha"), read("beta"), Call("screenshot"), "Seen.")
    middleware = [AnthropicPromptCachingMiddleware(), DostMiddleware(Dost({}))]
    model = LangChain(provider.url, "messages").chat_model()
    agent = create_agent(model, [read_file, screenshot], system_prompt="You look.", middleware=middleware)
    agent.invoke({"messages": ["Look."]})
    assert provider.requests[-1].last.media == 1
    assert provider.requests[-1].cache.read > 0
    assert "recall" in provider.requests[-1].tools


@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
@pytest.mark.parametrize("library", ["langchain", "pydantic-ai"])
def test_the_arguments_of_a_call_that_failed_are_purged(provider, library, api):
    arguments = {"path": "missing", "note": "A long note. " * 200}
    provider.script = in_order(Reply("Trying.", [Call("read", arguments)]))
    settings = {"preset": "dcp", "rules": {"purge_errors": {"turns": 1}}}
    if library == "langchain":
        from langchain_core.tools import ToolException

        agent = LangChain(provider.url, api, settings=settings)
        error = ToolException("Denied.")
    else:
        from pydantic_ai import ModelRetry

        agent = PydanticAI(provider.url, api, settings=settings)
        error = ModelRetry("Denied.")

    def fail(name):
        raise error

    agent.files = fail
    for words in ("Read it.", "Never mind.", "Go on."):
        agent.turn(words)
    assert "A long note." in provider.requests[1].text
    assert "A long note." not in json.dumps(provider.requests[-1].body)
    assert "Trying." in provider.requests[-1].text
    assert "Denied." in provider.requests[-1].text
    assert "A long note." in json.dumps(agent.history)


def test_pydantic_ai_keeps_its_system_prompt_output_tool_cache_points_and_images(provider):
    from pydantic_ai import Agent, BinaryContent, CachePoint

    from dost_plugin.hosts.pydantic_ai import DostCapability

    def screenshot():
        """Take a screenshot."""
        return ["Taken.", BinaryContent(PNG, media_type="image/png")]

    provider.script = in_order(*READ_AND_COMPRESS, Call("screenshot"), Call("final_result", {"value": 763}))
    agent = Agent(
        PydanticAI(provider.url, "messages").language_model(),
        system_prompt="You read code.",
        instructions="Be brief.",
        tools=[read_file, screenshot],
        output_type=Limit,
        capabilities=[DostCapability(Dost({}))],
    )

    async def run():
        async with agent.run_stream(["Read the files.", CachePoint()]) as result:
            return await result.get_output()

    assert asyncio.run(run()) == Limit(value=763)
    last = provider.requests[-1]
    assert SUMMARY in last.text
    assert "You read code." in last.system
    assert "Be brief." in last.system
    assert last.last.media == 1
    assert "cache_control" in last.body["messages"][0]["content"][0]


def test_pydantic_ais_own_tool_search_keeps_its_name(provider):
    from pydantic_ai import Agent, Tool

    from dost_plugin.hosts.pydantic_ai import DostCapability

    provider.script = in_order(Call("search_tools", {"queries": ["read"]}), read("alpha"), RECALL, "Done.")
    model = PydanticAI(provider.url, "chat").language_model()
    agent = Agent(model, tools=[Tool(read_file, defer_loading=True)], capabilities=[DostCapability(Dost({}))])
    assert agent.run_sync("Read alpha.").output == "Done."
    assert ["read" in request.tools for request in provider.requests] == [False, True, True, True]
    assert RECALLED in provider.requests[-1].last.text


def test_the_agents_sdks_session_keeps_the_originals_across_a_handoff(provider, tmp_path):
    from agents import Agent, Runner, SQLiteSession, function_tool

    from dost_plugin.hosts.openai_agents import DostModel

    def run(words):
        dost = Dost({})
        model = DostModel(OpenAIAgents(provider.url, "responses").language_model(), dost)
        expert = Agent(name="expert", model=model)
        agent = Agent(name="clerk", model=model, tools=[function_tool(read_file)], handoffs=[expert])
        return Runner.run_sync(agent, words, session=SQLiteSession("ann", tmp_path / "sessions.db"))

    provider.script = in_order(*READ_AND_COMPRESS, "Read.", Call("transfer_to_expert"), RECALL, "It is 763.")
    first = run("Read the files.")
    assert first.context_wrapper.usage.input_tokens == sum(request.tokens for request in provider.requests)
    second = run("Ask the expert.")
    assert (second.last_agent.name, second.final_output) == ("expert", "It is 763.")
    assert extends(provider.requests[5], provider.requests[4])
    assert RECALLED in provider.requests[-1].last.text
    assert not any("prompt_cache_key" in request.body for request in provider.requests)
    saved = asyncio.run(SQLiteSession("ann", tmp_path / "sessions.db").get_items())
    assert source("alpha") in [item.get("output") for item in saved]
    assert "recall" not in json.dumps(saved)


def test_the_agents_sdk_takes_a_models_name(provider, monkeypatch):
    from agents import Agent, Runner, function_tool

    from dost_plugin.hosts.openai_agents import DostModel

    agent = Agent(name="clerk", model=DostModel("gpt-5"), tools=[function_tool(read_file)])
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    provider.script = in_order(read("alpha"), RECALL, "It is 763.")
    assert Runner.run_sync(agent, "Go.").final_output == "It is 763."
    assert RECALLED in provider.requests[-1].last.text


def test_a_wrapped_client_under_a_framework_leaves_the_frameworks_view_alone(provider):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
    from openai import AsyncOpenAI

    from dost_plugin import wrap
    from dost_plugin.hosts.openai_agents import DostModel

    client = wrap(AsyncOpenAI(base_url=f"{provider.url}/v1", api_key="sk-made-up"))
    model = DostModel(OpenAIChatCompletionsModel("gpt-4o", client))
    provider.script = in_order(*READ_AND_COMPRESS, read("delta"), "Read.")
    Runner.run_sync(Agent(name="clerk", model=model, tools=[function_tool(read_file)]), "Read the files.")
    assert SUMMARY in provider.requests[-1].text
    assert provider.requests[-1].last.text.count("[m") == 1


def test_pydantic_ai_runs_that_start_from_the_same_saved_messages_share_nothing(provider):
    provider.script = in_order("Welcome.", read("alpha"), "Read.", RECALL, "Nothing.")
    template, ann, bob = (PydanticAI(provider.url, "chat") for _ in range(3))
    template.turn("Hello.")
    ann.history = template.history
    bob.history = template.history
    ann.turn("Read alpha.")
    bob.turn("What do you know?")
    assert ann.history[-1]["conversation_id"] == bob.history[-1]["conversation_id"]
    assert provider.requests[-1].last.result.call.name == "recall"
    assert RECALLED not in provider.requests[-1].text
