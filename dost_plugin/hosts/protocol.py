"""`Host`, the one interface between DOST and a program that it attaches to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from dost_plugin.core.errors import DostError
from dost_plugin.transport.clients import ProxyClient

if TYPE_CHECKING:
    from dost_plugin.hosts.launch.wiring import Listen, Wired
    from dost_plugin.hosts.transcripts.saved import Place, SavedFile
    from dost_plugin.reports.replay.transcript import Transcript


@dataclass(frozen=True)
class Finding:
    """One line of `dost doctor`. Only a problem makes the command fail."""

    status: Literal["ok", "note", "warning", "problem"]
    subject: str
    text: str
    fix: str = ""


@dataclass(frozen=True)
class TranscriptReader:
    """Finds and reads the sessions that a host has saved."""

    place: Callable[[], Place]
    """Returns where the host keeps its sessions."""
    recognises: Callable[[SavedFile], bool]
    """Says from a file's content whether this host wrote it."""
    read: Callable[[SavedFile], Iterator[Transcript]]
    """Yields each session in a file."""
    patterns: tuple[str, ...] = ()
    """Glob patterns for the names of its files, if they are neither JSON nor JSON Lines."""
    companions: Callable[[Path], list[Path]] = lambda path: []
    """Returns the other files that `read` reads along with this one."""


class Host(ProxyClient, Protocol):
    """A program that DOST attaches to. A host subclasses this, and overrides only what it supports.

    `ProxyClient` has the members that describe the host's requests. Each command below offers the hosts
    that override its method. Every run of `dost` imports every host, so a method imports what it needs
    in its own body.
    """

    provider_servers: tuple[str, ...] = ()
    """The domain names of the host's own provider, such as `api.anthropic.com`.

    When `dost serve` forwards to one of them, it uses this host's `upstream` and not a plain one. That way an
    organisation's policy or region, which `upstream` takes care of, applies there too.
    """

    def install(self, everywhere: bool) -> Iterable[str]:
        """Attach DOST for `dost install`, and yield lines for the user. `everywhere` is `--global`."""
        raise _unsupported(self, "install")

    def uninstall(self, everywhere: bool) -> Iterable[str]:
        """Undo `install`, and yield lines for the user."""
        raise _unsupported(self, "uninstall")

    async def wire(self, args: Sequence[str], listen: Listen, scratch: Path) -> Wired:
        """Return the arguments and variables with which `dost run` starts the host.

        `args` are the user's. `listen` starts a proxy in front of a provider and returns its base URL.
        `scratch` is a private folder that lasts as long as the host runs.
        """
        raise _unsupported(self, "run")

    def check(self, project: Path) -> Iterable[Finding]:
        """Yield the lines of `dost doctor` about this host."""
        return ()

    def transcripts(self) -> TranscriptReader:
        """Return the reader with which `dost replay` opens the host's saved sessions."""
        raise _unsupported(self, "replay")

    def before_prompt(self) -> None:
        """Check an install that has DOST's base URL, from the host's hook. A `DostError` stops the prompt."""
        return

    def hook_output(self, event: str, session: str) -> dict[str, Any]:
        """Return more fields for the answer to the host's `"start"` or `"prompt"` hook."""
        return {}

    def project_of_hook(self, event: Mapping[str, Any]) -> str:
        """Return the project's folder, given the JSON that the host sends to a command hook."""
        return str(event.get("cwd") or Path.cwd())

    def screen_of_hook(self, event: Mapping[str, Any]) -> str | None:
        """Return an id of the user's terminal that stays the same through `/clear`, if the host has one."""
        return None


def _unsupported(host: Host, command: str) -> DostError:
    return DostError(f"`dost {command}` does not support {host.name}.")
