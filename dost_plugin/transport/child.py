"""The process that a host's plugin keeps. It answers JSON lines, in order, until its input ends.

In: `{"id", "method", "params"}`, where a method is one of `Child`'s and `id` is left out if no answer is
wanted. Out: `{"id", "result"}` or `{"id", "error"}`, and `{"notice"}` for the user at any time.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, Literal

from dost_plugin import Dost
from dost_plugin.providers.refusals import says_too_long
from dost_plugin.store.record import Record
from dost_plugin.transport.quota import read_quota

Json = dict[str, Any]


class Child:
    """What OpenCode's plugin asks. Another host's child is a subclass."""

    host = "opencode"

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._dost = Dost(notify=notify)

    def request(
        self,
        session: str,
        api: Literal["chat", "messages", "responses"],
        kind: Literal["turn", "compaction"],
        window: int | None,
        body: Json,
        failed: dict[str, bool],
        refusal: str | None = None,
        subagent: bool = False,
    ) -> Json:
        """The view, and a toast if it is a rewrite. After a `refusal`, a tighter view if that would help."""
        if refusal is not None and not says_too_long(refusal):
            return {}
        for call_id, outcome in failed.items():
            self._dost.after_tool_result(call_id, failed=outcome, session=session)
        earlier = self._dost.last_record(session)
        # The body declares those of DOST's tools that this agent is allowed, and no others may be added.
        view = self._dost.before_request(
            body,
            api=api,
            session=session,
            window=window,
            kind=kind,
            offer_tools=False,
            overflowed=bool(refusal),
            subagent=subagent,
            host=self.host,
        )
        record = self._dost.last_record(session)
        toast = self._toast(record) if record and record is not earlier else None
        return {"view": view, "toast": toast, "secrets": self._dost.secrets(session)}

    def digest(self, session: str) -> str:
        return self._dost.digest(session)

    def tools(self) -> list[str]:
        """The names of DOST's tools. It is the first question, so the encoders start to load now."""
        self._dost.warm_up(wait=False)
        return [tool.name for tool in self._dost.tools()]

    def tool(self, session: str, name: str, arguments: Json) -> str:
        return self._dost.call_tool(name, arguments, session=session)

    def usage(self, session: str, tokens: Json, headers: dict[str, str] | None = None) -> None:
        """The hosts split every provider's counts the way that Anthropic does."""
        usage = {
            "input_tokens": tokens["input"],
            "cache_read_input_tokens": tokens["cache"]["read"],
            "cache_creation_input_tokens": tokens["cache"]["write"],
            "output_tokens": tokens["output"] + tokens["reasoning"],
        }
        self._dost.report_usage(usage, session=session, quota=read_quota(headers or {}))

    def turn_end(self, session: str) -> None:
        self._dost.on_turn_end(session=session)

    def command(self, session: str, line: str) -> Json:
        slash = [sys.executable, "-P", "-m", "dost_plugin", "slash"]
        asked = json.dumps({"session": session, "line": line})
        answer: Json = json.loads(subprocess.check_output(slash, input=asked, text=True))
        return answer

    def finish(self) -> None:
        self._dost.close()

    def _toast(self, record: Record) -> str | None:
        settings, figures = self._dost.settings(record.model), record.figures
        if not (record.rewrite and settings and settings.toasts):
            return None
        return f"Sending {figures.tokens:,} of {figures.raw_tokens:,} tokens: {record.rewrite}."


def serve(kind: type[Child]) -> None:
    # Only the protocol may use the pipes: a strategy or a library that prints or prompts would break it.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is meant for the host
    lock = threading.Lock()

    def write(message: Json) -> None:
        with lock, contextlib.suppress(OSError):  # the host may exit first
            outgoing.write(json.dumps(message).encode() + b"\n")
            outgoing.flush()

    child = kind(lambda text: write({"notice": text}))
    for line in incoming:
        message = json.loads(line)
        try:
            answer = {"result": getattr(child, message["method"])(**message["params"])}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        if "id" in message:
            write({"id": message["id"], **answer})
    child.finish()
