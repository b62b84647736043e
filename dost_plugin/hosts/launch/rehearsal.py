"""What `dost doctor` says of a host that `dost run` can start."""

import asyncio
import http.client
import tempfile
from contextlib import closing
from pathlib import Path

from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Host, hosts_with
from dost_plugin.hosts.launch.wiring import Wire
from dost_plugin.reports.live.finding import Finding
from dost_plugin.transport.proxy import Upstream

_LOOPBACK = ("127.0.0.1", "localhost")


def rehearse(program: str, wire: Wire) -> Finding:
    """Wires the host as `dost run` would, to learn where its own settings send requests."""
    targets: list[URL] = []

    async def listen(upstream: Upstream) -> str:
        targets.append(upstream.url)
        return "http://127.0.0.1"

    async def wire_it(scratch: Path) -> None:
        await wire([], listen, scratch)

    try:
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(wire_it(Path(scratch)))
    except DostError as error:
        return Finding(
            "problem", program, str(error), f"Change that, then start it with `dost run {program}`."
        )
    for url in (url for url in targets if url.scheme == "http" and url.host in _LOOPBACK):
        try:
            if _is_dost(url):
                return Finding(
                    "ok", program, f"Route: its base URL is `dost serve`, running at {url.origin()}."
                )
        except (OSError, http.client.HTTPException):
            fix = f"Start `dost serve --port {url.port} --upstream URL`, or the server that belongs there."
            return Finding("problem", program, f"Its base URL is {url.origin()}, where nothing answers.", fix)
    text = f"Route: `dost run {program}`. A plain `{program}` goes around DOST."
    if program in hosts_with(Host.install):
        return Finding("warning", program, text, f"Run `dost install {program}`.")
    return Finding("ok", program, text)


def _is_dost(url: URL) -> bool:
    """The proxy turns a web page's request away by itself, so this one never reaches a provider."""
    with closing(http.client.HTTPConnection(str(url.host), url.port, timeout=2)) as connection:
        connection.request("GET", "/", headers={"Origin": "null"})
        return b"dost_error" in connection.getresponse().read(1000)
