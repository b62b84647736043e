"""Deletes the sessions that have been unused for as long as their own project keeps them."""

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

_DAY, _SHORTEST = 86_400, 3_600
_BREATH = 0.01  # seconds in which a request can have the store


class Expiry:
    """Runs once a day, behind the requests. A session that resumes is stored again from its history."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._last: float | None = None
        self._worker: threading.Thread | None = None

    def start(self, store: Store, now: float, keep: float, in_use: Container[str]) -> None:
        if self._last is None or abs(now - self._last) > _DAY:
            self._last = now
            ages = {
                name: now - used for name, used in store.sessions().items() if not name.startswith(PREFIX)
            }
            if idle := {name: age for name, age in ages.items() if age > _SHORTEST}:
                self._worker = threading.Thread(
                    target=self._run, args=(store, idle, keep, in_use), daemon=True
                )
                self._worker.start()

    def wait(self) -> None:
        if self._worker:
            self._worker.join()

    def _run(self, store: Store, idle: dict[str, float], keep: float, in_use: Container[str]) -> None:
        deleted = False
        with suppress(StoreError):  # requests report that, and tomorrow is soon enough
            for name, age in idle.items():
                with suppress(*MALFORMED):
                    info = store.get(name, [INFO]).get(INFO, {})
                    usual = max(keep, Settings().keep_sessions)  # for a row that does not say
                    its = keep if info.get("project") == self._project else info.get("keep", usual)
                    if age > its and name not in in_use:
                        store.forget(name, purge=False)
                        deleted = True
                        time.sleep(_BREATH)
            if deleted:
                store.purge()
