"""Wires Codex. The provider that the user chose stays, with its login; only its base URL changes."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from dost_plugin.hosts.codex.config import base_url_key, configuration
from dost_plugin.hosts.codex.route import upstream
from dost_plugin.hosts.launch.wiring import MCP_SERVER, Listen, Wired, take_option
from dost_plugin.transport.daemon.state import behind

_GRACE = "mcp_optional_startup_grace_ms"
_ERRANDS = (
    "apply",
    "completion",
    "debug",
    "doctor",
    "features",
    "help",
    "login",
    "logout",
    "mcp",
    "update",
    "-V",
)


async def wire(args: Sequence[str], listen: Listen, scratch: Path) -> Wired:
    overrides, args = take_option(args, "-c", "--config")
    config = configuration(args, overrides)
    key = ".".join(base_url_key(config, "--oss" if "--oss" in args else None))
    ours = {
        key: await listen(upstream(behind(str(config.get(key) or "")), "", {})),
        "mcp_servers.dost.command": MCP_SERVER["command"],
        "mcp_servers.dost.args": MCP_SERVER["args"],
        # Codex strips a server's environment, and ours must find the same settings and store as the proxy.
        "mcp_servers.dost.env_vars": [
            name for name in os.environ if name.startswith(("DOST_", "XDG_", "HF_"))
        ],
        "mcp_servers.dost.omit_tools_from": ["deferred", "code_mode"],
        # Codex would wait one second, and tools that miss the first request cost a cache miss.
        _GRACE: config.get(_GRACE, 10_000),
    }
    overrides += [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in ours.items()]
    # All in one place, because overrides after a subcommand displace those before it.
    return Wired(
        [*(part for override in overrides for part in ("-c", override)), *args],
        window=config.get("model_context_window"),
        errand=bool(args) and args[0] in _ERRANDS,
    )
