"""The calls to DOST that a wrapped `completion` kept from its caller.

The caller's history lacks them, but the model's must not: a `compress` call holds only while it is in
the history, and recalled text is read in the call's result. So each is stored under the reply that
the caller did get, and put back wherever that reply appears.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from dost_plugin import Dost
from dost_plugin.conversation import Json, fingerprint, without_reminders
from dost_plugin.errors import StoreError
from dost_plugin.hosts.sessions import texts_of
from dost_plugin.store import FORKS

REASONING = ("reasoning_content", "thinking_blocks", "reasoning_items")
_TABLE = "hidden"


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
    """The hidden steps of one history. While the store fails there are none, and the engine says why."""

    def __init__(self, dost: Dost, session: str, history: list[Json]) -> None:
        self._engine, self._session, self._history = dost.engine, session, history
        self._replies: dict[int, str] = {}
        self._end = ""
        for index, message in enumerate(history):
            self._end = _link(self._end, message)
            if message.get("role") == "assistant":
                self._replies[index] = self._end

    def spliced(self) -> list[Json]:
        """The history as the model lived it."""
        rows: dict[str, Json] = {}
        with suppress(StoreError):
            rows = self._load()
        messages = list(self._history)
        for index, key in reversed(self._replies.items()):
            if key in rows:
                end = index + 1
                while end < len(messages) and messages[end].get("role") == "tool":
                    end += 1
                messages[index:end] = _restore(Hidden(**rows[key]), *messages[index:end])
        return messages

    def keep(self, reply: Json, hidden: Hidden) -> None:
        with suppress(StoreError):
            self._save({_link(self._end, reply): vars(hidden)})

    def _load(self) -> dict[str, Json]:
        store = self._engine.store()
        rows = store.table(self._session, _TABLE)
        if rows or not self._replies:
            return rows
        # A history that began under another session id brings its hidden steps along. The empty row
        # records that the search was made.
        for key, owner in store.find(list(self._replies.values())).items():
            if row := store.get(owner, [(_TABLE, key)]).get((_TABLE, key)):
                rows[key] = row
        self._save({"": {}, **rows})
        return rows

    def _save(self, rows: dict[str, Json]) -> None:
        addressed = {(_TABLE, key): row for key, row in rows.items()}
        findable = {(FORKS, key): True for key in rows if key}
        self._engine.store().put(self._session, addressed | findable, self._engine.clock())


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
