"""Installs DOST in Claude Code: as a mod, or where mods are closed, with a base URL in settings.json."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import host_named
from dost_plugin.hosts.claude import config, plugin, policy
from dost_plugin.hosts.daemon import launcher
from dost_plugin.hosts.editing import installs
from dost_plugin.hosts.launch import wiring
from dost_plugin.transport.daemon import state

_RECEIPT = "installed.json"
"""The file in the plugin's folder in which 0.2.0 noted what it had changed."""


def install(everywhere: bool) -> Iterator[str]:
    folder = config.home()
    plugin_folder = config.plugin_folder()
    if _is_someone_elses(plugin_folder):
        raise DostError(f"{plugin_folder} exists and is not DOST's. Move it away first.")
    env = user_environment()
    config.endpoint(env)
    if reason := policy.server_policy(env):
        if installed_url(folder):
            yield from uninstall_from(folder)
        raise DostError(reason)

    closed = "it is too old for mods" if policy.is_too_old() else policy.why_mods_are_closed()
    _install(folder, as_mod=not closed)
    if closed:
        yield f"Claude Code cannot use DOST's mod, since {closed}."
        yield f"DOST is enabled in {folder / 'settings.json'} and {plugin_folder} instead."
        yield "Start `claude` as usual."
    else:
        yield f"DOST is enabled as a mod, in {plugin_folder}. Start `claude` as usual."


def uninstall(everywhere: bool) -> Iterator[str]:
    folders = [folder for folder in installs.places("claude", config.home()) if _has_anything(folder)]
    yield from installs.each_place(folders, uninstall_from)
    state.disable_project_urls("claude")
    yield launcher.GOODBYE if folders else f"DOST was not enabled in {config.home()}."
    yield from launcher.unrecorded_installs("claude", "CLAUDE_CONFIG_DIR")


def uninstall_from(folder: Path) -> list[str]:
    url = installed_url(folder)
    with installs.editing("claude", folder) as editing:
        remarks = _remove_unrecorded(editing, folder)
    with suppress(OSError):  # Claude Code makes this folder for every plugin
        (folder / "plugins/data/dost-skills-dir").rmdir()
    launcher.stop_pruning("claude", url or editing.earlier.url)
    return [f"DOST is removed from {folder}.", *remarks]


def before_prompt() -> None:
    """Check the route of settings.json from inside a session. Raises if the prompt must not be sent."""
    folder = config.home()
    installs.remember("claude", folder)
    if reason := policy.server_policy(os.environ):
        raise DostError(leave_for_policy(reason, os.environ))
    if not wiring.has_proxy(os.environ, "https", "http", "all"):
        return
    if sends_loopback_to_proxy(os.environ):
        _install(folder, as_mod=False)
        raise DostError(
            "Your network proxy would get the requests for DOST, which has now exempted itself. "
            "Start `claude` again. If that does not help, add 127.0.0.1 to the project's NO_PROXY."
        )
    # DOST's spelling of the variable is a copy of the user's list, and that list may have grown.
    record = installs.record_of("claude", folder)
    for change in record.changes if record else []:
        if change.path[-1:] and change.path[-1] in wiring.NO_PROXY_NAMES:
            if set(wiring.proxy_exemptions(os.environ)) - set(change.value.split(",")):
                with suppress(DostError):
                    _install(folder, as_mod=False)
            return


def leave_for_policy(reason: str, env: Mapping[str, str]) -> str:
    """Take DOST's base URL out of settings.json, and return what to tell a session that started with it."""
    folder = config.home(env)
    try:
        if installed_url(folder):
            uninstall_from(folder)
    except DostError as error:
        return f"{reason} {error} Run `dost uninstall claude`, and start `claude` again."
    return f"{reason} Quit, and start plain `claude` again. If you set a base URL by hand, remove it first."


def installed_url(folder: Path) -> str:
    """Return DOST's base URL in settings.json, or an empty string if it is not there."""
    env = config.settings(folder / "settings.json").get("env", {})
    urls = (str(env.get(variable, "")) for variable in config.VARIABLES.values())
    return next(filter(state.is_ours, urls), "")


def uses_settings(folder: Path) -> bool:
    """Say whether the plugin is the one with hooks and an MCP server, and not the mod."""
    return (config.plugin_folder(folder) / ".mcp.json").exists()


def user_environment() -> dict[str, Any]:
    """Return the variables that Claude Code has outside any project, with the user's own base URL."""
    env: dict[str, Any] = dict(os.environ) | config.settings(config.state_file()).get("env", {})
    env |= config.settings(config.home() / "settings.json").get("env", {})
    for variable in config.VARIABLES.values():
        if state.is_ours(url := str(env.get(variable, ""))):
            env[variable] = launcher.users_base_url(url, config.plugin_folder() / launcher.NAME) or ""
    return env


def sends_loopback_to_proxy(env: Mapping[str, str]) -> bool:
    """Claude Code joins the lists of both spellings, and uses even `HTTPS_PROXY` for a plain HTTP URL."""
    exempt = wiring.proxy_exemptions(env)
    return wiring.has_proxy(env, "https", "http", "all") and exempt != ["*"] and wiring.LOOPBACK not in exempt


def _install(folder: Path, as_mod: bool) -> None:
    earlier_url = installed_url(folder)
    plugin_folder = config.plugin_folder(folder)
    with installs.editing("claude", folder) as editing:
        _remove_unrecorded(editing, folder)
        files = plugin.with_mod() if as_mod else _add_base_url(editing, folder)
        if (plugin_folder / plugin.REFUSED).exists():
            files[plugin.REFUSED] = ""
        for name, text in files.items():
            editing.add_file(plugin_folder / name, text)
    launcher.stop_pruning("claude", earlier_url or editing.earlier.url)


def _add_base_url(editing: installs.Install, folder: Path) -> dict[str, str]:
    """Point settings.json at the background process, and return the plugin's files for that route."""
    file = folder / "settings.json"
    script = config.plugin_folder(folder) / launcher.NAME
    # A shell inside Claude Code has DOST's own variables, so only the files show what the user has set.
    in_files = config.settings(config.state_file()).get("env", {}) | (editing.file(file).get("env") or {})
    env = dict(os.environ) | in_files
    variable, users_url, cloud = config.endpoint(env)
    users_url = state.behind(users_url)
    host_named("claude").upstream(users_url, cloud, env)  # refuses a bad URL now, and not on each request

    destination = state.Destination("claude", users_url, "", cloud)
    url = launcher.set_up_base_url(editing, script, destination, file, own_files=script.parent)
    editing.set_value(file, ("env", variable), url, marker=url)
    for name, value in config.unset(config.HINTS | config.MCP_TIMEOUT, in_files).items():
        editing.set_value(file, ("env", name), value)
    spelling = _spelling_to_set(editing, env)
    editing.set_value(file, ("env", spelling), wiring.direct_to_loopback(env)[spelling])

    commands = {event: launcher.hook_command(script, event) for event in ("start", "prompt", "stop", "allow")}
    return plugin.without_mod(commands, launcher.mcp_server(script, "claude"))


def _spelling_to_set(editing: installs.Install, env: Mapping[str, Any]) -> str:
    """Choose between `NO_PROXY` and `no_proxy`.

    A variable in settings.json hides the shell's. Claude Code reads both spellings, so DOST takes the one
    that the user does not set, and their own list stays in force when they change it.
    """
    for change in editing.earlier.changes:
        for spelling in wiring.NO_PROXY_NAMES:
            if change.path == ["env", spelling] and env.get(spelling) == change.value:
                return spelling  # this runs inside Claude Code, and the value is DOST's own
    return "NO_PROXY" if "no_proxy" in env and "NO_PROXY" not in env else "no_proxy"


def _has_anything(folder: Path) -> bool:
    plugin_folder = config.plugin_folder(folder)
    has_plugin = plugin_folder.exists() and not _is_someone_elses(plugin_folder)
    return (
        has_plugin
        or bool(installs.record_of("claude", folder))
        or launcher.is_named_in(folder / "settings.json")
    )


def _is_someone_elses(plugin_folder: Path) -> bool:
    if not plugin_folder.exists() or launcher.is_placeholder(plugin_folder / launcher.NAME):
        return False
    if installs.record_of("claude", plugin_folder.parents[1]) or (plugin_folder / _RECEIPT).exists():
        return False
    return "dost uninstall" not in config.settings(plugin_folder / plugin.MANIFEST).get("description", "")


def _remove_unrecorded(editing: installs.Install, folder: Path) -> list[str]:
    """Remove what no record lists: an install of 0.2.0, or one whose record is lost. Return any warnings."""
    plugin_folder = config.plugin_folder(folder)
    script = plugin_folder / launcher.NAME
    remarks = []
    if receipt := config.settings(plugin_folder / _RECEIPT):
        _undo_receipt(editing, receipt, folder)

    settings = editing.file(folder / "settings.json")
    for variable in config.VARIABLES.values():
        if not state.is_ours(url := str(settings.get("env", variable))):
            continue
        users_url = launcher.users_base_url(url, script)
        if users_url:
            settings.put(("env", variable), users_url)
        else:
            settings.remove(("env", variable))
        if users_url is None:
            remarks.append(
                f"If you had your own {variable} in {settings.path}, set it again: its record is lost."
            )
        for name, value in (config.HINTS | config.MCP_TIMEOUT).items():
            if settings.get("env", name) == value:
                settings.remove(("env", name))
        settings.remove_if_empty(("env",))

    if not _is_someone_elses(plugin_folder):
        for name in (*plugin.with_mod(), *plugin.SETTINGS_ROUTE_FILES, plugin.REFUSED, _RECEIPT):
            editing.file(plugin_folder / name).text = None
            editing.remove_when_empty((plugin_folder / name).parent)
        launcher.delete(editing, script)
    return remarks


def _undo_receipt(editing: installs.Install, receipt: dict[str, Any], folder: Path) -> None:
    settings = editing.file(folder / "settings.json")
    file = str(settings.path)
    record = installs.Record("claude", str(folder), new_folders=receipt.get("made", []))
    typed = receipt.get("typed", {})  # each replaced member as `"name": value`, and `env` if that was new
    for name, value in receipt.get("values", {}).items():
        change = installs.Change("value", file, ["env", name], value, existing_depth=int("env" not in typed))
        if typed.get(name) and settings.text:
            # The member gets its own spacing back, unless the file has been reformatted since.
            settings.text = settings.text.replace(f"{json.dumps(name)}: {json.dumps(value)}", typed[name])
            change.replaced = json.dumps(json.loads(f"{{{typed[name]}}}")[name])
        record.changes.append(change)
    if "blank" in receipt:
        record.blank_files[file] = receipt["blank"]
    editing.undo(record)
