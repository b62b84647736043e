"""aider. Its requests pass through the proxy."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dost_plugin.hosts import Finding, Host, TranscriptReader

if TYPE_CHECKING:
    from dost_plugin.hosts.launch.wiring import Listen, Wired
    from dost_plugin.transport.clients import SplitPrompt


class Aider(Host):
    name = "aider"

    def split_prompt(self, body: dict[str, Any]) -> SplitPrompt | None:
        from dost_plugin.hosts.aider.prompt import take_apart

        return take_apart(body)

    async def wire(self, args: Sequence[str], listen: Listen, scratch: Path) -> Wired:
        from dost_plugin.hosts.aider.launch import wire

        return await wire(args, listen, scratch)

    def check(self, project: Path) -> Iterable[Finding]:
        from dost_plugin.hosts.checks import check_run

        return check_run(self.name)

    def transcripts(self) -> TranscriptReader:
        from dost_plugin.hosts.aider.transcripts import FILES, place, read, recognises

        return TranscriptReader(place, recognises, read, patterns=FILES)


HOST = Aider()
