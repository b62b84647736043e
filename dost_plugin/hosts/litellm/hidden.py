"""The calls to DOST that a wrapped `completion` kept from its caller.

The caller's history lacks them, but the model's must not: a `compress` call holds only while it is in
the history, and recalled text is read in the call's result. So each is stored under the reply that
the caller did get, and put back wherever that reply appears.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate

from dost_plugin import Dost
from dost_plugin.core.conversation import Json, fingerprint
from dost_plugin.core.errors import StoreError
from dost_plugin.reading.reminders import without_reminders
from dost_plugin.store.base import FORKS
from dost_plugin.store.rows import load
from dost_plugin.transport.sessions import texts_of

REASONING = ("reasoning_content", "thinking_blocks", "reasoning_items")
_TABLE = "hidden"
_SESSIONS_IN_MEMORY = 64


@dataclass
class Hidden:
    """What the caller did not see of one exchange."""

    steps: list[Json] = field(default_factory=list)
    """The messages before the last reply."""
    said: str = ""
    """Their text, which the caller got at the start of the last reply."""
    calls: list[tuple[int, Json, Json]] = field(default_factory=list)
    """DOST's calls among the caller's in the last reply: the place, the call and its result."""
    reasoning: Json = field(default_factory=dict)
    """The last reply's own. A caller that reads a stream gets that of all the replies run together."""


class HiddenSteps:
    """Those of every session. While the store fails, which the engine reports, memory serves."""

    def __init__(self, dost: Dost) -> None:
        self._dost = dost
        self._in_memory = lru_cache(_SESSIONS_IN_MEMORY)(lambda session: dict[str, Json]())
        self._unsaved: dict[str, dict[str, Json]] = {}

    def splice(self, session: str, history: list[Json]) -> list[Json]:
        """The history as the model lived it."""
        replies = {at: key for at, key in enumerate(_keys(history)) if history[at].get("role") == "assistant"}
        rows = self._in_memory(session)
        with suppress(StoreError):
            self._save_unsaved()
            rows.update(self._load(session, list(replies.values())))
        messages = list(history)
        for at, key in reversed(replies.items()):
            if key in rows:
                end = at + 1
                while end < len(messages) and messages[end].get("role") == "tool":
                    end += 1
                messages[at:end] = _restore(load(Hidden, rows[key]), *messages[at:end])
        return messages

    def keep(self, session: str, history: list[Json], hidden: Hidden) -> None:
        """`history` ends with the reply that the caller gets."""
        rows = {_keys(history)[-1]: vars(hidden)}
        self._in_memory(session).update(rows)
        self._unsaved.setdefault(session, {}).update(rows)
        with suppress(StoreError):
            self._save_unsaved()

    def _save_unsaved(self) -> None:
        """Those of every session: another worker may get its next request, and must send the same history."""
        for session, rows in list(self._unsaved.items()):
            self._save(session, dict(rows))
            self._unsaved.pop(session, None)

    def _load(self, session: str, keys: list[str]) -> dict[str, Json]:
        store = self._dost.journal(session).store
        rows = store.table(session, _TABLE)
        if rows or not keys:
            return rows
        # A history that began under another session id brings its hidden steps along. The empty row
        # records that the search was made.
        for key, owner in store.find(keys).items():
            if row := store.get(owner, [(_TABLE, key)]).get((_TABLE, key)):
                rows[key] = row
        self._save(session, {"": {}, **rows})
        return rows

    def _save(self, session: str, rows: dict[str, Json]) -> None:
        addressed = {(_TABLE, key): row for key, row in rows.items()}
        findable = {(FORKS, key): True for key in rows if key}
        self._dost.journal(session).put(addressed | findable)


def _keys(history: list[Json]) -> list[str]:
    return list(accumulate(history, _link, initial=""))[1:]


def _link(chain: str, message: Json) -> str:
    """Extends a hash over what callers leave alone: the user's words, call ids and final answers."""
    if message.get("role") not in ("user", "assistant"):
        return chain
    ids = [str(call.get("id")) for call in message.get("tool_calls") or ()]
    return fingerprint(chain, *(ids or [without_reminders("".join(texts_of(message.get("content"))))]))


def _restore(hidden: Hidden, reply: Json, *answers: Json) -> Iterator[Json]:
    kept_reasoning = {key: value for key, value in hidden.reasoning.items() if reply.get(key)}
    reply = {key: value for key, value in reply.items() if key not in REASONING} | kept_reasoning
    content = reply.get("content")
    if isinstance(content, str) and hidden.said:
        only_said = content.strip() == hidden.said.strip() and reply.get("tool_calls")
        reply["content"] = None if only_said else content.removeprefix(hidden.said)
    results = list(answers)
    for place, call, result in hidden.calls:
        reply["tool_calls"] = [*reply["tool_calls"][:place], call, *reply["tool_calls"][place:]]
        results.insert(place, result)
    yield from (*hidden.steps, reply, *results)
