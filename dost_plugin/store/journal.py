"""One session's rows in the store, and what they mean.

| Table      | Key                | Row                                                          |
|------------|--------------------|--------------------------------------------------------------|
| `session`  | `info`             | Project, retention, holdout, and an epoch for each new start  |
| `session`  | `tip`              | The key and number of the latest request's last step          |
| `session`  | `controls`         | `Controls`                                                    |
| `session`  | `learned`          | By model, what reported usage has taught                      |
| `numbers`  | step key           | Its number, its contents' hashes, `Sizes` and `Arrivals`      |
| `steps`    | number and content | The originals. A step that the host changed has several rows. |
| `records`  | step key           | `Record`, of the request that ended with that step            |
| `heads`    | head key           | The host's tools                                              |
| `outcomes` | call id            | Whether the call failed, by the host's word                   |
| `turns`    | step key           | Set once the turn that began there has been reported as ended |
| `signed`   | hash of thinking   | The view that it was signed against                           |
| `summaries`| step key           | `Summary`, of the history up to that step                     |
| `forks`    | see `fork_keys`    | Lets a fork find this session                                 |
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any

from dost_plugin.core.controls import Controls
from dost_plugin.core.conversation import Head, Json, Schema, Step, fingerprint
from dost_plugin.core.edits import Edit
from dost_plugin.core.services import Summary
from dost_plugin.store.archive import Archive, Sizes
from dost_plugin.store.base import Address, Store, UnreadableSession
from dost_plugin.store.record import Record, edits_after
from dost_plugin.store.rows import MALFORMED, load

INFO, TIP, CONTROLS, LEARNED = (("session", key) for key in ("info", "tip", "controls", "learned"))
_FREE_FORM = ("hidden", "project")  # tables whose rows others shape
_PROSE = ("text", "system", "reason", "hint", "memory", "pins", "focus", "description", "parameters")
_SCOPE = "\x1f"


def scoped(tenant: str, session: str) -> str:
    """A session id that no other tenant can name, or fork from."""
    return f"{fingerprint(tenant)}{_SCOPE}{session}"


def tenant_of(session: str) -> str:
    """A hash of the tenant that `scoped` was given; empty for any other id."""
    return session.partition(_SCOPE)[0] if _SCOPE in session else ""


@dataclass(frozen=True)
class Journal:
    store: Store
    session: str
    clock: Callable[[], float]

    def get(self, addresses: Iterable[Address]) -> dict[Address, Any]:
        wanted = list(addresses)
        return self.store.get(self.session, wanted) if wanted else {}

    def row(self, address: Address) -> Any:
        return self.get([address]).get(address)

    def put(self, rows: Mapping[Address, Any]) -> None:
        self.store.put(self.session, rows, self.clock())

    def project(self) -> str | None:
        """The folder that the host ran in; None if nothing is stored under this id."""
        with self._reading():
            project: str | None = (self.row(INFO) or {}).get("project")
            return project

    def controls(self) -> Controls:
        with self._reading():
            return read_controls(self.row(CONTROLS))

    def set_controls(self, controls: Controls) -> None:
        self.put({CONTROLS: asdict(controls)})

    def records(self) -> list[Record]:
        """One for each request, of every conversation in the session, oldest first."""
        with self._reading():
            records = map(Record.from_json, self.store.table(self.session, "records").values())
            return sorted(records, key=lambda record: record.tip)

    def record(self, key: str | None = None) -> Record | None:
        """By default, of the latest request."""
        with self._reading():
            key = key or (self.row(TIP) or {}).get("key")
            row = key and self.row(("records", key))
            return Record.from_json(row) if row else None

    def edits(self, history: Sequence[Step]) -> dict[str, Edit]:
        """The edits that were in force for this history."""
        return edits_after(self.chain(step.key for step in history))

    def chain(self, keys: Iterable[str]) -> list[Record]:
        """A record that cannot be read is left out, so that the session's view is made again."""
        addresses, records = [("records", key) for key in keys], []
        rows = self.get(addresses)
        for address in filter(rows.__contains__, addresses):
            with suppress(*MALFORMED):
                records.append(Record.from_json(rows[address]))
        return records

    def head(self, record: Record) -> Head:
        with self._reading():
            tools = tuple(load(Schema, tool) for tool in self.row(("heads", record.head)) or ())
        return Head(record.model, record.head, record.figures.system_tokens, tools)

    def archive(self) -> Archive:
        with self._reading():
            return Archive(self.store.table(self.session, "steps"))

    def sizes(self) -> Sizes:
        rows = self.store.table(self.session, "numbers").values()
        return Sizes({name: size for row in rows for name, size in row.get("sizes", {}).items()})

    def summaries(self) -> dict[str, Summary]:
        """Every call to the summary model, by step key. One that failed has no text."""
        with self._reading():
            return {
                key: load(Summary, row) for key, row in self.store.table(self.session, "summaries").items()
            }

    def save_summary(self, key: str, summary: Summary) -> None:
        if self.project() is not None:  # else the session was forgotten while the model wrote
            self.put({("summaries", key): asdict(summary)})

    def fork_keys(self, history: Sequence[Step], earlier: Sequence[str] = ()) -> list[str]:
        """A second chain, which covers result bodies too: a fork inherits only what it has itself."""
        keys = list(earlier)
        tenant = tenant_of(self.session)
        for step in history[len(keys) :]:
            keys.append(fingerprint(keys[-1] if keys else tenant, step.key, step.content))
        return keys

    def inherit(self, history: Sequence[Step]) -> None:
        """Copies what another session knows of the start of this history, so that the view goes on."""
        keys = self.fork_keys(history)
        found = self.store.find(keys[1:])
        depth = max((index for index, key in enumerate(keys) if key in found), default=None)
        if depth is None:
            return
        shared = history[: depth + 1]
        wanted = [(table, step.key) for step in shared for table in ("numbers", "records", "summaries")]
        wanted += [("outcomes", call.id) for step in shared for call in step.calls]
        rows = self.store.get(found[keys[depth]], [*wanted, CONTROLS, LEARNED])
        for (table, key), row in rows.items():
            if table == "numbers":  # the contents are stored again, from this session's own history
                rows[table, key] = {**row, "contents": [], "heard": [*row.get("heard", ()), *row["contents"]]}
            elif table in ("records", "summaries"):
                row["inherited"] = True
        highest = max((row["number"] for (table, _), row in rows.items() if table == "numbers"), default=0)
        if self.store.reserve(self.session, highest, self.clock()) == highest:
            self.put(rows)

    def scrub(self, mask: Callable[[Any], Any]) -> bool:
        """Rewrites every stored text that `mask` changes. False if there was none."""
        changed = {
            (table, key): clean
            for table in ("session", "numbers", "steps", "records", "summaries", "heads", *_FREE_FORM)
            for key, row in self.store.table(self.session, table).items()
            if (clean := mask(row) if table in _FREE_FORM else _scrubbed(row, mask)) != row
        }
        if changed:
            self.put(changed)
            self.store.purge()
        return bool(changed)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except MALFORMED as error:
            raise UnreadableSession(
                f"A stored row of session {self.session!r} cannot be read ({type(error).__name__}: {error}). "
                "`dost forget --session` deletes the session."
            ) from error


def _scrubbed(value: Any, mask: Callable[[Any], Any], name: str = "") -> Any:
    """Only prose is masked: a short secret could also be part of a hash or of a field's name."""
    if name in _PROSE:
        return mask(value)
    if name == "parts":
        return [[kind, mask(text), *rest] for kind, text, *rest in value]
    if isinstance(value, dict):
        return {key: _scrubbed(item, mask, key) for key, item in value.items()}
    return [_scrubbed(item, mask) for item in value] if isinstance(value, list) else value


def read_controls(row: Json | None) -> Controls:
    return load(Controls, row or {})
