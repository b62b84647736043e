"""`dost pin`."""

from dataclasses import replace

import click

from dost_plugin.cli._session import session_option, stored_sessions
from dost_plugin.cli._terminal import json_option, print_json, say
from dost_plugin.cli.steer import FREE_TEXT, typed_text
from dost_plugin.core.errors import DostError

MAX_PINS = 50


@click.command(context_settings=FREE_TEXT)
@click.argument("text", nargs=-1)
@click.option("--project", is_flag=True, help="For every session of this project, later ones too.")
@click.option("--list", "listing", is_flag=True, help="List the pins, as with no TEXT.")
@click.option("--remove", metavar="NUMBER", help="Remove a pin, by its number in the list or its text.")
@session_option
@json_option
def pin(
    text: tuple[str, ...],
    project: bool,
    listing: bool,
    remove: str | None,
    session: str | None,
    as_json: bool,
) -> None:
    """Keep a fact in view through every fold."""
    from dost_plugin.reports.sessions import project_of
    from dost_plugin.strategies.rules.pins import PROJECT_PINS

    sessions, fact = stored_sessions(), typed_text(text)
    if fact and (listing or remove):
        raise click.UsageError("TEXT adds a pin, so it cannot go with --list or --remove.")
    if fact:
        sessions.require("rules", "pins")
    live = None if project else sessions.choose(session)
    shared = project_of(sessions, live.name if live else session)
    everywhere = tuple(shared.get(PROJECT_PINS) or ())
    kind, name = ("session", live.name) if live else ("project", shared.root)
    before = live.journal.controls().pins if live else everywhere
    pins = _changed(before, fact, remove, f"{kind.title()} {name}", "dost pin" + " --project" * project)
    if pins != before and live:
        live.journal.set_controls(replace(live.journal.controls(), pins=pins))
    elif pins != before:
        shared.put(PROJECT_PINS, pins)

    if as_json:
        print_json({kind: name, "pins": pins})
        return
    say(f"Pinned in {kind} {name}:" if pins else f"{kind.title()} {name} has no pins.")
    for number, one in enumerate(pins, 1):
        say(f"{number:3}. {one}")
    if live and everywhere:
        say(f"The project has {len(everywhere)} of its own: `dost pin --project` lists them.")


def _changed(
    pins: tuple[str, ...], fact: str, remove: str | None, owner: str, command: str
) -> tuple[str, ...]:
    if remove is not None:
        gone = {str(number): one for number, one in enumerate(pins, 1)}.get(remove, remove)
        if gone not in pins:
            raise DostError(f"{owner} has no pin {remove!r}. `{command}` lists them.")
        return tuple(one for one in pins if one != gone)
    if not fact or fact in pins:
        return pins
    if len(pins) >= MAX_PINS:
        raise DostError(f"The limit is {MAX_PINS} pins; `{command} --remove NUMBER` makes room.")
    return (*pins, fact)


COMMANDS = [pin]
