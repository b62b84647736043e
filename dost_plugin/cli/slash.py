"""`/dost ...`: the live commands of `dost`, for the session in which they are typed."""

import contextlib
import io
import json
import re
import sys

import click

from dost_plugin.cli._session import INSIDE
from dost_plugin.core.errors import DostError, printable
from dost_plugin.transport.commands import IN_HOST

_TAKE_PROSE = ("pin", "compress")


@click.command(hidden=True)
def slash() -> None:
    """Run a line that was typed inside a host: `{"session", "line"}` in, and one JSON object out."""
    click.echo(json.dumps(run(**json.load(sys.stdin))))


def run(line: str, session: str, prefix: str = "/dost") -> dict[str, str]:
    """The `output` for the user, and a `prompt` if the model is to act at once."""
    from dost_plugin.cli import main

    name, rest = [*_unquoted(line).split(maxsplit=1), "", ""][:2]
    if name not in IN_HOST:
        listing = [f"{prefix} {name:9} {main.commands[name].get_short_help_str(80)}" for name in IN_HOST]
        return {"output": "\n".join(listing)}

    printed, answer = io.StringIO(), {}
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            arguments = _arguments(name, rest.strip())
            with main.commands[name].make_context(
                f"{prefix} {name}", arguments, default_map={"session": session}
            ) as context:
                context.meta[INSIDE] = session
                context.command.invoke(context)
            if name == "compress":
                answer["prompt"] = "Compress the conversation now, then wait for my next message."
        except (click.ClickException, DostError) as error:
            print(f"Error: {error.format_message() if isinstance(error, click.ClickException) else error}")
        except click.Abort:
            print(f"\nNothing was done, since {prefix} cannot ask questions.")
        except (click.exceptions.Exit, SystemExit):
            pass  # after --help, or when `doctor` has listed its problems
    return {"output": printable(printed.getvalue().strip(), keep="\n\t"), **answer}


def _arguments(name: str, rest: str) -> list[str]:
    """Split as people type in a chat, where apostrophes and backslashes are just text."""
    options = ["--project"] if name == "pin" and rest.split()[:1] == ["--project"] else []
    prose = rest.removeprefix("".join(options)).strip()
    if name in _TAKE_PROSE and not prose.startswith("--"):
        return [*options, "--", _unquoted(prose)]
    return [quoted or word for quoted, word in re.findall(r'"([^"]+)"(?!\S)|(\S+)', rest)]


def _unquoted(text: str) -> str:
    """`opencode run` quotes an argument that holds a space."""
    return re.sub(r'\A"([^"]*)"\Z', r"\1", text)


COMMANDS = [slash]
