"""Picks the store that the settings name."""

from collections.abc import Callable
from pathlib import Path

from dost_plugin.core.errors import StoreError
from dost_plugin.store.base import Store
from dost_plugin.store.sqlite import SqliteStore


def open_store(url: str | None, home: Path, notify: Callable[[str], None], keep_seconds: float) -> Store:
    """Touches neither disk nor network. Redis drops sessions after `keep_seconds`; SQLite needs `forget`."""
    if url is None:
        return SqliteStore(home, notify)
    try:
        from dost_plugin.store.redis import RedisStore
    except ModuleNotFoundError as error:
        raise StoreError(
            'A Redis store needs the `redis` extra. In your clone of DOST, run: pip install ".[redis]"'
        ) from error
    return RedisStore(url, keep_seconds)
