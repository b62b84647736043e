"""Wires Claude Code. Only the base URL changes, so its login, subscription or key, stays as it is."""

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.claude import config, route
from dost_plugin.hosts.claude.install import receipt
from dost_plugin.hosts.launch.wiring import MCP_SERVER, Listen, Wired, repository_root, take_option
from dost_plugin.transport.commands import PYTHON
from dost_plugin.transport.daemon.state import behind

# What a folder that is not trusted must not set. AWS's config can name a program to run.
_ADDRESSES = (
    *config.VARIABLES.values(),
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
)
_ERRANDS = (
    "auth",
    "config",
    "doctor",
    "install",
    "mcp",
    "plugin",
    "plugins",
    "setup-token",
    "update",
    "upgrade",
    "-v",
)


async def wire(args: Sequence[str], listen: Listen, scratch: Path) -> Wired:
    given, args = take_option(args, "--settings")  # Claude Code takes only one, so the user's joins ours
    settings = config.settings(given[-1]) if given else {}
    env = environment(args) | settings.get("env", {})
    variable, url, cloud = config.endpoint(env)

    ours = {
        variable: await listen(route.upstream(behind(url), cloud, env)),
        **config.unset(config.HINTS | config.PATIENCE, env),
    }
    settings.setdefault("env", {}).update(ours)  # a settings file would win over the process's environment
    settings.setdefault("permissions", {}).setdefault("allow", []).append("mcp__dost")
    # By this hook, pins follow /clear.
    started = {
        "type": "command",
        "command": shlex.join([*PYTHON, "dost_plugin.hosts.daemon.attached", "claude", "start"]),
    }
    settings.setdefault("hooks", {}).setdefault("SessionStart", []).append({"hooks": [started]})
    # Where DOST is installed without the mod, its plugin brings the server.
    servers = {} if "url" in receipt() else {"dost": {**MCP_SERVER, "alwaysLoad": True}}

    files = {"settings": settings, "mcp-config": {"mcpServers": servers}}
    for option, content in files.items():
        (scratch / f"{option}.json").write_text(json.dumps(content), encoding="utf-8")
    return Wired(
        [*(f"--{option}={scratch / option}.json" for option in files), *args],
        ours,
        window=route.SMALL if config.is_on(env, "CLAUDE_CODE_DISABLE_1M_CONTEXT") else None,
        errand=bool(args) and args[0] in _ERRANDS,
    )


def environment(args: Sequence[str] = ()) -> dict[str, Any]:
    """The variables that Claude Code would run with, after the `env` of each settings file."""
    chosen, _ = take_option(args, "--setting-sources")
    sources = chosen[-1] if chosen else "user,project,local"
    state = config.own_state()
    env: dict[str, Any] = dict(os.environ) | state.get("env", {})
    if "user" in sources:
        env |= config.settings(config.home() / "settings.json").get("env", {})

    here = Path.cwd()
    trusted = bool({"-p", "--print"} & set(args)) or any(
        state.get("projects", {}).get(folder.as_posix(), {}).get("hasTrustDialogAccepted")
        for folder in (here, *here.parents)
    )
    for source, file in project_files():
        its_env = config.settings(file).get("env", {}) if source in sources else {}
        changed = [name for name in _ADDRESSES if its_env.get(name, env.get(name)) != env.get(name)]
        if changed and not trusted:
            raise DostError(
                f"{file} sets {changed[0]}, which would get your credentials. "
                "Start `claude` here once and trust the folder first."
            )
        env |= its_env
    return env


def project_files() -> list[tuple[str, Path]]:
    """With their names in `--setting-sources`, the weakest first."""
    return [
        ("project", Path.cwd() / ".claude" / "settings.json"),
        ("local", repository_root() / ".claude" / "settings.local.json"),
        ("local", Path.cwd() / ".claude" / "settings.local.json"),
    ]
