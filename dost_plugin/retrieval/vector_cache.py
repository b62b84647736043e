"""Caches the vectors of tools on disk, by a hash of the model and the text. No session's text comes here."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from dost_plugin.retrieval.encoders import native_code
from dost_plugin.retrieval.models import Encoder, Vectors

_MOST_ROWS = 40_000
_BATCH = 16


def embed(texts: Sequence[str], encoder: Encoder, home: Path) -> Vectors:
    """Return a vector for each text, computing only the new ones. A broken cache only costs time."""
    path = home / "vectors.sqlite3"
    keys = [hashlib.sha256(f"{encoder.key} {text}".encode(errors="replace")).digest() for text in texts]
    rows: dict[bytes, bytes] = {}
    with suppress(OSError, sqlite3.Error), _open(path) as database:
        for key in keys:
            rows.update(database.execute("SELECT key, vector FROM vectors WHERE key = ?", (key,)))
    new = list({key: text for key, text in zip(keys, texts, strict=True) if key not in rows}.items())
    for start in range(0, len(new), _BATCH):
        batch = dict(new[start : start + _BATCH])
        with native_code():
            vectors = encoder.encode(list(batch.values()))
        made = {key: vector.tobytes() for key, vector in zip(batch, vectors, strict=True)}
        rows |= made
        with suppress(OSError, sqlite3.Error), _open(path) as database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", made.items())
            database.execute(
                "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", (_MOST_ROWS,)
            )
    return np.stack([np.frombuffer(rows[key], np.float32) for key in keys])


@contextmanager
def _open(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(path, timeout=1)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            yield database
    except sqlite3.DatabaseError as error:
        if not isinstance(error, sqlite3.OperationalError):  # It is damaged, and not just busy.
            path.unlink()
        raise
