"""Which session made a tool call. The proxy sees it in a reply; the MCP server is given only its id.

A store that cannot serve is no error here: the engine reports that.
"""

from contextlib import suppress

from dost_plugin import Dost
from dost_plugin.core.errors import StoreError
from dost_plugin.store.base import FORKS


def claim_call(dost: Dost, call_id: str, session: str) -> None:
    if dost.settings():  # with DOST off, nothing is stored
        with suppress(StoreError):
            dost.journal(session).put({(FORKS, f"call:{call_id}"): True})


def session_of_call(dost: Dost, call_id: str) -> str | None:
    if dost.settings():
        with suppress(StoreError):
            return next(iter(dost.journal("").store.find([f"call:{call_id}"]).values()), None)
    return None
