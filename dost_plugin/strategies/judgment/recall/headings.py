"""Writes the line above each recalled text: whose it is, how old it is, and whether its file has changed.

Recalled text looks as current as any other. Without a warning, a model that recalls `LIMIT = 10` would
rely on it, although it set the limit to 250 a few steps later.
"""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from dost_plugin.core.conversation import Call, Part, Step
from dost_plugin.core.request import Request
from dost_plugin.reading import (
    FileEvent,
    FileHistory,
    files_changed,
    files_read,
    folder_of,
    is_machine_text,
    one_line,
    printed_files,
    read_hits,
    searches,
    subject,
)

_SPEAKERS = {"reply": "assistant", "media": "attachment, not stored"}
_MOST_FILES_NAMED = 3
_VERBS = {"delete": "was deleted", "rename": "was moved"}
_TIME_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))


@dataclass(frozen=True, eq=False)
class StoredSession:
    steps: Sequence[Step]
    prefix: str = ""
    """What stands before its handles. It is empty for the session that asks."""
    times: Mapping[int, float] = field(default_factory=dict)
    """By step number, when the step was first sent. It is only filled in where several sessions are read."""


def source_of(step: Step, part: Part) -> str:
    """Say who wrote a part, such as `user` or `result of read cart.py`."""
    for call in step.calls:
        if part is call.result:
            return f"result of {call.tool} {one_line(subject(call), 100)}"
    if part.kind == "user":
        return "host" if is_machine_text(part.text, step) else "user"
    if part.kind == "call":
        return f"call {part.tool}"
    return _SPEAKERS.get(part.kind, part.kind)


@dataclass(frozen=True)
class _Change:
    position: int
    """The place of its step in the order in which the steps of all sessions happened."""
    handle: str
    event: FileEvent


class Headings:
    def __init__(self, request: Request, sessions: Sequence[StoredSession]) -> None:
        self._now = request.project.now()
        self._files = FileHistory()
        self._positions: dict[tuple[str, int], int] = {}
        self._changes: dict[str, list[_Change]] = {}

        # Subagents, abandoned branches and other sessions all worked on the same files.
        steps = [(session, step) for session in sessions for step in _latest_versions(session.steps)]
        steps.sort(key=lambda pair: pair[0].times.get(pair[1].number, 0))
        for position, (session, step) in enumerate(steps):
            self._positions[session.prefix, step.number] = position
            known = len(self._files.events)
            self._files.add(step, request)
            for event in self._files.events[known:]:
                if event.action.verb != "read":
                    change = _Change(position, session.prefix + step.handle, event)
                    self._changes.setdefault(event.key, []).append(change)

    def heading(self, session: StoredSession, step: Step, part: Part) -> str:
        remarks = []
        if session.prefix and step.number in session.times:
            remarks.append(_date_and_age(session.times[step.number], self._now))
        for call in step.calls:
            if part in (call.input, call.result):
                remarks += self._later_changes(call, self._positions[session.prefix, step.number])
        heading = f"--- {session.prefix}{step.handle} {source_of(step, part)}"
        return f"{heading} ({'; '.join(remarks)})" if remarks else heading

    def _later_changes(self, call: Call, position: int) -> list[str]:
        """Describe what happened after this call to the files whose text it shows."""
        whole_files = [*files_read(call), *files_changed(call)]
        named = list(printed_files(call))
        if searches(call):
            named += (hit.path for hit in read_hits(call.output.split("\n")) if hit)
        paths = [*whole_files, *(posixpath.join(folder_of(call), path) for path in named if path)]

        remarks = []
        for key, path in {self._files.paths.key(path): path for path in paths}.items():
            changes = list(self._changes.get(key, ()))
            if path in whole_files:  # A script or a formatter may have changed any file.
                changes += self._changes.get("", ())[-1:]
            later = [change for change in changes if _is_after(change, call, position)]
            if later:
                remarks.append(_describe(max(later, key=lambda one: (one.event.certain, one.position)), path))
        if len(remarks) > _MOST_FILES_NAMED + 1:
            return [*remarks[:_MOST_FILES_NAMED], "more files may have changed"]
        return remarks


def _latest_versions(steps: Sequence[Step]) -> list[Step]:
    return list({step.number: step for step in steps}.values())


def _is_after(change: _Change, call: Call, position: int) -> bool:
    if change.position != position:
        return change.position > position
    return change.event.call is None or change.event.call.input.at > call.input.at


def _describe(change: _Change, path: str) -> str:
    name = one_line(posixpath.basename(path.replace("\\", "/")), 80)
    if not change.event.certain:
        return f"{name} may have changed since"
    return f"{name} {_VERBS.get(change.event.action.verb, 'changed')} later, in {change.handle}"


def _date_and_age(time: float, now: float) -> str:
    date = datetime.fromtimestamp(time, UTC).astimezone().date().isoformat()
    for unit, seconds in _TIME_UNITS:
        number = int((now - time) // seconds)
        if number >= 1:
            return f"{date}, {number} {unit if number == 1 else unit + 's'} ago"
    return f"{date}, just now"
