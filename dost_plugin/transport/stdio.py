"""JSON lines on standard input and output, for a child process that a host's plugin keeps running.

The plugin writes `{"id", "method", "params"}`, and leaves `id` out if it wants no answer. The child answers
in order, with `{"id", "result"}` or `{"id", "error"}`. At any time it may write `{"notice"}`, which is a
message for the user. It exits when its input ends. `hooks/shared/child.js` is the other end.
"""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import Any

from dost_plugin.core.errors import DostError


def serve_child(host: str) -> None:
    """Answer the control verbs with a `Dost` of this process's own."""
    channel = Channel()

    from dost_plugin import Dost
    from dost_plugin.transport.control import Control

    with closing(Dost(notify=channel.notify)) as dost:
        dost.warm_up(wait=False)
        channel.serve(Control(dost, host).call)


class Channel:
    """Takes over this process's standard input and output."""

    def __init__(self) -> None:
        # A strategy or a library that prints or prompts must not reach the pipes, so they are moved aside.
        self._incoming = os.fdopen(os.dup(0), "rb")
        self._outgoing = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(sys.stderr.fileno(), 1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is meant for the host.
        self._writing = threading.Lock()

    def notify(self, text: str) -> None:
        self._write({"notice": text})

    def serve(self, call: Callable[[str, Mapping[str, Any]], Any]) -> None:
        """Answer each line with `call(method, params)`, until the input ends."""
        for line in self._incoming:
            message = json.loads(line)
            try:
                answer = {"result": call(message["method"], message["params"])}
            except DostError as error:
                answer = {"error": str(error)}
            except Exception as error:
                answer = {"error": f"{type(error).__name__}: {error}"}
            if "id" in message:
                self._write({"id": message["id"], **answer})

    def _write(self, message: dict[str, Any]) -> None:
        with self._writing, suppress(OSError):  # The host may have exited.
            self._outgoing.write(json.dumps(message).encode() + b"\n")
            self._outgoing.flush()
