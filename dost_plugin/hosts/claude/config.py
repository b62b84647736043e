"""Claude Code's own files, and where its environment sends requests."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dost_plugin.core.errors import DostError
from dost_plugin.settings.paths import repository

VARIABLES = {
    "bedrock": "ANTHROPIC_BEDROCK_BASE_URL",
    "vertex": "ANTHROPIC_VERTEX_BASE_URL",
    "": "ANTHROPIC_BASE_URL",
}
"""The variable that holds the base URL, for each cloud and for Anthropic's own API."""
HINTS = {"CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"}
"""Turns on the headers that mark side requests. Behind a base URL they are off by default."""
MCP_TIMEOUT = {"MCP_CONNECT_TIMEOUT_MS": "30000"}
"""Claude Code waits five seconds for an MCP server. Tools that miss the first request cost a cache miss."""
_UNSUPPORTED_CLOUDS = ("FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")


class Endpoint(NamedTuple):
    variable: str
    url: str
    """That variable's value, which is empty for the default."""
    cloud: str = ""


def home(env: Mapping[str, str] = os.environ) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or _user_home(env) / ".claude").absolute()


def plugin_folder(folder: Path | None = None) -> Path:
    """Return the folder from which Claude Code loads DOST's plugin, with no flag or question."""
    return (folder or home()) / "skills" / "dost"


def state_file(env: Mapping[str, str] = os.environ) -> Path:
    """Return the file in which Claude Code notes the login, the trusted folders and its feature flags."""
    return Path(env.get("CLAUDE_CONFIG_DIR") or _user_home(env), ".claude.json")


def project_files() -> list[tuple[str, Path]]:
    """Return the project's settings files with their names in `--setting-sources`, the weakest first."""
    here = Path.cwd()
    return [
        ("project", here / ".claude" / "settings.json"),
        ("local", (repository(here) or here) / ".claude" / "settings.local.json"),
        ("local", here / ".claude" / "settings.local.json"),
    ]


def is_on(env: Mapping[str, Any], name: str) -> bool:
    return str(env.get(name)).lower() in ("1", "true", "yes", "on")


def endpoint(env: Mapping[str, Any]) -> Endpoint:
    """Return where this environment sends requests. Raises if DOST cannot stand in front of that."""
    for name in (f"CLAUDE_CODE_USE_{cloud}" for cloud in _UNSUPPORTED_CLOUDS):
        if is_on(env, name):
            raise DostError(
                f"With {name} set, Claude Code uses a provider where DOST cannot see its requests."
            )
    cloud = next((cloud for cloud in VARIABLES if is_on(env, f"CLAUDE_CODE_USE_{cloud.upper()}")), "")
    if cloud == "bedrock" and settings(home(env) / "settings.json").get("awsCredentialExport"):
        raise DostError("With `awsCredentialExport`, only Claude Code has the keys that sign its requests.")
    return Endpoint(VARIABLES[cloud], str(env.get(VARIABLES[cloud]) or ""), cloud)


def unset(defaults: dict[str, str], env: Mapping[str, Any]) -> dict[str, str]:
    """Return the defaults for which the user has set no value."""
    return {name: value for name, value in defaults.items() if name not in env}


def settings(source: str | Path) -> dict[str, Any]:
    """Read a settings file, which may be missing, or the value of `--settings`, which may be JSON itself."""
    if isinstance(source, Path) and not source.exists():
        return {}
    is_inline = str(source).lstrip().startswith("{")
    try:
        text = str(source) if is_inline else Path(source).read_text(encoding="utf-8-sig")
        found = json.loads(text if text.strip() else "{}")
        if not isinstance(found, dict) or not isinstance(found.get("env", {}), dict):
            raise ValueError("the settings and their `env` must be JSON objects")
    except (OSError, ValueError, RecursionError) as error:
        name = "--settings" if is_inline else source
        raise DostError(f"Cannot read {name}, which may name the host's base URL: {error}") from error
    return found


def _user_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())
