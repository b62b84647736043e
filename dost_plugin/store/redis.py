"""The store for teams: Redis or Valkey, shared by workers on any machine.

A session is one hash, so it expires, or is evicted, whole. Each key of the table `FORKS` also has a
sorted set of the sessions that hold it. That is only a hint, and is checked against the hash.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from dost_plugin.core.errors import StoreError
from dost_plugin.store.base import FORKS, FORMAT_VERSION, Address, counter_matches
from dost_plugin.store.rows import UNREADABLE, decode_name, decode_row, encode_name, encode_row

TIMEOUT = 1.0
"""Seconds to wait for the server. `?socket_timeout=` in the URL overrides it."""
PAUSE = 5.0
"""Seconds for which a server that timed out is not asked again, so that requests do not each wait."""
HINTS = 8
"""How many of the sessions that share a fork key are remembered."""

# With the version in every key, workers of two versions can share a server during an upgrade.
_SESSION = f"dost:{FORMAT_VERSION}:session:".encode()
_FORK = f"dost:{FORMAT_VERSION}:fork:".encode()


class RedisStore:
    def __init__(self, url: str, keep_seconds: float) -> None:
        try:
            self._client: Any = redis.Redis.from_url(
                url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT, retry=Retry(NoBackoff(), 0)
            )
        except ValueError as error:  # its text can quote a part of the password
            raise StoreError("`store` is not a valid Redis URL, such as redis://host:6379/0") from error
        parts = urlsplit(url)
        self._server = parts.netloc.rpartition("@")[2] or parts.path
        self._keep_ms = max(1, int(keep_seconds * 1000))
        self._paused_until = 0.0

    def get(self, session: str, addresses: Sequence[Address]) -> dict[Address, Any]:
        return self.get_many({session: addresses})[session]

    def get_many(self, wanted: Mapping[str, Sequence[Address]]) -> dict[str, dict[Address, Any]]:
        found: dict[str, dict[Address, Any]] = {session: {} for session in wanted}
        sessions = [session for session in wanted if wanted[session]]
        if not sessions:
            return found
        with self._commands() as batch:
            for session in sessions:
                batch.hmget(_hash(session), [_field(*address) for address in wanted[session]])
            for session, values in zip(sessions, batch.execute(), strict=True):
                pairs = zip(wanted[session], values, strict=True)
                found[session] = {address: decode_row(value) for address, value in pairs if value}
        return found

    def table(self, session: str, table: str) -> dict[str, Any]:
        prefix = _field(table, "")
        with self._commands():
            fields = self._client.hscan_iter(_hash(session), match=prefix + b"*", count=1000)
            return {decode_name(field.removeprefix(prefix)): decode_row(value) for field, value in fields}

    def put(self, session: str, rows: Mapping[Address, Any], now: float) -> None:
        with self._commands() as batch:
            self._write(batch, session, rows, now)
            batch.execute()

    def append(self, session: str, rows: Mapping[Address, Any], now: float, counter: int, count: int) -> bool:
        # A Redis transaction cannot hold a condition, so the counter goes first, in a round trip of its own.
        if not counter_matches(self.reserve(session, count, now) - count, counter, count):
            return False
        with self._commands() as batch:
            batch.hexists(_hash(session), "counter")
            self._write(batch, session, rows, now)
            still_exists = bool(batch.execute()[0])
        if not still_exists:
            self.forget(session)
        return still_exists

    def reserve(self, session: str, count: int, now: float) -> int:
        with self._commands() as batch:
            batch.hincrby(_hash(session), "counter", count)
            self._touch(batch, session, now, {})
            return int(batch.execute()[0])

    def find(self, keys: Sequence[str]) -> dict[str, str]:
        with self._commands() as batch:
            for key in keys:
                batch.zrange(_hint(key), 0, -1)
            hints = zip(keys, batch.execute(), strict=True)
            holders = [(key, decode_name(name)) for key, names in hints for name in names]
            for key, session in holders:
                batch.hexists(_hash(session), _field(FORKS, key))
            return dict(holder for holder, held in zip(holders, batch.execute(), strict=True) if held)

    def sessions(self) -> dict[str, float]:
        with self._commands() as batch:
            names = list(self._client.scan_iter(match=_SESSION + b"*", count=1000))
            for name in names:
                batch.hget(name, "used")
            times = zip(names, batch.execute(), strict=True)
            return {decode_name(name.removeprefix(_SESSION)): float(used) for name, used in times if used}

    def forget(self, session: str) -> None:
        forks = self.table(session, FORKS)
        with self._commands() as batch:
            for key in forks:
                batch.zrem(_hint(key), encode_name(session))
            batch.delete(_hash(session)).execute()

    def purge(self) -> bool:
        """A client cannot reach what the server writes to its own disk, so there is nothing to do."""
        return True

    def _write(self, batch: Any, session: str, rows: Mapping[Address, Any], now: float) -> None:
        self._touch(batch, session, now, {_field(*address): encode_row(row) for address, row in rows.items()})
        for hint in (_hint(key) for table, key in rows if table == FORKS):
            batch.zadd(hint, {encode_name(session): now}).zremrangebyrank(hint, 0, -HINTS - 1)
            batch.pexpire(hint, self._keep_ms)

    def _touch(self, batch: Any, session: str, now: float, fields: Mapping[bytes, bytes]) -> None:
        batch.hset(_hash(session), mapping={**fields, b"used": now}).pexpire(_hash(session), self._keep_ms)

    @contextmanager
    def _commands(self) -> Iterator[Any]:
        """A batch of commands that run as one transaction."""
        if time.monotonic() < self._paused_until:
            raise self._failure("it does not answer")
        try:
            with self._client.pipeline() as batch:
                yield batch
        except redis.TimeoutError as error:
            self._paused_until = time.monotonic() + PAUSE
            raise self._failure("it does not answer") from error
        except redis.AuthenticationError as error:
            raise self._failure("it refuses the user name or password") from error
        except redis.ConnectionError as error:
            raise self._failure("it cannot be reached") from error
        except (redis.RedisError, *UNREADABLE) as error:
            # An error in a batch quotes the command, and so the content, before the cause.
            raise self._failure(str(error).rpartition("caused error: ")[2]) from error

    def _failure(self, cause: str) -> StoreError:
        return StoreError(f"The Redis store at {self._server} cannot be used: {cause}")


def _hash(session: str) -> bytes:
    return _SESSION + encode_name(session)


def _hint(key: str) -> bytes:
    return _FORK + encode_name(key)


def _field(table: str, key: str) -> bytes:
    """In hex, a table's name holds neither the separator nor anything that a pattern would read."""
    return encode_name(f"{encode_name(table).hex()}:{key}")
