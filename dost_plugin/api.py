"""`Dost`, the one class through which hosts and programs use DOST."""

import json
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dost_plugin.core.conversation import MAX_NESTING, Json
from dost_plugin.core.errors import StoreError
from dost_plugin.core.request import Purpose
from dost_plugin.core.strategy import Tool
from dost_plugin.core.toolbox import own_name
from dost_plugin.engine import handover, replies
from dost_plugin.engine.context import RequestOptions, SessionContext
from dost_plugin.engine.pipeline import run_request, without_stale_thinking
from dost_plugin.engine.plugins import Plugins
from dost_plugin.engine.redaction import Redactor
from dost_plugin.engine.results import PreparedRequest, SessionStatus, split_request_id
from dost_plugin.engine.sessions import OpenSessions
from dost_plugin.engine.unnamed import UnnamedConversations
from dost_plugin.providers.formats import FORMATS
from dost_plugin.providers.formats.parsing import Body
from dost_plugin.providers.formats.rendering import without_thinking
from dost_plugin.retrieval.encoders import Encoders
from dost_plugin.settings import paths
from dost_plugin.settings.schema import Settings
from dost_plugin.settings.source import SettingsSource
from dost_plugin.store.base import Store
from dost_plugin.store.journal import Journal, call_key
from dost_plugin.store.names import is_unnamed, scoped, tenant_of, unnamed_placeholder
from dost_plugin.store.project import Project
from dost_plugin.store.session import Session

SessionRef = str | PreparedRequest | None
"""Which conversation a call is about: a session's name, or the request that the model is replying to. None
stands for the latest request without a session that this thread or asyncio task has made."""

_MAX_NOTICES = 1_000


class Dost:
    """Rewrites an agent's requests. One instance serves any number of sessions and threads.

        dost = Dost()
        request = dost.prepare(body)
        reply = send_to_the_model(request.body)
        text = dost.call_tool("recall", arguments, request)  # if the reply calls one of DOST's tools

    These calls never stop the agent. If something fails, the user is told, and the request still goes out.
    """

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
        settings: a YAML file or a mapping, which is laid over the defaults. Without it, DOST reads the user's
            settings file and the project's `.dost.yaml`.
        clock: used in place of `time.time`, as in a replay.
        project: the project's folder; by default the current one.
        home: the folder for DOST's state, in place of `$DOST_HOME`.
        notify: called once with each message for the user. By default they go to the logger `dost`.
        """
        folder = Path(project or Path.cwd()).resolve()
        home = Path(home) if home else paths.home()
        self._project = str(folder)
        self._send_notice = notify or logging.getLogger("dost").warning
        self._notices: set[str] = set()
        self._redactor = Redactor()
        self.plugins = Plugins(self._notify)
        self._settings = SettingsSource(
            settings, project=folder, home=home, strategies=self.plugins.sections, notify=self._notify_again
        )
        self._encoders = Encoders(home, self._notify)
        self._sessions = OpenSessions(folder, home, clock, self._notify)
        self._placeholder = unnamed_placeholder(self._project)
        self._unnamed = UnnamedConversations(self._sessions, self._placeholder)

    # A request

    def before_request(
        self, body: dict[str, Any], api: str = "chat", session: SessionRef = None, **options: Any
    ) -> dict[str, Any]:
        """Returns the body to send in place of this one. It takes the same arguments as `prepare`."""
        return self.prepare(body, api, session, **options).body

    def prepare(
        self,
        body: dict[str, Any],
        api: str = "chat",
        session: SessionRef = None,
        *,
        tenant: str | None = None,
        window: int | None = None,
        reserved: int = 0,
        offer_tools: bool = True,
        kind: Purpose = "turn",
        overflowed: bool | str = False,
        subagent: bool = False,
        host: str = "",
        server: str = "",
    ) -> PreparedRequest:
        """Returns the view of a request, and what happened to it. The body itself is left untouched.

        api: the body's format, such as `chat`, `messages` or `responses`.
        session: a name for the session. Without one, DOST knows the conversation by its history, and lets
            it reach only what that history has held. Never make a name up from the messages: pass None, and
            give the result of this method to the calls that follow.
        tenant: in a gateway, whose request this is. Nothing is shared between tenants.
        window: the model's context window, where the host knows it.
        reserved: the tokens that the host will add to the view.
        offer_tools: False where the host can run only those of DOST's tools that the body declares.
        kind: a `side` request, such as for a title, passes through. A `count` gets the view, and a host's
            own `compaction` gets one that fits. None of the three changes any state.
        overflowed: the provider has just refused this body's view as too long. Pass the refusal's text, or
            True.
        subagent: this conversation reports to another agent, so no nudge may displace its answer.
        host: the host's name, by which `dost stats` can group.
        server: the base URL that the request will be sent to.
        """
        if api not in FORMATS:
            raise ValueError(f"api must be one of {', '.join(FORMATS)}, not {api!r}")
        options = RequestOptions(window, reserved, offer_tools, kind, overflowed, subagent, host, server)
        name = self._name(session, tenant)
        prepared = self._prepare(body, api, name, options)
        if is_unnamed(name) and not tenant_of(name) and kind in ("turn", "compaction"):
            self._unnamed.note_request(prepared)
        return prepared

    def _prepare(self, body: Json, api: str, name: str, options: RequestOptions) -> PreparedRequest:
        """Tries the whole pipeline, then the previous view with the new messages, then the original."""
        config = None
        parsed = None
        with self._reporting_failures():
            config = self.settings(str(body.get("model") or ""))
            body = self._redact(body, name, config)
            if options.purpose != "side":
                parsed = Body.read(FORMATS[api], body)
            if config and parsed:
                with self._open_for_request(parsed, name, config, options) as (context, parsed):
                    name = context.session.name
                    body = parsed.json
                    with self._reporting_failures():
                        self._sessions.expire_old_sessions(config)
                        self._redactor.scrub(context.session)
                        return run_request(context, parsed, options)
                    return run_request(context, parsed, options, fallback=True)

        # The original goes out. Thinking that was signed against a view would make the provider refuse it.
        with suppress(Exception):
            if parsed and not config:
                return PreparedRequest(without_stale_thinking(parsed, lambda: self.journal(name)), name)
            if parsed and (self._sessions.latest_model(name) or self.journal(name).record()):
                return PreparedRequest(without_thinking(parsed), name)
        return PreparedRequest(dict(body) if isinstance(body, dict) else body, name)

    # What follows a request

    def call_tool(self, name: str, arguments: Mapping[str, Any] | str, session: SessionRef = None) -> str:
        """Answers the model's call to one of DOST's tools. A bad call gets advice, and does not raise."""
        values = _read_arguments(arguments)
        if values is None:
            return f"Error: the arguments of {name} must be one JSON object. Call it again."
        session = self._resolve(session)
        with self._reporting_failures(), self._open(session) as context:
            if context is None:
                return (
                    "DOST is switched off, so the whole conversation is in view. Carry on without this tool."
                )
            if session is None:
                self._notify(
                    f"DOST cannot tell which conversation has called {name}. Pass the result of `prepare`, "
                    "or a session's name, to `call_tool`."
                )
            answer = replies.answer_tool_call(context, own_name(name), values)
            answer = str(self._redact(answer, context.session.name, context.config))
            if context.unnamed_request:
                self._unnamed.note_answer(own_name(name), answer, context.unnamed_request)
            return answer
        return (
            f"Error: {name} is not available just now. Carry on without it, and read files again if need be."
        )

    def after_tool_result(self, call_id: str, failed: bool = False, session: SessionRef = None) -> None:
        """Says whether a call failed, where the request's format has no flag for that."""
        session = self._resolve(session)
        with self._reporting_failures(), self._open(session) as context:
            if context and context.own_past_only:
                self._unnamed.note_outcome(str(call_id), bool(failed), context.unnamed_request)
            elif context:
                context.session.set_outcome(str(call_id), bool(failed))

    def report_usage(
        self,
        usage: Any,
        session: SessionRef = None,
        *,
        body: dict[str, Any] | None = None,
        quota: dict[str, Any] | None = None,
    ) -> None:
        """Gives DOST the provider's counts, as a mapping or an SDK's object, and any subscriber's quota.

        They are of the request that `session` gives, or of `body`, or else of the session's latest request.
        """
        if not usage:
            return
        session = self._resolve(session)
        with self._reporting_failures(), self._open(session) as context:
            if context is None:
                return
            if body:
                key = context.session.key_of(self._redact(body, context.session.name, context.config))
            elif isinstance(session, PreparedRequest):
                key = session.record.key if session.record else None
            elif context.own_past_only:
                key = context.unnamed_request.key if context.unnamed_request else None
            else:
                key = context.session.journal.latest_key()
            if key:
                counts = usage if isinstance(usage, Mapping) else usage.model_dump()
                replies.record_usage(context, key, counts, quota)

    def on_turn_end(self, session: SessionRef = None) -> None:
        """Says that the model has answered, so that background work can start before the next turn."""
        with self._reporting_failures(), self._open(self._resolve(session)) as context:
            if context:
                replies.end_turn(context)

    def cache_refreshed(self, session: SessionRef = None) -> None:
        """Says that the host has sent the latest view again, only to keep the provider's cache alive."""
        with self._reporting_failures(), self._open(self._resolve(session)) as context:
            if context:
                replies.note_cache_refresh(context)

    def digest(self, session: SessionRef = None, *, whole: bool = False) -> str:
        """Returns the text that stands in for the folded steps, for a host's own compaction.

        With `whole`, it is a text that can replace the whole main conversation. It is "" if there is none.
        """
        with self._reporting_failures(), self._open(self._resolve(session)) as context:
            if context:
                return handover.whole_text(context) if whole else handover.folded_text(context)
        return ""

    def carry_on(self, earlier: str, session: str) -> None:
        """Says that `session` takes the place of `earlier`, as after `/clear`, so that the pins follow."""
        with self._reporting_failures(), self._open(session) as context:
            if context:
                context.session.journal.copy_pins_from(str(earlier))

    def withhold(self, value: Any, session: SessionRef = None, *, tenant: str | None = None) -> Any:
        """Masks the secrets in any JSON, for text that a host adds to a view itself."""
        return self._redact(value, self._name(session, tenant), self.settings())

    # Strategies and settings

    def register(self, strategy: object) -> None:
        """Adds a strategy: a class, an instance or a module with `@hookimpl` functions."""
        self.plugins.register(strategy)

    def tools(self) -> list[Tool]:
        """Returns the tools of the strategies that are on, for a host to declare and pass to `call_tool`."""
        config = self.settings()
        return self.plugins.tools(config) if config else []

    def settings(self, model: str = "") -> Settings | None:
        """Returns the settings in force for a model, or None if DOST is switched off or they are broken."""
        return self._settings.current(model)

    def warm_up(self, *, wait: bool = True) -> None:
        """Loads the embedding models. With `wait`, blocks until they are ready or known to be unavailable."""
        if config := self.settings():
            load = self._encoders.wait if wait else self._encoders.get
            for plugin in self.plugins.enabled(config):
                load(getattr(plugin.settings(config), "encoder", None))

    def close(self) -> None:
        """Waits for background work to finish. Call it before the process exits."""
        self._sessions.wait_for_background_work()

    # For the hosts and transports in this package

    def status(self, session: str) -> SessionStatus | None:
        """Returns None if DOST is switched off. Raises `StoreError` if the store cannot be read."""
        config = self.settings()
        if config is None:
            return None
        journal = self._sessions.journal(session, config)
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
                self.journal(self._name(session)).claim_call(call_id)

    def session_of_call(self, call_id: str) -> str | None:
        if self.settings():
            with suppress(StoreError):
                return self.store().find([call_key(call_id)]).get(call_key(call_id))
        return None

    def save_hidden_steps(self, key: str, steps: dict[str, Any], session: SessionRef) -> None:
        """Stores messages that the model saw and the host's history lacks. Raises `StoreError`.

        Any session of the same tenant that knows the key can load them, so the key must be a hash of the
        whole history before them, with the text of its tool results.
        """
        self.journal(self._name(session)).save_hidden_steps(key, steps)

    def load_hidden_steps(
        self, keys: Sequence[str], session: SessionRef, *, tenant: str | None = None
    ) -> dict[str, dict[str, Any]]:
        """Returns what was saved under these keys, by key. Raises `StoreError`."""
        return self.journal(self._name(session, tenant)).hidden_steps(keys)

    def count_unknown_format(self, path: str, host: str) -> None:
        """Counts a request that passed through because DOST does not know its format."""
        if self.settings():
            with suppress(StoreError):
                Project(self.journal(""), self._project).count_passed_through(path, host)

    def secrets(self, session: SessionRef) -> list[str]:
        """Returns what is withheld, so that a host can go on masking it if this process dies."""
        return self._redactor.secrets(self._name(session))

    # For `reports`, which reads the store. What these return follows the store's format, and may change.

    def store(self) -> Store:
        return self._sessions.store(self._settings.written() or Settings())

    def journal(self, session: str) -> Journal:
        return self._sessions.journal(session, self._settings.written() or Settings())

    # Sessions

    def _name(self, session: SessionRef, tenant: str | None = None) -> str:
        if isinstance(session, PreparedRequest):
            return session.session
        name = self._placeholder if session is None else split_request_id(str(session))[0]
        return name if tenant is None else scoped(tenant, name)

    def _resolve(self, session: SessionRef) -> SessionRef:
        return self._unnamed.latest_request() if session is None else session

    def _context(self, session: Session, config: Settings) -> SessionContext:
        return SessionContext(session, config, self.plugins, self._encoders, self._notify)

    @contextmanager
    def _open_for_request(
        self, body: Body, name: str, config: Settings, options: RequestOptions
    ) -> Iterator[tuple[SessionContext, Body]]:
        """Yields the request's session, with its lock held, and the body to serve."""
        if not is_unnamed(name):
            session = self._sessions.open(name, config)
            with session.lock:
                yield self._context(session, config), body
            return

        history = self._unnamed.parse(body, name, config)
        if answers := self._unnamed.misdirected_answers(history):
            self._notify(
                "`call_tool` was given no session, and answered for the wrong conversation. DOST has "
                "withheld that answer from the model. Pass the result of `prepare`, or a session's name, to "
                "`call_tool`."
            )
            self._redactor.add(answers, name)
            body = Body.read(body.format, self._redact(body.json, name, config)) or body
            history = self._unnamed.parse(body, name, config)
        with self._unnamed.open(history, name, config, is_turn=options.purpose == "turn") as session:
            with self._reporting_failures():
                for call_id, failed in self._unnamed.take_outcomes(history).items():
                    session.set_outcome(call_id, failed)
            yield replace(self._context(session, config), own_past_only=True), history.body

    @contextmanager
    def _open(self, reference: SessionRef) -> Iterator[SessionContext | None]:
        """Yields a session between requests, with its lock held, or None if DOST is switched off."""
        name = self._name(reference)
        config = self.settings(self._sessions.latest_model(name))
        if config is None:
            yield None
            return
        session = self._sessions.open(name, config)
        context = self._context(session, config)
        with session.lock:
            if reference is None or isinstance(reference, PreparedRequest):
                context.own_past_only = session.is_unnamed
                context.unnamed_request = reference.record if session.is_unnamed and reference else None
            # Whoever gives an unnamed session's id without a request, as `dost recall` does, has named it.
            elif (key := split_request_id(str(reference))[1]) is not None:
                context.own_past_only = True
                context.unnamed_request = session.journal.record(key) if key else None
            yield context

    def _redact(self, value: Any, name: str, config: Settings | None) -> Any:
        # While broken settings let requests through, what can still be read of them keeps secrets out.
        config = config or self._settings.salvaged()
        return self._redactor.redact(value, name, self.plugins, config, self._notify) if config else value

    # Telling the user

    @contextmanager
    def _reporting_failures(self) -> Iterator[None]:
        """Tells the user about an exception, and carries on after the `with` block."""
        try:
            yield
        except StoreError as error:
            self._notify(f"{error} Requests go out, and nothing new is pruned unless it would overflow.")
        except RecursionError:
            self._notify(f"A request is nested more than {MAX_NESTING} levels deep, so DOST let it through.")
        except Exception as error:
            self._notify(
                f"DOST could not handle a request, and let it through. {type(error).__name__}: {error}"
            )

    def _notify(self, text: str) -> None:
        """Tells the user, unless they have been told the same before."""
        text = self._redactor.mask_for_notice(text)
        if text not in self._notices and len(self._notices) < _MAX_NOTICES:
            self._notices.add(text)
            self._notify_again(text)

    def _notify_again(self, text: str) -> None:
        # A notice may be about a full disk, and go to a file on that disk.
        with suppress(OSError):
            self._send_notice(text)


def _read_arguments(arguments: Mapping[str, Any] | str) -> Mapping[str, Any] | None:
    if not isinstance(arguments, str):
        return arguments if isinstance(arguments, Mapping) else None
    try:
        values = json.loads(arguments or "{}", strict=False)
    except (ValueError, RecursionError):
        return None
    return values if isinstance(values, Mapping) else None
