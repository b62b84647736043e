"""Matches calls against the patterns that users write in their settings.

A pattern is a glob of tool names, such as `jira_*`, and may be followed by a glob in parentheses, as in
`Bash(terraform *)`. For a shell tool that second glob is compared with each command of the script. For any
other tool it is compared with each text among the arguments.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from dost_plugin.core.conversation import Call, strings
from dost_plugin.reading.calls import command, named_files
from dost_plugin.reading.shell import program
from dost_plugin.reading.shell_syntax import commands

_ANY_SHELL_TOOL = ("bash", "shell")  # Hosts name this tool differently, and one pattern should serve in all.
_SHELLS = ("sh", "bash", "zsh")


def call_matches(call: Call, patterns: tuple[str, ...]) -> bool:
    """Whether any of the patterns names this call, in any letter case."""
    return any(_matches_pattern(call, pattern) for pattern in patterns)


def _matches_pattern(call: Call, pattern: str) -> bool:
    tool, has_argument, argument = pattern.strip().lower().partition("(")
    tool = tool.strip()
    is_named_tool = matches(call.tool, (tool,))
    if not has_argument:
        return is_named_tool

    glob = argument.removesuffix(")").strip()
    script = command(call)
    if script is None:
        if not is_named_tool:
            return False
        if any(matches(file, (glob,)) for file in named_files(call)):
            return True
        return any(fnmatchcase(text.lower(), glob) for text in strings(call.arguments))

    if not is_named_tool and tool not in _ANY_SHELL_TOOL:
        return False
    if glob.endswith(":*"):  # Claude Code's permission rules write a prefix this way.
        glob = glob.removesuffix(":*") + " *"
    # The added space lets `terraform *` match a bare `terraform`.
    texts = (text.lower() for text in _command_texts(script))
    return any(fnmatchcase(text, glob) or fnmatchcase(text + " ", glob) for text in texts)


def _command_texts(script: str) -> Iterator[str]:
    """Yield the script, and each of its commands with and without a prefix such as `sudo` or `TF_LOG=1`."""
    yield script.strip()
    for one in commands(script) or ():
        words = program(one)
        yield " ".join(one.words)
        yield " ".join(words)
        if len(words) == 3 and words[0] in _SHELLS and words[1].endswith("c"):
            yield from _command_texts(words[2])
        for inner in one.inner:
            yield from _command_texts(inner)


@lru_cache(maxsize=4096)
def matches(name: str, globs: tuple[str, ...]) -> bool:
    """Whether a tool's name or a path matches any of the globs, in any letter case and with either slash.

    A relative glob matches at any depth.
    """
    path = "/" + name.replace("\\", "/").lower().lstrip("/")
    for glob in globs:
        tail = glob.replace("\\", "/").lower().removeprefix("./").removeprefix("**/").lstrip("/")
        if any(fnmatchcase(path, f"*/{form}") for form in (tail, tail.replace("/**/", "/"))):
            return True
    return False
