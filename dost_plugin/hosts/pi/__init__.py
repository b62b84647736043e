"""pi. Its extension, in `hooks/pi/`, sends each request to a child process."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from dost_plugin.hosts import Finding, Host, TranscriptReader


class Pi(Host):
    name = "pi"
    session_variable = "PI_SESSION_ID"

    def install(self, everywhere: bool) -> Iterable[str]:
        from dost_plugin.hosts.pi.install import install

        return install(everywhere)

    def uninstall(self, everywhere: bool) -> Iterable[str]:
        from dost_plugin.hosts.pi.install import uninstall

        return uninstall(everywhere)

    def check(self, project: Path) -> Iterable[Finding]:
        from dost_plugin.hosts.pi.install import check

        return check(project)

    def transcripts(self) -> TranscriptReader:
        from dost_plugin.hosts.pi.transcripts import place, read, recognises

        return TranscriptReader(place, recognises, read)


HOST = Pi()
