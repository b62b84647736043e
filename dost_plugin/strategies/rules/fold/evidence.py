"""All the text that the agent has seen or written, with when it last saw and used each piece."""

import posixpath
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

from dost_plugin.core.conversation import Call, Step, strings
from dost_plugin.core.request import Request
from dost_plugin.reading.action import Action
from dost_plugin.reading.calls import (
    actions,
    command,
    folder_of,
    is_inert,
    is_routine,
    only_looks,
    script,
    searched_file,
)
from dost_plugin.reading.forms import Voice
from dost_plugin.reading.outcomes import complains, confirmed, job_started, refused
from dost_plugin.reading.output import printed, says_unchanged
from dost_plugin.reading.verdicts import verdict
from dost_plugin.reading.voices import remarks
from dost_plugin.strategies.rules.fold.deeds import label
from dost_plugin.strategies.rules.fold.ledger import has_failed
from dost_plugin.strategies.rules.fold.lines import (
    bounded,
    names_in,
    numbered,
    search_hits,
    telling,
    without_gutter,
    wrapped,
)
from dost_plugin.strategies.rules.fold.paths import Paths
from dost_plugin.strategies.rules.fold.sources import Kind, Source

_LATELY = 8  # steps
_FOCUSED = 60  # a result with more names than this points at none in particular
_CATCH_UP = 150_000
"""After a restart only so many of the latest tokens are read again, or that request would take seconds."""


@dataclass(slots=True)
class Name:
    seen: int
    """The latest step that held it."""
    sightings: int = 0
    uses: int = 0
    """How many calls have had it in their arguments."""


@dataclass
class Trace:
    """What one step holds."""

    lines: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    said: set[str] = field(default_factory=set)
    """The names in the reply, the calls and the user's words."""
    files: set[Source] = field(default_factory=set)
    reached_back: bool = False
    """It quoted a line that it had not seen lately."""


class Evidence:
    def __init__(self) -> None:
        self.paths = Paths()
        self.files: dict[str, Source] = {}
        self.others: dict[str, Source] = {}
        """Outputs, commands and long texts. A repeated call has only its latest output here."""
        self.names: dict[str, Name] = {}
        self.traces: list[Trace] = []
        self.seen: dict[str, int] = {}
        """By line: the latest step that held it, and that took it out of a file."""
        self.removed: dict[str, int] = {}
        self.quotes: Counter[str] = Counter()
        """How often the agent has written or quoted each line."""
        self.unsettled = -1
        """The latest step that may have changed any file."""
        self._first = 0

    def sources(self) -> list[Source]:
        return [*self.files.values(), *self.others.values()]

    def add(self, step: Step, request: Request) -> None:
        index, trace = step.index, Trace()
        self.traces.append(trace)
        if index == 0:
            sizes = accumulate(earlier.tokens for earlier in reversed(request.history))
            self._first = sum(size > _CATCH_UP for size in sizes)
        if index < min(self._first, len(request.history) - _LATELY):
            return
        for text, speaker in ((step.reply, "your reply"), (step.words, "a message")):
            if text := bounded(text):
                trace.said |= self._note(text, text.splitlines())
                self._keep(f"{speaker} {index}", "text", speaker, text)
        for call in step.calls:
            self._call(call, request)
        for remark in remarks(step):
            if remark.voice is Voice.NOTICE and (
                file := self.files.get(self.paths.known(remark.subject) or "")
            ):
                file.doubted = index
        named = trace.names if len(trace.names) < _FOCUSED else trace.said
        mentioned = (self.paths.known(name) for name in named if "." in name)
        trace.files.update(self.files[key] for key in mentioned if key in self.files)

    def _call(self, call: Call, request: Request) -> None:
        index, trace = call.step, self.traces[-1]
        written = bounded("\n".join(strings(call.arguments)))
        output = "" if says_unchanged(call) else bounded(printed(call))
        keys = telling(written.splitlines())
        trace.reached_back |= any(index - self.seen.get(key, index) > _LATELY for key in keys)
        self.quotes.update(keys)

        touched = self._files(call, output, has_failed(call, request))
        trace.files.update(touched)
        text, inert = command(call), is_inert(call)
        if text and not any(action.text for action in actions(call) if touched):
            self._keep(text, "command", "commands", bounded(text))
        elif not (inert or any(action.path for action in actions(call))):
            self._keep(f"input {call.signature}", "text", f"your input to {call.tool[:100]}", written)
        is_file = any(action.verb == "read" for action in actions(call)) or (text is None and actions(call))
        passed = any(action.verb == "test" for action in actions(call)) and verdict(output).passed
        for source in self.others.values() if passed and not request.failed(call) else ():
            source.failed = False
        if not (inert or passed or (touched and is_file) or self._file_hits(call, output)):
            answer = self._keep(call.signature, "output", f"output of {label(call)}", output)
            answer.failed = request.failed(call) or (is_routine(call) and not only_looks(call))

        used = self._note(written, written.splitlines())
        for name in map(self.names.__getitem__, used):
            name.uses += 1
        trace.said |= used
        self._note(output, list(map(without_gutter, output.splitlines())))

    def _note(self, text: str, lines: list[str]) -> frozenset[str]:
        """Notes that the latest step holds this text, and returns its names."""
        index, names, keys = len(self.traces) - 1, names_in(text), telling(lines)
        self.traces[-1].lines |= keys
        self.traces[-1].names |= names
        self.seen.update(dict.fromkeys(keys, index))
        for spelling in names:
            name = self.names.get(spelling) or self.names.setdefault(spelling, Name(-1))
            name.sightings += name.seen != index
            name.seen = index
        return names

    def _files(self, call: Call, output: str, failed: bool | None) -> list[Source]:
        """Brings the files up to date, and returns those that the call surely read or changed."""
        index, folder, read = call.step, folder_of(call), script(call)
        if refused(call) or is_inert(call):
            return []
        if only_looks(call):
            reads = () if failed or call.result is None or complains(call) else actions(call)
            return [self._read(self._file(action.path, folder), action, output) for action in reads]
        done = confirmed(call, failed)
        changes = [action for action in actions(call) if action.path]
        if read or not changes:
            self.unsettled = max(self.unsettled, 10**9 if job_started(call) and read else index)
        # A single edit that fails leaves its file as it was.
        if not (failed and not read and len(changes) == 1):
            words = [word for c in read.doing for word in c.words[1:]] if read else []
            named = [*words, *(action.path for action in changes if read or not done)]
            suspects = set(map(posixpath.basename, set(named) - {action.path for action in done}))
            for key, file in self.files.items():
                if posixpath.basename(key) in suspects:
                    file.doubted = index
            for action in changes:  # text of a file that was meant to go is worth no excerpt
                if action.verb == "delete" and (gone := self.files.get(self.paths.key(action.path, folder))):
                    gone.clear()
        return [self._change(self._file(action.path, folder), action, folder) for action in done]

    def _read(self, file: Source, action: Action, output: str) -> Source:
        lines = output.splitlines()
        file.touched, file.uses = len(self.traces) - 1, file.uses + 1
        if found := numbered(lines) or (action.line and dict(enumerate(lines, action.line))):
            file.see(found, file.touched)
        else:
            file.see_somewhere(lines, file.touched)
        return file

    def _change(self, file: Source, action: Action, folder: str) -> Source:
        index, key = len(self.traces) - 1, self.paths.key(action.path, folder)
        file.touched, file.uses = index, file.uses + 1
        if action.verb in ("rename", "delete"):
            for other in [other for other in self.files if other == key or other.startswith(f"{key}/")]:
                moved = self.files.pop(other)
                if action.text:
                    moved.label = action.text + other.removeprefix(key)
                    self.files[self.paths.key(moved.label, folder)] = moved
            return file
        file.edited = True
        if action.verb == "write":
            file.clear()
            file.see(dict(enumerate(bounded(action.text or "").splitlines(), 1)), index)
        elif not action.hunks:
            file.doubted = index
        elif action.everywhere:
            file.replace_all(*action.hunks[0], index)
        else:
            file.edit(action.hunks, index)
        for old, new in action.hunks:
            self.removed.update(dict.fromkeys(telling(old.split("\n")) - telling(new.split("\n")), index))
        return file

    def _file(self, path: str, folder: str) -> Source:
        key = self.paths.key(path, folder)
        file = self.files.get(key) or self.files.setdefault(
            key, Source("file", path, len(self.traces) - 1, 0)
        )
        file.label = self.paths.fullest[key]
        return file

    def _file_hits(self, call: Call, output: str) -> bool:
        """Search hits are lines of files, and belong with the rest of them."""
        only = searched_file(call) if only_looks(call) else None
        if only is None:
            return False
        lines = output.splitlines()
        found: dict[str, dict[int, str]] = {}
        for path, number, text in search_hits(lines):
            if path or only:
                found.setdefault(path or only, {})[number] = text
        if not found or sum(map(len, found.values())) < 0.6 * len(lines):
            return False
        for path, hits in found.items():
            self._file(path, folder_of(call)).see(hits, call.step)
        return True

    def _keep(self, key: str, kind: Kind, title: str, text: str) -> Source:
        before, index = self.others.pop(key, None), len(self.traces) - 1
        source = self.others[key] = Source(kind, title, index, uses=before.uses + 1 if before else 1)
        source.see(dict(enumerate(text.splitlines() if kind == "command" else wrapped(text))), index)
        return source
