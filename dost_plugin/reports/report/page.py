"""The report: one HTML file that needs nothing else.

Of several sessions, each is compressed and is unpacked only when it is picked, so the page opens on a short
list whatever it holds.
"""

import base64
import gzip
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import jinja2

from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import DostError
from dost_plugin.reports.replay.batch import Result, skipped_note
from dost_plugin.reports.replay.run import ESTIMATES, Replay
from dost_plugin.reports.report.data import SessionData, Showing
from dost_plugin.reports.summary import bases, cards, comparison, warnings
from dost_plugin.reports.timeline import Timeline
from dost_plugin.reports.totals import Score
from dost_plugin.reports.wording import change, counted, dollars, line, tokens
from dost_plugin.store.journal import Journal

_SCRIPTS = ("basics.js", "charts.js", "inspector.js", "story.js", "search.js", "session.js", "main.js")
_LIVE_ESTIMATES = (
    "The requests without DOST were never sent, so every saving is an estimate. It starts from the usage that"
    " the provider reported, where it did, at API list prices and net of DOST's own tools and summaries."
)
_PAST_WINDOW = (
    "Without DOST, some of these requests would not have fitted: the host would have compacted first."
)


@dataclass
class Report:
    content: bool
    """Without it the page has figures, and the names of models, tools and strategies, but no text."""
    _rows: list[Json] = field(default_factory=list)
    _packed: list[bytes] = field(default_factory=list)
    _scores: dict[str, Score] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._rows)

    def add_replay(self, result: Result, runs: list[Replay]) -> None:
        showings = []
        for run in runs:
            replies = {key: request.reply for key, request in run.originals.items()}
            fillers = {key: run.fit.filler(request) for key, request in run.originals.items()}
            showings.append(Showing(run.preset, run.timeline, run.score, run.misses, replies, fillers))
        private = [*result.notices, *skipped_note(result.skipped), f"Read from {result.file}."]
        facts = [*result.facts, *(f"preset {run.preset}" for run in runs if len(runs) == 1)]
        self._add(result.title, facts, [*result.assumptions, ESTIMATES, *private * self.content], showings)

    def add_live(self, journal: Journal) -> None:
        timeline = Timeline(journal)
        if not timeline.moments:
            raise DostError(f"The session {journal.session!r} has made no request of its own yet.")
        records = [moment.record for moment in timeline.moments]
        facts = [
            *filter(None, [records[0].host]),
            ", ".join(dict.fromkeys(record.model for record in records)),
            counted(len(records), "request"),
            *["held out: it ran without DOST"] * records[0].held_out,
            *[f"session {line(journal.session, 40)}"] * self.content,
        ]
        title = next((step.words for step in timeline.history(records[0].tip) if step.words), journal.session)
        notes = [_LIVE_ESTIMATES, *[_PAST_WINDOW] * bool(timeline.totals.past_window)]
        self._add(title, facts, notes, [Showing("", timeline, Score(timeline.totals))])

    def _add(self, title: str, facts: list[str], notes: list[str], showings: Sequence[Showing]) -> None:
        scores, data = (
            {each.preset: each.score for each in showings},
            SessionData(showings, content=self.content),
        )
        if started := data.json["runs"][0]["requests"][0]["time"]:
            facts = [f"{datetime.fromtimestamp(started):%d %b %Y, %H:%M}", *facts]
        title = line(title, 90) if self.content else f"Session {len(self) + 1}"
        heading = {"title": title, "facts": " · ".join(facts)}
        whole = {**heading, **data.json, "presets": _presets(scores), "notes": [*warnings(scores), *notes]}
        self._packed.append(gzip.compress(_json(whole).encode(), compresslevel=6, mtime=0))
        totals = showings[0].score.totals
        cells = [
            *(change(score.totals.share_of_bill_saved) for score in scores.values()),
            dollars(totals.dollars_without) if totals.priced else "unknown",
            tokens(totals.tokens_without),
            cards(showings[0].score)[-1].value,
        ]
        self._rows.append({**heading, "cells": cells, "bill": [totals.dollars_without, totals.bill_without]})
        for preset, score in scores.items():
            self._scores[preset] = self._scores.get(preset, Score()) + score

    def write(self, path: Path, title: str) -> str:
        """`title` is for a page of several sessions. Returns a line that says what was written."""
        several, script = len(self) > 1, "\n".join(map(_asset, _SCRIPTS))
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
        html = environment.from_string(_asset("report.html")).render(
            style=_asset("style.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            overview=_json(self._overview(title)),
            sessions=[
                (base64.b64encode if several else gzip.decompress)(one).decode() for one in self._packed
            ],
        )
        try:
            path.touch(0o600)
            if path.is_file():  # one that was there already has the mode that it had
                path.chmod(0o600)
            path.write_bytes(html.encode())
        except OSError as error:
            raise DostError(f"Cannot write {path}: {error.strerror}") from error
        holds = (
            "the whole conversation, so share it with care"
            if self.content
            else "figures, and no conversation"
        )
        return f"Wrote {path.resolve()}{f', with {len(self):,} sessions' * several}. It holds {holds}."

    def _overview(self, title: str) -> Json:
        score = next(iter(self._scores.values()))
        total, basis = cards(score), bases(score)[0]
        return {
            "title": title,
            "facts": f"{counted(len(self), 'session')} · {counted(score.totals.requests, 'request')}",
            "content": self.content,
            "cards": [card._asdict() for card in total],
            "presets": _presets(self._scores),
            "columns": [
                *([f"Bill with {preset or 'DOST'}", "estimated"] for preset in self._scores),
                ["Input bill without DOST", basis],
                ["Tokens without DOST", basis],
                [total[-1].name, total[-1].basis],
            ],
            "sessions": self._rows,
            "notes": [*warnings(self._scores), ESTIMATES if score.replayed else _LIVE_ESTIMATES],
        }


def _presets(scores: Mapping[str, Score]) -> list[list[str]]:
    return comparison(scores) if len(scores) > 1 else []


def _json(value: Json) -> str:
    """With no "<" in it, no text can close the element that holds it. A lone surrogate becomes an escape."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    return text.encode(errors="backslashreplace").decode()


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")
