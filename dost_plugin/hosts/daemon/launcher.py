"""The script through which a host's config reaches DOST.

It stays when DOST is broken or removed, and so can still say how to take DOST out of that config. It also
keeps a hook's command the same from one installation to the next, which Codex's trust depends on.
"""

import json
import os
import shlex
import shutil
from pathlib import Path

from dost_plugin.core.errors import DostError
from dost_plugin.transport.commands import PYTHON
from dost_plugin.transport.daemon import client, state

_SCRIPT = """\
# Written by `dost install {host}`. With the argument `remove`, it takes DOST out of {host} without DOST.
if [ "$1" = remove ]; then
  {removal} && echo "DOST is out of {host}."
  exit
fi
export DOST_HOME={home} DOST_URL={url}
{python} dost_plugin.hosts.daemon.attached {host} "$1" && exit
case "$1" in
  prompt) printf '%s\\n' {blocked} ;;
  mcp) read -r _ && printf '%s\\n' {refused} ;;
esac
"""


def open_entrance(entrance: state.Entrance) -> str:
    """A base URL for a host's config."""
    if not shutil.which("sh"):
        raise DostError(f"This set-up needs `sh` on PATH. Use `dost run {entrance.host}` instead.")
    client.ensure()
    return entrance.url()


def close_entrance(url: str) -> None:
    """With the last URL that stands in a config goes the process. A mod starts it again if it needs it."""
    state.close_entrance(url)
    if all(entrance.project for entrance in state.entrances()):
        client.stop()


def write_launcher(file: Path, host: str, url: str, removal: str) -> None:
    """`removal` is a shell command that undoes the installation."""
    advice = (
        f"DOST cannot start. Install it again and run `dost install {host}`, "
        f"or take it out with: {command(file, 'remove')}"
    )
    values = {
        "home": str(state.folder().parent),
        "url": url,
        "blocked": json.dumps({"decision": "block", "reason": advice}),
        "refused": json.dumps({"jsonrpc": "2.0", "id": 0, "error": {"code": -32603, "message": advice}}),
    }
    quoted = {name: shlex.quote(value) for name, value in values.items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(mode=0o600)
    file.write_bytes(
        os.fsencode(_SCRIPT.format(host=host, removal=removal, python=shlex.join(PYTHON), **quoted))
    )


def command(file: Path, event: str) -> str:
    return shlex.join(["sh", str(file), event])
