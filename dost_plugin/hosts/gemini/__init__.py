"""Gemini CLI. Its requests pass through the proxy, which also answers DOST's tools for it.

Only with a Google login does a request name its session. With a key, the hook that `dost install` adds puts
the session's id after each prompt, and the proxy reads it there.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dost_plugin.hosts import Finding, Host, TranscriptReader
from dost_plugin.hosts.gemini.variables import BASE_URL_VARIABLES, network_of

if TYPE_CHECKING:
    from dost_plugin.core.request import Purpose
    from dost_plugin.hosts.launch.wiring import Listen, Wired
    from dost_plugin.transport.clients import NetworkSettings
    from dost_plugin.transport.proxy import Upstream

# The text of DOST's hook shares one element with that of the user's other hooks.
_SESSION_MARK = re.compile(r"<hook_context>(?:.*\n)?dost-session=([\w-]{1,100})\b", re.DOTALL)
_WORKSPACE = re.compile(rb"\*\*Workspace Directories:\*\*\\n  - ((?:[^\\\"]|\\[^n])+)\\n")
_COMPACTION_ENDINGS = ("generate the updated <state_snapshot>.", "the exact same <state_snapshot> again.")


class GeminiCli(Host):
    name = "gemini"
    variables = (*BASE_URL_VARIABLES, "GOOGLE_CLOUD_LOCATION", "NODE_TLS_REJECT_UNAUTHORIZED")

    def session_of(self, headers: Mapping[str, str], body: Mapping[str, Any]) -> str | None:
        contents = body.get("contents")
        if not _is_sender(headers) or not isinstance(contents, list):
            return None
        if body.get("session_id"):
            return str(body["session_id"])
        for content in reversed(contents):
            parts = (
                content.get("parts") if isinstance(content, dict) and content.get("role") == "user" else None
            )
            for part in reversed(parts if isinstance(parts, list) else []):
                if isinstance(part, dict) and (mark := _SESSION_MARK.match(str(part.get("text")))):
                    return mark[1]
        return None

    def purpose_of(self, headers: Mapping[str, str], last_user_text: str) -> Purpose | None:
        return "compaction" if _is_sender(headers) and last_user_text.endswith(_COMPACTION_ENDINGS) else None

    def turns_have_tools(self, headers: Mapping[str, str]) -> bool:
        return _is_sender(headers)

    def needs_tools_answered(self, headers: Mapping[str, str]) -> bool:
        # Only a settings file can give it an MCP server, and its calls to one would name no session.
        return _is_sender(headers)

    def project_of_request(self, headers: Mapping[str, str], sent: bytes) -> str | None:
        found = _WORKSPACE.search(sent)
        return str(json.loads(b'"%s"' % found[1])) if found else None

    def network(self, env: Mapping[str, str]) -> NetworkSettings:
        return network_of(env)

    def upstream(self, url: str, cloud: str, env: Mapping[str, str]) -> Upstream:
        from dost_plugin.hosts.gemini.route import Google

        return Google(env)

    def install(self, everywhere: bool) -> Iterable[str]:
        from dost_plugin.hosts.gemini.install import install

        return install()

    def uninstall(self, everywhere: bool) -> Iterable[str]:
        from dost_plugin.hosts.gemini.install import uninstall

        return uninstall()

    def before_prompt(self) -> None:
        from dost_plugin.hosts.gemini.install import before_prompt

        before_prompt()

    def hook_output(self, event: str, session: str) -> dict[str, Any]:
        from dost_plugin.hosts.gemini.install import hook_output

        return hook_output(event, session)

    async def wire(self, args: Sequence[str], listen: Listen, scratch: Path) -> Wired:
        from dost_plugin.hosts.gemini.route import wire

        return await wire(args, listen)

    def check(self, project: Path) -> Iterable[Finding]:
        from dost_plugin.hosts.gemini.checks import check

        return check(project)

    def transcripts(self) -> TranscriptReader:
        from dost_plugin.hosts.gemini.transcripts import place, read, recognises, subagent_files

        return TranscriptReader(place, recognises, read, companions=subagent_files)


def _is_sender(headers: Mapping[str, str]) -> bool:
    """A program that the agent runs may inherit the base URL, but has a user agent of its own."""
    return "geminicli" in headers.get("user-agent", "").lower()


HOST = GeminiCli()
