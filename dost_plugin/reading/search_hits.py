"""Reads the lines that grep and its relatives print: `path:12:text` for a match, `path-13-text` around it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# A path has a letter beside a dot or a slash, which tells it from a time or an address.
_MATCH = re.compile(
    r"((?:[A-Z]:)?(?=[^\s:]{0,400}?[./\\][^\W\d])[^\s:]{2,400}+):([1-9]\d{0,6}):",
)
_ABSOLUTE_FOLDER = re.compile(r"(?:/|[A-Z]:\\)[^\s:]*[/\\]")


@dataclass(frozen=True)
class Hit:
    """One line of a search's output."""

    path: str
    """The file, as the line that matched names it."""
    number: int
    text: str
    is_match: bool = True
    """False for a line that is only shown as the context of a match."""
    folder: str = ""
    """What this line has in front of `path`. Claude Code names some lines of context by an absolute path."""


def read_hits(lines: Sequence[str]) -> list[Hit | None]:
    """Return a hit for each line, or None where the line is neither a match nor the context of one."""
    hits = [_read_match(line) for line in lines]
    # A path can hold dashes and digits, so a line of context cannot be split by itself. It takes its
    # path from the line above it, or else from the line below.
    for index in range(1, len(lines)):
        hits[index] = _read_context(lines[index], hits[index - 1], +1) or hits[index]
    for index in reversed(range(len(lines) - 1)):
        hits[index] = _read_context(lines[index], hits[index + 1], -1) or hits[index]
    return hits


def _read_match(line: str) -> Hit | None:
    match = _MATCH.match(line)
    if match is None:
        return None
    return Hit(match[1], int(match[2]), line[match.end() :])


def _read_context(line: str, neighbour: Hit | None, offset: int) -> Hit | None:
    if neighbour is None:
        return None
    number = neighbour.number + offset
    folder, found, text = line.partition(f"{neighbour.path}-{number}-")
    if not found or (folder and not _ABSOLUTE_FOLDER.fullmatch(folder)):
        return None
    return Hit(neighbour.path, number, text, is_match=False, folder=folder)
