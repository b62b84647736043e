"""The errors that DOST raises. Their messages are written for the user."""


class DostError(Exception):
    """Bad input or a failed operation; the message names the cause."""


class SettingsError(DostError, ValueError):
    """A mistake in the settings."""


class StoreError(DostError):
    """The store cannot be read or written."""
