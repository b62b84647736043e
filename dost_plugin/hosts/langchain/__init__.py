"""DOST for LangChain: `create_agent(model, tools, middleware=[DostMiddleware()])`."""

from dost_plugin.hosts.python import needs_extra

with needs_extra("langchain"):
    from dost_plugin.hosts.langchain.middleware import DostMiddleware

__all__ = ["DostMiddleware"]
