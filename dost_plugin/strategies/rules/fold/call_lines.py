"""The digest's line for a call: what was called, and how it was answered.

These lines quote and conclude almost nothing. An exit status belongs to a whole script, so a line says
"failed" or "passed" only of a single command, and it always quotes the totals or the error as well.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from dost_plugin.core.conversation import Call
from dost_plugin.core.request import Request
from dost_plugin.reading import (
    actions,
    checks,
    command,
    confirmed_changes,
    escape_markers,
    exit_code,
    fenced,
    fetches,
    files_read,
    folder_of,
    is_inert,
    is_routine,
    job_started,
    key_lines,
    one_line,
    only_looks,
    polls,
    printed_files,
    refused,
    says_unchanged,
    script,
    searches,
    shell_commands,
    todos,
    verdict,
)
from dost_plugin.strategies.rules.fold import budgets
from dost_plugin.strategies.rules.fold.budgets import Allowance, Entry, Worth, by_size
from dost_plugin.strategies.rules.fold.labels import at, blamed_arguments, label
from dost_plugin.strategies.rules.fold.quotations import edit_reason, excerpt, inline, output_of

_PERMISSION_ARGUMENT = re.compile(r"(?i)sandbox|escalat|privilege|permission|sudo")


class CallLines:
    """Writes the entries for calls, which it must be given in order."""

    def __init__(self) -> None:
        self._jobs: dict[str, Call] = {}
        self._folders: Counter[str] = Counter()
        """How many commands ran in each folder. One that names no folder counts under the empty string."""

    def entries(self, call: Call, place: tuple[int, int], request: Request) -> Iterator[Entry]:
        failed = request.failed(call)
        if todos(call) is not None or is_inert(call):
            return
        if job := job_started(call):
            self._jobs.setdefault(job, call)
        origin = call if refused(call) else polled_call(call, self._jobs)
        if origin is not call and job and not output_of(call) and not _sends_input(call):
            return
        suffix = self._suffix(call, origin, request)
        if only_looks(call) and not refused(call):
            forms = _lookup_forms(call, suffix, failed)
        elif command(call) is None and any(action.path for action in actions(call)) and not refused(call):
            forms = _edit_forms(call, failed)
        else:
            forms = _action_forms(call, origin, suffix, failed)
        for form in forms:
            yield replace(form, place=place, text=escape_markers(form.text))

    def _suffix(self, call: Call, origin: Call, request: Request) -> str:
        folder = folder_of(origin)
        if command(call) is not None:
            self._folders[folder] += 1
        suffix = folder_suffix(folder, self._folders)
        if command(origin) is not None:  # The same command may fail in a sandbox and work outside it.
            for name, value in origin.arguments.items():
                if value and _PERMISSION_ARGUMENT.search(name):
                    suffix += f" with {one_line(f'{name}={value}', budgets.LABEL)}"
        if origin is call:
            return suffix
        later = f"then {label(call)}" if _sends_input(call) else "later output"
        return f"{suffix}, started earlier{at(request, origin.step)}, {later}"


def folder_suffix(folder: str, folders: Counter[str]) -> str:
    """Name a command's folder, unless the first command ran there and naming it is the host's habit.

    `folders` counts the commands in each folder. Where many name none, the one that is named is not theirs.
    """
    is_usual = folder == next(iter(folders), "") and folders[folder] > 2 * folders[""]
    return f" in {one_line(folder, 200)}" if folder and not is_usual else ""


def _form(text: str, worth: float, allowance: Allowance, key: str = "") -> Entry:
    return Entry((0, 0), text, worth, allowance, from_tool=True, key=key)


def _lookup_forms(call: Call, suffix: str, failed: bool) -> Iterator[Entry]:
    """A call that only looks needs no line. Its output is quoted if it is short, or came from a service."""
    if files_read(call) or says_unchanged(call):  # The index of files has it.
        return
    output = output_of(call)
    is_remote = fetches(call)
    shows_code = bool(printed_files(call)) or searches(call)
    if is_remote:
        longest = budgets.WHOLE_OUTPUT
    else:
        longest = budgets.WHOLE_SEARCH if shows_code else budgets.WHOLE_LISTING
    if len(output) > longest and not is_remote:
        return

    outcome = status(call, call, failed=failed)
    if failed:
        suffix += blamed_arguments(call)
    full = _full_line(label(call, whole=True) + suffix, outcome, output, longest, failed=failed)
    if not is_remote:
        entry = _form(full, by_size(Worth.LOOKUP, full), Allowance.OUTPUTS, full)
        yield replace(entry, goes_stale=shows_code and not failed and "\n" in output)
        return
    is_shown = failed or len(output) <= budgets.INLINE_OUTPUT
    brief = line(label(call), outcome, inline(output, failed=failed) if is_shown else "(not shown)")
    yield _form(brief, Worth.REMARK, Allowance.CALLS, full)
    if len(output) <= longest:
        yield _form(full, by_size(Worth.ANSWER, full), Allowance.OUTPUTS, full)


def _edit_forms(call: Call, failed: bool) -> Iterator[Entry]:
    if changes := confirmed_changes(call, failed or None):
        paths = dict.fromkeys(_end_of(change.path) for change in changes)
        name = f"{call.tool} {one_line(', '.join(paths), budgets.LABEL)}"
        yield _form(f"{name} → done", Worth.REMARK, Allowance.EDITS)
        return
    name = label(call) + (blamed_arguments(call) if failed else "")
    text = line(name, status(call, call, failed=failed), edit_reason(call))
    yield _form(text, Worth.REMARK if failed else Worth.ACTION, Allowance.CALLS)


def _end_of(path: str) -> str:
    """Return a file's name and folder, with the cut marked. The index of files has the whole path."""
    *above, folder, name = ["", *path.split("/")]
    return f"…/{folder}/{name}" if any(above) else path


def _action_forms(call: Call, origin: Call, suffix: str, failed: bool) -> Iterator[Entry]:
    """Yield a line for a call that may have changed something, and a fuller form with its output."""
    output = output_of(call)
    name = label(origin) + suffix
    outcome = status(call, origin, failed=failed)
    worth = Worth.ACTION
    output_worth = Worth.PROSE
    if is_routine(origin) and not refused(call):
        worth = Worth.PROSE
        if not failed and not _reports_errors(output):
            output_worth = Worth.LOOKUP

    # The line that only says that a job runs gives way to the line that says how it ended.
    starts_silently = origin is call and job_started(call) and not output
    ends_job = origin is not call and not job_started(call) and exit_code(call) is not None
    key = f"{command(call) or call.signature} {suffix} {outcome} {output}"
    if starts_silently or ends_job:
        key = f"job {origin.input.at}"
    brief = line(name, outcome, inline(output, failed=failed))
    yield _form(brief, by_size(worth, brief), Allowance.CALLS, key)

    full_name = label(origin, whole=True) + suffix if origin is call else name
    longest = budgets.WHOLE_OUTPUT
    if checks(origin) and not starts_silently:
        # A check can be run again. Of all its runs, the latest failure and the latest success tell enough.
        longest = budgets.WHOLE_CHECK
        key = f"output of {label(origin)} {folder_of(origin)} {output_worth}"
    full = _full_line(full_name, outcome, output, longest, failed=failed)
    supersedes = bool(checks(origin))
    if full != brief:
        yield replace(_form(full, by_size(output_worth, full), Allowance.OUTPUTS, key), supersedes=supersedes)
    if longest < len(output) <= budgets.WHOLE_OUTPUT and output_worth > Worth.LOOKUP:
        whole = _full_line(full_name, outcome, output, len(output), failed=failed)
        entry = _form(whole, by_size(output_worth, whole) / 2, Allowance.OUTPUTS, key)
        yield replace(entry, supersedes=supersedes)


def _reports_errors(output: str) -> bool:
    """Whether a check found something, where a pipe hides its exit status."""
    totals = verdict(output)
    return totals.failed or (not totals.passed and len(key_lines(output.split("\n"), failed=False)) > 1)


def polled_call(call: Call, jobs: dict[str, Call]) -> Call:
    """Return the call that started the job which `call` asks about, or else `call` itself."""
    words = re.findall(r"[\w-]+", " ".join(map(str, _job_ids(call)))) if polls(call) else []
    return next((jobs[word] for word in words if word in jobs), call)


def _job_ids(call: Call) -> list[object]:
    return [value for name, value in call.arguments.items() if re.search(r"(?i)id$|target", name)]


def _sends_input(call: Call) -> bool:
    return bool(call.arguments.get("chars"))


def line(name: str, outcome: str, quotation: str) -> str:
    if not quotation and outcome.startswith(("exit", "ended")):
        quotation = "no output"
    answer = ": ".join(part for part in (outcome, quotation) if part)
    return f"{name} → {answer or 'no output'}"


def _full_line(name: str, outcome: str, output: str, longest: int, *, failed: bool) -> str:
    is_indented = output.startswith(" ") or "\n " in output  # In `git status -s`, a space means unstaged.
    if len(output) <= budgets.INLINE_OUTPUT and not is_indented:
        return line(name, outcome, inline(output))
    if len(output) > longest:
        output = excerpt(output, failed=failed)
    return f"{name} → {outcome}".rstrip() + f"\n{fenced(output)}"


def status(call: Call, origin: Call, *, failed: bool) -> str:
    """Say how a call ended, as far as the host has said so. `origin` is the call that ran the command."""
    if call.result is None:
        return "no result"
    if refused(call):
        return "refused, and not run"
    if job := job_started(call):
        return f"running as {job}"
    read = script(origin)
    commands = [one for one in read.commands if one.words[:1] != ["cd"]] if read else []
    code = exit_code(call) if read or polls(call) else None
    if not failed and not code and (origin is call or code == 0) and _tests_passed(call, origin):
        return "passed"
    if code and len(commands) == 1 and checks(origin):
        return f"failed with exit {code}"
    if code is None:
        if not call.result.is_error and not (failed and not output_of(call)):
            return "error" if failed and read is None else ""
        return "the script ended in an error" if len(commands) > 1 else "error"
    if len(commands) <= 1 or (code == 0 and all(one.end == "&&" for one in commands[:-1])):
        return f"exit {code}"
    # This is the status of the last command that ran. A 0 would pass for the success of all of them.
    if code:
        return f"the script ended with exit {code}"
    return "" if origin is call else "ended"


def _tests_passed(call: Call, origin: Call) -> bool:
    """Whether the output is that of one test command, with its end intact, and its totals say so."""
    programs = [one.partition(" ")[0] for one in shell_commands(origin)]
    is_one_command = sum(program not in ("cd", "tail") for program in programs) == 1
    runs_tests = any(action.verb == "test" for action in actions(origin))
    if not (is_one_command and runs_tests and verdict(call.output).passed):
        return False
    # A second telling line is an error after the totals.
    return len(key_lines(output_of(call).split("\n"), failed=False)) == 1
