"""The model's `recall` tool, for the user."""

from contextlib import suppress

from dost_plugin.api import Dost
from dost_plugin.core.errors import DostError
from dost_plugin.reports.sessions import StoredSession
from dost_plugin.retrieval import files
from dost_plugin.settings.schema import Settings


def recall(settings: Settings, session: StoredSession, arguments: dict[str, object]) -> str:
    """Works even where the settings give the model no such tool, and waits for no download."""
    wanted, encoder = getattr(settings.judgment.get("recall"), "encoder", None), None
    with suppress(DostError):  # `dost doctor` explains a bad encoder; keywords alone will do here
        encoder = wanted if wanted and "query" in arguments and files.on_disk(wanted) else None
    judgment = {"recall": {"encoder": encoder, "project": True}}
    dost = Dost(
        {"store": settings.store, "rules": False, "judgment": judgment}, project=session.journal.project()
    )
    dost.warm_up()
    text = dost.call_tool("recall", arguments, session.name)
    if text.startswith("Error: "):
        raise DostError(text.removeprefix("Error: "))
    return text
