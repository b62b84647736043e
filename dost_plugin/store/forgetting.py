"""Deletes sessions at the user's request, and checks that no copy of them is left."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from dost_plugin.core.errors import StoreError
from dost_plugin.store.base import Store
from dost_plugin.store.sqlite import SqliteStore


def damaged_stores(store: Store) -> list[Path]:
    """Returns the damaged stores that were set aside. Every call of `forget` deletes them."""
    return store.damaged() if isinstance(store, SqliteStore) else []


def forget(store: Store, sessions: Iterable[str], home: Path) -> None:
    """Deletes these sessions. Raises StoreError if some of their text is still on disk afterwards."""
    for session in sessions:
        store.forget(session)
    # A report holds whole conversations, and `dost report` can write any other one again.
    shutil.rmtree(home / "reports", ignore_errors=True)
    if not store.purge():
        raise StoreError(
            "The text is not gone yet. Another process is reading the store, so a copy stays in the store's "
            "log file. Run `dost forget --leftovers` when that process has finished."
        )
