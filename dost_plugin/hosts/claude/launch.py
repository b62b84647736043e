"""Prepares Claude Code for `dost run`. Only the base URL changes, so the login stays as it is."""

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.claude import config, install, policy, route
from dost_plugin.hosts.launch.wiring import MCP_SERVER, Listen, Wired, direct_to_loopback, take_option
from dost_plugin.transport.commands import PYTHON
from dost_plugin.transport.daemon.state import behind

# A folder that is not trusted must not set these. AWS's config can name a program to run.
_SENSITIVE_VARIABLES = (
    *config.VARIABLES.values(),
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
)
_OTHER_COMMANDS = (
    *("auth", "config", "doctor", "install", "mcp", "plugin", "plugins"),
    *("setup-token", "update", "upgrade", "-v"),
)


async def wire(args: Sequence[str], listen: Listen, scratch: Path) -> Wired:
    given, args = take_option(args, "--settings")  # Claude Code takes only one, so the user's joins DOST's
    settings = config.settings(given[-1]) if given else {}
    env = environment(args) | settings.get("env", {})
    variable, url, cloud = config.endpoint(env)
    if reason := policy.server_policy(env):
        return Wired([], refusal=reason)

    users_url = behind(url)
    upstream = route.upstream(users_url, cloud, env)
    dosts_env = {
        variable: await listen(upstream),
        **config.unset(config.HINTS | config.MCP_TIMEOUT, env),
        **direct_to_loopback(env),
    }
    settings.setdefault("env", {}).update(dosts_env)  # a settings file wins over the process's environment
    settings.setdefault("permissions", {}).setdefault("allow", []).append("mcp__dost")
    # This hook carries the pins over after /clear.
    command = shlex.join([*PYTHON, "dost_plugin.hosts.daemon.attached", "claude", "start"])
    hook = {"hooks": [{"type": "command", "command": command}]}
    settings.setdefault("hooks", {}).setdefault("SessionStart", []).append(hook)
    # Where DOST is installed without the mod, its plugin already brings the server.
    servers = {} if install.uses_settings(config.home()) else {"dost": {**MCP_SERVER, "alwaysLoad": True}}

    options = []
    for option, content in {"settings": settings, "mcp-config": {"mcpServers": servers}}.items():
        file = scratch / f"{option}.json"
        file.write_text(json.dumps(content), encoding="utf-8")
        options.append(f"--{option}={file}")
    return Wired(
        [*options, *args],
        dosts_env,
        host_env={name: str(value) for name, value in env.items()},
        window=route.SMALL_WINDOW if config.is_on(env, "CLAUDE_CODE_DISABLE_1M_CONTEXT") else None,
        is_conversation=not args or args[0] not in _OTHER_COMMANDS,
        providers_in_use=[[upstream.url]],
    )


def environment(args: Sequence[str] = ()) -> dict[str, Any]:
    """Return the variables that Claude Code would run with, after the `env` of each settings file."""
    chosen, _ = take_option(args, "--setting-sources")
    sources = chosen[-1] if chosen else "user,project,local"
    saved_state = config.settings(config.state_file())
    env: dict[str, Any] = dict(os.environ) | saved_state.get("env", {})
    if "user" in sources:
        env |= config.settings(config.home() / "settings.json").get("env", {})

    is_trusted = "-p" in args or "--print" in args or _is_trusted(saved_state, Path.cwd())
    for source, file in config.project_files():
        project_env = config.settings(file).get("env", {}) if source in sources else {}
        if is_trusted:
            env |= project_env
            continue
        for name in _SENSITIVE_VARIABLES:
            if project_env.get(name, env.get(name)) != env.get(name):
                raise DostError(
                    f"{file} sets {name}, which would get your credentials. "
                    "Start `claude` here once and trust the folder first."
                )
        # Its proxy or certificate could divert the credentials too, so only the choice of provider counts.
        chosen_provider = ("CLAUDE_CODE_USE_", "AWS_REGION", "CLOUD_ML_REGION")
        env |= {name: value for name, value in project_env.items() if name.startswith(chosen_provider)}
    for file in policy.managed_files():
        env |= config.settings(file).get("env", {})
    return env


def _is_trusted(saved_state: dict[str, Any], folder: Path) -> bool:
    projects = saved_state.get("projects", {})
    return any(
        projects.get(one.as_posix(), {}).get("hasTrustDialogAccepted") for one in (folder, *folder.parents)
    )
