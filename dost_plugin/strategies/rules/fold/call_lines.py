"""The digest's line for a call: what was called, and how it was answered.

These lines quote and conclude almost nothing. An exit status belongs to a whole script, so a line says
"failed" or "passed" only of a single command, and it always quotes the totals or the error as well.
"""

import json
import re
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
    is_source,
    job_started,
    key_lines,
    one_line,
    only_looks,
    polls,
    printed,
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

_LINE_BREAK = " ⏎ "
_PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\'\"`]{1,300})")
_EXIT_LINE = re.compile(r"\AExit code \d+\n*|\n*Command exited with code \d+\s*\Z")
_LONG_RULE = re.compile(r"([=_-])\1{60,}")  # In a wide terminal it would crowd out the words beside it.
_ONLY_A_REMINDER = re.compile(r"(?s)\s*<[\w-]*reminder>(.*)</[\w-]*reminder>\s*")
_PERMISSION_ARGUMENT = re.compile(r"(?i)sandbox|escalat|privilege|permission|sudo")
_SHORTEST_REASON = 40  # characters; a first line such as "ERROR:" is none
_SCRIPT_START = 60  # characters of a long script that are always shown
_SMALLEST_GAP = 25  # characters; a shorter cut saves less than its mark costs
_MOST_COMMANDS = 6
_MOST_ARGUMENTS = 12
_INLINE_LINES = 3
_EXCERPT_LINES = 16
_EXCERPT_LINE_LENGTH = 240


class CallLines:
    """Writes the entries for calls, which it must be given in order."""

    def __init__(self) -> None:
        self._jobs: dict[str, Call] = {}
        self._first_folder = ""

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
        self._first_folder = self._first_folder or folder
        suffix = f" in {one_line(folder, 200)}" if folder not in ("", self._first_folder) else ""
        if command(origin) is not None:  # The same command may fail in a sandbox and work outside it.
            for name, value in origin.arguments.items():
                if value and _PERMISSION_ARGUMENT.search(name):
                    suffix += f" with {one_line(f'{name}={value}', budgets.LABEL)}"
        if origin is call:
            return suffix
        later = f"then {label(call)}" if _sends_input(call) else "later output"
        return f"{suffix}, started earlier{at(request, origin.step)}, {later}"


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
        paths = dict.fromkeys("/".join(change.path.split("/")[-2:]) for change in changes)
        name = f"{call.tool} {one_line(', '.join(paths), budgets.LABEL)}"
        yield _form(f"{name} → done", Worth.REMARK, Allowance.EDITS)
        return
    text = line(label(call), status(call, call, failed=failed), edit_reason(call))
    yield _form(text, Worth.REMARK if failed else Worth.ACTION, Allowance.CALLS)


def edit_reason(call: Call) -> str:
    """Quote the start of an edit's answer. The rest may be text that it missed, which is not the file's."""
    output = output_of(call)
    end = output.find("\n", _SHORTEST_REASON)
    return _flat(output, end if 0 < end < budgets.INLINE_OUTPUT else budgets.INLINE_OUTPUT)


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


def at(request: Request, *indexes: int) -> str:
    """Name steps by their handles, as ` (m3, m7)`. Where the model sees no handles, return nothing."""
    steps = [request.history[index] for index in dict.fromkeys(indexes)]
    handles = [step.handle for step in steps if request.view.has_handle(step)]
    return f" ({', '.join(handles)})" if handles else ""


def polled_call(call: Call, jobs: dict[str, Call]) -> Call:
    """Return the call that started the job which `call` asks about, or else `call` itself."""
    words = re.findall(r"[\w-]+", " ".join(map(str, _job_ids(call)))) if polls(call) else []
    return next((jobs[word] for word in words if word in jobs), call)


def _job_ids(call: Call) -> list[object]:
    return [value for name, value in call.arguments.items() if re.search(r"(?i)id$|target", name)]


def _sends_input(call: Call) -> bool:
    return bool(call.arguments.get("chars"))


def output_of(call: Call) -> str:
    """Return what the call printed, without the host's stock sentences about its outcome."""
    output = printed(call)
    if says_unchanged(call) or refused(call) or (job_started(call) and output == call.output.strip()):
        return ""
    if not output and (remark := _ONLY_A_REMINDER.fullmatch(call.output)):
        return remark[1].strip()  # The host's remark is the whole answer.
    if exit_code(call) is not None:
        output = _EXIT_LINE.sub("", output)
    return _LONG_RULE.sub(r"\1\1\1…", output)


def line(name: str, outcome: str, quotation: str) -> str:
    if not quotation and outcome.startswith("exit"):
        quotation = "no output"
    answer = ": ".join(part for part in (outcome, quotation) if part)
    return f"{name} → {answer or 'no output'}"


def _full_line(name: str, outcome: str, output: str, longest: int, *, failed: bool) -> str:
    is_indented = output.startswith(" ") or "\n " in output  # In `git status -s`, a space means unstaged.
    if len(output) <= budgets.INLINE_OUTPUT and not is_indented:
        return line(name, outcome, inline(output))
    if len(output) > longest:
        output = _excerpt(output, failed=failed)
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
    return f"the script ended with exit {code}" if code else ""


def _tests_passed(call: Call, origin: Call) -> bool:
    """Whether the output is that of one test command, with its end intact, and its totals say so."""
    programs = [one.partition(" ")[0] for one in shell_commands(origin)]
    is_one_command = sum(program not in ("cd", "tail") for program in programs) == 1
    runs_tests = any(action.verb == "test" for action in actions(origin))
    if not (is_one_command and runs_tests and verdict(call.output).passed):
        return False
    # A second telling line is an error after the totals.
    return len(key_lines(output_of(call).split("\n"), failed=False)) == 1


def label(call: Call, *, whole: bool = False) -> str:
    """Name a call by its command, or by its tool and arguments. `whole` gives more of them."""
    text = command(call)
    if text is not None and "*** Begin Patch" not in text:
        return _script_label(call, text.strip(), whole=whole)
    paths = [action.path for action in actions(call) if action.path]
    if not paths and call.free_form:
        paths = _PATCHED_FILE.findall(call.input.text)
    if paths:
        kind = call.arguments.get("command") if text is None else None
        tool = f"{call.tool} {kind}" if isinstance(kind, str) and kind.isidentifier() else call.tool
        starts = [action.line for action in actions(call) if action.line and action.line > 1]
        where = f" from line {starts[0]}" if starts else ""
        return f"{tool} {one_line(', '.join(dict.fromkeys(paths)), 2 * budgets.LABEL)}{where}"

    given = [(name, value) for name, value in call.arguments.items() if value not in (None, "")]
    length = (budgets.WHOLE_INPUT if whole else 2 * budgets.LABEL) // min(len(given) or 1, 3)
    words = [one_line(call.tool, budgets.LABEL)]
    for name, value in given[:_MOST_ARGUMENTS]:
        written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        words.append(f"{one_line(name, 40)}={_flat(written, length)}")
    if len(given) > _MOST_ARGUMENTS:
        words.append("…")
    return " ".join(words)


def _script_label(call: Call, text: str, *, whole: bool) -> str:
    """Quote a script whole, or else its start and the start of each command that does more than look."""
    read = script(call)
    writes_file = any(action.verb == "write" and action.text for action in actions(call))
    if len(text) <= (budgets.WHOLE_INPUT if whole and not writes_file else budgets.LABEL):
        return f"`{_flat(text, budgets.WHOLE_INPUT)}`"

    spans = [[0, _SCRIPT_START if read and read.doing else budgets.LABEL]]
    position = 0
    for one in read.doing[-_MOST_COMMANDS:] if read else ():
        start = text.find(one.source, position)
        if start < 0:
            continue
        position = start + len(one.source)
        shows_heredoc = one.heredoc is not None and not one.outputs
        stop = start + budgets.LABEL if shows_heredoc else min(position, start + budgets.LABEL)
        if start < spans[-1][1] + _SMALLEST_GAP:
            spans[-1][1] = max(spans[-1][1], stop)
        else:
            spans.append([start, stop])
    if len(text) < spans[-1][1] + _SMALLEST_GAP:
        spans[-1][1] = len(text)
    pieces = [_flat(text[start:stop], len(text)) for start, stop in spans]
    if spans[-1][1] < len(text):
        pieces.append("")
    return f"`{' … '.join(pieces).rstrip()}`"


def _flat(text: str, length: int) -> str:
    """Put a text on one line, with a sign for each line break and a mark where it is cut."""
    flat = _LINE_BREAK.join(text[:length].strip().splitlines())
    return f"{flat} …" if len(text.rstrip()) > length else flat


def inline(output: str, *, failed: bool = False) -> str:
    """Quote a short output whole on one line, and of a longer one the lines that tell most."""
    if len(output) <= budgets.INLINE_OUTPUT:
        return _LINE_BREAK.join(part.rstrip() for part in output.splitlines() if part.strip())
    lines = [part for part in output.split("\n") if part.strip()]
    chosen = key_lines(lines, failed=failed)[:_INLINE_LINES]
    if not chosen and is_source(output):
        return "(source code, not shown)"
    chosen = chosen or list(range(len(lines)))[-2:]
    length = 2 * budgets.INLINE_OUTPUT // max(len(chosen), 2)
    text = ""
    previous = -1
    for index in sorted(chosen):
        if index > previous + 1:
            text = f"{text.removesuffix(' …')} … "
        elif text:
            text += _LINE_BREAK
        text += _flat(lines[index], length)
        previous = index
    if previous < len(lines) - 1:
        text = f"{text.removesuffix(' …')} …"
    return text.lstrip()


def _excerpt(output: str, *, failed: bool) -> str:
    """Cut a long output down to its telling lines, or else to its two ends. Each gap says how long it is."""
    lines = output.split("\n")
    chosen = key_lines(lines, failed=failed)[:_EXCERPT_LINES]
    if len(chosen) <= _INLINE_LINES and not is_source(output):
        ends = {0, 1, len(lines) - 3, len(lines) - 2, len(lines) - 1}
        chosen += [index for index in ends if 0 <= index < len(lines)]
    shown = []
    previous = -1
    for index in [*sorted(set(chosen)), len(lines)]:
        if gap := index - previous - 1:
            shown.append(f"⋮ {gap:,} line{'s' if gap > 1 else ''}")
        for part in lines[index : index + 1]:
            shown.append(part if len(part) <= _EXCERPT_LINE_LENGTH else f"{part[:_EXCERPT_LINE_LENGTH]} …")
        previous = index
    return "\n".join(shown)
