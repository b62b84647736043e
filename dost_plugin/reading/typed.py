"""Tells what a person typed from what they pasted, by its shape, and finds the rules among the former."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from dost_plugin.reading.clipping import clip
from dost_plugin.reading.rule_words import FIRM, MILD, pattern
from dost_plugin.reading.text import abridged

_BULLET = re.compile(r"\s{0,8}(?:[-*•]|\d{1,3}[.)]) +")
_PRINTED = re.compile(
    r"\W{0,2}(?:\d{2,4}[-/:.]\d\d[-/:.]\d\d|\w{3} +\d\d? \d\d:\d\d)"  # a date or a time
    r"|\S{1,300}[:(]\d+[:,)]|\[[^\]]{1,80}\][ :\[]|[{}<$+@|]|//|\t|    "
)
_SENTENCE_END = re.compile(r"(?<=[.!?।؟۔])\s+|(?<=[。！？])")
_ALIKE = 4  # so many lines that start alike come from a program
_LONGEST_RULE = 500
_LONGEST = 200_000


def without_pastes(text: str, length: int, paste_length: int, hint: str) -> str:
    """Shorten a message to about `length` characters, of which at most `paste_length` were pasted."""
    runs = [
        (typed, "\n".join(line for line, _ in run)) for typed, run in groupby(_lines(text), lambda x: x[1])
    ]
    spare = min(paste_length, length - sum(len(run) for typed, run in runs if typed))
    each = max(spare // max(sum(not typed for typed, _ in runs), 1), 200)
    return abridged(
        "\n".join(run if typed else clip(run, each, hint) for typed, run in runs), length + 400, hint
    )


def rules(text: str) -> tuple[list[str], list[str]]:
    """The typed sentences that read as lasting instructions: the firm ones, and all."""
    firm, mild = _patterns()
    lines = (line for line, typed in _lines(text) if typed)
    sentences = dict.fromkeys(piece.strip() for line in lines for piece in _SENTENCE_END.split(line))
    found = [s for s in sentences if len(s) < _LONGEST_RULE and (firm.search(s) or mild.search(s))]
    return [sentence for sentence in found if firm.search(sentence)], found


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    return pattern(FIRM), pattern(MILD)


def _lines(text: str) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it looks typed."""
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]}\n[… cut.]\n{text[-_LONGEST // 2 :]}"
    lines = text.split("\n")
    shapes = [re.sub(r"\d+", "0", line[:200]) for line in lines]
    starts = Counter(shape.partition(" ")[0] for shape in shapes)
    repeats, fenced, typed = Counter(shapes), False, True
    for line, shape in zip(lines, shapes, strict=True):
        start = shape.partition(" ")[0]
        if line.lstrip().startswith("```"):
            fenced, typed = not fenced, False
        elif fenced or _BULLET.match(line):
            typed = not fenced
        elif line.strip():  # a blank line goes with the one before
            label = not (start.isalpha() and (len(start) == 1 or not start.isupper()))  # WARN, pkg:, #0
            alike = repeats[shape] >= _ALIKE or (label and starts[start] >= _ALIKE)
            typed = not (alike or _PRINTED.match(line))
        yield line, typed
