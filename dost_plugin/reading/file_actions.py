"""What a call does to a file, and how to read that from a patch, a diff or a SEARCH/REPLACE block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Verb = Literal["read", "write", "edit", "rename", "delete", "commit", "test"]

Proof = Literal["status", "silence"]

_ENVELOPE = re.compile(
    r"(?m)^\*\*\* (Add|Update|Delete) File: (.{1,1000})$\n?(?:\*\*\* Move to: (.{1,1000})$\n?)?"
)
_UNIFIED = re.compile(r"(?m)^--- (?:a/)?(\S{1,1000}+).*\n\+\+\+ (?:b/)?(\S{1,1000}+).*\n(?=@@)")
_BLOCK = re.compile(r"^(\S{1,300})\n(?:`{3,9}\w{0,20}\n)?<{7} SEARCH\n", re.MULTILINE)
_NOWHERE = "/dev/null"


@dataclass(frozen=True, slots=True)
class Action:
    """One thing that a call does to a file, or a commit or a test run."""

    verb: Verb
    """`read`, `write`, `edit`, `rename`, `delete`, `commit` or `test`."""
    path: str = ""
    """The file, as the call names it. It is empty for a commit or a test run."""
    text: str | None = None
    """A write's content, or a rename's new path. None where the call does not show it."""
    line: int | None = None
    """The line at which a read starts, or None if that is not known."""
    last_line: int | None = None
    """The last line that a read asks for. The file may be shorter."""
    proofs: tuple[Proof, ...] = ()
    """What would show that a shell command did it: the script's exit status, or that nothing complained."""
    forced: bool = False
    """It succeeds even where there is no such file."""


def patch_actions(text: str) -> Iterator[Action]:
    """Yield what an `apply_patch` envelope or a unified diff does."""
    if "*** Begin Patch" in text:
        for (verb, path, moved), body in _sections(_ENVELOPE, text):
            old_path = _NOWHERE if verb == "Add" else path
            new_path = _NOWHERE if verb == "Delete" else moved or path
            yield from _change(old_path, new_path, body)
    else:
        for (old, new), body in _sections(_UNIFIED, text):
            yield from _change(old, new, body)


def block_actions(reply: str) -> Iterator[Action]:
    """Yield the edits that an agent without tools, such as aider's, wrote as blocks in its reply."""
    for (path,), body in _sections(_BLOCK, reply) if "<<<<<<< SEARCH" in reply else ():
        old, _, rest = f"\n{body}".partition("\n=======\n")
        new = rest.partition(">>>>>>> REPLACE")[0].removesuffix("\n")
        yield Action("edit", path) if old else Action("write", path, new)


def without_edit_blocks(reply: str) -> str:
    """Return a reply without its SEARCH/REPLACE blocks, whose old text would pass for the file's."""
    if "<<<<<<< SEARCH" not in reply:
        return reply
    first, *rest = reply.split("<<<<<<< SEARCH")
    return "[an edit]".join([first, *(piece.partition(">>>>>>> REPLACE")[2] for piece in rest)])


def _sections(header: re.Pattern[str], text: str) -> Iterator[tuple[tuple[str, ...], str]]:
    found = list(header.finditer(text))
    for match, following in zip(found, [*found[1:], None], strict=False):
        names = tuple(name.strip() for name in match.groups(""))
        yield names, text[match.end() : following.start() if following else None]


def _change(old_path: str, new_path: str, body: str) -> Iterator[Action]:
    lines = body.partition("*** End Patch")[0].splitlines()
    if new_path == _NOWHERE:
        yield Action("delete", old_path)
    elif old_path == _NOWHERE:
        yield Action("write", new_path, "\n".join(line[1:] for line in lines if line.startswith("+")))
    else:
        if any(line.startswith(("+", "-")) for line in lines):
            yield Action("edit", old_path)
        if old_path != new_path:
            yield Action("rename", old_path, new_path)
