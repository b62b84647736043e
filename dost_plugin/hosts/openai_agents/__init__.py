"""DOST for the OpenAI Agents SDK: `Agent(name="clerk", model=DostModel(model))`."""

from dost_plugin.hosts.python import needs_extra

with needs_extra("openai-agents"):
    from dost_plugin.hosts.openai_agents.model import DostModel

__all__ = ["DostModel"]
