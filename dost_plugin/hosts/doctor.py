"""`dost doctor`: checks the settings, the models, each host and the store, and whether requests arrive."""

import os
import secrets
import shutil
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from dost_plugin import Dost
from dost_plugin.core.errors import DostError, SettingsError, StoreError
from dost_plugin.hosts import Finding, Host, hosts_with
from dost_plugin.providers.models import profile
from dost_plugin.reports.sessions import Sessions, StoredSession
from dost_plugin.retrieval import files
from dost_plugin.retrieval.encoders import Encoders
from dost_plugin.settings import paths
from dost_plugin.settings.display import redacted
from dost_plugin.settings.schema import Settings
from dost_plugin.settings.source import disabled_by_environment, load_settings
from dost_plugin.store.forgetting import damaged_stores
from dost_plugin.store.sqlite import SqliteStore
from dost_plugin.transport.daemon import state


def examine(session: str | None, *, download: bool) -> Iterator[Finding]:
    """Yield every finding. With `download`, also fetch the embedding models and load them."""
    state.remove_stored_credentials()
    failures: list[str] = []
    plugins = Dost({"enabled": False}, notify=failures.append).plugins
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
    yield from _check_switches(settings)
    for plugin in plugins.enabled(settings):
        if encoder := getattr(plugin.settings(settings), "encoder", None):
            yield _check_encoder(str(encoder), plugin.name, download)
    yield from check_hosts(Path.cwd())
    try:
        sessions = Sessions(lambda text: None)  # its notices would repeat the findings
        yield from _check_store(sessions)
        yield from _check_requests(sessions, session)
    except StoreError as error:
        fix = "Mend that, or name another store with DOST_HOME or the `store` setting."
        yield Finding("problem", "store", str(error), fix)


def check_hosts(project: Path) -> Iterator[Finding]:
    hosts = hosts_with(Host.check)
    for name, host in hosts.items():
        try:
            yield from host.check(project)
        except DostError as error:
            yield Finding("problem", name, str(error), "Mend that file.")
    if absent := [name for name in hosts if not shutil.which(name)]:
        yield Finding("note", "hosts", f"Not on PATH: {', '.join(absent)}.")
    yield Finding("note", "hosts", "Python frameworks attach in your own code. See whether requests arrive.")


def _check_switches(settings: Settings) -> Iterator[Finding]:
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


def _check_encoder(name: str, strategy: str, download: bool) -> Finding:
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


def _check_store(sessions: Sessions) -> Iterator[Finding]:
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


def _check_requests(sessions: Sessions, name: str | None) -> Iterator[Finding]:
    try:
        session = sessions.choose(name)
    except StoreError:
        raise
    except DostError:
        others = sessions.everywhere()
        where = f"in a session {name!r}" if name else f"from {sessions.folder}"
        text = f"None has arrived {where}."
        if others:
            latest = others[-1]
            text += f" The latest came from {latest.project}, at {_latest_request_time(latest)}."
        fix = "Start a host with DOST here, with the same DOST_HOME as this shell, and send one message."
        yield Finding("warning", "requests", text, fix)
        return
    yield Finding(
        "ok", "requests", f"The latest arrived at {_latest_request_time(session)}, in session {session.name}."
    )
    yield from _check_session(session, sessions.settings)


def _check_session(session: StoredSession, settings: Settings) -> Iterator[Finding]:
    record = session.latest
    if session.is_off:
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
        yield _check_summary_model(model, session)


def _check_summary_model(model: str, session: StoredSession) -> Finding:
    """Judge the model by the session's own calls. They had the host's keys, and a new one costs money."""
    attempts = session.summary_attempts()
    if not attempts:
        return Finding("note", "models", f"That session has not yet called the summary model {model}.")
    if attempts[-1].text:
        return Finding("ok", "models", f"The summary model {model} answers.")
    fix = "Check its name, its `api_base`, and its provider's key in the host's environment."
    return Finding("problem", "models", f"The latest call to the summary model {model} gave no summary.", fix)


def _latest_request_time(session: StoredSession) -> str:
    return f"{datetime.fromtimestamp(session.latest.time):%Y-%m-%d %H:%M:%S}"
