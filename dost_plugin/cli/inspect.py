"""The commands that look into a running session: `status`, `context`, `why` and `recall`."""

import json
import os
import shlex
import sys
from contextlib import suppress

import click

from dost_plugin.cli._session import INSIDE, chosen, session_option, stored_sessions
from dost_plugin.cli._terminal import json_option, print_json, say
from dost_plugin.core.errors import DostError

_FREE_TEXT = {"ignore_unknown_options": True}  # as in `dost why git push --force`


@click.command()
@click.option(
    "--stdin",
    "from_stdin",
    is_flag=True,
    help="Take `session_id` and `cwd` from the JSON that a host pipes in.",
)
@session_option
@json_option
def status(from_stdin: bool, session: str | None, as_json: bool) -> None:
    """Print one line about the session, for a status line of your own."""
    from dost_plugin.reports.context import status_json

    sessions = stored_sessions(_enter_piped_session() if from_stdin else None, asking=False)
    found = status_json(sessions, session)
    if as_json:
        print_json(found)
    else:
        say(found["line"])


def _enter_piped_session() -> str:
    """Change to the folder that the host names, and return its session's id."""
    try:
        piped = json.load(sys.stdin.buffer)
        with suppress(KeyError, OSError):
            os.chdir(piped["cwd"])
        return str(piped["session_id"])
    except (ValueError, TypeError, KeyError) as error:
        raise DostError("--stdin needs one JSON object with a `session_id`.") from error


@click.command()
@session_option
@json_option
def context(session: str | None, as_json: bool) -> None:
    """Show what fills the context window, and what DOST has changed."""
    from dost_plugin.reports.context import ContextReport

    report = ContextReport(chosen(session).journal)
    if as_json:
        print_json(report.as_json())
    else:
        say(report.as_text())


@click.command(context_settings=_FREE_TEXT)
@click.argument("text", nargs=-1, required=True)
@session_option
@json_option
@click.pass_context
def why(invocation: click.Context, text: tuple[str, ...], session: str | None, as_json: bool) -> None:
    """Say whether the model can see some text and, if not, why.

    TEXT can be a file's name, a command, or words from a message or a result. Case and spacing do not matter.
    """
    from dost_plugin.reports.why import WhyReport

    # Inside a host this command is named as it was typed, such as "/dost why".
    command = (invocation.info_name or "").rpartition(" ")[0] or "dost"
    stored = chosen(session)
    names_another = session and session != invocation.meta.get(INSIDE)
    options = f" --session {shlex.quote(stored.name)}" if names_another else ""
    report = WhyReport(stored.journal, " ".join(text), command, options)
    if as_json:
        print_json(report.as_json())
    else:
        say(report.as_text())


@click.command(context_settings=_FREE_TEXT)
@click.argument("query", nargs=-1, required=True)
@click.option("--project", is_flag=True, help="Search this project's other sessions too.")
@click.option("--page", type=click.IntRange(min=1), default=1, help="Go on to this page.")
@session_option
@json_option
def recall(query: tuple[str, ...], project: bool, page: int, session: str | None, as_json: bool) -> None:
    """Search the whole history, including what left the view.

    If QUERY is a handle, such as m12 or m12-m15, it prints those steps word for word. With --project, a step
    of another session has a handle like 3fa9c1/m12, which works too.
    """
    from dost_plugin.reports.recall import recall as search

    sessions = stored_sessions(asking=not project)
    found = search(sessions, session, " ".join(query).strip(), page=page, project=project)
    if as_json:
        print_json(found)
    else:
        say(found["text"])


COMMANDS = [status, context, why, recall]
