"""Finds the task's source: the issue, review, spec or plan that a request rests on.

Nothing marks such a text, so this goes by what the call names, by what the user's request names, and by
whether the text is prose. A wrong guess costs tokens and states nothing false, so it errs towards keeping.

A request counts as open until the agent has changed code for it and answered, and the user has then
written more than a few words. Even so the user may only be following up, so a source of modest size stays
for one request more.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from dost_plugin.core.conversation import Call, Step, strings
from dost_plugin.core.request import Request
from dost_plugin.reading import (
    FileHistory,
    actions,
    checks,
    escape_markers,
    fenced,
    fetches,
    files_changed,
    files_read,
    is_inert,
    only_looks,
    polls,
    printed,
    printed_files,
    refused,
    returns_message,
    searches,
    shell_commands,
    shorten_prose,
    users_words,
)
from dost_plugin.strategies.rules.fold import budgets
from dost_plugin.strategies.rules.fold.budgets import Allowance, Entry, Worth
from dost_plugin.strategies.rules.fold.labels import label

_SOURCE_WORD = re.compile(
    r"(?i)(?<![a-z])(?:issue|ticket|review|spec|specification|plan|requirement|task|todo|checklist|brief|rfc"
    r"|prd|proposal|design|story|feedback|instruction|roadmap|backlog|handoff|handover)s?(?![a-z])"
)
_TRACKER_WORD = re.compile(
    r"(?i)(?<![\w.-])(?:issue|ticket|pr|mr|pull|merge.request|review|comment|discussion|jira|story|card"
    r"|work.?item|spec|requirement)s?(?![\w.-])"
)
# `gh pr diff` prints code, `gh issue list` prints titles, and `create_issue` only echoes its input.
_OTHER_TRACKER_VERB = re.compile(
    r"(?i)(?<![a-z])(?:diff|files|checks|checkout|create|add|post|edit|update|save|close|search"
    r"|list(?!.*(?:comment|review)))(?![a-z])"
)
_DOCUMENT = re.compile(r"(?i)(?:\.(?:mdx?|markdown|txt|rst|adoc|org|feature|pdf|docx?|eml)|(?:^|/)[^./]+)$")
_DATA_FILE = re.compile(r"(?i)\.(?:json|ya?ml|toml|csv|html?)$")
_ABOUT_THE_PROJECT = re.compile(r"(?i)(?:^|/)(?:readme|changelog|changes|license|makefile|requirements\.txt)")
_NAME = re.compile(r"[\w][\w./:-]*\w|\d")
_WORD_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|[_-]")
_RUN_OF_WORDS = re.compile(r"(?:\b[^\W\d_]{1,20}[,:]? ){3,}[^\W\d_]{1,20}|[\u0e00-\u0e7f\u3040-\u9fff]{4,}")
_LIST_ITEM = re.compile(r"(?m)^(?: *\d+[\t→:] ?)? {0,4}(?:[-*]|\d{1,3}[.)]) \S")
_HEADING = re.compile(r"(?m)^(?:\+| *\d+[\t→:] ?)?#{1,3} .{1,120}")
_MOST_HEADINGS = 60
_LOCAL_PROGRAMS = (
    "git",
    "ls",
    "find",
    "tree",
    "cd",
    "echo",
    "cat",
    "head",
    "tail",
    "sed",
    "wc",
    "grep",
    "rg",
)
_PROSE_SHARE = 0.35
_SHORTEST = 120  # characters; the call's own line has room for less
_SAMPLE = 6_000  # characters that are looked at
_SHORT_MESSAGE = 500  # characters
_FOLLOW_UP = 40  # characters, as in "go on" or "yes, do that"
_SHORT_NAME = 4  # words; a longer file name may have a word such as "task" by chance
_MOST_OF_FILE = 0.8
_EARLY_CALLS = 6
_MOST_OPEN_TURNS = 12


@dataclass
class _Source:
    place: tuple[int, int]
    call: Call
    text: str
    path: str
    """Empty unless it is one file."""
    request: int
    """The number of the request that last used it."""
    is_sure: bool
    """Otherwise it is only prose that the agent fetched early on."""


class TaskSources:
    """An index of the requests, and of the sources that were fetched for each."""

    def __init__(self) -> None:
        self._sources: list[_Source] = []
        self._request_starts = [0]
        self._turns = 0
        self._calls = 0
        """How many calls the agent has made since the user last wrote."""
        self._changed_code = False
        self._mentions_source = False
        self._names: set[str] = set()
        """The file names, ids and addresses in the open request and in its sources."""

    def add(self, step: Step, request: Request) -> None:
        for order, call in enumerate(step.calls, 1):
            if call.result and not request.failed(call) and not refused(call) and not is_inert(call):
                self._add_call(call, (step.index, order))
        if words := users_words(step):
            self._add_message(words, step)

    def open_from(self, last: int) -> int:
        """Return the index of the step that began the request which is open at step `last`."""
        return max(start for start in self._request_starts if start <= last)

    def entries(self, request: Request, hidden: set[int], last: int) -> Iterator[Entry]:
        """Yield the fullest form of the line of each hidden call that fetched a source."""
        current = self._request_starts.index(self.open_from(last))
        files = request.index(FileHistory)
        latest: dict[object, _Source] = {}
        for source in self._sources:
            if source.place[0] > last or source.request < current - 1:
                continue
            key: object = source.text
            if source.path:
                key = (
                    files.paths.key(source.path),
                    next((one.line for one in actions(source.call)), None) or 1,
                )
            # A later read takes the place of an earlier one, unless it is only a glance.
            if key not in latest or len(source.text) > _MOST_OF_FILE * len(latest[key].text):
                latest[key] = source

        for source in latest.values():
            change = files.changed_after(source.path, source.place[0]) if source.path else None
            is_worked_on = change and change.certain and not _is_plan(source.path, source.text)
            if source.place[0] not in hidden or is_worked_on:
                continue
            lead = label(source.call)
            if change:
                lead += f" (the file {'has' if change.certain else 'may have'} changed since)"
            lead += " → written as:" if files_changed(source.call) else " →"
            if change and change.certain:
                # An old version may order what has since been ruled out, and the file can be read again.
                lead = lead.replace("changed since)", "changed since, so read it again)")
                forms = [(_outline(source.text), Worth.MESSAGE + 1, Allowance.LIKELY_SOURCES)]
                forms.append((source.text, Worth.MESSAGE, Allowance.LIKELY_SOURCES))
            elif source.is_sure and source.request >= current:
                start = shorten_prose(
                    source.text, budgets.LONG_PROSE
                )  # In case there is no room for all of it.
                forms = [
                    (start, Worth.SOURCE + 1, Allowance.SOURCES),
                    (source.text, Worth.SOURCE, Allowance.SOURCES),
                ]
            else:
                forms = [(source.text, Worth.MESSAGE, Allowance.LIKELY_SOURCES)]
            for text, worth, allowance in forms:
                told = escape_markers(f"{lead}\n{fenced(text)}")
                yield Entry(source.place, told, worth, allowance, from_tool=True)

    def _add_message(self, words: str, step: Step) -> None:
        if step.reply and not step.calls:
            self._turns += 1
            if (self._changed_code and len(words) > _FOLLOW_UP) or self._turns > _MOST_OPEN_TURNS:
                self._request_starts.append(step.index)
                self._turns = 0
                self._changed_code = False
                self._mentions_source = False
                self._names.clear()
        self._calls = 0
        self._mentions_source |= bool(_SOURCE_WORD.search(words[:_SAMPLE]))
        # A name that stands alone on its line, in a long message, is most likely part of a pasted listing.
        lines = [
            line for line in words[:_SAMPLE].split("\n") if " " in line.strip() or len(words) < _SHORT_MESSAGE
        ]
        names = _names_in("\n".join(lines))
        self._names |= names
        self._renew(names)

    def _renew(self, names: set[str]) -> None:
        """A plan that the agent or the user comes back to is the source of the open request too."""
        for source in self._sources:
            if source.path and posixpath.basename(source.path).lower() in names:
                source.request = len(self._request_starts) - 1

    def _add_call(self, call: Call, place: tuple[int, int]) -> None:
        self._calls += 1
        number = len(self._request_starts) - 1
        changed = files_changed(call)
        self._renew({posixpath.basename(path).lower() for path in (*changed, *files_read(call))})
        if changed:
            self._changed_code |= not all(map(_DOCUMENT.search, changed))
            for action in actions(call):
                if action.verb == "write" and action.text and _is_plan(action.path, action.text):
                    self._sources.append(
                        _Source(place, call, _as_written(call, action.text), action.path, number, True)
                    )
            return
        if polls(call) or returns_message(call) or len(call.output) < _SHORTEST:
            return
        paths = files_read(call)
        text = printed(call)
        is_sure = any(map(self._is_source_file, paths)) if paths else self._fetches_source(call, text)
        if is_sure or self._may_be_source(call, paths, text):
            path = paths[0] if len(paths) == 1 else ""
            self._sources.append(_Source(place, call, text, path, number, is_sure))
        if is_sure:  # An issue may point to its spec.
            self._names |= {name for name in _names_in(text[:_SAMPLE]) if _is_plan(name)}

    def _is_source_file(self, path: str) -> bool:
        name = posixpath.basename(path)
        is_named = name.lower() in self._names
        if _DATA_FILE.search(path):
            return is_named and bool(_SOURCE_WORD.search(name))
        if is_named:
            return bool(_DOCUMENT.search(path)) and not _ABOUT_THE_PROJECT.search(path)
        return _is_plan(path) and (self._mentions_source or self._is_early())

    def _fetches_source(self, call: Call, text: str) -> bool:
        """Whether the call asks a tracker for one item, or fetches prose that is named as the task."""
        targets = _targets(call)
        if any(_TRACKER_WORD.search(target) and not _OTHER_TRACKER_VERB.search(target) for target in targets):
            return True
        is_asked_for = self._mentions_source and self._is_early() and self._is_named(call)
        return bool(targets) and is_asked_for and not printed_files(call) and _is_prose(text)

    def _may_be_source(self, call: Call, paths: list[str], text: str) -> bool:
        if not self._is_early() and (self._changed_code or not self._mentions_source):
            return False
        if any(_DATA_FILE.search(path) for path in paths):
            is_wanted = self._is_named(call)
        elif paths:
            is_general = any(map(_ABOUT_THE_PROJECT.search, paths))
            is_asked_for = self._is_named(call) or (self._mentions_source and not is_general)
            is_wanted = is_asked_for and all(map(_DOCUMENT.search, paths))
        else:
            is_asked_for = self._is_named(call) or self._mentions_source or self._calls == 1
            is_wanted = is_asked_for and bool(_targets(call)) and not printed_files(call)
        return is_wanted and _is_prose(text)

    def _is_named(self, call: Call) -> bool:
        return not self._names.isdisjoint(_names_in(" ".join(strings(call.arguments))[:_SAMPLE]))

    def _is_early(self) -> bool:
        """An agent fetches its task before it does much else."""
        return self._calls <= _EARLY_CALLS


def _outline(text: str) -> str:
    """Return a document's headings, with a mark for all that stands between them."""
    headings = _HEADING.findall(text)[:_MOST_HEADINGS]
    return "\n".join(["⋮", *(f"{heading} …" for heading in headings)])


def _as_written(call: Call, content: str) -> str:
    """Return a written file's content as the call holds it. In a patch, each line starts with a plus."""
    if any(content in text for text in strings(call.arguments)):
        return content
    return "\n".join(f"+{line}" for line in content.split("\n"))


def _is_plan(path: str, text: str = "") -> bool:
    """Whether a file's name, its folder or its title calls it a plan, a spec or the like."""
    if not _DOCUMENT.search(path) or _ABOUT_THE_PROJECT.search(path):
        return False
    names = [name for name in path.split("/")[-2:] if len(re.findall(r"[A-Za-z]+", name)) <= _SHORT_NAME]
    title = text[:200].lstrip().partition("\n")[0]
    return bool(_SOURCE_WORD.search(" ".join([*names, title])))


def _targets(call: Call) -> list[str]:
    """Return what a call asks of anything other than the project's own files: a tool's name, or commands."""
    if actions(call) or checks(call):
        return []
    if commands := [one.split()[:5] for one in shell_commands(call)]:
        return [" ".join(words) for words in commands if words and words[0] not in _LOCAL_PROGRAMS]
    if searches(call) or (only_looks(call) and not fetches(call)):
        return []
    name = _WORD_JOINT.sub(" ", call.tool)
    return [f"{name} {call.arguments.get('url') or ''}"]


def _names_in(text: str) -> set[str]:
    """Return the words that name one thing, such as `7`, `SHOP-12` and `export.md`, in lower case."""
    words = (word.rpartition("/")[2] for word in _NAME.findall(text.lower()))
    return {word for word in words if "." in word or any(map(str.isdigit, word))}


def _is_prose(text: str) -> bool:
    """Whether a text is mostly sentences, or is a list of items."""
    sample = text[:_SAMPLE]
    if len(_LIST_ITEM.findall(sample)) > max(sample.count("\n") // 2, 3):
        return True
    return sum(map(len, _RUN_OF_WORDS.findall(sample))) > _PROSE_SHARE * len(sample)
