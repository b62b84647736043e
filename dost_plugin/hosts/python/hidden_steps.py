"""Stores the calls to DOST's tools that a wrapper kept from its caller.

The caller's history lacks them, but the model's must not: a `compress` call holds only while it is in the
history, and recalled text is read in the call's result. So they are stored under a key that stands for the
reply that the caller did get, and are put back wherever that reply appears.

A key is a hash of the history up to the reply, and there are two. The strict key covers the tool results
too. Whoever has that history has held all that the hidden steps can repeat, so it is honoured in any
session. The loose key leaves out the results, which callers may shorten later. It is honoured only within a
session that the caller named.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, takewhile
from threading import Lock

from dost_plugin import Dost, PreparedRequest
from dost_plugin.core.conversation import Json, fingerprint, strings
from dost_plugin.core.errors import StoreError
from dost_plugin.providers.formats import FORMATS
from dost_plugin.providers.formats.cache_markers import without_marker
from dost_plugin.providers.formats.content import WirePart, locate
from dost_plugin.providers.replies import REPLY_FORMATS, HiddenSteps
from dost_plugin.reading import without_reminders

_KEYS_IN_MEMORY = 2048


@dataclass(frozen=True)
class _Reply:
    """Where a reply stands in a history, and its keys."""

    start: int
    end: int
    strict_key: str
    loose_key: str


class HiddenStepStore:
    """Serves all of a wrapper's sessions. While the store fails, which the engine reports, memory serves."""

    def __init__(self, dost: Dost) -> None:
        self.dost = dost
        self._lock = Lock()
        self._recent: dict[str, Json] = {}
        self._unsaved: list[tuple[str, Json, PreparedRequest]] = []

    def restore(self, api: str, body: Json, history: list[Json], session: str | None) -> list[Json]:
        """Return the history as the model saw it."""
        replies = list(_replies(api, body, history))
        rows = self._load([key for reply in replies for key in (reply.strict_key, reply.loose_key)], session)
        messages = list(history)
        for reply in reversed(replies):
            row = rows.get(reply.strict_key) or rows.get(reply.loose_key)
            if not row or (reply.strict_key not in rows and row.get("session", session) != session):
                continue
            hidden = _from_row(row)
            end = reply.end
            while end < len(history) and FORMATS[api].role(history[end]) == "result":
                end += 1
            last = REPLY_FORMATS[api].restore(
                hidden, history[reply.start : reply.end], history[reply.end : end]
            )
            messages[reply.start : end] = [*hidden.steps, *last]
        return messages

    def save(
        self, keys: list[str], hidden: HiddenSteps, prepared: PreparedRequest, session: str | None
    ) -> None:
        row = {**vars(hidden), "session": session}
        with self._lock:
            self._unsaved += [(key, row, prepared) for key in keys]
        self._remember(dict.fromkeys(keys, row))
        with suppress(StoreError):
            self._save_unsaved()

    def find_response(self, response_id: str, session: str | None) -> HiddenSteps | None:
        """Return what was hidden of a response that the provider's server holds."""
        key = response_key(response_id)
        row = self._load([key], session).get(key)
        return _from_row(row) if row else None

    def _load(self, keys: list[str], session: str | None) -> dict[str, Json]:
        with self._lock:
            rows = {key: self._recent[key] for key in keys if key in self._recent}
        try:
            self._save_unsaved()
            # The store has the last word, so that a session that was forgotten stays forgotten.
            rows = self.dost.load_hidden_steps(keys, session) if keys else {}
        except StoreError:
            return rows
        self._remember(rows)
        return rows

    def _remember(self, rows: dict[str, Json]) -> None:
        with self._lock:
            for key, row in rows.items():
                self._recent.pop(key, None)
                self._recent[key] = row
            while len(self._recent) > _KEYS_IN_MEMORY:
                del self._recent[next(iter(self._recent))]

    def _save_unsaved(self) -> None:
        """Save for every session, because another worker may get its next request."""
        with self._lock:
            while self._unsaved:
                self.dost.save_hidden_steps(*self._unsaved[0])
                del self._unsaved[0]


def reply_keys(api: str, body: Json, history: list[Json], session: str | None) -> list[str]:
    """Return the keys under which to save the hidden steps of the reply that ends this history."""
    replies = list(_replies(api, body, history))
    if not replies or replies[-1].end < len(history):
        return []  # The caller got an empty reply, and has nothing to put in its history.
    return [replies[-1].strict_key, replies[-1].loose_key] if session else [replies[-1].strict_key]


def response_key(response_id: str) -> str:
    return fingerprint("response", response_id)


def _from_row(row: Json) -> HiddenSteps:
    return HiddenSteps(**{name: value for name, value in row.items() if name != "session"})


def _replies(api: str, body: Json, history: list[Json]) -> Iterator[_Reply]:
    wire = FORMATS[api]
    # Until a call's random id sets two conversations apart, their system prompts may be all that does.
    # After that the prompt is left out of the key, since some programs put the time in it.
    preamble = list(takewhile(lambda message: wire.role(message) == "system", history))
    system = wire.system_texts(body, preamble)
    strict = ""
    loose = ""
    start = 0
    for role, messages in _groups(api, history):
        parts = wire.step_parts(messages)
        call_ids = [part.call_id for part in parts if part.kind == "call"]
        words = "".join(part.text for part in parts if part.kind in ("user", "reply", "reminder"))
        if role in ("user", "reply"):
            loose = fingerprint(loose, *(call_ids or [without_reminders(words)]))
        if role == "reply":
            # A caller may put each call of a reply next to its result, so only the first one counts.
            strict = fingerprint(strict, *(call_ids[:1] or [words.strip()]))
            system = [] if call_ids else system
            yield _Reply(start, start + len(messages), fingerprint(strict, *system), loose)
        elif role != "system":
            strict = fingerprint(strict, without_reminders(words), *_attachments(messages, parts))
        start += len(messages)


def _groups(api: str, history: list[Json]) -> Iterator[tuple[str, list[Json]]]:
    """Yield each message with its role, and the messages of one reply together."""
    for role, run in groupby(history, FORMATS[api].role):
        if role == "reply" and REPLY_FORMATS[api].is_several_messages:
            yield role, list(run)
        else:
            yield from ((role, [message]) for message in run)


def _attachments(messages: list[Json], parts: list[WirePart]) -> Iterator[str]:
    """Yield what the model was given besides the user's words: results, documents and images."""
    for part in parts:
        if part.kind == "media":
            holder, key = locate(messages, part.path)
            yield from strings(without_marker(holder[key]))
        elif part.kind in ("result", "document", "opaque"):
            yield part.text
