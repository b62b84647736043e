"""The index of files: a line for each, with what was read of it and what was done to it, and when.

It holds none of their text. An agent edits from a whole, fresh read, and it can read a file again.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from dost_plugin.core.conversation import Call
from dost_plugin.core.request import Request
from dost_plugin.reading import (
    Action,
    FileEvent,
    FileHistory,
    NumberedBlock,
    actions,
    escape_markers,
    numbered_blocks,
    one_line,
    script,
    shell_commands,
    unwrapped,
)
from dost_plugin.strategies.rules.fold.budgets import Allowance, Entry, Worth
from dost_plugin.strategies.rules.fold.labels import at

# A host's mark of a cut. It only makes the index say less, so a file that holds the same words does no harm.
_TRUNCATED = re.compile(
    r"(?i)(?:\d+ (?:tokens|lines|char\w*|bytes)|output|response) (?:\w+ )?(?:truncated|clipped|too large)"
)
_MORE_LINES = re.compile(r"(?m)^(?:\.\.\. )?[(\[][^\n]*(?:more lines|Showing lines)[^\n]*[)\]]\s*\Z")
_UNDOES_CHANGES = re.compile(
    r"git (?:rebase|revert|restore|clean|reset(?=.* --hard)|stash(?! (?:list|show|drop|pop|apply))"
    r"|(?:checkout|switch)(?! -[bc] \S+$))(?= |$)"
)
_BY_COMMAND = "may have been changed by a command"
_MOST_READS = 4
_MOST_HANDLES = 2
_LONGEST_PATH = 300


def file_entries(request: Request, last: int) -> Iterator[Entry]:
    """Yield a line for each file that was read or changed up to step `last`."""
    history = request.index(FileHistory)
    files: dict[str, list[FileEvent]] = {}
    for event in history.events:
        if event.step > last:
            break
        if not event.key:  # Any file may have changed.
            for events in files.values():
                if events[-1].action.verb == "read":
                    events.append(event)
        elif event.certain and event.action.verb in ("rename", "delete"):
            _remove(files, event, history)
        elif event.certain or event.key in files or _may_have_edited(request, event):
            files.setdefault(event.key, []).append(event)

    for order, (key, events) in enumerate(files.items()):
        path = one_line(history.paths.spelling(key), _LONGEST_PATH)
        changes = [event.action.verb for event in events if event.certain and event.action.verb != "read"]
        worth = Worth.LASTING if "rename" in changes else Worth.MESSAGE if changes else Worth.PROSE
        text = escape_markers(f"{path}: {'; '.join(_phrases(request, events, last))}")
        step = max(event.step for event in events if event.key)
        yield Entry((step, order), text, worth, Allowance.FILES, section="files")
    yield from _undoing_entries(request, files, last)


def _undoing_entries(request: Request, files: dict[str, list[FileEvent]], last: int) -> Iterator[Entry]:
    """Name the latest git command that may have undone listed changes. One line serves for all files."""
    changes = (e.step for events in files.values() for e in events if e.certain and e.action.verb != "read")
    first_change = min(changes, default=last + 1)
    for event in reversed(request.index(FileHistory).events):
        if event.key or event.call is None or not first_change <= event.step <= last:
            continue
        for match in filter(None, map(_UNDOES_CHANGES.match, shell_commands(event.call))):
            text = f"`{match[0]}`{at(request, event.step)} may have undone earlier changes or removed files."
            yield Entry((event.step, len(files)), text, Worth.LASTING, Allowance.FILES, section="files")
            return


def _is_edit_by_command(event: FileEvent) -> bool:
    """Whether a command such as `sed -i` was aimed at the file. Its result does not say what it did."""
    call = event.call
    is_edit = event.action.verb in ("edit", "write") and not event.certain
    return is_edit and call is not None and script(call) is not None and event.action in actions(call)


def _may_have_edited(request: Request, event: FileEvent) -> bool:
    return event.call is not None and _is_edit_by_command(event) and not request.failed(event.call)


def _remove(files: dict[str, list[FileEvent]], event: FileEvent, history: FileHistory) -> None:
    """Take a moved or deleted file out of the index, or a folder with all its files."""
    known = [key for key in files if key == event.key or key.startswith(f"{event.key}/")]
    for key in known:
        del files[key]
    if event.new_key:
        files[event.new_key] = [event]
    elif known or not event.action.forced:  # `rm -f` succeeds even where there was no such file.
        files[event.key] = [event]


def _phrases(request: Request, events: list[FileEvent], last: int) -> Iterator[str]:
    """Tell a file's history: its latest reads, and the changes before and after them."""
    reads = [place for place, event in enumerate(events) if event.action.verb == "read"]
    if not reads:
        yield from _changes(request, events)
        return
    # Line numbers from before a change may have shifted, so only the reads since the one before count.
    start = reads[-1]
    while start > 0 and (events[start - 1].action.verb == "read" or not events[start - 1].key):
        start -= 1
    earlier = events[:start]
    later = events[reads[-1] + 1 :]
    before = list(_changes(request, [e for e in earlier if e.certain or _is_edit_by_command(e)]))
    yield from before

    parts = {_range(event): event.step for event in events[start:] if event.action.verb == "read"}
    if len(parts) > 1:  # In a list, a read without a range needs words too.
        parts = {part or "unknown lines": step for part, step in parts.items()}
    shown = [f"{part}{at(request, step)}".strip() for part, step in list(parts.items())[-_MOST_READS:]]
    if len(parts) > _MOST_READS:
        shown.insert(0, "…")
    yield f"{'then read' if before else 'read'} {', '.join(shown)}".strip()

    changes = ", ".join(_changes(request, later))
    if any(event.certain for event in later):
        yield f"changed since: {changes}"
    elif changes:
        yield changes
    elif not all(event.certain for event in events[max(start, reads[0]) :]):
        yield "may have changed since"
    elif not before:  # Beside "edited", these words would read as a contradiction.
        yield f"no change seen up to {at(request, last).strip(' ()') or 'here'}"


def _changes(request: Request, events: list[FileEvent]) -> Iterator[str]:
    steps: dict[str, list[int]] = {}
    for event in events:
        verb = event.action.verb
        if event.certain and verb != "read":
            words = {"write": "written", "edit": "edited", "delete": "deleted"}
            phrase = words.get(verb) or f"moved here from {one_line(event.action.path, _LONGEST_PATH)}"
            steps[phrase] = [*steps.pop(phrase, ()), event.step]
            steps.pop("may have been moved or removed", None)
        elif verb in ("rename", "delete"):
            steps["may have been moved or removed"] = [event.step]
        elif _is_edit_by_command(event):
            steps[_BY_COMMAND] = [*steps.pop(_BY_COMMAND, ()), event.step]
    for phrase, indexes in steps.items():
        if len(set(indexes)) > _MOST_HANDLES:
            yield f"{phrase} in {len(set(indexes))} steps{at(request, indexes[-1]).replace('(', '(up to ')}"
        else:
            yield f"{phrase}{at(request, *indexes)}"


def _range(event: FileEvent) -> str:
    assert event.call is not None
    return _lines_shown(event.call, event.action)


@lru_cache(maxsize=1_024)
def _lines_shown(call: Call, read: Action) -> str:
    """Say which lines of its file a read showed. Where that is not certain, say less."""
    output = unwrapped(call.output)
    if _TRUNCATED.search(output):
        return ""
    if actions(call) != (read,):  # The output holds other things too.
        if read.last_line:
            return f"lines {read.line}-{read.last_line} at most"
        return "whole" if read.line == 1 else ""

    lines = _MORE_LINES.sub("", output).rstrip("\n").split("\n")
    blocks = numbered_blocks(lines)
    if blocks and blocks[0].start < 3 and (blocks[0].gutter.is_distinctive or script(call) is None):
        if len(blocks[0].lines) >= len(lines) - 5:
            return _numbered_range(blocks[0], lines, read)
        return ""
    if read.line is None:
        return ""
    if len(lines) <= 1:  # It may be a host's remark, or a whole file inside JSON.
        return ""
    # Hosts trim blank lines at the ends of an output, so a count may be a few lines short.
    last_line = read.line + len(lines) - 1
    goes_on = script(call) is not None or _MORE_LINES.search(output)
    if goes_on and read.last_line and 0 < read.last_line - last_line < 3:
        return f"lines {read.line}-{read.last_line} at most"
    return f"lines {read.line}-{last_line}"


def _numbered_range(block: NumberedBlock, lines: list[str], read: Action) -> str:
    """Give a listing's range. A blank line at its end may be the file's, or one that the tool has added."""
    # Where a host trims its output, a blank last line is left as a bare number.
    ends_bare = [line.strip() for line in lines[block.stop : block.stop + 1]] == [str(block.last + 1)]
    last = block.last + ends_bare
    if not ends_bare and block.lines[-1].strip():
        return f"lines {block.first}-{last}"
    if read.last_line in (last - 1, last):
        return f"lines {block.first}-{read.last_line}"
    return f"from line {block.first}"
