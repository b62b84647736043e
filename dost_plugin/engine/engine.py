"""The engine: settings, store, sessions and strategies, behind calls that never stop the agent."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from dost_plugin.core.conversation import MOST_NESTING, Json
from dost_plugin.core.errors import StoreError
from dost_plugin.core.strategy import Tool
from dost_plugin.core.toolbox import own_name
from dost_plugin.engine import between
from dost_plugin.engine.leaving import let_go
from dost_plugin.engine.pipeline import serve
from dost_plugin.engine.plugins import Plugins
from dost_plugin.engine.results import PreparedRequest
from dost_plugin.engine.sending import Sending
from dost_plugin.engine.serving import Serving
from dost_plugin.engine.withholding import Withheld
from dost_plugin.providers.formats import FORMATS
from dost_plugin.providers.formats.parsing import Body
from dost_plugin.providers.formats.rendering import without_thinking
from dost_plugin.retrieval.encoders import Encoders
from dost_plugin.settings.schema import Settings
from dost_plugin.settings.source import SettingsSource
from dost_plugin.store.base import Store
from dost_plugin.store.expiry import Expiry
from dost_plugin.store.journal import Journal
from dost_plugin.store.opening import open_store
from dost_plugin.store.record import Record
from dost_plugin.store.session import Session

T = TypeVar("T")

_MOST_SESSIONS = 128
_IDLE_SECONDS = 15 * 60
_MOST_WITH_SECRETS = 4_096
_MOST_NOTICES = 1_000


class Engine:
    def __init__(
        self,
        settings: Mapping[str, Any] | str | os.PathLike[str] | None,
        *,
        clock: Callable[[], float],
        project: Path,
        home: Path,
        notify: Callable[[str], None],
    ) -> None:
        self.clock, self.project, self.home = clock, project, home
        self._notify = notify
        self._told: set[str] = set()
        self._withheld: dict[str, Withheld] = {}
        self.plugins = Plugins(self.notify)
        self._source = SettingsSource(
            settings, project=project, home=home, strategies=self.plugins.sections, notify=notify
        )
        self._encoders = Encoders(home, self.notify)
        self._lock = threading.RLock()
        self._stores: dict[str | None, Store] = {}
        self._sessions: dict[str, Session] = {}
        self._expiry = Expiry(str(project))

    # What adapters and commands read

    def settings(self, model: str = "") -> Settings | None:
        """None where DOST is off, or the settings are broken."""
        return self._source.current(model)

    def tools(self) -> list[Tool]:
        """DOST's tools, for a host to declare."""
        config = self.settings()
        return self.plugins.tools(config) if config else []

    def store(self, config: Settings | None = None) -> Store:
        config = config or self._source.written() or Settings()
        with self._lock:
            if config.store not in self._stores:
                self._stores[config.store] = open_store(
                    config.store, self.home, self.notify, config.keep_sessions
                )
            return self._stores[config.store]

    def journal(self, session: str) -> Journal:
        return Journal(self.store(), session, self.clock)

    def last_record(self, session: str) -> Record | None:
        """Of the latest request that this process served."""
        thread = self._sessions[session].latest if session in self._sessions else None
        return thread.last if thread else None

    def finish(self) -> None:
        """Waits for the work behind the requests, as before the process exits."""
        for session in list(self._sessions.values()):
            session.summaries.wait()
        self._expiry.wait()

    def notify(self, text: str) -> None:
        for withheld in list(self._withheld.values()):
            text = withheld.mask(text)
        if text not in self._told and len(self._told) < _MOST_NOTICES:
            self._told.add(text)
            self._notify(text)

    # What `Dost` offers

    def rewrite(self, body: Json, session: str, sending: Sending) -> PreparedRequest:
        """Tries the whole pipeline; then the last good view with the new messages; then the original."""
        parsed = config = None
        with self._reported():
            config = self.settings(str(body.get("model") or ""))
            body = self.withhold(body, session, config)
            parsed = Body.read(FORMATS[sending.api], body) if sending.purpose != "side" else None
            if config and parsed:
                with self._serving(session, config) as serving:
                    with self._reported():
                        if not config.store:  # Redis expires by itself
                            self._expiry.start(
                                self.store(config), self.clock(), config.keep_sessions, self._sessions
                            )
                        self._scrub(serving.session)
                        return serve(serving, parsed, sending)
                    return serve(serving, parsed, sending, rescue=True)
        with suppress(Exception):  # the user has been told, and the body is all that is left
            if parsed and config and (self.last_record(session) or self.journal(session).record()):
                return PreparedRequest(without_thinking(parsed), session)
            if parsed and not config:
                return PreparedRequest(let_go(parsed, lambda: self.journal(session)), session)
        return PreparedRequest(dict(body) if isinstance(body, dict) else body, session)

    def withhold(self, value: Any, session: str, config: Settings | None) -> Any:
        config = config or self._source.salvaged()
        if config is None or not (
            session in self._withheld or self.plugins.implementations("withhold", config)
        ):
            return value
        with self._lock:
            withheld = self._withheld[session] = self._withheld.pop(session, Withheld())
            if len(self._withheld) > _MOST_WITH_SECRETS:
                del self._withheld[next(iter(self._withheld))]
        withheld.search(value, self.plugins, config, self.notify)
        return withheld.mask_wire(value)

    def secrets(self, session: str) -> list[str]:
        return list(self._withheld[session].secrets) if session in self._withheld else []

    def between_requests(self, session: str, work: Callable[[Serving], T]) -> T | None:
        """None where DOST is off, or the work failed and the user has been told."""
        with self._reported():
            if config := self._settings_of(session):
                with self._serving(session, config) as serving:
                    return work(serving)
        return None

    def report_usage(self, session: str, usage: Any, body: Json | None, quota: Json | None) -> None:
        def report(serving: Serving) -> None:
            counts = usage if isinstance(usage, Mapping) else usage.model_dump()
            between.report_usage(
                serving, counts, body and self.withhold(body, session, serving.config), quota
            )

        if usage:
            self.between_requests(session, report)

    def call_tool(self, session: str, name: str, arguments: Mapping[str, Any] | str) -> str:
        try:
            values = json.loads(arguments or "{}", strict=False) if isinstance(arguments, str) else arguments
        except (ValueError, RecursionError):
            values = None
        if not isinstance(values, Mapping):
            return f"Error: the arguments of {name} must be one JSON object. Call it again."
        with self._reported():
            config = self._settings_of(session)
            if config is None:
                return (
                    "DOST is switched off, so the whole conversation is in view. Carry on without this tool."
                )
            with self._serving(session, config) as serving:
                answer = between.call_tool(serving, own_name(name), values)
                return str(self.withhold(answer, session, config))
        return (
            f"Error: {name} is not available just now. Carry on without it, and read files again if need be."
        )

    def register(self, strategy: object) -> None:
        self.plugins.register(strategy)

    def warm_up(self, wait: bool) -> None:
        if config := self.settings():
            load = self._encoders.wait if wait else self._encoders.get
            for plugin in self.plugins.enabled(config):
                load(getattr(plugin.settings(config), "encoder", None))

    # Inside

    def _settings_of(self, session: str) -> Settings | None:
        record = self.last_record(session)
        return self.settings(record.model if record else "")

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self.notify(f"{error} Requests go out, and nothing new is pruned unless it would overflow.")
        except RecursionError:
            self.notify(f"A request is nested more than {MOST_NESTING} levels deep, so DOST let it through.")
        except Exception as error:
            self.notify(
                f"DOST could not handle a request, and let it through. {type(error).__name__}: {error}"
            )

    @contextmanager
    def _serving(self, name: str, config: Settings) -> Iterator[Serving]:
        now, store = self.clock(), self.store(config)
        with self._lock:
            session = self._sessions.pop(name, None)
            if session is None or session.journal.store is not store:
                session = Session(Journal(store, name, self.clock), str(self.project), self.notify)
            session.used, session.about["keep"] = now, config.keep_sessions
            self._sessions[name] = session
            for other, oldest in list(self._sessions.items()):
                if len(self._sessions) <= _MOST_SESSIONS and abs(now - oldest.used) < _IDLE_SECONDS:
                    break
                del self._sessions[other]
        with session.lock:
            yield Serving(session, config, self.plugins, self._encoders, self.notify)

    def _scrub(self, session: Session) -> None:
        """A secret may have been stored before any strategy knew it for one, or have been pinned."""
        withheld = self._withheld.get(session.journal.session)
        if withheld and withheld.secrets:
            found, controls = len(withheld.secrets), vars(session.journal.controls())
            said = [controls["focus"], *controls["pins"]]
            if withheld.scrubbed < found or withheld.mask(said) != said:
                session.project.journal.scrub(withheld.mask)
                if session.journal.scrub(withheld.mask):
                    session.threads.clear()
                    session.arrivals.revised.clear()
            withheld.scrubbed = found
