"""The commands that can be typed inside a host. A prompt hook reads this, so it imports little."""

import json
import subprocess
import sys

PYTHON = [sys.executable, "-P", "-m"]
"""-P keeps the project's own files from shadowing DOST's modules."""

# Not the commands that serve, install or grant trust: those belong in a terminal.
IN_HOST = (
    *("status", "context", "stats", "sweep", "compress", "restore", "pin", "recall"),
    *("off", "on", "forget", "report", "doctor"),
)


def run_in_host(line: str, session: str, project: str, prefix: str) -> str:
    """What a line such as `pin the port is 8443` prints. `prefix` is what the user types before it."""
    asked = json.dumps({"session": session, "line": line, "prefix": prefix})
    slash = [*PYTHON, "dost_plugin", "slash"]
    return str(json.loads(subprocess.check_output(slash, input=asked, cwd=project, text=True))["output"])
