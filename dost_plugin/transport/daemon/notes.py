"""What a hook can see, and a request does not say: the host's folder, environment and window."""

import os
import time
from typing import Any

from dost_plugin.transport.daemon import client, state

_WANTED = ("CLAUDE_CODE_DISABLE_1M_CONTEXT", "CODEX_HOME", "PATH", "AWS_")
_SECRET = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK")
_IN_USE_FOR = 3600  # seconds


def announce(host: str, project: str, session: str | None = None, window: int | None = None) -> list[Any]:
    """Makes the background process ready for a session's requests, and returns the project's tools.

    With no session, the note is for those of the project that no hook tells of.
    """
    tools = client.ask("open", project=project, secrets=secrets())
    env = {
        name: text
        for name, text in os.environ.items()
        if (name.startswith(_WANTED) and name not in _SECRET) or name.lower().endswith("_proxy")
    }
    note = {"project": project, "env": env, "window": window, "disabled": is_disabled()}
    state.keep_note(note, host, *(("session", session) if session else ("project", project)))
    return list(tools)


def secrets() -> dict[str, dict[str, str]]:
    """By access key, what signs a request to Bedrock. It is kept in memory alone."""
    key = os.environ.get("AWS_ACCESS_KEY_ID")
    return {key: {name: os.environ[name] for name in _SECRET[:2] if name in os.environ}} if key else {}


def is_disabled() -> bool:
    if not os.environ.get("DOST_DISABLED"):  # spares the import
        return False
    from dost_plugin.settings.source import disabled_by_environment

    return disabled_by_environment()


def follow(host: str, screen: str | None, project: str, session: str, cleared: bool = False) -> str | None:
    """Says that a session is in use. After /clear, it gets the pins of the one before.

    Where the host does not say on which `screen`, that must be the project's only session in use. If
    pins stay behind for that reason, it returns what to tell the user.
    """
    if is_disabled():
        return None
    where = (host, "screen", project, screen or "")
    used = state.note(*where)
    before = [name for name in used if name != session and used[name] > max(used.values()) - _IN_USE_FOR]
    replaces = screen or (cleared and len(before) == 1)
    state.keep_note({name: used[name] for name in before if not replaces} | {session: time.time()}, *where)
    if not (cleared and before):
        return None
    from dost_plugin import Dost

    dost = Dost(project=project)
    if len(before) == 1:
        dost.carry_on(before[0], session)
    elif dost.settings() and any(dost.journal(name).controls().pins for name in before):
        return "DOST cannot tell which session was cleared, so its pins stayed behind."
    return None
