"""Whether each host on this machine is hooked up. No check starts a program or changes a file."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Host, hosts_with
from dost_plugin.reports.live.finding import Finding


def check_hosts(project: Path) -> Iterator[Finding]:
    hosts = hosts_with(Host.check)
    for name, host in hosts.items():
        try:
            yield from host.check(project)
        except DostError as error:
            yield Finding("problem", name, str(error), "Mend that file.")
    if absent := [name for name in hosts if not shutil.which(name)]:
        yield Finding("note", "hosts", f"Not on PATH: {', '.join(absent)}.")
    yield Finding(
        "note", "hosts", "LiteLLM and mini-swe-agent attach in your own files; see if requests arrive."
    )
