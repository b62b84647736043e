"""What `Dost` returns to a host."""

from dataclasses import dataclass

from dost_plugin.core.conversation import Json
from dost_plugin.core.request import Controls
from dost_plugin.store.names import is_unnamed
from dost_plugin.store.record import Record

_ID_SEPARATOR = "@"


@dataclass(frozen=True)
class PreparedRequest:
    """A view, and what happened to it. Pass it as `session` to the calls that belong to its reply."""

    body: Json
    """The body to send to the provider."""
    session: str
    """The session's id in the store. Where the caller named none, DOST has chosen it."""
    record: Record | None = None
    """The figures and edits of this request. None if it was no turn, or DOST was switched off or failed."""

    @property
    def id(self) -> str:
        """A string that can be passed as `session` in place of this object, as from a saved state."""
        if not is_unnamed(self.session):
            return self.session
        return f"{self.session}{_ID_SEPARATOR}{self.record.key if self.record else ''}"

    @property
    def rewrite(self) -> str | None:
        """Why messages that were already sent changed, if they did."""
        return self.record.rewrite if self.record else None


@dataclass(frozen=True)
class SessionStatus:
    controls: Controls
    """What the user has asked for, such as pins and `dost off`."""
    latest: Record | None
    """The session's latest request, whichever process served it."""


def split_request_id(text: str) -> tuple[str, str | None]:
    """Returns the session and the record's key in a `PreparedRequest.id`. A plain session id has no key."""
    session, separator, key = text.rpartition(_ID_SEPARATOR)
    return (session, key) if separator and is_unnamed(session) else (text, None)
