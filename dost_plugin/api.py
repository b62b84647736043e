"""`Dost`, the one class that a host's adapter needs."""

import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import StoreError
from dost_plugin.core.request import Purpose
from dost_plugin.core.strategy import Tool
from dost_plugin.engine import between, handover
from dost_plugin.engine.engine import Engine
from dost_plugin.engine.results import PreparedRequest, SessionStatus
from dost_plugin.engine.sending import Sending
from dost_plugin.providers.formats import FORMATS
from dost_plugin.settings import paths
from dost_plugin.settings.schema import Settings
from dost_plugin.store.base import FORKS
from dost_plugin.store.journal import Journal, scoped
from dost_plugin.store.record import Record

SessionRef = str | PreparedRequest | None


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
        self, body: dict[str, Any], api: str = "chat", session: str | None = None, **options: Any
    ) -> dict[str, Any]:
        """Returns the body to send in place of this one. It takes the same arguments as `prepare`."""
        return self.prepare(body, api, session, **options).body

    def prepare(
        self,
        body: dict[str, Any],
        api: str = "chat",
        session: str | None = None,
        *,
        tenant: str | None = None,
        window: int | None = None,
        reserved: int = 0,
        offer_tools: bool = True,
        kind: Purpose = "turn",
        overflowed: bool = False,
        subagent: bool = False,
        host: str = "",
    ) -> PreparedRequest:
        """Returns the view of a request, and what happened to it. The body is left untouched.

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
        return self.engine.rewrite(body, _name(session, tenant), sending)

    def after_tool_result(self, call_id: str, failed: bool = False, session: SessionRef = None) -> None:
        """Says how a call went, where the wire does not."""
        self.engine.between_requests(
            _name(session), lambda serving: serving.session.set_outcome(str(call_id), bool(failed))
        )

    def on_turn_end(self, session: SessionRef = None) -> None:
        """Says that the model has answered, so that background work can start before the next turn."""
        self.engine.between_requests(_name(session), between.end_turn)

    def report_usage(
        self,
        usage: Mapping[str, Any] | None,
        session: SessionRef = None,
        *,
        body: dict[str, Any] | None = None,
        quota: dict[str, Any] | None = None,
    ) -> None:
        """The provider's counts for `body`, by default the session's latest request, and any quota."""
        self.engine.report_usage(_name(session), usage, body, quota)

    def call_tool(self, name: str, arguments: Mapping[str, Any] | str, session: SessionRef = None) -> str:
        """Answers the model's call to one of DOST's tools. A bad call gets advice, not an exception."""
        return self.engine.call_tool(_name(session), name, arguments)

    def register(self, strategy: object) -> None:
        """Adds a strategy: a class, an instance or a module with `@hookimpl` functions."""
        self.engine.register(strategy)

    def warm_up(self, *, wait: bool = True) -> None:
        """Loads the embedding models. With `wait`, blocks until they are ready or known to be unavailable."""
        self.engine.warm_up(wait)

    def tools(self) -> list[Tool]:
        """The tools of every strategy that is on, for a host to declare and to route to `call_tool`."""
        return self.engine.tools()

    def digest(self, session: SessionRef = None, *, whole: bool = False) -> str:
        """For a host's own compaction: what stands in for the folded steps of the latest view.

        whole: text that can replace the main conversation up to its latest request. Empty if there is none.
        """
        write = handover.whole_text if whole else handover.folded_text
        return self.engine.between_requests(_name(session), write) or ""

    def cache_refreshed(self, session: SessionRef = None) -> None:
        """Says that the host has sent the latest view again, only to keep the provider's cache alive."""
        self.engine.between_requests(_name(session), between.renew_cache)

    def withhold(self, value: Any, session: SessionRef = None, *, tenant: str | None = None) -> Any:
        """Any JSON without what the strategies withhold, for text that an adapter adds to a view itself."""
        return self.engine.withhold(value, _name(session, tenant), self.settings())

    def carry_on(self, earlier: str, session: str) -> None:
        """Says that `session` takes the place of `earlier`, as after `/clear`, so that the pins follow."""
        self.engine.between_requests(_name(session), lambda serving: between.carry_on(serving, str(earlier)))

    def settings(self, model: str = "") -> Settings | None:
        """The settings in force for a model. None where DOST is switched off, or the settings are broken."""
        return self.engine.settings(model)

    def close(self) -> None:
        """Waits for background work, as before the process exits."""
        self.engine.finish()

    # For the hosts in this package.

    def status(self, session: str) -> SessionStatus | None:
        """Returns None where DOST is switched off. Raises `StoreError` if the store cannot be read."""
        if not self.settings():
            return None
        journal = self.journal(session)
        return SessionStatus(journal.controls(), journal.record())

    def has_seen(self, session: str, *, call_id: str | None = None, text: str = "") -> bool:
        """Whether the session's stored steps hold this tool call and this text."""
        parts = [part for step in self.journal(session).archive().steps for part in step.parts]
        has_call = not call_id or any(part.call_id == call_id for part in parts)
        return has_call and any(text in part.text for part in parts)

    def claim_call(self, call_id: str, session: SessionRef) -> None:
        """Notes which session made a tool call, for an MCP server that will be given only the call's id."""
        if self.settings():
            with suppress(StoreError):
                self.journal(_name(session)).put({(FORKS, f"call:{call_id}"): True})

    def session_of_call(self, call_id: str) -> str | None:
        if self.settings():
            with suppress(StoreError):
                return self.engine.store().find([f"call:{call_id}"]).get(f"call:{call_id}")
        return None

    def save_hidden_steps(self, key: str, steps: dict[str, Any], session: SessionRef) -> None:
        """Stores messages that the model saw and the host's history lacks. Raises `StoreError`."""
        self.journal(_name(session)).put({("hidden", key): steps, (FORKS, key): True})

    def load_hidden_steps(self, keys: Sequence[str], session: SessionRef) -> dict[str, dict[str, Any]]:
        """Returns what was saved under these keys, by key. Raises `StoreError`."""
        store = self.engine.store()
        own = store.table(_name(session), "hidden")
        found = {key: own[key] for key in keys if key in own}
        for key, owner in store.find([key for key in keys if key not in own]).items():
            if steps := store.get(owner, [("hidden", key)]).get(("hidden", key)):
                found[key] = steps
        return found

    def secrets(self, session: str) -> list[str]:
        """What is withheld, so that a host's own fall-back can mask it if this process dies."""
        return self.engine.secrets(session)

    def journal(self, session: str) -> Journal:
        """A session's rows in the store, for `reports` to read."""
        return self.engine.journal(session)

    def last_record(self, session: str) -> Record | None:
        """Of the latest request that this instance served in a session."""
        return self.engine.last_record(session)


def _name(session: SessionRef, tenant: str | None = None) -> str:
    if isinstance(session, PreparedRequest):
        return session.session
    name = "default" if session is None else str(session)
    return name if tenant is None else scoped(tenant, name)
