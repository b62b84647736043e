"""A loopback proxy for the three wire formats, for hosts that have no request hook."""

from dost_plugin.transport.proxy.routing import Route, Router, read_body, refusal
from dost_plugin.transport.proxy.server import Proxy
from dost_plugin.transport.proxy.upstream import Upstream

__all__ = ["Proxy", "Route", "Router", "Upstream", "read_body", "refusal"]
