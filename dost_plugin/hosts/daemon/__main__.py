"""Becomes the background process, unless there is one."""

import os
import secrets

from filelock import FileLock, Timeout

from dost_plugin.transport.daemon import state


def main() -> None:
    if hasattr(os, "fork") and os.fork():  # hosts end the whole tree of a hook's processes
        os._exit(0)
    lock = FileLock(state.prepare() / "lock", timeout=1)  # a client that only looks holds it for a moment
    try:
        lock.acquire()
    except Timeout:
        return
    # Below the ports that systems give to outgoing connections, so that it is still free after a restart.
    fresh = {"key": secrets.token_hex(32), "port": 20_000 + secrets.randbelow(12_000)}
    state.write("address", fresh | state.read("address") | {"pid": os.getpid()})
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # whoever started it waits for this pipe to close

    from dost_plugin.hosts import all_hosts
    from dost_plugin.transport.daemon.server import serve

    serve(all_hosts(), lock.release)


main()
