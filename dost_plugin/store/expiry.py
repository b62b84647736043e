"""Deletes the sessions that have been unused for longer than their own project keeps them."""

import threading
import time
from collections.abc import Container
from contextlib import suppress

from dost_plugin.core.errors import StoreError
from dost_plugin.settings.schema import Settings
from dost_plugin.store.base import Store
from dost_plugin.store.journal import INFO
from dost_plugin.store.project import PREFIX
from dost_plugin.store.rows import MALFORMED
from dost_plugin.store.sqlite import SqliteStore

_HOUR = 3_600
"""No session is kept for less than this, and expiry runs no more often."""
_PAUSE = 0.01
"""Seconds between two deletions, in which a request can have the store."""


class Expiry:
    """Runs on a thread, so that no request waits. A session that resumes is stored again from its history."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._last_run: float | None = None
        self._worker: threading.Thread | None = None

    def start(self, store: Store, now: float, keep: float, in_use: Container[str]) -> None:
        """Starts a run if one is due. `keep` is how many seconds this project keeps its sessions."""
        if not isinstance(store, SqliteStore):  # Redis expires its keys by itself.
            return
        if self._last_run is not None and abs(now - self._last_run) <= _HOUR:
            return
        self._last_run = now
        ages = {name: now - used for name, used in store.sessions().items() if not name.startswith(PREFIX)}
        idle = {name: age for name, age in ages.items() if age > _HOUR}
        if idle or store.damaged():
            self._worker = threading.Thread(
                target=self._run, args=(store, now, idle, keep, in_use), daemon=True
            )
            self._worker.start()

    def wait(self) -> None:
        if self._worker:
            self._worker.join()

    def _run(
        self, store: SqliteStore, now: float, idle: dict[str, float], keep: float, in_use: Container[str]
    ) -> None:
        with suppress(StoreError):  # The requests report a broken store, and the next run tries again.
            store.delete_damaged(before=now - keep)
            for name, age in idle.items():
                with suppress(*MALFORMED):
                    if age > self._retention(store, name, keep) and name not in in_use:
                        store.forget(name)
                        time.sleep(_PAUSE)
            # This also finishes an earlier deletion whose copies a reader kept in the log.
            store.empty_log()

    def _retention(self, store: Store, session: str, keep: float) -> float:
        """Returns how long a session is kept. Another project's sessions follow that project's setting."""
        info = store.get(session, [INFO]).get(INFO, {})
        if info.get("project") == self._project:
            return keep
        return float(info.get("keep", max(keep, Settings().keep_sessions)))
