"""Starts, asks and stops the background process.

Any program could be listening on the stored port. So each connection opens with a challenge, and nothing
else is sent until the other side has proved that it has the secret key.
"""

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.transport.commands import PYTHON
from dost_plugin.transport.daemon import state

_TIMEOUT_SECONDS = 45  # Hosts give a hook about 60.
_WATCH_SECONDS = 1
_KEEP_ALIVE_SECONDS = 3600
_MOST_REPLY_BYTES = 2**26


class _Connection:
    """A connection to this user's background process. Opening it raises `OSError` for any other program.

    It speaks HTTP by hand, since importing `http.client` would take as long as all the rest of a hook.
    """

    def __init__(self) -> None:
        address = state.read("address")
        if "key" not in address or "port" not in address:
            raise ConnectionError("no address is stored")
        self._key = address["key"]
        self._socket = socket.create_connection(("127.0.0.1", address["port"]), timeout=5)
        self._replies = self._socket.makefile("rb")
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            challenge = os.urandom(16).hex()
            self.greeting = self._post(f"/hello/{challenge}", {}, key="")
            if self.greeting.get("proof") != state.sign(self._key, "hello", challenge, address["port"]):
                raise ConnectionError("another program has the port")
            on_failure.pop_all()

    def ask(self, verb: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self._socket.settimeout(_TIMEOUT_SECONDS)
        return self._post(f"/control/{verb}", arguments, self._key)

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def _post(self, path: str, data: object, key: str) -> dict[str, Any]:
        body = json.dumps(data).encode()
        head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nX-Dost-Key: {key}\r\nContent-Length: {len(body)}"
        self._socket.sendall(f"{head}\r\n\r\n".encode() + body)
        try:
            length = 0
            for _ in range(100):
                line = self._replies.readline(1000).strip().lower()
                if not line:
                    break
                if line.startswith(b"content-length:"):
                    length = int(line.partition(b":")[2])
            return dict(json.loads(self._replies.read(max(0, min(length, _MOST_REPLY_BYTES)))))
        except (ValueError, TypeError, RecursionError) as error:
            raise ConnectionError("the reply is not DOST's") from error


def hello() -> dict[str, Any] | None:
    """Return the process's `pid` and when its code was `installed`, or None if it does not hold the port."""
    with suppress(OSError), closing(_Connection()) as connection:
        return connection.greeting
    return None


def ask(verb: str, **arguments: Any) -> Any:
    """Run a control verb in the process, which is started if need be. One argument is the `project`."""
    try:
        with closing(_connect()) as connection:
            answer = connection.ask(verb, arguments)
    except OSError as error:
        raise DostError(f"DOST's background process gave no answer: {error}.") from error
    if "result" not in answer:
        raise DostError(str(answer.get("message")))
    return answer["result"]


def ensure() -> None:
    """See to it that a process which is no older than this code listens at the stored address."""
    greeting = hello()
    if greeting and greeting["installed"] >= state.INSTALLED:
        return
    if greeting:
        _end(greeting["pid"])
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    has_tried = False
    while not hello():
        # The lock may be held at first by a process that is just ending, or by a client that is looking.
        if not is_running():
            if has_tried:
                log = state.folder() / "log"
                raise DostError(
                    f"DOST's background process did not start ({_last_error()}). Its log is {log}."
                )
            _start()
            has_tried = True
        if time.monotonic() > deadline:
            stop()
            raise DostError("DOST's background process did not answer, and was ended. Try again.")
        time.sleep(0.1)


def stop() -> bool:
    """Stop the process, and say whether there was one. Replies that are on their way still arrive."""
    greeting = hello()
    pid = greeting["pid"] if greeting else state.recorded_pid()
    state.record_pid(None)  # This comes first, so that `watch` does not take the stop for a crash.
    if not pid or not is_running():
        return False
    _end(pid)
    return True


def watch(announce: Callable[[], object] = lambda: None) -> None:
    """Start the process again whenever it has crashed. This never returns.

    A host retries a request by itself, so it is enough that the port soon answers again. A new process
    does not know the host's environment, so `announce` is called for each one. It is also called every
    hour, which tells the process that a session is still open.
    """
    known_pid = state.recorded_pid()
    announced = time.monotonic()
    while True:
        time.sleep(_WATCH_SECONDS)
        if state.recorded_pid() is None:
            continue
        try:
            if not is_running():
                ensure()
            pid = state.recorded_pid()
            if pid != known_pid or time.monotonic() - announced > _KEEP_ALIVE_SECONDS:
                announce()
                known_pid = pid
                announced = time.monotonic()
        except DostError:  # The hook of the next prompt tells the user.
            time.sleep(30)


def is_running() -> bool:
    from filelock import FileLock, Timeout

    if not state.folder().is_dir():
        return False
    try:
        with FileLock(state.folder() / "lock", timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # The file cannot be created, so no process holds it.
        return False


def _connect() -> _Connection:
    with suppress(OSError):
        connection = _Connection()
        if connection.greeting["installed"] >= state.INSTALLED:
            return connection
        connection.close()
    ensure()
    return _Connection()


def _start() -> None:
    """Return once the new process holds the lock, or has found that another was quicker."""
    folder = state.prepare()
    # The process outlives the host that starts it, so that host's off switch must not reach it.
    env = {name: value for name, value in os.environ.items() if name != "DOST_DISABLED"}
    env["DOST_HOME"] = str(folder.parent)
    with ExitStack() as stack:
        try:
            errors: Any = stack.enter_context((folder / "log").open("wb"))
        except OSError:
            errors = subprocess.DEVNULL
        subprocess.run(
            [*PYTHON, "dost_plugin.hosts.daemon"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd=folder,
            env=env,
            start_new_session=True,
        )


def _last_error() -> str:
    with suppress(OSError):
        if lines := (state.folder() / "log").read_text(encoding="utf-8", errors="replace").splitlines():
            return lines[-1]
    return "it left no message; the disk may be full"


def _end(pid: int) -> None:
    for how in (signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM)):
        with suppress(ProcessLookupError):
            os.kill(pid, how)
        for _ in range(100):
            has_successor = state.recorded_pid() not in (pid, None)
            if has_successor or not is_running():
                return
            time.sleep(0.1)
