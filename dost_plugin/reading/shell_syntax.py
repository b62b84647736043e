"""Splits a shell script into its commands, and gives up on what it does not know.

No maintained parser fits: bashlex fails on a quoted here-document, and tree-sitter-bash can crash
the process on a brace before a rare character.
"""

import re
from dataclasses import dataclass, field

_DOUBLE = r'"(?:[^"\\$]|\\.|\$\([^()]*+\)|\$(?!\())*+"'
_QUOTED_TEXT = (
    r"""\"\$\(cat <<-?['"\\]?(?P<mark>\w{1,40})['"]?\n(?P<body>.*?)\n\s{0,20}(?P=mark)\s{0,20}\)\""""
)
_PIECE = rf"""'[^']*+'|{_DOUBLE}|\\.|\$\([^()]*+\)|`[^`]*+`|\$(?![('])|[^\s'"\\$`;&|<>()]++"""
_TOKEN = re.compile(
    r"(?P<gap>[ \t\r]++|\\\n|#[^\n]*+)"
    r"|(?P<redirect>\d?(?:<<<|<<-?|>>|>&|>\||<|>)|&>>?)"
    r"|(?P<operator>&&|\|\||[;&|()\n])"
    rf"|{_QUOTED_TEXT}"
    rf"|(?P<word>(?:{_PIECE})++)",
    re.DOTALL,
)
_PIECES = re.compile(_PIECE, re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\(([^()]*+)\)|`([^`]*+)`")
_EXPANDS = re.compile(r"[$`*?\[{]|~(?!/)")  # `~/` is a name for the home folder, and so is known
_WINDOWS_PATH = re.compile(
    r"(?<![\w\\.-])(?:(?:[A-Za-z]:|\.\.?)(?:\\[\w.-]++)+|[\w.-]++(?:\\[\w-]++)+\.\w{1,5}\b)"
)


@dataclass
class Command:
    """One simple command of a script."""

    words: list[str] = field(default_factory=list)
    source: str = ""
    """As it was written, without its here-document."""
    outputs: list[tuple[str, str]] = field(default_factory=list)
    """Each `>` or `>>`, with its file."""
    heredoc: str | None = None
    expands: bool = False
    """A word or a file is not known until the shell has expanded it."""
    inner: list[str] = field(default_factory=list)
    """The scripts in its `$(…)`."""
    muted: bool = False
    """Its complaints are not shown."""
    end: str = ";"
    """The operator after it. Each parenthesis ends a command, which may be empty."""


def commands(script: str) -> list[Command] | None:
    """Return a script's commands in order, or None if it uses syntax that is not known."""
    found = [Command()]
    position = 0
    start = 0  # of the current command
    redirect = ""  # an operator whose file comes next
    waiting: list[tuple[Command, str]] = []  # commands whose here-document starts on the next line
    while position < len(script):
        if not (token := _TOKEN.match(script, position)):
            return None
        position = token.end()
        command = found[-1]
        if token["operator"]:
            if redirect:
                return None
            if token[0] == "\n":
                for reader, mark in waiting:
                    end = re.compile(rf"(?m)^\t*{re.escape(mark)}$|\Z").search(script, position)
                    assert end
                    reader.heredoc = script[position : end.start()]
                    position = end.end()
                waiting.clear()
            if command.source or token[0] != "\n" or (len(found) > 1 and found[-2].end == ")"):
                command.end = token[0].replace("\n", ";")
                found.append(Command())
        elif not token["gap"]:
            start = start if command.source else token.start()
            command.source = script[start : min(position, start + 2_000)]
            if token["redirect"]:
                redirect = token[0]
                continue
            word = token["body"] or _unquoted(token[0], command)
            if redirect.endswith(("<<", "<<-")) and "<<<" not in redirect:
                waiting.append((command, word))
            elif ">" in redirect:
                _redirect(command, redirect, word)
            elif not redirect:
                command.words.append(word)
            redirect = ""
    return found


def _redirect(command: Command, operator: str, target: str) -> None:
    joins = operator.endswith("&") and target in ("1", "2")
    # `2>&1` hides complaints only where the output has been sent elsewhere before.
    command.muted |= operator[0] in "2&" and (not joins or command.source.count(">") > 1)
    if not joins and target != "-" and not target.startswith("/dev/"):
        command.outputs.append((">>" if ">>" in operator else ">", target))


def _unquoted(word: str, command: Command) -> str:
    if "\\" in word:
        word = _WINDOWS_PATH.sub(lambda path: path[0].replace("\\", "/"), word)
    text = []
    for piece in _PIECES.findall(word):
        if piece[0] == "'":
            text.append(piece[1:-1])
        elif piece[0] == "\\":
            text.append(piece[1:].strip("\n"))
        else:
            double = piece[0] == '"'
            command.expands |= ("$" in piece or "`" in piece) if double else bool(_EXPANDS.search(piece))
            command.inner += (one or other for one, other in _SUBSTITUTION.findall(piece))
            text.append(re.sub(r'\\([$`"\\])', r"\1", piece[1:-1]) if double else piece)
    return "".join(text)
