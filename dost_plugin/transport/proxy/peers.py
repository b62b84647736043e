"""Finds out whether a connection to a loopback port comes from the user who runs this process.

Every user of a machine can reach such a port. A connection whose owner cannot be found is not the user's.
"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

Address = tuple[str, int]

_SOCKET_TABLES = Path("/proc/thread-self/net")


def is_own_user(client: Address, server: Address) -> bool:
    """Check the connection between two IPv4 addresses. This blocks for a few milliseconds."""
    if sys.platform == "linux":
        return _by_socket_table(client, server)
    return _by_process_list(client, server)


def _by_socket_table(client: Address, server: Address) -> bool:
    """Linux lists every socket with its owner."""
    client_end = _as_listed(client)
    server_end = _as_listed(server)
    for _ in range(3):  # A row can be skipped if other sockets close while the table is read.
        lists_sockets = False
        for table in ("tcp", "tcp6"):
            with suppress(FileNotFoundError), (_SOCKET_TABLES / table).open(encoding="ascii") as rows:
                for row in rows:
                    if server_end not in row:
                        continue
                    lists_sockets = True
                    _, local, remote, _, _, _, _, owner, _, inode, *_ = row.split()
                    # A socket that its process has closed has no inode, and is listed as root's.
                    if local.endswith(client_end) and remote.endswith(server_end) and inode != "0":
                        return int(owner) == os.getuid()
        if not lists_sockets:  # WSL 1 and some sandboxes list none, not even the one that is listening.
            return True
    return False


def _as_listed(address: Address) -> str:
    number = int.from_bytes(socket.inet_aton(address[0]), sys.byteorder)
    return f"{number:08X}:{address[1]:04X}"


def _by_process_list(client: Address, server: Address) -> bool:
    """macOS and Windows let a user see the connections of their own processes."""
    import psutil

    user = psutil.Process().username()
    processes = [process for process in psutil.process_iter(["username"]) if process.info["username"] == user]
    for process in reversed(processes):  # A host is usually among the newest.
        with suppress(psutil.Error):
            for connection in process.net_connections("tcp"):
                if _is_at(connection.laddr, client) and _is_at(connection.raddr, server):
                    return True
    return False


def _is_at(listed: Address | tuple[()], address: Address) -> bool:
    return len(listed) == 2 and (listed[0].removeprefix("::ffff:"), listed[1]) == address
