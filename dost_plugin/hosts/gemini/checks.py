"""What `dost doctor` says of Gemini CLI: the route in use, and each known way around it."""

from collections.abc import Iterator
from pathlib import Path

from dost_plugin.hosts import Finding, checks
from dost_plugin.hosts.daemon import launcher
from dost_plugin.hosts.gemini import install
from dost_plugin.hosts.gemini.config import Config, home
from dost_plugin.hosts.gemini.route import Google
from dost_plugin.hosts.gemini.variables import sends_loopback_to_proxy

_USE_RUN = "Run `dost uninstall gemini`, and start it with `dost run gemini`."


def check(project: Path) -> Iterator[Finding]:
    if not install.is_installed(home()):
        yield from checks.check_run("gemini")
        return
    config = Config.load(project)
    url = install.installed_url(config.get(*install.OVERRIDES))
    if config.is_sandboxed():
        yield Finding("warning", "gemini", "It runs in its sandbox, so its requests go around DOST.")
    elif config.uses_google_login():
        yield Finding(
            "problem", "gemini", "With a Google login, a plain `gemini` goes around DOST.", _USE_RUN
        )
    elif obstacle := install.find_obstacle(config):
        yield Finding("problem", "gemini", obstacle, _USE_RUN)
    elif not url:
        text = "The model overrides in force here lack DOST's base URL, so requests go around DOST."
        yield Finding("problem", "gemini", text, "Run `dost install gemini`, or use `dost run gemini`.")
    elif sends_loopback_to_proxy(config.environment()):
        yield Finding("problem", "gemini", install.NOT_EXEMPT)
    else:
        env = config.environment()
        connection = checks.check_upstream("gemini", [Google(env).url_in_use(config)], env)
        yield from checks.unless_unreachable(_check_route(url), connection)
        yield Finding("note", "gemini", "Subagents go around DOST, except under `dost run gemini`.")


def _check_route(url: str) -> Iterator[Finding]:
    file = home() / "settings.json"
    yield Finding("ok", "gemini", f"Route: a base URL in {file}, at the background process.")
    yield from checks.check_installed_url("gemini", url, file, home() / launcher.NAME)
