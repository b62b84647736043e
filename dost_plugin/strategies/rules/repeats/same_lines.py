"""Finds the lines of a file that an earlier result already shows, and puts a pointer in their place.

Lines count as the same only if they have the same file, the same numbers and the same text. Equal text at
another place is another piece of code, and the model needs to see it where it stands.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from dost_plugin.core.conversation import Call, Part
from dost_plugin.core.view import View
from dost_plugin.reading import actions, folder_of
from dost_plugin.strategies.arrival import Sections
from dost_plugin.strategies.rules.tidy.forms import THINNED_NOTE, count_thinned_lines
from dost_plugin.strategies.rules.tidy.numbering import line_number_blocks

_FEWEST_LINES = 12
_FEWEST_CHARACTERS = 450
_QUOTE_LENGTH = 60  # characters
_SHORTEST_QUOTE = 9
_POINTER = re.compile(r"\[DOST: (?:lines (?P<first>\d+)-(?P<last>\d+)|(?P<count>\d+) lines) as in ")


@dataclass(frozen=True)
class FileText:
    """The lines of one file that a result, or a call that writes the file, shows in the view."""

    call: Call
    part: Part
    lines: dict[int, str]
    """By line number, the file's own text."""
    indexes: dict[int, int]
    """By line number, where the line stands among those of the output."""
    has_numbers: bool
    """Whether the model can see the numbers. Otherwise they are only known from the call."""


@dataclass(frozen=True)
class Overlap:
    numbers: range
    earlier: FileText


def file_of(call: Call) -> str | None:
    """The one file that a call reads, writes or edits."""
    found = actions(call)
    if len({action.path for action in found}) != 1 or found[0].verb not in ("read", "write", "edit"):
        return None
    return posixpath.normpath(posixpath.join(folder_of(call), found[0].path))


def written_text(call: Call) -> FileText | None:
    action = actions(call)[0]
    if action.verb != "write" or not action.text:
        return None
    return FileText(call, call.input, dict(enumerate(action.text.split("\n"), 1)), {}, has_numbers=False)


def shown_text(call: Call, view: View) -> FileText | None:
    assert call.result
    output = Sections.of(view.text(call.result)).output
    shown = output.split("\n")
    numbered: list[tuple[int | None, str]]
    if shown[0] == THINNED_NOTE:
        numbered = count_thinned_lines(shown)
    elif blocks := line_number_blocks(call, Sections.of(call.output).output):
        gutter = re.compile(rf" *(\d{{1,7}}){re.escape(blocks[0].gutter.separator)}")
        matches = zip(map(gutter.match, shown), shown, strict=True)
        numbered = [
            (int(match[1]), line[match.end() :]) if match else (None, line) for match, line in matches
        ]
    else:
        action = actions(call)[0]
        if action.verb != "read" or action.line is None:
            return None
        return _file_text(call, call.result, list(_count_from(action.line, shown)), has_numbers=False)
    return _file_text(call, call.result, numbered, has_numbers=True)


def _count_from(number: int, shown: Sequence[str]) -> Iterator[tuple[int | None, str]]:
    for line in shown:
        if pointer := _POINTER.match(line):
            yield None, line
            number += int(pointer["count"] or int(pointer["last"]) - int(pointer["first"]) + 1)
        else:
            yield number, line
            number += 1


def _file_text(
    call: Call, part: Part, numbered: Sequence[tuple[int | None, str]], *, has_numbers: bool
) -> FileText | None:
    indexes = {number: index for index, (number, _) in enumerate(numbered) if number is not None}
    lines = {number: numbered[index][1] for number, index in indexes.items()}
    if len(indexes) < sum(number is not None for number, _ in numbered):  # A number stands twice.
        return None
    return FileText(call, part, lines, indexes, has_numbers)


def find_overlaps(new: FileText, earlier_texts: Sequence[FileText]) -> list[Overlap]:
    """Return the longest stretches that do not overlap each other. The latest text wins a tie."""
    candidates = [
        Overlap(numbers, earlier) for earlier in reversed(earlier_texts) for numbers in _shared(new, earlier)
    ]
    taken: set[int] = set()
    overlaps = []
    for candidate in sorted(candidates, key=lambda overlap: -len(overlap.numbers)):
        numbers = _to_paragraph_end(new, candidate.numbers)
        if not (new.has_numbers and candidate.earlier.has_numbers):
            numbers = _between_quotable_lines(candidate.earlier, numbers)
        characters = sum(len(new.lines[number]) for number in numbers)
        if len(numbers) >= _FEWEST_LINES and characters >= _FEWEST_CHARACTERS and taken.isdisjoint(numbers):
            taken.update(numbers)
            overlaps.append(Overlap(numbers, candidate.earlier))
    return sorted(overlaps, key=lambda overlap: overlap.numbers.start)


def _shared(new: FileText, earlier: FileText) -> Iterator[range]:
    same = [number for number, line in new.lines.items() if earlier.lines.get(number) == line]
    # Along one stretch, the number, the place in the output and the place in this list rise together.
    stretches = groupby(enumerate(same), lambda pair: (pair[1] - pair[0], new.indexes[pair[1]] - pair[0]))
    for _, stretch in stretches:
        numbers = [number for _, number in stretch]
        yield range(numbers[0], numbers[-1] + 1)


def _to_paragraph_end(new: FileText, numbers: range) -> range:
    """End a stretch before a new definition, so that the text does not resume in mid-function."""
    if numbers.stop not in new.lines:
        return numbers
    starts = [
        number + 1
        for number in numbers
        if not new.lines[number].strip() and new.lines[number + 1].strip()  # A line after a blank one.
    ]
    if not starts:
        return range(0)
    outermost = min(_indentation(new.lines[number]) for number in starts)
    return range(
        numbers.start, max(number for number in starts if _indentation(new.lines[number]) == outermost)
    )


def _between_quotable_lines(earlier: FileText, numbers: range) -> range:
    """Trim a stretch to lines that can name it: a first that stands only once, and a last of some length."""
    whole = "\n".join(earlier.lines.values())
    quotable = [number for number in numbers if len(_quote(earlier.lines[number])) >= _SHORTEST_QUOTE]
    for number in quotable[:_FEWEST_LINES]:
        if whole.count(_quote(earlier.lines[number])) == 1:
            return range(number, quotable[-1] + 1)
    return range(0)


def _quote(line: str) -> str:
    return line.strip()[:_QUOTE_LENGTH]


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def with_pointers(output: str, new: FileText, pointers: Sequence[tuple[Overlap, str]]) -> str:
    """Replace each overlap with a pointer to the place that has the given name."""
    shown: list[str | None] = list(output.split("\n"))
    is_thinned = shown[0] == THINNED_NOTE
    hidden = {number for overlap, _ in pointers for number in overlap.numbers}
    for number in hidden:
        shown[new.indexes[number]] = None
    for overlap, name in pointers:
        shown[new.indexes[overlap.numbers.start]] = _pointer(new, overlap, name)
        for beside in (overlap.numbers.start - 1, overlap.numbers.stop):
            if is_thinned and beside in new.lines and beside not in hidden:
                shown[new.indexes[beside]] = f"{beside}→{new.lines[beside]}"
    if is_thinned and hidden.issuperset(new.lines):
        shown[0] = None
    return "\n".join(line for line in shown if line is not None)


def _pointer(new: FileText, overlap: Overlap, name: str) -> str:
    numbers = overlap.numbers
    these = f"lines {numbers[0]}-{numbers[-1]}" if new.has_numbers else f"{len(numbers)} lines"
    if new.has_numbers and overlap.earlier.has_numbers:
        return f"[DOST: {these} as in {name}]"
    first = _quote(new.lines[numbers[0]])
    last = _quote(new.lines[numbers[-1]])
    return f"[DOST: {these} as in {name}, from `{first}` to `{last}`]"
