"""One `Dost` for each project, so that each has its own settings, trust and plugins."""

import threading
import time
from typing import Any

from dost_plugin import Dost
from dost_plugin.core.errors import StoreError
from dost_plugin.reports.context import status_line
from dost_plugin.transport.daemon import notes
from dost_plugin.transport.toolbench import Toolbench
from dost_plugin.transport.warming import Warming

_IDLE_SECONDS = 86_400  # long, since what a strategy has withheld is known in memory alone


class OpenProject(Toolbench):
    """Its public methods are what `client.ask` can call."""

    def __init__(self, folder: str) -> None:
        self.notices: list[str] = []
        """Not yet shown to the user."""
        super().__init__(Dost(project=folder, notify=self.notices.append))
        self.secrets = notes.secrets()
        self.used = time.monotonic()
        self._warming = Warming(self.dost)

    def open(self, secrets: dict[str, dict[str, str]]) -> list[dict[str, Any]]:
        """The tools. A host calls this before its first request, so here it waits for the encoders."""
        self.secrets |= secrets
        self._warming.wait()
        return self.tools()

    def news(self, session: str) -> dict[str, Any]:
        settings, status = self.dost.settings(), "DOST: off"
        try:
            status = status_line(self.dost, session)
        except StoreError:  # the engine's notice says why
            status = "DOST: its store cannot be used"
        notices = self.notices[:]
        del self.notices[: len(notices)]
        return {"status": status if settings and settings.toasts else None, "notices": notices}

    def digest(self, session: str, call_id: str | None, words: str) -> str:
        """Of the whole history. Empty unless DOST has seen the host's latest call and words."""
        if not self.dost.settings() or self.dost.journal(session).controls().off:
            return ""
        parts = [part for step in self.dost.journal(session).archive().steps for part in step.parts]
        has_call = not call_id or any(part.call_id == call_id for part in parts)
        has_words = any(words in part.text for part in parts)
        return self.dost.digest(session, whole=True) if has_call and has_words else ""


class OpenProjects:
    def __init__(self) -> None:
        self._open: dict[str, OpenProject] = {}
        self._lock = threading.Lock()

    def get(self, folder: str) -> OpenProject:
        with self._lock:
            if folder not in self._open:
                self._open[folder] = OpenProject(folder)
            self._open[folder].used = time.monotonic()
            return self._open[folder]

    def close(self, idle_for: float = _IDLE_SECONDS) -> None:
        with self._lock:
            idle = [name for name, one in self._open.items() if time.monotonic() - one.used >= idle_for]
            closing = [self._open.pop(name) for name in idle]
        for project in closing:
            project.dost.close()
