"""What the sessions of one project share. The store holds it as a session that has no requests."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from dost_plugin.core.conversation import Step, fingerprint
from dost_plugin.settings.paths import repository
from dost_plugin.store.base import Address, UnreadableSession
from dost_plugin.store.journal import Journal
from dost_plugin.store.names import tenant_of

PREFIX = "\x1eproject-"
_TABLE = "project"


def root_of(folder: str) -> str:
    """Returns the project that a folder belongs to: its git repository, or else the folder itself.

    Some people keep their home folder in git, for its dotfiles. The folders in it are still unrelated.
    """
    root = repository(Path(folder))
    if root is None or Path("~").expanduser().resolve().is_relative_to(root):
        return folder
    return str(root)


class Project:
    """The `ProjectService` of the session that has this journal."""

    def __init__(self, journal: Journal, folder: str) -> None:
        self.root = root_of(folder)
        self.journal = replace(journal, session=PREFIX + fingerprint(tenant_of(journal.session), self.root))
        self._session_journal = journal
        self._shows_other_sessions = True
        self._renewed = False
        self.addresses_used: set[Address] = set()
        """The rows that strategies have asked for. The session reads them along with its own."""
        self._prefetched: dict[Address, Any] = {}

    def get(self, key: str) -> Any:
        address = (_TABLE, key)
        if address in self._prefetched:
            return self._prefetched[address]
        self.addresses_used.add(address)
        value = self.journal.row(address)
        self._renew(value is not None)
        return value

    def put(self, key: str, value: Any) -> None:
        self._prefetched.pop((_TABLE, key), None)
        self.journal.put({(_TABLE, key): value})

    def set_prefetched(self, rows: Mapping[Address, Any]) -> None:
        """Takes the rows of `addresses_used`, as the session has just read them."""
        self._prefetched.clear()
        self._prefetched.update((address, rows.get(address)) for address in self.addresses_used)
        self._renew(bool(rows))

    def _renew(self, has_rows: bool) -> None:
        """Redis drops what has not been written for a while, so a session that reads a row writes once."""
        if has_rows and not self._renewed:
            self._renewed = True
            self.journal.put({})

    def sessions(self) -> Iterator[str]:
        """Yields the ids of this tenant's sessions in this project, the latest first."""
        own = self._session_journal
        last_used = own.store.sessions()
        for name in sorted(last_used, key=last_used.__getitem__, reverse=True):
            if tenant_of(name) != tenant_of(own.session):
                continue
            with suppress(UnreadableSession):
                folder = replace(own, session=name).project()
                if folder and root_of(folder) == self.root:
                    yield name

    def earlier(self) -> Iterator[tuple[str, Sequence[Step]]]:
        if not self._shows_other_sessions:
            return
        for name in self.sessions():
            with suppress(UnreadableSession):
                if name != self._session_journal.session:
                    yield name, replace(self._session_journal, session=name).archive().steps

    def step_times(self, session: str | None = None) -> dict[int, float]:
        own = self._session_journal
        times: dict[int, float] = {}
        with suppress(UnreadableSession):
            for record in replace(own, session=session or own.session).records():
                # A request is the first to hold the steps after the tip of the request before it.
                times.update(dict.fromkeys(range(len(times) + 1, record.tip + 1), record.time))
        return times

    def now(self) -> float:
        return self._session_journal.clock()

    def count_passed_through(self, path: str, host: str) -> None:
        """Counts a request in a format that DOST does not know, by day, host and path."""
        now = self.now()
        address = ("passed_through", f"{date.fromtimestamp(now)} {host} {path}")
        count = (self.journal.row(address) or {}).get("count", 0)
        self.journal.put({address: {"time": now, "host": host, "path": path, "count": count + 1}})

    def without_other_sessions(self) -> "Project":
        """Returns this project with an `earlier` that yields nothing."""
        project = copy(self)
        project._shows_other_sessions = False
        project._renewed = True
        return project
