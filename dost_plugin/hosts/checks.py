"""Whether each host on this machine is hooked up. No check starts a program or changes a file."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from dost_plugin import hosts
from dost_plugin.core.errors import DostError
from dost_plugin.reports.live.finding import Finding


def check_hosts(project: Path) -> Iterator[Finding]:
    for host in hosts.having("checks"):
        try:
            yield from hosts.load(host, "checks").check(project)
        except DostError as error:
            yield Finding("problem", host, str(error), "Mend that file.")
    if absent := [host for host in hosts.having("checks") if not shutil.which(host)]:
        yield Finding("note", "hosts", f"Not on PATH: {', '.join(absent)}.")
    yield Finding(
        "note", "hosts", "LiteLLM and mini-swe-agent attach in your own files; see if requests arrive."
    )
