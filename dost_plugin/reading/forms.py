"""The terms in which `markup/HOST.py` describes what a host writes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property


class Voice(Enum):
    """Whose a text in the user's role is, and how long it matters."""

    USER = auto()
    UNSURE = auto()
    """The user may have typed it, but the host or a file may have written it too."""
    LASTING = auto()
    """It holds until the next with the same subject. One without text only ends that."""
    REPORT = auto()
    """Another agent's."""
    NOTICE = auto()
    OUTPUT = auto()
    """A command's, where the agent has no tools to return it through."""
    PASSING = auto()
    """A nag, which the host repeats when it wants to."""


@dataclass(frozen=True, slots=True)
class Remark:
    voice: Voice
    text: str
    subject: str = ""
    """What a lasting one is about, or the file that a notice says has changed."""


@dataclass(frozen=True)
class Form:
    """One kind of text that a host writes."""

    voice: Voice
    pattern: str
    """Matched at the start of a text, with `.` taking line ends too. What it leaves over is read again."""
    text: str = r"\g<0>"
    subject: str = ""
    """Like `text`, a template for `re.Match.expand`."""
    after: str = ""
    """It counts only where the step's previous text starts with this pattern."""
    without_tools: bool = False
    """A person could type this too, so it counts only where the agent has no tools."""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.DOTALL)


def element(tag: str) -> str:
    """A pattern for `<tag>…</tag>` that runs to the last closing tag, since what it quotes may have one."""
    return rf"<(?P<tag>{tag})(?: [^>\n]{{0,500}})?>.*</(?P=tag)>"


@dataclass(frozen=True)
class Markup:
    """Strings are patterns, matched at a text's start unless it says otherwise. Tools are lower-case."""

    # In the user's role

    reminder_tags: Sequence[str] = ()
    """Tags around text that the host adds and removes, so that a step's identity leaves it out."""
    fillers: Sequence[str] = ()
    """Blocks that only stand beside a tool's attachment."""
    reminders: Sequence[Form] = ()
    """What stands in those tags. Any other reminder is a notice."""
    messages: Sequence[Form] = ()
    message_readers: Sequence[Callable[[Sequence[str]], list[Remark] | None]] = ()
    """For blocks that make sense only together. None says that the message is not this host's."""
    accepted_edits: Sequence[str] = ()
    """The edits that an agent without tools wrote in its reply have been applied."""

    # In results

    wrappers: Sequence[str] = ()
    closers: Sequence[str] = ()
    """What stands before the output itself, and (searched for) after it."""
    silences: Sequence[str] = ()
    """What stands for no output."""
    folder_listings: Sequence[str] = ()
    """A read tool was given a folder, and lists it."""
    exit_codes: Sequence[str] = ()
    """The group `code` is a command's exit status, or empty for 0. Searched for in a result's two ends."""
    changes: Sequence[str] = ()
    """A file tool has done what it was asked."""
    refusals: Sequence[str] = ()
    """The call was not run. The group `reason` is what the user typed."""
    endings: Sequence[Form] = ()
    """Results that end a lasting notice."""
    answers: Sequence[str] = ()
    """The result of one of the `question_tools`. The group `text` is the user's choice."""
    reports: Sequence[str] = ()
    """The group `text` is what one of the `agent_tools` found, without its frame."""
    job_starts: Sequence[str] = ()
    """The call goes on running, under the group `id`."""
    job_ends: Sequence[str] = ()
    """Searched for at the start of a result or notice that is about a job."""

    # Tools

    question_tools: Sequence[str] = ()
    agent_tools: Sequence[str] = ()
    polling_tools: Sequence[str] = ()
    inert_tools: Sequence[str] = ()
    """They change nothing outside the conversation."""
    script_readers: Sequence[Callable[[str], tuple[str, bool] | None]] = ()
    """From a free-form input, the shell script or patch that it runs, and whether it surely runs it."""
