"""What `tidy` and `repeats` both need to know about a new result: its parts, and whether it may be shrunk."""

import json
import re
from dataclasses import dataclass

from dost_plugin.core.conversation import At, Call, Step
from dost_plugin.core.request import Request
from dost_plugin.reading import (
    actions,
    call_matches,
    command,
    is_inert,
    only_looks,
    polls,
    printed_files,
    returns_message,
    searches,
)

CLIPPED = "a long result"
"""The reason of an edit that leaves out lines which stand nowhere else in the view."""

SECOND_TRY_STEPS = 2
"""A call that is repeated within this many steps, with nothing changed in between, is a second try."""

_STEPS_AFTER_FAILED_EDIT = 6
_REMINDER_START = "<system-reminder>"
_REMINDER_END = "</system-reminder>"
_QUOTES_THE_USER = re.compile(r"\W*(?:The user (?:doesn't want|rejected)|User has (?:answered|approved))")
_REFUSED_EDIT = re.compile(r"(?i)not found|not find|multiple|did not|failed|no replacement|no match")
_INCIDENTAL = re.compile(r"description|justification|timeout.*|yield_time_ms|max_output_tokens")
_HEADER = re.compile(
    r"(?:Command: (?:.*\n){1,60}?)?"
    r"(?:(?:Chunk ID:|Exit code:|Wall time|Script|Process|Original token count:|Total output).*\n){1,6}"
    r"Output:\n"
)


@dataclass(frozen=True)
class Sections:
    """A result, split into what the tool printed and what the host put around it."""

    opening: str
    """The host's reminders before the output."""
    header: str
    """The lines in which Codex gives a command's status and timing."""
    output: str
    closing: str
    """The host's reminders after the output. They can hold a message from the user."""

    @classmethod
    def of(cls, text: str) -> "Sections":
        start = 0
        while text[start : start + 40].lstrip("\n").startswith(_REMINDER_START):
            closed = text.find(_REMINDER_END, start)
            if closed < 0:
                break
            start = closed + len(_REMINDER_END)

        stop = len(text)
        if text[-200:].rstrip().endswith(_REMINDER_END):
            # A reminder may quote these tags, so everything from the first one on belongs to the host.
            openings = (text.find(tag, start) for tag in ("\n" + _REMINDER_START, _REMINDER_START))
            stop = next((index for index in openings if index >= 0), stop)

        header = _HEADER.match(text, start, stop)
        output_start = header.end() if header else start
        return cls(text[:start], text[start:output_start], text[output_start:stop], text[stop:])

    def join(self) -> str:
        return self.opening + self.header + self.output + self.closing


def call_key(call: Call) -> str:
    """Equal for calls that ask for the same thing. A command's description or timeout makes no difference."""
    if command(call) is None:
        return call.signature
    arguments = {key: value for key, value in call.arguments.items() if not _INCIDENTAL.fullmatch(key)}
    return json.dumps([call.tool, arguments], sort_keys=True)


def may_shrink(request: Request, call: Call) -> bool:
    """Whether this call's result may reach the model in any other form than the one it came in."""
    assert call.result
    if call.result.scripted or returns_message(call) or _QUOTES_THE_USER.match(call.output):
        return False
    if request.protected(call) or call_matches(call, request.config.protect.from_shrinking):
        return False
    return not wants_whole(request, call)


def wants_whole(request: Request, call: Call) -> bool:
    """Whether the model shows that it needs the exact text: it asks again, or its edit has just failed."""
    assert call.result
    retries = request.index(Retries)
    if call.result.at in retries.after_failed_edit:
        return True
    earlier = retries.repeated.get(call.result.at)
    while earlier is not None:
        if request.view.replacement(earlier):
            return True
        earlier = retries.repeated.get(earlier)
    return False


class Retries:
    """An index of the results that the model asked for because something did not serve it."""

    def __init__(self) -> None:
        self.repeated: dict[At, At] = {}
        """For each call that repeats another at once, the result of that other call."""
        self.after_failed_edit: set[At] = set()
        """The results that show a file whose edit has just failed."""
        self._unchanged_since: dict[str, At] = {}  # The latest result of each call, until something changes.
        self._failed_edits: dict[str, int] = {}  # By file name, the step in which its edit failed.

    def add(self, step: Step, request: Request) -> None:
        for call in step.calls:
            if call.result:
                self._note_repeat(call, call.result.at)
                self._note_failed_edit(call, call.result.at, request)
        if step.words:  # The user may have changed anything, or asked for a rerun.
            self._unchanged_since.clear()

    def _note_repeat(self, call: Call, at: At) -> None:
        key = call_key(call)
        earlier = self._unchanged_since.get(key)
        # A poll returns the next piece of output, so repeating it cannot bring back the last one.
        if earlier and 0 < call.step - earlier[0] <= SECOND_TRY_STEPS and not polls(call):
            self.repeated[at] = earlier
        if not (only_looks(call) or is_inert(call)):
            self._unchanged_since.clear()
        self._unchanged_since[key] = at

    def _note_failed_edit(self, call: Call, at: At, request: Request) -> None:
        edited = {_file_name(action.path) for action in actions(call) if action.verb in ("edit", "write")}
        if edited:
            # Hosts often refuse an edit in words alone. A wrong guess here only costs a few tokens.
            has_failed = request.failed(call) or _REFUSED_EDIT.search(call.output, 0, 300)
            for name in edited:
                self._failed_edits.pop(name, None)
                if has_failed:
                    self._failed_edits[name] = call.step
            return
        for name, step in list(self._failed_edits.items()):
            if call.step - step > _STEPS_AFTER_FAILED_EDIT:
                del self._failed_edits[name]
            elif name in call.input.text and (printed_files(call) or searches(call)):
                self.after_failed_edit.add(at)


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
