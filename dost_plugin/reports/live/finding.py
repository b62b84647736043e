"""One line of `dost doctor`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "note", "warning", "problem"]
    subject: str
    text: str
    fix: str = ""
