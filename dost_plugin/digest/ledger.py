"""What has been done, read from the calls themselves. No model has a say in it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dost_plugin.conversation import Call, Step
from dost_plugin.digest.paths import Paths
from dost_plugin.reading.actions import Action
from dost_plugin.reading.calls import actions, subject, todos, took_effect
from dost_plugin.reading.output import is_machine_text, unwrapped
from dost_plugin.reading.patches import block_actions
from dost_plugin.reading.text import one_line
from dost_plugin.reading.verdicts import error_line, verdict
from dost_plugin.spans import Span, accepted_spans
from dost_plugin.toolbox import own_name

if TYPE_CHECKING:
    from dost_plugin.request import Request

_COMMITTED = re.compile(
    r"(?m)^\[[^\]\n]{1,200} ([0-9a-f]{7,12})\] (.*)|git hash ([0-9a-f]{7,12}) & commit msg: (.*)"
)


@dataclass(frozen=True)
class Entry:
    step: int
    text: str
    quote: str = ""
    """A tool's own words, which never go in the system role."""


@dataclass(frozen=True)
class Change:
    step: int
    path: str
    verb: str
    """Created, Edited or Deleted."""


class Ledger:
    def __init__(self) -> None:
        self.paths = Paths()
        self.changes: dict[str, Change] = {}
        """By file, the latest last."""
        self.renames: list[Entry] = []
        self.commits: list[Entry] = []
        self.test: Entry | None = None
        self.errors: dict[str, Entry] = {}
        """Calls that failed and have not succeeded since."""
        self.todos: dict[str, tuple[str, str]] = {}
        self.todos_step = -1
        self.summaries: list[tuple[int, Span]] = []
        self._read: set[str] = set()

    def add(self, step: Step, request: Request) -> None:
        if "failed to match" not in step.words[:100]:
            for action in block_actions(step.reply):
                self._change(action, "", step.index)
        if is_machine_text(step.words):
            self._commits(step.words, step.index)
        for call in step.calls:
            self.summaries += ((step.index, span) for span in accepted_spans(call))
            if call.result and own_name(call.tool) not in ("compress", "recall", "search_tools"):
                self._call(call, request.failed(call))

    def _call(self, call: Call, failed: bool) -> None:
        folder = str(call.arguments.get("workdir") or "")
        for action in actions(call):
            if action.verb == "test":
                self._test(call, action, failed)
            elif action.verb == "commit":
                if not self._commits(unwrapped(call.output), call.step) and not failed:
                    self.commits.append(Entry(call.step, one_line(action.text or "(no message shown)", 100)))
            elif action.path and took_effect(call, action, failed):
                self._change(action, folder, call.step)
        about = one_line(subject(call), 120)
        self.errors.pop(about, None)
        if not failed:
            self._todos(call)
        elif not (self.test and self.test.step == call.step):
            self.errors[about] = Entry(call.step, f"{call.tool} {about}", error_line(call.output))

    def _change(self, action: Action, folder: str, index: int) -> None:
        key = self.paths.key(action.path, folder)
        if action.verb == "read":
            self._read.add(key)
            return
        before = self.changes.pop(key, None)
        if action.verb == "rename":
            self.renames.append(Entry(index, f"{action.path} → {action.text}"))
            new = self.paths.key(action.text or "", folder)
            self._read.add(new)
            if before:
                self.changes[new] = Change(before.step, self.paths.fullest[new], before.verb)
        elif action.verb == "delete":
            self.changes[key] = Change(index, action.path, "Deleted")
        else:
            created = before.verb == "Created" if before else action.verb == "write" and key not in self._read
            self.changes[key] = Change(index, self.paths.fullest[key], "Created" if created else "Edited")

    def _commits(self, output: str, index: int) -> bool:
        found = [
            [group for group in match.groups() if group] for match in _COMMITTED.finditer(output[:20_000])
        ]
        entries = [Entry(index, one_line(" ".join(groups), 100)) for groups in found]
        self.commits += (entry for entry in entries if entry not in self.commits[-len(entries) :])
        return bool(entries)

    def _test(self, call: Call, action: Action, failed: bool) -> None:
        result = verdict(call.output)
        red = result.failed or (failed and not result.passed)
        outcome = "FAILED" if red else "passed" if result.passed else "ran with no clear result"
        detail = result.detail or (error_line(call.output) if red else "")
        self.test = Entry(call.step, f"`{one_line(action.text or '', 120)}` {outcome}", detail)

    def _todos(self, call: Call) -> None:
        arguments, tool = call.arguments, call.tool.lower()
        if (items := todos(call)) is not None:
            self.todos = {str(number): item for number, item in enumerate(items)}
        elif tool == "taskcreate" and (number := re.search(r"#(\d+)", call.output[:100])):
            self.todos[number[1]] = f"#{number[1]} {arguments.get('subject')}", "pending"
        elif tool == "taskupdate" and (key := str(arguments.get("taskId"))) in self.todos:
            self.todos[key] = self.todos[key][0], str(arguments.get("status") or self.todos[key][1])
        else:
            return
        self.todos_step = call.step if items is not None else -1
