"""What a host's hooks tell the background process, because no request says it.

A hook knows the session's folder, its window and the host's environment. The environment can hold a proxy's
password and a cloud's keys, so the process keeps it in memory only. A note on disk has the rest, and the
names of the variables. From those a restarted process knows whether it must wait to be told again.
"""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.daemon import client, state

_LOCATION_VARIABLES = ("HOME", "PATH", "PWD", "USERPROFILE")
_NETWORK_VARIABLES = (
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "all_proxy",
    "https_proxy",
    "http_proxy",
    "no_proxy",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
)
_IN_USE_SECONDS = 3600


def announce(
    host: str, project: str, session: str | None = None, window: int | None = None, *, news: bool = False
) -> dict[str, Any]:
    """Make the background process ready for a session's requests, and return the project's `tools`.

    With no session, this speaks for those sessions of the project that no hook reports. With `news`, the
    answer also has what the verb of that name returns.
    """
    answer = client.ask(
        "announce",
        host=host,
        project=project,
        session=session,
        window=window,
        env={**os.environ, "PWD": project},
        disabled=is_disabled(),
        news=news,
    )
    return dict(answer)


def variable_names(host: ProxyClient) -> tuple[str, ...]:
    """Return the variables that `announce` must see, for a host that passes on only those it is told to."""
    return (*_NETWORK_VARIABLES, *host.variables)


def is_disabled() -> bool:
    if not os.environ.get("DOST_DISABLED"):  # This spares the import.
        return False
    from dost_plugin.settings.source import disabled_by_environment

    return disabled_by_environment()


def follow(host: str, screen: str | None, project: str, session: str, cleared: bool = False) -> str | None:
    """Record that a session is in use. If it began with `/clear`, give it the pins of the one before.

    If the host does not say on which `screen` that happened, the session before is known only when the
    project had just one in use. If pins stay behind for that reason, this returns a message for the user.
    """
    if is_disabled():
        return None
    place = (host, "screen", project, screen or "")
    last_used = state.note(*place)
    cutoff = max(last_used.values(), default=0) - _IN_USE_SECONDS
    others = {name: used for name, used in last_used.items() if name != session and used > cutoff}
    replaces_others = screen or (cleared and len(others) == 1)
    still_in_use = {} if replaces_others else others
    state.keep_note({**still_in_use, session: time.time()}, *place)
    if not (cleared and others):
        return None

    from dost_plugin import Dost

    dost = Dost(project=project)
    if len(others) == 1:
        dost.carry_on(next(iter(others)), session)
    elif any(status and status.controls.pins for status in map(dost.status, others)):
        return "DOST cannot tell which session was cleared, so its pins stayed behind."
    return None


@dataclass(frozen=True)
class Note:
    """What was announced for a session, or for a project."""

    project: str = ""
    window: int | None = None
    disabled: bool = False
    variables: tuple[str, ...] = ()
    """The names of the host's variables that bear on its requests."""
    env: Mapping[str, str] | None = field(default=None, repr=False)
    """Their values. None if the note was read from disk."""


class Notes:
    """The background process's side of `announce`."""

    def __init__(self) -> None:
        self._notes: dict[tuple[str, str, str], Note] = {}
        """By host, `"session"` or `"project"`, and the session's id or the folder. The latest comes last."""

    def keep(
        self,
        host: ProxyClient,
        project: str,
        session: str | None,
        window: int | None,
        env: Mapping[str, str],
        disabled: bool,
    ) -> None:
        relevant = _relevant_variables(host, env)
        locations = {name: env[name] for name in _LOCATION_VARIABLES if name in env}
        note = Note(project, window, disabled, tuple(sorted(relevant)), relevant | locations)
        about = (host.name, "session", session) if session else (host.name, "project", project)
        if self._notes.pop(about, None) != note:
            stored = {"project": project, "window": window, "disabled": disabled, "variables": note.variables}
            state.keep_note(stored, *about)
        self._notes[about] = note

    def find(self, host: ProxyClient, kind: str, name: str) -> Note | None:
        """Return the note about a `"session"` or a `"project"`."""
        if note := self._notes.get((host.name, kind, name)):
            return note
        if row := state.note(host.name, kind, name):
            variables = tuple(row.get("variables", ()))
            return Note(row.get("project", ""), row.get("window"), row.get("disabled", False), variables)
        return None

    def environment(self, host: ProxyClient, note: Note | None, project: str) -> Mapping[str, str] | None:
        """Return the host's environment, or None if it has been lost in a restart.

        A request must not go out without it: it would bypass the user's network proxy.
        """
        if note and note.env is not None:
            return note.env
        own_locations = {name: os.environ[name] for name in _LOCATION_VARIABLES if name in os.environ}
        if note and not note.variables:
            return own_locations

        # After a restart, a host's MCP server announces itself for its project, and not for one session.
        # A request that nothing was announced for, such as one from the agent's shell, may use any.
        candidates = [
            other
            for (name, kind, _), other in reversed(self._notes.items())
            if name == host.name and (kind == "project" or note is None)
        ]
        candidates.sort(key=lambda other: other.project != project)
        for other in candidates:
            if note is None and other.project == project:
                return other.env
            if note and set(note.variables) <= set(other.variables):
                return other.env
        if note:
            return None
        own = _relevant_variables(host, os.environ)
        # This process's cloud keys are those of whichever session started it.
        return own_locations | {name: value for name, value in own.items() if not name.startswith("AWS_")}


def _relevant_variables(host: ProxyClient, env: Mapping[str, str]) -> dict[str, str]:
    names = variable_names(host)
    prefixes = tuple(name for name in names if name.endswith("_"))
    return {
        name: value for name, value in env.items() if value and (name in names or name.startswith(prefixes))
    }
