"""Puts DOST into Codex's config.toml, and takes it out again."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import host_named
from dost_plugin.hosts.codex import config
from dost_plugin.hosts.daemon import launcher
from dost_plugin.hosts.editing import KeyPath, installs, mentions, strings_in
from dost_plugin.transport.daemon import state
from dost_plugin.transport.daemon.notes import variable_names

if TYPE_CHECKING:
    from dost_plugin.hosts.editing.config_file import ConfigFile

_SERVER = ("mcp_servers", "dost")
_HOOK_MARKER = f"{os.sep}{launcher.NAME}"  # this much of the path survives quoting, and a move of HOME
_HOOKS = {"SessionStart": "start", "UserPromptSubmit": "prompt", "Stop": "stop"}
# Codex strips a server's environment, and this server may be what starts the background process.
_PASSED_VARIABLES = [
    *("DOST_DISABLED", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_OFFLINE"),
    *variable_names(host_named("codex")),
]
_SERVER_OPTIONS = {
    "env_vars": _PASSED_VARIABLES,
    "required": True,  # the first request then waits for the server, and so for the background process
    "startup_timeout_sec": 60,
    "omit_tools_from": ["deferred", "code_mode"],
}
# Codex expands the variables at each start, so the user's own exemptions stay in force as they change.
_NO_PROXY_LINE = 'NO_PROXY="127.0.0.1,${NO_PROXY},${no_proxy}" # keeps requests for DOST off a network proxy'
# curl and git take `*` for all hosts only where it stands alone, and they read this spelling first.
_WILDCARD_LINE = 'no_proxy="${NO_PROXY}" # keeps your own value for the commands that Codex runs'
# For `sh dost.sh remove`: drop the server, each hook that stands alone, and a base URL that replaced none.
_AWK_RULES = r"""
/^\[\[hooks\./ {
  header = $0
  if ((getline) <= 0) $0 = ""
  if (/\/dost\.sh/ && gsub(/command *=/, "&") == 1) { in_server = 0; next }
  print header
  in_server = 0
}
/^\[/ { in_server = /^\[mcp_servers\.dost[].]/ }
in_server && !/^#/ { next }
/^[^{]*base_url/ && index($0, ENVIRON["DOST_URL"]) && ENVIRON["DOST_UPSTREAM"] == "" { next }"""


def install(everywhere: bool) -> Iterator[str]:
    _install(config.home())
    yield f"DOST is enabled in {config.home() / 'config.toml'}. Start `codex` as usual."
    yield "Codex asks once whether to trust DOST's hooks. They serve `dost ...` and the status."


def uninstall(everywhere: bool) -> Iterator[str]:
    folders = [folder for folder in installs.places("codex", config.home()) if _has_anything(folder)]
    yield from installs.each_place(folders, _uninstall_from)
    yield launcher.GOODBYE if folders else f"DOST was not enabled in {config.home()}."
    yield from launcher.unrecorded_installs("codex", "CODEX_HOME")


def before_prompt() -> None:
    """Check the install from inside a session. Raises if the prompt must not be sent."""
    installs.remember("codex", config.home())
    if config.sends_loopback_to_proxy(os.environ):
        _install(config.home())
        raise DostError("DOST has exempted itself from your network proxy. Start `codex` again.")


def is_installed(folder: Path) -> bool:
    return launcher.is_named_in(folder / "config.toml")


def lacks_variables(passed: list[str], env: Mapping[str, str]) -> bool:
    """Say whether the MCP server is denied a variable that the user has set and that DOST needs."""
    needed = ("CODEX_CA_CERTIFICATE", "SSL_CERT_DIR", "ALL_PROXY", "all_proxy")  # 0.2.0 passed on the rest
    return any(env.get(name) and name not in passed for name in needed)


def installed_url(data: Any) -> str:
    """Return DOST's base URL in parsed settings, or an empty string if it is not there."""
    return next((text for _, text in strings_in(data) if state.is_ours(text)), "")


def _install(folder: Path) -> None:
    path = folder / "config.toml"
    script = folder / launcher.NAME
    with installs.editing("codex", folder) as editing:
        file = editing.file(path)
        _remove_unrecorded(editing, folder)
        settings = config.configuration(["--ignore-user-config"]) | dict(config.flatten(file.get()))
        key = config.base_url_key(settings)
        users_url = str(settings.get(".".join(key), ""))
        host_named("codex").upstream(users_url, "", {})  # refuses a bad URL now, and not on each request

        url = launcher.set_up_base_url(
            editing, script, state.Destination("codex", users_url), path, _AWK_RULES
        )
        editing.set_value(path, key, url, marker=url)
        server = launcher.mcp_server(script, "codex") | _SERVER_OPTIONS
        if file.get(*_SERVER) is None:
            editing.set_value(path, _SERVER, server, marker=launcher.NAME)
        else:  # the user has set one up by hand, and gets it back
            for name, value in server.items():
                editing.set_value(path, (*_SERVER, name), value)
        for event, name in _HOOKS.items():
            hook = {"type": "command", "command": launcher.hook_command(script, name)}
            editing.add_item(path, ("hooks", event), {"hooks": [hook]}, _HOOK_MARKER)
        if os.environ.get("NO_PROXY") == "*" and "no_proxy" not in os.environ:
            editing.add_line(folder / ".env", _WILDCARD_LINE)
        editing.add_line(folder / ".env", _NO_PROXY_LINE)

        if editing.earlier.changes and file.get() == file.get_saved():
            file.text = file.saved_text  # nothing is new, so DOST's tables stay where they are
        _move_trust(file)
    launcher.stop_pruning("codex", installed_url(file.get_saved()) or editing.earlier.url)


def _uninstall_from(folder: Path) -> list[str]:
    with installs.editing("codex", folder) as editing:
        remarks = _remove_unrecorded(editing, folder)
        file = editing.file(folder / "config.toml")
        _move_trust(file)
    launcher.stop_pruning("codex", installed_url(file.get_saved()) or editing.earlier.url)
    return [f"DOST is removed from {file.path}.", *remarks]


def _has_anything(folder: Path) -> bool:
    has_launcher = launcher.is_launcher(folder / launcher.NAME)
    return bool(installs.record_of("codex", folder)) or has_launcher or is_installed(folder)


def _move_trust(file: ConfigFile) -> None:
    """Keep each hook's trust with that hook.

    Codex notes its trust under the hook's position in the file. Removing one of DOST's hooks moves those
    behind it, which Codex would then skip until the user trusted them again.
    """
    before = _hooks_by_position(file.get_saved("hooks"))
    after = _hooks_by_position(file.get("hooks"))
    moved = {}
    for key, trust in (file.get("hooks", "state") or {}).items():
        source, _, position = key.rpartition("config.toml:")
        if Path(source).resolve() != file.path.parent.resolve() or position not in before:
            continue
        if after.get(position) == before[position]:
            continue
        file.remove(("hooks", "state", key))
        for new_position, hook in after.items():
            if hook == before[position]:
                moved[key.removesuffix(position) + new_position] = trust
    for key, trust in moved.items():
        file.put(("hooks", "state", key), trust)
    if file.get_saved("hooks", "state"):
        file.remove_if_empty(("hooks", "state"))


def _hooks_by_position(hooks: Any) -> dict[str, Any]:
    """Return each hook under a key such as `user_prompt_submit:0:0`."""
    found = {}
    for event, groups in (hooks or {}).items():
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
        for group_index, group in enumerate(groups if isinstance(groups, list) else []):
            for hook_index, hook in enumerate(group.get("hooks", []) if isinstance(group, dict) else []):
                found[f"{name}:{group_index}:{hook_index}"] = (name, group.get("matcher"), hook)
    return found


# 0.2.0 kept no record. It marked each of its lines, and turned those that it replaced into comments.
_ADDED = " # added by DOST"
_REPLACED = "# before DOST: "
_NEW_FILE = f"# This file was made by `dost install`.{_ADDED}"
_NO_FINAL_NEWLINE = f"# The line above had no end.{_ADDED}"
_REPLACED_LINES = re.compile(rf"(?:^{_REPLACED}.*\n)+", re.MULTILINE)
_STRING = re.compile(r""" "(?:[^"\\\n]|\\.)*" | '[^'\n]*' """, re.VERBOSE)


def _remove_unrecorded(editing: installs.Install, folder: Path) -> list[str]:
    """Remove what no record lists: an install of 0.2.0, or one whose record is lost. Return any warnings.

    DOST's entries are known by what they hold, since a tool may have rewritten the file without comments.
    """
    file = editing.file(folder / "config.toml")
    script = folder / launcher.NAME
    if mentions(file.get(*_SERVER), launcher.NAME):
        file.remove(_SERVER)
        file.remove_if_empty(_SERVER[:1])
    for event in _HOOKS:
        if mentions(file.get("hooks", event), _HOOK_MARKER):
            file.remove_items(("hooks", event), _HOOK_MARKER)
            file.remove_if_empty(("hooks", event))

    remarks = []
    for path, url in list(strings_in(file.get())):
        if state.is_ours(url) and not _restore_base_url(file, path, script):
            remarks.append(
                f"If you had your own {path[-1]} in {file.path}, set it again: its record is lost."
            )
    _remove_marks(file)
    variables = editing.file(folder / ".env")
    if _NO_PROXY_LINE in (variables.text or ""):
        variables.remove_line(_NO_PROXY_LINE)
        variables.remove_line(_WILDCARD_LINE)
        variables.text = variables.text or None
    if launcher.is_launcher(script):
        launcher.delete(editing, script)
    return remarks


def _restore_base_url(file: ConfigFile, path: KeyPath, script: Path) -> bool:
    """Put back the URL that DOST's has replaced. Return False if nothing says what that was."""
    url = file.get(*path)
    # The comment above the line has the URL as it was typed, in the same column.
    pair = re.search(rf"^{_REPLACED}(.*)\n(.*?)[\"']{re.escape(url)}", file.text or "", re.MULTILINE)
    if pair and pair[1].startswith(pair[2]) and (typed := _STRING.match(pair[1], len(pair[2]))):
        file.put_source(path, typed[0])
        return True
    users_url = launcher.users_base_url(url, script)
    if users_url:
        file.put(path, users_url)
    else:
        file.remove(path)
    return users_url is not None


def _remove_marks(file: ConfigFile) -> None:
    """Remove the comments of 0.2.0, and bring back the lines that it turned into comments."""
    text = file.text or ""
    if _ADDED not in text and _REPLACED not in text:
        return
    for found in reversed(list(_REPLACED_LINES.finditer(text))):
        before = text[: found.start()]
        after = text[found.end() :]
        if "base_url" in found[0] and "base_url" in after.partition("\n")[0]:
            text = before + after  # the line below has the user's latest value
        elif file.is_valid(restored := before + found[0].replace(_REPLACED, "") + after):
            text = restored
    was_new = _NEW_FILE in text
    text = re.sub(rf"\r?\n{re.escape(_NO_FINAL_NEWLINE)}\r?\n\Z", "", text)
    for line in (_NEW_FILE, _NO_FINAL_NEWLINE):
        text = re.sub(rf"{re.escape(line)}\r?\n", "", text)
    text = text.replace(_ADDED, "")
    file.text = None if was_new and not text and not file.path.is_symlink() else text
