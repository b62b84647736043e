"""Turns one session into the JSON that the page's script draws.

Each step, text and edit is there once. A request lists only how it differs from the one before, and the
script rebuilds the one that the reader picks. Everything that can hold text of the conversation goes through
`_text`, which drops it from a page without content.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field

from dost_plugin.core.conversation import Json, Part, Step
from dost_plugin.core.edits import Edit, Fold, LoadTools, Note, OfferTools, Replace
from dost_plugin.reports.content import call_of, describe_call, readable_text, session_content
from dost_plugin.reports.costs import Outcome
from dost_plugin.reports.passages import Passage, PassageIndex, fold_text
from dost_plugin.reports.replay.out_of_view import Miss
from dost_plugin.reports.summary import bases, cards, explain_rewrite, explain_wait
from dost_plugin.reports.timeline import PastRequest
from dost_plugin.reports.why import matching_passages, trace
from dost_plugin.reports.wording import one_line

_LISTED_MISSES = 8
_EARLIEST_REAL_TIME = 1e9  # a transcript without times starts at zero


@dataclass(frozen=True)
class Run:
    """A session under one preset. A live session has one run, whose preset is the empty name."""

    preset: str
    index: PassageIndex
    outcome: Outcome
    misses: Mapping[int, Sequence[Miss]] = field(default_factory=dict)
    replies: Mapping[str, str] = field(default_factory=dict)
    fillers: Mapping[str, int] = field(default_factory=dict)


def session_json(runs: Sequence[Run], *, content: bool) -> Json:
    writer = _SessionWriter(content)
    runs_json = [writer.run(run) for run in runs]
    return {"runs": runs_json, "texts": list(writer.texts)}


class _SessionWriter:
    def __init__(self, content: bool) -> None:
        self._content = content
        self.texts: dict[str, int] = {"": 0}
        self._slots: dict[str, int] = {}

    def run(self, run: Run) -> Json:
        timeline = run.index.timeline
        answers = {
            r.previous: r.new_steps[0] for r in timeline.requests if r.new_steps and r.new_steps[0].has_reply
        }
        return {
            "preset": run.preset,
            "cards": [asdict(card) for card in cards(run.outcome)],
            "bases": bases(run.outcome),
            "shares": [astuple(row) for row in session_content(timeline, run.fillers)],
            "steps": {n: self._step(steps, timeline.parents[n]) for n, steps in timeline.versions.items()},
            "passages": [self._passage(passage) for passage in run.index.passages] if self._content else [],
            "requests": [self._request(run, request, answers.get(request)) for request in timeline.requests],
        }

    def _text(self, text: str) -> int:
        return self.texts.setdefault(text, len(self.texts)) if self._content else 0

    def _slot(self, slot: str) -> int:
        return self._slots.setdefault(slot, len(self._slots))

    def _step(self, versions: list[Step], parent: int) -> Json:
        step = versions[0]
        return {
            "parent": parent,
            "did": self._describe_reply(step),
            "said": bool(step.words),
            "words": self._text(one_line(step.words, 140)),
            "tokens": step.raw_tokens,
            "arrived": step.tokens,
            "thinking": step.thinking,
            "versions": [[self._part(version, part) for part in version.parts] for version in versions],
        }

    def _describe_reply(self, step: Step) -> str:
        """Sum up the model's half of a step in one line."""
        if not self._content:
            return " · ".join(call.tool for call in step.calls) or ("Reply" if step.has_reply else "")
        calls = " · ".join(map(describe_call, step.calls))
        other = "" if step.words else next((part.text for part in step.parts), "")
        return one_line(calls or step.reply or other, 140)

    def _part(self, step: Step, part: Part) -> Json:
        call = call_of(step, part)
        row = {
            "kind": part.kind,
            "tool": call.tool if call else "",
            "tokens": part.raw_tokens,
            "text": self._text(readable_text(part, part.original)),
        }
        if part.revision:
            strategies = ", ".join(name for name, _ in part.revision.saved)
            row["revision"] = {"strategy": strategies, "tokens": part.tokens, "text": self._text(part.text)}
        return row

    def _passage(self, passage: Passage) -> Json:
        row = {
            "text": self._text(passage.text),
            "place": self._text(passage.place),
            "step": passage.step and passage.step.number,
            "tool": passage.tool or None,
            "byDost": bool(passage.edit and not passage.part) or None,
            "call": passage.call and passage.call.id,
            "formOf": passage.form_of and passage.form_of.id,
        }
        return {name: value for name, value in row.items() if value is not None}

    def _request(self, run: Run, request: PastRequest, answer: Step | None) -> Json:
        record = request.record
        figures = record.figures
        totals = request.totals
        correction = request.correction
        # A fork's first request inherits edits from requests that are not on this page.
        added = record.added if request.previous else request.edits.values()
        reply = answer.reply if answer else run.replies.get(record.key, "").strip()
        reported = totals.reported
        row: Json = {
            "before": request.previous and request.previous.index,
            "tip": record.tip,
            "time": record.time if record.time > _EARLIEST_REAL_TIME else None,
            "model": record.model,
            "window": figures.window,
            "pastWindow": bool(totals.past_window),
            "mismatched": bool(totals.mismatched),
            "scale": round(correction.scale, 4),
            "tokens": [totals.peak_without, totals.peak_with],
            "reported": [reported.input_tokens, reported.cached_tokens] if reported.requests else None,
            "dollars": [round(totals.dollars_without, 7), round(totals.dollars_with, 7)],
            "system": figures.system_tokens + correction.overhead,
            "filler": run.fillers.get(record.key, 0),
            "unexplained": correction.unexplained,
            "reserved": figures.reserved,
            "schemas": [figures.raw_tool_tokens, figures.tool_tokens],
            "tools": self._text(", ".join(tool.name for tool in request.head.tools)),
            "own": ", ".join(request.own_tools),
            "thinkingFrom": record.thinking_from,
            "rewrite": explain_rewrite(record, run.index.timeline.payback(request), content=self._content),
            "wait": explain_wait(record, correction.scale),
            "removed": [self._slot(slot) for slot in record.removed],
            "added": [self._edit(edit) for edit in added],
            "missed": [
                self._miss(run, request, m) for m in run.misses.get(request.index, ())[:_LISTED_MISSES]
            ],
            "reply": self._text(reply),
            "answer": answer and answer.number,
        }
        if self._content:
            change = run.index.changes[request.index]
            row["entered"] = [passage.id for passage in change.entered]
            row["left"] = [
                [p.id, self._text(cause.sentence), int(cause.restorable)] for p, cause in change.left
            ]
        return row

    def _miss(self, run: Run, request: PastRequest, miss: Miss) -> Json:
        """Describe a miss by the same trace that a search for its text gives."""
        matches = {miss.definition} if miss.definition else matching_passages(run.index, miss.text)
        row: Json = {"text": self._text(miss.text)}
        departure = trace(run.index, matches, request).departure
        if departure and departure.cause:
            step = departure.passage.step
            row["request"] = departure.request.number
            row["step"] = step and step.number
            row["strategy"] = departure.cause.strategy
        return row

    def _edit(self, edit: Edit) -> Json:
        row: Json = {
            "slot": self._slot(edit.slot),
            "strategy": edit.strategy,
            "reason": self._text(edit.reason),
        }
        match edit:
            case Replace():
                row.update(step=edit.at[0], part=edit.at[1], text=self._text(edit.text), tokens=edit.tokens)
            case Note():
                row.update(step=edit.step, text=self._text(edit.text), tokens=edit.tokens)
            case Fold():
                row.update(first=edit.first, last=edit.last, keep=edit.keep, tokens=edit.tokens)
                row.update(text=self._text(fold_text(edit)))
                row.update(system=self._text(edit.system), systemTokens=edit.system_tokens)
            case OfferTools():
                row.update(offer=True, text=self._text(f"{', '.join(edit.names)}\n{edit.hint}".rstrip()))
            case LoadTools():
                row.update(step=edit.step, text=self._text(f"Tools brought in: {', '.join(edit.names)}"))
        return row
