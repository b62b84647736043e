"""Codex. Its requests pass through the proxy."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dost_plugin.hosts import Finding, Host, TranscriptReader
from dost_plugin.transport.clients import NetworkSettings, all_set, usual_network

if TYPE_CHECKING:
    from dost_plugin.core.request import Purpose
    from dost_plugin.hosts.launch.wiring import Listen, Wired
    from dost_plugin.transport.proxy import Upstream


class Codex(Host):
    name = "codex"
    session_header = "thread-id"
    subagent_header = "x-openai-subagent"
    session_variable = "CODEX_THREAD_ID"
    provider_servers = ("chatgpt.com",)
    variables = ("CODEX_CA_CERTIFICATE", "CODEX_HOME")

    def purpose_of(self, headers: Mapping[str, str], last_user_text: str) -> Purpose | None:
        try:
            declared = json.loads(headers["x-codex-turn-metadata"])["request_kind"]
        except (KeyError, TypeError, ValueError, RecursionError):
            return None
        if declared == "compaction":
            return "compaction"
        if declared in ("auxiliary", "prewarm", "memory"):
            return "side"
        return None

    def must_pass_through(self, headers: Mapping[str, str]) -> bool:
        # The guardian decides whether a command may run. It must judge the evidence as Codex gave it.
        return headers.get(self.subagent_header, "").strip().lower() == "guardian"

    def session_of_tool_call(
        self, meta: Mapping[str, Any], session_of_call: Callable[[str], str | None]
    ) -> str | None:
        return str(meta["threadId"]) if meta.get("threadId") else None

    def project_of_request(self, headers: Mapping[str, str], sent: bytes) -> str | None:
        from dost_plugin.hosts.codex.route import project

        return project(headers, sent)

    def window(
        self, model: str, headers: Mapping[str, str], env: Mapping[str, str], stated: int | None
    ) -> int | None:
        from dost_plugin.hosts.codex.route import window

        return window(model, headers, env, stated)

    def network(self, env: Mapping[str, str]) -> NetworkSettings:
        authorities = all_set(env, "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE", "SSL_CERT_DIR")
        return replace(usual_network(env), authorities=authorities)

    def upstream(self, url: str, cloud: str, env: Mapping[str, str]) -> Upstream:
        from dost_plugin.hosts.codex.route import upstream

        return upstream(url, cloud, env)

    def install(self, everywhere: bool) -> Iterable[str]:
        from dost_plugin.hosts.codex.install import install

        return install(everywhere)

    def uninstall(self, everywhere: bool) -> Iterable[str]:
        from dost_plugin.hosts.codex.install import uninstall

        return uninstall(everywhere)

    def before_prompt(self) -> None:
        from dost_plugin.hosts.codex.install import before_prompt

        before_prompt()

    async def wire(self, args: Sequence[str], listen: Listen, scratch: Path) -> Wired:
        from dost_plugin.hosts.codex.launch import wire

        return await wire(args, listen, scratch)

    def check(self, project: Path) -> Iterable[Finding]:
        from dost_plugin.hosts.codex.checks import check

        return check(project)

    def transcripts(self) -> TranscriptReader:
        from dost_plugin.hosts.codex.transcripts import place, read, recognises

        return TranscriptReader(place, recognises, read)


HOST = Codex()
