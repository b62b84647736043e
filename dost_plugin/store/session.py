"""A session in memory: a cache of its rows in the store, which is checked on every request.

Hosts send the whole history with each request, and several processes may serve one session. So DOST keeps
no position in the conversation. Each step has a key that hashes the history up to it, and the record of a
request is stored under the key of its last step. The records found along a history give the edits that are
in force for it, which is why undo, forks, restarts and subagents need no code of their own.

A request passes through here in four calls:

1. `read` parses the body, reusing the steps that are in memory, and reads every row that the request is
   likely to need in one transaction.
2. `catch_up` applies the records that other processes have added, and gives each new step its number.
3. `save` writes the new steps and the request's record in one transaction.
4. `remember` keeps the conversation for the next request.

A step's number is in its handle, so no two steps may get the same one. If this process served the session's
latest request, it just counts on, and `save` checks that nobody took those numbers meanwhile. Otherwise it
reserves them first, which is one more transaction.
"""

import secrets
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dost_plugin.core.conversation import Json, Step, fingerprint
from dost_plugin.core.pacing import give_way
from dost_plugin.core.request import Controls
from dost_plugin.providers.formats.base import Format
from dost_plugin.providers.formats.parsing import Body, HeadParser, parse_steps, root_key
from dost_plugin.providers.formats.rendering import Renderer
from dost_plugin.store.archive import TokenCounts, step_row
from dost_plugin.store.arrivals import Arrivals
from dost_plugin.store.base import FORKS, Address
from dost_plugin.store.conversation import Conversation, starts_turn, turn_address
from dost_plugin.store.journal import (
    CALIBRATION,
    CONTROLS,
    INFO,
    TIP,
    Journal,
    controls_as_of,
    read_controls,
    read_records,
)
from dost_plugin.store.names import is_unnamed, scope_of, unnamed_placeholder, with_tenant_of
from dost_plugin.store.project import Project
from dost_plugin.store.record import Record, apply_records, edits_after
from dost_plugin.store.summaries import Summaries
from dost_plugin.store.windows import StatedWindows

_MAX_CONVERSATIONS = 16


class Session:
    def __init__(self, journal: Journal, project: str, notify: Callable[[str], None]) -> None:
        self.journal = journal
        self.name = journal.session
        self.is_unnamed = is_unnamed(self.name)
        self.scope = scope_of(self.name)
        self.lock = threading.RLock()
        self.summaries = Summaries(journal, notify)
        self.project = Project(journal, project)
        self.windows = StatedWindows(journal)
        self.arrivals = Arrivals()
        self.conversations: dict[str, Conversation] = {}
        """By the key of their first step, with the most recent last."""
        self.format: Format | None = None
        self.controls = Controls()
        self.calibrations: dict[str, Json] = {}
        """By model."""
        self.outcomes: dict[str, bool] = {}
        """By call id, whether the host says that the call failed."""
        self.tip: Json | None = None
        """The key and number of the latest request's last step, as of the last `refresh`."""
        self.last_used = 0.0
        self.scrubbed_secrets: Sequence[str] = ()
        """The secrets that have been removed from the stored rows."""
        self.info_to_store: Json = {"project": project}
        self._stored_info: Json = {}
        self._token_counts = TokenCounts({})
        self._counter: int | None = None
        """The highest step number in the store, if this process is the last to have taken one."""

    @property
    def latest(self) -> Conversation | None:
        return next(reversed(self.conversations.values()), None)

    def refresh(self, addresses: Sequence[Address] = ()) -> dict[Address, Any]:
        """Reads what other processes may have changed, together with the given rows, and returns the rows."""
        shared = self.project.journal.session
        found = self.journal.store.get_many(
            {
                self.name: [INFO, TIP, CONTROLS, CALIBRATION, *addresses],
                shared: [*self.project.addresses_used],
            }
        )
        rows = found[self.name]
        self.project.set_prefetched(found[shared])
        self.controls = read_controls(rows.get(CONTROLS))
        self.calibrations = rows.get(CALIBRATION, {})
        if rows.get(TIP) != self.tip:
            self.tip = rows.get(TIP)
            self._counter = None
        epoch = self._stored_info.get("epoch")
        self._stored_info = rows.get(INFO, {})
        if self._stored_info.get("epoch") != epoch:
            # The session is new to this process, or it was deleted, or the store was replaced.
            self.conversations.clear()
            self.outcomes.clear()
            self._counter = None
            self._token_counts = self.journal.token_counts()
        return rows

    # A request

    def read(self, body: Body) -> Conversation:
        """Parses a request, and reads the rows that it is likely to need."""
        if not self._stored_info:
            self.refresh()  # This loads the stored token counts, which parsing uses.
        epoch = self._stored_info.get("epoch")
        conversation = self.parse(body)
        addresses = self._addresses_needed(conversation)
        rows = self.refresh(addresses)
        if self._stored_info.get("epoch") != epoch:
            return self.parse(body)
        conversation.rows_read = {address: rows.get(address) for address in addresses}
        return conversation

    def parse(self, body: Body) -> Conversation:
        """Parses a request, and compares it with the conversation in memory. It does not use the store."""
        if body.format is not self.format:
            self.format = body.format
            self.conversations = {}
        old = self._conversation_of(body)
        before = old.history if old else []
        history, identical = parse_steps(body, before, self._token_counts.count)
        head_parser = old.head_parser if old else HeadParser()
        conversation = Conversation(
            head_parser.parse(body, history),
            history,
            head_parser=head_parser,
            renderer=old.renderer if old else Renderer(),
            toolbox=old.toolbox if old else None,
        )

        # A step can keep its key and still differ, as when the host moves a cache marker or blanks a result.
        shared = identical
        while shared < min(len(history), len(before)) and history[shared].key == before[shared].key:
            history[shared] = _with_number(history[shared], before[shared].number)
            if history[shared].content != before[shared].content:
                conversation.changed.append(shared)
            shared += 1
        history[identical:] = map(self.arrivals.apply, history[identical:])
        known = identical
        while known < shared and history[known].full_content == before[known].full_content:
            known += 1

        conversation.known = known
        conversation.unannounced = [*conversation.changed, *range(shared, len(history))]
        conversation.content_keys = self.journal.content_keys(
            history, old.content_keys[:known] if old else ()
        )
        if old and known == len(before):
            conversation.indexes = old.indexes
        if old and old.last and old.last.length <= shared:
            conversation.edits = dict(old.edits)
            conversation.last = old.last
            conversation.stored = old.stored
        return conversation

    def catch_up(self, conversation: Conversation, *, saving: bool) -> None:
        """Brings a conversation up to date with the store. New steps get numbers only if `saving`."""
        if saving and not self._stored_info:
            self.journal.inherit(conversation.history)
            self.refresh()
            conversation.rows_read.clear()
        remembered_content = conversation.last.content_key if conversation.last else None
        if not (conversation.stored and conversation.last and self._apply_new_records(conversation)):
            self._rebuild_edits(conversation)

        # If the last record is of a history with other results, memory cannot say which steps differ.
        last = conversation.last
        results_differ = last is not None and last.content_key not in (
            "",
            remembered_content,
            conversation.content_keys[last.length - 1],
        )
        if results_differ:
            conversation.known = 0
        self._number_steps(conversation, saving=saving, results_differ=results_differ)
        if conversation.head.binds_thinking:
            self._check_thinking(conversation)
        if self.is_unnamed and self.tip and (last is None or last.key != self.tip["key"]):
            # The session has gone on without this conversation, so its later pins may be someone else's.
            records = self.journal.chain(step.key for step in conversation.history)
            self.controls = controls_as_of(records, self.controls)

    def get_rows(self, conversation: Conversation, addresses: Sequence[Address]) -> list[Any]:
        """Returns each row, or None. It goes to the store only for those that `read` did not foresee."""
        missing = [address for address in addresses if address not in conversation.rows_read]
        found = self.journal.get(missing)
        conversation.rows_read.update((address, found.get(address)) for address in missing)
        return [conversation.rows_read[address] for address in addresses]

    def save(self, conversation: Conversation, record: Record) -> bool:
        """Stores the originals together with the edits that hide them, so that neither is there alone.

        Returns False, and stores nothing, if another process took the new steps' numbers or the session was
        deleted meanwhile. The request must then be served again.
        """
        rows = conversation.rows_to_write
        self._add_step_rows(conversation)
        last = conversation.last
        if last is None or last.head != record.head or last.inherited:
            rows["heads", record.head] = [vars(tool) for tool in conversation.head.tools]
        rows[FORKS, record.content_key] = True
        if self.is_unnamed:
            rows[FORKS, self.journal.lookup_key(conversation.history[-1])] = True
        rows["records", record.key] = record.to_json()
        rows[TIP] = {"key": record.key, "number": record.tip}
        info = {**self.info_to_store, **self._stored_info, "keep": self.info_to_store["keep"]}
        if info != self._stored_info:
            info = {"epoch": secrets.token_hex(8), **info}
            rows[INFO] = info

        count = conversation.unreserved
        if not self.journal.store.append(self.name, rows, self.journal.clock(), record.tip - count, count):
            self._counter = None
            conversation.indexes.clear()  # They have read steps whose numbers were wrong.
            return False
        if count:
            self._counter = record.tip
        self.tip = rows[TIP]
        self._stored_info = info
        self.arrivals.memory.pop(conversation.root, None)
        return True

    def remember(self, conversation: Conversation, record: Record, *, stored: bool) -> None:
        conversation.last = record
        conversation.stored = stored
        conversation.changed = []
        conversation.new = []
        conversation.unannounced = []
        conversation.rows_read = {}
        conversation.rows_to_write = {}
        self.conversations.pop(conversation.root, None)
        self.conversations[conversation.root] = conversation
        if len(self.conversations) > _MAX_CONVERSATIONS:
            del self.conversations[next(iter(self.conversations))]

    def draw_holdout(self, share: float, last: Record | None) -> tuple[float, bool]:
        """Returns the holdout's share when this session began, and whether the session is held out."""
        if not share:
            return 0, False
        if not self._stored_info:
            if last and last.inherited:
                # A fork goes on as its parent did, and takes no part in the comparison.
                self.info_to_store["holdout"] = [0, last.held_out]
            else:
                chance = int(fingerprint("holdout", self.name), 16) / 16**24
                self.info_to_store["holdout"] = [share, chance < share]
        drawn_share, held_out = (self._stored_info or self.info_to_store).get("holdout", (0, False))
        return drawn_share, held_out

    def _conversation_of(self, body: Body) -> Conversation | None:
        first_steps = (conversation.history[0] for conversation in self.conversations.values())
        return self.conversations.get(root_key(body, first_steps))

    def _addresses_needed(self, conversation: Conversation) -> list[Address]:
        history = conversation.history
        last = conversation.last
        addresses = _record_addresses(history[last.length - 1 :] if last else history)
        for step in history[conversation.known :]:
            addresses.append(("numbers", step.key))
            addresses += [("outcomes", call.id) for call in step.calls]
            if starts_turn(step):
                addresses.append(turn_address(history[: step.index]))
            if last and step.index == last.length and step.thinking:
                addresses.append(self._thinking_address(conversation, step))
        return addresses

    def _apply_new_records(self, conversation: Conversation) -> bool:
        """Goes on from `conversation.last`. Returns False if that does not give the newest record's edits."""
        last = conversation.last
        steps = conversation.history[last.length - 1 :] if last else conversation.history
        records = read_records(self.get_rows(conversation, _record_addresses(steps)))
        if not records:
            conversation.last = None
            return False
        conversation.last = records[-1]
        reached = apply_records(conversation.edits, last.edits_key if last else "", records)
        return reached == records[-1].edits_key

    def _rebuild_edits(self, conversation: Conversation) -> None:
        conversation.edits = {}
        conversation.last = None
        conversation.indexes = {}
        conversation.known = 0
        if not self._apply_new_records(conversation) and conversation.last:
            # The edits are lost. With these keys blank, the engine makes the whole view again.
            conversation.last = replace(conversation.last, edits_key="", head="", settings_key="")

    def _number_steps(self, conversation: Conversation, *, saving: bool, results_differ: bool) -> None:
        """Gives each step that is not known its number, and the edits that were made to it on arrival."""
        steps = conversation.history[conversation.known :]
        call_ids = [call.id for step in steps for call in step.calls]
        outcomes = self.get_rows(conversation, [("outcomes", call_id) for call_id in call_ids])
        for call_id, failed in zip(call_ids, outcomes, strict=True):
            if failed is not None:
                self.outcomes[call_id] = failed

        rows = self.get_rows(conversation, [("numbers", step.key) for step in steps])
        conversation.new = [step.index for step, row in zip(steps, rows, strict=True) if row is None]
        numbers = iter(self._take_numbers(conversation) if saving else ())
        conversation.unannounced = []
        for step, row in zip(steps, rows, strict=True):
            row = row or {"number": next(numbers, 0), "contents": []}
            self.arrivals.revisions.update(row.get("revised", {}))
            conversation.history[step.index] = self.arrivals.apply(_with_number(step, row["number"]))
            versions = {*row["contents"], *row.get("heard", ())}
            if step.content not in versions:
                conversation.unannounced.append(step.index)
            if results_differ and versions - {step.content}:
                conversation.changed.append(step.index)
            is_stored = step.content in row["contents"]
            if not is_stored or step.full_content not in (step.content, *row.get("full", ())):
                conversation.rows_to_write["numbers", step.key] = row

    def _take_numbers(self, conversation: Conversation) -> range:
        count = len(conversation.new)
        if not count:
            return range(0)
        if self._counter is not None and conversation.new[-1] == len(conversation.history) - 1:
            conversation.unreserved = count
            return range(self._counter + 1, self._counter + count + 1)
        self._counter = self.journal.store.reserve(self.name, count, self.journal.clock())
        return range(self._counter - count + 1, self._counter + 1)

    def _check_thinking(self, conversation: Conversation) -> None:
        """Finds out if a reply answered another view: an earlier one of its request, or another session's."""
        last = conversation.last
        history = conversation.history
        if last is None and any(step.thinking for step in history):
            conversation.has_foreign_thinking = self._was_served_elsewhere(history)
        for step in history[last.length if last else 0 :]:
            if not step.thinking:
                continue
            address = self._thinking_address(conversation, step)
            if last and step.index == last.length:
                view = fingerprint(last.edits_key, last.head, last.settings_key, str(last.thinking_from))
                signed_against = self.get_rows(conversation, [address])[0] or view
                conversation.rows_to_write[address] = signed_against
                conversation.has_foreign_thinking = signed_against != view
            else:
                conversation.rows_to_write[address] = "unknown"

    def _was_served_elsewhere(self, history: Sequence[Step]) -> bool:
        """Whether any session of this tenant, named or not, has served a start of this history."""
        keys = []
        for name in ("", unnamed_placeholder(self.info_to_store["project"])):
            keys += replace(self.journal, session=with_tenant_of(self.name, name)).content_keys(history)
        return bool(self.journal.store.find(keys))

    def _thinking_address(self, conversation: Conversation, step: Step) -> Address:
        assert self.format
        blocks = [block for message in step.messages for block in self.format.signed_thinking(message)]
        return "signed", fingerprint(conversation.history[max(step.index - 1, 0)].key, repr(blocks))

    def _add_step_rows(self, conversation: Conversation) -> None:
        rows = conversation.rows_to_write
        for step in conversation.history[conversation.known :]:
            give_way()
            row = rows.get(("numbers", step.key))
            if row is None:
                continue
            parent = conversation.history[step.index - 1] if step.index else None
            rows["steps", f"{step.number} {step.full_content}"] = step_row(step, parent, len(row["contents"]))
            row["contents"] = [*row["contents"], step.content]
            row["sizes"] = TokenCounts.of(step)
            if step.full_content != step.content:
                row["full"] = [*row.get("full", ()), step.full_content]
            if revisions := self.arrivals.revisions_of(step):
                row["revised"] = row.get("revised", {}) | revisions

    # Between requests

    def resume(self, number: int | None = None) -> Conversation | None:
        """Returns the newest conversation that holds the step of this number, or else the latest one."""
        self.refresh()
        if self.tip is None:
            return None
        latest = self._in_memory(self.tip["key"])
        if latest and (number is None or any(step.number == number for step in latest.history)):
            return latest
        archive = self.journal.archive()
        history = archive.history(self.tip["number"])
        if number in archive.by_number and all(step.number != number for step in history):
            history = archive.history(archive.newest_after(number))
        return self._from_store(history)

    def resume_at(self, record: Record) -> Conversation | None:
        """Returns the conversation as it was in one request, whatever the session has gone on to."""
        self.refresh()
        if conversation := self._in_memory(record.key):
            return conversation
        stored = self.journal.record(record.key)
        return self._from_store(self.journal.archive().history(stored.tip)) if stored else None

    def read_record(self, key: str) -> Record | None:
        """Refreshes the session, and returns the record of the request that ended with this step."""
        rows = self.refresh([("records", key)])
        return next(iter(read_records([rows.get(("records", key))])), None)

    def update_record(self, record: Record, other_rows: Mapping[Address, Any] | None = None) -> None:
        """Stores a record again, with what has become known about its request since it was sent."""
        self.journal.put({**(other_rows or {}), ("records", record.key): record.to_json()})
        for conversation in self.conversations.values():
            last = conversation.last
            if conversation.stored and last and (last.key, last.edits_key) == (record.key, record.edits_key):
                conversation.last = record

    def key_of(self, json: Json) -> str | None:
        """Returns the key of the last step of a request that this process has served."""
        body = Body.read(self.format, json) if self.format else None
        if body is None:
            return None
        conversation = self._conversation_of(body)
        history, _ = parse_steps(body, conversation.history if conversation else ())
        return history[-1].key

    def set_outcome(self, call_id: str, failed: bool) -> None:
        if self.outcomes.get(call_id) == failed:
            return
        self.journal.put({("outcomes", call_id): failed})
        self.outcomes[call_id] = failed
        for conversation in self.conversations.values():
            if any(call.id == call_id for step in conversation.history for call in step.calls):
                conversation.indexes.clear()

    def _in_memory(self, key: str) -> Conversation | None:
        latest = self.latest
        return latest if latest and latest.stored and latest.last and latest.last.key == key else None

    def _from_store(self, history: list[Step]) -> Conversation | None:
        records = self.journal.chain(step.key for step in history)
        if not records:
            return None
        self.outcomes.update(self.journal.store.table(self.name, "outcomes"))
        return Conversation(self.journal.head(records[-1]), history, edits_after(records), records[-1])


def _record_addresses(steps: Iterable[Step]) -> list[Address]:
    return [("records", step.key) for step in steps]


def _with_number(step: Step, number: int) -> Step:
    return step if step.number == number else replace(step, number=number)
