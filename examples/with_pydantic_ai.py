"""DOST in a Pydantic AI agent. It needs no key: the model is scripted.

In your clone of DOST: pip install ".[pydantic-ai]"
python examples/with_pydantic_ai.py
"""

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from scripted_model import QUESTION, WINDOW, read_log, serve

from dost_plugin import Dost
from dost_plugin.hosts.pydantic_ai import DostCapability

with serve() as url:
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key="none"))
    dost = Dost({"model": {"window": WINDOW}})  # DOST knows a real model's window by itself.
    agent = Agent(model, tools=[read_log], capabilities=[DostCapability(dost)])
    print(agent.run_sync(QUESTION).output)
