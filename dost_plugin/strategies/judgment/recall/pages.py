"""Writes what `recall` returns: whole steps for a handle, and the best passages for a query."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, islice
from typing import TYPE_CHECKING

from dost_plugin.core.conversation import Call, Part, Step
from dost_plugin.core.tokens import count_tokens
from dost_plugin.core.toolbox import own_name
from dost_plugin.strategies.judgment.recall.headings import Headings, StoredSession, source_of

if TYPE_CHECKING:
    from dost_plugin.retrieval.models import Encoder

_PASSAGE_LENGTH = 400  # characters
# Tool output is most of a session, and repeats every word of a question. What was said about it ranks higher.
_SPEAKER_WEIGHTS = {"user": 2.0, "assistant": 1.2}


def whole_steps(session: StoredSession, headings: Headings) -> str:
    """Write out each part under its heading. Where the host changed a step, what is new follows the old."""
    lines = []
    for _, versions in groupby(session.steps, key=lambda step: step.number):
        written: set[tuple[object, str]] = set()
        for version, step in enumerate(versions):
            remark = " (as the host later changed it)" if version else ""
            for part in step.parts:
                if (part.at, part.original) not in written:
                    written.add((part.at, part.original))
                    lines += [headings.heading(session, step, part) + remark, _text_of(part)]
    return "\n".join(lines)


def _text_of(part: Part) -> str:
    """A call's arguments come without JSON's escapes, so that code in them can be quoted."""
    if part.kind != "call":
        return part.original
    call = Call(replace(part, text=part.original), None)
    if call.free_form:
        return part.original
    lines = []
    for name, value in call.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{name}: {text}")
    return "\n".join(lines)


def split_text(text: str, length: int) -> Iterator[str]:
    """Yield consecutive slices of at most `length`, each ending with a line or a word where it can."""
    start = 0
    while start < len(text):
        stop = start + length
        if stop < len(text):
            middle = start + length // 2
            line_end = text.rfind("\n", middle, stop) + 1
            word_end = text.rfind(" ", middle, stop) + 1
            stop = line_end or word_end or stop
        yield text[start:stop]
        start = stop


@dataclass(frozen=True, eq=False)
class _Origin:
    """The part that some passages were cut from."""

    session: StoredSession
    step: Step
    part: Part
    headings: Headings

    @cached_property
    def source(self) -> str:
        return source_of(self.step, self.part)

    @cached_property
    def heading(self) -> str:
        return self.headings.heading(self.session, self.step, self.part)


@dataclass(frozen=True)
class _Passage:
    origin: _Origin
    index: int
    """Its place among the passages of its part."""
    text: str


def page_of_matches(
    sessions: Sequence[StoredSession],
    headings: Headings,
    query: str,
    *,
    encoder: "Encoder | None",
    page_tokens: int,
    page: int,
) -> str:
    """Return one page of the passages that match best, or an empty string. Give the oldest session first."""
    from dost_plugin.retrieval.passages import search  # This loads numpy.

    # Of equal passages, the latest stands for all.
    by_text = {passage.text: passage for session in sessions for passage in _passages(session, headings)}
    passages = list(by_text.values())
    sources = [passage.origin.source for passage in passages]
    weights = [_SPEAKER_WEIGHTS.get(source, 1) for source in sources]
    ranking = search(list(by_text), query, encoder, len(passages), titles=sources, weights=weights)

    pages = list(islice(_fill_pages([passages[index] for index in ranking], page_tokens), page + 1))
    if page > len(pages):
        return ""
    text = _write_page(pages[page - 1])
    if page < len(pages):
        text += f"\n\n[Call again with page {page + 1} for more, or with a handle for all of a step.]"
    return text


def _passages(session: StoredSession, headings: Headings) -> Iterator[_Passage]:
    for step in session.steps:
        # What `recall` itself was asked and returned would only crowd out the originals.
        recalls = [call for call in step.calls if own_name(call.tool) == "recall"]
        for part in step.parts:
            if any(part in (call.input, call.result) for call in recalls):
                continue
            origin = _Origin(session, step, part, headings)
            for index, text in enumerate(split_text(_text_of(part), _PASSAGE_LENGTH)):
                yield _Passage(origin, index, text)


def _fill_pages(ranked: Sequence[_Passage], page_tokens: int) -> Iterator[dict[_Origin, list[_Passage]]]:
    page: dict[_Origin, list[_Passage]] = {}
    used = 0
    for passage in ranked:
        text_tokens = count_tokens(passage.text) + 2
        with_heading = text_tokens + count_tokens(passage.origin.heading)
        cost = text_tokens if passage.origin in page else with_heading
        if page and used + cost > page_tokens:
            yield page
            page = {}
            used = 0
            cost = with_heading
        used += cost
        page.setdefault(passage.origin, []).append(passage)
    if page:
        yield page


def _write_page(page: Mapping[_Origin, list[_Passage]]) -> str:
    """The passages of one part stand together and in order, with a mark at each gap."""
    blocks = []
    for origin, passages in page.items():
        text = ""
        next_index = 0
        for passage in sorted(passages, key=lambda passage: passage.index):
            if passage.index != next_index:
                text = f"{text.rstrip()}\n⋮\n" if text else "⋮\n"
            text += passage.text
            next_index = passage.index + 1
        blocks.append(f"{origin.heading}\n{text.rstrip()}")
    return "\n\n".join(blocks)
