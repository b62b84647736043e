"""Classifies one shell command by its words. A program that is not known may do anything."""

import posixpath
import re

_PREFIXES = {"sudo", "time", "env", "command", "npx", "bunx", "uvx", "nohup"}
_LOOK = re.compile(
    r"(?:cat|nl|head|tail|bat|type|Get-Content|ls|tree|stat|file|du|df|wc|[ef]?grep|rg|ag|jq|diff|cmp|cut|tr"
    r"|which|whoami|pwd|date|ps|lsof|uname|printenv|basename|dirname|realpath|readlink|column|od|strings"
    r"|echo|printf|cd|true|false|:|sleep|test|\[\[?|for|done|fi|\}|set|export"
    r"|find(?!.* -(?:delete|exec|ok|fprint|fls))|sort(?!.* (?:-\w*o|--output))|uniq(?: -\w+)*$"
    r"|sed(?: -[nEr]+)*(?: (?:[\d,$;]+[pq];?)+| /[^/]*/(?:,/[^/]*/)?p)(?!.* -)"
    r"|awk(?!.*(?:print[^;}]*[>|]|getline|system|inplace| -f))"
    r"|git (?:status|diff|log|show|grep|blame|rev-parse|rev-list|ls-files|ls-tree|ls-remote|cat-file|describe"
    r"|merge-base|shortlog|stash (?:list|show)|worktree list|config --get"
    r"|(?:branch|tag|remote)(?: -(?:[arv]+|-show-current|-list))*$)(?!.* --output)"
    r"|gh \w+ (?:view|list|diff|checks|status)|go (?:doc|list|version)|(?:pip|npm) (?:list|ls|show|view)"
    r"|(?:docker|kubectl) (?:ps|logs|inspect|images|get|describe))(?= |$)"
)
_RUNNER = r"(?:(?:uv|poetry|pdm|bundle) (?:run|exec) )?(?:python[\d.]* (?:-m )?)?"
_TASKS = r"(?:go|cargo|npm|pnpm|yarn|bun|deno|make|mvn|gradlew?|dotnet|mix|swift|just|mise|moon|node)"
_TEST = re.compile(
    rf"(?:{_RUNNER}(?:pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|gotestsum"
    r"|\S*\btest_\w+\.py|\S*runtests\.py)"
    rf"|{_TASKS} (?:(?!install|add )\S+ ){{0,3}}?(?:--)?(?:next)?test)(?![\w./-])"
)
_CHECK = re.compile(
    rf"(?:{_TASKS} (?:run )?(?:build|check|lint|vet|clippy|fmt|format|typecheck)"
    rf"|{_RUNNER}(?:tsc|mypy|pyright|ruff|eslint|golangci-lint|gofmt|goimports|black|prettier)"
    r"|git add|make(?: all)?$)(?= |$)"
)
_PRINTERS = re.compile(r"cat|[zb]cat|bat|batcat|tac|nl|less|more|head|tail|sed|g?awk|type|Get-Content|gc")
_DIFFS = re.compile(
    r"(?:^| )(?:\w*diff|diff-\w+|difft|format-patch|cat-file)(?: |$)"
    r"|\b(?:git|jj|hg|svn|sl)\b.* (?:show|blame|annotate|export|-p|--patch)(?: |$)"
)
_OPTION_OR_RANGE = re.compile(r"-.*|\+?[\d,$]+p?|/.*/p")
_HARMLESS = re.compile(
    r"(?:git (?:commit|push|fetch|tag|branch|(?:checkout -b|switch -c) \S+$)"
    r"|gh (?!pr checkout)\w+|mkdir|kill|chmod|gofmt(?!.* -w))(?= |$)"
)
_TIDIES = re.compile(r"^git add|\b(?:(?:go)?fmt|format|black|prettier|goimports)\b")
_REWRITES = re.compile(r"fmt|format|black|prettier|goimports|fix|--write|update|snapshot| -u\b")


def plain(words: list[str]) -> list[str]:
    """Return the words from the program's own name on, and without git's options."""
    while words and (words[0] in _PREFIXES or re.match(r"\w+=", words[0]) or words[0] == "timeout"):
        words = words[2 if words[0] == "timeout" else 1 :]
    if words[:1] == ["git"]:
        while len(words) > 1 and words[1].startswith("-"):
            words = ["git", *words[3 if words[1] in ("-C", "-c") else 2 :]]
    return [posixpath.basename(words[0]), *words[1:]] if words else []


def looks(words: list[str]) -> bool:
    """Whether a command is known only to read, list or search."""
    if words[:1] == ["xargs"]:
        return looks([word for word in words[1:] if not word.startswith("-")])
    return not words or bool(_LOOK.match(" ".join(words).replace("\n", " ")[:2_000]))


def tests(words: list[str]) -> bool:
    """Whether a command runs tests."""
    return bool(_TEST.match(" ".join(words)[:300]))


def leaves_files_alone(words: list[str]) -> bool:
    """Whether a command is known to edit none of the project's files, though it may do other things."""
    text = " ".join(words)[:2_000]
    is_plain_check = (tests(words) or _CHECK.match(text)) and not _REWRITES.search(text)
    return bool(is_plain_check or _HARMLESS.match(text))


def only_tidies(words: list[str]) -> bool:
    """Whether a routine command formats or stages files, and so reports no outcome."""
    return bool(_TIDIES.search(" ".join(words[:4]))) and not any(w in ("--check", "-l") for w in words)


def is_routine(words: list[str]) -> bool:
    """Whether a command tests, builds, lints, formats or stages, so that only its latest run matters."""
    return tests(words) or bool(_CHECK.match(" ".join(words)[:300]))


def printed_files(words: list[str], *, is_piped_into: bool) -> list[str]:
    """The files that a command prints, wherever the printing program stands in it, as behind `ssh`.

    An empty name stands for a diff, or for files that the command does not name.
    """
    if _DIFFS.search(" ".join(words)[:2_000]):
        return [""]
    for index, word in enumerate(words):
        if _PRINTERS.fullmatch(posixpath.basename(word)):
            if "xargs" in words[:index] or (index == 0 and not is_piped_into and len(words) == 1):
                return [""]
            if is_piped_into:  # It only filters what the command before it printed.
                return []
            return [operand for operand in words[index + 1 :] if not _OPTION_OR_RANGE.fullmatch(operand)]
    return []
