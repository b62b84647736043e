"""Describes a running session: in one line for `dost status`, and in full for `dost context`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from weakref import WeakKeyDictionary

from dost_plugin.api import Dost
from dost_plugin.core.conversation import Json, Step
from dost_plugin.core.view import View
from dost_plugin.reports.content import call_of, describe_call, describe_part, request_content
from dost_plugin.reports.sessions import Sessions
from dost_plugin.reports.summary import explain_rewrite, explain_rewrite_now, explain_wait, waiting_tokens
from dost_plugin.reports.timeline import Timeline
from dost_plugin.reports.wording import (
    format_ago,
    format_count,
    format_table,
    format_tokens,
    one_line,
    plural,
)
from dost_plugin.settings.source import disabled_by_environment
from dost_plugin.store.base import Store
from dost_plugin.store.journal import Journal
from dost_plugin.store.record import Record

_LISTED_CHANGES = 10
_LISTED_PARTS = 5
_CALLS_UNDER_A_FOLD = 12
_MAX_CACHED_SESSIONS = 256
_saved_earlier: WeakKeyDictionary[Store, dict[str, tuple[int, int]]] = WeakKeyDictionary()
"""By store and session: the main conversation's last known length, and the tokens saved before it began."""


def status_line(dost: Dost, session: str) -> str:
    """Describe a session for a host's status line: "DOST: sent 41K of 180K tokens (77% less), 2 pins"."""
    return _status_line(dost.journal(session)) if dost.settings() else "DOST: off"


def status_json(sessions: Sessions, name: str | None) -> Json:
    """Return the status line, and the sizes behind it, for `dost status`."""
    session = sessions.choose(name) if name or sessions.inside or sessions.here() else None
    if not sessions.settings.enabled or disabled_by_environment():
        line = "DOST: off"
    else:
        line = _status_line(session.journal) if session else "DOST: no session here"
    figures = session.record.figures if session and session.record else None
    return {
        "session": session and session.name,
        "line": line,
        "tokens": figures and figures.tokens,
        "raw_tokens": figures and figures.raw_tokens,
        "window": figures and figures.window,
    }


def _status_line(journal: Journal) -> str:
    controls = journal.controls()
    if controls.off:
        return "DOST: off for this session"
    record = journal.record()
    line = f"DOST: {_describe_latest(journal, record) if record else 'ready'}"
    if controls.pins:
        line += f", {plural(len(controls.pins), 'pin')}"
    return line


def _describe_latest(journal: Journal, record: Record) -> str:
    if record.held_out:
        return "this session is held out, and goes unpruned"
    figures = record.figures
    share = 1 - figures.tokens / max(figures.raw_tokens, 1)
    earlier = _tokens_saved_earlier(journal, record)
    if share < 0.01:
        sent = f"sent {format_tokens(figures.tokens)}"
        if earlier <= 0:
            return f"{sent}, nothing saved yet"
    else:
        sent = f"sent {format_count(figures.tokens)} of {format_tokens(figures.raw_tokens)}"
        if figures.tokens <= figures.window < figures.raw_tokens:
            sent += f" to fit the {format_count(figures.window)} window"
        sent += f" ({share:.0%} less)"
    return f"{sent}, {format_tokens(earlier)} saved earlier" if earlier > 0 else sent


def _tokens_saved_earlier(journal: Journal, latest: Record) -> int:
    """Add up what the session saved before its conversation started afresh, as after the host's compaction.

    A host draws the status line for every request, and this has to read all of the session's records. So the
    answer is kept for as long as the conversation only grows.
    """
    if latest.tip == latest.length:  # the session has no steps but those of this conversation
        return 0
    known = _saved_earlier.setdefault(journal.store, {})
    length, saved = known.get(journal.session, (None, 0))
    if length is None or (latest.length < length and not latest.subagent):
        records = [record for record in journal.records() if not record.inherited]
        main = [record for record in records if not record.subagent]
        start = max(
            (after.tip for before, after in pairwise(main) if after.length <= before.length), default=0
        )
        earlier = [record.figures for record in records if record.tip < start]
        saved = sum(each.raw_tokens - each.tokens for each in earlier if each.raw_tokens <= each.window)
    if len(known) >= _MAX_CACHED_SESSIONS:
        known.clear()
    known[journal.session] = ((length or 0) if latest.subagent else latest.length, saved)
    return saved


@dataclass(frozen=True)
class Change:
    """Some steps that the model no longer sees as they were."""

    first: str
    last: str
    saved: int
    strategy: str
    reason: str
    calls: list[str]
    """The tool calls that it affects, each with its file or command."""

    @property
    def span(self) -> str:
        return self.first if self.first == self.last else f"{self.first}-{self.last}"


class ContextReport:
    """What fills the window at a session's latest request, what was changed, and what is waiting."""

    def __init__(self, journal: Journal) -> None:
        self._timeline = Timeline(journal)
        self._request = self._timeline.latest
        self._record = self._request.record
        self._controls = journal.controls()
        view = self._timeline.view(self._request)
        self._contents = sorted(request_content(self._timeline, self._request), key=lambda row: -row.view)
        self._changes = sorted(_changes(view), key=lambda change: -change.saved)
        sizes = [(view.size(part), step, part) for step in view.steps for part in step.parts]
        self._largest = [
            (step.handle, tokens, describe_part(step, part))
            for tokens, step, part in sorted(sizes, key=lambda size: -size[0])[:_LISTED_PARTS]
        ]
        self._last_rewrite = next((r for r in reversed(self._request.chain()) if r.record.rewrite), None)
        self._restored = [f"m{number}" for number in self._controls.restored]

    def as_json(self) -> Json:
        record = self._record
        last_rewrite = None
        if rewrite := self._last_rewrite:
            payback = self._timeline.payback(rewrite)
            last_rewrite = {
                "time": rewrite.record.time,
                "request": rewrite.number,
                "because": rewrite.record.rewrite,
                "payback": payback and asdict(payback),
            }
        return {
            "session": self._timeline.session,
            "model": record.model,
            "time": record.time,
            "off": self._controls.off,
            "window": record.figures.window,
            "tokens": record.figures.tokens,
            "history_tokens": record.figures.raw_tokens,
            "reported_tokens": record.usage and record.usage.input,
            "contents": [asdict(row) for row in self._contents],
            "largest": [{"handle": h, "tokens": tokens, "what": what} for h, tokens, what in self._largest],
            "changes": [asdict(change) for change in self._changes],
            "waiting": record.figures.waiting,
            "waiting_tokens": waiting_tokens(record),
            "waiting_because": record.wait,
            "rewrite_cost": record.figures.rewrite_cost,
            "pays_after": record.figures.pays_after,
            "last_rewrite": last_rewrite,
            "pins": self._controls.pins,
            "restored": self._restored,
        }

    def as_text(self) -> str:
        rows = [(row.name, f"{row.history:,}", f"{row.view:,}") for row in self._contents]
        history = sum(row.history for row in self._contents)
        view = sum(row.view for row in self._contents)
        largest = [(handle, f"{tokens:,}", what) for handle, tokens, what in self._largest]
        sections = [
            self._heading(),
            format_table(
                ("Content", "Tokens in history", "Tokens in view"),
                [*rows, ("Total", f"{history:,}", f"{view:,}")],
            ),
            format_table(("Step", "Tokens", "Largest in view"), largest, text_columns=(0, 2)),
            self._changes_text(),
            self._state(),
        ]
        return "\n\n".join(filter(None, sections))

    def _heading(self) -> str:
        record = self._record
        figures = record.figures
        model = record.model or "no model named"
        lines = [f"Session {self._timeline.session}, {model}, last request {format_ago(record.time)}."]
        if self._controls.off:
            lines.append("DOST is off for this session. `dost on` switches it back on.")
        size = figures.tokens + figures.reserved
        lines.append(
            f"The model sees about {size:,} tokens, which is {size / figures.window:.0%} of its context"
            f" window of {figures.window:,} tokens."
        )
        if record.usage:
            lines.append(f"The provider counted {record.usage.input:,} tokens.")
        if self._request.totals.kept_in_window:
            lines.append("The whole history is past the window, and DOST keeps the session inside it.")
        return "\n".join(lines)

    def _changes_text(self) -> str:
        if not self._changes:
            return ""
        lines = ["Changed by DOST:"]
        for change in self._changes[:_LISTED_CHANGES]:
            reason = f" ({one_line(change.reason, 80)})" if change.reason else ""
            lines.append(f"  {change.span}: {change.strategy} saves {change.saved:,} tokens{reason}")
            lines += [f"      {call}" for call in change.calls[:_CALLS_UNDER_A_FOLD]]
            if unlisted := change.calls[_CALLS_UNDER_A_FOLD:]:
                lines.append(f"      and {plural(len(unlisted), 'more call')}")
        if smaller := self._changes[_LISTED_CHANGES:]:
            lines.append(f"  and {plural(len(smaller), 'smaller change')}")
        lines.append("--json lists them all, and `dost why TEXT` follows one file or line.")
        return "\n".join(lines)

    def _state(self) -> str:
        record = self._record
        if not record.figures.waiting:
            lines = ["No edits are waiting."]
        elif self._controls.sweep > record.sweep:
            lines = [
                f"The next request applies the waiting edits, of about {waiting_tokens(record):,} tokens."
            ]
        else:
            lines = [
                f"Edits by {', '.join(record.figures.waiting)} are waiting. {explain_wait(record)}",
                explain_rewrite_now(record),
            ]
        if rewrite := self._last_rewrite:
            explanation = explain_rewrite(rewrite.record, self._timeline.payback(rewrite))
            when = f"request {rewrite.number}, {format_ago(rewrite.record.time)}"
            lines.append(f"DOST last changed earlier messages at {when}. {explanation}")
        if self._restored:
            lines.append(f"Restored: {', '.join(self._restored)}.")
        lines += [f"Pinned: {pin}" for pin in self._controls.pins]
        return "\n".join(filter(None, lines))


def _changes(view: View) -> Iterator[Change]:
    for fold in view.folds:
        span = view.history[fold.first : fold.last + 1]
        hidden = [step for step in span if not view.shows(step.index)]
        saved = sum(step.tokens for step in hidden) - fold.tokens
        yield Change(
            span[0].handle, span[-1].handle, saved, fold.strategy, fold.reason, _largest_calls(hidden)
        )
    for step in view.steps:
        for part in step.parts:
            edits = [(*pair, "shortened on arrival") for pair in part.revision.saved] if part.revision else []
            if edit := view.replacement(part.at):
                edits.append((edit.strategy, part.tokens - edit.tokens, edit.reason))
            for strategy, saved, reason in edits:
                call = call_of(step, part)
                calls = [describe_call(call)] if call else []
                yield Change(step.handle, step.handle, saved, strategy, reason, calls)


def _largest_calls(steps: Sequence[Step]) -> list[str]:
    """Name the steps' calls with their handles, the longest result first. A repeated call is named once."""
    calls = [(step, call) for step in steps for call in step.calls]
    handles: dict[str, list[str]] = defaultdict(list)
    for step, call in calls:
        handles[describe_call(call)].append(step.handle)
    calls.sort(key=lambda pair: -len(pair[1].output))
    names = dict.fromkeys(describe_call(call) for _, call in calls)
    return [f"{name} ({', '.join(handles[name])})" for name in names]
