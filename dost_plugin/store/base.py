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


def counter_matches(stored: int, expected: int, count: int) -> bool:
    """The condition of `Store.append`."""
    return stored == expected if count else stored >= expected


class Store(Protocol):
    def get(self, session: str, addresses: Sequence[Address]) -> dict[Address, Any]:
        """Returns those of the rows that exist."""

    def get_many(self, wanted: Mapping[str, Sequence[Address]]) -> dict[str, dict[Address, Any]]:
        """Does `get` for several sessions in one transaction, and returns the rows by session."""

    def table(self, session: str, table: str) -> dict[str, Any]:
        """Returns every row of one table, by key."""

    def put(self, session: str, rows: Mapping[Address, Any], now: float) -> None:
        """Writes all the rows or none, and marks the session as used at `now`."""

    def append(self, session: str, rows: Mapping[Address, Any], now: float, counter: int, count: int) -> bool:
        """Does `reserve` and `put` together, if the session's counter is what the caller expects.

        The counter must have reached `counter`, which shows that the session has not been deleted. If `count`
        is not 0, it must also not have gone further, so that the next `count` numbers are the caller's.
        Otherwise no row is written, and the result is False.
        """

    def reserve(self, session: str, count: int, now: float) -> int:
        """Adds `count` to the session's counter, atomically, and returns the new total."""

    def find(self, keys: Sequence[str]) -> dict[str, str]:
        """Returns, for each key that is in some session's table `FORKS`, the last session to write it."""

    def sessions(self) -> dict[str, float]:
        """Returns every session's id, with the time of its last use."""

    def forget(self, session: str) -> None:
        """Deletes a session's rows and its counter. Copies may stay on disk until `purge`."""

    def purge(self) -> bool:
        """Removes every copy of what was deleted or overwritten, which can be slow.

        Returns False if a copy has to stay for now, because another process is reading it.
        """
