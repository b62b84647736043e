"""Prepares Codex for `dost run`. The user's provider stays, with its login. Only its base URL changes."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from dost_plugin.hosts.codex import config, route
from dost_plugin.hosts.launch.wiring import (
    LOOPBACK,
    MCP_SERVER,
    Listen,
    Wired,
    direct_to_loopback,
    take_option,
)
from dost_plugin.transport.daemon.state import behind

_STARTUP_GRACE = "mcp_optional_startup_grace_ms"
_OTHER_COMMANDS = (
    *("apply", "completion", "debug", "doctor", "features", "help"),
    *("login", "logout", "mcp", "update", "-V"),
)


async def wire(args: Sequence[str], listen: Listen, scratch: Path) -> Wired:
    overrides, args = take_option(args, "-c", "--config")
    settings = config.configuration(args, overrides)
    key = ".".join(config.base_url_key(settings, "--oss" if "--oss" in args else None))
    exemptions = direct_to_loopback()
    if exemptions["NO_PROXY"] == "*":  # which Codex does not apply to addresses
        exemptions["NO_PROXY"] = f"*,{LOOPBACK}"
    if config.sends_loopback_to_proxy(config.environment(os.environ | exemptions)):
        refusal = (
            f"NO_PROXY in {config.home() / '.env'} lacks 127.0.0.1, so your network proxy would get the "
            "requests for DOST. Add that address there."
        )
        return Wired([], refusal=refusal)

    users_url = behind(str(settings.get(key) or ""))
    dosts_settings = {
        key: await listen(route.upstream(users_url, "", os.environ, settings)),
        "mcp_servers.dost.command": MCP_SERVER["command"],
        "mcp_servers.dost.args": MCP_SERVER["args"],
        # Codex strips a server's environment, and DOST's must find the same settings and store as the proxy.
        "mcp_servers.dost.env_vars": [
            name for name in os.environ if name.startswith(("DOST_", "XDG_", "HF_"))
        ],
        "mcp_servers.dost.omit_tools_from": ["deferred", "code_mode"],
        # Codex would wait one second, and tools that miss the first request cost a cache miss.
        _STARTUP_GRACE: settings.get(_STARTUP_GRACE, 10_000),
    }
    overrides += [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in dosts_settings.items()]
    # All overrides go in one place, because those after a subcommand displace those before it.
    options = [part for override in overrides for part in ("-c", override)]
    return Wired(
        [*options, *args],
        exemptions,
        host_env=config.environment(),
        window=settings.get("model_context_window"),
        is_conversation=not args or args[0] not in _OTHER_COMMANDS,
        providers_in_use=[route.provider_urls(users_url)],
    )
