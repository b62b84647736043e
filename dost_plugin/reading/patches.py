"""Edits that are written as text: `apply_patch` envelopes, unified diffs and SEARCH/REPLACE blocks."""

import re
from collections.abc import Iterator

from dost_plugin.reading.action import Action

_ENVELOPE = re.compile(
    r"(?m)^\*\*\* (Add|Update|Delete) File: (.{1,1000})$\n?(?:\*\*\* Move to: (.{1,1000})$\n?)?"
)
_UNIFIED = re.compile(r"(?m)^--- (?:a/)?(\S{1,1000}+).*\n\+\+\+ (?:b/)?(\S{1,1000}+).*\n(?=@@)")
_BLOCK = re.compile(r"^(\S{1,300})\n(?:`{3,9}\w{0,20}\n)?<{7} SEARCH\n", re.MULTILINE)
_NOWHERE = "/dev/null"


def patch_actions(text: str) -> Iterator[Action]:
    if "*** Begin Patch" in text:
        for (verb, path, moved), body in _sections(_ENVELOPE, text):
            yield from _change(
                _NOWHERE if verb == "Add" else path, _NOWHERE if verb == "Delete" else moved or path, body
            )
    else:
        for (old, new), body in _sections(_UNIFIED, text):
            yield from _change(old, new, body)


def block_actions(reply: str) -> Iterator[Action]:
    """Agents without tools, such as aider, edit by writing blocks in their replies."""
    for (path,), body in _sections(_BLOCK, reply) if "<<<<<<< SEARCH" in reply else ():
        old, _, rest = f"\n{body}".partition("\n=======\n")
        new = rest.partition(">>>>>>> REPLACE")[0].removesuffix("\n")
        yield Action("edit", path, hunks=((old[1:], new),)) if old else Action("write", path, new)


def without_blocks(reply: str) -> str:
    """Their old text would pass for the file's."""
    if "<<<<<<< SEARCH" not in reply:
        return reply
    first, *rest = reply.split("<<<<<<< SEARCH")
    return "[an edit]".join([first, *(piece.partition(">>>>>>> REPLACE")[2] for piece in rest)])


def _sections(header: re.Pattern[str], text: str) -> Iterator[tuple[tuple[str, ...], str]]:
    found = list(header.finditer(text))
    for match, following in zip(found, [*found[1:], None], strict=False):
        names = tuple(name.strip() for name in match.groups(""))
        yield names, text[match.end() : following.start() if following else None]


def _change(old: str, new: str, body: str) -> Iterator[Action]:
    hunks = tuple(_hunks(body))
    if new == _NOWHERE:
        yield Action("delete", old)
    elif old == _NOWHERE:
        yield Action("write", new, "\n".join(added for _, added in hunks))
    else:
        if hunks:
            yield Action("edit", old, hunks=hunks)
        if old != new:
            yield Action("rename", old, new)


def _hunks(body: str) -> Iterator[tuple[str, str]]:
    for hunk in re.split(r"(?m)^@@.*\n?", body.partition("*** End Patch")[0]):
        lines = [line for line in hunk.splitlines() if line[:1] in ("", " ", "+", "-")]
        if any(line[:1] in ("+", "-") for line in lines):
            old, new = ("\n".join(line[1:] for line in lines if line[:1] != other) for other in "+-")
            yield old, new
