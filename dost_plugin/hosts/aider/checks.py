"""What `dost doctor` says of aider."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from dost_plugin.hosts.aider.launch import wire
from dost_plugin.hosts.launch.rehearsal import rehearse
from dost_plugin.reports.live.finding import Finding


def check(project: Path) -> Iterator[Finding]:
    if shutil.which("aider"):
        yield rehearse("aider", wire)
