"""What the user has asked of a running session. Commands such as `dost pin` store it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Controls:
    """What the user has asked of a running session."""

    off: bool = False
    """Whether `dost off` is in force."""
    sweep: int = 0
    """Goes up by one for each `dost sweep`."""
    compress: int = 0
    """Goes up by one for each `dost compress`."""
    focus: str = ""
    """What the latest `dost compress` asked to be summarised."""
    pins: tuple[str, ...] = ()
    """The texts given to `dost pin`."""
    restored: tuple[int, ...] = ()
    """The numbers of steps that stay in view, whole."""
