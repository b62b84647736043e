"""Which files the calls of a conversation read and changed, under one name for each file."""

import posixpath
import re
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase

from dost_plugin.core.conversation import Call, Step
from dost_plugin.core.request import Request
from dost_plugin.reading import markup, programs
from dost_plugin.reading.calls import actions, folder_of, is_inert, only_looks, polls, script
from dost_plugin.reading.file_actions import Action, block_actions
from dost_plugin.reading.markup import Speaker
from dost_plugin.reading.results import confirmed_changes, confirmed_reads, refused
from dost_plugin.reading.shell import joined, program
from dost_plugin.reading.speakers import hosts_words, remarks

_HOME = re.compile(r"(?:[A-Za-z]:)?/(?:(?:home|[Uu]sers)/[^/]+|root)(?=/)")
_ROOTED = re.compile(r"/|~/|[A-Za-z]:/")
# The name of a tool or of an argument that suggests it runs code or handles files, unlike `post_message`.
_MAY_WRITE = re.compile(
    r"(?i)agent|task|exec|run|code|script|command|python|shell|pty|terminal|git|file|path|dir|edit|write"
    r"|replace|rename|refactor|format|apply|fix|symbol|generate|install|download"
)
_REMOVERS = {"rm", "mv", "unlink", "trash", "rmdir"}
_MOST_NAMESAKES = 50
_LONGEST_FOLDER = 400


def files_read(call: Call) -> list[str]:
    """Return the paths of the files whose text the call's result shows. A failed read shows none."""
    return [joined(folder_of(call), read.path) for read in confirmed_reads(call, None)]


def files_changed(call: Call) -> list[str]:
    """Return the paths that the call wrote, edited, moved or deleted, as far as its result confirms."""
    failed = (call.result is not None and call.result.is_error) or None
    return list(
        dict.fromkeys(joined(folder_of(call), change.path) for change in confirmed_changes(call, failed))
    )


class Paths:
    """Gives each file one key, whether a call writes its path absolute, relative or with `~`."""

    def __init__(self) -> None:
        self._keys: dict[str, str] = {}
        self._by_name: dict[str, list[str]] = {}
        self._folders: Counter[str] = Counter()
        self._rooted_paths = 0
        self._home = ""
        self._root = ""
        self._spellings: dict[str, str] = {}

    def key(self, path: str) -> str:
        """Return the key of the file at `path`."""
        if path not in self._keys:
            key = self._find(self._normalised(path))
            self._keys[path] = key
            self._spellings[key] = max(self._spellings.get(key, ""), path, key=len)
        return self._keys[path]

    def set_root(self, folder: str) -> None:
        """Note a folder in which a call runs. Relative paths are taken to start at the first one."""
        if not self._root and _ROOTED.match(folder):
            self._root = f"{self._normalised(folder)}/"

    def spelling(self, key: str) -> str:
        """Return the fullest path under which a call has named the file."""
        return self._spellings[key]

    def _normalised(self, path: str) -> str:
        path = posixpath.normpath(path.replace("\\", "/"))
        if path[1:3] == ":/":  # Windows ignores letter case.
            path = path.lower()
        # The first home folder that a call names is taken to be the one that `~` stands for.
        if home := _HOME.match(path):
            self._home = self._home or home[0]
            if home[0] == self._home:
                path = f"~{path[home.end() :]}"
        return path

    def _find(self, path: str) -> str:
        if _ROOTED.match(path):
            self._rooted_paths += 1
            slashes = (place for place, char in enumerate(path[:_LONGEST_FOLDER]) if char == "/")
            self._folders.update(path[: place + 1] for place in slashes)
        namesakes = self._by_name.setdefault(posixpath.basename(path), [])
        for other in namesakes[:_MOST_NAMESAKES]:
            if self._same(path, other):
                return other
        namesakes.append(path)
        return path

    def _same(self, one: str, other: str) -> bool:
        short, long = sorted((one, other), key=len)
        if short == long:
            return True
        if _ROOTED.match(short) or not long.endswith(f"/{short}"):
            return False
        # What is left over must look like the project's folder, or docs/README.md would be README.md.
        folder = long.removesuffix(short)
        if folder == self._root:
            return True
        is_distinctive = short.count("/") >= 2 and bool(_ROOTED.match(long))
        return is_distinctive or self._folders[folder] > self._rooted_paths / 2


@dataclass(frozen=True, slots=True)
class FileEvent:
    """One thing that happened to a file, or may have."""

    step: int
    """The index of the step."""
    key: str
    """The file, as `Paths.key` names it. It is empty for a call that may have changed any file."""
    action: Action
    """What was done, with the path as the call gave it."""
    certain: bool
    """Whether the call's result confirms it."""
    call: Call | None = None
    """None where the host reported the change by itself."""
    new_key: str = ""
    """For a rename, the file's key afterwards."""


class FileHistory:
    """An index of what happened to each file. Get it with `request.index(FileHistory)`."""

    def __init__(self) -> None:
        self.paths = Paths()
        self.events: list[FileEvent] = []
        """All reads and changes, in order."""
        self._changes: dict[str, list[FileEvent]] = {}
        self._by_name: dict[str, set[str]] = {}

    def changed_after(self, path: str, step: int) -> FileEvent | None:
        """Return the latest change to a file after the step with this index, or None if none was seen.

        A confirmed change comes first. Otherwise the event is not `certain`: it is a call that may have
        changed the file, such as a formatter or a script.
        """
        named = [event for event in self._changes.get(self.paths.key(path), ()) if event.step > step]
        unnamed = [event for event in self._changes.get("", ())[-1:] if event.step > step]
        return max([*named, *unnamed], key=lambda event: (event.certain, event.step), default=None)

    def last_change(self, last: int) -> int:
        """Return the index of the latest step, up to `last`, that surely changed any file, or else -1."""
        changes = (event for event in reversed(self.events) if event.certain and event.action.verb != "read")
        return next((event.step for event in changes if event.step <= last), -1)

    def add(self, step: Step, request: Request) -> None:
        """Take in the next step. `Request.index` calls this."""
        if "<<<<<<< SEARCH" in step.reply and markup.match("accepted_edits", hosts_words(step)):
            for action in block_actions(step.reply):
                self._record(FileEvent(step.index, self.paths.key(action.path), action, True))
        for call in step.calls:
            if not is_inert(call) and not refused(call):
                self._add_call(call, request.outcomes.get(call.id, request.failed(call) or None))
        for remark in remarks(step):
            if remark.speaker is Speaker.HOST_NOTICE and remark.subject:
                key = self.paths.key(remark.subject)
                self._record(FileEvent(step.index, key, Action("edit", remark.subject), False))

    def _add_call(self, call: Call, failed: bool | None) -> None:
        folder = folder_of(call)
        self.paths.set_root(folder)
        for read in confirmed_reads(call, failed):
            self._record(FileEvent(call.step, self.paths.key(joined(folder, read.path)), read, True, call))
        changes = [action for action in actions(call) if action.path and action.verb != "read"]
        is_shell = script(call) is not None
        # A file tool that fails leaves its file as it was, where a script or a patch may stop half way.
        if only_looks(call) or (failed and not is_shell and len(changes) == 1):
            return
        done = confirmed_changes(call, failed)
        self._doubt_removed(call)
        for change in changes:
            new_key = ""
            if change.verb == "rename" and change.text:
                new_key = self.paths.key(joined(folder, change.text))
                self._record(FileEvent(call.step, new_key, Action("write", change.text), False, call))
            key = self.paths.key(joined(folder, change.path))
            self._record(FileEvent(call.step, key, change, change in done, call, new_key))
        if _may_change_any_file(call):
            self._append(FileEvent(call.step, "", Action("edit"), False, call))

    def _doubt_removed(self, call: Call) -> None:
        """Note each known file that a command such as `rm -rf build/*` may have moved or removed."""
        read = script(call)
        for command in read.doing if read else ():
            words = program(command)
            if words[:1] == ["git"]:
                words = words[1:]
            if not words or words[0] not in _REMOVERS:
                continue
            operands = [posixpath.normpath(word).lstrip("~/") for word in words[1:] if word[:1] != "-"]
            patterns = operands[:-1] if words[0] == "mv" else operands
            for key in [key for keys in self._by_name.values() for key in keys]:
                path = f"/{self.paths.spelling(key)}/"
                if any(fnmatchcase(path, f"*/{pattern}/*") for pattern in patterns[:_MOST_NAMESAKES]):
                    self._append(FileEvent(call.step, key, Action("delete", key), False, call))

    def _record(self, event: FileEvent) -> None:
        key = event.key
        self._append(event)
        namesakes = self._by_name.setdefault(posixpath.basename(key), set())
        if event.action.verb != "read":
            # Where it is not known in which folder a call ran, two keys may still be one file.
            for other in namesakes:
                if other.endswith(f"/{key}") or key.endswith(f"/{other}"):
                    self._append(FileEvent(event.step, other, Action("edit", other), False, event.call))
        namesakes.add(key)

    def _append(self, event: FileEvent) -> None:
        self.events.append(event)
        if event.action.verb != "read":
            self._changes.setdefault(event.key, []).append(event)


def _may_change_any_file(call: Call) -> bool:
    read = script(call)
    if read is None:
        described = f"{call.tool} {' '.join(call.arguments)}"
        return (
            not actions(call) and not polls(call) and (call.free_form or bool(_MAY_WRITE.search(described)))
        )
    for command in read.doing:
        words = program(command)
        only_redirects = bool(words) and programs.looks(words) and not command.expands
        if not only_redirects and not programs.leaves_files_alone(words):
            return True
    return False
