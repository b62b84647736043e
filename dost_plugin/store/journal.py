"""One session's rows in the store, and what they mean.

| Table       | Key                | Row                                                            |
|-------------|--------------------|----------------------------------------------------------------|
| `session`   | `info`             | The project, retention, holdout, and a random `epoch`          |
| `session`   | `tip`              | The key and number of the latest request's last step           |
| `session`   | `controls`         | `Controls`                                                     |
| `session`   | `learned`          | The calibration of each model                                  |
| `numbers`   | step key           | The step's number, hashes of its versions, and its token counts |
| `steps`     | number and content | The original. A step that the host changed has several rows.   |
| `records`   | step key           | The `Record` of the request that ended with that step          |
| `heads`     | head key           | The host's tools                                               |
| `outcomes`  | call id            | Whether the host says that the call failed                     |
| `turns`     | step key           | Set once the turn that began at that step has ended            |
| `signed`    | hash of thinking   | The view that the thinking was signed against                  |
| `summaries` | step key           | The `Summary` of the history up to that step                   |
| `hidden`    | chosen by the host | Messages that the model saw and the host's history lacks       |
| `forks`     | various hashes     | Lets a request or a tool call find this session                |
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from dost_plugin.core.conversation import Head, Json, Schema, Step, fingerprint
from dost_plugin.core.edits import Edit, Note
from dost_plugin.core.request import Controls
from dost_plugin.core.services import Summary
from dost_plugin.store.archive import Archive, TokenCounts
from dost_plugin.store.base import FORKS, Address, Store, UnreadableSession
from dost_plugin.store.names import is_unnamed, scope_of
from dost_plugin.store.record import SWITCHED_OFF, Record, edits_after
from dost_plugin.store.rows import MALFORMED, load

INFO = ("session", "info")
TIP = ("session", "tip")
CONTROLS = ("session", "controls")
CALIBRATION = ("session", "learned")

# Scrubbing masks these fields in DOST's own rows, and every string in the tables that others fill.
_TEXT_FIELDS = (
    "text",
    "user_text",
    "system",
    "reason",
    "hint",
    "memory",
    "pins",
    "focus",
    "description",
    "parameters",
)
_OWN_TABLES = ("session", "numbers", "steps", "records", "summaries", "heads")
_FREE_FORM_TABLES = ("hidden", "project")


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
        """Returns the folder that the host ran in, or None if nothing is stored under this id."""
        with self._reading():
            project: str | None = (self.row(INFO) or {}).get("project")
            return project

    def controls(self) -> Controls:
        with self._reading():
            return read_controls(self.row(CONTROLS))

    def set_controls(self, controls: Controls) -> None:
        self.put({CONTROLS: asdict(controls)})

    def copy_pins_from(self, session: str) -> None:
        if pins := replace(self, session=session).controls().pins:
            controls = self.controls()
            self.set_controls(replace(controls, pins=tuple(dict.fromkeys(pins + controls.pins))))

    def records(self) -> list[Record]:
        """Returns a record for each request of every conversation in the session, oldest first."""
        with self._reading():
            records = map(Record.from_json, self.store.table(self.session, "records").values())
            return sorted(records, key=lambda record: record.tip)

    def record(self, key: str | None = None) -> Record | None:
        """Returns the record of the request that ended with this step, by default the latest request's."""
        with self._reading():
            key = key or self.latest_key()
            row = key and self.row(("records", key))
            return Record.from_json(row) if row else None

    def latest_key(self) -> str | None:
        """Returns the key of the last step of the latest request."""
        key: str | None = (self.row(TIP) or {}).get("key")
        return key

    def last_served(self, history: Sequence[Step]) -> int | None:
        """Returns the index of the last of these steps with which a stored request ended."""
        if is_unnamed(self.session):
            owners = self.store.find([self.lookup_key(step) for step in history])
            served = [step.index for step in history if self.lookup_key(step) in owners]
        else:
            rows = self.get(("records", step.key) for step in history)
            served = [step.index for step in history if ("records", step.key) in rows]
        return max(served, default=None)

    def chain(self, keys: Iterable[str]) -> list[Record]:
        """Returns the records of the requests that ended with these steps, in the same order."""
        addresses = [("records", key) for key in keys]
        rows = self.get(addresses)
        return read_records(rows.get(address) for address in addresses)

    def edits(self, history: Sequence[Step]) -> dict[str, Edit]:
        """Returns the edits that were in force for this history."""
        return edits_after(self.chain(step.key for step in history))

    def head(self, record: Record) -> Head:
        with self._reading():
            tools = tuple(load(Schema, tool) for tool in self.row(("heads", record.head)) or ())
        return Head(record.model, record.head, record.figures.system_tokens, tools)

    def archive(self) -> Archive:
        with self._reading():
            return Archive(self.store.table(self.session, "steps"))

    def token_counts(self) -> TokenCounts:
        rows = self.store.table(self.session, "numbers").values()
        return TokenCounts({name: size for row in rows for name, size in row.get("sizes", {}).items()})

    def summaries(self) -> dict[str, Summary]:
        """Returns every call to the summary model, by step key. One that failed has no text."""
        with self._reading():
            rows = self.store.table(self.session, "summaries")
            return {key: load(Summary, row) for key, row in rows.items()}

    def save_summary(self, key: str, summary: Summary) -> None:
        # The user may have deleted the session while the model was writing.
        if self.project() is not None:
            self.put({("summaries", key): asdict(summary)})

    def content_keys(self, history: Sequence[Step], known: Sequence[str] = ()) -> list[str]:
        """Returns a hash for each step that covers the history up to it, with the text of its results.

        A fork finds its parent by these, so it inherits only what its own history holds. `known` are the
        keys of the first steps, where the caller has them already.
        """
        keys = list(known)
        previous = keys[-1] if keys else scope_of(self.session)
        for step in history[len(keys) :]:
            previous = fingerprint(previous, step.key, step.content)
            keys.append(previous)
        return keys

    def lookup_key(self, step: Step) -> str:
        """Returns the key by which an unnamed conversation is found after its host has blanked results."""
        return fingerprint(scope_of(self.session), step.key)

    def inherit(self, history: Sequence[Step]) -> None:
        """Copies what another session knows of the start of this history, so that a fork keeps its view."""
        keys = self.content_keys(history)
        unnamed = is_unnamed(self.session)
        # Named sessions that share only their first message are unrelated. An unnamed conversation may have
        # had its first request served in another one's session.
        parents = self.store.find(keys if unnamed and len(keys) > 1 else keys[1:])
        depth = max((index for index, key in enumerate(keys) if key in parents), default=None)
        if depth is None:
            return
        shared = history[: depth + 1]
        wanted = [(table, step.key) for step in shared for table in ("numbers", "records", "summaries")]
        wanted += [("outcomes", call.id) for step in shared for call in step.calls]
        rows = self.store.get(parents[keys[depth]], [*wanted, CONTROLS, CALIBRATION])
        if unnamed:
            records = read_records(rows.get(("records", step.key)) for step in shared)
            rows[CONTROLS] = asdict(controls_as_of(records, read_controls(rows.get(CONTROLS))))
        for (table, key), row in rows.items():
            if table == "numbers":
                # The originals are not copied. This session stores them from its own history.
                rows[table, key] = {**row, "contents": [], "heard": [*row.get("heard", ()), *row["contents"]]}
            elif table in ("records", "summaries"):
                row["inherited"] = True
        highest = max((row["number"] for (table, _), row in rows.items() if table == "numbers"), default=0)
        if self.store.reserve(self.session, highest, self.clock()) == highest:
            self.put(rows)

    def claim_call(self, call_id: str) -> None:
        self.put({(FORKS, call_key(call_id)): True})

    def save_hidden_steps(self, key: str, steps: Json) -> None:
        self.put({("hidden", key): steps, (FORKS, self._hidden_key(key)): True})

    def hidden_steps(self, keys: Sequence[str]) -> dict[str, Json]:
        """Returns the hidden steps under these keys: this session's, or those of any with the same scope."""
        found = {key: row for (_, key), row in self.get(("hidden", key) for key in keys).items()}
        missing = {self._hidden_key(key): key for key in keys if key not in found}
        for hidden_key, owner in self.store.find(list(missing)).items():
            key = missing[hidden_key]
            if row := replace(self, session=owner).row(("hidden", key)):
                found[key] = row
        return found

    def _hidden_key(self, key: str) -> str:
        scope = scope_of(self.session)
        return fingerprint(scope, key) if scope else key

    def scrub(self, mask: Callable[[Any], Any]) -> bool:
        """Rewrites every stored text that `mask` changes. Returns whether there was any."""
        changed = {}
        for table in (*_OWN_TABLES, *_FREE_FORM_TABLES):
            for key, row in self.store.table(self.session, table).items():
                clean = mask(row) if table in _FREE_FORM_TABLES else _scrubbed(row, mask)
                if clean != row:
                    changed[table, key] = clean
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


def call_key(call_id: str) -> str:
    """Returns the key in the table `FORKS` by which a tool call finds its session."""
    return f"call:{call_id}"


def read_controls(row: Json | None) -> Controls:
    return load(Controls, row or {})


def read_records(rows: Iterable[Json | None]) -> list[Record]:
    """Leaves out a row that cannot be read, which makes the engine build the view again."""
    records = []
    for row in filter(None, rows):
        with suppress(*MALFORMED):
            records.append(Record.from_json(row))
    return records


def controls_as_of(records: Sequence[Record], controls: Controls) -> Controls:
    """Returns the part of a session's controls that was already in force for the last of these requests.

    An unnamed conversation that branches off may be another person's. It must not get a pin that was added
    after the point where the two part.
    """
    if not records:
        return Controls()
    last = records[-1]
    notes = [edit.text for edit in edits_after(records).values() if isinstance(edit, Note)]
    return Controls(
        off=controls.off and last.settings_key == SWITCHED_OFF,
        sweep=last.sweep,
        compress=last.compress,
        pins=tuple(pin for pin in controls.pins if any(note.endswith(pin) for note in notes)),
        restored=tuple(number for number in controls.restored if number <= last.tip),
    )


def _scrubbed(value: Any, mask: Callable[[Any], Any], field: str = "") -> Any:
    """Masks only the fields that hold text, since a short secret could also occur in a hash or a name."""
    if field in _TEXT_FIELDS:
        return mask(value)
    if field == "parts":
        return [[kind, mask(text), *rest] for kind, text, *rest in value]
    if isinstance(value, dict):
        return {key: _scrubbed(item, mask, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item, mask) for item in value]
    return value
