"""The programs and frameworks that DOST attaches to. They hold no pruning logic of their own.

A host is a folder here whose `__init__.py` assigns an instance of `Host` to `HOST`. There is no list of
hosts to keep up to date. docs/adding-a-host.md builds one step by step.
"""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.protocol import Finding, Host, TranscriptReader

if TYPE_CHECKING:
    from dost_plugin.reports.replay.transcript import Transcript
    from dost_plugin.transport.proxy import Upstream

__all__ = [
    "Finding",
    "Host",
    "Transcript",
    "TranscriptReader",
    "all_hosts",
    "host_named",
    "hosts_with",
    "upstream_at",
]


@cache
def all_hosts() -> tuple[Host, ...]:
    """Return every host, in the order of their folders' names."""
    found = []
    for file in sorted(file for folder in __path__ for file in Path(folder).glob("*/__init__.py")):
        # The adapters for Python frameworks live here too, and importing one would import its framework.
        if b"\nHOST" in file.read_bytes():
            found.append(import_module(f"{__name__}.{file.parent.name}").HOST)
    return tuple(found)


def host_named(name: str) -> Host:
    for host in all_hosts():
        if host.name == name:
            return host
    raise DostError(f"DOST knows no host called {name!r}.")


def hosts_with(method: Callable[..., object]) -> dict[str, Host]:
    """Return, by name, the hosts that override a method of `Host`, as in `hosts_with(Host.install)`."""
    return {host.name: host for host in all_hosts() if getattr(type(host), method.__name__) is not method}


def upstream_at(url: str) -> "Upstream":
    """Return the upstream for a base URL that any host may call, as behind `dost serve`."""
    from dost_plugin.transport.proxy import Upstream

    plain = Upstream(url)
    for host in all_hosts():
        if plain.url.host in host.provider_servers:
            return host.upstream(url, "", os.environ)
    return plain


def __getattr__(name: str) -> object:
    """Import `Transcript` on first use. It brings the wire formats along, which a hook has no time for."""
    if name != "Transcript":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from dost_plugin.reports.replay.transcript import Transcript

    return Transcript
