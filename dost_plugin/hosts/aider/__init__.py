"""aider. Its requests pass through the proxy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dost_plugin.hosts import Finding, Host, TranscriptReader
from dost_plugin.transport.clients import NetworkSettings, all_set, usual_network

if TYPE_CHECKING:
    from dost_plugin.hosts.launch.wiring import Listen, Wired
    from dost_plugin.transport.clients import SplitPrompt


class Aider(Host):
    name = "aider"

    def network(self, env: Mapping[str, str]) -> NetworkSettings:
        # These are LiteLLM's variables. SSL_VERIFY is either a boolean or the name of a file.
        verify = env.get("SSL_VERIFY", "")
        authorities = all_set(env, "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")
        if verify.lower() not in ("", "true", "false"):
            authorities += (verify,)
        return replace(
            usual_network(env),
            authorities=authorities,
            client_certificate=env.get("SSL_CERTIFICATE", ""),
            verifies=verify.lower() != "false",
        )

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
