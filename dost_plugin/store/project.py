"""What the sessions of one project share. Its rows stand in the store as a session with no requests."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dost_plugin.core.conversation import Step, fingerprint
from dost_plugin.settings.paths import repository
from dost_plugin.store.base import UnreadableSession
from dost_plugin.store.journal import Journal, tenant_of

_TABLE = "project"
PREFIX = "\x1eproject-"


def root_of(folder: str) -> str:
    """A project is a repository or, outside any, one folder."""
    return str(repository(Path(folder)) or folder)


class Project:
    """The `ProjectService` of the session that has this journal."""

    def __init__(self, journal: Journal, folder: str) -> None:
        self._own, self.root = journal, root_of(folder)
        self.journal = replace(journal, session=PREFIX + fingerprint(tenant_of(journal.session), self.root))
        self._renewed = False

    def get(self, key: str) -> Any:
        value = self.journal.row((_TABLE, key))
        if value is not None and not self._renewed:  # Redis drops what has not been written for a while
            self._renewed = True
            self.journal.put({})
        return value

    def put(self, key: str, value: Any) -> None:
        self.journal.put({(_TABLE, key): value})

    def sessions(self) -> Iterator[str]:
        """Those of this tenant in this project, the latest first."""
        used, tenant = self._own.store.sessions(), tenant_of(self._own.session)
        for name in sorted(used, key=used.__getitem__, reverse=True):
            with suppress(UnreadableSession):
                folder = replace(self._own, session=name).project() if tenant_of(name) == tenant else None
                if folder and root_of(folder) == self.root:
                    yield name

    def earlier(self) -> Iterator[tuple[str, Sequence[Step]]]:
        for name in self.sessions():
            with suppress(UnreadableSession):
                if name != self._own.session:
                    yield name, replace(self._own, session=name).archive().steps

    def step_times(self, session: str | None = None) -> dict[int, float]:
        times: dict[int, float] = {}
        with suppress(UnreadableSession):
            for record in replace(self._own, session=session or self._own.session).records():
                # A request is the first to hold the steps after the tip of the request before it.
                times.update(dict.fromkeys(range(len(times) + 1, record.tip + 1), record.time))
        return times

    def now(self) -> float:
        return self._own.clock()
