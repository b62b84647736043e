"""Quotes what a call printed, whole or cut down to its telling lines. Every cut is marked."""

import re

from dost_plugin.core.conversation import Call
from dost_plugin.reading import (
    exit_code,
    is_source,
    job_started,
    key_lines,
    printed,
    refused,
    says_unchanged,
)
from dost_plugin.strategies.rules.fold import budgets

_LINE_BREAK = " ⏎ "
_EXIT_LINE = re.compile(r"\AExit code \d+\n*|\n*Command exited with code \d+\s*\Z")
_LONG_RULE = re.compile(r"([=_-])\1{60,}")  # In a wide terminal it would crowd out the words beside it.
_ONLY_A_REMINDER = re.compile(r"(?s)\s*<[\w-]*reminder>(.*)</[\w-]*reminder>\s*")
_SHORTEST_REASON = 40  # characters; a first line such as "ERROR:" is none
_INLINE_LINES = 3
_EXCERPT_LINES = 16
_EXCERPT_LINE_LENGTH = 240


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


def edit_reason(call: Call) -> str:
    """Quote the start of an edit's answer. The rest may be text that it missed, which is not the file's."""
    output = output_of(call)
    end = output.find("\n", _SHORTEST_REASON)
    return flat(output, end if 0 < end < budgets.INLINE_OUTPUT else budgets.INLINE_OUTPUT)


def flat(text: str, length: int) -> str:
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
        text += flat(lines[index], length)
        previous = index
    if previous < len(lines) - 1:
        text = f"{text.removesuffix(' …')} …"
    return text.lstrip()


def excerpt(output: str, *, failed: bool) -> str:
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
