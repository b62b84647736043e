"""Prints the commands' output. Text from a session or a file never reaches the terminal as an escape code."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

from dost_plugin.core.errors import printable
from dost_plugin.reports.wording import format_table

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(inert(text), err=err)


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2))


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: Sequence[int] = (0,)
) -> None:
    say(format_table(header, rows, text_columns=text_columns))


def inert(text: str) -> str:
    """Spell out control characters, apart from line breaks and tabs."""
    return printable(text.replace("\r\n", "\n"), keep="\n\t")
