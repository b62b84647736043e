"""DOST in an agent of the OpenAI Agents SDK. It needs no key: the model is scripted.

In your clone of DOST: pip install ".[openai-agents]"
python examples/with_openai_agents.py
"""

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from scripted_model import QUESTION, WINDOW, read_log, serve

from dost_plugin import Dost
from dost_plugin.hosts.openai_agents import DostModel

set_tracing_disabled(True)  # The SDK would send traces to OpenAI.

with serve() as url:
    model = OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI(base_url=url, api_key="none"))
    dost = Dost({"model": {"window": WINDOW}})  # DOST knows a real model's window by itself.
    agent = Agent(name="clerk", model=DostModel(model, dost), tools=[function_tool(read_log)])
    print(Runner.run_sync(agent, QUESTION, max_turns=30).final_output)
