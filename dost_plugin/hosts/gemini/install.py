"""Puts DOST into Gemini CLI's settings, and takes it out again.

The base URL goes into `modelConfigs`, as an option of the main conversation's requests. A variable in `.env`
would not do: a project's own `.env` hides the user's, and a base URL there changes how Gemini CLI signs in.
The user's own base URL thus stays where it is, and the hook reports it with the rest of the environment.

The hooks start the background process and check the route before each prompt. They are in the settings and
also in an extension, because the first kind is off in a folder that is not trusted, and the second can be
switched off by an option. Where both are on, Gemini CLI runs each hook once.

No file can change the shell's `NO_PROXY`, and without loopback in it Gemini CLI would hand its requests for
DOST, and the key, to a network proxy. So the base URL is void whenever a proxy variable is set, unless DOST
has seen that loopback is exempt. The hook keeps that up to date.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.daemon import launcher
from dost_plugin.hosts.editing import installs, mentions, strings_in
from dost_plugin.hosts.editing.config_file import ConfigFile
from dost_plugin.hosts.gemini.config import Config, home, system_files
from dost_plugin.hosts.gemini.variables import PROXY_VARIABLES, has_proxy, sends_loopback_to_proxy
from dost_plugin.hosts.launch.wiring import LOOPBACK
from dost_plugin.transport.daemon import state

OVERRIDES = ("modelConfigs", "customOverrides")
_HOOKS = {"SessionStart": "start", "BeforeAgent": "prompt", "AfterAgent": "stop"}
_HOOK_MARKER = f"{os.sep}{launcher.NAME}"
# Gemini CLI expands these variables, and only `core` matches. So DOST steps aside in a sandbox, in GitHub
# Actions, where hooks cannot see the environment, and under `dost run`, which has a proxy of its own.
_SCOPE = "${SANDBOX:-}${GITHUB_SHA:-}${DOST_RUN:-}core"
_SCOPE_MARKER = "${DOST_RUN:-}"
# For `sh dost.sh remove`: make the scope one that never matches.
_AWK_RULES = '{ sub(/DOST_RUN:-[}]core/, "DOST_RUN:-}removed") }'
_UNLESS_PROXY = "".join(f"${{{name}:-}}" for name in PROXY_VARIABLES)
# The hook's command sets this if its session has loaded a scope that holds behind a network proxy too.
_BEHIND_PROXY = "DOST_BEHIND_PROXY"
# It counts only where the shell sets neither spelling, so it never takes an exemption away.
_NO_PROXY_LINE = f"no_proxy={LOOPBACK} # keeps requests for DOST off a network proxy"
_USE_RUN = "Start it with `dost run gemini`, which needs no install."
NOT_EXEMPT = (
    "DOST stays out of Gemini CLI's requests, because they would reach it through your network proxy. "
    f"Add {LOOPBACK} to NO_PROXY in your shell, or start it with `dost run gemini`."
)


def install() -> Iterator[str]:
    config = Config.load(home().parent)
    if config.uses_google_login():
        raise DostError(
            "With a Google login, Gemini CLI fetches your organisation's controls before any hook could "
            f"start DOST. {_USE_RUN}"
        )
    if config.is_sandboxed():
        raise DostError("Gemini CLI is set to run in its sandbox, from which it cannot reach DOST.")
    if obstacle := find_obstacle(config):
        raise DostError(f"{obstacle} {_USE_RUN}")

    env = config.environment(trusted=True)
    if _has_no_proxy_line():
        env = {name: value for name, value in env.items() if name != "no_proxy" or name in os.environ}
    adds_exemption = has_proxy(env) and "NO_PROXY" not in env and "no_proxy" not in env
    is_exempt = adds_exemption or not sends_loopback_to_proxy(env)
    _install(home(), behind_proxy=has_proxy(env) and is_exempt, adds_exemption=adds_exemption)
    yield f"DOST is enabled in {home() / 'settings.json'}. Start `gemini` as usual."
    if not is_exempt:
        yield NOT_EXEMPT


def uninstall() -> Iterator[str]:
    folders = [folder for folder in installs.places("gemini", home()) if is_installed(folder)]
    yield from installs.each_place(folders, _uninstall_from)
    if folders:
        yield "Open sessions go on without pruning. If one is too long for that, run /compress there."
    else:
        yield f"DOST was not enabled in {home()}."


def before_prompt() -> None:
    """Check the route from inside a session. Raises if the prompt must not be sent."""
    config = Config.load()
    if _why_not_routed(config):
        return
    installs.remember("gemini", home())
    if _hides_environment(config):
        raise DostError(f"{find_obstacle(config)} Run `dost uninstall gemini`. {_USE_RUN}")
    if sends_loopback_to_proxy(os.environ):
        _install(home(), behind_proxy=False)
        raise DostError("This session would send your key to your network proxy. Start `gemini` again.")


def hook_output(event: str, session: str) -> dict[str, Any]:
    """Mark each prompt with its session. At the start, tell the user if requests will go around DOST."""
    config = Config.load()
    reason = "" if os.environ.get("DOST_RUN") == "gemini" else _why_not_routed(config)
    if event == "prompt" and not reason and not config.uses_google_login():
        context = {"hookEventName": "BeforeAgent", "additionalContext": f"dost-session={session}"}
        return {"hookSpecificOutput": context}
    if event != "start" or not reason:
        return {}
    if reason == NOT_EXEMPT and not sends_loopback_to_proxy(os.environ):
        _install(home(), behind_proxy=True)
        reason = (
            "DOST has seen that loopback is exempt from your network proxy, and prunes from the next start."
        )
    return {"systemMessage": reason}


def _why_not_routed(config: Config) -> str:
    """Return why the session that runs this hook does not use the installed base URL. Empty if it does."""
    if os.environ.get("DOST_RUN"):
        return "This Gemini CLI was started inside another `dost run`, so its requests go around DOST."
    if config.uses_google_login():
        return f"With a Google login, a plain `gemini` goes around DOST. {_USE_RUN}"
    if has_proxy(os.environ) and not os.environ.get(_BEHIND_PROXY):
        return NOT_EXEMPT
    return ""


def find_obstacle(config: Config) -> str:
    """Return the setting that an install would break, or that would break it. Empty if there is none."""
    if _hides_environment(config):
        return "Gemini CLI hides variables from hooks, so DOST cannot see your network proxy or certificates."
    if config.get("hooksConfig", "enabled") is False or "dost" in (
        config.get("hooksConfig", "disabled") or ()
    ):
        return "Gemini CLI's hooks are off, and DOST needs one to start."
    if config.get("security", "allowedExtensions") or config.get("admin", "extensions", "enabled") is False:
        return "Gemini CLI's settings allow no extension of DOST's."
    for path in system_files():
        if ConfigFile(path).get(*OVERRIDES):
            return f"{path} sets model overrides, and Gemini CLI cannot merge DOST's with them."
    for keys, text in strings_in(config.get("modelConfigs")):
        if keys[-1] == "baseUrl" and text and not state.is_ours(text):
            return "Gemini CLI's `modelConfigs` already has a base URL."
    return ""


def is_installed(folder: Path) -> bool:
    if installs.record_of("gemini", folder) or launcher.is_launcher(folder / launcher.NAME):
        return True
    return mentions(ConfigFile(folder / "settings.json").get(*OVERRIDES), _SCOPE_MARKER)


def installed_url(overrides: Any) -> str:
    """Return DOST's base URL among the model overrides, or an empty string if it is not there."""
    return next((text for _, text in strings_in(overrides) if state.is_ours(text)), "")


def _install(folder: Path, *, behind_proxy: bool, adds_exemption: bool = False) -> None:
    path = folder / "settings.json"
    script = folder / launcher.NAME
    with installs.editing("gemini", folder) as editing:
        _remove_unrecorded(editing, folder)
        url = launcher.set_up_base_url(editing, script, state.Destination("gemini", ""), path, _AWK_RULES)
        override = {
            "match": {
                "isChatModel": True,
                "overrideScope": _SCOPE if behind_proxy else _UNLESS_PROXY + _SCOPE,
            },
            "modelConfig": {"generateContentConfig": {"httpOptions": {"baseUrl": url}}},
        }
        editing.add_item(path, OVERRIDES, override, _SCOPE_MARKER)

        hooks = {event: [_hook_group(script, name, behind_proxy)] for event, name in _HOOKS.items()}
        for event, [group] in hooks.items():
            editing.add_item(path, ("hooks", event), group, _HOOK_MARKER)
        manifest = {"name": "dost", "version": "1", "description": "Keeps the agent's context small."}
        for file, content in zip(_extension_files(folder), (manifest, {"hooks": hooks}), strict=True):
            editing.add_file(file, json.dumps(content, indent=2) + "\n")

        if adds_exemption:
            editing.add_line(_env_file(folder), _NO_PROXY_LINE)
        old_url = installed_url(editing.file(path).get_saved(*OVERRIDES)) or editing.earlier.url
    launcher.stop_pruning("gemini", old_url)


def _uninstall_from(folder: Path) -> list[str]:
    path = folder / "settings.json"
    with installs.editing("gemini", folder) as editing:
        _remove_unrecorded(editing, folder)
        old_url = installed_url(editing.file(path).get_saved(*OVERRIDES)) or editing.earlier.url
    launcher.stop_pruning("gemini", old_url)
    return [f"DOST is removed from {path}."]


def _remove_unrecorded(editing: installs.Install, folder: Path) -> None:
    """Remove the entries of an install whose record is lost."""
    file = editing.file(folder / "settings.json")
    markers = {OVERRIDES: _SCOPE_MARKER} | {("hooks", event): _HOOK_MARKER for event in _HOOKS}
    for keys, marker in markers.items():
        if mentions(file.get(*keys), marker):
            file.remove_items(keys, marker)
            file.remove_if_empty(keys)
    manifest, hooks = _extension_files(folder)
    if _HOOK_MARKER in (editing.file(hooks).text or ""):
        for path in (hooks, manifest):
            editing.file(path).text = None
            editing.remove_when_empty(path.parent)
    editing.file(_env_file(folder)).remove_line(_NO_PROXY_LINE)
    if launcher.is_launcher(folder / launcher.NAME):
        launcher.delete(editing, folder / launcher.NAME)


def _hook_group(script: Path, event: str, behind_proxy: bool) -> dict[str, Any]:
    variables = f"DOST_HOST_PID=$PPID {_BEHIND_PROXY}={'1' if behind_proxy else ''}"
    command = f'test -n "$SANDBOX$GITHUB_SHA" || {variables} {launcher.hook_command(script, event)}'
    return {"hooks": [{"name": "dost", "type": "command", "command": command}]}


def _extension_files(folder: Path) -> tuple[Path, Path]:
    extension = folder / "extensions" / "dost"
    return extension / "gemini-extension.json", extension / "hooks" / "hooks.json"


def _env_file(folder: Path) -> Path:
    """Return the user's own `.env`. A new one in Gemini CLI's folder would hide that in the home folder."""
    in_home = folder.parent / ".env"
    return in_home if in_home.is_file() and not (folder / ".env").is_file() else folder / ".env"


def _has_no_proxy_line() -> bool:
    return _NO_PROXY_LINE in (ConfigFile(_env_file(home())).text or "")


def _hides_environment(config: Config) -> bool:
    return bool(config.get("security", "environmentVariableRedaction", "enabled"))
