"""What a host's `wire` method takes and returns, and helpers for its arguments, files and variables."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dost_plugin.core.errors import DostError
from dost_plugin.transport.commands import PYTHON

if TYPE_CHECKING:
    from yarl import URL

    from dost_plugin.transport.proxy import Upstream

MCP_SERVER = {"command": PYTHON[0], "args": [*PYTHON[1:], "dost_plugin", "mcp"]}
LOOPBACK = "127.0.0.1"
NO_PROXY_NAMES = ("NO_PROXY", "no_proxy")

Listen = Callable[["Upstream"], Awaitable[str]]
"""Starts a proxy in front of a provider, and returns the base URL to use in the provider's place."""


@dataclass
class Wired:
    """How to start a host so that its requests pass through DOST."""

    args: list[str]
    env: dict[str, str] = field(default_factory=dict)
    """The variables to add."""
    host_env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    """The host's variables without DOST, its own files included. They name its proxy and certificates."""
    window: int | None = None
    """The context window, if the arguments or the host's settings name one."""
    is_conversation: bool = True
    """False if the arguments ask for something else, such as a login."""
    refusal: str = ""
    """Why DOST must not attach. The host then starts with the user's own arguments."""
    providers_in_use: list[list[URL]] = field(default_factory=list)
    """The URLs that `dost doctor` connects to, in one list for each provider.

    A list usually has one URL. It has several if the URL depends on how the user logs in, as Codex's does.
    """


def take_option(args: Sequence[str], *names: str) -> tuple[list[str], list[str]]:
    """Return an option's values and the other arguments. It may be `--name x`, `--name=x` or `-nx`."""
    values: list[str] = []
    others: list[str] = []
    prefixes = [f"{name}=" for name in names] + [name for name in names if not name.startswith("--")]
    remaining = iter(args)
    for arg in remaining:
        if arg == "--":
            others += [arg, *remaining]
        elif arg in names:
            if (value := next(remaining, None)) is None:
                raise DostError(f"{arg} needs a value.")
            values.append(value)
        elif prefix := next(filter(arg.startswith, prefixes), None):
            values.append(arg.removeprefix(prefix))
        else:
            others.append(arg)
    return values, others


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Turn a bad file into an error. Without a host's settings, its key could go to the wrong provider."""
    try:
        yield
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise DostError(f"Cannot read {source}, which may name the host's base URL: {error}") from error


def direct_to_loopback(env: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return `NO_PROXY` and `no_proxy`, with loopback added to all that the user exempts.

    Without that, a host sends even its requests for DOST to a network proxy, which gets them in clear text.
    """
    exempt = proxy_exemptions(env)
    if exempt != ["*"] and LOOPBACK not in exempt:
        exempt.append(LOOPBACK)
    return dict.fromkeys(NO_PROXY_NAMES, ",".join(exempt))


def proxy_exemptions(env: Mapping[str, str], names: tuple[str, ...] = NO_PROXY_NAMES) -> list[str]:
    """Return the hosts that these variables list, each once."""
    listed = " ".join(str(env.get(name) or "") for name in names)
    return list(dict.fromkeys(listed.replace(",", " ").split()))


def has_proxy(env: Mapping[str, str], *schemes: str) -> bool:
    """Say whether a variable such as `HTTP_PROXY` names a proxy for one of these schemes."""
    return any(env.get(f"{scheme}_proxy") or env.get(f"{scheme.upper()}_PROXY") for scheme in schemes)
