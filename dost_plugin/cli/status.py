"""`dost status`."""

import json
import os
import sys
from contextlib import suppress

import click

from dost_plugin.cli._session import session_option, stored_sessions
from dost_plugin.cli._terminal import json_option, print_json, say
from dost_plugin.core.errors import DostError


@click.command()
@click.option(
    "--stdin", "told", is_flag=True, help="Take `session_id` and `cwd` from the JSON that a host pipes in."
)
@session_option
@json_option
def status(told: bool, session: str | None, as_json: bool) -> None:
    """Print one line on the session, for a status line of your own. It never asks."""
    from dost_plugin.reports.live.status import status_line
    from dost_plugin.settings.source import disabled_by_environment

    sessions = stored_sessions(_told_session() if told else None, asking=False)
    live = sessions.choose(session) if session or sessions.inside or sessions.here() else None
    if not sessions.settings.enabled or disabled_by_environment():
        line = "DOST: off"
    else:
        line = status_line(live.journal) if live else "DOST: no session here"
    if not as_json:
        say(line)
        return
    figures = live.record.figures if live and live.record else None
    sizes = {name: figures and getattr(figures, name) for name in ("tokens", "raw_tokens", "window")}
    print_json({"session": live and live.name, "line": line, **sizes})


def _told_session() -> str:
    try:
        told = json.load(sys.stdin.buffer)
        with suppress(KeyError, OSError):
            os.chdir(told["cwd"])
        return str(told["session_id"])
    except (ValueError, TypeError, KeyError) as error:
        raise DostError("--stdin needs one JSON object with a `session_id`.") from error


COMMANDS = [status]
