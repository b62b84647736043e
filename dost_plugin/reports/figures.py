"""A session's cost broken down: by turn, and by what the tokens were."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from dost_plugin.core.conversation import MESSAGE_TOKENS, Part, Step
from dost_plugin.core.edits import Fold, Note, Replace
from dost_plugin.core.view import HANDLE_TOKENS
from dost_plugin.reports.timeline import Timeline, tool_of
from dost_plugin.reports.totals import Totals

_KINDS = {
    "user": "User messages",
    "reply": "Replies and thinking",
    "call": "Call arguments",
    "media": "Images and files",
    "document": "Images and files",
    "system": "Host reminders",
    "reminder": "Host reminders",
    "opaque": "Other",
    "report": "Other",
}
FILLER = "Filler for the unrecorded prompt and schemas"
_DOSTS = "DOST's own text"
_NAMED_TOOLS = 3


@dataclass
class Turn:
    words: str
    conversation: int
    """0 for the first. A subagent starts another, as does the host's own compaction."""
    first: Totals
    last: Totals
    totals: Totals = field(default_factory=Totals)
    calls: Counter[str] = field(default_factory=Counter)
    strategies: dict[str, None] = field(default_factory=dict)
    """Those whose edits landed, in order."""


def turns(timeline: Timeline) -> list[Turn]:
    found: list[Turn] = []
    turn_of: list[Turn] = []
    conversations = 0
    for moment in timeline.moments:
        cost = moment.cost
        turn = None if moment.before is None else turn_of[moment.before]
        if turn:
            turn.calls.update(call.tool for step in moment.new for call in step.calls)
        words = next((step.words for step in reversed(moment.new) if step.words), "")
        if words or turn is None:
            conversations += turn is None
            turn = Turn(words, turn.conversation if turn else conversations - 1, cost, cost)
            found.append(turn)
        turn.last = cost
        turn.totals += cost
        revisions = (part.revision for step in moment.new for part in step.parts if part.revision)
        turn.strategies.update(dict.fromkeys(name for revision in revisions for name, _ in revision.saved))
        turn.strategies.update(dict.fromkeys(edit.strategy for edit in moment.record.added))
        turn_of.append(turn)
    return found


def shares(timeline: Timeline, fillers: Mapping[str, int]) -> list[tuple[str, int, int]]:
    """Each kind of content, with its tokens over all requests without and with DOST; the largest first.

    `fillers` has, by record key, how much of the system prompt only stands in for what was not recorded.
    """
    raw: dict[str, float] = defaultdict(float)
    sent: dict[str, float] = defaultdict(float)
    held: dict[int, float] = defaultdict(float)  # by step: the requests that had it, each by its scale
    shown: dict[int, float] = defaultdict(float)
    replaced: dict[tuple[int, int, int], float] = defaultdict(float)
    for moment in timeline.moments:
        view, figures = timeline.view(moment), moment.record.figures
        scale, filler = moment.scale if moment.cost.tokens_with else 0, fillers.get(moment.record.key, 0)
        for times, steps in ((held, view.history), (shown, view.steps)):
            for step in steps:
                times[step.number] += scale
        in_system = sum(fold.system_tokens for fold in view.folds)
        for side, tools in ((raw, figures.raw_tool_tokens), (sent, figures.tool_tokens)):
            side[FILLER] += scale * filler
            side["System prompt"] += scale * (figures.system_tokens + moment.unseen - in_system - filler)
            side["Tool schemas"] += scale * tools
            side["Files and rules the host adds"] += scale * figures.reserved
        sent[_DOSTS] += scale * (in_system + (HANDLE_TOKENS * len(view.steps) if moment.own_tools else 0))
        given_up = sum(step.thinking for step in view.steps if step.index < view.thinking_from)
        sent[_KINDS["reply"]] -= scale * given_up
        for edit in moment.edits.values():
            if isinstance(edit, Fold | Note):
                sent[_DOSTS] += scale * edit.tokens
            elif isinstance(edit, Replace) and view.replacement(edit.at) is edit:
                replaced[view.history[edit.position].number, edit.at[1], edit.tokens] += scale
    for (number, place, tokens), count in replaced.items():
        step = timeline.versions[number][0]
        for part in step.parts[place : place + 1]:  # none, if the host added the part later
            sent[_kind(step, part)] += count * (tokens - part.tokens)
    for side, times in ((raw, held), (sent, shown)):
        for number, count in times.items():
            step = timeline.versions[number][0]
            side[_KINDS["reply"]] += count * step.thinking
            for part in step.parts:
                side[_kind(step, part)] += count * (
                    MESSAGE_TOKENS + (part.raw_tokens if side is raw else part.tokens)
                )

    results = sorted((name for name in raw if name.startswith("Results")), key=lambda name: -raw[name])
    for name in results[_NAMED_TOOLS:] if len(results) > _NAMED_TOOLS + 1 else ():
        for side in (raw, sent):
            side["Results of other tools"] += side.pop(name, 0)
    rows = [(name, round(raw[name]), round(sent[name])) for name in [*(raw | sent)]]
    return sorted((row for row in rows if max(row[1:]) > 0), key=lambda row: -max(row[1:]))


def _kind(step: Step, part: Part) -> str:
    return _KINDS.get(part.kind) or f"Results of {tool_of(step, part) or 'a tool'}"
