"""`dost recall`."""

import re

import click

from dost_plugin.cli._session import session_option, stored_sessions
from dost_plugin.cli._terminal import json_option, print_json, say


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("query", nargs=-1, required=True)
@click.option("--project", is_flag=True, help="Search this project's other sessions too.")
@click.option("--page", type=click.IntRange(min=1), default=1, help="Go on to this page.")
@session_option
@json_option
def recall(query: tuple[str, ...], project: bool, page: int, session: str | None, as_json: bool) -> None:
    """Search what left the view, and the rest of the history.

    A handle as the QUERY, such as m12 or m12-m15, prints those steps word for word.
    --project shows those of other sessions as 3fa9c1/m12, which works too.
    """
    from dost_plugin.reports.recall import recall
    from dost_plugin.reports.sessions import project_of

    sessions, words = stored_sessions(asking=not project), " ".join(query).strip()
    live = sessions.choose(session)
    if project and live.record is None:  # as straight after /clear, when the others are all there is
        latest = next(project_of(sessions, session).sessions(), None)
        live = sessions.choose(latest)
    kind = "handle" if re.fullmatch(r"\[?([0-9a-f]{6}/)?m\d+(-m?\d+)?\]?", words, re.IGNORECASE) else "query"
    text = recall(sessions.settings, live, {kind: words, "page": page, "project": project})
    if as_json:
        print_json({"session": live.name, kind: words, "page": page, "text": text})
    else:
        say(text)


COMMANDS = [recall]
