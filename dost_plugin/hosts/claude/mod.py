"""The Python side of DOST's mod for Claude Code, `hooks/claude/dost.js`.

The mod keeps `python -m dost_plugin.hosts.claude.mod` running for the whole session and speaks JSON lines
to it, so that no process is started for a request. It starts a new one when Claude Code's environment
changes, so `os.environ` here is the host's. With a verb as its argument, the module answers once and exits.
"""

import json
import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.claude import config, plugin, policy
from dost_plugin.hosts.editing import installs
from dost_plugin.hosts.launch.wiring import direct_to_loopback
from dost_plugin.transport.commands import run_in_host
from dost_plugin.transport.daemon import client, state
from dost_plugin.transport.daemon.notes import announce, follow, is_disabled
from dost_plugin.transport.stdio import Channel

Json = dict[str, Any]


class Mod:
    """Answers the mod. `call` runs the method that a verb names."""

    def __init__(self) -> None:
        self._announce_again: Callable[[], object] | None = None

    def start(self, project: str, session: str) -> Json:
        """Say whether the mod should route requests. After an upgrade of DOST, also renew the mod's files."""
        if _is_installed():
            installs.remember("claude", config.home())
            with suppress(OSError):  # On a full disk the older files go on working.
                plugin.put(plugin.with_mod(), config.plugin_folder())
        if is_disabled():
            return {"active": False, "env": _without_dost()}
        return {"active": os.environ.get("DOST_RUN") != "claude", "env": {}}

    def route(self, project: str, session: str, window: int | None = None) -> Json:
        """Return the `env` that sends the next request to DOST, and as `direct` the one that does not.

        This runs before every request. It fails unless this user's DOST holds the port, since the host
        is about to send its key there.
        """
        variable, url, cloud = config.endpoint(os.environ)
        upstream = state.behind(url)
        direct = {variable: upstream or None}
        try:
            _check_route(upstream)
            answer = announce("claude", project, session, window, news=True)
            base_url = state.Destination("claude", upstream, project, cloud).url()
        except DostError as error:
            return {"error": str(error), "direct": direct}
        self._watch(partial(announce, "claude", project, session, window))

        # The exemption comes before the base URL, so that no request in between reaches a network proxy.
        has_proxy = any(name.lower().endswith("_proxy") for name in os.environ)
        env = direct_to_loopback() if has_proxy else {}
        env |= config.unset(config.HINTS, os.environ)
        env[variable] = base_url
        return {**answer, "env": env, "direct": direct}

    def news(self, project: str, session: str) -> Json:
        return dict(client.ask("news", project=project, session=session))

    def refused(self, project: str, session: str) -> Json:
        """Record that Claude Code did not let the mod set the base URL, for the next `dost install`."""
        with suppress(OSError):
            (config.plugin_folder() / plugin.REFUSED).touch()
        return {}

    def shown(self, project: str, session: str, screen: str, cleared: bool) -> Json:
        """Record that a screen now shows this session."""
        follow("claude", screen, project, session, cleared)
        return {}

    def command(self, project: str, session: str, line: str) -> Json:
        return {"text": run_in_host(line, session, project, "/dost")}

    def tool(self, project: str, session: str, name: str, arguments: Json) -> Json:
        text = client.ask("call_tool", project=project, session=session, name=name, arguments=arguments)
        return {"text": text}

    def digest(self, project: str, session: str, call_id: str | None, words: str) -> Json:
        """Return a summary for a compaction, if DOST has seen this tool call and these words of the user."""
        return {"text": client.ask("summary", project=project, session=session, call_id=call_id, text=words)}

    def _watch(self, announce_again: Callable[[], object]) -> None:
        """Keep the background process running while a reply is on its way, and between requests."""
        is_first = self._announce_again is None
        self._announce_again = announce_again
        if is_first:
            threading.Thread(target=client.watch, args=[self._after_restart], daemon=True).start()

    def _after_restart(self) -> None:
        if self._announce_again:
            self._announce_again()

    def call(self, verb: str, arguments: Mapping[str, Any]) -> Any:
        try:
            return getattr(self, verb)(**arguments)
        except DostError as error:
            return {"error": str(error)}


def _is_installed() -> bool:
    return (config.plugin_folder() / plugin.MOD).exists()


def _check_route(upstream: str) -> None:
    """Raise `DostError` if this session's requests must go straight to the provider."""
    if not _is_installed():
        raise DostError("DOST has been uninstalled.")
    if reason := policy.server_policy(os.environ):
        raise DostError(reason)
    if state.has_login(upstream):  # The URL would be written to disk.
        raise DostError("Claude Code's base URL holds a login. Have it send that in a header instead.")


def _without_dost() -> dict[str, str | None]:
    """A Claude Code that another one has started inherits its base URL. Return the user's own."""
    inherited = [name for name in config.VARIABLES.values() if state.is_ours(os.environ.get(name, ""))]
    return {name: state.behind(os.environ[name]) or None for name in inherited}


def main(verb: str | None = None) -> None:
    mod = Mod()
    if verb is None:
        Channel().serve(mod.call)
    else:
        print(json.dumps(mod.call(verb, json.load(sys.stdin.buffer))))


if __name__ == "__main__":
    main(*sys.argv[1:])
