"""Lets a server pause a long request for a quick one, which Python's global lock would slow down."""

from collections.abc import Callable
from contextvars import ContextVar

pause: ContextVar[Callable[[], None]] = ContextVar("pause", default=lambda: None)


def give_way() -> None:
    """Call this in a loop over a whole history, while holding no lock that another session needs."""
    pause.get()()
