"""Where the work stands, read from the calls themselves. It holds only what their answers confirm."""

import re
from dataclasses import dataclass

from dost_plugin.core.conversation import Call, Step
from dost_plugin.core.request import Request
from dost_plugin.reading import markup
from dost_plugin.reading.action import Action
from dost_plugin.reading.calls import actions, folder_of, is_own, only_looks, polls, script, todos
from dost_plugin.reading.forms import Voice
from dost_plugin.reading.outcomes import confirmed, ends_job, job_started, refused
from dost_plugin.reading.patches import block_actions
from dost_plugin.reading.shell import program
from dost_plugin.reading.verdicts import error_line, verdict
from dost_plugin.reading.voices import hosts_words, remarks
from dost_plugin.strategies.rules.fold.deeds import job_of, label
from dost_plugin.strategies.rules.fold.paths import Paths
from dost_plugin.strategies.spans import Span, placed_spans


@dataclass(frozen=True)
class Fact:
    step: int
    text: str
    quote: str = ""
    """A tool's own words."""


@dataclass(frozen=True)
class FileChange:
    step: int
    path: str
    verb: str
    """Read, Written, Edited or Deleted."""


class Ledger:
    def __init__(self) -> None:
        self.paths = Paths()
        self.files: dict[str, FileChange] = {}
        """The latest last."""
        self.renames: list[Fact] = []
        self.test: Fact | None = None
        self.errors: dict[str, Fact] = {}
        """Calls that failed and have not been tried again since, by what they tried to do."""
        self.jobs: dict[str, Call] = {}
        """By id, the calls that went on running and have not been seen to end."""
        self.todos: dict[str, tuple[str, str]] = {}
        self.todos_step = -1
        self.summaries: list[tuple[int, Span]] = []

    def add(self, step: Step, request: Request) -> None:
        if "<<<<<<< SEARCH" in step.reply and markup.opening("accepted_edits", hosts_words(step)):
            for action in block_actions(step.reply):
                self._change(action, "", step.index)
        for call in step.calls:
            self.summaries += ((step.index, span) for span in placed_spans(request, call))
            if call.result and not is_own(call) and not refused(call):
                self._call(call, request)
        for remark in remarks(step) if self.jobs else ():
            if remark.voice is not Voice.USER and ends_job(remark.text):
                self._end_jobs(remark.text)

    def _call(self, call: Call, request: Request) -> None:
        failed, folder = request.failed(call), folder_of(call)
        done = set(map(id, confirmed(call, has_failed(call, request))))
        for action in actions(call):
            if id(action) in done:
                self._change(action, folder, call.step)
            elif action.path and not failed:
                self._mention(action, folder, call.step)

        origin = self.jobs.get(job_of(call, self.jobs) or "", call) if polls(call) else call
        if job := job_started(call):
            self.jobs.setdefault(job, call)
        elif self.jobs and ends_job(call.output):
            # A wait for several agents ends only those that its answer names.
            self._end_jobs(call.output if call.arguments.get("targets") else call.input.text)
        if any(action.verb == "test" for action in actions(origin)):
            self._test(call, origin, failed)
        elif not only_looks(origin) and (aims := _aims(origin)):
            for aim in aims:
                self.errors = {key: error for key, error in self.errors.items() if aim not in key.split("\n")}
            if failed:
                self.errors["\n".join(aims)] = Fact(call.step, label(origin), error_line(call.output))
        if not failed:
            self._todos(call)

    def _end_jobs(self, text: str) -> None:
        named = set(re.findall(r"[\w-]+", text[:50_000]))
        self.jobs = {job: call for job, call in self.jobs.items() if job not in named}

    def _mention(self, action: Action, folder: str, index: int) -> None:
        """A read, or a change that may not have happened."""
        path = action.text if action.verb == "rename" and action.text else action.path
        key = self.paths.key(path, folder)
        before = self.files.pop(key, None)
        if before and before.verb not in ("Deleted", "Read"):
            self.files[key] = before
        elif action.verb == "read":
            self.files[key] = FileChange(index, self.paths.fullest[key], "Read")

    def _change(self, action: Action, folder: str, index: int) -> None:
        key = self.paths.key(action.path, folder)
        before = self.files.pop(key, None)
        inside = self._take_inside(key) if action.verb in ("rename", "delete") else {}
        if action.verb == "rename":
            self.renames.append(Fact(index, f"{action.path} → {action.text}"))
            self.files.pop(self.paths.key(action.text or "", folder), None)
        elif action.verb == "delete":
            if not action.forced or any(
                known and known.verb != "Deleted" for known in (before, *inside.values())
            ):
                self.files[key] = FileChange(index, action.path, "Deleted")
        else:
            whole = action.verb == "write" or (before is not None and before.verb == "Written")
            self.files[key] = FileChange(index, self.paths.fullest[key], "Written" if whole else "Edited")

    def _take_inside(self, key: str) -> dict[str, FileChange]:
        return {other: self.files.pop(other) for other in list(self.files) if other.startswith(f"{key}/")}

    def _test(self, call: Call, origin: Call, failed: bool) -> None:
        """The exit status outranks the runner's totals, and those outrank what the tests print."""
        result = verdict(call.output)
        earlier = self.test if origin is not call and self.test and self.test.step >= origin.step else None
        if earlier and earlier.text.endswith("FAILED") and not result.failed:
            return
        running = bool(job_started(call)) or (origin is not call and not ends_job(call.output))
        outcome = "passed" if result.passed else "gave no totals"
        outcome = "FAILED" if failed or result.failed else "had not ended" if running else outcome
        why = error_line(call.output) if failed and not result.failed else ""
        quote = "; ".join(dict.fromkeys(filter(None, [why, result.detail])))
        self.test = Fact(call.step, f"{label(origin)} {outcome}", quote)

    def _todos(self, call: Call) -> None:
        arguments, tool = call.arguments, call.tool.lower()
        if (items := todos(call)) is not None:
            self.todos = {str(number): item for number, item in enumerate(items)}
        elif tool == "taskcreate" and (number := re.search(r"#(\d+)", call.output[:100])):
            about = ": ".join(str(arguments[key]) for key in ("subject", "description") if key in arguments)
            self.todos[number[1]] = f"#{number[1]} {about}", "pending"
        elif tool == "taskupdate" and (key := str(arguments.get("taskId"))) in self.todos:
            self.todos[key] = self.todos[key][0], str(arguments.get("status") or self.todos[key][1])
        else:
            return
        self.todos_step = call.step if items is not None else -1


def has_failed(call: Call, request: Request) -> bool | None:
    """None where nothing says either way."""
    return request.outcomes.get(call.id, request.failed(call) or None)


def _aims(call: Call) -> list[str]:
    """What a call tries to do, loosely enough that a second try with other arguments counts."""
    if read := script(call):
        starts = (program(command)[:3] for command in read.doing)
        return [" ".join(words if "run" in words else words[:2]) for words in starts]
    return [f"change {action.path}" for action in actions(call) if action.path][:20] or [call.tool]
