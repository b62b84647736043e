"""The real hosts as people at a company have them, with a scripted model.

Every server here is the test's own. The network proxy leads each name, Anthropic's and OpenAI's too, to one
TLS server on loopback, and the test's namespace has no other network.
"""

import json
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from dost_plugin.transport.daemon import state
from tests.install.real import DOST, Claude, ClaudeWithoutMods, Codex
from tests.proxy.agents import DOST_RUN, chatgpt_login
from tests.support.network import Authority, NetworkProxy, TlsProvider
from tests.support.provider import Call, in_order

pytestmark = [pytest.mark.host, pytest.mark.isolated]

NAMES = ("api.anthropic.com", "chatgpt.com", "us.chatgpt.com", "gateway.example")
POLICY = {"uuid": "1", "checksum": "1", "settings": {"permissions": {"deny": ["Bash(touch:*)"]}}}
WORKSPACE = {
    "id": "made-up-account",
    "workspace_backend_origin": "https://us.chatgpt.com",
    "account_routing_override": "us",
}


@pytest.fixture
def company(tmp_path):
    authority = Authority(tmp_path / "certificates")
    with TlsProvider(authority, *NAMES) as server, NetworkProxy(server) as proxy:
        yield SimpleNamespace(server=server, proxy=proxy, certificate=str(authority.file))
    assert not proxy.asked_for_loopback()


def at_the_company(host, company):
    certificate = "CODEX_CA_CERTIFICATE" if host.name == "codex" else "NODE_EXTRA_CA_CERTS"
    host.env["CLAUDE_CODE_MAX_RETRIES"] = "1"
    proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), company.proxy.url)
    host.env |= {certificate: company.certificate, "NO_PROXY": "intranet.example", **proxies}
    return host


def attempt(command, host, folder):
    """Return all that a command prints, whether or not it succeeds."""
    done = subprocess.run(
        command, env=host.env, cwd=folder, input="", capture_output=True, text=True, timeout=240
    )
    return done.stdout + done.stderr


@pytest.fixture
def claude(scratch_home, company):
    """Claude Code on Anthropic's own API, with a key."""
    host = at_the_company(Claude(scratch_home, company.server), company)
    host.config.unlink()
    host.env["ANTHROPIC_API_KEY"] = host.env.pop("ANTHROPIC_AUTH_TOKEN")
    return host


@pytest.fixture
def try_denied_command(claude, company, folder):
    """Have the model ask for a command that POLICY denies. Returns whether it ran, and the host's output."""

    def try_it(*launcher):
        (folder / "ran").unlink(missing_ok=True)
        company.server.requests.clear()
        company.server.script = in_order(Call("Bash", {"command": "touch ran"}))
        output = attempt([*launcher, *claude.command("Go", "--allowedTools", "Bash")], claude, folder)
        return (folder / "ran").exists(), output

    return try_it


def test_dost_does_not_attach_under_a_server_managed_policy(claude, company, folder, try_denied_command):
    company.server.pages["/api/claude_code/settings"] = POLICY
    assert try_denied_command() == (False, "Done.\n")
    assert "An administrator can" in attempt([*DOST, "install", "claude"], claude, folder)
    assert not claude.config.exists() and not (claude.config.parent / "skills").exists()
    ran, output = try_denied_command(*DOST_RUN)
    assert not ran and "Starting claude without DOST" in output and "Done." in output


@pytest.mark.parametrize("route", ["mod", "settings", "settings with no hooks", "run"])
def test_a_policy_that_arrives_later_is_in_force(claude, company, folder, try_denied_command, route):
    launcher = DOST_RUN if route == "run" else []
    if route == "settings":
        claude.save_state(cachedGrowthBookFeatures={"tengu_plugin_hooks_modules": False})
    if route == "settings with no hooks":
        claude.config.write_text('{"disableAllHooks": true}')
    if not launcher:
        assert ("as a mod" in claude.dost("install", "claude")) == (route == "mod")
    assert try_denied_command(*launcher)[0]
    assert "sent" in claude.dost("status", cwd=folder)

    company.server.pages["/api/claude_code/settings"] = POLICY
    ran, output = try_denied_command(*launcher)
    assert not ran
    if route != "mod":  # that session began without the policy, so it gets no reply
        assert "start plain `claude` again" in output and not company.server.requests
    assert try_denied_command() == (False, "Done.\n")


def test_the_next_start_takes_a_team_off_the_route_of_0_2_0(
    claude, company, folder, try_denied_command, installed_by_0_2_0
):
    installed_by_0_2_0("claude-team")
    claude.env["NO_PROXY"] = "127.0.0.1"
    company.server.pages["/api/claude_code/settings"] = POLICY
    assert "Fix: Run `dost uninstall claude`" in attempt([*DOST, "doctor"], claude, folder)
    ran, output = try_denied_command()
    assert not ran and not company.server.requests and "start plain `claude` again" in output
    assert not claude.config.exists()
    assert try_denied_command() == (False, "Done.\n")


@pytest.mark.parametrize("route", ["install", "run", "0.2.0"])
def test_a_chatgpt_workspace_stays_in_its_region(scratch_home, company, folder, installed_by_0_2_0, route):
    host = at_the_company(Codex(scratch_home, company.server), company)
    host.config.unlink()
    host.config.with_name("auth.json").write_text(chatgpt_login()[1])
    company.server.pages["/backend-api/wham/accounts/check"] = {"accounts": [WORKSPACE]}
    if route == "install":
        host.dost("install", "codex")
    if route == "0.2.0":
        installed_by_0_2_0("codex-new-file")
        host.env |= {"NO_PROXY": "127.0.0.1", "SSL_CERT_FILE": company.certificate}
    command = host.command("Hello", "-c", "features.enable_request_compression=false")
    assert "Done." in attempt([*(DOST_RUN if route == "run" else []), *command], host, folder)
    [request] = company.server.requests
    assert (request.headers["host"], request.path) == ("us.chatgpt.com", "/backend-api/codex/responses")
    assert request.headers["x-openai-account-routing-override"] == "us"
    assert "sent" in host.dost("status", cwd=folder)


def behind_the_gateway(kind, home, company):
    return at_the_company(kind(home, SimpleNamespace(url="https://gateway.example")), company)


@pytest.mark.parametrize(
    ("kind", "route"),
    [
        (Claude, "install"),
        (ClaudeWithoutMods, "install"),
        (Codex, "install"),
        (Claude, "run"),
        (Codex, "run"),
    ],
)
def test_the_network_proxy_sees_only_the_tunnel_to_the_provider(kind, route, scratch_home, company, folder):
    host = behind_the_gateway(kind, scratch_home, company)
    if route == "install":  # at home, where there is no proxy
        at_home = {name: value for name, value in host.env.items() if not name.endswith("_PROXY")}
        subprocess.run([*DOST, "install", host.name], env=at_home, check=True, capture_output=True)
    launcher = DOST_RUN if route == "run" else []
    assert "Done." in attempt([*launcher, *host.command("Hello")], host, folder)
    assert "gateway.example:443" in [tunnel.target for tunnel in company.proxy.tunnels]
    assert not company.proxy.plain
    assert "sent" in host.dost("status", cwd=folder)
    assert "DOST can connect to https://gateway.example" in attempt([*DOST, "doctor"], host, folder)


@pytest.mark.parametrize(
    ("kind", "sample"), [(ClaudeWithoutMods, "claude-gateway"), (Codex, "codex-provider")]
)
def test_an_install_of_0_2_0_exempts_itself_before_any_key_is_sent(
    kind, sample, scratch_home, company, folder, installed_by_0_2_0
):
    host = behind_the_gateway(kind, scratch_home, company)
    installed_by_0_2_0(sample, "https://gateway.example/team")
    attempt(host.command("Hello"), host, folder)
    assert "made-up" not in json.dumps(company.proxy.plain)
    company.proxy.plain.clear()
    assert host.ask(folder, "Hello") == "Done."
    assert "sent" in host.dost("status", cwd=folder)


@pytest.mark.parametrize("disabled", ["", "1"])
@pytest.mark.parametrize("kind", [Claude, ClaudeWithoutMods, Codex])
def test_the_agent_goes_on_when_dosts_disk_is_full(kind, disabled, scratch_home, provider, folder):
    host = kind(scratch_home, provider)
    host.dost("install", host.name)
    host.dost("daemon", "stop")
    shutil.copytree(scratch_home / "dost", scratch_home / "copy")
    on_a_full_disk = """
        mount -t tmpfs -o size=1m none "$DOST_HOME" && cp -a "$HOME/copy/." "$DOST_HOME" || exit
        cat /dev/zero > "$DOST_HOME/filler"
        "$@"
        dost daemon stop
    """
    host.env["DOST_DISABLED"] = disabled
    output = attempt(
        ["unshare", "--mount", "sh", "-c", on_a_full_disk, "sh", *host.command("Hello")], host, folder
    )
    assert "No space left" in output and "Done." in output


@pytest.mark.parametrize("launcher", [[], DOST_RUN], ids=["install", "run"])
def test_a_wildcard_does_not_exempt_loopback_in_codex_but_dost_does(
    launcher, scratch_home, provider, company, folder
):
    host = at_the_company(Codex(scratch_home, provider), company)
    host.env["NO_PROXY"] = "*"
    if not launcher:
        host.dost("install", "codex")
    assert "Done." in attempt([*launcher, *host.command("Hello")], host, folder)
    assert not company.proxy.plain and not company.proxy.tunnels


class Unhelpful(BaseHTTPRequestHandler):
    """Refuses every request."""

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("kind", [Claude, ClaudeWithoutMods, Codex])
def test_with_its_port_taken_the_prompt_goes_through_or_one_line_mends_it(
    kind, scratch_home, provider, folder
):
    host = kind(scratch_home, provider)
    host.dost("install", host.name)
    host.dost("daemon", "start")
    host.dost("daemon", "stop")
    other_program = HTTPServer(("127.0.0.1", state.read("address")["port"]), Unhelpful)
    threading.Thread(target=other_program.serve_forever, daemon=True).start()
    with other_program:
        if kind is not Claude:
            assert f"Run `dost install {host.name}`" in attempt(host.command("Hello"), host, folder)
            host.dost("install", host.name)
        assert host.ask(folder, "Hello") == "Done."
        other_program.shutdown()
    assert "sent" in host.dost("status", cwd=folder)
