"""What the modules that wire a host have in common."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from dost_plugin.core.errors import DostError
from dost_plugin.settings.paths import repository
from dost_plugin.transport.commands import PYTHON
from dost_plugin.transport.proxy import Upstream

MCP_SERVER = {"command": PYTHON[0], "args": [*PYTHON[1:], "dost_plugin", "mcp"]}

Listen = Callable[[Upstream], Awaitable[str]]
"""Starts a proxy in front of a provider, and gives the base URL to use in the provider's place."""


@dataclass
class Wired:
    """How to start a host so that its requests pass through DOST."""

    args: list[str]
    env: dict[str, str] = field(default_factory=dict)
    window: int | None = None
    """Where these arguments or the host's settings name one."""
    errand: bool = False
    """The arguments ask for something other than a conversation, such as a login."""


Wire = Callable[[Sequence[str], Listen, Path], Awaitable[Wired]]
"""Takes the user's arguments, a way to listen, and a private folder that lasts as long as the host."""


def take_option(args: Sequence[str], *names: str) -> tuple[list[str], list[str]]:
    """One option's values, given as `--name value`, `--name=value` or `-nvalue`, and the other arguments."""
    values: list[str] = []
    others: list[str] = []
    joined = [prefix for name in names for prefix in ([f"{name}="] if name[1] == "-" else [f"{name}=", name])]
    remaining = iter(args)
    for arg in remaining:
        if arg == "--":
            others += [arg, *remaining]
        elif arg in names:
            if (value := next(remaining, None)) is None:
                raise DostError(f"{arg} needs a value.")
            values.append(value)
        elif prefix := next(filter(arg.startswith, joined), None):
            values.append(arg.removeprefix(prefix))
        else:
            others.append(arg)
    return values, others


def repository_root() -> Path:
    """The root of the git repository around the working folder, or else that folder."""
    return repository(Path.cwd()) or Path.cwd()


@contextmanager
def reading(source: object) -> Iterator[None]:
    """A bad file stops the run: without a host's settings, its key could go to the wrong provider."""
    try:
        yield
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise DostError(f"Cannot read {source}, which may name the host's base URL: {error}") from error
