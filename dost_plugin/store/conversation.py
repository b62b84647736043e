"""One conversation of a session, as of one request. A session has several if its agent starts subagents."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dost_plugin.core.conversation import Head, Step
from dost_plugin.core.edits import Edit, Fold, Note
from dost_plugin.core.toolbox import Toolbox
from dost_plugin.providers.formats.parsing import HeadParser
from dost_plugin.providers.formats.rendering import Renderer
from dost_plugin.store.base import Address
from dost_plugin.store.record import Record

_BLANKED = re.compile(
    r"(?i)[\[(<].{0,40}\b(?:result|output|content)\b.{0,20}(?:cleared|pruned|removed|omitted).{0,60}[\])>]"
)


@dataclass
class Conversation:
    head: Head
    history: list[Step]
    edits: dict[str, Edit] = field(default_factory=dict)
    """The edits that the previous request was sent with, by slot."""
    last: Record | None = None
    """The record of the latest request that this history continues or repeats."""
    stored: bool = False
    """Whether the store holds all of this. It does not after a request that was served in an outage."""
    indexes: dict[object, tuple[Any, int]] = field(default_factory=dict)
    """The indexes that strategies have built, each with the number of steps that it has read."""
    content_keys: list[str] = field(default_factory=list)
    """For each step, a hash of the history up to it. Unlike `Step.key`, it covers the results' text."""
    head_parser: HeadParser = field(default_factory=HeadParser)
    renderer: Renderer = field(default_factory=Renderer)
    toolbox: Toolbox | None = None
    """The tools of the previous request, which are seldom different in the next."""

    # The fields below describe the current request only. The lists hold the indexes of steps.
    known: int = 0
    """How many of the first steps are just as this process last saw them."""
    changed: list[int] = field(default_factory=list)
    """The steps that the host has changed in place since the previous request."""
    new: list[int] = field(default_factory=list)
    """The steps that the session has never seen."""
    unannounced: list[int] = field(default_factory=list)
    """The steps that may hold a result for which `after_tool_result` has not been called."""
    has_foreign_thinking: bool = False
    """Whether a reply's thinking may have been signed against a view other than the previous request's."""
    unreserved: int = 0
    """How many new steps have numbers that the store has yet to confirm, when the request is saved."""
    rows_read: dict[Address, Any] = field(default_factory=dict)
    """The rows that have been read for this request, with None for those that do not exist."""
    rows_to_write: dict[Address, Any] = field(default_factory=dict)

    @property
    def root(self) -> str:
        """The key of the first step, which tells a session's conversations apart."""
        return self.history[0].key

    def outdated_edits(self) -> list[Edit]:
        """Returns the folds that were written from other results than the history now has.

        That happens when two runs share a session id. The notes from the first such result on are outdated
        too. A result that the host has only blanked does not make a fold untrue.
        """
        replaced = [index for index in self.changed if not is_blanked(self.history[index])]
        if not replaced:
            return []
        folds: list[Edit] = [
            fold
            for fold in self.edits.values()
            if isinstance(fold, Fold)
            and any(fold.first <= index <= fold.last and index not in fold.keep for index in replaced)
        ]
        if not folds:
            return []
        notes = [
            note for note in self.edits.values() if isinstance(note, Note) and note.step >= min(replaced)
        ]
        return folds + notes


def is_blanked(step: Step) -> bool:
    """Whether the host has put a placeholder such as "[Old tool result content cleared]" in this step."""
    return any(_BLANKED.fullmatch(call.result.original[:200]) for call in step.calls if call.result)


def turn_address(history: Sequence[Step]) -> Address:
    """Returns the address of the row that says that the last turn of this history has ended."""
    opener = next((step for step in reversed(history) if step.words), history[0])
    return "turns", opener.key


def starts_turn(step: Step) -> bool:
    """Whether the step holds the end of one turn and the user's message that starts the next."""
    return bool(step.words and step.turn and step.has_reply)
