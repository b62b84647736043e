"""`Dost`, the one class that a host's adapter needs."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from dost_plugin.core.request import Purpose
from dost_plugin.core.strategy import Tool
from dost_plugin.engine import between, handover
from dost_plugin.engine.engine import Engine
from dost_plugin.engine.sending import Sending
from dost_plugin.providers.formats import FORMATS
from dost_plugin.settings import paths
from dost_plugin.settings.schema import Settings
from dost_plugin.store.journal import Journal
from dost_plugin.store.record import Record


class Dost:
    """Rewrites an agent's requests. One instance serves any number of sessions and threads."""

    def __init__(
        self,
        settings: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        *,
        clock: Callable[[], float] = time.time,
        project: str | os.PathLike[str] | None = None,
        home: str | os.PathLike[str] | None = None,
        notify: Callable[[str], None] | None = None,
    ) -> None:
        """
        settings: a YAML file, or a mapping that lies over the defaults alone. By default the user's
            file and the `.dost.yaml` of `project` (the current folder) are used.
        home: the folder for state, in place of `$DOST_HOME`.
        notify: gets each message for the user, once. By default they go to the logger `dost`.
        """
        self.engine = Engine(
            settings,
            clock=clock,
            project=Path(project or Path.cwd()).resolve(),
            home=Path(home) if home else paths.home(),
            notify=notify or logging.getLogger("dost").warning,
        )

    def before_request(
        self,
        body: dict[str, Any],
        api: Literal["chat", "messages", "responses"] | str = "chat",
        session: str = "default",
        *,
        window: int | None = None,
        reserved: int = 0,
        offer_tools: bool = True,
        kind: Purpose = "turn",
        overflowed: bool = False,
        subagent: bool = False,
        host: str = "",
    ) -> dict[str, Any]:
        """The body to send in place of this one, which is left untouched.

        window: the model's context window, where the host knows it.
        reserved: tokens that the adapter will add to the view.
        offer_tools: False where the host can run only those of DOST's tools that the body declares.
        kind: a `side` request, such as for a title, passes through. A `count` gets the view, and a
            host's own `compaction` gets one that fits. None of the three changes any state.
        overflowed: the provider has just refused this body's view as too long.
        subagent: this conversation reports to another agent, so no nudge may displace its answer.
        host: the host's name, by which `dost stats` can group.
        """
        if api not in FORMATS:
            raise ValueError(f"api must be one of {', '.join(FORMATS)}, not {api!r}")
        sending = Sending(api, window, reserved, offer_tools, kind, overflowed, subagent, host)
        return self.engine.rewrite(body, str(session), sending)

    def after_tool_result(self, call_id: str, failed: bool = False, session: str = "default") -> None:
        """Says how a call went, where the wire does not."""
        self.engine.between_requests(
            str(session), lambda serving: serving.session.set_outcome(str(call_id), bool(failed))
        )

    def on_turn_end(self, session: str = "default") -> None:
        """Says that the model has answered, so that background work can start before the next turn."""
        self.engine.between_requests(str(session), between.end_turn)

    def report_usage(
        self,
        usage: Mapping[str, Any] | None,
        session: str = "default",
        *,
        body: dict[str, Any] | None = None,
        quota: dict[str, Any] | None = None,
    ) -> None:
        """The provider's counts for `body`, by default the session's latest request, and any quota."""
        self.engine.report_usage(str(session), usage, body, quota)

    def call_tool(self, name: str, arguments: Mapping[str, Any] | str, session: str = "default") -> str:
        """Answers the model's call to one of DOST's tools. A bad call gets advice, not an exception."""
        return self.engine.call_tool(str(session), name, arguments)

    def register(self, strategy: object) -> None:
        """Adds a strategy: a class, an instance or a module with `@hookimpl` functions."""
        self.engine.register(strategy)

    def warm_up(self, *, wait: bool = True) -> None:
        """Loads the embedding models. With `wait`, blocks until they are ready or known to be unavailable."""
        self.engine.warm_up(wait)

    def tools(self) -> list[Tool]:
        """The tools of every strategy that is on, for a host to declare and to route to `call_tool`."""
        return self.engine.tools()

    def digest(self, session: str = "default", *, whole: bool = False) -> str:
        """For a host's own compaction: what stands in for the folded steps of the latest view.

        whole: text that can replace the main conversation up to its latest request. Empty if there is none.
        """
        write = handover.whole_text if whole else handover.folded_text
        return self.engine.between_requests(str(session), write) or ""

    def cache_refreshed(self, session: str = "default") -> None:
        """Says that the host has sent the latest view again, only to keep the provider's cache alive."""
        self.engine.between_requests(str(session), between.renew_cache)

    def withhold(self, value: Any, session: str = "default") -> Any:
        """Any JSON without what the strategies withhold, for text that an adapter adds to a view itself."""
        return self.engine.withhold(value, str(session), self.settings())

    def carry_on(self, earlier: str, session: str) -> None:
        """Says that `session` takes the place of `earlier`, as after `/clear`, so that the pins follow."""
        self.engine.between_requests(str(session), lambda serving: between.carry_on(serving, str(earlier)))

    def settings(self, model: str = "") -> Settings | None:
        """The settings in force for a model. None where DOST is switched off, or the settings are broken."""
        return self.engine.settings(model)

    def close(self) -> None:
        """Waits for background work, as before the process exits."""
        self.engine.finish()

    # For the adapters in this package. What these return follows the store's format, and is no promise.

    def journal(self, session: str) -> Journal:
        """A session's rows in the store."""
        return self.engine.journal(session)

    def secrets(self, session: str) -> list[str]:
        """What is withheld, so that a host's own fall-back can mask it if this process dies."""
        return self.engine.secrets(session)

    def last_record(self, session: str) -> Record | None:
        """Of the latest request that this instance served in a session."""
        return self.engine.last_record(session)
