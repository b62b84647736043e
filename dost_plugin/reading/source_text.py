"""Recognises source code and diffs by their text, whichever command printed them.

The model may quote such text in an edit, so it has to arrive exactly as it is. The tests below err towards
finding source: a log that is mistaken for it only costs tokens.
"""

import re
from collections.abc import Sequence

from dost_plugin.reading.line_numbers import numbered_blocks
from dost_plugin.reading.results import ESCAPES
from dost_plugin.reading.search_hits import read_hits

_SOURCE_SHARE = 0.3  # A text is source if this share of its lines is. The rest are comments and strings.
_WINDOW = 20  # A stretch of this many lines inside a log is source if more than half of them look like code.
_LINE_START = 300  # Characters of a line that are looked at.

_CODE_LINE = re.compile(
    r"""\s*(?:
        (?:def|class|import|return|raise|yield|assert|if|elif|else|for|while|try|except|catch|with|switch|case
            |func|function|fn|pub|impl|use|let|const|var|val|type|package|export|async|await|require|module
            |public|private|protected|static|end|fi|done|then|do|echo|local|resource
            |SELECT|FROM|WHERE|CREATE|INSERT|ALTER)(?:[\s(:;]|$)
        | from\ \S+\ import\  | \#\s?(?:include|define|if|endif) | @\w | \(def
        | // | /\* | (?<=\s)\*(?:\ |/|$) | \#\  | --\  | \"\"\"          # a comment
        | </?[A-Za-z]                                                    # a tag
        | [A-Za-z_$@*][\w.\[\]"'$>-]*(?:,\ \w+)*(?::\ \S+)?\ +(?:[:+*|-]?=|<-)\   # an assignment
        | [A-Za-z_$][\w.:$>!-]*\(.*[),]\s*$                              # a call
        | (?<=\s)(?:-\ )?[a-z][\w.-]*:(?:\s|$)                           # a nested key, as in YAML
        | (?<=\s)[A-Za-z_].*,\s*$                                        # an item of an indented list
        | (?<=\s)'[^']*':\                                              # an entry of a dictionary
        | [^"\s].*(?:[;{(]|\ (?:&&|\|\||\\))\s*$                         # a line that opens, ends or goes on
    )""",
    re.VERBOSE,
)
_SAYS_NOTHING = re.compile(r"[\s{}\[\](),;]*")
_DIFF_START = re.compile(
    r"diff -|@@+ -\d|\*{15}$|\d+(?:,\d+)?[acd]\d+(?:,\d+)?$|\*\*\* (?:Update|Add) File: "
    r"|(?:Modified|Added|Removed) (?:regular|executable) file "
)
_DIFF_LINE = re.compile(
    r"[ +\-\\<>!*@]|$|index |(?:new|deleted|old) |similarity |rename |\s*\d+(?: +\d+)? *:"
)


def is_source(text: str) -> bool:
    """Whether a text is mainly source code, a diff, or a file with numbered lines."""
    if text.count("\\n") > 10 * (text.count("\n") + 1):  # The lines stand in a quoted string, as in JSON.
        text = text.replace("\\n", "\n").replace("\\t", "\t")
    verdicts = _judge_lines(text.split("\n"))
    telling_lines = len(verdicts) - verdicts.count(None)
    return verdicts.count(True) > max(_SOURCE_SHARE * telling_lines, 2)


def source_lines(lines: Sequence[str]) -> set[int]:
    """Return the indexes of the lines that belong to a diff or a stretch of code inside other output."""
    verdicts = _judge_lines(lines)
    found = _diff_lines([ESCAPES.sub("", line) for line in lines])
    for start in range(0, len(lines), _WINDOW // 2):
        window = verdicts[start : start + _WINDOW]
        if window.count(True) > max(window.count(False), _WINDOW // 3):
            found.update(range(max(start - _WINDOW // 2, 0), min(start + _WINDOW * 3 // 2, len(lines))))
    return found


def _judge_lines(lines: Sequence[str]) -> list[bool | None]:
    """Say of each line whether it looks like source, or None if it could be anything, as a blank line can."""
    lines = [ESCAPES.sub("", line[:_LINE_START]) for line in lines]
    certain = _diff_lines(lines)
    for block in numbered_blocks(lines):
        if block.gutter.is_distinctive:
            certain.update(range(block.start, block.stop))
        else:
            lines[block.start : block.stop] = block.lines

    verdicts: list[bool | None] = []
    in_docstring = False
    for index, (line, hit) in enumerate(zip(lines, read_hits(lines), strict=True)):
        if index in certain:
            verdicts.append(True)
        elif hit:
            verdicts.append(False)
        elif _CODE_LINE.match(line):
            verdicts.append(True)
        elif _SAYS_NOTHING.fullmatch(line) or (in_docstring and line.startswith((" ", "\t"))):
            verdicts.append(None)
        else:
            verdicts.append(False)
        if line.count('"""') == 1:
            in_docstring = not in_docstring
    return verdicts


def _diff_lines(lines: Sequence[str]) -> set[int]:
    found = set()
    in_diff = False
    for index, line in enumerate(lines):
        line = line.removesuffix("\r")
        in_diff = bool(_DIFF_START.match(line) or (in_diff and _DIFF_LINE.match(line)))
        if in_diff:
            found.add(index)
    return found
