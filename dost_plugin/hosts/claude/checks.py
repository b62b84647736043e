"""What `dost doctor` says of Claude Code: the route in use, and each known way around it."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.claude import config, plugin, policy
from dost_plugin.hosts.claude.install import receipt
from dost_plugin.hosts.claude.launch import environment, project_files, wire
from dost_plugin.hosts.daemon import health
from dost_plugin.hosts.launch.rehearsal import rehearse
from dost_plugin.reports.live.finding import Finding

_AGAIN = "Run `dost install claude`."


def check(project: Path) -> Iterator[Finding]:
    installed = receipt()
    if not installed:
        if shutil.which("claude"):
            yield rehearse("claude", wire)
        return
    env = environment(["-p"])
    try:
        variable = config.endpoint(env).variable
    except DostError as error:
        yield Finding("problem", "claude", str(error), "Change that, or run `dost uninstall claude`.")
        return
    yield from _through_settings(installed, variable) if "url" in installed else _mod()
    yield from _ways_around(env, variable, "url" in installed)


def _mod() -> Iterator[Finding]:
    folder = config.plugin_folder()
    yield Finding("ok", "claude", f"Route: the mod in {folder}, through the background process.")
    named = folder / "hooks" / "python.js"
    if (
        not named.exists()
        or not Path(json.loads(named.read_text(encoding="utf-8").partition("=")[2])).exists()
    ):
        yield Finding(
            "problem", "claude", "The Python that the mod runs is gone, so requests go around DOST.", _AGAIN
        )
    elif closed := policy.why_mods_are_closed():
        yield Finding("problem", "claude", f"Requests go around the mod, since {closed}.", _AGAIN)
    else:
        yield health.process("claude")
    text = (
        "Under --bare and --safe-mode, and before version 2.1.287, no mod loads and requests go around DOST."
    )
    yield Finding("note", "claude", text)


def _through_settings(installed: dict[str, Any], variable: str) -> Iterator[Finding]:
    file, url = config.home() / "settings.json", installed["url"]
    yield Finding("ok", "claude", f"Route: a base URL in {file}, at the background process.")
    if config.settings(file).get("env", {}).get(variable) != url:
        yield Finding(
            "problem", "claude", f"{variable} there is not DOST's, so requests go around it.", _AGAIN
        )
    else:
        yield from health.fixed_url("claude", url, file, config.plugin_folder() / plugin.LAUNCHER)
    text = (
        "A base URL in --settings, or --setting-sources without `user`, goes around DOST. "
        "Under --bare and --safe-mode no hook runs, so run `dost daemon start` first."
    )
    yield Finding("note", "claude", text)


def _ways_around(env: dict[str, Any], variable: str, fixed: bool) -> Iterator[Finding]:
    managed, local = policy.managed_files(), [file for _, file in project_files()]
    for file in dict.fromkeys([*managed, *local, config.home() / "settings.json"]):
        settings = config.settings(file)
        fix = (
            "Ask whoever manages that file."
            if file in managed
            else "Remove that, or use `dost run claude` here."
        )
        if settings.get("env", {}).get(variable) and (file in managed or (fixed and file in local)):
            yield Finding("problem", "claude", f"{file} sets {variable}, which goes around DOST.", fix)
        for switch in ("disableAllHooks", "allowManagedHooksOnly"):
            if settings.get(switch) and fixed:
                text = f"With `{switch}` in {file}, no hook serves /dost or checks DOST's port."
                yield Finding("warning", "claude", text, fix)
            elif settings.get(switch) and file in local:
                yield Finding(
                    "problem", "claude", f"With `{switch}` in {file}, requests go around DOST.", fix
                )
        if any(
            name.startswith("dost@") and not on for name, on in settings.get("enabledPlugins", {}).items()
        ):
            yield Finding(
                "problem", "claude", f"{file} switches DOST's plugin off.", "Switch it on in /plugin."
            )
    if config.is_on(env, "CLAUDE_CODE_TETHER_LIVE"):
        text = "With CLAUDE_CODE_TETHER_LIVE, the history stays on Anthropic's servers, out of DOST's reach."
        yield Finding("problem", "claude", text, "Unset it.")
