"""The latest request's view, built again from the journal, and what it is made of."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from dost_plugin.core.conversation import MESSAGE_TOKENS, Part, Step
from dost_plugin.core.edits import Replace
from dost_plugin.core.toolbox import Toolbox
from dost_plugin.core.view import View
from dost_plugin.reports.sessions import StoredSession
from dost_plugin.store.record import Record

_KINDS = {
    "user": "user messages",
    "reply": "replies",
    "call": "call arguments",
    "media": "images and files",
    "document": "images and files",
    "system": "the host's reminders",
    "reminder": "the host's reminders",
    "opaque": "other",
    "report": "other",
}


@dataclass(frozen=True)
class Content:
    """The tokens of one kind of content."""

    name: str
    history: int
    view: int


@dataclass(frozen=True)
class Change:
    """Steps that the model no longer sees as they were."""

    first: str
    last: str
    saved: int
    strategy: str
    reason: str


def latest_view(session: StoredSession) -> View:
    journal, record = session.journal, session.latest
    history, head = journal.archive().history(record.tip), journal.head(record)
    toolbox = Toolbox(head.tools, None, may_add=False)  # the record has the size of the tools as sent
    return View(head, history, toolbox, journal.edits(history), record.thinking_from)


def contents(session: StoredSession, view: View) -> list[Content]:
    """Largest in the view first. Each column adds up to the record's figure."""
    figures = session.latest.figures
    before, after = _sizes(view.history, lambda part: part.raw_tokens), _sizes(view.steps, view.size)
    after["thinking"] = sum(step.thinking for step in view.steps_from(view.thinking_from))
    before["thinking"] = sum(step.thinking for step in view.history)
    before["tool schemas"], after["tool schemas"] = figures.raw_tool_tokens, figures.tool_tokens
    before["system prompt"], after["system prompt"] = (
        figures.raw_tokens - before.total(),
        figures.system_tokens,
    )
    for fold in view.folds:
        after[f"DOST: text of {fold.strategy}"] += fold.tokens
        after[_KINDS["system"]] += sum(MESSAGE_TOKENS + part.tokens for part in view.carried(fold.carry))
    after["DOST: notes and handles"] = figures.tokens - after.total()
    rows = [Content(name, before[name], after[name]) for name in before | after]
    return sorted(rows, key=lambda row: (-row.view, -row.history))


def changes(view: View) -> Iterator[Change]:
    for fold in view.folds:
        span = view.history[fold.first : fold.last + 1]
        saved = sum(step.tokens for step in span if not view.shows(step.index)) - fold.tokens
        yield Change(span[0].handle, span[-1].handle, saved, fold.strategy, fold.reason)
    for edit in view.edits.values():
        if isinstance(edit, Replace) and view.replacement(edit.at) is edit:
            handle = view.history[edit.position].handle
            yield Change(handle, handle, view.part(edit.at).tokens - edit.tokens, edit.strategy, edit.reason)
    for step in view.steps:
        for strategy, saved in (pair for part in step.parts if part.revision for pair in part.revision.saved):
            yield Change(step.handle, step.handle, saved, strategy, "edited on arrival")


def outlook(record: Record) -> str:
    """What landing the waiting edits would cost, and when that pays; empty if nothing waits."""
    figures, price = record.figures, record.prices.input
    if not figures.waiting or figures.pays_after is None:
        return ""
    money = f" (${figures.rewrite_cost * price:,.2f})" if price else ""
    return (
        f"A rewrite now would cost about {figures.rewrite_cost:,} fresh tokens{money}, "
        f"and pay after {figures.pays_after:,} more request{'s' * (figures.pays_after != 1)}."
    )


def _sizes(steps: Iterable[Step], size: Callable[[Part], int]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for step in steps:
        tools = {call.result.at: call.tool for call in step.calls if call.result}
        for part in step.parts:
            name = _KINDS.get(part.kind) or f"results: {tools.get(part.at) or 'other'}"
            sizes[name] += MESSAGE_TOKENS + size(part)
    return sizes
