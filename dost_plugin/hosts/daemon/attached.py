"""What a host runs when its config holds DOST's base URL: `attached HOST start|prompt|stop|allow|mcp`.

The launcher runs this, with that URL in `DOST_URL`. Claude Code's and Codex's hooks speak alike.
"""

import json
import os
import sys
import threading
from functools import partial
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import all_hosts, host_named
from dost_plugin.transport.commands import IN_HOST, run_in_host
from dost_plugin.transport.daemon import client, state
from dost_plugin.transport.daemon.notes import announce, follow, is_disabled


def main(host: str, event: str) -> None:
    if event == "mcp":
        _serve_tools(host)
        return
    told = json.load(sys.stdin.buffer)
    session, project = told["session_id"], host_named(host).project_of_hook(told)
    try:
        answer = _EVENTS[event](host, project, session, told)
    except DostError as error:
        answer = _blocked(str(error)) if event == "prompt" else {"systemMessage": str(error)}
    print(json.dumps(answer))


def _start(host: str, project: str, session: str, told: dict[str, Any]) -> dict[str, Any]:
    screen = host_named(host).screen_of_hook(told)
    remark = follow(host, screen, project, session, cleared=told.get("source") == "clear")
    if os.environ.get("DOST_RUN") != host:
        _open(host, project, session)
    return {"systemMessage": remark} if remark else {}


def _prompt(host: str, project: str, session: str, told: dict[str, Any]) -> dict[str, Any]:
    typed = str(told["prompt"]).strip()
    word, name = [*typed.split(maxsplit=2), "", ""][:2]
    # Without a slash, "dost is slow here" is meant for the model.
    if word == "/dost" or (word == "dost" and name in ("", "help", *IN_HOST)):
        return _blocked(run_in_host(typed.removeprefix(word), session, project, word))
    return _start(host, project, session, {})


def _stop(host: str, project: str, session: str, told: dict[str, Any]) -> dict[str, Any]:
    if os.environ.get("DOST_RUN") == host or state.note(host, "session", session).get("disabled"):
        return {}
    news = client.ask("news", project=project, session=session)
    lines = [*news["notices"], *filter(None, [news["status"]])]
    return {"systemMessage": "\n".join(lines)} if lines else {}


def _allow(host: str, project: str, session: str, told: dict[str, Any]) -> dict[str, Any]:
    """For DOST's own tools, which change nothing of the user's."""
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}


_EVENTS = {"start": _start, "prompt": _prompt, "stop": _stop, "allow": _allow}


def _blocked(text: str) -> dict[str, Any]:
    """The user sees the text, and no request is made."""
    return {"decision": "block", "reason": text}


def _open(host: str, project: str, session: str | None = None) -> None:
    """The host is about to send its key to the URL in its config, so that must be this user's DOST."""
    try:
        announce(host, project, session)
    except DostError as error:
        raise DostError(f"{error} To go on without DOST, run `dost uninstall {host}`.") from error
    url = os.environ["DOST_URL"]
    if not (entrance := state.entrance_at(url)) or entrance.url() != url:
        raise DostError(
            f"DOST is no longer at {url.rpartition('/')[0]}, and another program there would get your key. "
            f"Run `dost install {host}`, and start {host} again."
        )


def _serve_tools(host: str) -> None:
    project = host_named(host).project_of_hook({})
    try:
        _open(host, project)
    except DostError as error:  # a host shows why a server refused its first call, and not its stderr
        first = json.loads(sys.stdin.buffer.readline())
        refusal = {"code": -32603, "message": str(error)}
        print(json.dumps({"jsonrpc": "2.0", "id": first["id"], "error": refusal}))
        return
    threading.Thread(target=client.watch, args=[partial(announce, host, project)], daemon=True).start()

    import asyncio

    from dost_plugin.transport.mcp_server import serve

    asyncio.run(
        serve(_no_tools if is_disabled() else partial(client.ask, project=project), all_hosts(), None)
    )


def _no_tools(call: str, **arguments: object) -> list[object]:
    return []


if __name__ == "__main__":
    main(*sys.argv[1:])
