"""The errors that DOST raises. Their messages are written for the user."""


class DostError(Exception):
    """Bad input or a failed operation; the message names the cause."""


class SettingsError(DostError, ValueError):
    """A mistake in the settings."""


class StoreError(DostError):
    """The store cannot be read or written."""


def printable(text: str, keep: str = "") -> str:
    """Escapes the control characters that are not in `keep`, so that a text is safe to show in a terminal."""
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)
