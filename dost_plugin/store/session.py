"""A session in memory: a cache of its journal, checked against the store on every request."""

import secrets
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from dost_plugin.core.controls import Controls
from dost_plugin.core.conversation import Json, Step, fingerprint
from dost_plugin.core.errors import StoreError
from dost_plugin.core.pacing import give_way
from dost_plugin.core.services import Summary
from dost_plugin.providers.formats.base import Format
from dost_plugin.providers.formats.parsing import Body, HeadParser, parse_steps, root_key
from dost_plugin.providers.formats.rendering import Renderer
from dost_plugin.store.archive import Sizes, step_row
from dost_plugin.store.arrivals import Arrivals
from dost_plugin.store.base import FORKS, Address
from dost_plugin.store.journal import CONTROLS, INFO, LEARNED, TIP, Journal, read_controls
from dost_plugin.store.project import Project
from dost_plugin.store.record import Record, advance, edits_after
from dost_plugin.store.summaries import Summaries
from dost_plugin.store.thread import Thread

_MOST_THREADS = 16


class _Shelf(Journal):
    def summaries(self) -> dict[str, Summary]:
        try:
            return super().summaries()
        except StoreError:  # a guard must write its digest in an outage too
            return {}


class Session:
    def __init__(self, journal: Journal, project: str, notify: Callable[[str], None]) -> None:
        self.journal = journal
        self.lock = threading.RLock()
        self.summaries = Summaries(_Shelf(journal.store, journal.session, journal.clock), notify)
        self.project = Project(journal, project)
        self.arrivals = Arrivals()
        self.threads: dict[str, Thread] = {}
        """By their root, the latest last."""
        self.controls = Controls()
        self.learned: dict[str, Json] = {}
        self.outcomes: dict[str, bool] = {}
        self.used = 0.0
        self.about: Json = {"project": project}
        """What the row `INFO` should say."""
        self._info: Json = {}
        self._format: Format | None = None
        self._sizes = Sizes({})

    @property
    def latest(self) -> Thread | None:
        return next(reversed(self.threads.values()), None)

    def refresh(self) -> Json | None:
        """Reads what other processes may have changed, and returns the latest request's tip."""
        rows = self.journal.get([INFO, TIP, CONTROLS, LEARNED])
        self.controls, self.learned = read_controls(rows.get(CONTROLS)), rows.get(LEARNED, {})
        before, self._info = self._info, rows.get(INFO, {})
        if self._info.get("epoch") != before.get("epoch"):  # forgotten, expired, or the store was replaced
            self.threads.clear()
            self.outcomes.clear()
            self._sizes = self.journal.sizes()
        return rows.get(TIP)

    def draw(self, share: float, last: Record | None) -> tuple[float, bool]:
        """The holdout's share when this session began, and whether it is held out. A fork takes no part."""
        if not self._info and share:
            chance = int(fingerprint("holdout", self.journal.session), 16) / 16**24
            self.about["holdout"] = [0, last.held_out] if last and last.inherited else [share, chance < share]
        drawn, held_out = (self._info or self.about).get("holdout", (0, False))
        return (drawn, held_out) if share else (0, False)

    def follow(self, body: Body) -> Thread:
        """The thread for a request, from memory alone."""
        if body.format is not self._format:  # the same messages mean other things in another format
            self._format, self.threads = body.format, {}
        old = self._thread_of(body)
        heads, before = (old.heads, old.history) if old else (HeadParser(), [])
        history, same = parse_steps(body, before, self._sizes.measure)
        thread = Thread(
            heads.parse(body, history), history, heads=heads, renderer=old.renderer if old else Renderer()
        )
        shared = same
        while shared < min(len(history), len(before)) and history[shared].key == before[shared].key:
            history[shared] = _numbered(history[shared], before[shared].number)
            if history[shared].content != before[shared].content:
                thread.changed.append(shared)
            shared += 1
        history[same:] = map(self.arrivals.apply, history[same:])
        differing = (i for i in range(same, shared) if history[i].full_content != before[i].full_content)
        thread.known = next(differing, shared)
        thread.unheard = [*thread.changed, *range(shared, len(history))]
        thread.contents = self.journal.fork_keys(history, old.contents[: thread.known] if old else ())
        if old and thread.known == len(before):
            thread.indexes = old.indexes
        if old and old.last and old.last.length <= shared:
            thread.edits, thread.last, thread.stored = dict(old.edits), old.last, old.stored
        return thread

    def _thread_of(self, body: Body) -> Thread | None:
        return self.threads.get(root_key(body, (thread.history[0] for thread in self.threads.values())))

    def catch_up(self, thread: Thread, *, saving: bool) -> None:
        """Brings a thread up to date with the store, where other processes may have served it."""
        if not self._info and saving:
            self.journal.inherit(thread.history)
            self.refresh()
        remembered = thread.last.contents if thread.last else None
        if not (thread.stored and thread.last and self._read_records(thread)):
            thread.edits, thread.last, thread.indexes, thread.known = {}, None, {}, 0
            if not self._read_records(thread) and thread.last:  # the view is made again
                thread.last = replace(thread.last, stamp="", head="", situation="")
        last = thread.last
        # The record is of a history with other results, and memory cannot say which.
        differs = last is not None and last.contents not in ("", remembered, thread.contents[last.length - 1])
        thread.known = 0 if differs else thread.known
        self._number(thread, saving, differs)
        if thread.head.binds_thinking:
            self._match_reply(thread)

    def _read_records(self, thread: Thread) -> bool:
        """Goes on from the thread's last record. False if the edits of the newest cannot be rebuilt."""
        since, stamp = (thread.last.length - 1, thread.last.stamp) if thread.last else (0, "")
        records = self.journal.chain(step.key for step in thread.history[since:])
        thread.last = records[-1] if records else None
        return thread.last is not None and advance(thread.edits, stamp, records) == thread.last.stamp

    def _number(self, thread: Thread, saving: bool, differs: bool) -> None:
        """Gives each step that is not known its number, and what the strategies made of its results."""
        journal, history, unsure = self.journal, thread.history, thread.history[thread.known :]
        calls = [("outcomes", call.id) for step in unsure for call in step.calls]
        rows = journal.get([*(("numbers", step.key) for step in unsure), *calls])
        self.outcomes.update((address[1], rows[address]) for address in calls if address in rows)
        unknown = sum(("numbers", step.key) not in rows for step in unsure) if saving else 0
        number = journal.store.reserve(journal.session, unknown, journal.clock()) - unknown if unknown else 0
        thread.unheard = []
        for step in unsure:
            row = rows.get(("numbers", step.key))
            if row is None:
                number += saving
                row = {"number": number, "contents": []}
                thread.new.append(step.index)
            self.arrivals.revised.update(row.get("revised", {}))
            history[step.index] = self.arrivals.apply(_numbered(step, row["number"]))
            versions = {*row["contents"], *row.get("heard", ())}
            if step.content not in versions:
                thread.unheard.append(step.index)
            if differs and versions - {step.content}:
                thread.changed.append(step.index)
            if step.content not in row["contents"] or step.full_content not in (
                step.content,
                *row.get("full", ()),
            ):
                thread.rows["numbers", step.key] = row

    def _match_reply(self, thread: Thread) -> None:
        """Finds a reply to another view: an earlier one of the same request, or another session's."""
        assert self._format
        last, signed = thread.last, self._format.signed_thinking
        start = last.length if last else 0
        if last is None and any(step.thinking for step in thread.history):
            thread.stray_reply = bool(self.journal.store.find(thread.contents))
        for step in thread.history[start:]:
            if step.thinking:
                blocks = [block for message in step.messages for block in signed(message)]
                address = "signed", fingerprint(thread.history[max(step.index - 1, 0)].key, repr(blocks))
                if last and step.index == start:
                    view = fingerprint(last.stamp, last.head, last.situation, str(last.thinking_from))
                    thread.rows[address] = self.journal.row(address) or view
                    thread.stray_reply = thread.rows[address] != view
                else:
                    thread.rows[address] = "unknown"

    def save(self, thread: Thread, record: Record) -> bool:
        """Stores the originals with the edits that hide them, so that neither is there without the other.

        False if the earlier originals went missing meanwhile, as when the store proved damaged.
        """
        rows, history = thread.rows, thread.history
        for step in history[thread.known :]:
            give_way()
            if row := rows.get(("numbers", step.key)):
                parent = history[step.index - 1] if step.index else None
                rows["steps", f"{step.number} {step.full_content}"] = step_row(
                    step, parent, len(row["contents"])
                )
                row.update(contents=[*row["contents"], step.content], sizes=Sizes.of(step))
                if step.full_content != step.content:
                    row["full"] = [*row.get("full", ()), step.full_content]
                if revised := self.arrivals.of(step):
                    row["revised"] = row.get("revised", {}) | revised
        if thread.last is None or thread.last.head != record.head or thread.last.inherited:
            rows["heads", record.head] = [vars(tool) for tool in thread.head.tools]
        rows[FORKS, record.contents] = True
        rows["records", record.key] = record.to_json()
        rows[TIP] = {"key": record.key, "number": record.tip}
        info = {**self.about, **self._info, "keep": self.about["keep"]}
        if info != self._info:
            rows[INFO] = info = {"epoch": secrets.token_hex(8), **info}
        self.journal.put(rows)
        self._info = info
        if self.journal.project() is None:
            self.journal.store.forget(self.journal.session)
            return False
        self.arrivals.memory.pop(thread.root, None)
        return True

    def amend(self, key: str, rows: Mapping[Address, Any], **changes: Any) -> Record | None:
        """Adds what has become known of a request since it was sent."""
        if record := self.journal.record(key):
            record = replace(record, **changes)
            self.journal.put({**rows, ("records", key): record.to_json()})
            for thread in self.threads.values():
                if (
                    thread.stored
                    and thread.last
                    and (thread.last.key, thread.last.stamp) == (key, record.stamp)
                ):
                    thread.last = record
        return record

    def remember(self, thread: Thread) -> None:
        thread.changed, thread.new, thread.unheard, thread.rows = [], [], [], {}
        self.threads.pop(thread.root, None)
        self.threads[thread.root] = thread
        if len(self.threads) > _MOST_THREADS:
            del self.threads[next(iter(self.threads))]

    def resume(self, number: int | None = None) -> Thread | None:
        """Between requests: the newest conversation that holds this step, else the latest request's."""
        tip = self.refresh()
        latest = self.latest
        if tip is None:
            return None
        current = latest and latest.stored and latest.last and latest.last.key == tip["key"]
        if latest and current and (number is None or any(step.number == number for step in latest.history)):
            return latest
        archive = self.journal.archive()
        history = archive.history(tip["number"])
        if number in archive.by_number and all(step.number != number for step in history):
            history = archive.history(archive.newest_after(number))
        records = self.journal.chain(step.key for step in history)
        if not records:
            return None
        self.outcomes.update(self.journal.store.table(self.journal.session, "outcomes"))
        return Thread(self.journal.head(records[-1]), history, edits_after(records), records[-1])

    def tip_of(self, json: Json) -> str:
        """The key of the last step of a request that has been served."""
        body = Body.read(self._format, json) if self._format else None
        thread = self._thread_of(body) if body else None
        return parse_steps(body, thread.history if thread else ())[0][-1].key if body else "none"

    def set_outcome(self, call_id: str, failed: bool) -> None:
        if self.outcomes.get(call_id) == failed:
            return
        self.journal.put({("outcomes", call_id): failed})
        self.outcomes[call_id] = failed
        for thread in self.threads.values():
            if any(call.id == call_id for step in thread.history for call in step.calls):
                thread.indexes.clear()


def _numbered(step: Step, number: int) -> Step:
    return step if step.number == number else replace(step, number=number)
