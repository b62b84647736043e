"""Whose process is at the other end of a loopback connection. Only Linux tells."""

import os
from contextlib import suppress
from pathlib import Path


def is_another_users(their_port: int, our_port: int) -> bool:
    theirs, ours = f"0100007F:{their_port:04X}", f"0100007F:{our_port:04X}"
    for table in ("tcp", "tcp6"):
        with suppress(OSError), Path("/proc/net", table).open(encoding="ascii") as rows:
            for row in (row.split() for row in rows if theirs in row):
                if row[1].endswith(theirs) and row[2].endswith(ours) and row[3] == "01":  # established
                    return int(row[7]) != os.getuid()
    return False
