"""What `dost doctor` says of the background process, and of a base URL in a host's config that names it."""

import os
import shlex
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from dost_plugin.reports.live.finding import Finding
from dost_plugin.transport.daemon import client, state


def process(host: str) -> Finding:
    if said := client.hello():
        return Finding("ok", host, f"The background process {said['pid']} answers.")
    if client.is_running():
        return Finding("problem", host, "The background process does not answer.", "Run `dost daemon stop`.")
    return Finding("note", host, f"The background process is not running; {host} starts it.")


def fixed_url(host: str, url: str, config: Path, launcher: Path) -> Iterator[Finding]:
    again, port = f"Run `dost install {host}`.", urlsplit(url).port
    words = shlex.split(launcher.read_text(encoding="utf-8"), comments=True) if launcher.exists() else []
    if "-P" not in words or not Path(words[words.index("-P") - 1]).exists():
        yield Finding("problem", host, f"{launcher}, or the Python that it runs, is gone.", again)
    elif not state.entrance_at(url) or state.read("address").get("port") != port:
        yield Finding(
            "problem", host, f"The background process of {state.folder()} is not at its base URL.", again
        )
    elif not client.is_running() and _is_taken(port):
        text = f"Another program has DOST's port {port}. The hooks stop {host} from sending it your key."
        yield Finding("problem", host, text, again)
    else:
        yield process(host)
    if {"http", "all"} & set(getproxies()) and not proxy_bypass("127.0.0.1"):
        text = "Its requests for DOST go to your network proxy."
        yield Finding("problem", host, text, "Add 127.0.0.1 to NO_PROXY.")
    if os.name == "posix" and not Path("/proc/net/tcp").exists() and config.stat().st_mode & 0o044:
        text = "Other users can read the secret in its base URL, and so send requests through your DOST."
        yield Finding("warning", host, text, f"Run chmod 600 on {config}")


def _is_taken(port: int | None) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=2):
        return True
    return False
