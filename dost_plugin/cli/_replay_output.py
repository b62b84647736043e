"""What `dost replay` prints: tables, or one JSON object."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from dost_plugin.cli._terminal import say, table
from dost_plugin.reports.figures import Turn
from dost_plugin.reports.replay.batch import Batch, Result, skipped_note
from dost_plugin.reports.replay.run import ESTIMATES
from dost_plugin.reports.summary import comparison, warnings
from dost_plugin.reports.totals import Score
from dost_plugin.reports.wording import change, counted, line, tokens

_FIGURES_WIDTH = 64  # of the columns around the one that gives way to the terminal


def print_tables(batch: Batch) -> None:
    first, *others = batch.results
    if others:
        _sessions(batch)
        say(f"\nTotal of {counted(len(batch.results), 'session')} and {counted(batch.requests, 'request')}")
    else:
        say(f"{line(first.title, 80)}\n{' · '.join(first.facts)} · preset {next(iter(first.scores))}\n")
        _turns(first.turns)
    say()
    _totals(batch.scores)
    say()
    for note in [
        *_notes(batch),
        *skipped_note(sum((r.skipped for r in batch.results), Counter())),
        ESTIMATES,
    ]:
        say(textwrap.fill(note, _width()))


def _width() -> int:
    return min(140, max(80, shutil.get_terminal_size((120, 0)).columns))


def _turns(turns: list[Turn]) -> None:
    room = max(30, _width() - _FIGURES_WIDTH)
    rows = [
        [
            str(number),
            _happened(turn, room),
            f"{turn.last.peak_without:,}",
            f"{turn.last.peak_with:,}",
            f"{-turn.totals.share_of_bill_saved:+z.0%}",
            ", ".join(turn.strategies),
        ]
        for number, turn in enumerate(turns, 1)
    ]
    table(["Turn", "What happened", "Without", "With DOST", "Bill", "Strategy"], rows, text_columns=(1, 5))
    say("Tokens are those of each turn's last request.")
    if any(turn.conversation for turn in turns):
        say("#2 and up are subagents, or fresh starts after the host compacted or cleared the history.")


def _happened(turn: Turn, room: int) -> str:
    most = [f"{line(tool, 12)}×{count}" for tool, count in turn.calls.most_common(room // 24)]
    calls = f" ({' '.join(most)}{' …' * (len(turn.calls) > len(most))})" if most else ""
    conversation = f"#{turn.conversation + 1} " if turn.conversation else ""
    return line(conversation + (turn.words or "(no message)"), room - len(calls)) + calls


def _sessions(batch: Batch) -> None:
    presets = list(batch.scores)
    room = max(24, _width() - 76 - 14 * (len(presets) - 1))
    rows = []
    for result in batch.results:
        first = result.scores[presets[0]]
        name = result.file.name if len(result.file.name) < 24 else f"…{result.file.name[-18:]}"
        rows.append(
            [
                line(f"{name}: {result.title}", room),
                f"{result.requests:,}",
                tokens(first.totals.tokens_without),
                tokens(first.totals.tokens_with),
                f"{result.fit.size_error:.1%}" if result.fit else "no usage",
                f"{first.missing_steps}/{first.calling_steps}",
                *(change(score.totals.share_of_bill_saved) for score in result.scores.values()),
            ]
        )
    bills = (f"Bill, {preset}" for preset in presets)
    table(["Session", "Requests", "Without", "With DOST", "Fit", "Out of view", *bills], rows)


def _totals(scores: dict[str, Score]) -> None:
    header, *rows = comparison(scores)
    table(header, rows)
    for warning in warnings(scores):
        say(warning)


def _notes(batch: Batch) -> Iterable[str]:
    if len(batch.results) == 1:
        return [*batch.results[0].assumptions, *batch.results[0].notices]
    notices = dict.fromkeys(notice for result in batch.results for notice in result.notices)
    return [*notices, "Fit is the average error of the sizes modelled from a session's recorded usage."]


def as_json(batch: Batch) -> dict[str, Any]:
    return {
        "requests": batch.requests,
        **_scores_json(batch.scores),
        "sessions": list(map(_session_json, batch.results)),
        "unreadable": {str(file): cause for file, cause in batch.unreadable.items()},
        "no_session": {str(file): cause for file, cause in batch.no_session.items()},
        "note": ESTIMATES,
    }


def _session_json(result: Result) -> dict[str, Any]:
    return {
        "file": str(result.file),
        "host": result.host,
        "title": line(result.title, 200),
        "models": result.models,
        "requests": result.requests,
        **_scores_json(result.scores),
        "fit": result.fit and asdict(result.fit),
        "turns": list(map(_turn_json, result.turns)),
        "skipped": result.skipped,
        "notes": [*result.assumptions, *result.notices],
    }


def _scores_json(scores: dict[str, Score]) -> dict[str, Any]:
    """The first preset's figures stand at the top; a comparison adds those of all."""
    figures = {preset: _score_json(score) for preset, score in scores.items()}
    first = next(iter(figures))
    return {"preset": first, **figures[first]} | ({"presets": figures} if len(figures) > 1 else {})


def _score_json(score: Score) -> dict[str, Any]:
    totals, invoice = score.totals, score.totals.share_of_invoice_saved
    names = [
        f"{name}_{side}" for name in ("tokens", "peak", "bill", "dollars") for side in ("without", "with")
    ]
    figures = {name: round(getattr(totals, name), 6) for name in [*names, "output_dollars"]}
    return {
        **{
            name: value if totals.priced or "dollars" not in name else None for name, value in figures.items()
        },
        "share_of_bill_saved": round(totals.share_of_bill_saved, 4),
        "share_of_invoice_saved": None if invoice is None else round(invoice, 4),
        "recorded_requests": totals.reported.requests,
        "unpriced_requests": totals.unpriced,
        "rewrites": totals.rewrites,
        "steps_with_calls": score.calling_steps,
        "steps_out_of_view": score.missing_steps,
    }


def _turn_json(turn: Turn) -> dict[str, Any]:
    return {
        "message": line(turn.words, 200),
        "conversation": turn.conversation + 1,
        "requests": turn.totals.requests,
        "calls": turn.calls,
        "first_request": {"without": turn.first.peak_without, "with": turn.first.peak_with},
        "last_request": {"without": turn.last.peak_without, "with": turn.last.peak_with},
        "share_of_bill_saved": round(turn.totals.share_of_bill_saved, 4),
        "strategies": list(turn.strategies),
    }
