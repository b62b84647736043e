"""Decides whether the numbers in front of a result's lines are line numbers, and whether all are needed."""

import re

from dost_plugin.core.conversation import Call, Step
from dost_plugin.core.request import Request
from dost_plugin.reading import NumberedBlock, actions, command, numbered_blocks

_PRINTS_NUMBERS = re.compile(r"\b(?:nl|cat -\w*[nb]\w*)(?: |$)|\bawk\b.*\bF?NR\b")
_HOST_ANNOUNCES_NUMBERS = re.compile(r"`cat -n`|(?m:^<content>(?:\d+: .*)?\n\Z)|<file>\n\Z")
_PROGRAM_FILE = re.compile(r"(?i)\.(?:py|go|rs|[cm]?[jt]sx?|java|kt|swift|c|h|[ch]pp|cc|cs|rb|php|sh|sql)\Z")
_EDIT_TOOL = re.compile(r"(?i)edit|replace|insert|patch|delete")
_LINE_ARGUMENT = re.compile(r"(?i)line(?:_?(?:num\w*|no|start|end|range)|s)?$")
_SED_BY_NUMBER = re.compile(r"\bsed -i\S* (?:'' )?(?:-e )?['\"]?\d")


def line_number_blocks(call: Call, text: str) -> list[NumberedBlock]:
    """Return the blocks of a result whose numbers were put there by the host or the command, not the file."""
    script = command(call)
    if script is not None:
        if not _PRINTS_NUMBERS.search(script):
            return []
        return [block for block in numbered_blocks(text.split("\n")) if block.gutter.is_distinctive]
    if not actions(call):
        return []

    lines = text.split("\n")
    blocks = numbered_blocks(lines)
    if not blocks:
        return []
    first = blocks[0]
    if _HOST_ANNOUNCES_NUMBERS.search("".join(line + "\n" for line in lines[: min(first.start, 5)])):
        return blocks
    # Without the host's word, the numbers must cover the whole read, apart from a closing remark.
    if any(lines[: first.start]) or len(lines) - first.stop > 4:
        return []
    if first.gutter.is_distinctive or _numbers_every_read(call, first):
        return [first]
    return []


def _numbers_every_read(call: Call, block: NumberedBlock) -> bool:
    """Whether numbers that could be data, as in `1: person`, are known not to be."""
    is_claude_code = call.tool == "Read" and "file_path" in call.arguments and block.gutter.separator == "\t"
    # No program has a number in front of each of its lines.
    return is_claude_code or bool(_PROGRAM_FILE.search(actions(call)[0].path))


def needs_every_number(request: Request, call: Call) -> bool:
    """Whether the command asked for line numbers, or the agent edits by them."""
    if command(call) is not None or request.index(EditsByNumber).found:
        return True
    for tool in request.head.tools:
        required = tool.parameters.get("required") if _EDIT_TOOL.search(tool.name) else None
        if isinstance(required, list) and any(_LINE_ARGUMENT.search(str(name)) for name in required):
            return True
    return False


class EditsByNumber:
    """An index of whether the agent has made an edit that names its place by a line number."""

    def __init__(self) -> None:
        self.found = False

    def add(self, step: Step, request: Request) -> None:
        self.found = self.found or any(map(_edits_by_number, step.calls))


def _edits_by_number(call: Call) -> bool:
    script = command(call)
    if script is not None:
        return bool(_SED_BY_NUMBER.search(script))
    given = (name for name, value in call.arguments.items() if value is not None)
    return bool(_EDIT_TOOL.search(call.tool)) and any(map(_LINE_ARGUMENT.search, given))
