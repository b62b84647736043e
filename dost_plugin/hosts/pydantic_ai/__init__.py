"""DOST for Pydantic AI: `Agent(model, capabilities=[DostCapability()])`."""

from dost_plugin.hosts.python import needs_extra

with needs_extra("pydantic-ai"):
    from dost_plugin.hosts.pydantic_ai.capability import DostCapability

__all__ = ["DostCapability"]
