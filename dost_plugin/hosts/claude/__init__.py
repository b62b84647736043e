"""Claude Code. Its requests pass through the proxy."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dost_plugin.hosts import Finding, Host, TranscriptReader
from dost_plugin.transport.clients import NetworkSettings, all_set, first_set

if TYPE_CHECKING:
    from dost_plugin.core.request import Purpose
    from dost_plugin.hosts.launch.wiring import Listen, Wired
    from dost_plugin.transport.proxy import Upstream


_COMPACTION_PROMPT = "CRITICAL: Respond with TEXT ONLY"
_SIDE_PROMPTS = ("<system-reminder>This is a side question", "[SUGGESTION MODE:")


class ClaudeCode(Host):
    name = "claude"
    session_header = "x-claude-code-session-id"
    subagent_header = "x-claude-code-agent-id"
    session_variable = "CLAUDE_CODE_SESSION_ID"
    provider_servers = ("api.anthropic.com",)
    variables = (
        "AWS_",
        "CLAUDE_CODE_CLIENT_CERT",
        "CLAUDE_CODE_CLIENT_KEY",
        "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
        "CLAUDE_CODE_DISABLE_1M_CONTEXT",
        "CLAUDE_CONFIG_DIR",
        "NODE_TLS_REJECT_UNAUTHORIZED",
    )

    def purpose_of(self, headers: Mapping[str, str], last_user_text: str) -> Purpose | None:
        declared = headers.get("x-claude-code-request-class")
        if declared == "compaction" or last_user_text.startswith(_COMPACTION_PROMPT):
            return "compaction"
        if declared == "auxiliary" or last_user_text.startswith(_SIDE_PROMPTS):
            return "side"
        return None

    def session_of_tool_call(
        self, meta: Mapping[str, Any], session_of_call: Callable[[str], str | None]
    ) -> str | None:
        # The session id in an MCP server's environment is stale after /clear or /resume.
        call_id = meta.get("claudecode/toolUseId")
        return session_of_call(str(call_id)) if call_id else None

    def project_of_hook(self, event: Mapping[str, Any]) -> str:
        # The event's `cwd` follows the agent's `cd`, so it may not be the project's folder.
        return os.environ.get("CLAUDE_PROJECT_DIR") or str(Path.cwd())

    def screen_of_hook(self, event: Mapping[str, Any]) -> str | None:
        return os.environ.get("CLAUDE_PID")

    def window(
        self, model: str, headers: Mapping[str, str], env: Mapping[str, str], stated: int | None
    ) -> int | None:
        from dost_plugin.hosts.claude.route import window

        # The stated window is that of the main agent's model, and a subagent may use another.
        return window(model, headers, env, None if self.subagent_header in headers else stated)

    def network(self, env: Mapping[str, str]) -> NetworkSettings:
        # Claude Code uses one network proxy for URLs of both schemes.
        proxy = first_set(env, "https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")
        return NetworkSettings(
            http_proxy=proxy,
            https_proxy=proxy,
            no_proxy=",".join(all_set(env, "no_proxy", "NO_PROXY")),
            authorities=all_set(env, "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"),
            client_certificate=env.get("CLAUDE_CODE_CLIENT_CERT", ""),
            client_key=env.get("CLAUDE_CODE_CLIENT_KEY", ""),
            key_passphrase=env.get("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", ""),
            verifies=env.get("NODE_TLS_REJECT_UNAUTHORIZED") != "0",
        )

    def upstream(self, url: str, cloud: str, env: Mapping[str, str]) -> Upstream:
        from dost_plugin.hosts.claude.route import upstream

        return upstream(url, cloud, env)

    def install(self, everywhere: bool) -> Iterable[str]:
        from dost_plugin.hosts.claude.install import install

        return install(everywhere)

    def uninstall(self, everywhere: bool) -> Iterable[str]:
        from dost_plugin.hosts.claude.install import uninstall

        return uninstall(everywhere)

    def before_prompt(self) -> None:
        from dost_plugin.hosts.claude.install import before_prompt

        before_prompt()

    async def wire(self, args: Sequence[str], listen: Listen, scratch: Path) -> Wired:
        from dost_plugin.hosts.claude.launch import wire

        return await wire(args, listen, scratch)

    def check(self, project: Path) -> Iterable[Finding]:
        from dost_plugin.hosts.claude.checks import check

        return check(project)

    def transcripts(self) -> TranscriptReader:
        from dost_plugin.hosts.claude.transcripts import companions, place, read, recognises

        return TranscriptReader(place, recognises, read, companions=companions)


HOST = ClaudeCode()
