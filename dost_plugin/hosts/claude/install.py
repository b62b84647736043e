"""Installs DOST in Claude Code: as a mod, or where mods are closed, by a base URL in settings.json."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.claude import config, plugin, policy
from dost_plugin.hosts.claude.route import upstream
from dost_plugin.hosts.claude.settings_edit import set_env, unset_env
from dost_plugin.hosts.daemon import launcher
from dost_plugin.hosts.editing.files import write
from dost_plugin.transport.daemon import state

_EMPTY = "{}\n"


def install(everywhere: bool) -> Iterator[str]:
    folder = config.plugin_folder()
    earlier = receipt()
    if not earlier and folder.exists():
        raise DostError(f"{folder} exists and is not DOST's. Move it away first.")
    config.endpoint(dict(os.environ) | config.settings(_settings_file()).get("env", {}))
    closed = "it is too old for mods" if policy.is_too_old() else policy.why_mods_are_closed()
    made = earlier.get("made", [str(one) for one in folder.parents if not one.exists()])
    refused = [plugin.REFUSED] if (folder / plugin.REFUSED).exists() else []
    try:
        if closed:
            _through_settings(earlier, made, refused)
        else:
            _restore_settings(earlier)
            _replace_files(plugin.with_mod(), {"made": made})
    except OSError as error:
        raise DostError(f"Cannot write {error.filename}: {error.strerror}.") from error
    if closed:
        yield f"Claude Code cannot use DOST's mod, since {closed}."
        yield f"DOST is enabled in {_settings_file()} and {folder} instead. Start `claude` as usual."
    else:
        yield f"DOST is enabled as a mod, in {folder}. Start `claude` as usual."


def uninstall(everywhere: bool) -> Iterator[str]:
    if not (earlier := receipt()):
        yield "DOST was not enabled in Claude Code."
        return
    _restore_settings(earlier)
    shutil.rmtree(config.plugin_folder())
    for folder in (config.home() / "plugins/data/dost-skills-dir", *map(Path, earlier["made"])):
        with suppress(OSError):  # it holds more by now
            folder.rmdir()
    launcher.close_entrance(earlier.get("url", ""))
    yield "DOST is removed from Claude Code. Restart it."
    yield "A long session may be past the window without it: run /compact there before you restart."


def receipt() -> dict[str, Any]:
    """Empty if DOST is not installed. It has a `url` where the route is that of settings.json."""
    return config.settings(config.plugin_folder() / plugin.RECEIPT)


def _through_settings(earlier: dict[str, Any], made: list[str], kept: list[str]) -> None:
    file, script = _settings_file(), config.plugin_folder() / plugin.LAUNCHER
    own = _without_dost(earlier)
    blank = not (own and own.strip())
    text = own if own and not blank else _EMPTY
    # A shell inside Claude Code has DOST's own variables, so only the files can leave a default open.
    in_files = config.own_state().get("env", {}) | json.loads(text).get("env", {})
    env = dict(os.environ) | in_files
    variable, before, cloud = config.endpoint(env)
    before = state.behind(before)
    direct = upstream(before, cloud, env)
    url = launcher.open_entrance(state.Entrance("claude", before, "", cloud))
    values = {variable: url} | config.unset(config.HINTS | config.PATIENCE, in_files)
    text, typed = set_env(text, values)

    commands = {event: launcher.command(script, event) for event in ("start", "prompt", "stop", "allow")}
    undo = {"made": made, "url": url, "values": values, "typed": typed} | ({"blank": own} if blank else {})
    _replace_files(plugin.without_mod(commands) | dict.fromkeys(kept, ""), undo)
    launcher.write_launcher(script, "claude", url, _removal(url, before or str(direct.url)))
    write(file, text, new_mode=0o600)
    state.close_entrance(earlier.get("url", ""), url)


def _restore_settings(earlier: dict[str, Any]) -> None:
    if "url" in earlier:
        own = _without_dost(earlier)
        if own is None:
            _settings_file().unlink(missing_ok=True)
        else:
            write(_settings_file(), own)
        state.close_entrance(earlier["url"])


def _without_dost(earlier: dict[str, Any]) -> str | None:
    """The text of settings.json; None where there would be no such file."""
    file = _settings_file()
    config.settings(file)  # names the line of a mistake
    text = file.read_bytes().decode("utf-8-sig") if file.exists() else None
    if text and text.strip() and "url" in earlier:
        text = unset_env(text, earlier["values"], earlier["typed"])
    return earlier.get("blank", text) if text == _EMPTY else text


def _replace_files(files: dict[str, str], undo: dict[str, Any]) -> None:
    folder = config.plugin_folder()
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(mode=0o700, parents=True)
    plugin.put({plugin.RECEIPT: json.dumps(undo), **files}, folder)


def _removal(url: str, direct: str) -> str:
    file, folder = shlex.quote(str(_settings_file())), shlex.quote(str(config.plugin_folder()))
    sed = shlex.quote(f"s|{url}|{re.sub(r'([&|])', lambda found: chr(92) + found[1], direct)}|")
    return f"""kept=$(sed {sed} {file}) && printf '%s\\n' "$kept" > {file} && rm -r {folder}"""


def _settings_file() -> Path:
    return config.home() / "settings.json"
