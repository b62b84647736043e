"""The default store: one SQLite file, shared by every DOST process of its owner."""

import json
import math
import re
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, TypeVar

from dost_plugin.core.errors import StoreError, printable
from dost_plugin.store.base import FORKS, FORMAT_VERSION, Address, UnreadableSession, counter_matches
from dost_plugin.store.rows import UNREADABLE, decode_name, decode_row, encode_name, encode_row

T = TypeVar("T")

LOCK_WAIT = 2.0
"""Seconds to wait for another writer. A request is waiting too."""

# Names are blobs because SQLite's text cannot hold a lone surrogate.
_IS_FORK = f"tbl = x'{FORKS.encode().hex()}'"
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, used REAL NOT NULL, counter INTEGER NOT NULL
);
CREATE TABLE entries (
    session INTEGER NOT NULL, tbl BLOB NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL,
    UNIQUE (session, tbl, key)
);
CREATE INDEX forks ON entries (key) WHERE {_IS_FORK};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# A list of strings, either in a session's controls or as the row "pins" of the table "project".
_PINS = re.compile(rb'(?:"pins":|projectpins)(\[(?:"(?:[^"\\]|\\.){0,1500}",?)+\])')
_OF_SESSION = "session = (SELECT id FROM sessions WHERE name = ?)"
_TOUCH = """INSERT INTO sessions (name, used, counter) VALUES (?, ?, ?)
    ON CONFLICT (name) DO UPDATE SET used = excluded.used, counter = counter + excluded.counter"""


class SqliteStore:
    def __init__(self, home: Path, notify: Callable[[str], None]) -> None:
        self.path = home / "store" / "dost.sqlite3"
        self._notify = notify
        self._lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._opened: int | None = None  # the inode behind `_db`

    def get(self, session: str, addresses: Sequence[Address]) -> dict[Address, Any]:
        return self._read(lambda db: _select(db, session, addresses))

    def get_many(self, wanted: Mapping[str, Sequence[Address]]) -> dict[str, dict[Address, Any]]:
        found = self._read(lambda db: {session: _select(db, session, wanted[session]) for session in wanted})
        return {session: found.get(session, {}) for session in wanted}

    def table(self, session: str, table: str) -> dict[str, Any]:
        query = f"SELECT key, value FROM entries WHERE {_OF_SESSION} AND tbl = ?"
        names = encode_name(session), encode_name(table)
        return self._read(
            lambda db: {decode_name(key): decode_row(value) for key, value in db.execute(query, names)}
        )

    def put(self, session: str, rows: Mapping[Address, Any], now: float) -> None:
        self.append(session, rows, now, counter=0, count=0)

    def append(self, session: str, rows: Mapping[Address, Any], now: float, counter: int, count: int) -> bool:
        encoded = [(encode_name(table), encode_name(key), encode_row(v)) for (table, key), v in rows.items()]

        def write(db: sqlite3.Connection) -> bool:
            session_id, total = _touch(db, session, now, count)
            if not counter_matches(total - count, counter, count):
                db.rollback()
                return False
            db.executemany(
                "REPLACE INTO entries VALUES (?, ?, ?, ?)", [(session_id, *row) for row in encoded]
            )
            return True

        return self._run(write, "BEGIN IMMEDIATE")

    def reserve(self, session: str, count: int, now: float) -> int:
        return self._run(lambda db: _touch(db, session, now, count)[1], "BEGIN IMMEDIATE")

    def find(self, keys: Sequence[str]) -> dict[str, str]:
        query = f"""SELECT name FROM entries JOIN sessions ON id = session
            WHERE {_IS_FORK} AND key = ? ORDER BY entries.rowid DESC LIMIT 1"""
        return self._read(
            lambda db: {
                key: decode_name(name) for key in keys for (name,) in db.execute(query, (encode_name(key),))
            }
        )

    def sessions(self) -> dict[str, float]:
        query = "SELECT name, used FROM sessions"
        return self._read(lambda db: {decode_name(name): used for name, used in db.execute(query)})

    def forget(self, session: str) -> None:
        def delete(db: sqlite3.Connection) -> None:
            db.execute(f"DELETE FROM entries WHERE {_OF_SESSION}", (encode_name(session),))
            db.execute("DELETE FROM sessions WHERE name = ?", (encode_name(session),))

        if self._inode() is not None:
            self._run(delete, "BEGIN IMMEDIATE")

    def purge(self) -> bool:
        # Nothing can be deleted from a damaged store, so it has to go whole.
        self.delete_damaged()
        return self.empty_log()

    def empty_log(self) -> bool:
        """Empties SQLite's write-ahead log, which keeps old pages. Returns False if a reader needs them."""

        def checkpoint(db: sqlite3.Connection) -> bool:
            db.commit()
            busy, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            return not busy

        return self._inode() is None or self._run(checkpoint, "BEGIN")

    def damaged(self) -> list[Path]:
        """Returns the folders in which damaged stores were set aside."""
        return sorted(self.path.parent.glob("damaged-*"))

    def delete_damaged(self, before: float = math.inf) -> None:
        """Deletes the damaged stores that were set aside before this time."""
        try:
            for folder in self.damaged():
                if folder.stat().st_mtime < before:
                    shutil.rmtree(folder)
        except OSError as error:
            raise self._failure(error) from error

    def close(self) -> None:
        """Lets go of the file. The next call opens it again."""
        with self._lock:
            if self._db:
                self._db.close()
            self._db = None

    def _read(self, work: Callable[[sqlite3.Connection], dict[T, Any]]) -> dict[T, Any]:
        return {} if self._inode() is None else self._run(work, "BEGIN")

    def _run(self, work: Callable[[sqlite3.Connection], T], begin: str) -> T:
        """Runs `work` in one transaction; again on a fresh store if this one proves damaged."""
        if not self._lock.acquire(timeout=LOCK_WAIT):
            raise self._failure("database is locked")
        try:
            try:
                return self._transact(work, begin)
            except UNREADABLE as error:
                raise UnreadableSession(
                    f"A stored row cannot be read ({error}). `dost forget --session` deletes its session."
                ) from error
            except sqlite3.Error as error:
                if not _is_damage(error):
                    raise
                self._set_aside(error)
                return self._transact(work, begin)
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error
        finally:
            self._lock.release()

    def _transact(self, work: Callable[[sqlite3.Connection], T], begin: str) -> T:
        if self._opened != self._inode():  # deleted, or set aside by another process
            self.close()
        db = self._db or self._open()
        with db:
            db.execute(begin)
            if (version := _version(db)) > FORMAT_VERSION:
                raise self._failure(f"a newer DOST wrote it (format {version}); upgrade DOST")
            return work(db)

    def _open(self) -> sqlite3.Connection:
        for folder in (self.path.parent.parent, self.path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._alone():
            with suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)  # SQLite gives its log the same mode
            self._opened = self._inode()
            db = sqlite3.connect(self.path, timeout=LOCK_WAIT, isolation_level=None, check_same_thread=False)
            try:
                db.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
                if _version(db) == 0:
                    db.executescript(_SCHEMA)
            except BaseException:
                db.close()
                raise
        self._db = db
        return db

    def _set_aside(self, damage: Exception) -> None:
        self.close()
        with self._alone():
            if self._opened != self._inode():
                return  # another process got there first
            folder = Path(tempfile.mkdtemp(prefix=time.strftime("damaged-%Y%m%d-"), dir=self.path.parent))
            for file in self.path.parent.glob(f"{self.path.name}*"):
                file.rename(folder / file.name)
        pins = ", ".join(f'"{printable(pin)}"' for pin in _pins_in(folder))
        self._notify(
            f"DOST's store was damaged ({damage}), so a new one has begun. The old one stays in {folder} "
            "until it expires or you run `dost forget`. Its pins are lost, and `dost pin` sets them again. "
            + (f"These could still be read: {pins}." if pins else "None could be read.")
        )

    def _alone(self) -> AbstractContextManager[object]:
        """Keeps other processes out while the file is made or moved, which SQLite's locks do not cover."""
        from filelock import FileLock

        return FileLock(self.path.with_name("lock"), timeout=LOCK_WAIT, mode=0o600)

    def _inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._failure(error) from error

    def _failure(self, cause: object) -> StoreError:
        return StoreError(f"The store {self.path} cannot be used: {cause}")


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _select(db: sqlite3.Connection, session: str, addresses: Sequence[Address]) -> dict[Address, Any]:
    query = f"SELECT value FROM entries WHERE {_OF_SESSION} AND tbl = ? AND key = ?"
    name = encode_name(session)
    return {
        (table, key): decode_row(value)
        for table, key in addresses
        for (value,) in db.execute(query, (name, encode_name(table), encode_name(key)))
    }


def _touch(db: sqlite3.Connection, session: str, now: float, count: int) -> tuple[int, int]:
    """Marks a session as used and adds to its counter. Returns its number and the counter."""
    name = encode_name(session)
    db.execute(_TOUCH, (name, now, count))
    number, counter = db.execute("SELECT id, counter FROM sessions WHERE name = ?", (name,)).fetchone()
    return number, counter


def _pins_in(folder: Path) -> list[str]:
    """Looks for pins in the bytes of a damaged store, which SQLite itself may refuse to open."""
    pins: list[str] = []
    with suppress(OSError):
        for file in folder.iterdir():
            for found in _PINS.findall(file.read_bytes()):
                with suppress(ValueError):
                    pins += json.loads(found)
    return list(dict.fromkeys(pins))


def _is_damage(error: Exception) -> bool:
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
