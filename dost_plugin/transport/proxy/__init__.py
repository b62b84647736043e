"""A proxy on loopback that prunes requests, for hosts that have no hook to replace a request's body.

`server` accepts a request and asks its owner for a `Route`. `relay` then has the engine make the view,
sends it to the provider, and passes the reply back. The other modules serve those two.
"""

from dost_plugin.transport.proxy.routing import Route, Router, read_body, refusal
from dost_plugin.transport.proxy.server import Proxy
from dost_plugin.transport.proxy.upstream import Upstream

__all__ = ["Proxy", "Route", "Router", "Upstream", "read_body", "refusal"]
