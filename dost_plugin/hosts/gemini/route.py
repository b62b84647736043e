"""Where Gemini CLI's requests go on to, and how `dost run gemini` leads them through the proxy."""

import re
from collections.abc import Mapping, Sequence

from yarl import URL

from dost_plugin.hosts.gemini.config import Config
from dost_plugin.hosts.gemini.variables import BASE_URL_VARIABLES, network_of
from dost_plugin.hosts.launch.wiring import Listen, Wired, direct_to_loopback
from dost_plugin.transport.proxy import Upstream

_VERTEX_PATH = re.compile(r"/v1\w*/(?:publishers/|projects/[^/]+/locations/(?P<location>[a-z0-9-]+)/)")
_OTHER_COMMANDS = {"mcp", "extensions", "extension", "skills", "skill", "hooks", "hook", "gemma"}
_OTHER_OPTIONS = {"-v", "-l", "--list-extensions", "--list-sessions", "--list-models", "--delete-session"}


class Google(Upstream):
    """The three services that Gemini CLI can use. A request's path shows which one it is for."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._location = env.get("GOOGLE_CLOUD_LOCATION", "")
        self._own = {name: Upstream(env[name], name) for name in BASE_URL_VARIABLES if env.get(name)}
        self._api = self._own.get("GOOGLE_GEMINI_BASE_URL") or _google("generativelanguage")
        self._code_assist = self._own.get("CODE_ASSIST_ENDPOINT") or _google("cloudcode-pa")
        self.url = self._api.url

    def locate(self, wanted: URL, headers: Mapping[str, str]) -> URL:
        if wanted.path.startswith("/v1internal"):
            return self._code_assist.locate(wanted, headers)
        if vertex := _VERTEX_PATH.match(wanted.path):
            return self._vertex(vertex["location"] or "").locate(wanted, headers)
        return self._api.locate(wanted, headers)

    def url_in_use(self, config: Config) -> URL:
        if config.uses_google_login():
            return self._code_assist.url
        if config.auth_type() == "vertex-ai":
            has_key = config.environment().get("GOOGLE_API_KEY")
            return self._vertex("" if has_key else self._location).url
        return self._api.url

    def _vertex(self, location: str) -> Upstream:
        """Return the endpoint of a location, so that requests stay in their region. A key's path has none."""
        if own := self._own.get("GOOGLE_VERTEX_BASE_URL"):
            return own
        if (region := location or self._location) in ("us", "eu"):
            return _google(f"aiplatform.{region}.rep")
        return _google("aiplatform" if location in ("", "global") else f"{location}-aiplatform")


def _google(service: str) -> Upstream:
    return Upstream(f"https://{service}.googleapis.com")


async def wire(args: Sequence[str], listen: Listen) -> Wired:
    config = Config.load(args=args)
    env = config.environment()
    wired = Wired(list(args), host_env=env)
    wired.is_conversation = not (set(args[:1]) & _OTHER_COMMANDS or set(args) & _OTHER_OPTIONS)
    if config.is_sandboxed():
        wired.refusal = "Gemini CLI runs in its sandbox, from which it cannot reach DOST."
        return wired
    if config.is_trusted is None and _route_of(config.environment(trusted=True)) != _route_of(env):
        wired.refusal = (
            f"{config.env_file(trusted=True)} says where Gemini CLI's requests go, but counts only if you "
            "trust this folder. DOST can attach once you have decided that."
        )
        return wired

    upstream = Google(env)
    wired.providers_in_use = [[upstream.url_in_use(config)]]
    wired.env = dict.fromkeys(BASE_URL_VARIABLES, await listen(upstream)) | direct_to_loopback(env)
    if config.auth_type() == "gemini-api-key" and not config.get("security", "auth", "selectedType"):
        # Where no method is chosen, a base URL would make Gemini CLI assume a gateway and refuse the key.
        wired.env["GEMINI_CLI_AUTH_OVERRIDE"] = "gemini-api-key"
    return wired


def _route_of(env: Mapping[str, str]) -> object:
    return [env.get(name) for name in BASE_URL_VARIABLES], network_of(env)
