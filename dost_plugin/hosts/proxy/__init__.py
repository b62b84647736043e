"""A loopback proxy for the three wire formats, for hosts that have no request hook."""

from dost_plugin.hosts.proxy.server import Proxy
from dost_plugin.hosts.proxy.upstream import Upstream

__all__ = ["Proxy", "Upstream"]
