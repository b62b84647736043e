"""The commands that steer a running session. They write its controls, which the engine obeys."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from dost_plugin.cli._session import chosen, session_option, stored_sessions
from dost_plugin.cli._terminal import say
from dost_plugin.core.errors import DostError

if TYPE_CHECKING:
    from dost_plugin.reports.sessions import StoredSession

MAX_TEXT = 2_000
_NEAR_WINDOW = 0.8  # the reply needs room too, and a provider may count more tokens than DOST does
FREE_TEXT = {"ignore_unknown_options": True}  # as in `dost pin never use --force`


@click.command()
@session_option
def off(session: str | None) -> None:
    """Switch DOST off for the running session: the model gets the whole history."""
    live = chosen(session)
    _set(live, off=True)
    say(f"DOST is off for session {live.name}. `dost on` switches it back on.")
    if live.record and (figures := live.record.figures).raw_tokens > _NEAR_WINDOW * figures.window:
        where = "past" if figures.raw_tokens > figures.window else "close to"
        say(
            f"The whole history, about {figures.raw_tokens:,} tokens, is {where} the window of "
            f"{figures.window:,}. Run the host's own compaction first (/compact in most hosts), "
            "or the provider may refuse your next message."
        )


@click.command()
@session_option
def on(session: str | None) -> None:
    """Switch DOST back on for the running session."""
    sessions = stored_sessions()
    live = sessions.choose(session)
    _set(live, off=False)
    if sessions.settings.enabled:
        say(f"DOST is on for session {live.name}.")
    else:
        say(f"Session {live.name} is switched on, but the settings still say `enabled: false`.")


@click.command()
@session_option
def sweep(session: str | None) -> None:
    """Apply all waiting edits on the next request."""
    from dost_plugin.reports.summary import explain_rewrite_now, waiting_tokens

    live = _running(chosen(session))
    _set(live, sweep=max(live.journal.controls().sweep, live.latest.sweep) + 1)
    waiting = waiting_tokens(live.latest)
    now = f"about {waiting:,} tokens so far" if waiting else "none so far"
    say(f"The next request of session {live.name} applies the waiting edits: {now}.")
    if cost := explain_rewrite_now(live.latest):
        say(cost)


@click.command(context_settings=FREE_TEXT)
@click.argument("focus", nargs=-1)
@session_option
def compress(focus: tuple[str, ...], session: str | None) -> None:
    """Ask the model to compress now. FOCUS says what to summarise."""
    sessions = stored_sessions()
    live = _running(sessions.choose(session))
    sessions.require("judgment", "nudge")
    if live.latest.own_tools is not None and "compress" not in live.latest.own_tools:
        raise DostError(
            f"The model of session {live.name} has no `compress` tool: the settings switch it off, or the "
            "host cannot run it. `dost sweep` needs no model."
        )
    _set(live, compress=live.journal.controls().compress + 1, focus=typed_text(focus))
    say(f"The next request of session {live.name} asks the model to compress.")


@click.command()
@click.argument("handles", metavar="HANDLE...", nargs=-1, required=True)
@click.option("--undo", is_flag=True, help="Let these steps be pruned again.")
@session_option
def restore(handles: tuple[str, ...], undo: bool, session: str | None) -> None:
    """Put a step's original back in view, and keep it there.

    A HANDLE looks like m12. `dost context` and `dost recall` show them.
    """
    from dost_plugin.core.conversation import handle_number

    live = chosen(session)
    archive, steps = live.journal.archive(), {}
    for handle in " ".join(handles).replace(",", " ").split():
        step = archive.by_number.get(handle_number(handle) or 0)
        if step is None:
            raise DostError(f"Session {live.name} has no step {handle!r}; its latest is m{live.latest.tip}.")
        steps[step.number] = step
    kept = set(live.journal.controls().restored)
    _set(live, restored=tuple(sorted(kept - steps.keys() if undo else kept | steps.keys())))
    current = {step.number for step in archive.history(live.latest.tip)}
    for number, step in steps.items():
        if undo:
            say(f"{step.handle} {'may be pruned again' if number in kept else 'was not restored'}.")
        elif number not in current:
            say(
                f"{step.handle} is not in the latest request's history, so it returns only if its own "
                f"conversation goes on. `dost recall {step.handle}` prints it."
            )
        else:
            say(f"{step.handle} ({step.tokens:,} tokens) stays in view from now on, as long as it fits.")


def _set(live: "StoredSession", **changes: Any) -> None:
    live.journal.set_controls(replace(live.journal.controls(), **changes))


def _running(live: "StoredSession") -> "StoredSession":
    if live.journal.controls().off:
        raise DostError(f"DOST is off for session {live.name}. Run `dost on` first.")
    return live


def typed_text(words: tuple[str, ...]) -> str:
    text = " ".join(words).strip()
    if len(text) > MAX_TEXT:
        raise DostError(f"The text has {len(text):,} characters; the limit is {MAX_TEXT:,}.")
    return text


COMMANDS = [off, on, sweep, compress, restore]
