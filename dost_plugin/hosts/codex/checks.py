"""What `dost doctor` says of Codex: the route in use, and each known way around it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Finding, checks
from dost_plugin.hosts.codex import config, install, route
from dost_plugin.hosts.daemon import launcher

_INSTALL_AGAIN = "Run `dost install codex`."


def check(project: Path) -> Iterator[Finding]:
    if not install.is_installed(config.home()):
        yield from checks.check_run("codex")
        return
    script = config.home() / launcher.NAME
    settings = config.configuration()
    env = config.environment()
    url = install.installed_url(settings)
    if url and _goes_to(url):
        providers = route.provider_urls(launcher.users_base_url(url, script) or "")
        connection = checks.check_upstream("codex", providers, env)
        yield from checks.unless_unreachable(_check_route(url, settings, env), connection)
    else:
        text = "The provider in use has another base URL, so requests go around DOST."
        yield Finding("problem", "codex", text, _INSTALL_AGAIN)

    for file in sorted(config.home().glob("*.config.toml")):
        profile = file.name.removesuffix(".config.toml")
        if not _goes_to(url, "-p", profile):
            text = f"The profile {profile} has another provider or base URL, which goes around DOST."
            yield Finding("warning", "codex", text, f"Use `dost run codex -p {profile}`.")
    if not any(":user_prompt_submit:" in key and key.endswith("trusted_hash") for key in settings):
        text = "Its hooks are not trusted yet, so `dost ...` in its prompt goes to the model."
        yield Finding("warning", "codex", text, "Start `codex`, and trust DOST's hooks when it asks.")
    text = (
        "--oss, --ignore-user-config, `-c model_provider=...` and another CODEX_HOME go around DOST. "
        "So does a thread that began with another provider."
    )
    yield Finding("note", "codex", text)


def _check_route(url: str, settings: Mapping[str, Any], env: Mapping[str, str]) -> Iterator[Finding]:
    file = config.home() / "config.toml"
    yield Finding("ok", "codex", f"Route: a base URL in {file}, at the background process.")
    yield from checks.check_installed_url("codex", url, file, config.home() / launcher.NAME)
    if config.sends_loopback_to_proxy(env):
        yield Finding("problem", "codex", "Its requests for DOST go to your network proxy.", _INSTALL_AGAIN)
    if not settings.get("mcp_servers.dost.enabled", "mcp_servers.dost.command" in settings):
        text = "DOST's MCP server is off: the model cannot recall, and DOST is not started after a crash."
        yield Finding("problem", "codex", text, _INSTALL_AGAIN)
    elif install.lacks_variables(settings.get("mcp_servers.dost.env_vars", []), env):
        text = (
            "The install is from an earlier DOST, and does not pass on your certificate or proxy variables."
        )
        yield Finding("problem", "codex", text, _INSTALL_AGAIN)


def _goes_to(url: str, *args: str) -> bool:
    settings = config.configuration(args)
    try:
        return settings.get(".".join(config.base_url_key(settings))) == url
    except DostError:  # one of Codex's own providers for local models
        return False
