"""How the digest names a call, by its command or its arguments, and a step, by its handle."""

import json
import re

from dost_plugin.core.conversation import Call
from dost_plugin.core.request import Request
from dost_plugin.reading import (
    actions,
    command,
    one_line,
    script,
)
from dost_plugin.strategies.rules.fold import budgets
from dost_plugin.strategies.rules.fold.quotations import flat

_PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\'\"`]{1,300})")
_SCRIPT_START = 60  # characters of a long script that are always shown
_SMALLEST_GAP = 25  # characters; a shorter cut saves less than its mark costs
_MOST_COMMANDS = 6
_MOST_ARGUMENTS = 12
_SHORT_VALUE = 40  # characters


def at(request: Request, *indexes: int) -> str:
    """Name steps by their handles, as ` (m3, m7)`. Where the model sees no handles, return nothing."""
    steps = [request.history[index] for index in dict.fromkeys(indexes)]
    handles = [step.handle for step in steps if request.view.has_handle(step)]
    return f" ({', '.join(handles)})" if handles else ""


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
        words.append(f"{one_line(name, 40)}={flat(written, length)}")
    if len(given) > _MOST_ARGUMENTS:
        words.append("…")
    return " ".join(words)


def _script_label(call: Call, text: str, *, whole: bool) -> str:
    """Quote a script whole, or else its start and the start of each command that does more than look."""
    read = script(call)
    writes_file = any(action.verb == "write" and action.text for action in actions(call))
    if len(text) <= (budgets.WHOLE_INPUT if whole and not writes_file else budgets.LABEL):
        return f"`{flat(text, budgets.WHOLE_INPUT)}`"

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
    pieces = [flat(text[start:stop], len(text)) for start, stop in spans]
    if spans[-1][1] < len(text):
        pieces.append("")
    return f"`{' … '.join(pieces).rstrip()}`"


def blamed_arguments(call: Call) -> str:
    """Quote the short arguments that a file tool's error names, and that its label leaves out."""
    if command(call) is not None or not any(action.path for action in actions(call)):
        return ""
    name_of_call = label(call)
    words = set(re.findall(r"\w+", call.output[: budgets.INLINE_OUTPUT]))
    text = ""
    for name, value in call.arguments.items():
        written = json.dumps(value, ensure_ascii=False)  # Its quotes show a string given for a list.
        if name in words and len(written) <= _SHORT_VALUE and str(value) not in name_of_call:
            text += f" {name}={written}"
    return text
