"""DOST for LiteLLM: `wrap` for Python agents, and `proxy.callback` for the LiteLLM proxy."""

from dost_plugin.hosts.litellm.wrapper import wrap

__all__ = ["wrap"]
