"""What `dost doctor` says of Claude Code: the route in use, and each known way around it."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Finding, checks
from dost_plugin.hosts.claude import config, install, plugin, policy, route
from dost_plugin.hosts.claude.launch import environment
from dost_plugin.hosts.daemon import launcher
from dost_plugin.transport.daemon import state

_INSTALL_AGAIN = "Run `dost install claude`."


def check(project: Path) -> Iterator[Finding]:
    folder = config.home()
    url = install.installed_url(folder)
    has_mod = (config.plugin_folder() / plugin.MOD).exists()
    if not (url or has_mod or install.uses_settings(folder)):
        yield from checks.check_run("claude")
        return

    env = environment(["-p"])
    try:
        variable, base_url, cloud = config.endpoint(env)
        reason = policy.server_policy(env)
    except DostError as error:
        yield Finding("problem", "claude", str(error), "Change that, or run `dost uninstall claude`.")
        return
    if reason and url:
        text = f"DOST's base URL in {folder / 'settings.json'} is from an earlier install. {reason}"
        yield Finding("problem", "claude", text, "Run `dost uninstall claude`, or just start `claude` twice.")
        return
    if reason:
        yield Finding("warning", "claude", f"Requests go around the mod. {reason}")
        return

    upstream = route.upstream(state.behind(base_url), cloud, env)
    connection = checks.check_upstream("claude", [upstream.url], env)
    findings = _check_mod() if has_mod else _check_settings_route(url, variable, env)
    yield from checks.unless_unreachable(findings, connection)
    yield from _check_ways_around(env, variable, has_mod)


def _check_mod() -> Iterator[Finding]:
    folder = config.plugin_folder()
    yield Finding("ok", "claude", f"Route: the mod in {folder}, through the background process.")
    if not _python_of_mod(folder).is_file():
        text = "The Python that the mod runs is gone, so requests go around DOST."
        yield Finding("problem", "claude", text, _INSTALL_AGAIN)
    elif closed := policy.why_mods_are_closed():
        yield Finding("problem", "claude", f"Requests go around the mod, since {closed}.", _INSTALL_AGAIN)
    else:
        yield checks.check_background_process("claude")
    text = (
        "Under --bare and --safe-mode, and before version 2.1.287, no mod loads and requests go around DOST."
    )
    yield Finding("note", "claude", text)


def _python_of_mod(folder: Path) -> Path:
    try:
        declaration = (folder / "hooks" / "python.js").read_text(encoding="utf-8")
        return Path(json.loads(declaration.partition("=")[2]))
    except (OSError, ValueError):
        return folder


def _check_settings_route(url: str, variable: str, env: dict[str, Any]) -> Iterator[Finding]:
    file = config.home() / "settings.json"
    yield Finding("ok", "claude", f"Route: a base URL in {file}, at the background process.")
    if not url or config.settings(file)["env"].get(variable) != url:
        text = f"{variable} there is not DOST's, so requests go around it."
        yield Finding("problem", "claude", text, _INSTALL_AGAIN)
        return
    yield from checks.check_installed_url("claude", url, file, config.plugin_folder() / launcher.NAME)
    if install.sends_loopback_to_proxy(env):
        yield Finding("problem", "claude", "Its requests for DOST go to your network proxy.", _INSTALL_AGAIN)
    text = (
        "A base URL in --settings, or --setting-sources without `user`, goes around DOST. "
        "Under --bare and --safe-mode no hook runs, so run `dost daemon start` first."
    )
    yield Finding("note", "claude", text)
    in_shell = os.environ.get(variable)
    if in_shell and not state.is_ours(in_shell) and in_shell != state.behind(url):
        text = f"{variable} in this shell is not the base URL to which DOST forwards."
        yield Finding("warning", "claude", text, _INSTALL_AGAIN)


def _check_ways_around(env: dict[str, Any], variable: str, has_mod: bool) -> Iterator[Finding]:
    managed = policy.managed_files()
    local = [file for _, file in config.project_files()]
    for file in dict.fromkeys([*managed, *local, config.home() / "settings.json"]):
        settings = config.settings(file)
        fix = (
            "Ask whoever manages that file."
            if file in managed
            else "Remove that, or use `dost run claude` here."
        )
        own_url = str(settings.get("env", {}).get(variable) or "")
        wins_over_dost = file in managed or (file in local and not has_mod)
        if wins_over_dost and own_url and not state.is_ours(own_url):
            yield Finding("problem", "claude", f"{file} sets {variable}, which goes around DOST.", fix)
        for switch in filter(settings.get, ("disableAllHooks", "allowManagedHooksOnly")):
            if not has_mod:
                text = f"With `{switch}` in {file}, no hook serves /dost or checks DOST's port."
                yield Finding("warning", "claude", text, fix)
            elif file in local:
                yield Finding(
                    "problem", "claude", f"With `{switch}` in {file}, requests go around DOST.", fix
                )
        plugins = settings.get("enabledPlugins", {})
        if any(name.startswith("dost@") and not is_enabled for name, is_enabled in plugins.items()):
            yield Finding(
                "problem", "claude", f"{file} switches DOST's plugin off.", "Switch it on in /plugin."
            )
    if config.is_on(env, "CLAUDE_CODE_TETHER_LIVE"):
        text = "With CLAUDE_CODE_TETHER_LIVE, the history stays on Anthropic's servers, out of DOST's reach."
        yield Finding("problem", "claude", text, "Unset it.")
