"""Cline and Roo Code, whose models may write calls as XML and get the results in the user's role."""

import re
from collections.abc import Sequence

from dost_plugin.reading.markup import Markup, Remark, Speaker

_HEADER = re.compile(r"\[(\w+)(?: (?:for|to|in) .{0,2000}?)?\] Result:\s*", re.DOTALL)
_TYPED = r"<(task|feedback|answer|user_message)>(?P<text>.*)</\1>\s*"
_BARE = re.compile(_TYPED, re.DOTALL)
_INTRODUCED = re.compile(
    r"(?:The user (?:denied|approved|has provided|provided)|\[TASK RESUMPTION\]|Command is still running"
    rf"|New instructions for task).{{0,20000}}?{_TYPED}",
    re.DOTALL,
)
_ASKING = ("ask_followup_question", "attempt_completion", "plan_mode_respond")
_DETAILS = "<environment_details>"


def _message(blocks: Sequence[str]) -> list[Remark] | None:
    """These hosts put tags around all that the user types, so whatever has none is not the user's."""
    if not any(_DETAILS in block or _HEADER.match(block) or _BARE.fullmatch(block) for block in blocks):
        return None
    remarks = []
    tool = ""
    for block in blocks:
        block = block.rpartition(_DETAILS)[0].strip() if block.endswith("</environment_details>") else block
        header = _HEADER.match(block)
        tool, body = (header[1], block[header.end() :]) if header else (tool, block)
        # A file or a command's output may start with such a tag too.
        typed = _INTRODUCED.match(body) or (_BARE.match(body) if tool in ("", *_ASKING) else None)
        if typed:
            lead = block[: len(block) - len(body) + typed.start(1) - 1]
            rest = body[typed.end() :]
            remarks += [
                Remark(Speaker.COMMAND, lead),
                Remark(Speaker.USER, typed["text"]),
                Remark(Speaker.COMMAND, rest),
            ]
        else:
            remarks.append(Remark(Speaker.COMMAND if tool else Speaker.UNKNOWN, block))
    return remarks


MARKUP = Markup(message_readers=[_message])
