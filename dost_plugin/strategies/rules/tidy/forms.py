"""Shorter ways to write numbered lines and search hits. Each comes with its inverse.

A form does not have to foresee every odd input. `checked` expands what the form wrote, and if that is not
the original, character for character, the original is sent.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from dost_plugin.reading import Hit, NumberedBlock, read_hits

THINNED_NOTE = "[DOST: only some lines show their number, as N→]"
MARKUP_LINE = re.compile(r"(?im)^\s{0,9}(?:</?system-reminder|\[DOST|\[m\d+\])")
"""A line that would pass for the host's or DOST's own if a form left it bare."""

_NUMBER_EVERY = 10  # lines
_FEWEST_TO_THIN = 12  # lines
_SHOWN_NUMBER = re.compile(r"(\d{1,7})→")
_HEADING = re.compile(r"(?:[A-Z]:)?[^\s:]+:")
_HIT_UNDER_HEADING = re.compile(r"\d{1,7}([:-])")


@dataclass(frozen=True)
class ShortForm:
    text: str
    expand: Callable[[str], str]
    """The inverse. Besides the short text it knows only the original's layout, such as its padding."""


def checked(form: ShortForm | None, original: str) -> str:
    """Return the form's text if it expands to the original, and otherwise the original."""
    if form is None or form.text == original:
        return original
    try:
        return form.text if form.expand(form.text) == original else original
    except (ValueError, LookupError, RecursionError):  # The short text cannot be read back at all.
        return original


# Line numbers


def thin_numbers(text: str, blocks: Sequence[NumberedBlock]) -> ShortForm | None:
    """Keep the number on every tenth line and at both ends of a block. The rest is the file's own text."""
    if sum(len(block.lines) for block in blocks) < _FEWEST_TO_THIN:
        return None
    lines = text.split("\n")
    for block in blocks:
        for offset, line in enumerate(block.lines):
            number = block.first + offset
            is_landmark = number in (block.first, block.last) or number % _NUMBER_EVERY == 0
            is_ambiguous = _SHOWN_NUMBER.match(line) or MARKUP_LINE.match(line)
            lines[block.start + offset] = f"{number}→{line}" if is_landmark or is_ambiguous else line
    gutter = blocks[0].gutter

    def expand(short: str) -> str:
        numbered = count_thinned_lines(short.split("\n")[1:])
        return "\n".join(
            line if number is None else gutter.format(number) + line for number, line in numbered
        )

    return ShortForm("\n".join([THINNED_NOTE, *lines]), expand)


def count_thinned_lines(lines: Sequence[str]) -> list[tuple[int | None, str]]:
    """Return each line's number and text, by counting between the numbers that are shown, as a model must."""
    numbered: list[tuple[int | None, str]] = [(None, line) for line in lines]
    shown = []
    for index, line in enumerate(lines):
        if match := _SHOWN_NUMBER.match(line):
            numbered[index] = int(match[1]), line[match.end() :]
            shown.append((index, int(match[1])))
    for (start, first), (stop, last) in pairwise(shown):
        if stop - start == last - first:
            numbered[start + 1 : stop] = enumerate(lines[start + 1 : stop], first + 1)
    return numbered


def unpad_numbers(text: str, blocks: Sequence[NumberedBlock]) -> ShortForm | None:
    """Keep every number, without the spaces in front of it."""
    padded = [block for block in blocks if block.gutter.width and block.gutter.fill == " "]
    if not padded:
        return None
    gutter = padded[0].gutter
    lines = text.split("\n")
    for block in padded:
        lines[block.start : block.stop] = (line.lstrip(" ") for line in lines[block.start : block.stop])
    unpadded_number = re.compile(rf"(?m)^(\d{{1,7}}){re.escape(gutter.separator)}")

    def expand(short: str) -> str:
        return unpadded_number.sub(lambda match: gutter.format(int(match[1])), short)

    return ShortForm("\n".join(lines), expand)


# Search hits


def group_hits(text: str) -> ShortForm | None:
    """Name each file once, above its hits, as ripgrep does on a terminal."""
    lines = text.split("\n")
    hits = read_hits(lines)
    if not any(hits):
        return None
    folder = next((hit.folder for hit in hits if hit and hit.folder), "")

    paths = [hit.path if hit else None for hit in hits]
    for index in range(1, len(lines) - 1):
        if lines[index] == "--" and paths[index - 1] == paths[index + 1]:
            paths[index] = paths[index - 1]  # grep's divider between two passages of one file.

    grouped: list[str] = []
    for path, run in groupby(range(len(lines)), paths.__getitem__):
        indexes = list(run)
        following = lines[indexes[-1] + 1] if indexes[-1] + 1 < len(lines) else ""
        if path is None or len(indexes) == 1 or _HIT_UNDER_HEADING.match(following):
            grouped += (lines[index] for index in indexes)
            continue
        members = [hits[index] for index in indexes]
        is_absolute = any(hit and hit.folder for hit in members)
        grouped.append(f"{folder}{path}:" if is_absolute else f"{path}:")
        grouped += (_without_path(hit) if hit else "--" for hit in members)
    return ShortForm("\n".join(grouped), lambda short: _ungroup_hits(short, folder))


def _without_path(hit: Hit) -> str:
    separator = ":" if hit.is_match else "-"
    return f"{hit.number}{separator}{hit.text}"


def _ungroup_hits(text: str, folder: str) -> str:
    lines = text.split("\n")
    expanded = []
    heading = None
    for line, following in pairwise([*lines, ""]):
        if _HEADING.fullmatch(line) and _HIT_UNDER_HEADING.match(following):
            heading = line.removesuffix(":")
        elif heading and (hit := _HIT_UNDER_HEADING.match(line)):
            # Claude Code makes a path relative only on the lines that have a colon somewhere.
            path = heading.removeprefix(folder) if ":" in line else heading
            expanded.append(path + hit[1] + line)
        else:
            if line != "--":
                heading = None
            expanded.append(line)
    return "\n".join(expanded)
