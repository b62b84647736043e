"""Becomes the background process, unless one is running already."""

import os

from filelock import FileLock, Timeout

from dost_plugin.transport.daemon import state


def main() -> None:
    # A host ends the whole tree of a hook's processes, so this one leaves that tree.
    if hasattr(os, "fork") and os.fork():
        os._exit(0)
    lock = FileLock(state.prepare() / "lock", timeout=1)  # A client that only looks holds it for a moment.
    try:
        lock.acquire()
    except Timeout:
        return
    state.record_pid(os.getpid())
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Whoever started this process waits for the pipe to close.

    import asyncio

    from dost_plugin.hosts import all_hosts
    from dost_plugin.transport.daemon.server import Daemon

    asyncio.run(Daemon(all_hosts()).run(lock.release))


main()
