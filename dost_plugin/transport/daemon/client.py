"""Starts, asks and stops the background process."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.transport.commands import PYTHON
from dost_plugin.transport.daemon import state

_PATIENCE = 45  # seconds; hosts give a hook about 60
_WATCH_EVERY = 1


def hello() -> dict[str, Any] | None:
    """What the process says of itself. None unless whoever has the port proves that it has the key."""
    address, challenge = state.read("address"), os.urandom(16).hex()
    with suppress(OSError, ValueError, KeyError, TypeError):
        said = dict(_post(address["port"], f"/hello/{challenge}", {}, "", timeout=5))
        if said["proof"] == state.sign(address["key"], "hello", challenge, address["port"]):
            return said
    return None


def ensure() -> None:
    """Afterwards a process that is no older than this code listens at the stored address."""
    said = hello()
    if said and said["installed"] >= state.INSTALLED:
        return
    if said:
        _end(said["pid"])
    log = state.prepare() / "log"
    if not is_running():
        with log.open("wb") as errors:
            subprocess.run(  # returns once the process, or a twin that was quicker, holds the lock
                [*PYTHON, "dost_plugin.hosts.daemon"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=state.folder(),
                env=_own_environment(),
                start_new_session=True,
            )
    deadline = time.monotonic() + _PATIENCE
    while not hello():
        if not is_running():
            cause = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
            raise DostError(f"DOST's background process did not start ({cause}). Its log is {log}.")
        if time.monotonic() > deadline:
            stop()
            raise DostError("DOST's background process did not answer, and was ended. Try again.")
        time.sleep(0.1)


def ask(call: str, **arguments: Any) -> Any:
    """Runs a method of `projects.OpenProject` in the process. The arguments include its `project`."""
    ensure()
    address = state.read("address")
    try:
        return _post(address["port"], f"/control/{call}", arguments, address["key"], _PATIENCE)["result"]
    except (OSError, ValueError, KeyError) as error:
        raise DostError(f"DOST's background process gave no answer: {error!r}.") from error


def stop() -> bool:
    """Says whether there was a process. Replies that are on their way still arrive."""
    address = state.read("address")
    pid = address.pop("pid", None)
    if pid:
        state.write("address", address)  # first, so that `watch` takes it for no crash
    if running := bool(pid) and is_running():
        _end(pid)
    return running


def watch() -> None:
    """Never returns. A host retries by itself after a crash, so it is enough that the port answers soon."""
    while True:
        time.sleep(_WATCH_EVERY)
        try:
            if state.read("address").get("pid") and not is_running():
                ensure()
        except DostError:  # the next prompt's hook tells the user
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


def _end(pid: int) -> None:
    for how in (signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM)):
        with suppress(ProcessLookupError):
            os.kill(pid, how)
        for _ in range(100):
            if not is_running() or state.read("address").get("pid", pid) != pid:
                return
            time.sleep(0.1)


def _own_environment() -> dict[str, str]:
    """The process outlives the host that starts it, so it takes no switch of that one's."""
    kept = {name: value for name, value in os.environ.items() if name != "DOST_DISABLED"}
    return kept | {"DOST_HOME": str(state.folder().parent)}


def _post(port: int, path: str, data: object, key: str, timeout: float) -> Any:
    """By hand, since importing `http.client` would take as long as all the rest of a hook."""
    body = json.dumps(data).encode()
    head = f"POST {path} HTTP/1.0\r\nHost: 127.0.0.1\r\nX-Dost-Key: {key}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", port), timeout) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode() + body)
        with connection.makefile("rb") as reply:
            return json.loads(reply.read(2**26).partition(b"\r\n\r\n")[2])
