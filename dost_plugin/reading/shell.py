"""What a shell script does to files, where that is plain, and what would show that it did."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from dost_plugin.reading import programs
from dost_plugin.reading.action import Action, Proof
from dost_plugin.reading.patches import patch_actions
from dost_plugin.reading.syntax import Command, commands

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
_COMPLAINERS = {"cd", "mv", "rm", "cp", "mkdir", "touch", "echo", "printf", "cat", "git mv", "git rm"}
_VIEWERS = {"cat", "nl", "head", "tail", "sed", "bat", "Get-Content"}
_LINE_RANGE = re.compile(
    r"(?:sed -n (?P<first>\d{1,9}),(?:(?P<last>\d{1,9})|\$)p|head -(?:n ?)?(?P<count>\d{1,9}))(?: .*)?"
)
_NOT_A_PATH = re.compile(r"-|\+?\d*$|[\d$]+(?:,|[pq]$|p;)|/.*/p$")  # An option, a count or a sed script.
_PLAIN_FLAGS = re.compile(r"-[rRfqvpa]+|--(?:recursive|force|quiet|verbose)?")


@dataclass(frozen=True)
class Script:
    actions: tuple[Action, ...] = ()
    doing: tuple[Command, ...] = ()
    """The commands that are not known only to look."""
    words: tuple[str, ...] = ()
    commands: tuple[Command, ...] = ()
    """All its commands, in order."""
    reads: tuple[Action, ...] = ()
    """Every file that it prints. `actions` has a read only where the whole output is that one file."""


def read_script(text: str, depth: int = 0) -> Script:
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
    words = command.words
    while words and words[0] in _KEYWORDS:
        words = words[1:]
    return programs.plain(words)


def _looks(command: Command, depth: int) -> bool:
    inner = (read_script(text, depth + 1).doing for text in command.inner)
    return not command.outputs and programs.looks(program(command)) and not any(inner)


def _changes(found: list[Command]) -> Iterator[Action]:
    folders, previous = [""], ""
    lost = any(command.end == "&" for command in found)
    strict = False  # `set -e` may end the script without a word
    statements = list(_statements(found))
    for statement in statements:
        tangled = any(command.end in ("||", ";") for command in statement[:-1])
        heard = not strict  # all that this command waits for would have complained, had it failed
        for before, command in pairwise([Command(), *statement]):
            words = program(command)
            name = " ".join(words[:2] if words[:1] == ["git"] else words[:1])
            lost |= name in _DIVERTS or bool(_KEYWORDS.intersection(command.words[:1]))
            lost |= command.end == "(" and bool(words)  # a function is defined
            strict |= name == "set"
            heard &= not command.muted
            holds = {"status": statement is statements[-1] and command.end != "|", "silence": heard}
            proofs: tuple[Proof, ...] = ("status", "silence")
            proofs = () if lost or tangled else tuple(proof for proof in proofs if holds[proof])
            if name == "cd":
                unsure = not proofs or command.expands or len(words) != 2 or "|" in (before.end, command.end)
                lost |= unsure or (words[1] == "-" and (len(folders) > 1 or folders[-1] == previous))
                target = previous if words[1:] == ["-"] else joined(folders[-1], "".join(words[1:2]))
                previous, folders[-1] = folders[-1] if len(folders) == 1 else previous, target
            elsewhere = command.expands or (name.startswith("git") and command.words[1:2] == ["-C"])
            for action in _actions(name, words, command):
                yield _within(folders[-1], replace(action, proofs=() if elsewhere else proofs))
            heard &= not words or name in _COMPLAINERS
            if command.end == "(":
                folders.append(folders[-1])
            elif command.end == ")" and len(folders) > 1:
                folders.pop()


def _statements(found: list[Command]) -> Iterator[list[Command]]:
    """Each runs whatever came of the one before."""
    statement, depth = [], 0
    for command in found:
        statement.append(command)
        depth += (command.end == "(") - (command.end == ")")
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
    if name == "git commit":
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
    is_viewer = bool(command.words) and command.words[0] in _VIEWERS
    return is_viewer and not command.expands and not command.outputs and programs.looks(command.words)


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
