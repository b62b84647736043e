"""OpenCode. Its plugin, in `hooks/opencode/`, sends each request to a child process."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from dost_plugin.hosts import Finding, Host, TranscriptReader


class OpenCode(Host):
    name = "opencode"

    def install(self, everywhere: bool) -> Iterable[str]:
        from dost_plugin.hosts.opencode.install import install

        return install(everywhere)

    def uninstall(self, everywhere: bool) -> Iterable[str]:
        from dost_plugin.hosts.opencode.install import uninstall

        return uninstall(everywhere)

    def check(self, project: Path) -> Iterable[Finding]:
        from dost_plugin.hosts.opencode.install import check

        return check(project)

    def transcripts(self) -> TranscriptReader:
        from dost_plugin.hosts.opencode.transcripts import FILES, place, read, recognises

        return TranscriptReader(place, recognises, read, patterns=FILES)


HOST = OpenCode()
