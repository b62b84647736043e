"""Finds the project that a command means."""

import time

from dost_plugin.reports.live.sessions import Sessions
from dost_plugin.store.journal import Journal, tenant_of
from dost_plugin.store.project import Project


def project_of(sessions: Sessions, name: str | None) -> Project:
    """That of the named session, or of the one that the user is in; else this folder's, with no tenant."""
    if name or sessions.inside:
        journal = sessions.choose(name).journal
        return Project(journal, journal.project() or str(sessions.folder))
    # Outside a repository, the host may have run in a folder above this one.
    folders = [one.journal.project() for one in sessions.here() if not tenant_of(one.name)]
    folder = max(filter(None, folders), key=len, default=str(sessions.folder))
    return Project(Journal(sessions.store, "", time.time), folder)
