"""`dost plugins`."""

import sys
from dataclasses import asdict

import click

from dost_plugin.cli._terminal import json_option, print_json, say, table


@click.command()
@json_option
def plugins(as_json: bool) -> None:
    """List the strategies in the order in which they run, and where each comes from.

    Exits with 1 if one could not be loaded.
    """
    from dost_plugin.reports.strategies import loaded

    rows, problems, notices = loaded()
    if as_json:
        print_json({"strategies": [asdict(row) for row in rows], "problems": problems, "notices": notices})
    else:
        lines = ((r.name, "on" if r.enabled else "off", r.stage, ", ".join(r.hooks), r.origin) for r in rows)
        table(("Strategy", "State", "Stage", "Hooks", "From"), lines, text_columns=range(5))
        for text in (*notices, *problems):
            say(f"\n{text}", err=True)
    if problems:
        sys.exit(1)


COMMANDS = [plugins]
