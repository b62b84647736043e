"""The stores and sessions that one `Dost` has open."""

import threading
from collections.abc import Callable
from pathlib import Path

from dost_plugin.settings.schema import Settings
from dost_plugin.store.base import Store
from dost_plugin.store.expiry import Expiry
from dost_plugin.store.journal import Journal
from dost_plugin.store.opening import open_store
from dost_plugin.store.session import Session

_MAX_SESSIONS = 128
_IDLE_SECONDS = 15 * 60


class OpenSessions:
    """Keeps the sessions that were used lately in memory. Any other is read from the store again."""

    def __init__(
        self, project: Path, home: Path, clock: Callable[[], float], notify: Callable[[str], None]
    ) -> None:
        self._project = str(project)
        self._home = home
        self._clock = clock
        self._notify = notify
        self._lock = threading.RLock()
        self._stores: dict[str | None, Store] = {}
        self._sessions: dict[str, Session] = {}
        """By id, with the most recently used last."""
        self._expiry = Expiry(self._project)

    def store(self, config: Settings) -> Store:
        with self._lock:
            if config.store not in self._stores:
                store = open_store(config.store, self._home, self._notify, config.keep_sessions)
                self._stores[config.store] = store
            return self._stores[config.store]

    def journal(self, name: str, config: Settings) -> Journal:
        return Journal(self.store(config), name, self._clock)

    def open(self, name: str, config: Settings) -> Session:
        """Returns the session with this id. The caller must take its lock before using it."""
        now = self._clock()
        journal = self.journal(name, config)
        with self._lock:
            session = self._sessions.pop(name, None)
            if session is None or session.journal.store is not journal.store:
                session = Session(journal, self._project, self._notify)
            session.last_used = now
            session.info_to_store["keep"] = config.keep_sessions
            self._sessions[name] = session
            while True:
                oldest = next(iter(self._sessions.values()))
                if len(self._sessions) <= _MAX_SESSIONS and abs(now - oldest.last_used) < _IDLE_SECONDS:
                    return session
                del self._sessions[oldest.name]

    def in_memory(self) -> list[Session]:
        with self._lock:
            return list(self._sessions.values())

    def latest_model(self, name: str) -> str:
        """Returns the model of the latest request that this process served in a session, or ""."""
        session = self._sessions.get(name)
        conversation = session.latest if session else None
        return conversation.head.model if conversation else ""

    def expire_old_sessions(self, config: Settings) -> None:
        """Starts to delete expired sessions in the background, if that is due."""
        self._expiry.start(self.store(config), self._clock(), config.keep_sessions, self._sessions)

    def wait_for_background_work(self) -> None:
        for session in self.in_memory():
            session.summaries.wait()
        self._expiry.wait()
