"""The checks of `dost doctor` that several hosts share. None starts a host or changes its files."""

import asyncio
import http.client
import json
import os
import shutil
import socket
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Finding, Host, host_named, hosts_with
from dost_plugin.hosts.daemon import launcher
from dost_plugin.transport.daemon import client, state
from dost_plugin.transport.proxy import Upstream
from dost_plugin.transport.proxy.network import check_connection


def check_upstream(host: str, urls: Sequence[URL], env: Mapping[str, str]) -> Finding:
    """Connect as a request would, with the host's certificates and network proxy but with no credential.

    Where the login decides between several `urls`, it is enough that one can be reached.
    """
    failures = []
    for url in urls:
        try:
            check_connection(url, env, host_named(host))
        except DostError as error:
            failures.append(str(error))
        else:
            return Finding("ok", host, f"DOST can connect to {url.origin()}.")
    fix = f"Check the base URL, and the certificate and proxy variables with which you start {host}."
    return Finding("problem", host, "\n".join(failures), fix)


def unless_unreachable(route: Iterable[Finding], connection: Finding) -> Iterator[Finding]:
    """Yield the findings about a route, none of which is ok if its upstream cannot be reached."""
    for finding in route:
        if finding.status == "ok" and connection.status != "ok":
            finding = replace(finding, status="note")
        yield finding
    yield connection


def check_background_process(host: str) -> Finding:
    if answer := client.hello():
        return Finding("ok", host, f"The background process {answer['pid']} answers.")
    if client.is_running():
        return Finding("problem", host, "The background process does not answer.", "Run `dost daemon stop`.")
    return Finding("note", host, f"The background process is not running; {host} starts it.")


def check_installed_url(host: str, url: str, config: Path, script: Path) -> Iterator[Finding]:
    """Check a base URL in a host's config file, and the launcher script that serves it."""
    install_again = f"Run `dost install {host}`."
    port = urlsplit(url).port
    python = launcher.python_of(script)
    if not python or not python.exists():
        yield Finding("problem", host, f"{script}, or the Python that it runs, is gone.", install_again)
    elif not state.destination_of(url) or state.read("address").get("port") != port:
        text = f"The background process of {state.folder()} is not at its base URL."
        yield Finding("problem", host, text, install_again)
    elif not client.is_running() and _is_taken(port):
        text = f"Another program has DOST's port {port}. The hooks stop {host} from sending it your key."
        yield Finding("problem", host, text, install_again)
    else:
        yield check_background_process(host)
    # On Linux the background process refuses other users, whatever they know.
    if os.name == "posix" and not Path("/proc/net/tcp").exists() and config.stat().st_mode & 0o044:
        text = "Other users can read the secret in its base URL, and so send requests through your DOST."
        yield Finding("warning", host, text, f"Run chmod 600 on {config}")


def check_run(host: str) -> Iterator[Finding]:
    """Check a host in which DOST is not installed, by wiring it as `dost run` would."""
    if not shutil.which(host):
        return
    upstreams: list[Upstream] = []

    async def listen(upstream: Upstream) -> str:
        upstreams.append(upstream)
        return "http://127.0.0.1"

    try:
        with tempfile.TemporaryDirectory() as scratch:
            wired = asyncio.run(host_named(host).wire([], listen, Path(scratch)))
    except DostError as error:
        yield Finding("problem", host, str(error), f"Change that, then start it with `dost run {host}`.")
        return
    if wired.refusal:
        yield Finding("warning", host, wired.refusal)
        return

    for url in (upstream.url for upstream in upstreams):
        if (
            url.scheme == "http"
            and url.host in ("127.0.0.1", "localhost")
            and (found := _check_local(host, url))
        ):
            yield found
            return
    text = f"Route: `dost run {host}`. A plain `{host}` goes around DOST."
    if host in hosts_with(Host.install):
        yield Finding("warning", host, text, f"Run `dost install {host}`.")
    else:
        yield Finding("note", host, text)
    for urls in wired.providers_in_use:
        yield check_upstream(host, urls, wired.host_env)


def _check_local(host: str, url: URL) -> Finding | None:
    """Check a base URL on this machine, which may be `dost serve`. Return None for another server."""
    try:
        # The proxy itself turns away what comes from a web page, and its answer shows what it is.
        if b"dost_error" not in _get(url, {"Origin": "null"}):
            return None
        forwarded = _get(url, {})
    except (OSError, http.client.HTTPException):
        fix = f"Start `dost serve --port {url.port} --upstream URL`, or the server that belongs there."
        return Finding("problem", host, f"Its base URL is {url.origin()}, where nothing answers.", fix)
    if b"dost_error" in forwarded:
        text = f"Its base URL is `dost serve`, at {url.origin()}. {json.loads(forwarded)['message']}"
        return Finding(
            "problem", host, text, "Check its --upstream, and its certificate and proxy variables."
        )
    return Finding("ok", host, f"Route: its base URL is `dost serve`, running at {url.origin()}.")


def _get(url: URL, headers: dict[str, str]) -> bytes:
    with closing(http.client.HTTPConnection(str(url.host), url.port, timeout=35)) as connection:
        connection.request("GET", "/", headers=headers)
        return connection.getresponse().read(10_000)


def _is_taken(port: int | None) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=2):
        return True
    return False
