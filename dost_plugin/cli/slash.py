"""`/dost ...`: runs one of `dost`'s commands for the session in which the user typed it."""

import contextlib
import io
import json
import re
import sys

import click

from dost_plugin.cli._session import INSIDE
from dost_plugin.core.errors import DostError, printable
from dost_plugin.transport.commands import IN_HOST

_TAKE_A_SENTENCE = ("pin", "compress")
"""For these, all that follows the options is the text, even a word that looks like an option."""
_WORD = re.compile(r'"([^"]+)"(?!\S)|(\S+)')
"""A word, or several in double quotation marks. In a chat, apostrophes and backslashes are only text."""


@click.command(hidden=True)
def slash() -> None:
    """Run a line that was typed inside a host. It reads `{"session", "line"}`, and prints one JSON object."""
    click.echo(json.dumps(run(**json.load(sys.stdin.buffer))))


def run(line: str, session: str, prefix: str = "/dost") -> dict[str, str]:
    """Return the `output` for the user, and a `prompt` if the model should act at once."""
    from dost_plugin.cli import main as group

    name, rest = _first_word(_as_typed(line.strip()))
    if name not in IN_HOST:
        listing = [f"{prefix} {name:9} {group.commands[name].get_short_help_str(80)}" for name in IN_HOST]
        if name in group.commands:
            listing.insert(0, f"Run `dost {name}` in a terminal. These commands work here:")
        return {"output": "\n".join(listing)}

    command = group.commands[name]
    printed = io.StringIO()
    answer = {}
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            arguments = _arguments(command, rest)
            defaults = {"session": session}
            with command.make_context(f"{prefix} {name}", arguments, default_map=defaults) as context:
                context.meta[INSIDE] = session
                command.invoke(context)
            if name == "compress":
                answer["prompt"] = "Compress the conversation now, then wait for my next message."
        except click.ClickException as error:
            print(f"Error: {error.format_message()}")
        except DostError as error:
            print(f"Error: {error}")
        except click.Abort:
            print(f"\nNothing was done, since {prefix} cannot ask questions.")
        except (click.exceptions.Exit, SystemExit):
            pass  # The command has printed its help, or its list of problems.
    return {"output": printable(printed.getvalue().strip(), keep="\n\t"), **answer}


def _arguments(command: click.Command, rest: str) -> list[str]:
    """Split a line into a command's arguments. Free text stays one argument, exactly as it was typed."""
    words = list(_WORD.finditer(rest))
    values = [word[1] or word[2] for word in words]
    if not command.context_settings.get("ignore_unknown_options"):
        return values

    lengths = {"--help": 1}
    for option in command.params:
        if isinstance(option, click.Option):
            lengths |= dict.fromkeys(option.opts, 1 if option.is_flag else 2)

    def option_length(index: int) -> int:
        """Return how many words the option at this index takes up, or 0 if there is none."""
        name, equals, _ = (words[index][2] or "").partition("=")
        if equals:
            return 1 if lengths.get(name) == 2 else 0
        return lengths.get(name, 0)

    start = 0
    while start < len(words) and option_length(start):
        start += option_length(start)
    options = values[:start]
    end = len(words)
    if start < end and words[start][0] == "--":
        start += 1
    elif command.name not in _TAKE_A_SENTENCE:
        while length := next((n for n in (1, 2) if end - n > start and option_length(end - n) == n), 0):
            end -= length
        options += values[end:]
    if start >= end:
        return options
    text = rest[words[start].start() : words[end - 1].end()]
    return [*options, "--", re.sub(r'\A"([^"]*)"\Z', r"\1", text)]


def _first_word(text: str) -> tuple[str, str]:
    first, rest, *_ = [*text.split(maxsplit=1), "", ""]
    return first, rest


def _as_typed(line: str) -> str:
    """`opencode run` puts an argument that holds a space in quotation marks, and escapes those inside."""
    if match := re.fullmatch(r'"((?:\\"|[^"])*)"', line):
        return match[1].replace('\\"', '"')
    return line


COMMANDS = [slash]
