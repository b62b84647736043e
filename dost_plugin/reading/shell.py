"""What a shell command does to files. It is read, never run, so only plain cases are recognised."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from dost_plugin.reading.actions import Action
from dost_plugin.reading.patches import patch_actions

_LONGEST = 8_000
_HEREDOC = re.compile(r"(?<!<)<<-?\s{0,3}(['\"]?)([A-Za-z_]\w{0,40})\1")
_WINDOWS_PATH = re.compile(
    r"(?<![\w\\.-])(?:(?:[A-Za-z]:|\.\.?)(?:\\[\w.-]++)+|[\w.-]++(?:\\[\w-]++)+\.\w{1,5}\b)"
)
_WRAPPERS = {"sudo", "time", "env", "command", "exec", "npx", "bunx", "uvx", "nohup"}
_KEYWORDS = {"if", "then", "do", "else", "{", "}", "fi", "done"}
_TESTS = re.compile(
    r"(?:\S*/)?(?:(?:(?:uv|poetry|pdm|bundle) (?:run|exec) )?(?:python[\d.]* (?:-m )?)?"
    r"(?:pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|gotestsum"
    r"|\S*\btest_\w+\.py|\S*runtests\.py)"
    r"|(?:go|cargo|npm|pnpm|yarn|bun|deno|make|mvn|gradlew?|dotnet|mix|swift|just|mise|moon|node)"
    r" (?:(?!install|add )\S+ ){0,3}?(?:--)?(?:next)?test"
    r")(?![\w./-])"
)
_VIEWERS = {"cat", "nl", "head", "tail", "sed", "bat", "type", "Get-Content"}
_LOOKUPS = _VIEWERS | {
    "ls",
    "find",
    "grep",
    "rg",
    "wc",
    "which",
    "pwd",
    "echo",
    "cd",
    "sort",
    "true",
    "sleep",
}
_GIT_LOOKUPS = {"git status", "git diff", "git log", "git show", "git grep", "git rev-parse", "git rev-list"}
_SED_SCRIPT = re.compile(r"s/.*/.*/\w*")
_FORMATTERS = {"gofmt", "goimports", "black", "isort", "prettier", "rustfmt", "clang-format"}


@dataclass
class _Command:
    words: list[str] = field(default_factory=list)
    outputs: list[tuple[str, str]] = field(default_factory=list)
    heredoc: str | None = None
    piped: bool = False
    """Its input is the output of the command before."""


def shell_actions(script: str) -> Iterator[Action]:
    if "*** Begin Patch" in script:
        yield from patch_actions(script)
        return
    commands, folder = _commands(script), ""
    printing = [c for c in commands if c.words and c.words[0] != "cd"]
    for command in commands:
        if command.words[:1] == ["cd"]:
            folder = posixpath.join(folder, *command.words[1:2])
        for action in _actions(command):
            yield _within(folder, action)
    if read := _read(printing):
        yield _within(folder, read)


def shell_words(script: str) -> list[str]:
    return [word for command in _commands(script) for word in command.words[1:]]


def programs(script: str) -> list[str]:
    """What a script runs, such as `npm run build`, apart from commands that only look at things."""
    found = []
    for name, *rest in (command.words for command in _commands(script) if command.words):
        plain = [word for word in rest if re.fullmatch(r"[\w.][\w./:-]{0,100}", word)]
        program = " ".join([name, *plain[: 2 if plain[:1] == ["run"] else 1]])
        if name not in _LOOKUPS and program not in _GIT_LOOKUPS:
            found.append(program)
    return found


def _within(folder: str, action: Action) -> Action:
    def place(path: str) -> str:
        return posixpath.normpath(posixpath.join(folder, path)) if path and "\\" not in path else path

    text = place(action.text) if action.verb == "rename" and action.text else action.text
    return Action(action.verb, place(action.path), text, action.hunks, action.line)


def _commands(script: str) -> list[_Command]:
    script, heredocs = _lift_heredocs(script)
    script = _WINDOWS_PATH.sub(lambda path: path[0].replace("\\", "/"), script[:_LONGEST])
    lexer = shlex.shlex(script.replace("\\\n", " "), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands = [_Command()]
    try:
        for token in lexer:
            current = commands[-1]
            if token.strip("();<>|&\n") or not token:
                if current.words or not (token in _WRAPPERS | _KEYWORDS or re.match(r"\w+=", token)):
                    current.words.append(token)
            elif token[-1] in "<>" or token == ">&":
                if current.words and current.words[-1] in ("1", "2"):
                    current.words.pop()
                target = next(lexer, "")
                if token == "<<" and heredocs:
                    current.heredoc = heredocs.pop(0)
                elif token in (">", ">>") and not target.startswith("/dev/"):
                    current.outputs.append((token, target))
            else:
                commands.append(_Command(piped=token == "|"))
    except ValueError:  # an open quote: what came before it still counts
        commands.pop()
    return commands


def _lift_heredocs(script: str) -> tuple[str, list[str]]:
    kept, bodies, lines = [], [], iter(script.split("\n"))
    for line in lines:
        if line.lstrip().startswith("# "):  # an apostrophe in a comment would open a quote
            continue
        kept.append(line)
        if "<<" in line and (match := _HEREDOC.search(line)):
            body = []
            for inner in lines:
                if inner.strip() == match[2]:
                    break
                body.append(inner)
            bodies.append("\n".join(body))
            if "$(cat" in line:  # the usual way to quote a commit message
                kept[-1] = line.partition("$(cat")[0] + re.sub(r'["\\]', "", bodies.pop().partition("\n")[0])
    return "\n".join(kept), bodies


def _actions(command: _Command) -> Iterator[Action]:
    words = command.words
    if words[:1] == ["git"]:
        words = words[1:]
        while words and words[0].startswith("-"):
            words = words[2 if words[0] in ("-C", "-c") else 1 :]
        yield from _git(words, command)
    name = posixpath.basename(words[0]) if words else ""
    paths = [word for word in words[1:] if word and not word.startswith("-") and "$" not in word]
    if name in ("bash", "sh", "zsh") and len(words) == 3 and words[1].endswith("c"):
        yield from shell_actions(words[2])
    elif name in ("mv", "cp") and len(paths) >= 2:
        *sources, target = paths
        for source in sources:
            into = len(sources) > 1 or target.endswith("/") or target == "."
            new = posixpath.join(target, posixpath.basename(source)) if into else target
            yield Action("rename", source, new) if name == "mv" else Action("write", new)
    elif name in ("rm", "unlink", "rmdir") and "--cached" not in words:
        yield from (Action("delete", path) for path in paths)
    elif name in ("touch", "tee"):
        yield from (
            Action("edit", p) if "-a" in words else Action("write", p, command.heredoc) for p in paths
        )
    elif name in ("sed", "perl") and any(re.match(r"-\w{0,3}i|--in-place", word) for word in words):
        files = (path for path in paths[1:] if re.fullmatch(r"[\w./*@~-]*\w", path))
        yield from (Action("edit", path) for path in files if not _SED_SCRIPT.fullmatch(path))
    elif name in _FORMATTERS and not {"--check", "-l", "-d"} & set(words):
        yield from (Action("edit", path) for path in paths if posixpath.splitext(path)[1])
    elif name in ("patch", "apply") and command.heredoc:
        yield from patch_actions(command.heredoc)
    elif _TESTS.match(" ".join(words[2:] if name == "timeout" else words)[:300]):
        yield Action("test", text=shlex.join(words))
    for operator, path in command.outputs:
        if "$" not in path:
            content = command.heredoc if name == "cat" else None
            yield Action("write", path, content) if operator == ">" else Action("edit", path)


def _git(words: list[str], command: _Command) -> Iterator[Action]:
    if words[:1] == ["commit"]:
        flags = (n for n, word in enumerate(words[:-1]) if re.fullmatch(r"-\w{0,3}m|--message", word))
        message = next((words[n + 1] for n in flags), command.heredoc or "")
        yield Action("commit", text=message.strip().partition("\n")[0])
    elif words[:1] in (["restore"], ["checkout"]) and ("--" in words or words[0] == "restore"):
        paths = words[words.index("--") :] if "--" in words else words[1:]
        yield from (
            Action("edit", path) for path in paths if not path.startswith("-") and "--staged" not in words
        )
    elif _moves_the_tree(words):
        yield Action("checkout")


def _moves_the_tree(words: list[str]) -> bool:
    moves = {"checkout", "switch", "pull", "merge", "rebase", "stash"} & set(words[:1]) or "--hard" in words
    return bool(moves) and not {"-b", "-c", "list", "show"} & set(words)


def _read(commands: list[_Command]) -> Action | None:
    """A script that prints one file, or a range of it, and nothing else."""
    if not commands or any(c.words[0] not in _VIEWERS or c.outputs for c in commands):
        return None
    first = commands[0].words
    ranges = [m for c in commands for word in c.words if (m := re.fullmatch(r"(\d+),[\d$]+p", word))]
    paths = [word for word in first[1:] if not re.match(r"-|\+?\d+(?:,|p?$)", word)]
    if len(paths) != 1 or "*" in paths[0] or not all(c.piped for c in commands[1:]):
        return None
    if any(c.words[0] == "sed" for c in commands) and not ranges:
        return None
    from_end = any(c.words[0] == "tail" for c in commands)
    return Action("read", paths[0], line=None if from_end else int(ranges[0][1]) if ranges else 1)
