"""What pi's extension asks, beyond what OpenCode's plugin does."""

from typing import Any

from dost_plugin.reports.context import status_line
from dost_plugin.transport.child import Child, Json


class PiChild(Child):
    host = "pi"

    def start(self, session: str, earlier: str | None = None) -> list[Json]:
        """The tools to register. `earlier` is the session that this one was forked from, or replaces."""
        self._dost.warm_up(wait=False)
        # A fork names its parent each time it is resumed, and a pin that was dropped since must stay so.
        if earlier and self._dost.settings() and self._dost.journal(session).record() is None:
            self._dost.carry_on(earlier, session)
        return [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in self._dost.tools()
        ]

    def status(self, session: str) -> str:
        return status_line(self._dost, session)

    def summary(self, session: str, asked: float) -> str:
        """What can replace the history up to the request made at `asked`. Empty if DOST missed it."""
        record = self._dost.journal(session).record() if self._dost.settings() else None
        return self._dost.digest(session, whole=True) if record and record.time >= asked else ""

    def withhold(self, session: str, value: Any) -> Any:
        return self._dost.withhold(value, session)

    def kept_warm(self, session: str) -> None:
        self._dost.cache_refreshed(session)
