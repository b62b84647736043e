"""Where the work stands at the end of a fold: the to-do list, checks, errors, commits and running jobs."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dost_plugin.core.conversation import Call, Step
from dost_plugin.core.request import Request
from dost_plugin.reading import (
    FileHistory,
    Speaker,
    actions,
    checks,
    command,
    commit_line,
    ends_job,
    escape_markers,
    folder_of,
    is_inert,
    job_started,
    key_lines,
    one_line,
    only_looks,
    refused,
    remarks,
    script,
    shell_commands,
    todos,
    verdict,
)
from dost_plugin.strategies.rules.fold import budgets
from dost_plugin.strategies.rules.fold.budgets import Entry, Worth
from dost_plugin.strategies.rules.fold.call_lines import folder_suffix, line, polled_call, status
from dost_plugin.strategies.rules.fold.labels import at, label
from dost_plugin.strategies.rules.fold.quotations import edit_reason, flat, inline, output_of

_DONE_ITEM = 100  # characters
_OPEN_ITEM = 400
_NAMED_FILES = 3
_SAMPLE = 50_000


@dataclass
class _Run:
    """A call, with the later calls that fetched more of its output."""

    calls: list[Call]
    job: str = ""
    """The id under which it still runs."""
    where: str = ""
    """The words that name its folder, if it is not the usual one."""


@dataclass
class _State:
    runs: list[_Run] = field(default_factory=list)
    todos: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The text and the status of each item."""
    todos_step: int | None = None
    """The step that holds the whole list, if one does."""


def state_entries(request: Request, hidden: set[int], last: int) -> Iterator[Entry]:
    """Yield the state as of step `last`. Later steps are in view, and speak for themselves."""
    state = _read_state(request, request.history[: last + 1])
    lines = [
        *_todo_lines(state, hidden),
        *_check_lines(request, state.runs, last),
        *_error_lines(request, state.runs, last),
        *_commit_lines(request, state.runs),
        *_job_lines(request, state.runs),
    ]
    for order, text in enumerate(lines):
        from_tool = not text.startswith("To-do list")
        yield Entry((last, order), escape_markers(text), Worth.STATE, from_tool=from_tool, section="state")


def _read_state(request: Request, steps: Sequence[Step]) -> _State:
    state = _State()
    running: dict[str, _Run] = {}
    folders: Counter[str] = Counter()

    def end_jobs(text: str) -> None:
        for job in running.keys() & set(re.findall(r"[\w-]+", text[:_SAMPLE])):
            running.pop(job).job = ""

    for step in steps:
        for call in step.calls:
            if command(call) is not None:
                folders[folder_of(call)] += 1
            if call.result is None or refused(call):
                continue
            if not request.failed(call):
                _update_todos(state, call)
            origin = polled_call(call, {job: run.calls[0] for job, run in running.items()})
            job = job_started(call)
            if origin is not call:
                next(run for run in running.values() if run.calls[0] is origin).calls.append(call)
            elif not is_inert(call) and (job or not only_looks(call)):
                state.runs.append(_Run([call], job or "", folder_suffix(folder_of(call), folders)))
                if job:
                    running[job] = state.runs[-1]
            if running and not job and ends_job(call.output):
                if call.arguments.get("targets"):  # A wait for several agents ends those that it names.
                    end_jobs(call.output)
                elif not shell_commands(call):
                    end_jobs(call.input.text)
        for remark in remarks(step) if running else ():
            if remark.speaker is not Speaker.USER and ends_job(remark.text):
                end_jobs(remark.text)
        for part in step.parts:
            if part.kind == "report":
                end_jobs(part.tool)
    return state


def _update_todos(state: _State, call: Call) -> None:
    arguments = call.arguments
    tool = call.tool.lower()
    if (items := todos(call)) is not None:
        state.todos = {str(number): item for number, item in enumerate(items)}
        state.todos_step = call.step
    elif tool == "taskcreate" and (number := re.search(r"#(\d+)", call.output[:100])):
        about = ": ".join(str(arguments[key]) for key in ("subject", "description") if key in arguments)
        state.todos[number[1]] = f"#{number[1]} {about}", "pending"
        state.todos_step = None
    elif tool == "taskupdate" and (key := str(arguments.get("taskId"))) in state.todos:
        text, earlier_status = state.todos[key]
        state.todos[key] = text, str(arguments.get("status") or earlier_status)
        state.todos_step = None


def _todo_lines(state: _State, hidden: set[int]) -> Iterator[str]:
    if state.todos and (state.todos_step is None or state.todos_step in hidden):
        lines = ["To-do list, as you last set it:"]
        for text, item_status in state.todos.values():
            length = _DONE_ITEM if item_status == "completed" else _OPEN_ITEM
            lines.append(f"- [{item_status}] {one_line(text, length)}")
        yield "\n".join(lines)


def _check_lines(request: Request, runs: list[_Run], last: int) -> Iterator[str]:
    """Yield the latest run of each test, lint or build command."""
    events = request.index(FileHistory).events
    changes = [
        event for event in events if event.certain and event.action.verb != "read" and event.step <= last
    ]
    seen: set[tuple[str, str]] = set()
    lines: list[str] = []
    for run in reversed(runs):
        call = run.calls[0]
        if not checks(call):
            continue
        changed = list({posixpath.basename(event.key): 0 for event in changes if event.step > call.step})
        is_stale = bool(changed)
        if is_stale and lines and last - call.step > budgets.CHECKS_MATTER_FOR_STEPS:
            break
        # Once files have changed, an old run of some tests says less than a newer run of others.
        commands = {(folder_of(call), check) for check in checks(call)}
        programs = {("", _program(check)) for check in checks(call)}
        if not (programs if is_stale else commands) <= seen:
            more = f" and {len(changed) - _NAMED_FILES} more" if len(changed) > _NAMED_FILES else ""
            later = f" (changed after this run: {', '.join(changed[:_NAMED_FILES])}{more})" if changed else ""
            lines.append(f"Check{_run_line(request, run)}{later}")
        seen |= commands | programs
    yield from reversed(lines[: budgets.MOST_CHECKS])


def _error_lines(request: Request, runs: list[_Run], last: int) -> Iterator[str]:
    """Yield the recent errors that no later call came back to, as far as its words show."""
    later_words: set[str] = set()
    lines = []
    for run in reversed(runs):
        call = run.calls[0]
        if last - call.step > budgets.ERRORS_MATTER_FOR_STEPS:
            break
        paths = {posixpath.basename(action.path) for action in actions(call) if action.path}
        commands = [one for one in shell_commands(call) if not one.startswith("cd ")]
        programs = set(map(_program, commands))
        aims = paths | programs or {call.tool}
        # Of a script, it is not known which command failed.
        has_failed = request.failed(run.calls[-1]) and len(commands) <= 1
        if has_failed and not checks(call) and later_words.isdisjoint(aims):
            lines.append(f"Error{_run_line(request, run)}")
        later_words |= aims
        later_words.update(re.findall(r"[\w.-]+", call.input.text[:_SAMPLE]))
    yield from reversed(lines[: budgets.MOST_ERRORS])


def _commit_lines(request: Request, runs: list[_Run]) -> Iterator[str]:
    """Yield the latest commit. The story has the earlier ones."""
    commits = [run for run in runs if any(action.verb == "commit" for action in actions(run.calls[0]))]
    for call in commits[-1].calls if commits else ():
        if found := commit_line(call.output):
            yield f"Latest `git commit`{at(request, call.step)}: {one_line(found, 2 * budgets.LABEL)}"


def _job_lines(request: Request, runs: list[_Run]) -> Iterator[str]:
    """Yield the jobs that still run, except a check that the agent has since run again."""
    latest = {_program(check): run for run in runs for check in checks(run.calls[0])}
    jobs = [run for run in runs if run.job and all(latest[_program(c)] is run for c in checks(run.calls[0]))]
    for run in jobs[-budgets.MOST_JOBS :]:
        call = run.calls[0]
        yield f"Started as {run.job}, and not seen to end{at(request, call.step)}: {label(call)}{run.where}"


def _run_line(request: Request, run: _Run) -> str:
    origin = run.calls[0]
    latest = run.calls[-1]
    # Output may come in several pieces. One that reports a failure tells most.
    with_output = [call for call in run.calls if output_of(call)] or [latest]
    shown = next((call for call in with_output if verdict(call.output).failed), with_output[-1])
    failed = request.failed(latest)
    quotation = inline(output_of(shown), failed=failed)
    if not shell_commands(origin) and any(action.path for action in actions(origin)):
        quotation = edit_reason(origin)
    elif totals := _passing_totals(origin, shown):
        quotation = f"… {totals} …"
    if shown is not with_output[0] and not quotation.startswith("…"):
        quotation = f"… {quotation}"
    if shown is not with_output[-1] and not quotation.endswith("…"):
        quotation = f"{quotation} …"
    outcome = status(latest, origin, failed=failed)
    if outcome == "passed" and verdict(shown.output).failed:
        outcome = ""
    elif job_started(latest) and not run.job:
        outcome = "it ran in the background"
    return f"{at(request, origin.step, shown.step)}: {line(label(origin) + run.where, outcome, quotation)}"


def _passing_totals(origin: Call, shown: Call) -> str:
    """Return only the totals of tests that passed, where an error beside them may be a later command's."""
    read = script(origin)
    if read is None or len(checks(origin)) != 1 or not verdict(shown.output).passed:
        return ""
    last_command = shell_commands(origin)[read.commands.index(read.doing[-1])]
    lines = output_of(shown).split("\n")
    telling = key_lines(lines, failed=False)
    if last_command in checks(origin) or last_command.startswith("tee ") or len(telling) < 2:
        return ""
    totals = (lines[index] for index in telling if verdict(lines[index]).passed)
    return flat(next(totals, ""), budgets.INLINE_OUTPUT)


def _program(text: str) -> str:
    """Return what a command runs without its arguments, such as `pytest`, `go test` or `npm run lint`."""
    first, *rest = text.split()[:4] or [""]
    words = [first]
    for word in rest:
        if not re.fullmatch(r"-m|[a-z][a-z:-]*", word):
            break
        words.append(word)
    return " ".join(words)
