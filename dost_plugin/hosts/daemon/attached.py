"""Answers the hooks and the MCP server of a host whose config holds DOST's base URL.

The launcher script runs `attached HOST EVENT`, with that URL in `DOST_URL`. The hooks of all these hosts
have the same format. A prompt is stopped only if sending it would fail or do harm, and then with a line that
says what mends that.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Host, all_hosts, host_named
from dost_plugin.transport.commands import IN_HOST, PYTHON, run_in_host
from dost_plugin.transport.daemon import client, state
from dost_plugin.transport.daemon.notes import announce, follow, is_disabled

# DOST's own tools change nothing of the user's.
_ALLOW_TOOL = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}


def main(name: str, event: str, *arguments: str) -> None:
    host = host_named(name)
    if event == "mcp":
        _serve_tools(host)
        return
    if event == "watch":
        _watch(host, *arguments)
        return
    details = json.load(sys.stdin.buffer)
    try:
        answer = _answer(host, event, details)
    except DostError as error:
        answer = _block(str(error)) if event == "prompt" else {"systemMessage": str(error)}
    print(json.dumps(answer))


def _answer(host: Host, event: str, details: dict[str, Any]) -> dict[str, Any]:
    session = details["session_id"]
    project = host.project_of_hook(details)
    if event == "allow":
        return _ALLOW_TOOL
    if event == "stop":
        return _show(_status_lines(host, project, session))
    if event == "prompt" and (output := _run_command(str(details["prompt"]), session, project)) is not None:
        return _block(output)

    remarks = []
    with suppress(DostError, OSError):  # pins that cannot be carried over must not stop the prompt
        was_cleared = event == "start" and details.get("source") == "clear"
        remarks.append(follow(host.name, host.screen_of_hook(details), project, session, was_cleared))
    if not _is_under_dost_run(host):
        _prepare(host, project, session)
        if event == "start" and os.environ.get("DOST_HOST_PID") and os.name == "posix":
            _watch_in_background(host, project, session)
    fields = host.hook_output(event, session)
    remarks.append(fields.get("systemMessage"))
    return fields | _show([remark for remark in remarks if remark])


def _run_command(prompt: str, session: str, project: str) -> str | None:
    """Run a prompt such as `/dost status`, and return its output. Return None if it is for the model."""
    words = prompt.split()
    # Without a slash, "dost is slow here" is meant for the model.
    is_bare_command = words[:1] == ["dost"] and (len(words) == 1 or words[1] in ("help", *IN_HOST))
    if words[:1] != ["/dost"] and not is_bare_command:
        return None
    try:
        return run_in_host(prompt.strip().removeprefix(words[0]), session, project, words[0])
    except (OSError, subprocess.SubprocessError):
        return "That command failed. Run `dost doctor` in a terminal."


def _status_lines(host: Host, project: str, session: str) -> list[str]:
    if _is_under_dost_run(host) or is_disabled():
        return []
    news = client.ask("news", project=project, session=session)
    return [line for line in (*news["notices"], news["status"]) if line]


def _prepare(host: Host, project: str, session: str | None = None) -> None:
    """Make sure that the host may send its key to the URL in its config: it must lead to this user's DOST."""
    try:
        announce(host.name, project, session)
    except DostError as error:
        if not client.hello():  # a process that answers still forwards the request
            raise DostError(f"{error} To go on without DOST, run `dost uninstall {host.name}`.") from error
    url = os.environ["DOST_URL"]
    destination = state.destination_of(url)
    if not destination or destination.url() != url:
        raise DostError(
            f"DOST is no longer at {url.rpartition('/')[0]}, and another program there would get your key. "
            f"Run `dost install {host.name}`, and start {host.name} again."
        )
    host.before_prompt()  # this comes last, since it may uninstall the hook that makes the checks above


def _serve_tools(host: Host) -> None:
    project = host.project_of_hook({})
    try:
        if not _is_under_dost_run(host):
            _prepare(host, project)
            # Where hooks are switched off, nothing else says which project the first session is in.
            if session := os.environ.get(host.session_variable):
                with suppress(DostError):
                    announce(host.name, project, session)
    except DostError as error:  # a host shows why a server refused its first call, but not its stderr
        first_call = json.loads(sys.stdin.buffer.readline())
        refusal = {"code": -32603, "message": str(error)}
        print(json.dumps({"jsonrpc": "2.0", "id": first_call["id"], "error": refusal}))
        return
    threading.Thread(target=client.watch, args=(partial(announce, host.name, project),), daemon=True).start()

    import asyncio

    from dost_plugin.transport.mcp_server import serve

    ask = _offer_no_tools if is_disabled() else partial(client.ask, project=project)
    asyncio.run(serve(ask, all_hosts(), None))


def _watch_in_background(host: Host, project: str, session: str) -> None:
    """A host without DOST's MCP server has nothing else that restarts the background process in mid-turn."""
    with suppress(OSError):
        subprocess.Popen(
            [*PYTHON, __spec__.name, host.name, "watch", project, session],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )


def _watch(host: Host, project: str, session: str) -> None:
    """Keep the background process running until the host has ended."""
    announce_session = partial(announce, host.name, project, session)
    threading.Thread(target=client.watch, args=(announce_session,), daemon=True).start()
    with suppress(OSError):
        while True:
            os.kill(int(os.environ["DOST_HOST_PID"]), 0)  # Signal 0 only asks whether the process exists.
            time.sleep(1)


def _offer_no_tools(verb: str, **arguments: object) -> list[object]:
    return []


def _is_under_dost_run(host: Host) -> bool:
    return os.environ.get("DOST_RUN") == host.name


def _show(lines: list[str]) -> dict[str, Any]:
    return {"systemMessage": "\n".join(lines)} if lines else {}


def _block(text: str) -> dict[str, Any]:
    """The user sees the text, and no request is made."""
    return {"decision": "block", "reason": text}


if __name__ == "__main__":
    main(*sys.argv[1:])
