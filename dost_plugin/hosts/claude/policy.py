"""What an organisation enforces in Claude Code, and so where DOST may attach.

Claude Code fetches its organisation's settings and restrictions from Anthropic when it starts, unless it
starts with a base URL of its own. With one it also ignores the copy that it saved. So wherever there is such
a policy, or one could be set at any time, DOST stays out. Settings in a managed file on the machine are not
affected by a base URL.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.claude import config, plugin
from dost_plugin.transport.daemon import state

ADMIN_SWITCH = "DOST_POLICY_IS_LOCAL"
"""In the `env` of a managed settings file, this says that the file holds the organisation's whole policy."""

_MANAGED_FOLDERS = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": "C:/Program Files/ClaudeCode",
}
_MANAGED = Path(_MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"))
_FIRST_VERSION_WITH_MODS = (2, 1, 287)
_ORGANISATION_PLANS = ("claude_team", "claude_enterprise")
_PERSONAL_PLANS = ("claude_pro", "claude_max")
# Other `allow_` entries are false for every account that lacks some feature, and so show no policy.
_PROHIBITIONS = ("allow_web_fetch", "allow_product_feedback")


def server_policy(env: Mapping[str, Any]) -> str | None:
    """Return why DOST must not give a base URL to a Claude Code with this environment, or None if it may."""
    try:
        _, url, cloud = config.endpoint(env)
    except DostError:
        return None  # another provider, for which Claude Code fetches no policy
    if cloud or not is_anthropic(state.behind(url)):
        return None
    return account_policy(env)


def account_policy(env: Mapping[str, Any]) -> str | None:
    """Return why DOST must stay out of this account's requests to Anthropic, going by saved files."""
    if is_declared_local():
        return None
    plan = plan_of(env)
    if plan in _PERSONAL_PLANS:  # a saved policy is then left over from another login
        return None
    folder = config.home(env)
    if is_policy(_saved(folder / "remote-settings.json"), _saved(folder / "policy-limits.json")):
        return refusal("Your organisation manages Claude Code from Anthropic's servers")
    if plan in _ORGANISATION_PLANS:
        return refusal("With a Team or Enterprise login, Claude Code gets a policy from Anthropic's servers")
    return None


def is_policy(settings: object, limits: object) -> bool:
    """Say whether an organisation's server-managed settings, or its limits, restrict anything."""
    if settings:
        return True
    if not isinstance(limits, dict):
        return False
    if limits.get("compliance_taints") or limits.get("monitoring_notice"):
        return True
    restrictions = limits.get("restrictions")
    if not isinstance(restrictions, dict):
        return False
    return any(
        rule.get("allowed")
        if name.startswith("enforce_")
        else name in _PROHIBITIONS and not rule.get("allowed")
        for name, rule in restrictions.items()
        if isinstance(rule, dict)
    )


def refusal(cause: str) -> str:
    return (
        f"{cause}. A base URL would switch that policy off, so DOST does not attach. An administrator can "
        f'put the policy in {_MANAGED / "managed-settings.json"}, with "{ADMIN_SWITCH}": "1" in its `env`.'
    )


def is_anthropic(url: str) -> bool:
    return not url or bool(re.match(r"https?://api\.anthropic\.com(?:[:/?]|$)", url.strip(), re.IGNORECASE))


def has_personal_plan(env: Mapping[str, Any]) -> bool:
    return plan_of(env) in _PERSONAL_PLANS


def plan_of(env: Mapping[str, Any]) -> str | None:
    return (_saved(config.state_file(env)).get("oauthAccount") or {}).get("organizationType")


def is_declared_local() -> bool:
    """Only an administrator can write the managed files, so a user cannot make this true."""
    return any(config.is_on(_saved(file).get("env", {}), ADMIN_SWITCH) for file in managed_files())


def managed_files() -> list[Path]:
    """Return the managed settings files on this machine that hold anything."""
    files = [_MANAGED / "managed-settings.json", *sorted(_MANAGED.glob("managed-settings.d/*.json"))]
    return [file for file in files if _saved(file)]


def why_mods_are_closed() -> str | None:
    """Return, as a clause, why Claude Code would not let DOST's mod reach its requests."""
    flags = _saved(config.state_file()).get("cachedGrowthBookFeatures") or {}
    if (config.plugin_folder() / plugin.REFUSED).exists():
        return "it did not let the mod set the base URL"
    if managed := managed_files():
        return f"{managed[0]} manages it"
    if plan_of(os.environ) in _ORGANISATION_PLANS:
        return "the login is a Team or Enterprise one"
    if flags.get("tengu_plugin_hooks_modules") is False:
        return "Anthropic has switched mods off for this account"
    if config.settings(config.home() / "settings.json").get("disableAllHooks"):
        return "its settings have `disableAllHooks`"
    return None


def is_too_old() -> bool:
    """Say whether the installed Claude Code is older than mods."""
    with suppress(OSError, subprocess.SubprocessError):
        command = [shutil.which("claude") or "claude", "--version"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30)
        if version := re.match(r"(\d+)\.(\d+)\.(\d+)", done.stdout):
            return tuple(map(int, version.groups())) < _FIRST_VERSION_WITH_MODS
    return False


def _saved(file: Path) -> dict[str, Any]:
    """Read a JSON file, which is parsed again only after it has changed. This runs for every request.

    A file that cannot be read counts as empty, as it does for Claude Code.
    """
    try:
        status = file.stat()
        return _parsed(file, status.st_mtime_ns, status.st_size)
    except (OSError, DostError):
        return {}


@lru_cache(maxsize=16)
def _parsed(file: Path, modified: int, size: int) -> dict[str, Any]:
    return config.settings(file)
