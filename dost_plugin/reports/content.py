"""Describes what a request holds: its tokens by kind of content, and its steps in words."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dost_plugin.core.conversation import MESSAGE_TOKENS, Call, Part, Step
from dost_plugin.core.view import View
from dost_plugin.reading import subject
from dost_plugin.reports.timeline import PastRequest, Timeline
from dost_plugin.reports.wording import one_line

_SYSTEM_PROMPT = "System prompt"
_DOST_TEXT = "DOST's own text"
_UNRECORDED = "Prompt and tools that were not recorded"
_REPLIES = "Replies and thinking"
_RESULTS = "Results of "
_KINDS = {
    "user": "User messages",
    "reply": _REPLIES,
    "call": "Call arguments",
    "media": "Images and files",
    "document": "Images and files",
    "system": "Host reminders",
    "reminder": "Host reminders",
    "report": "Other agents' messages",
}
_PART_NAMES = {
    "user": "the user's message",
    "reply": "the model's reply",
    "media": "an attachment",
    "document": "an attachment",
    "system": "a system message",
    "reminder": "a reminder from the host",
    "report": "a message from another agent",
}
_NAMED_TOOLS = 3


@dataclass(frozen=True)
class Content:
    """The tokens of one kind of content, in the history and in the view."""

    name: str
    history: int
    view: int


class _Breakdown:
    """Tokens by kind of content."""

    def __init__(self) -> None:
        self.history: Counter[str] = Counter()
        self.view: Counter[str] = Counter()

    def add_steps(self, view: View, steps: Iterable[Step]) -> None:
        for step in steps:
            shown = view.shows(step.index)
            self.history[_REPLIES] += step.thinking
            if shown and step.index >= view.thinking_from:
                self.view[_REPLIES] += step.thinking
            for part in step.parts:
                kind = _kind_of(step, part)
                self.history[kind] += MESSAGE_TOKENS + part.raw_tokens
                if shown:
                    self.view[kind] += MESSAGE_TOKENS + view.size(part)

    def add(self, other: "_Breakdown", scale: float = 1) -> None:
        for mine, theirs in ((self.history, other.history), (self.view, other.view)):
            for kind, tokens in theirs.items():
                mine[kind] += round(scale * tokens)

    def add_to_both(self, kind: str, tokens: int) -> None:
        self.history[kind] += tokens
        self.view[kind] += tokens

    def rows(self) -> list[Content]:
        rows = [Content(kind, self.history[kind], self.view[kind]) for kind in self.history | self.view]
        rows = [row for row in rows if row.history or row.view]
        return sorted(rows, key=lambda row: -max(row.history, row.view))


def request_content(timeline: Timeline, request: PastRequest) -> list[Content]:
    """Break one request down, in DOST's count of tokens. The largest kind comes first."""
    view = timeline.view(request)
    return _with_head(_count_steps(view), request, view).rows()


def session_content(timeline: Timeline, fillers: Mapping[str, int]) -> list[Content]:
    """Add up the breakdowns of all compared requests, in the provider's count of tokens.

    `fillers` has, by record key, how much of a replay's system prompt stands in for what was not recorded.
    """
    total = _Breakdown()
    steps = _Breakdown()
    counted: PastRequest | None = None
    for request in timeline.requests:
        view = timeline.view(request)
        if request.only_appends and request.previous is counted:
            steps.add_steps(view, request.new_steps)
        else:
            steps = _count_steps(view)
        counted = request
        if not request.totals.tokens_with:
            continue
        whole = _with_head(steps, request, view)
        filler = fillers.get(request.record.key, 0)
        whole.add_to_both(_SYSTEM_PROMPT, -filler)
        whole.add_to_both(_UNRECORDED, filler)
        correction = request.correction
        _correct_head(whole, correction.overhead)
        whole.add_to_both("Counted only by the provider", correction.unexplained)
        total.add(whole, correction.scale)

    results = [row.name for row in total.rows() if row.name.startswith(_RESULTS)]
    if len(results) > _NAMED_TOOLS + 1:
        for kind in results[_NAMED_TOOLS:]:
            total.history["Results of other tools"] += total.history.pop(kind, 0)
            total.view["Results of other tools"] += total.view.pop(kind, 0)
    return total.rows()


def _count_steps(view: View) -> _Breakdown:
    steps = _Breakdown()
    steps.add_steps(view, view.history)
    for fold in view.folds:
        steps.view[_KINDS["system"]] += sum(MESSAGE_TOKENS + p.tokens for p in view.carried(fold.carry))
    return steps


def _with_head(steps: _Breakdown, request: PastRequest, view: View) -> _Breakdown:
    """Add all that is not in the steps. What is then left of the view's size is text that DOST wrote."""
    figures = request.record.figures
    whole = _Breakdown()
    whole.add(steps)
    whole.add_to_both(_SYSTEM_PROMPT, figures.system_tokens - sum(fold.system_tokens for fold in view.folds))
    whole.history["Tool schemas"] = figures.raw_tool_tokens
    whole.view["Tool schemas"] = figures.tool_tokens
    whole.view[_DOST_TEXT] = max(0, figures.tokens - whole.view.total())
    whole.add_to_both("Files and rules that the host adds", figures.reserved)
    return whole


def _correct_head(whole: _Breakdown, overhead: int) -> None:
    """Spread the difference from the provider's count over the head, so that no row becomes negative."""
    for kind in (_UNRECORDED, _SYSTEM_PROMPT, "Tool schemas"):
        available = min(whole.history[kind], whole.view[kind])
        if available or (overhead > 0 and kind == _SYSTEM_PROMPT):
            change = max(overhead, -available)
            whole.add_to_both(kind, change)
            overhead -= change


def _kind_of(step: Step, part: Part) -> str:
    if part.kind == "result":
        call = call_of(step, part)
        return _RESULTS + (call.tool if call else "other tools")
    return _KINDS.get(part.kind, "Other")


def call_of(step: Step, part: Part) -> Call | None:
    """Return the call whose arguments or result this part is."""
    return next((call for call in step.calls if part is call.input or part is call.result), None)


def describe_call(call: Call) -> str:
    """Name a call by its tool and its file or command, as in "read src/app.py"."""
    about = subject(call)
    if len(about) > 60 and " " not in about:  # the end of a long path says most
        about = "…" + about[-59:]
    return f"{call.tool} {one_line(about, 70)}".strip()


def describe_part(step: Step, part: Part) -> str:
    """Name a part for use in a sentence, as in "the result of `read src/app.py`"."""
    if call := call_of(step, part):
        noun = "the call" if part is call.input else "the result of"
        return f"{noun} `{describe_call(call)}`"
    return _PART_NAMES.get(part.kind, "a message")


def readable_text(part: Part, text: str) -> str:
    """Return one form of a part's text as people read it. A call's arguments lose their JSON escapes."""
    if part.kind != "call":
        return text
    try:
        return "\n".join(_argument_lines(json.loads(text, strict=False), ""))
    except (ValueError, RecursionError):
        return text


def _argument_lines(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _argument_lines(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _argument_lines(item, name)
    else:
        text = value if isinstance(value, str) else json.dumps(value)
        yield f"{name}:\n{text}" if "\n" in text else f"{name}: {text}"
