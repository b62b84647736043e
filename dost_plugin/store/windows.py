"""The context windows that servers have stated in their refusals, remembered for every later session."""

from dataclasses import replace

from dost_plugin.core.conversation import fingerprint
from dost_plugin.store.journal import Journal
from dost_plugin.store.names import tenant_of

WINDOWS_PREFIX = "\x1ewindows-"
_TABLE = "windows"
_REMEMBERED_FOR = 30 * 86400
"""Seconds. A server may be restarted with a larger window, and nothing in its replies would say so."""


class StatedWindows:
    """The store holds these as a session without requests, one for each tenant.

    A window is remembered together with the one that DOST had assumed. So it stops counting when the user
    sets `model.window`, or when the host begins to report another window.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = replace(journal, session=WINDOWS_PREFIX + tenant_of(journal.session))
        self._known: dict[str, int] = {}

    def window(self, server: str, model: str, assumed: int, *, from_memory: bool = False) -> int:
        """Returns the stated window, or else the assumed one. A session asks the store only once."""
        key = _key(server, model, assumed)
        if key not in self._known and not from_memory:
            row = self._journal.row((_TABLE, key))
            is_current = row and self._journal.clock() - row["time"] < _REMEMBERED_FOR
            self._known[key] = row["window"] if is_current else assumed
        return self._known.get(key, assumed)

    def remember(self, server: str, model: str, assumed: int, stated: int) -> None:
        key = _key(server, model, assumed)
        self._known[key] = stated
        self._journal.put({(_TABLE, key): {"window": stated, "time": self._journal.clock()}})


def _key(server: str, model: str, assumed: int) -> str:
    """Returns a hash, because a URL can hold a credential."""
    return fingerprint(server.rstrip("/").removesuffix("/v1"), model, str(assumed))
