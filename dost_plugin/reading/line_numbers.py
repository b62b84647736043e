"""Reads the line numbers that a host or a command puts in front of a file's lines.

A number at the start of a line can just as well be data, as in `1: person`. So `numbered_blocks` only
reports what the text looks like, and `Gutter.is_distinctive` says whether the look alone settles it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_NUMBERED_LINE = re.compile(r"( {0,6}\d{1,7})(\t|→|: |\| |\|)")


@dataclass(frozen=True)
class Gutter:
    """How a line's number is written in front of it."""

    separator: str
    width: int = 0
    """The columns that the number is padded to, or 0 if it is not padded."""
    fill: str = " "

    def format(self, number: int) -> str:
        return str(number).rjust(self.width, self.fill) + self.separator

    @property
    def is_distinctive(self) -> bool:
        """Whether only line numbers are written so. `1: a` and `1<tab>a` are common in data too."""
        if self.separator == "→":
            return True
        return self.width >= 5 and self.separator != ": "


@dataclass(frozen=True)
class NumberedBlock:
    """Consecutive lines of a text whose numbers count up by one."""

    start: int
    """The index of its first line among the lines of the text."""
    first: int
    """The number of its first line."""
    lines: tuple[str, ...]
    """Its lines, without their numbers."""
    gutter: Gutter

    @property
    def stop(self) -> int:
        """The index of the first line of the text after it."""
        return self.start + len(self.lines)

    @property
    def last(self) -> int:
        """The number of its last line."""
        return self.first + len(self.lines) - 1


def numbered_blocks(lines: Sequence[str]) -> list[NumberedBlock]:
    """Find every block of two or more numbered lines, in order."""
    blocks = []
    index = 0
    while index < len(lines):
        block = _block_at(lines, index)
        if block is None:
            index += 1
        else:
            blocks.append(block)
            index = block.stop
    return blocks


def _block_at(lines: Sequence[str], start: int) -> NumberedBlock | None:
    match = _NUMBERED_LINE.match(lines[start])
    if match is None:
        return None
    digits, separator = match.groups()
    first = int(digits)
    if first == 0:  # Files start at line 1, so this is a key or an index.
        return None
    is_padded = digits != str(first)
    gutter = Gutter(separator, len(digits), digits[0]) if is_padded else Gutter(separator)
    texts = []
    for index in range(start, len(lines)):
        prefix = gutter.format(first + index - start)
        if not lines[index].startswith(prefix):
            break
        texts.append(lines[index].removeprefix(prefix))
    if len(texts) < 2:
        return None
    return NumberedBlock(start, first, tuple(texts), gutter)
