"""The files of DOST's plugin for Claude Code, for each of its two routes."""

import json
import sys
from pathlib import Path

from dost_plugin.settings import paths

MANIFEST = ".claude-plugin/plugin.json"
MOD = "hooks/dost.js"
SETTINGS_ROUTE_FILES = (".mcp.json", "SKILL.md")
REFUSED = "mods-are-closed"
"""The mod leaves this file when Claude Code does not let it set the base URL."""
_ABOUT = {"name": "dost", "description": "Keeps the context small. `dost uninstall claude` removes it."}


def with_mod() -> dict[str, str]:
    return {
        MANIFEST: _json(_ABOUT),
        "hooks/hooks.json": _json({"modules": ["./dost.js"]}),
        "hooks/python.js": f"export const PYTHON = {json.dumps(sys.executable)}\n",
        MOD: (paths.HOOKS / "claude" / "dost.js").read_text(encoding="utf-8"),
    }


def without_mod(commands: dict[str, str], server: dict[str, object]) -> dict[str, str]:
    """Return the files for the route through settings.json. `commands` has each hook's, by event."""

    def hook(event: str, **where: str) -> list[object]:
        return [{**where, "hooks": [{"type": "command", "command": commands[event]}]}]

    hooks = {
        "SessionStart": hook("start"),
        "UserPromptSubmit": hook("prompt"),
        "Stop": hook("stop"),
        "PreToolUse": hook("allow", matcher="^mcp__plugin_dost_dost__"),
    }
    return {
        MANIFEST: _json(_ABOUT),
        "hooks/hooks.json": _json({"hooks": hooks}),
        ".mcp.json": _json({"mcpServers": {"dost": server | {"alwaysLoad": True}}}),
        "SKILL.md": (paths.HOOKS / "claude" / "SKILL.md").read_text(encoding="utf-8"),
    }


def put(files: dict[str, str], folder: Path) -> None:
    """Write only the files that differ, since Claude Code reloads a mod whenever one is written."""
    for name, text in files.items():
        file = folder / name
        if not file.exists() or file.read_text(encoding="utf-8") != text:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"
