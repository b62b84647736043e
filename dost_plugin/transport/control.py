"""The control verbs: everything that a host can ask of DOST from another process.

This one table serves all transports. A plugin's child process (`stdio`), the background process
(`daemon`) and the MCP server only carry a verb's name and its JSON arguments here, and the result back.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from dost_plugin import Dost
from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import DostError, StoreError
from dost_plugin.providers.refusals import says_too_long
from dost_plugin.reports.context import status_line
from dost_plugin.store.record import Record
from dost_plugin.transport.quota import read_quota

VERBS: dict[str, Callable[..., Any]] = {}
Method = TypeVar("Method", bound=Callable[..., Any])


def verb(method: Method) -> Method:
    VERBS[method.__name__] = method
    return method


class Control:
    """Answers the verbs for one project."""

    def __init__(self, dost: Dost, host: str = "", notices: list[str] | None = None) -> None:
        """
        host: the name under which the verb `request` records its requests.
        notices: the list to which `dost` adds its messages, if the host fetches them with `news`.
        """
        self.dost = dost
        self.notices = [] if notices is None else notices
        self._host = host

    def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        if name not in VERBS:
            raise DostError(f"This version of DOST has no verb {name!r}. Restart the host.")
        return VERBS[name](self, **arguments)

    # DOST's tools.

    @verb
    def tools(self) -> list[Json]:
        """Return the tools that the host should declare."""
        return [
            {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}
            for tool in self.dost.tools()
        ]

    @verb
    def call_tool(self, session: str, name: str, arguments: Json) -> str:
        return self.dost.call_tool(name, arguments, session)

    @verb
    def session_of_call(self, call_id: str) -> str | None:
        """Return the session in whose reply the proxy saw this tool call."""
        return self.dost.session_of_call(call_id)

    # Requests, for hosts whose plugin can replace a request's body.

    @verb
    def request(
        self,
        session: str,
        api: str,
        kind: Literal["turn", "compaction"],
        window: int | None,
        body: Json,
        failed: dict[str, bool],
        refusal: str | None = None,
        subagent: bool = False,
        server: str = "",
    ) -> Json:
        """Return the `view`, a `toast` for the user if old messages changed, and the withheld `secrets`.

        failed: by call id, whether each tool call since the last request failed.
        refusal: the provider's error for the previous view. If it says that the request was too long,
            the answer is a tighter view. Otherwise the answer is empty.
        """
        if refusal is not None and not says_too_long(refusal):
            return {}
        for call_id, has_failed in failed.items():
            self.dost.after_tool_result(call_id, failed=has_failed, session=session)
        prepared = self.dost.prepare(
            body,
            api,
            session,
            window=window,
            kind=kind,
            offer_tools=False,  # The body already declares those of DOST's tools that this agent may use.
            overflowed=refusal or False,
            subagent=subagent,
            host=self._host,
            server=server,
        )
        toast = self._toast(prepared.record) if prepared.record else None
        return {"view": prepared.body, "toast": toast, "secrets": self.dost.secrets(session)}

    @verb
    def unknown_format(self, path: str) -> None:
        """Count a request that went out unpruned, because DOST does not know its format."""
        self.dost.count_unknown_format(path, self._host)

    @verb
    def usage(self, session: str, tokens: Json, headers: dict[str, str] | None = None) -> None:
        """Record a reply's token counts. The hosts split every provider's counts as Anthropic does."""
        usage = {
            "input_tokens": tokens["input"],
            "cache_read_input_tokens": tokens["cache"]["read"],
            "cache_creation_input_tokens": tokens["cache"]["write"],
            "output_tokens": tokens["output"] + tokens["reasoning"],
        }
        self.dost.report_usage(usage, session, quota=read_quota(headers or {}))

    @verb
    def turn_end(self, session: str) -> None:
        self.dost.on_turn_end(session)

    @verb
    def cache_refreshed(self, session: str) -> None:
        """Record that the host sent the latest view again, only to keep the provider's cache alive."""
        self.dost.cache_refreshed(session)

    @verb
    def withhold(self, session: str, value: Any) -> Any:
        """Return any JSON value without the secrets that strategies withhold."""
        return self.dost.withhold(value, session)

    # Sessions.

    @verb
    def inherit_pins(self, session: str, earlier: str) -> None:
        """Give a new session the pins of the one that it replaces, or was forked from."""
        status = self.dost.status(session)
        # A fork names its parent each time it is resumed. A pin that was removed since must stay removed.
        if status and status.latest is None:
            self.dost.carry_on(earlier, session)

    @verb
    def status(self, session: str) -> str:
        """Return one line for the host's status bar."""
        try:
            return status_line(self.dost, session)
        except StoreError:  # The engine's own notice gives the cause.
            return "DOST: its store cannot be used"

    @verb
    def news(self, session: str) -> Json:
        """Return the `status` line, unless the user has hidden it, and the `notices` not yet shown."""
        settings = self.dost.settings()
        status = self.status(session) if settings and settings.toasts else None
        notices = self.notices[:]
        del self.notices[: len(notices)]  # Another thread may have added one meanwhile.
        return {"status": status, "notices": notices}

    @verb
    def digest(self, session: str) -> str:
        """Return the text that stands in for the folded steps of the latest view."""
        return self.dost.digest(session)

    @verb
    def summary(self, session: str, since: float = 0, call_id: str | None = None, text: str = "") -> str:
        """Return a text that can replace the whole history, for the host's own compaction.

        It is empty if DOST has missed part of that history. To check, the host gives the time of its
        latest request (`since`), or its latest tool call and some of the user's latest `text`.
        """
        status = self.dost.status(session)
        if status is None or status.controls.off or status.latest is None or status.latest.time < since:
            return ""
        if (call_id or text) and not self.dost.has_seen(session, call_id=call_id, text=text):
            return ""
        return self.dost.digest(session, whole=True)

    def _toast(self, record: Record) -> str | None:
        settings = self.dost.settings(record.model)
        if not (record.rewrite and settings and settings.toasts):
            return None
        return f"Sending {record.figures.tokens:,} of {record.figures.raw_tokens:,} tokens: {record.rewrite}."
