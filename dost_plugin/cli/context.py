"""`dost context`."""

from dataclasses import asdict

import click

from dost_plugin.cli._session import chosen, session_option
from dost_plugin.cli._terminal import ago, json_option, print_json, say, table

_MOST_CHANGES = 10


@click.command()
@session_option
@json_option
def context(session: str | None, as_json: bool) -> None:
    """Show what fills the window now, what is waiting, and why."""
    from dost_plugin.reports.live.context import changes, contents, latest_view, outlook

    live = chosen(session)
    record, figures, controls = live.latest, live.latest.figures, live.journal.controls()
    view = latest_view(live)
    rows, changed = contents(live, view), sorted(changes(view), key=lambda change: -change.saved)
    rewrite = next(
        (one for one in live.journal.chain(s.key for s in view.history)[::-1] if one.rewrite), None
    )
    restored = [f"m{number}" for number in controls.restored]
    if as_json:
        print_json(
            {
                "session": live.name,
                "model": record.model,
                "time": record.time,
                "off": controls.off,
                "window": figures.window,
                "tokens": figures.tokens,
                "history_tokens": figures.raw_tokens,
                "reported_tokens": record.usage and record.usage.input,
                "contents": [asdict(row) for row in rows],
                "changes": [asdict(change) for change in changed],
                "waiting": figures.waiting,
                "waiting_because": record.wait,
                "rewrite_cost": figures.rewrite_cost,
                "pays_after": figures.pays_after,
                "last_rewrite": rewrite and {"time": rewrite.time, "because": rewrite.rewrite},
                "pins": controls.pins,
                "restored": restored,
            }
        )
        return

    say(f"Session {live.name}, {record.model or 'no model named'}, last request {ago(record.time)}.")
    if controls.off:
        say("DOST is off for this session; `dost on` switches it back on.")
    reported = f"; the provider counted {record.usage.input:,}" if record.usage else ""
    share = f"{figures.tokens / figures.window:.0%} of the window of {figures.window:,}"
    say(f"The view has about {figures.tokens:,} tokens, {share}{reported}.\n")
    lines = [(row.name, row.history, row.view) for row in rows] + [
        ("total", figures.raw_tokens, figures.tokens)
    ]
    table(("Content", "History", "View"), [(name, f"{old:,}", f"{new:,}") for name, old, new in lines])
    if changed:
        say()
        table(
            ("Changed", "Saves", "Strategy", "Why"),
            [
                (
                    one.first if one.first == one.last else f"{one.first}-{one.last}",
                    f"{one.saved:,}",
                    one.strategy,
                    one.reason,
                )
                for one in changed[:_MOST_CHANGES]
            ],
            text_columns=(0, 2, 3),
        )
        if len(changed) > _MOST_CHANGES:
            say(f"and {len(changed) - _MOST_CHANGES} smaller ones, which --json lists")
    say()
    if figures.waiting:
        say(
            "Waiting: "
            + ", ".join(f"{tokens:,} tokens by {name}" for name, tokens in figures.waiting.items())
            + "."
        )
        say(f"Why: {'a sweep is due on the next request' if controls.sweep > record.sweep else record.wait}.")
        say(outlook(record))
    else:
        say("Nothing is waiting.")
    if rewrite:
        say(f"Last rewrite, {ago(rewrite.time)}: {rewrite.rewrite}.")
    if restored:
        say(f"Restored: {', '.join(restored)}.")
    for fact in controls.pins:
        say(f"Pinned: {fact}")


COMMANDS = [context]
