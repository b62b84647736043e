"""DOST for LiteLLM: `wrap` for Python agents, and `proxy.callback` for the LiteLLM proxy."""

from dost_plugin.hosts.python.wrapping import wrap

__all__ = ["wrap"]
