"""Writes the report's one HTML file, which loads nothing else.

If it holds several sessions, each is compressed and is unpacked only when it is picked, so that the page
opens quickly whatever its size.
"""

import base64
import gzip
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import jinja2

from dost_plugin.core.conversation import Json, fingerprint
from dost_plugin.core.errors import DostError
from dost_plugin.reports.costs import Outcome
from dost_plugin.reports.page.data import Run, session_json
from dost_plugin.reports.passages import PassageIndex
from dost_plugin.reports.replay.batch import SessionResult, describe_skipped
from dost_plugin.reports.replay.run import ABOUT_REPLAY, Replay
from dost_plugin.reports.summary import bases, cards, caveats, comparison, harm_card
from dost_plugin.reports.timeline import Timeline
from dost_plugin.reports.why import SENTENCES
from dost_plugin.reports.wording import format_dollars, format_saving, format_tokens, one_line, plural
from dost_plugin.settings import paths
from dost_plugin.store.journal import Journal

_SCRIPTS = ("basics.js", "charts.js", "inspector.js", "search.js", "session.js", "main.js")
_ABOUT_LIVE = (
    "The requests without DOST were never sent, so every saving is an estimate. It starts from the usage that"
    " the provider reported, where it did. Costs are at API list prices, and DOST's own tools and summaries"
    " count against it."
)


class Report:
    def __init__(self, *, content: bool) -> None:
        """Without `content` the page has only figures and the names of models, tools and strategies."""
        self.content = content
        self.left_out: dict[str, str] = {}
        """By the name of a file or a session: why it is not on the page."""
        self._rows: list[Json] = []
        self._packed: list[bytes] = []
        self._outcomes: dict[str, Outcome] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def add_replay(self, result: SessionResult, replays: list[Replay]) -> None:
        runs = [Run(r.preset, r.index, r.outcome, r.misses, r.replies, r.fillers) for r in replays]
        facts = result.facts
        if len(runs) == 1:
            facts.append(f"preset {runs[0].preset}")
        notes = [*result.assumptions, ABOUT_REPLAY]
        if self.content:
            notes += [*result.notices, *describe_skipped(result.skipped), f"Read from {result.file}."]
        self._add(result.title, facts, notes, runs)

    def add_live(self, journal: Journal) -> None:
        timeline = Timeline(journal)
        if not timeline.requests:
            raise DostError(f"The session {journal.session!r} has made no request of its own yet.")
        records = [request.record for request in timeline.requests]
        facts = [
            records[0].host,
            ", ".join(dict.fromkeys(r.model for r in records)),
            plural(len(records), "request"),
        ]
        if records[0].held_out:
            facts.append("held out: it ran without DOST")
        if self.content:
            facts.append(f"session {one_line(journal.session, 40)}")
        opening = timeline.history(timeline.requests[0])
        title = next((step.words for step in opening if step.words), journal.session)
        self._add(title, facts, [_ABOUT_LIVE], [Run("", PassageIndex(timeline), Outcome(timeline.totals))])

    def add_all_live(self, journals: Sequence[Journal]) -> None:
        """Add several sessions. One that cannot be read is noted in `left_out`."""
        for journal in journals:
            try:
                self.add_live(journal)
            except DostError as error:
                self.left_out[journal.session] = str(error)

    def write(self, path: Path, title: str) -> str:
        """Write the page, and return a line that says so. `title` is used if it has several sessions."""
        script = "\n".join(map(_read_asset, _SCRIPTS))
        unpack = base64.b64encode if len(self) > 1 else gzip.decompress
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
        html = environment.from_string(_read_asset("report.html")).render(
            style=_read_asset("style.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            overview=_embeddable_json(self._overview(title)),
            sessions=[unpack(session).decode() for session in self._packed],
        )
        try:
            path.touch(0o600)
            if path.is_file():  # a file that was there already has kept its mode
                path.chmod(0o600)
            path.write_bytes(html.encode())
        except OSError as error:
            raise DostError(f"Cannot write {path}: {error.strerror}") from error
        sessions = f", with {len(self):,} sessions" if len(self) > 1 else ""
        holds = (
            "the whole conversation, so share it with care"
            if self.content
            else "figures, and no conversation"
        )
        return f"Wrote {path.resolve()}{sessions}. It holds {holds}."

    def _add(self, title: str, facts: list[str], notes: list[str], runs: Sequence[Run]) -> None:
        outcomes = {run.preset: run.outcome for run in runs}
        data = session_json(runs, content=self.content)
        started = data["runs"][0]["requests"][0]["time"]
        if started:
            facts = [f"{datetime.fromtimestamp(started):%d %b %Y, %H:%M}", *facts]
        heading = {
            "title": one_line(title, 90) if self.content else f"Session {len(self) + 1}",
            "facts": " · ".join(filter(None, facts)),
        }
        page = {
            **heading,
            **data,
            "presets": _presets_table(outcomes),
            "caveats": caveats(outcomes),
            "notes": notes,
        }
        self._packed.append(gzip.compress(_embeddable_json(page).encode(), compresslevel=6, mtime=0))
        self._rows.append({**heading, "started": started or len(self), "cells": _overview_cells(outcomes)})
        for preset, outcome in outcomes.items():
            self._outcomes[preset] = self._outcomes.get(preset, Outcome()) + outcome

    def _overview(self, title: str) -> Json:
        first = next(iter(self._outcomes.values()))
        basis = bases(first)[0]
        columns = []
        for preset in self._outcomes:
            suffix = f", {preset}" if len(self._outcomes) > 1 else ""
            columns += [[f"Amount saved{suffix}", "estimated"], [f"Input cost{suffix}", "estimated"]]
        columns += [["Input cost without DOST", basis], ["Input without DOST", basis]]
        columns.append([harm_card(first).name, harm_card(first).basis])
        if self.content:
            left_out = [f"{name}: {cause.rstrip('.')}." for name, cause in self.left_out.items()]
        else:
            left_out = ["This page holds no content, so it does not name them."] if self.left_out else []
        return {
            "title": title,
            "facts": f"{plural(len(self), 'session')} · {plural(first.totals.requests, 'request')}",
            "content": self.content,
            "cards": [asdict(card) for card in cards(first)],
            "presets": _presets_table(self._outcomes),
            "columns": columns,
            "sessions": self._rows,
            "leftOut": {"count": len(self.left_out), "lines": left_out},
            "caveats": caveats(self._outcomes),
            "notes": [ABOUT_REPLAY if first.replayed_sessions else _ABOUT_LIVE],
            "sentences": SENTENCES,
        }


def default_path(folder: Path) -> Path:
    """Choose where `dost report` writes. The page holds the conversation, so git must not see it."""
    repository = paths.repository(folder)
    if repository is None:
        return folder / "dost-report.html"
    reports = paths.home() / "reports"
    try:
        reports.mkdir(mode=0o700, parents=True, exist_ok=True)
        (reports / ".gitignore").write_text("*\n")  # DOST's own folder can be inside a repository too
    except OSError as error:
        raise DostError(f"Cannot write to {reports}: {error.strerror}. --html names another file.") from error
    return reports / f"dost-report-{fingerprint(str(repository))[:8]}.html"


def _overview_cells(outcomes: Mapping[str, Outcome]) -> list[tuple[str, float | None]]:
    """Return a session's row of the overview. Each cell has its text, and the value by which it is sorted."""
    no_figure = ("no figure", None)
    cells: list[tuple[str, float | None]] = []
    for outcome in outcomes.values():
        totals = outcome.totals
        cells.append(
            (format_dollars(totals.dollars_saved), totals.dollars_saved) if totals.has_cost else no_figure
        )
        cells.append((format_saving(totals.share_of_cost_saved), totals.share_of_cost_saved))
    first = next(iter(outcomes.values()))
    totals = first.totals
    cells.append(
        (format_dollars(totals.dollars_without), totals.dollars_without) if totals.has_cost else no_figure
    )
    cells.append(
        (format_tokens(totals.tokens_without), totals.tokens_without) if totals.compared else no_figure
    )
    harm = first.steps_out_of_view if first.replayed_sessions else sum(totals.harm.numbers().values())
    cells.append((harm_card(first).value, harm))
    return cells


def _presets_table(outcomes: Mapping[str, Outcome]) -> list[list[str]]:
    return comparison(outcomes) if len(outcomes) > 1 else []


def _embeddable_json(value: Json) -> str:
    """Serialise JSON with no "<" in it, so that no text can close the element that holds it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    return text.encode(errors="backslashreplace").decode()  # a lone surrogate becomes an escape


def _read_asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")
