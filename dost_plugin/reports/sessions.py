"""Finds the stored session, or the project, that a command refers to."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dost_plugin.core.errors import DostError, SettingsError
from dost_plugin.core.services import Summary
from dost_plugin.engine.plugins import Plugins
from dost_plugin.reports.wording import one_line
from dost_plugin.settings import paths
from dost_plugin.settings.schema import Settings
from dost_plugin.settings.source import load_settings
from dost_plugin.store.base import UnreadableSession
from dost_plugin.store.journal import Journal
from dost_plugin.store.names import tenant_of
from dost_plugin.store.opening import open_store
from dost_plugin.store.project import PREFIX, Project, root_of
from dost_plugin.store.record import SWITCHED_OFF, Record

_IN_USE_FOR = 3600  # seconds after its latest request


@dataclass(frozen=True)
class StoredSession:
    journal: Journal
    record: Record | None
    """The record of its latest request. A session that a host names can be steered before its first."""

    @property
    def latest(self) -> Record:
        if self.record is None:
            raise DostError("DOST has no request of this session yet.")
        return self.record

    @property
    def name(self) -> str:
        return self.journal.session

    @property
    def project(self) -> str | None:
        return self.journal.project()

    @property
    def is_off(self) -> bool:
        return self.journal.controls().off

    def summary_attempts(self) -> list[Summary]:
        """Return the calls to the summary model, the latest last. One that failed has no text."""
        return sorted(self.journal.summaries().values(), key=lambda summary: summary.time)

    def last_words(self) -> str:
        """Return the user's latest message, by which they can tell one session from another."""
        history = self.journal.archive().history(self.latest.tip)
        return one_line(next((step.words for step in reversed(history) if step.words), ""), 60)


class Sessions:
    """The sessions in the store that this folder's settings name, whether or not DOST is switched on."""

    def __init__(
        self,
        notify: Callable[[str], None],
        ask: Callable[[list[StoredSession]], StoredSession] | None = None,
    ) -> None:
        """`ask` picks among the sessions that are in use, the latest first."""
        self.inside: str | None = None
        """The session of the host in which the command was typed."""
        self._notify, self._ask = notify, ask
        self.folder = Path.cwd().resolve()
        try:
            self.settings = load_settings(Plugins(notify).sections).settings("")
        except SettingsError as error:  # `dost off` is most needed when something is wrong
            notify(f"{error}\nUsing the default store.")
            self.settings = Settings()
        self.store = open_store(self.settings.store, paths.home(), notify, self.settings.keep_sessions)

    def everywhere(self) -> list[StoredSession]:
        """Return every session that has made a request, the most recent last."""
        found = [one for one in map(self._open, self.store.sessions()) if one and one.record]
        return sorted(found, key=lambda session: session.latest.time)

    def here(self) -> list[StoredSession]:
        """Return the sessions of this project, the most recent last."""
        return [session for session in self.everywhere() if self._is_here(session.journal.project())]

    def choose(self, name: str | None) -> StoredSession:
        """Find a session by its id or the start of it.

        The default is the session that the user is in, or else this project's most recent one.
        """
        if self.inside and name in (None, self.inside):
            return self._open(self.inside) or StoredSession(self._journal(self.inside), None)
        if name is None:
            sessions = self.here()
            in_use = [one for one in reversed(sessions) if time.time() - one.latest.time < _IN_USE_FOR]
            if self._ask and len(in_use) > 1:
                return self._ask(in_use)
            if sessions:
                return sessions[-1]
            raise DostError(
                f"DOST has seen no request from {self.folder}. `dost doctor` checks that it is attached, and "
                "`dost stats --all` lists the sessions of other folders, for --session."
            )
        if session := self._open(name):
            return session
        matches = [session for session in self.everywhere() if name and session.name.startswith(name)]
        if len(matches) > 1:
            names = ", ".join(repr(session.name) for session in matches[-5:])
            raise DostError(
                f"{len(matches)} sessions start with {name!r}, such as {names}. Give more of the id."
            )
        if not matches:
            raise DostError(f"DOST has seen no request in a session {name!r}. `dost stats --all` lists them.")
        return matches[0]

    def require(self, tier: str, strategy: str) -> None:
        """Raise `DostError` if a strategy is switched off, so that a command does not only seem to work."""
        settings = getattr(self.settings, tier).get(strategy)
        if settings and not settings.enabled:
            raise DostError(f"The settings switch off {tier}.{strategy}, which this command needs.")

    def project_journals(self, *, everywhere: bool) -> list[Journal]:
        """Return the journals of what sessions share: this project's, or those of all projects."""
        if not everywhere:
            return [project_of(self, None).journal]
        return [self._journal(name) for name in self.store.sessions() if name.startswith(PREFIX)]

    def has(self, name: str) -> bool:
        return name in self.store.sessions()

    def has_pruned(self, name: str) -> bool:
        """Whether DOST was on for any request of a session. A store that cannot be read knows of none."""
        try:
            return any(record.settings_key != SWITCHED_OFF for record in self._journal(name).records())
        except DostError as error:
            self._notify(f"Cannot tell whether the session {name!r} ran behind DOST. {error}")
            return False

    def _journal(self, name: str) -> Journal:
        return Journal(self.store, name, time.time)

    def _open(self, name: str) -> StoredSession | None:
        journal = self._journal(name)
        try:
            record = journal.record()
            journal.project()  # a damaged row is reported here, and not by whoever reads it next
        except UnreadableSession as error:  # the other sessions must still work, and this one can be deleted
            self._notify(str(error))
            return StoredSession(journal, None)
        return StoredSession(journal, record) if record else None

    def _is_here(self, project: str | None) -> bool:
        """Whether the host ran in this repository or, outside any, in this folder or one above it."""
        if project is None:
            return False
        root = root_of(str(self.folder))
        if root_of(project) == root:
            return True
        in_repository = root != str(self.folder) or (self.folder / ".git").exists()
        return not in_repository and self.folder.is_relative_to(project)


def project_of(sessions: Sessions, name: str | None) -> Project:
    """Find the project of the named session, or of the one that the user is in, or else this folder's."""
    if name or sessions.inside:
        journal = sessions.choose(name).journal
        return Project(journal, journal.project() or str(sessions.folder))
    # Outside a repository, the host may have run in a folder above this one.
    folders = [one.journal.project() for one in sessions.here() if not tenant_of(one.name)]
    folder = max(filter(None, folders), key=len, default=str(sessions.folder))
    return Project(Journal(sessions.store, "", time.time), folder)
