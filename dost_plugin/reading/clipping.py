"""Cuts a long output down to its start, its end, and the lines that are unlike the others.

What matters in a long output is usually what breaks its pattern: one crash among a thousand compiled files,
or one `NOT PASSED` among the passes. So each line is reduced to a shape, and the lines with the rarest shapes
stay. That needs no list of error words, and so it works in any language.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

_HEAD_SHARE = 0.2
_TAIL_SHARE = 0.25  # Totals and verdicts come last.
_COMMON_SHARE = 0.05  # A word is part of the pattern if this share of the lines has it.
_UNUSUAL_SHARE = 0.1  # A shape is unusual if no more than this share of the lines has it.
_CONTEXT = (1, -1, 2)  # Lines around an unusual one, the most telling first.
_MARK_LENGTH = 30
_LONG_LINE = 1_000  # Characters. One such line would push out many others.
_LETTERS = re.compile(r"[^\W\d_]+")
_DIGITS = re.compile(r"\d+")
_NAME = re.compile(r"\w[\w./\\:@+-]*[\d_./\\-][\w./\\:@+-]*\w")


def clip(text: str, length: int, hint: str = "", keep: Collection[int] = ()) -> str:
    """Shorten a text to about `length` characters. Kept lines are exact, and each gap is marked in place.

    The first mark ends with `hint`. The lines whose indexes are in `keep` stay, on top of the length.
    """
    if len(text) <= length:
        return text
    lines = text.split("\n")
    selection = _Selection(lines, keep)
    from_top = range(len(lines))
    from_bottom = from_top[::-1]

    room = length
    room -= selection.add(from_top, int(length * _HEAD_SHARE))
    room -= selection.add(from_bottom, int(length * _TAIL_SHARE))
    room -= selection.add(_unusual_lines(lines), room)
    room -= selection.add(from_top, room * 2 // 3)
    room -= selection.add(from_bottom, room)
    if sum(len(lines[index]) + 1 for index in selection.kept) < length / 3:  # The text is a few huge lines.
        return _clip_characters(text, length, hint)
    return _mark_gaps(lines, selection.kept, hint)


class _Selection:
    def __init__(self, lines: Sequence[str], kept: Iterable[int]) -> None:
        self.lines = lines
        self.kept = set(kept)

    def add(self, indexes: Iterable[int], room: int) -> int:
        """Keep these lines in order until one does not fit, and return the characters that they took."""
        used = 0
        for index in indexes:
            if index in self.kept:
                continue
            cost = len(self.lines[index]) + 1
            if self.kept.isdisjoint((index - 1, index + 1)):  # It splits a gap in two.
                cost += _MARK_LENGTH
            if used + cost > room:
                break
            self.kept.add(index)
            used += cost
        return used


def _unusual_lines(lines: Sequence[str]) -> list[int]:
    """Return the indexes of the lines that break the pattern, the rarest first, then their neighbours."""
    words = {
        index: line.split() for index, line in enumerate(lines) if line.strip() and len(line) <= _LONG_LINE
    }
    lines_with = Counter(word for line in words.values() for word in set(line))
    common = {word for word, count in lines_with.items() if count >= max(_COMMON_SHARE * len(words), 3)}
    word_shapes = {word: word if word in common else _word_shape(word) for word in lines_with}

    # The outline ignores how many words of one shape follow each other, as in the title of a test.
    shapes = {index: tuple(word_shapes[word] for word in line) for index, line in words.items()}
    outlines = {index: tuple(word for word, _ in groupby(shape)) for index, shape in shapes.items()}
    shape_counts = Counter(shapes.values())
    outline_counts = Counter(outlines.values())
    if _is_prose(shapes.values(), outline_counts):
        return []

    # Of one outline, the first line ranks before any second line, so that every kind of surprise is seen.
    seen: Counter[tuple[str, ...]] = Counter()
    ranked = []
    for index, shape in shapes.items():
        if shape_counts[shape] <= max(_UNUSUAL_SHARE * len(shapes), 1):
            outline = outlines[index]
            line = words[index]
            familiarity = sum(lines_with[word] > 1 for word in line) / len(line)
            ranked.append(
                (seen[outline] > 0, outline_counts[outline], shape_counts[shape], familiarity, index)
            )
            seen[outline] += 1
    unusual = [rank[-1] for rank in sorted(ranked)]
    around = [index + offset for offset in _CONTEXT for index in unusual]
    return [*unusual, *(index for index in around if index in words)]


def _word_shape(word: str) -> str:
    """Reduce a word to its letter case and punctuation: `Fehler:` to `Aa:`, and any name or path to `_`."""
    word = _NAME.sub("_", _DIGITS.sub("0", word)) if _LETTERS.search(word) else _DIGITS.sub("0", word)
    return _LETTERS.sub(_letter_case, word)


def _letter_case(letters: re.Match[str]) -> str:
    if letters[0].isupper():
        return "A"
    if letters[0].islower():
        return "a"
    return "Aa" if letters[0][0].isupper() else "x"


def _is_prose(shapes: Collection[tuple[str, ...]], outline_counts: Counter[tuple[str, ...]]) -> bool:
    """Whether the text has no pattern to break. Its two ends then read better than scattered lines."""
    one_of_a_kind = sum(count == 1 for count in outline_counts.values())
    return one_of_a_kind > len(shapes) / 3


def _mark_gaps(lines: Sequence[str], kept: Collection[int], hint: str) -> str:
    clipped = []
    for is_kept, indexes in groupby(range(len(lines)), kept.__contains__):
        span = [lines[index] for index in indexes]
        if is_kept or len("\n".join(span)) < _MARK_LENGTH:
            clipped += span
        else:
            unit = "line" if len(span) == 1 else "lines"
            clipped.append(f"[DOST: {len(span):,} {unit} left out.{hint}]")
            hint = ""
    return "\n".join(clipped)


def _clip_characters(text: str, length: int, hint: str) -> str:
    head = text[: length * 2 // 3]
    tail = text[len(text) - length // 3 :]
    return f"{head}\n[DOST: {len(text) - len(head) - len(tail):,} characters left out.{hint}]\n{tail}"
