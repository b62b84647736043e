"""Reads what a shell script does to files, where that is plain, and what would show that it did."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from dost_plugin.reading import programs
from dost_plugin.reading.file_actions import Action, Proof, patch_actions
from dost_plugin.reading.shell_syntax import Command, commands

_LONGEST = 100_000
_MOST_COMMANDS = 300
_KEYWORDS = {"if", "then", "elif", "else", "do", "while", "until", "{", "!"}
# After one of these it is not known whether, or in which folder, a command runs.
_DIVERTS = {
    "for",
    "case",
    "function",
    "exit",
    "return",
    "exec",
    "eval",
    "source",
    ".",
    "pushd",
    "popd",
    "trap",
}
# These say so when they fail.
_COMPLAINERS = {"cd", "mv", "rm", "cp", "mkdir", "touch", "echo", "printf", "cat", "git mv", "git rm"}
_VIEWERS = {"cat", "nl", "head", "tail", "sed", "bat", "Get-Content"}
_LINE_RANGE = re.compile(
    r"(?:sed -n (?P<first>\d{1,9}),(?:(?P<last>\d{1,9})|\$)p|head -(?:n ?)?(?P<count>\d{1,9}))(?: .*)?"
)
_NOT_A_PATH = re.compile(r"-|\+?\d*$|[\d$]+(?:,|[pq]$|p;)|/.*/p$")  # An option, a count or a sed script.
_IN_PLACE = re.compile(
    r"(?:g?sed|perl)(?: -\w+)*? (?:-[a-zA-Z0]*i|--in-place)|(?:gofmt|goimports)(?: -s)? -w"
)
_FILE_NAME = re.compile(r"[\w./~@+-]*[\w-]\.\w{1,8}")
_PLAIN_FLAGS = re.compile(r"-[rRfqvpa]+|--(?:recursive|force|quiet|verbose)?")


@dataclass(frozen=True)
class Script:
    """What is known of a shell script."""

    actions: tuple[Action, ...] = ()
    doing: tuple[Command, ...] = ()
    """The commands that are not known only to look."""
    words: tuple[str, ...] = ()
    commands: tuple[Command, ...] = ()
    """All its commands, in order."""
    reads: tuple[Action, ...] = ()
    """Every file that it prints. `actions` has a read only where the whole output is that one file."""


def read_script(text: str, depth: int = 0) -> Script:
    """Parse a script. One that cannot be parsed counts as a single command that may do anything."""
    found = commands(text) if len(text) < _LONGEST and depth < 3 else None
    if found is None or len(found) > _MOST_COMMANDS:
        unknown = (Command(source=text[:2_000]),)
        return Script(doing=unknown, words=tuple(text[:2_000].split()), commands=unknown)
    real = [command for command in found if command.source]
    match [command.words for command in real]:
        case [[shell, flags, inner]] if re.fullmatch(r"(?:\S*/)?(?:ba|z)?sh -l?c", f"{shell} {flags}"):
            if not (real[0].outputs or real[0].expands or real[0].end != ";"):
                return read_script(inner, depth + 1)
    doing = tuple(command for command in real if not _looks(command, depth))
    words = tuple(word for c in real for word in (*c.words[1:], *(path for _, path in c.outputs)))
    has_subshell = any(command.end == "(" for command in found)
    reads = () if has_subshell else tuple(_reads(real))
    actions: tuple[Action, ...] = ()
    if doing:
        actions = tuple(_changes(found))
    elif len(reads) == 1 and _prints_one_file(real):
        actions = reads
    return Script(actions, doing, words, tuple(real), reads)


def joined(folder: str, path: str) -> str:
    """Return the path that `path` stands for when a command runs in `folder`."""
    is_rooted = path.startswith("~") or path[1:2] == ":" or "\\" in path
    return path if is_rooted else posixpath.join(folder, path)


def program(command: Command) -> list[str]:
    """Return a command's words from its program's name on, without keywords or prefixes such as `sudo`."""
    words = command.words
    while words and words[0] in _KEYWORDS:
        words = words[1:]
    return programs.plain(words)


def _looks(command: Command, depth: int) -> bool:
    inner = (read_script(text, depth + 1).doing for text in command.inner)
    return not command.outputs and programs.looks(program(command)) and not any(inner)


class _Folders:
    """Follows the folder that a script is in, through `cd` and subshells."""

    def __init__(self) -> None:
        self._stack = [""]
        self._previous = ""

    @property
    def current(self) -> str:
        return self._stack[-1]

    def change(self, target: str) -> bool:
        """Run `cd target`, and return whether the new folder is known."""
        in_subshell = len(self._stack) > 1
        is_known = target != "-" or not (in_subshell or self.current == self._previous)
        folder = self._previous if target == "-" else joined(self.current, target)
        if not in_subshell:
            self._previous = self.current
        self._stack[-1] = folder
        return is_known

    def follow(self, operator: str) -> None:
        if operator == "(":
            self._stack.append(self.current)
        elif operator == ")" and len(self._stack) > 1:
            self._stack.pop()


def _changes(found: list[Command]) -> Iterator[Action]:
    """Yield what a script would do, each action with the signs that would prove it was done.

    An exit status of 0 proves the last statement, unless a pipe hides it. An output without complaints
    proves a command if it, and all that it waited for, would have complained on failing. Once the script
    branches or leaves for an unknown folder, nothing later can be proved.
    """
    folders = _Folders()
    is_lost = any(command.end == "&" for command in found)
    may_stop_silently = False  # as after `set -e`
    statements = list(_statements(found))
    for statement in statements:
        has_branches = any(command.end in ("||", ";") for command in statement[:-1])
        would_complain = not may_stop_silently
        for before, command in pairwise([Command(), *statement]):
            words = program(command)
            name = " ".join(words[:2] if words[:1] == ["git"] else words[:1])
            defines_function = command.end == "(" and bool(words)
            if name in _DIVERTS or defines_function or _KEYWORDS.intersection(command.words[:1]):
                is_lost = True
            if name == "set":
                may_stop_silently = True
            if command.muted:
                would_complain = False

            proofs: list[Proof] = []
            if not is_lost and not has_branches:
                if statement is statements[-1] and command.end != "|":
                    proofs.append("status")
                if would_complain:
                    proofs.append("silence")
            if name == "cd":
                is_plain = len(words) == 2 and not command.expands and "|" not in (before.end, command.end)
                is_known = folders.change("".join(words[1:2]))
                if not (is_known and is_plain and proofs):
                    is_lost = True
            if (
                command.expands
                or _IN_PLACE.match(" ".join(words[:4]))
                or (name.startswith("git") and command.words[1:2] == ["-C"])
            ):
                proofs = []
            for action in _actions(name, words, command):
                yield _within(folders.current, replace(action, proofs=tuple(proofs)))

            if words and name not in _COMPLAINERS:
                would_complain = False
            folders.follow(command.end)


def _statements(found: list[Command]) -> Iterator[list[Command]]:
    """Split a script into statements, each of which runs whatever came of the one before."""
    statement = []
    depth = 0
    for command in found:
        statement.append(command)
        depth += {"(": 1, ")": -1}.get(command.end, 0)
        if (command.end in (";", "&") and depth <= 0) or command is found[-1]:
            if any(command.source for command in statement):
                yield statement
            statement = []


def _actions(name: str, words: list[str], command: Command) -> Iterator[Action]:
    for operator, path in command.outputs:
        content = command.heredoc if words == ["cat"] else None
        yield Action("write", path, content) if operator == ">" else Action("edit", path)
    arguments = words[name.count(" ") + 1 :]
    flags = [word for word in arguments if word.startswith("-")]
    paths = [word for word in arguments if word and not word.startswith("-")]
    if _IN_PLACE.match(" ".join(words[:4])):  # It succeeds whether or not it changes anything.
        for path in paths if not command.expands else ():
            if _FILE_NAME.fullmatch(path):
                yield Action("edit", path)
    elif name == "git commit":
        yield Action("commit")
    elif programs.tests(words):
        yield Action("test")
    elif name == "apply_patch":
        yield from patch_actions(command.heredoc or "".join(arguments))
    elif not all(map(_PLAIN_FLAGS.fullmatch, flags)):  # any other may make it a dry run
        return
    elif name in ("rm", "git rm"):
        yield from (Action("delete", path, forced=any("f" in flag for flag in flags)) for path in paths)
    elif name == "tee" and not flags:
        yield from (Action("write", path, command.heredoc) for path in paths)
    elif name in ("mv", "git mv", "cp") and len(paths) >= 2:
        *sources, target = paths
        for source in sources:
            into = len(sources) > 1 or target.endswith(("/", "."))
            new = posixpath.join(target, posixpath.basename(source.rstrip("/"))) if into else target
            yield Action("write", new) if name == "cp" else Action("rename", source, new)


def _within(folder: str, action: Action) -> Action:
    def place(path: str) -> str:
        return posixpath.normpath(joined(folder, path)) if path and "\\" not in path else path

    text = place(action.text) if action.verb == "rename" and action.text else action.text
    return replace(action, path=place(action.path), text=text)


def _reads(real: list[Command]) -> Iterator[Action]:
    """Yield a read for each pipeline that does nothing but print files, or a range of one."""
    folder = ""
    for pipeline in _pipelines(real):
        first = pipeline[0]
        if first.words[:1] == ["cd"] and len(first.words) == 2 and not first.expands:
            folder = joined(folder, first.words[1])
        elif first.words and first.words[0] in {"cd", *_KEYWORDS, *_DIVERTS}:
            return
        elif all(_only_prints(command) for command in pipeline):
            yield from (_within(folder, read) for read in _pipeline_reads(pipeline))
        if pipeline[-1].end in ("||", "&"):  # What follows may not have run.
            return


def _pipelines(real: list[Command]) -> Iterator[list[Command]]:
    pipeline = []
    for command in real:
        pipeline.append(command)
        if command.end != "|" or command is real[-1]:
            yield pipeline
            pipeline = []


def _only_prints(command: Command) -> bool:
    if command.expands or command.outputs or command.muted:  # If it is muted, its file may not exist.
        return False
    return bool(command.words) and command.words[0] in _VIEWERS and programs.looks(command.words)


def _pipeline_reads(pipeline: list[Command]) -> Iterator[Action]:
    filters = [command.words for command in pipeline if command.words[0] in ("sed", "head", "tail")]
    first_line: int | None = None
    last_line: int | None = None
    if not filters:
        first_line = 1
    elif len(filters) == 1 and (lines := _LINE_RANGE.fullmatch(" ".join(filters[0]))):
        first_line = int(lines["first"] or 1)
        last_line = int(lines["last"] or lines["count"] or 0) or None
    paths = [word for word in pipeline[0].words[1:] if not _NOT_A_PATH.match(word)]
    for path in paths:
        yield Action("read", path, line=first_line, last_line=last_line)


def _prints_one_file(real: list[Command]) -> bool:
    """Whether a script is a single pipeline, after at most a change of folder."""
    if real and real[0].words[:1] == ["cd"]:
        real = real[1:]
    return all(command.end == "|" for command in real[:-1])
