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
from dost_plugin.core.tokens import estimate
from dost_plugin.reading import (
    FileHistory,
    abridged,
    actions,
    escape_markers,
    fenced,
    fetches,
    files_changed,
    files_read,
    is_inert,
    is_routine,
    only_looks,
    polls,
    printed,
    refused,
    returns_message,
    searches,
    shell_commands,
    users_words,
)
from dost_plugin.strategies.rules.fold import budgets
from dost_plugin.strategies.rules.fold.budgets import Allowance, Entry, Worth
from dost_plugin.strategies.rules.fold.call_lines import label

_SOURCE_WORD = re.compile(
    r"(?i)(?<![a-z])(?:issue|ticket|review|spec|specification|plan|requirement|task|todo|checklist|brief|rfc"
    r"|prd|proposal|design|story|feedback|instruction|roadmap|backlog|handoff|handover)s?(?![a-z])"
)
_TRACKER_WORD = re.compile(
    r"(?i)(?<![a-z])(?:issue|ticket|pr|mr|pull|merge.request|review|comment|discussion|jira|story|card"
    r"|work.?item|spec|requirement)s?(?![a-z])"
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
_CAMEL_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")
_RUN_OF_WORDS = re.compile(r"(?:\b[^\W\d_]{1,20}[,:]? ){3,}[^\W\d_]{1,20}|[\u0e00-\u0e7f\u3040-\u9fff]{4,}")
_LOCAL_PROGRAMS = ("git", "ls", "find", "tree")
_PROSE_SHARE = 0.35
_SHORTEST = 120  # characters; the call's own line has room for less
_SAMPLE = 6_000  # characters that are looked at
_FOLLOW_UP = 40  # characters, as in "go on" or "yes, do that"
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
            if source.place[0] <= last and source.request >= current - 1:
                first_line = next((action.line or 1 for action in actions(source.call)), 1)
                is_file = bool(source.path)
                latest[(files.paths.key(source.path), first_line) if is_file else source.text] = source

        for source in latest.values():
            size = estimate(source.text)
            is_open = source.request >= current
            if source.place[0] not in hidden or not (is_open or size <= budgets.LIKELY_SOURCE_TOKENS):
                continue
            note = ""
            change = files.changed_after(source.path, source.place[0]) if source.path else None
            if change and change.certain and not self._is_plan(source.path, source.text):
                continue  # It is a document that the agent was asked to work on.
            if change:
                note = f" (the file {'has' if change.certain else 'may have'} changed since)"
            is_written = bool(files_changed(source.call))
            lead = f"{label(source.call)}{note} →{' written as:' if is_written else ''}"
            worth = Worth.SOURCE if is_open else Worth.MESSAGE
            forms = [(source.text, worth)]
            if size > budgets.LIKELY_SOURCE_TOKENS:  # In case there is no room for all of it.
                forms.append((abridged(source.text, budgets.LONG_PROSE), worth + 1))
            for text, worth in forms:
                told = escape_markers(f"{lead}\n{fenced(text)}")
                yield Entry(source.place, told, worth, Allowance.SOURCES, from_tool=True)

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
        self._names |= _names_in(words[:_SAMPLE])
        self._renew(_names_in(words[:_SAMPLE]))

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
                if action.verb == "write" and action.text and self._is_plan(action.path, action.text):
                    self._sources.append(_Source(place, call, action.text, action.path, number))
            return
        if polls(call) or returns_message(call) or len(call.output) < _SHORTEST:
            return
        paths = files_read(call)
        text = printed(call)
        if self._reads_source(paths, text) if paths else self._fetches_source(call, text):
            path = paths[0] if len(paths) == 1 else ""
            self._sources.append(_Source(place, call, text, path, number))
            self._names |= {name for name in _names_in(text[:_SAMPLE]) if self._is_plan(name)}

    def _is_plan(self, path: str, text: str = "") -> bool:
        """Whether a file's name or its title calls it a plan, a spec or the like."""
        title = text[:200].lstrip().partition("\n")[0]
        is_document = bool(_DOCUMENT.search(path)) and not _ABOUT_THE_PROJECT.search(path)
        return is_document and bool(_SOURCE_WORD.search(" ".join([*path.split("/")[-2:], title])))

    def _reads_source(self, paths: list[str], text: str) -> bool:
        for path in paths:
            name = posixpath.basename(path)
            is_named = name.lower() in self._names
            if _DOCUMENT.search(path):
                if is_named or (self._is_plan(path) and (self._mentions_source or self._is_early())):
                    return True
                is_likely = self._mentions_source and self._is_early() and not _ABOUT_THE_PROJECT.search(path)
                if is_likely and _is_modest_prose(text):
                    return True
            elif _DATA_FILE.search(path) and _SOURCE_WORD.search(name) and (is_named or self._is_early()):
                return True
        return False

    def _fetches_source(self, call: Call, text: str) -> bool:
        if searches(call) or actions(call):
            return False
        if commands := shell_commands(call):
            if is_routine(call) and not only_looks(call):
                return False
            remote = [one.split()[:5] for one in commands if one.partition(" ")[0] not in _LOCAL_PROGRAMS]
            targets = [" ".join(words) for words in remote if words[:1] not in (["cd"], ["echo"])]
        elif only_looks(call) and not fetches(call):
            return False
        else:
            targets = [f"{_CAMEL_JOINT.sub(' ', call.tool)} {call.arguments.get('url') or ''}"]
        if any(_TRACKER_WORD.search(target) and not _OTHER_TRACKER_VERB.search(target) for target in targets):
            return True
        if not targets or not self._is_early():
            return False
        is_named = not self._names.isdisjoint(_names_in(" ".join(strings(call.arguments))[:_SAMPLE]))
        if is_named and self._mentions_source:
            return _is_prose(text)
        return (is_named or self._mentions_source or self._calls == 1) and _is_modest_prose(text)

    def _is_early(self) -> bool:
        """An agent fetches its task before it does much else."""
        return self._calls <= _EARLY_CALLS


def _names_in(text: str) -> set[str]:
    """Return the words that name one thing, such as `7`, `SHOP-12` and `export.md`, in lower case."""
    words = (word.rpartition("/")[2] for word in _NAME.findall(text.lower()))
    return {word for word in words if "." in word or any(map(str.isdigit, word))}


def _is_prose(text: str) -> bool:
    sample = text[:_SAMPLE]
    return sum(map(len, _RUN_OF_WORDS.findall(sample))) > _PROSE_SHARE * len(sample)


def _is_modest_prose(text: str) -> bool:
    return estimate(text) <= budgets.LIKELY_SOURCE_TOKENS and _is_prose(text)
