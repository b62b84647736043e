"""One session as the page's script needs it.

Each step, text and edit is there once. A request lists only how it differs from the one before, and the
script rebuilds the one that the reader picks. Whatever can hold the conversation goes through `_text`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dost_plugin.core.conversation import Json, Part, Step
from dost_plugin.core.edits import Edit, Fold, LoadTools, Note, OfferTools, Replace
from dost_plugin.reading.calls import subject
from dost_plugin.reports import figures, wording
from dost_plugin.reports.replay.misses import Miss
from dost_plugin.reports.report.reasons import why_rewritten, why_waiting
from dost_plugin.reports.summary import bases, cards
from dost_plugin.reports.timeline import Moment, Timeline, readable_arguments, tool_of
from dost_plugin.reports.totals import Score

_MOST_MISSES = 8
_REAL_TIME = 1e9  # a transcript without times starts at zero


@dataclass(frozen=True)
class Showing:
    """A session under one preset."""

    preset: str
    timeline: Timeline
    score: Score
    misses: Mapping[int, Sequence[Miss]] = field(default_factory=dict)
    """By a request's place in the timeline."""
    replies: Mapping[str, str] = field(default_factory=dict)
    """By record key, like `fillers`."""
    fillers: Mapping[str, int] = field(default_factory=dict)


class SessionData:
    def __init__(self, showings: Sequence[Showing], *, content: bool) -> None:
        self._content = content
        self._texts: dict[str, int] = {"": 0}
        self._slots: dict[str, int] = {}
        self.json: Json = {"runs": list(map(self._run, showings)), "texts": list(self._texts)}

    def _text(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts)) if self._content else 0

    def _slot(self, slot: str) -> int:
        return self._slots.setdefault(slot, len(self._slots))

    def _run(self, showing: Showing) -> Json:
        timeline = showing.timeline
        answers = {m.before: m.new[0] for m in timeline.moments if m.new and m.new[0].has_reply}
        return {
            "preset": showing.preset,
            "cards": [card._asdict() for card in cards(showing.score)],
            "bases": bases(showing.score),
            "priced": not showing.score.totals.unpriced,
            "shares": figures.shares(timeline, showing.fillers),
            "steps": {
                n: self._step(versions, timeline.parents[n]) for n, versions in timeline.versions.items()
            },
            "requests": [
                self._request(moment, showing, showing.misses.get(place, ()), answers.get(place))
                for place, moment in enumerate(timeline.moments)
            ],
        }

    def _step(self, versions: list[Step], parent: int) -> Json:
        step = versions[0]
        return {
            "parent": parent,
            "did": self._did(step),
            "said": bool(step.words),
            "words": self._text(wording.line(step.words, 140)),
            "tokens": step.raw_tokens,
            "arrived": step.tokens,
            "thinking": step.thinking,
            "versions": [[self._part(version, part) for part in version.parts] for version in versions],
        }

    def _did(self, step: Step) -> str:
        """The model's half of a step, in a line."""
        if not self._content:
            return " · ".join(call.tool for call in step.calls) or "Reply" * step.has_reply
        calls = (f"{call.tool} {_shortened(subject(call))}" for call in step.calls)
        other = "" if step.words else next((part.text for part in step.parts), "")
        return wording.line(" · ".join(calls) or step.reply or other, 140)

    def _part(self, step: Step, part: Part) -> Json:
        text = readable_arguments(part.text) if part.kind == "call" else part.original
        row: Json = {"kind": part.kind, "tool": tool_of(step, part), "tokens": part.raw_tokens}
        if part.revision:
            strategies = ", ".join(name for name, _ in part.revision.saved)
            row["revision"] = {"strategy": strategies, "tokens": part.tokens, "text": self._text(part.text)}
        return {**row, "text": self._text(text)}

    def _request(self, moment: Moment, showing: Showing, missed: Sequence[Miss], answer: Step | None) -> Json:
        record, cost, sizes = moment.record, moment.cost, moment.record.figures
        # A fork's first request inherits edits from requests that are not on this page.
        added = moment.edits.values() if moment.before is None else record.added
        reply = answer.reply if answer else showing.replies.get(record.key, "").strip()
        return {
            "before": moment.before,
            "tip": record.tip,
            "time": record.time if record.time > _REAL_TIME else None,
            "model": record.model,
            "window": sizes.window,
            "scale": round(moment.scale, 4),
            "tokens": [cost.peak_without, cost.peak_with],
            "reported": [cost.reported.input_tokens, cost.reported.cached_tokens]
            if cost.reported.requests
            else None,
            "bill": [round(cost.bill_without), round(cost.bill_with)],
            "dollars": [round(cost.dollars_without, 7), round(cost.dollars_with, 7)],
            "system": sizes.system_tokens + moment.unseen,
            "filler": showing.fillers.get(record.key, 0),
            "reserved": sizes.reserved,
            "schemas": [sizes.raw_tool_tokens, sizes.tool_tokens],
            "tools": self._text(", ".join(tool.name for tool in moment.head.tools)),
            "own": ", ".join(moment.own_tools),
            "thinkingFrom": record.thinking_from,
            "rewrite": why_rewritten(record, content=self._content),
            "wait": why_waiting(record),
            "waiting": sum(sizes.waiting.values()),
            "removed": list(map(self._slot, record.removed)),
            "added": list(map(self._edit, added)),
            "missed": list(map(self._miss, missed[:_MOST_MISSES])),
            "reply": self._text(reply),
            "answer": answer and answer.number,
        }

    def _miss(self, miss: Miss) -> Json:
        return {
            "phrase": self._text(wording.line(miss.phrase, 100)),
            "step": miss.step and miss.step.number,
            "slot": miss.cause and self._slot(miss.cause.slot),
        }

    def _edit(self, edit: Edit) -> Json:
        row: Json = {
            "slot": self._slot(edit.slot),
            "strategy": edit.strategy,
            "reason": self._text(edit.reason),
        }
        if isinstance(edit, Replace | Note | Fold):
            row |= {"text": self._text(edit.text), "tokens": edit.tokens}
        match edit:
            case Replace():
                row |= {"step": edit.at[0], "part": edit.at[1]}
            case Fold():
                row["text"] = self._text("\n\n".join(filter(None, (edit.user_text, edit.text))))
                row |= {"first": edit.first, "last": edit.last, "keep": edit.keep}
                row |= {"system": self._text(edit.system), "systemTokens": edit.system_tokens}
            case OfferTools():
                row |= {"offer": True, "text": self._text(", ".join(edit.names) + f"\n{edit.hint}".rstrip())}
            case Note():
                row |= {"step": edit.step}
            case LoadTools():
                row |= {"step": edit.step, "text": self._text("Tools brought in: " + ", ".join(edit.names))}
        return row


def _shortened(text: str) -> str:
    """Of a long path, the end says most."""
    return "…" + text[-44:] if len(text) > 45 and " " not in text else wording.line(text, 70)
