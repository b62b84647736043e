"""The commands that steer a running session. They store its controls, which the engine obeys."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from dost_plugin.cli._session import chosen, session_option, stored_sessions
from dost_plugin.cli._terminal import json_option, print_json, say
from dost_plugin.core.errors import DostError

if TYPE_CHECKING:
    from dost_plugin.reports.sessions import StoredSession

MAX_PINS = 50
MAX_TEXT = 2_000
_NEAR_WINDOW = 0.8  # The reply needs room too, and a provider may count more tokens than DOST does.
_FREE_TEXT = {"ignore_unknown_options": True}  # This allows `dost pin never use --force`.


@click.command()
@session_option
def off(session: str | None) -> None:
    """Switch DOST off for the running session: the model gets the whole history."""
    stored = chosen(session)
    _set_controls(stored, off=True)
    say(f"DOST is off for session {stored.name}. `dost on` switches it back on.")
    figures = stored.record.figures if stored.record else None
    if figures and figures.raw_tokens > _NEAR_WINDOW * figures.window:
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
    stored = sessions.choose(session)
    _set_controls(stored, off=False)
    if sessions.settings.enabled:
        say(f"DOST is on for session {stored.name}.")
    else:
        say(f"Session {stored.name} is switched on, but the settings still say `enabled: false`.")


@click.command()
@session_option
def sweep(session: str | None) -> None:
    """Apply all waiting edits on the next request."""
    from dost_plugin.reports.summary import explain_rewrite_now, waiting_tokens

    stored = _require_on(chosen(session))
    _set_controls(stored, sweep=max(stored.journal.controls().sweep, stored.latest.sweep) + 1)
    waiting = waiting_tokens(stored.latest)
    now = f"about {waiting:,} tokens so far" if waiting else "none so far"
    say(f"The next request of session {stored.name} applies the waiting edits: {now}.")
    if cost := explain_rewrite_now(stored.latest):
        say(cost)


@click.command(context_settings=_FREE_TEXT)
@click.argument("focus", nargs=-1)
@session_option
def compress(focus: tuple[str, ...], session: str | None) -> None:
    """Ask the model to compress now. FOCUS says what to summarise."""
    sessions = stored_sessions()
    stored = _require_on(sessions.choose(session))
    sessions.require("judgment", "nudge")
    if stored.latest.own_tools is not None and "compress" not in stored.latest.own_tools:
        raise DostError(
            f"The model of session {stored.name} has no `compress` tool: the settings switch it off, or the "
            "host cannot run it. `dost sweep` needs no model."
        )
    _set_controls(stored, compress=stored.journal.controls().compress + 1, focus=_typed_text(focus))
    say(f"The next request of session {stored.name} asks the model to compress.")


@click.command()
@click.argument("handles", metavar="HANDLE...", nargs=-1, required=True)
@click.option("--undo", is_flag=True, help="Let these steps be pruned again.")
@session_option
def restore(handles: tuple[str, ...], undo: bool, session: str | None) -> None:
    """Put a step's original back in view, and keep it there.

    A HANDLE looks like m12. `dost context` and `dost recall` show them.
    """
    from dost_plugin.core.conversation import handle_number

    stored = chosen(session)
    archive = stored.journal.archive()
    steps = {}
    for handle in " ".join(handles).replace(",", " ").split():
        step = archive.by_number.get(handle_number(handle) or 0)
        if step is None:
            raise DostError(
                f"Session {stored.name} has no step {handle!r}; its latest is m{stored.latest.tip}."
            )
        steps[step.number] = step
    kept = set(stored.journal.controls().restored)
    restored = kept - steps.keys() if undo else kept | steps.keys()
    _set_controls(stored, restored=tuple(sorted(restored)))
    current = {step.number for step in archive.history(stored.latest.tip)}
    for number, step in steps.items():
        if undo and number in kept:
            say(f"{step.handle} may be pruned again.")
        elif undo:
            say(f"{step.handle} was not restored.")
        elif number not in current:
            say(
                f"{step.handle} is not in the latest request's history, so it returns only if its own "
                f"conversation goes on. `dost recall {step.handle}` prints it."
            )
        else:
            say(f"{step.handle} ({step.tokens:,} tokens) stays in view from now on, as long as it fits.")


@click.command(context_settings=_FREE_TEXT)
@click.argument("text", nargs=-1)
@click.option("--project", is_flag=True, help="For every session of this project, later ones too.")
@click.option("--remove", metavar="NUMBER", help="Remove a pin, by its number in the list or its text.")
@session_option
@json_option
def pin(text: tuple[str, ...], project: bool, remove: str | None, session: str | None, as_json: bool) -> None:
    """Keep a fact in view through every fold. With no TEXT, list the pins."""
    from dost_plugin.reports.sessions import project_of
    from dost_plugin.strategies.rules.pins import PROJECT_PINS

    fact = _typed_text(text)
    if re.fullmatch(r"--[\w-]+", fact):  # This is a mistyped option, and nobody's idea of a fact.
        raise click.UsageError(f"No such option: {fact}. With no TEXT, `dost pin` lists the pins.")
    if fact and remove:
        raise click.UsageError("TEXT adds a pin, so it cannot go with --remove.")
    sessions = stored_sessions()
    if fact:
        sessions.require("rules", "pins")
    stored = None if project else sessions.choose(session)
    project_memory = project_of(sessions, stored.name if stored else session)
    project_pins = tuple(project_memory.get(PROJECT_PINS) or ())

    if stored:
        scope = "session"
        name = stored.name
        before = stored.journal.controls().pins
        pins = _changed_pins(before, fact, remove, f"Session {name}", "dost pin")
        if pins != before:
            _set_controls(stored, pins=pins)
    else:
        scope = "project"
        name = project_memory.root
        pins = _changed_pins(project_pins, fact, remove, f"Project {name}", "dost pin --project")
        if pins != project_pins:
            project_memory.put(PROJECT_PINS, pins)

    if as_json:
        print_json({scope: name, "pins": pins})
        return
    say(f"Pinned in {scope} {name}:" if pins else f"{scope.title()} {name} has no pins.")
    for number, pinned in enumerate(pins, 1):
        say(f"{number:3}. {pinned}")
    if stored and project_pins:
        say(f"The project has {len(project_pins)} of its own: `dost pin --project` lists them.")


def _changed_pins(
    pins: tuple[str, ...], fact: str, remove: str | None, owner: str, command: str
) -> tuple[str, ...]:
    """Return the pins after adding `fact` or removing one. `owner` and `command` are for the errors."""
    if remove is not None:
        by_number = {str(number): pinned for number, pinned in enumerate(pins, 1)}
        removed = by_number.get(remove, remove)
        if removed not in pins:
            raise DostError(f"{owner} has no pin {remove!r}. `{command}` lists them.")
        return tuple(pinned for pinned in pins if pinned != removed)
    if not fact or fact in pins:
        return pins
    if len(pins) >= MAX_PINS:
        raise DostError(f"The limit is {MAX_PINS} pins; `{command} --remove NUMBER` makes room.")
    return (*pins, fact)


def _set_controls(stored: "StoredSession", **changes: Any) -> None:
    stored.journal.set_controls(replace(stored.journal.controls(), **changes))


def _require_on(stored: "StoredSession") -> "StoredSession":
    if stored.journal.controls().off:
        raise DostError(f"DOST is off for session {stored.name}. Run `dost on` first.")
    return stored


def _typed_text(words: tuple[str, ...]) -> str:
    text = " ".join(words).strip()
    if len(text) > MAX_TEXT:
        raise DostError(f"The text has {len(text):,} characters; the limit is {MAX_TEXT:,}.")
    return text


COMMANDS = [off, on, sweep, compress, restore, pin]
