"""The ids under which sessions are stored.

A host usually names its session, and that name is the id. Two things can be added to it:

- In a gateway, a hash of the tenant goes in front, so that no tenant can name another's session.
- Where nobody named the session, DOST makes up an id that ends with a hash of the project.

Together they are the id's scope. A session can only be forked from one with the same scope.
"""

import re
import secrets

from dost_plugin.core.conversation import fingerprint

_SEPARATOR = "\x1f"
_UNNAMED = re.compile(r"chat-[0-9a-f]{12}-([0-9a-f]{12})")


def scoped(tenant: str, session: str) -> str:
    """Returns the id of a tenant's session."""
    return f"{fingerprint(tenant)}{_SEPARATOR}{session}"


def tenant_of(session: str) -> str:
    """Returns the hash of the session's tenant, or "" if it has none."""
    return session.partition(_SEPARATOR)[0] if _SEPARATOR in session else ""


def with_tenant_of(session: str, name: str) -> str:
    """Returns the id that `name` has for the tenant of `session`."""
    tenant, separator, _ = session.partition(_SEPARATOR)
    return f"{tenant}{separator}{name}" if separator else name


def unnamed_placeholder(project: str) -> str:
    """Returns an id that stands for an unnamed conversation until its session is known."""
    return f"chat-{'0' * 12}-{fingerprint(project)[:12]}"


def new_unnamed(placeholder: str) -> str:
    """Returns an unused id with the same scope."""
    start, _, project = placeholder.rsplit("-", 2)
    return f"{start}-{secrets.token_hex(6)}-{project}"


def is_unnamed(session: str) -> bool:
    return scope_of(session) != tenant_of(session)


def scope_of(session: str) -> str:
    unnamed = _UNNAMED.fullmatch(session.rpartition(_SEPARATOR)[2])
    return tenant_of(session) + (unnamed[1] if unnamed else "")
