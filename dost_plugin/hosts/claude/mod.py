"""What the mod runs: `mod VERB`, with one JSON object in and one out. It runs before each model request."""

import json
import os
import sys
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.claude import config, plugin
from dost_plugin.hosts.launch.loopback import direct_to_loopback
from dost_plugin.transport.commands import run_in_host
from dost_plugin.transport.daemon import client, state
from dost_plugin.transport.daemon.notes import announce, follow, is_disabled


def start(project: str, session: str) -> dict[str, Any]:
    """After an upgrade of DOST, the mod's own files follow."""
    if (config.plugin_folder() / plugin.MOD).exists():
        plugin.put(plugin.with_mod(), config.plugin_folder())
    if is_disabled():  # a Claude Code that another has started inherits that one's base URL
        inherited = (name for name in config.VARIABLES.values() if state.is_ours(os.environ.get(name, "")))
        return {"active": False, "env": {name: state.behind(os.environ[name]) or None for name in inherited}}
    return {"active": os.environ.get("DOST_RUN") != "claude", "env": {}}


def route(project: str, session: str, window: int | None = None) -> dict[str, Any]:
    """All that the next request needs. `direct` is how the variables are without DOST."""
    variable, url, cloud = config.endpoint(os.environ)
    entrance = state.Entrance("claude", state.behind(url), project, cloud)
    tools = announce("claude", project, session, window)
    env = {variable: entrance.url(), **config.unset(config.HINTS, os.environ)}
    if any(name.lower().endswith("_proxy") for name in os.environ):
        env |= direct_to_loopback()
    return {
        "env": env,
        "direct": {variable: entrance.upstream or None},
        "tools": tools,
        **news(project, session),
    }


def news(project: str, session: str) -> dict[str, Any]:
    return dict(client.ask("news", project=project, session=session))


def refused(project: str, session: str) -> dict[str, Any]:
    (config.plugin_folder() / plugin.REFUSED).touch()
    return {}


def shown(project: str, session: str, screen: str, cleared: bool) -> dict[str, Any]:
    follow("claude", screen, project, session, cleared)
    return {}


def command(project: str, session: str, line: str) -> dict[str, Any]:
    return {"text": run_in_host(line, session, project, "/dost")}


def tool(project: str, session: str, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"text": client.ask("call_tool", project=project, session=session, name=name, arguments=arguments)}


def digest(project: str, session: str, call_id: str | None, words: str) -> dict[str, Any]:
    return {"text": client.ask("digest", project=project, session=session, call_id=call_id, words=words)}


_VERBS = {verb.__name__: verb for verb in (start, route, news, refused, shown, command, tool, digest)}

if __name__ == "__main__":
    if sys.argv[1] == "watch":
        client.watch()
    try:
        print(json.dumps(_VERBS[sys.argv[1]](**json.load(sys.stdin.buffer))))
    except DostError as error:
        print(json.dumps({"error": str(error)}))
