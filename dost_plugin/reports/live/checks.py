"""The checks of `dost doctor`, apart from those of the hosts."""

import os
import secrets
import time
from collections.abc import Iterable, Iterator
from datetime import datetime

from dost_plugin.core.errors import DostError, SettingsError, StoreError
from dost_plugin.engine.plugins import Plugins
from dost_plugin.providers.models import profile
from dost_plugin.reports.live.finding import Finding
from dost_plugin.reports.sessions import Sessions, StoredSession
from dost_plugin.retrieval import files
from dost_plugin.retrieval.encoders import Encoders
from dost_plugin.settings import paths
from dost_plugin.settings.display import redacted
from dost_plugin.settings.schema import Settings
from dost_plugin.settings.source import disabled_by_environment, load_settings
from dost_plugin.store.forgetting import damaged_stores
from dost_plugin.store.sqlite import SqliteStore


def examine(session: str | None, hosts: Iterable[Finding], *, download: bool) -> Iterator[Finding]:
    failures: list[str] = []
    plugins = Plugins(failures.append)
    for text in failures:
        yield Finding("problem", "strategies", text, "Upgrade or uninstall the package that brings it.")
    settings = Settings()
    try:
        layers = load_settings(plugins.sections)
    except SettingsError as error:
        yield Finding("problem", "settings", str(error), "Mend the file; `dost config check` tries it again.")
    else:
        settings = layers.settings("")
        names = ", ".join(document.name for document in layers.documents) or "no file"
        yield Finding("ok", "settings", f"Preset {settings.preset}, with {names}.")
        yield from (Finding("warning", "settings", text) for text in layers.notices())
    yield from _switches(settings)
    for plugin in plugins.enabled(settings):
        if encoder := getattr(plugin.settings(settings), "encoder", None):
            yield _encoder(str(encoder), plugin.name, download)
    yield from hosts
    try:
        sessions = Sessions(lambda text: None)  # what it would say is found here too
        yield from _store(sessions)
        yield from _requests(sessions, session)
    except StoreError as error:
        fix = "Mend that, or name another store with DOST_HOME or the `store` setting."
        yield Finding("problem", "store", str(error), fix)


def _switches(settings: Settings) -> Iterator[Finding]:
    if disabled_by_environment():
        yield Finding(
            "warning", "settings", "DOST_DISABLED switches DOST off.", "Unset it; restart the host."
        )
    if not settings.enabled:
        fix = "Remove that line; `dost config check --changed` shows where it is."
        yield Finding("warning", "settings", "`enabled: false` switches DOST off.", fix)
    if settings.manual:
        yield Finding("note", "settings", "Manual mode: edits wait for `dost sweep` or `dost compress`.")
    if settings.prompts and not settings.prompts.is_dir():
        text = f"The `prompts` folder {settings.prompts} does not exist."
        yield Finding("problem", "settings", text, "Create it, or remove the setting.")


def _encoder(name: str, strategy: str, download: bool) -> Finding:
    fix = f"Name another model or a folder in the `encoder` setting of {strategy}, or set it to off."
    if download:
        encoders = Encoders(paths.home(), lambda text: None)
        if encoders.wait(name):
            return Finding("ok", "models", f"{name}, for {strategy}, loads.")
        return Finding("problem", "models", encoders.problem(name) or name, fix)
    try:
        if files.on_disk(name):
            return Finding("ok", "models", f"{name}, for {strategy}, is on disk.")
    except (DostError, OSError, ValueError) as error:
        return Finding("problem", "models", f"{name} cannot be used: {error}.", fix)
    text = f"{name} is not on disk, so {strategy} searches by keywords alone until it is downloaded."
    return Finding("warning", "models", text, "Run `dost doctor --download`, or wait for its first use.")


def _store(sessions: Sessions) -> Iterator[Finding]:
    store = sessions.store
    count = len(store.sessions())
    if sessions.settings.enabled and not disabled_by_environment():  # when off, DOST creates nothing
        probe = f"doctor-{secrets.token_hex(8)}"
        store.put(probe, {("session", "probe"): True}, time.time())
        store.forget(probe)
    if not isinstance(store, SqliteStore):
        yield Finding("ok", "store", f"{redacted(sessions.settings.store)}; sessions: {count}.")
        return
    yield Finding("ok", "store", f"{store.path}; sessions: {count}.")
    folder = store.path.parent
    if os.name == "posix" and folder.exists() and folder.stat().st_mode & 0o077:
        yield Finding("warning", "store", "Other users can enter its folder.", f"Run chmod 700 on {folder}")
    for damaged in damaged_stores(sessions.store):
        text = f"A damaged store was set aside in {damaged}."
        yield Finding("warning", "store", text, "Delete that folder once you no longer need it.")


def _requests(sessions: Sessions, name: str | None) -> Iterator[Finding]:
    try:
        session = sessions.choose(name)
    except StoreError:
        raise
    except DostError:
        others = sessions.everywhere()
        text = f"None has arrived {f'in a session {name!r}' if name else f'from {sessions.folder}'}."
        if others:
            text += f" The latest came from {others[-1].journal.project()}, at {_time(others[-1])}."
        fix = "Start a hooked-up host here, with the same DOST_HOME as this shell, and send one message."
        yield Finding("warning", "requests", text, fix)
        return
    yield Finding("ok", "requests", f"The latest arrived at {_time(session)}, in session {session.name}.")
    yield from _session(session, sessions.settings)


def _session(session: StoredSession, settings: Settings) -> Iterator[Finding]:
    record = session.latest
    if session.journal.controls().off:
        yield Finding("warning", "requests", "DOST is off for that session.", "Run `dost on`.")
    elif record.own_tools == ():
        yield Finding(
            "note",
            "requests",
            "Its model has none of DOST's tools, so it cannot recall or compress.",
            "Behind `dost serve`, add `dost mcp` to the host's MCP servers, as `dost install` does.",
        )
    if guess := profile(record.model, settings.model).guess:
        yield Finding("warning", "models", guess, "Set `model.window` and `model.cache_read` for it.")
    if model := getattr(settings.judgment.get("rolling_summary"), "model", None):
        yield _summary_model(model, session)


def _summary_model(model: str, session: StoredSession) -> Finding:
    """Judged by the session's own calls, which had the host's keys. A trial here would cost money."""
    attempts = sorted(session.journal.summaries().values(), key=lambda summary: summary.time)
    if not attempts:
        return Finding("note", "models", f"That session has not yet called the summary model {model}.")
    if attempts[-1].text:
        return Finding("ok", "models", f"The summary model {model} answers.")
    fix = "Check its name, its `api_base`, and its provider's key in the host's environment."
    return Finding("problem", "models", f"The latest call to the summary model {model} gave no summary.", fix)


def _time(session: StoredSession) -> str:
    return f"{datetime.fromtimestamp(session.latest.time):%Y-%m-%d %H:%M:%S}"
