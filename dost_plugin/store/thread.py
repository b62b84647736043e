"""One conversation of a session, such as a subagent's, as of one request."""

import re
from dataclasses import dataclass, field
from typing import Any

from dost_plugin.core.conversation import Head, Step
from dost_plugin.core.edits import Edit, Fold, Note
from dost_plugin.providers.formats.parsing import HeadParser
from dost_plugin.providers.formats.rendering import Renderer
from dost_plugin.store.base import Address
from dost_plugin.store.record import Record

_BLANKED = re.compile(
    r"(?i)[\[(<].{0,40}\b(?:result|output|content)\b.{0,20}(?:cleared|pruned|removed|omitted).{0,60}[\])>]"
)


@dataclass
class Thread:
    head: Head
    history: list[Step]
    edits: dict[str, Edit] = field(default_factory=dict)
    """Those that the last request was sent with."""
    last: Record | None = None
    """Of the latest request on this chain."""
    stored: bool = False
    """Whether the store holds all that this thread knows."""
    indexes: dict[object, tuple[Any, int]] = field(default_factory=dict)
    contents: list[str] = field(default_factory=list)
    """For each step, a hash of the history up to it, result bodies included."""
    heads: HeadParser = field(default_factory=HeadParser)
    renderer: Renderer = field(default_factory=Renderer)

    # These are about the request in hand, and hold the indexes of steps.
    known: int = 0
    """So many steps are as this process last saw them."""
    changed: list[int] = field(default_factory=list)
    """The host has changed them in place since the last request."""
    new: list[int] = field(default_factory=list)
    """The session sees them for the first time."""
    unheard: list[int] = field(default_factory=list)
    """They may hold a result that the strategies have not been handed."""
    stray_reply: bool = False
    """A reply may have been signed against a view other than the last request's."""
    rows: dict[Address, Any] = field(default_factory=dict)
    """What is still to be stored."""

    @property
    def root(self) -> str:
        """Tells a session's conversations apart."""
        return self.history[0].key

    def outdated(self) -> list[Edit]:
        """A fold that was written from other results than the history now has, and the notes that follow it.

        Two runs may share a session id. A result that the host has only blanked makes no fold untrue.
        """
        other = [index for index in self.changed if not is_blanked(self.history[index])]
        edits = self.edits.values() if other else ()
        folds = [
            fold
            for fold in edits
            if isinstance(fold, Fold)
            and any(fold.first <= i <= fold.last and i not in fold.keep for i in other)
        ]
        return [
            *folds,
            *(note for note in edits if folds and isinstance(note, Note) and note.step >= min(other)),
        ]


def is_blanked(step: Step) -> bool:
    return any(_BLANKED.fullmatch(call.result.original[:200]) for call in step.calls if call.result)
