"""What `dost doctor` says of Codex: the route in use, and each known way around it."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.codex import marks
from dost_plugin.hosts.codex.config import base_url_key, configuration, home
from dost_plugin.hosts.codex.install import read
from dost_plugin.hosts.codex.launch import wire
from dost_plugin.hosts.daemon import health
from dost_plugin.hosts.launch.rehearsal import rehearse
from dost_plugin.reports.live.finding import Finding


def check(project: Path) -> Iterator[Finding]:
    file = home() / "config.toml"
    text = read(file)
    if marks.without_dost(text) == text:
        if shutil.which("codex"):
            yield rehearse("codex", wire)
        return
    url, config = marks.installed_url(text), configuration()
    yield Finding("ok", "codex", f"Route: a base URL in {file}, at the background process.")
    if _goes_to(url):
        yield from health.fixed_url("codex", url, file, home() / marks.LAUNCHER)
    else:
        wrong = "The provider in use has another base URL, so requests go around DOST."
        yield Finding("problem", "codex", wrong, "Run `dost install codex`.")
    for profile in (one.name.removesuffix(".config.toml") for one in sorted(home().glob("*.config.toml"))):
        if not _goes_to(url, "-p", profile):
            wrong = f"The profile {profile} has another provider or base URL, which goes around DOST."
            yield Finding("warning", "codex", wrong, f"Use `dost run codex -p {profile}`.")
    if not config.get("mcp_servers.dost.enabled", "mcp_servers.dost.command" in config):
        wrong = "DOST's MCP server is off: the model cannot recall, and DOST is not started after a crash."
        yield Finding("problem", "codex", wrong, "Run `dost install codex`.")
    if not any(":user_prompt_submit:" in key and key.endswith("trusted_hash") for key in config):
        wrong = "Its hooks are not trusted yet, so `dost ...` in its prompt goes to the model."
        yield Finding("warning", "codex", wrong, "Start `codex`, and trust DOST's hooks when it asks.")
    around = "--oss, --ignore-user-config, `-c model_provider=...` and another CODEX_HOME go around DOST."
    yield Finding("note", "codex", f"{around} So does a thread that began with another provider.")


def _goes_to(url: str, *args: str) -> bool:
    config = configuration(args)
    try:
        return config.get(".".join(base_url_key(config))) == url
    except DostError:  # one of Codex's own providers for local models
        return False
