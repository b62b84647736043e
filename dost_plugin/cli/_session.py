"""Lets a command choose its session: by option, by where it was typed, or by asking."""

import sys
from typing import TYPE_CHECKING

import click

from dost_plugin.cli._terminal import say
from dost_plugin.reports.wording import format_ago

if TYPE_CHECKING:
    from dost_plugin.reports.sessions import Sessions, StoredSession

session_option = click.option(
    "--session",
    metavar="ID",
    help="A session, or the start of its id. The default is the one that you are in, or this project's.",
)
INSIDE = "dost.inside"
"""The key, in click's `meta`, of the session in which a command was typed."""


def stored_sessions(inside: str | None = None, *, asking: bool = True) -> "Sessions":
    from dost_plugin.hosts import all_hosts
    from dost_plugin.reports.sessions import Sessions
    from dost_plugin.transport.sessions import enclosing_session

    sessions = Sessions(lambda text: say(text, err=True), _ask if asking else None)
    sessions.inside = inside or click.get_current_context().meta.get(INSIDE)
    # A host's shell names its session whether or not that goes through DOST.
    if not sessions.inside and (enclosing := enclosing_session(all_hosts())) and sessions.has(enclosing):
        sessions.inside = enclosing
    return sessions


def chosen(session: str | None) -> "StoredSession":
    return stored_sessions().choose(session)


def _ask(candidates: "list[StoredSession]") -> "StoredSession":
    """Ask which session is meant. A script cannot answer, so it gets the latest, which comes first."""
    say(f"{len(candidates)} sessions are in use here:", err=True)
    for number, one in enumerate(candidates, 1):
        about = ", ".join(filter(None, [one.latest.host, format_ago(one.latest.time)]))
        say(f"{number:3}. {one.name} ({about}): {one.last_words()}", err=True)
    if not sys.stdin.isatty():
        say("Taking the latest. --session ID names another.", err=True)
        return candidates[0]
    number = click.prompt("Which one?", default=1, type=click.IntRange(1, len(candidates)), err=True)
    return candidates[int(number) - 1]
