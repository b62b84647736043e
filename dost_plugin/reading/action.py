"""What calls do."""

from dataclasses import dataclass
from typing import Literal

Verb = Literal["read", "write", "edit", "rename", "delete", "commit", "test"]

Proof = Literal["status", "silence"]


@dataclass(frozen=True, slots=True)
class Action:
    verb: Verb
    path: str = ""
    text: str | None = None
    """A write's content, or a rename's new path. None where the call does not show it."""
    hunks: tuple[tuple[str, str], ...] = ()
    """An edit's old and new texts. An edit without any changed the file in an unknown way."""
    line: int | None = None
    """Where a read starts, if its output has no line numbers."""
    last_line: int | None = None
    """The last line that a read asks for. The file may be shorter."""
    everywhere: bool = False
    """An edit replaces every occurrence."""
    proofs: tuple[Proof, ...] = ()
    """What would show that a shell command did it: the script's exit status, or that nothing complained."""
    forced: bool = False
    """It succeeds even where there is no such file."""
