"""The output of `dost replay`, as tables or as JSON."""

import textwrap
from collections import Counter
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path

from dost_plugin.core.conversation import Json
from dost_plugin.reports.costs import Outcome, rounded
from dost_plugin.reports.replay.batch import Batch, SessionResult, Turn, describe_skipped
from dost_plugin.reports.replay.run import ABOUT_REPLAY
from dost_plugin.reports.summary import caveats, comparison
from dost_plugin.reports.wording import (
    format_count,
    format_dollars,
    format_saving,
    format_table,
    one_line,
    plural,
)

_LISTED_STRAY_FILES = 10
_LISTED_REWRITES = 5


def as_text(batch: Batch, width: int) -> str:
    """One session gets a row for each turn, and several sessions get a row each."""
    first, *others = batch.results
    if others:
        sections = [
            _sessions_table(batch, width),
            f"Total of {plural(len(batch.results), 'session')} and {plural(batch.requests, 'request')}",
        ]
        notes = list(dict.fromkeys(notice for result in batch.results for notice in result.notices))
        notes.append(
            '"Size error" is how far the sizes in the replay are from the recorded usage, on average.'
        )
    else:
        facts = [*first.facts, f"preset {next(iter(first.outcomes))}"]
        sections = [f"{one_line(first.title, 80)}\n{' · '.join(facts)}", _turns_table(first.turns, width)]
        notes = [*_describe_rewrites(first), *first.assumptions, *first.notices]
    header, *rows = comparison(batch.outcomes)
    sections.append(format_table(header, rows))
    notes += describe_skipped(sum((result.skipped for result in batch.results), Counter()))
    for paragraph in (caveats(batch.outcomes), [*notes, ABOUT_REPLAY]):
        sections.append("\n".join(textwrap.fill(note, width) for note in paragraph))
    return "\n\n".join(filter(None, sections))


def describe_left_out(batch: Batch, named: Collection[Path]) -> list[str]:
    """Name the files that were not replayed. A folder can hold many stray files, so most are only counted."""
    strays = [file for file in batch.no_session if file not in named]
    unlisted = set(strays[_LISTED_STRAY_FILES:])
    lines = [
        f"Cannot replay {file}: {cause.rstrip('.')}."
        for file, cause in batch.left_out.items()
        if file not in unlisted
    ]
    if unlisted:
        lines.append(f"{len(unlisted):,} more files hold no session. --json lists them.")
    return lines


def _turns_table(turns: list[Turn], width: int) -> str:
    room = max(30, width - 76)  # what the other columns leave
    rows = [
        [
            str(number),
            _describe_turn(turn, room),
            f"{turn.last_request.peak_without:,}",
            f"{turn.last_request.peak_with:,}",
            format_saving(turn.totals.share_of_cost_saved) if turn.totals.has_cost else "-",
            ", ".join(turn.strategies),
        ]
        for number, turn in enumerate(turns, 1)
    ]
    header = ["Turn", "What happened", "Tokens in history", "Tokens sent", "Input cost", "Strategies"]
    lines = [
        format_table(header, rows, text_columns=(1, 5)),
        "The tokens are those of each turn's last request.",
    ]
    if any(turn.conversation > 1 for turn in turns):
        lines.append(
            "#2 and up are subagents, or fresh starts after the host compacted or cleared the history."
        )
    return "\n".join(lines)


def _describe_turn(turn: Turn, room: int) -> str:
    tools = [f"{one_line(tool, 12)}×{count}" for tool, count in turn.calls.most_common(room // 24)]
    if len(turn.calls) > len(tools):
        tools.append("…")
    calls = f" ({' '.join(tools)})" if tools else ""
    conversation = f"#{turn.conversation} " if turn.conversation > 1 else ""
    return one_line(conversation + (turn.message or "(no message)"), room - len(calls)) + calls


def _describe_rewrites(result: SessionResult) -> list[str]:
    sentences = []
    for number, payback in result.rewrites.items():
        if payback is None or payback.dollars is None:
            continue
        if payback.unavoidable:
            ending = "was needed to stay inside the context window"
        elif payback.paid_at:
            ending = f"had paid for itself by request {payback.paid_at}"
        else:
            ending = "had not paid for itself by the end"
        cost = format_dollars(payback.dollars)
        sentences.append(f"The rewrite at request {number} cost {cost} in cache misses, and {ending}.")
    if unlisted := sentences[_LISTED_REWRITES:]:
        sentences[_LISTED_REWRITES:] = [f"--json lists {plural(len(unlisted), 'more such rewrite')}."]
    return sentences


def _sessions_table(batch: Batch, width: int) -> str:
    presets = list(batch.outcomes)
    room = max(24, width - 70 - 20 * len(presets))  # what the other columns leave
    rows = []
    for result in batch.results:
        first = result.outcomes[presets[0]]
        name = result.file.name if len(result.file.name) < 24 else f"…{result.file.name[-18:]}"
        costs = [outcome.totals.share_of_cost_saved for outcome in result.outcomes.values()]
        rows.append(
            [
                one_line(f"{name}: {result.title}", room),
                f"{result.requests:,}",
                format_count(first.totals.tokens_without) if first.totals.compared else "-",
                format_count(first.totals.tokens_with) if first.totals.compared else "-",
                f"{result.fit.size_error:.1%}" if result.fit else "no usage",
                f"{first.steps_out_of_view} of {plural(first.steps_with_calls, 'step')}",
                *map(format_saving, costs),
            ]
        )
    header = ["Session", "Requests", "Tokens without", "Tokens with", "Size error", "Out of view"]
    return format_table([*header, *(f"Cost, {preset}" for preset in presets)], rows)


def as_json(batch: Batch) -> Json:
    return {
        "requests": batch.requests,
        **_outcomes_json(batch.outcomes),
        "sessions": [_session_json(result) for result in batch.results],
        "unreadable": {str(file): cause for file, cause in batch.unreadable.items()},
        "no_session": {str(file): cause for file, cause in batch.no_session.items()},
        "note": " ".join([*caveats(batch.outcomes), ABOUT_REPLAY]),
    }


def _session_json(result: SessionResult) -> Json:
    return {
        "file": str(result.file),
        "host": result.host,
        "title": one_line(result.title, 200),
        "models": result.models,
        "requests": result.requests,
        **_outcomes_json(result.outcomes),
        "fit": result.fit and asdict(result.fit),
        "turns": [_turn_json(turn) for turn in result.turns],
        "paybacks": [{"request": number, **asdict(each)} for number, each in result.rewrites.items() if each],
        "skipped": result.skipped,
        "notes": [*caveats(result.outcomes), *result.assumptions, *result.notices],
    }


def _outcomes_json(outcomes: dict[str, Outcome]) -> Json:
    """The first preset's figures stand at the top level, and a comparison adds those of every preset."""
    by_preset = {preset: _outcome_json(outcome) for preset, outcome in outcomes.items()}
    first = next(iter(by_preset))
    figures = {"preset": first, **by_preset[first]}
    if len(by_preset) > 1:
        figures["presets"] = by_preset
    return figures


def _outcome_json(outcome: Outcome) -> Json:
    totals = outcome.totals

    def dollars(amount: float) -> float | None:
        return round(amount, 6) if totals.has_cost or not totals.unpriced else None

    return {
        "tokens_without": totals.tokens_without,
        "tokens_with": totals.tokens_with,
        "peak_without": totals.peak_without,
        "peak_with": totals.peak_with,
        "bill_without": round(totals.bill_without, 6),
        "bill_with": round(totals.bill_with, 6),
        "dollars_without": dollars(totals.dollars_without),
        "dollars_with": dollars(totals.dollars_with),
        "output_dollars": dollars(totals.output_dollars),
        "share_of_bill_saved": rounded(totals.share_of_bill_saved),
        "share_of_invoice_saved": rounded(totals.share_of_invoice_saved),
        "recorded_requests": totals.reported.requests,
        "unpriced_requests": totals.unpriced,
        "requests_past_window": totals.past_window,
        "rewrites": totals.rewrites,
        "steps_with_calls": outcome.steps_with_calls,
        "steps_out_of_view": outcome.steps_out_of_view,
    }


def _turn_json(turn: Turn) -> Json:
    return {
        "message": one_line(turn.message, 200),
        "conversation": turn.conversation,
        "requests": turn.totals.requests,
        "calls": turn.calls,
        "first_request": {"without": turn.first_request.peak_without, "with": turn.first_request.peak_with},
        "last_request": {"without": turn.last_request.peak_without, "with": turn.last_request.peak_with},
        "share_of_bill_saved": rounded(turn.totals.share_of_bill_saved),
        "strategies": turn.strategies,
    }
