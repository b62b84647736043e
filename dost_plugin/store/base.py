"""Where state is kept: rows of JSON, by session, table and key.

A store knows nothing of what the rows mean; `dost_plugin.store.journal` does. Every method raises
`StoreError` when the store cannot serve.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from dost_plugin.core.errors import StoreError

FORMAT_VERSION = 1
FORKS = "forks"
"""The one table that can be searched across sessions, so that a fork finds its parent."""

Address = tuple[str, str]
"""A table and a key."""


class UnreadableSession(StoreError):
    """One session's rows are malformed. The store and its other sessions are sound."""


class Store(Protocol):
    def get(self, session: str, addresses: Sequence[Address]) -> dict[Address, Any]:
        """The rows that exist among these."""

    def table(self, session: str, table: str) -> dict[str, Any]:
        """Every row of one table, by key."""

    def put(self, session: str, rows: Mapping[Address, Any], now: float) -> None:
        """Writes all the rows or none, and marks the session as used at `now`."""

    def reserve(self, session: str, count: int, now: float) -> int:
        """Adds `count` to the session's counter, atomically, and returns the new total."""

    def find(self, keys: Sequence[str]) -> dict[str, str]:
        """For each of these keys that some session has in the table `FORKS`, one such session."""

    def sessions(self) -> dict[str, float]:
        """Every session, with the time of its last use."""

    def forget(self, session: str) -> None:
        """Deletes a session's rows and its counter. Copies may stay on disk until `purge`."""

    def purge(self) -> bool:
        """Removes every copy of what was deleted or overwritten, which can be slow.

        Returns False if a copy has to stay for now, because another process is reading it.
        """
