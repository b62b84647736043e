"""Runs the model's `recall` tool for the user."""

import re
from contextlib import suppress

from dost_plugin.api import Dost
from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import DostError
from dost_plugin.reports.sessions import Sessions, project_of
from dost_plugin.retrieval import files
from dost_plugin.settings.schema import Settings

_HANDLES = re.compile(r"\[?([0-9a-f]{6}/)?m\d+(-m?\d+)?\]?", re.IGNORECASE)


def recall(sessions: Sessions, name: str | None, words: str, *, page: int, project: bool) -> Json:
    """Search a session, or print the steps with some handles. It works even if the model has no such tool."""
    session = sessions.choose(name)
    if project and session.record is None:  # straight after /clear, the other sessions are all there is
        session = sessions.choose(next(project_of(sessions, name).sessions(), None))
    kind = "handle" if _HANDLES.fullmatch(words) else "query"
    encoder = _installed_encoder(sessions.settings) if kind == "query" else None
    judgment = {"recall": {"encoder": encoder, "project": True}}
    settings = {"store": sessions.settings.store, "rules": False, "judgment": judgment}
    dost = Dost(settings, project=session.journal.project())
    dost.warm_up()
    text = dost.call_tool("recall", {kind: words, "page": page, "project": project}, session.name)
    if text.startswith("Error: "):
        raise DostError(text.removeprefix("Error: "))
    return {"session": session.name, kind: words, "page": page, "text": text}


def _installed_encoder(settings: Settings) -> str | None:
    """Return the encoder that the settings name, unless the command would have to wait for its download."""
    encoder: str | None = getattr(settings.judgment.get("recall"), "encoder", None)
    with suppress(DostError):  # `dost doctor` explains a bad encoder, and keywords alone will do here
        if encoder and files.on_disk(encoder):
            return encoder
    return None
