"""The text that hosts write into a conversation, and the terms in which it is described.

Each host has one module in this package, which defines a `MARKUP`. The modules are found by themselves. A
request does not say which host sent it, so every host's markup applies to every request.
"""

import pkgutil
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property
from importlib import import_module
from typing import Any


class Speaker(Enum):
    """Who wrote a text that stands in the user's role, which decides how long it matters."""

    USER = auto()
    """The user typed it."""
    UNKNOWN = auto()
    """The user may have typed it, but the host or a file may have written it too."""
    HOST_RULE = auto()
    """The host says it for the rest of the session, until a later text with the same subject replaces it."""
    OTHER_AGENT = auto()
    """Another agent reports it."""
    HOST_NOTICE = auto()
    """The host says it once."""
    COMMAND = auto()
    """A command printed it, and the agent has no tools through which it could be returned."""
    HOST_NAG = auto()
    """The host repeats it whenever it wants to, so it need not be kept."""


@dataclass(frozen=True, slots=True)
class Remark:
    """A piece of text in the user's role, with who wrote it."""

    speaker: Speaker
    """Who wrote it."""
    text: str
    """It is empty where a host only ends a rule."""
    subject: str = ""
    """This is what a rule is about, or the file that a notice says has changed."""


@dataclass(frozen=True)
class TextPattern:
    """Describes one kind of text that a host writes."""

    speaker: Speaker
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
    """Return a pattern for `<tag>…</tag>`, up to the last closing tag, since a quotation may hold one."""
    return rf"<(?P<tag>{tag})(?: [^>\n]{{0,500}})?>.*</(?P=tag)>"


@dataclass(frozen=True)
class Markup:
    """Describes what one host writes.

    Strings are regular expressions, which are matched at the start of a text unless a field says otherwise.
    The names of tools are in lower case.
    """

    # In the user's role

    reminder_tags: Sequence[str] = ()
    """Tags around text that the host adds and removes, so that a step's identity leaves it out."""
    attachment_captions: Sequence[str] = ()
    """Blocks that only stand beside a tool's attachment."""
    reminders: Sequence[TextPattern] = ()
    """These describe what stands in those tags. Any other reminder is a notice."""
    messages: Sequence[TextPattern] = ()
    """These describe the host's own blocks in the user's role. Any other block is the user's."""
    message_readers: Sequence[Callable[[Sequence[str]], list[Remark] | None]] = ()
    """These read blocks that make sense only together. None says that the message is not this host's."""
    accepted_edits: Sequence[str] = ()
    """The edits that an agent without tools wrote in its reply have been applied."""

    # In results

    output_prefixes: Sequence[str] = ()
    output_suffixes: Sequence[str] = ()
    """The host puts these before and after the output itself. A suffix is searched for."""
    empty_outputs: Sequence[str] = ()
    """The host writes these where a command printed nothing."""
    folder_listings: Sequence[str] = ()
    """A read tool was given a folder, and lists it."""
    exit_codes: Sequence[str] = ()
    """The group `code` is a command's exit status, or empty for 0. Searched for in a result's two ends."""
    edit_confirmations: Sequence[str] = ()
    """A file tool has done what it was asked."""
    refusals: Sequence[str] = ()
    """The call was not run. The group `reason` is what the user typed."""
    rule_endings: Sequence[TextPattern] = ()
    """These results end a rule of the host, as an approved plan ends plan mode."""
    user_answers: Sequence[str] = ()
    """The result of one of the `question_tools`. The group `text` is the user's choice."""
    agent_reports: Sequence[str] = ()
    """The group `text` is what one of the `agent_tools` found, without its frame."""
    job_starts: Sequence[str] = ()
    """The call goes on running, under the group `id`."""
    job_ends: Sequence[str] = ()
    """A job has ended. These are searched for near the start of a result or a notice."""

    # Tools

    question_tools: Sequence[str] = ()
    """They put a question to the user."""
    agent_tools: Sequence[str] = ()
    """They return a subagent's report."""
    polling_tools: Sequence[str] = ()
    """They fetch more output of a job that runs."""
    conversation_tools: Sequence[str] = ()
    """They change nothing outside the conversation."""
    script_readers: Sequence[Callable[[str], tuple[str, bool] | None]] = ()
    """From a free-form input, the shell script or patch that it runs, and whether it surely runs it."""


@cache
def entries(field: str) -> tuple[Any, ...]:
    """Return the entries of one field of `Markup`, over all hosts."""
    hosts: list[Markup] = [
        import_module(f"{__name__}.{module.name}").MARKUP for module in pkgutil.iter_modules(__path__)
    ]
    return tuple(dict.fromkeys(entry for host in hosts for entry in getattr(host, field)))


def match(field: str, text: str) -> re.Match[str] | None:
    """Match a field's patterns at the start of a text, and return the first match."""
    return next(filter(None, (pattern.match(text) for pattern in _compiled(field))), None)


def search(field: str, text: str) -> re.Match[str] | None:
    """Search a text for a field's patterns, and return the first match."""
    return next(filter(None, (pattern.search(text) for pattern in _compiled(field))), None)


@cache
def _compiled(field: str) -> tuple[re.Pattern[str], ...]:
    return tuple(map(re.compile, entries(field)))
