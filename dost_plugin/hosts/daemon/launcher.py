"""What the hosts that have DOST's base URL in their config share: that URL, and the launcher script.

The host's hooks and its MCP server run the launcher, which runs `attached.py`. It lies in the host's folder,
so that it is still there when DOST is broken or removed, and can say how to take DOST out of the config.
"""

import json
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.editing import installs
from dost_plugin.transport.commands import PYTHON
from dost_plugin.transport.daemon import client, state

NAME = "dost.sh"
GOODBYE = (
    "Open sessions go on without pruning. If one is too long for that, run /compact there, "
    "or install DOST again."
)

_SCRIPT = """\
# Written by `dost install {host}`. With the argument `remove`, it takes DOST out of {host} without DOST.
export DOST_HOME={home} DOST_URL={url} DOST_UPSTREAM={upstream}
if [ "$1" = remove ]; then
  kept=$(awk {awk_program} {config}) && printf '%s\\n' "$kept" > {config} && rm -r {own_files} &&
    echo "DOST is out of {host}."
  exit
fi
{python} dost_plugin.hosts.daemon.attached {host} "$1" && exit
case "$1" in
  prompt) printf '%s\\n' {blocked} ;;
  mcp) read -r _ && printf '%s\\n' {refused} ;;
esac
"""
_RESTORE_URL = """
(at = index($0, ENVIRON["DOST_URL"])) {
  $0 = substr($0, 1, at - 1) ENVIRON["DOST_UPSTREAM"] substr($0, at + length(ENVIRON["DOST_URL"]))
}
{ print }
"""
_PLACEHOLDER = (
    "# DOST is uninstalled, but an open session still runs this file. Delete it once that has ended.\n"
)


def set_up_base_url(
    install: installs.Install,
    script: Path,
    destination: state.Destination,
    config: Path,
    awk_rules: str = "",
    own_files: Path | None = None,
) -> str:
    """Start the background process, add the launcher to an install, and return the base URL for `config`.

    `sh dost.sh remove` must work without Python. It puts the user's base URL back into `config`, after any
    `awk_rules` of the host's, and deletes `own_files`, by default the script.
    """
    host = destination.host
    if not shutil.which("sh"):
        raise DostError(f"This set-up needs `sh` on PATH. Use `dost run {host}` instead.")
    client.ensure()
    url = destination.url()
    advice = (
        f"DOST cannot start. Install it again and run `dost install {host}`, "
        f"or take it out with: {shlex.join(['sh', str(script), 'remove'])}"
    )
    values = {
        "home": state.folder().parent,
        "url": url,
        "upstream": destination.upstream,
        "config": config,
        "own_files": own_files or script,
        "awk_program": awk_rules + _RESTORE_URL,
        "blocked": json.dumps({"decision": "block", "reason": advice}),
        "refused": _mcp_refusal(advice),
    }
    quoted = {name: shlex.quote(str(value)) for name, value in values.items()}
    install.add_file(script, _SCRIPT.format(host=host, python=shlex.join(PYTHON), **quoted))
    install.record.url = url
    return url


def hook_command(script: Path, event: str) -> str:
    """Return a hook's command. It never changes, since Codex trusts a hook by its command.

    Sessions that are open during an uninstall still run it. `sh` exits with 2 on a missing script, and that
    status would block their prompts.
    """
    return shlex.join(["sh", "-c", f'test ! -f "$0" || exec sh "$0" {event}', str(script)])


def mcp_server(script: Path, host: str) -> dict[str, object]:
    """Return the `command` and `args` of DOST's MCP server."""
    refusal = shlex.quote(_mcp_refusal(f"{NAME} is gone. Run dost install {host}, or dost uninstall {host}."))
    program = f'test -f "$0" && exec sh "$0" mcp; read -r _; echo {refusal}'
    return {"command": "sh", "args": ["-c", program, str(script)]}


def users_base_url(url: str, script: Path) -> str | None:
    """Return the base URL that one of DOST's has replaced: empty for the default, and None if it is lost."""
    if destination := state.destination_of(url):
        return destination.upstream
    variables = _variables(script)
    return variables.get("DOST_UPSTREAM") if variables.get("DOST_URL") == url else None


def python_of(script: Path) -> Path | None:
    """Return the interpreter that a launcher runs."""
    words = _words(script)
    return Path(words[words.index("-P") - 1]) if "-P" in words else None


def is_from_0_2_0(script: Path) -> bool:
    variables = _variables(script)
    return "DOST_URL" in variables and "DOST_UPSTREAM" not in variables


def delete(install: installs.Install, script: Path) -> None:
    """Delete a launcher, whether or not a record lists it.

    The hooks of 0.2.0 block every prompt if their script is missing. While a session that has them is
    open, a script that does nothing stays in its place.
    """
    file = install.file(script)
    still_needed = (is_from_0_2_0(script) or file.saved_text == _PLACEHOLDER) and _is_running(script)
    file.text = _PLACEHOLDER if still_needed else None


def is_named_in(config: Path) -> bool:
    """Say whether a config mentions DOST's base URL or launcher. This also works on one that is broken."""
    with suppress(OSError):
        return bool(re.search(rb"127\.0\.0\.1:\d+/dost-[0-9a-f]{32}|[/\\]dost\.sh", config.read_bytes()))
    return False


def is_launcher(script: Path) -> bool:
    return python_of(script) is not None or is_placeholder(script)


def is_placeholder(script: Path) -> bool:
    return script.is_file() and script.read_bytes() == _PLACEHOLDER.encode()


def stop_pruning(host: str, url: str) -> None:
    """Stop pruning at a base URL, unless another install has it. Open sessions can still use it."""
    state.remove_stored_credentials()
    token = url.rpartition("/")[2]
    if url and not any(record.url.endswith(token) for record in installs.recorded(host)):
        state.disable_url(url)


def unrecorded_installs(host: str, variable: str) -> Iterator[str]:
    """Name the installs of 0.2.0 that are left. It kept no record of their folder, only of their base URL."""
    if any(destination.host == host and not destination.project for destination in state.destinations()):
        yield (
            f"DOST 0.2.0 was also installed with another {variable}. "
            f"Set that variable as it was then, and run `dost uninstall {host}` again."
        )


def _mcp_refusal(message: str) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 0, "error": {"code": -32603, "message": message}})


def _words(script: Path) -> list[str]:
    try:
        return shlex.split(script.read_text(encoding="utf-8"), comments=True)
    except (OSError, ValueError):
        return []


def _variables(script: Path) -> dict[str, str]:
    assignments = (re.fullmatch(r"(DOST_\w+)=(.*)", word) for word in _words(script))
    return {found[1]: found[2] for found in assignments if found}


def _is_running(script: Path) -> bool:
    """Say whether a session is open, which shows in the MCP server that it keeps running."""
    with suppress(OSError, subprocess.SubprocessError):
        commands = subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True, errors="replace")
        return f"{script} mcp" in commands
    return False
