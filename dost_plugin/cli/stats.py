"""`dost stats`."""

import time

import click

from dost_plugin.cli._session import session_option, stored_sessions
from dost_plugin.cli._terminal import json_option, print_json, say

_GROUPS = ("day", "project", "model", "host", "key", "session")


def _group_names(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    choice = click.Choice(_GROUPS, case_sensitive=False)
    names = (name.strip() for names in given for name in names.split(",") if name.strip())
    return list(dict.fromkeys(choice.convert(name, option, context) for name in names))


@click.command()
@click.option("--project", is_flag=True, help="Every session of this project.")
@click.option("--all", "everything", is_flag=True, help="Every session in the store.")
@session_option
@click.option("--since", metavar="WHEN", help="A day, a time, or how long ago: 2026-03-01, today, 7d.")
@click.option("--until", metavar="WHEN", help="Likewise. A day counts whole.")
@click.option(
    "--by",
    multiple=True,
    metavar="NAME",
    callback=_group_names,
    help=f"Group by {', '.join(_GROUPS)}. Give several, or a list with commas.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print a row for each group, for a spreadsheet.")
@json_option
def stats(
    project: bool,
    everything: bool,
    session: str | None,
    since: str | None,
    until: str | None,
    by: list[str],
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show what was spent, what DOST saved, and the signs of harm.

    It covers one session. With --since, --until, --by or --csv it covers all, unless --project or --session
    narrows that.
    """
    from dost_plugin.cli import _stats_output as output
    from dost_plugin.reports import holdout, sheet
    from dost_plugin.reports.period import period
    from dost_plugin.reports.savings import Savings

    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    start, end = period(since, until, time.time())
    sessions, savings = stored_sessions(), Savings()
    if everything or ((since or until or by or as_csv) and not (project or session)):
        counted = compared = sessions.everywhere()
    elif project:
        counted = compared = sessions.here()
    else:  # one session is in one group, so its project stands for it
        counted, compared = [sessions.choose(session)], sessions.here()
    savings.count_all([each.journal for each in counted], start, end)
    for name, cause in savings.unreadable.items():
        say(f"Left out the session {name!r}: {cause}", err=True)

    if as_csv:
        click.echo(sheet.as_csv(savings, by or _GROUPS[:-1]).encode(), nl=False)
        return
    trial = holdout.compare([each.journal for each in compared], start, end)
    if as_json:
        print_json(output.as_json(savings, by, trial))
    elif savings.total.requests:
        output.print_tables(savings, by, trial)
    elif since or until:
        say("DOST has no request from that period.")
    else:
        say("DOST has seen no request yet. `dost doctor` checks the hook-up.")


COMMANDS = [stats]
