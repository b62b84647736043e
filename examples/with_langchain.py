"""DOST in a LangChain agent. It needs no key: the model is scripted.

In your clone of DOST: pip install ".[langchain]" langchain-openai
python examples/with_langchain.py
"""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from scripted_model import QUESTION, WINDOW, read_log, serve

from dost_plugin import Dost
from dost_plugin.hosts.langchain import DostMiddleware

with serve() as url:
    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="none")
    dost = Dost({"model": {"window": WINDOW}})  # DOST knows a real model's window by itself.
    agent = create_agent(model, [read_log], middleware=[DostMiddleware(dost)])
    state = agent.invoke({"messages": [QUESTION]})
    print(state["messages"][-1].text)
