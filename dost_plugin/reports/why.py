"""Answers whether the model can see a text and, if it cannot, when and why the text left the view.

The report must answer for text that is typed long after it was written. So it carries the `PassageIndex` and
`SENTENCES`, and `search.js` repeats the short walk in `trace`. A browser test holds the two to the same
answers.
"""

import re
from dataclasses import dataclass
from typing import Literal

from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import DostError
from dost_plugin.reports.passages import Cause, Passage, PassageIndex
from dost_plugin.reports.timeline import PastRequest, Timeline
from dost_plugin.reports.wording import format_ago
from dost_plugin.store.journal import Journal

SENTENCES = {
    "visible": "At request {request}, the model can see this text.",
    "named": "At request {request}, the model can see this name, but not the file's contents or the output.",
    "hidden": "At request {request}, the model cannot see this text.",
    "elsewhere": (
        "At request {request}, the model cannot see this text, but DOST did not remove it. It belongs to"
        " another conversation of this session: a subagent's, a branch that was rewound, or the history"
        " from before the host compacted it."
    ),
    "later": "At request {request}, this text has not come into the conversation yet.",
    "absent": (
        "No message of this session holds this text. DOST does not store the system prompt or the model's"
        " thinking, and it sees a reply only when the next request holds it."
    ),
    "arrived": "Request {request}: it came into view, in {place}.",
    "left": "Request {request}: it left the view. It was last in {place}. {cause}",
    "skipped": "Request {request}: it arrived in {place}, but the model did not see it. {cause}",
    "returned": "Request {request}: it came back, in {place}.",
    "restore": "To put {place}, back in view, run `{command} restore {handle}`.",
    "recall": "To print {place}, run `{command} recall {handle}`. The agent can recall it too.",
}
MAX_QUERY = 2_000
_LISTED = 6
_GAP = r"\s+(?:[0-9]+[\t:|→]\s*)?"  # lines copied from an editor lack the numbers that a read gave them
_LINE_NUMBER = re.compile(r"^\s*[0-9]+[\t:|→]")
_WORD_CHARACTER = "[A-Za-z0-9_]"

Verdict = Literal["visible", "hidden", "elsewhere", "absent"]


@dataclass(frozen=True)
class Event:
    """A request at which the text as a whole came into view or left it."""

    kind: Literal["arrived", "left", "skipped", "returned"]
    request: PastRequest
    passage: Passage
    cause: Cause | None = None

    @property
    def sentence(self) -> str:
        cause = self.cause.sentence if self.cause else ""
        return SENTENCES[self.kind].format(request=self.request.number, place=self.passage.place, cause=cause)


@dataclass(frozen=True)
class Place:
    """A passage that holds the text, or that is the result of a call that does."""

    passage: Passage
    since: PastRequest | None
    """The request at which it last entered or left the view. None if it is in another conversation."""
    cause: Cause | None
    """Why it left the view, if it has."""

    @property
    def in_view(self) -> bool:
        return self.since is not None and self.cause is None


@dataclass(frozen=True)
class Trace:
    request: PastRequest
    verdict: Verdict
    events: list[Event]
    places: list[Place]
    wanted: Place | None
    """The step that is most worth bringing back, if any is."""

    @property
    def departure(self) -> Event | None:
        """The event after which the text was last out of view, if it still is."""
        if self.verdict != "hidden":
            return None
        return self.events[-1]


def matching_passages(index: PassageIndex, query: str) -> set[Passage]:
    """Find the passages that hold a text, whatever its case, spacing and line numbers.

    Whole words come first, so `app.py` is not taken to be in view because `test_app.py` is. Only if the
    session never has the text as whole words does a part of a word count.
    """
    words = query.lower().split()
    anywhere = _GAP.join(map(re.escape, words))
    start = f"(?<!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, words[0]) else ""
    end = f"(?!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, words[-1][-1]) else ""

    def holding(source: str, passages: list[Passage]) -> list[Passage]:
        pattern = re.compile(source)
        return [passage for passage in passages if pattern.search(passage.searchable)]

    longest_word = max(words, key=len)  # a plain search for it rules out most passages quickly
    partial = holding(anywhere, [passage for passage in index.passages if longest_word in passage.searchable])
    return set(holding(start + anywhere + end, partial) or partial)


def trace(index: PassageIndex, matches: set[Passage], request: PastRequest) -> Trace:
    """Follow the passages that hold a text through a conversation, up to a request."""
    results = {passage for passage in index.passages if passage.call in matches}
    relevant = matches | results
    # The forms of one part share a place, which holds the form that the model had last.
    places = {
        passage.form_of or passage: Place(passage, None, None)
        for passage in index.passages
        if passage in relevant
    }
    visible: set[Passage] = set()
    events: list[Event] = []
    for each in request.chain():
        change = index.changes[each.index]
        causes = dict(change.left)
        for passage in [*causes, *(passage for passage in change.entered if passage not in causes)]:
            if passage in relevant:
                places[passage.form_of or passage] = Place(passage, each, causes.get(passage))

        entered = [passage for passage in change.entered if passage in matches]
        left = [(passage, cause) for passage, cause in change.left if passage in matches]
        before = visible
        visible = (before | set(entered)) - {passage for passage, _ in left}
        if visible and not before:
            seen = any(event.kind == "arrived" for event in events)
            first = next(passage for passage in entered if passage in visible)
            events.append(Event("returned" if seen else "arrived", each, first))
        elif before and not visible:
            events.append(Event("left", each, *[pair for pair in left if pair[0] in before][-1]))
        elif left and not visible:
            events.append(Event("skipped", each, *left[-1]))

    ordered = [places[key] for key in sorted(places, key=lambda passage: passage.id)]
    verdict: Verdict = "visible" if visible else "hidden" if events else "elsewhere" if matches else "absent"
    return Trace(request, verdict, events, ordered, _most_wanted(ordered, results))


def _most_wanted(places: list[Place], results: set[Passage]) -> Place | None:
    """Someone who asks about a file or a command wants its latest result, not the latest mention of it."""
    originals = [place for place in places if place.passage.part]
    originals = [place for place in originals if place.since] or originals
    if answers := [place for place in originals if place.passage in results]:
        originals = answers[-1:]
    if not originals or any(place.in_view for place in originals):
        return None
    return originals[-1]


def is_only_named(found: Trace, query: str) -> bool:
    """Whether a text that is in view names a file or a command of which no result is in view."""
    name = " ".join(query.lower().split())
    results = [
        place
        for place in found.places
        if place.since and place.passage.call and name in place.passage.place.lower()
    ]
    if found.verdict != "visible" or not results or any(place.in_view for place in results):
        return False
    # A digest can quote a result, as it does the source of the task.
    latest = results[-1].passage
    lines = [_LINE_NUMBER.sub("", line).strip() for line in (latest.form_of or latest).text.split("\n")]
    lines = list(filter(None, lines))
    in_view = "\n".join(place.passage.text for place in found.places if place.in_view)
    return 2 * sum(line in in_view for line in lines) < len(lines)


class WhyReport:
    """The answer of `dost why`, for the latest request of a session."""

    def __init__(self, journal: Journal, query: str, command: str = "dost", options: str = "") -> None:
        """The commands that it suggests start with `command`, such as "/dost", and end with `options`."""
        if not query.strip():
            raise DostError("Give some text to look for, such as a file's name or a line of output.")
        if len(query) > MAX_QUERY:
            raise DostError(f"The text has {len(query):,} characters, and the limit is {MAX_QUERY:,}.")
        timeline = Timeline(journal)
        index = PassageIndex(timeline)
        self._journal = journal
        self._query = query
        self._command = command
        self._options = options
        self._trace = trace(index, matching_passages(index, query), timeline.latest)
        self._verdict = "named" if is_only_named(self._trace, query) else self._trace.verdict

    def as_text(self) -> str:
        found = self._trace
        latest = found.request
        lines = [
            f"Session {self._journal.session}. Its latest request is number {latest.number},"
            f" sent {format_ago(latest.record.time)}.",
            SENTENCES[self._verdict].format(request=latest.number),
        ]
        if found.events:
            lines += ["", *_last_few([event.sentence for event in found.events], "earlier events")]
        sections = {
            "In view:": [place.passage.place for place in found.places if place.in_view],
            "Out of view:": [
                f"{place.passage.place}, since request {place.since.number}. {place.cause.sentence}"
                for place in found.places
                if place.since and place.cause and (place.passage.part or not place.passage.edit)
            ],
            "In another conversation:": [place.passage.place for place in found.places if not place.since],
        }
        for heading, items in sections.items():
            if items:
                lines += ["", heading, *(f"  {item}" for item in _last_few(items, "earlier places"))]
        if advice := self._advice():
            lines += ["", advice]
        return "\n".join(lines)

    def as_json(self) -> Json:
        found = self._trace
        return {
            "session": self._journal.session,
            "text": self._query,
            "request": found.request.number,
            "visible": found.verdict == "visible",
            "verdict": self._verdict,
            "answer": SENTENCES[self._verdict].format(request=found.request.number),
            "events": [
                {
                    "kind": event.kind,
                    **_request_json(event.request),
                    **_passage_json(event.passage, event.cause),
                    "sentence": event.sentence,
                }
                for event in found.events
            ],
            "places": [
                {
                    "in_view": place.in_view,
                    **_request_json(place.since),
                    **_passage_json(place.passage, place.cause),
                }
                for place in found.places
            ],
            "command": self._suggested_command(),
        }

    def _remedy(self) -> tuple[str, str] | None:
        """Return the command that gets the wanted step back, and the step's handle."""
        wanted = self._trace.wanted
        if wanted is None or wanted.passage.step is None:
            return None
        verb = "restore" if wanted.cause and wanted.cause.restorable else "recall"
        return verb, wanted.passage.step.handle

    def _suggested_command(self) -> str | None:
        remedy = self._remedy()
        return f"{self._command} {' '.join(remedy)}{self._options}" if remedy else None

    def _advice(self) -> str:
        wanted = self._trace.wanted
        remedy = self._remedy()
        if not (wanted and remedy):
            return ""
        verb, handle = remedy
        if verb == "restore" and int(handle[1:]) in self._journal.controls().restored:
            return f"You have restored {handle}, so it comes back with the next request."
        place = (wanted.passage.form_of or wanted.passage).place
        return SENTENCES[verb].format(command=self._command, handle=handle + self._options, place=place)


def _last_few(lines: list[str], others: str) -> list[str]:
    if len(lines) <= _LISTED:
        return lines
    return [f"({len(lines) - _LISTED} {others}, which --json lists)", *lines[-_LISTED:]]


def _request_json(request: PastRequest | None) -> Json:
    return {"request": request and request.number, "time": request and request.record.time}


def _passage_json(passage: Passage, cause: Cause | None) -> Json:
    return {
        "handle": passage.step and passage.step.handle,
        "place": passage.place,
        "removed_by": (cause.strategy or None) if cause else None,
        "cause": cause and cause.sentence,
    }
