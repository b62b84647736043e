"""Runs the commands that can be typed inside a host. A hook imports this on each prompt, so it is light."""

import json
import subprocess
import sys

PYTHON = [sys.executable, "-P", "-m"]
"""Runs a module with this Python. `-P` keeps a project's own files from shadowing DOST's modules."""

IN_HOST = (
    "status",
    "context",
    "why",
    "recall",
    "stats",
    "report",
    "pin",
    "restore",
    "sweep",
    "compress",
    "off",
    "on",
    "forget",
    "tools",
    "plugins",
    "doctor",
)
"""The commands that serve, install or grant trust are missing on purpose. They belong in a terminal."""


def run_in_host(line: str, session: str, project: str, prefix: str) -> str:
    """Return what a line such as `pin the port is 8443` prints. `prefix` is what the user typed before it."""
    request = json.dumps({"session": session, "line": line, "prefix": prefix})
    answer = subprocess.check_output([*PYTHON, "dost_plugin", "slash"], input=request, cwd=project, text=True)
    return str(json.loads(answer)["output"])
