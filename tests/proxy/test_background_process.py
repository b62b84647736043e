"""What the real background process keeps, and how it copes with restarts, uninstalls and a full disk."""

import base64
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from dost_plugin import Dost
from dost_plugin.hosts import all_hosts, host_named
from dost_plugin.transport.daemon import client, server, state
from dost_plugin.transport.daemon.notes import Note, Notes, announce
from tests.install.real import crash
from tests.proxy.serving import history
from tests.support.network import Authority, NetworkProxy, TlsProvider

pytestmark = [pytest.mark.slow, pytest.mark.isolated]
SECRETS = {
    "AWS_ACCESS_KEY_ID": "AKIAMADEUP",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN": "made-up-container-token",
    "AWS_SECURITY_TOKEN": "made-up-security-token",
    "AWS_INVENTED_LATER": "made-up-other-token",
    "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE": "made-up-passphrase",
}


def send(url, session="one", steps=1):
    headers = {"x-claude-code-session-id": session}
    return httpx.post(
        f"{url}/v1/messages", json=history("messages", steps), headers=headers, timeout=120, trust_env=False
    )


@contextmanager
def helper(env=None):
    """Give a function that asks the mod's helper, which runs with these extra variables."""
    command = [sys.executable, "-m", "dost_plugin.hosts.claude.mod"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | (env or {}), **pipes) as process:

        def ask(method, **params):
            print(json.dumps({"id": 1, "method": method, "params": params}), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())["result"]

        yield ask


@pytest.fixture
def mod_file(scratch_home, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC", "CLAUDE_CODE_USE", "AWS_"))]:
        monkeypatch.delenv(name)
    file = scratch_home / ".claude/skills/dost/hooks/dost.js"
    file.parent.mkdir(parents=True)
    file.touch()
    return file


def test_credentials_stay_in_memory_and_are_told_again_after_a_crash(mod_file, scratch_home, tmp_path):
    old_note = state.prepare() / "notes" / "0123"
    old_note.parent.mkdir()
    old_note.write_text(json.dumps({"env": {"HTTPS_PROXY": "http://ana:hunter2@proxy.example"}}))
    client.ensure()  # It has none of the session's variables.

    authority = Authority(tmp_path)
    with TlsProvider(authority, "models.example") as provider, NetworkProxy(provider) as network:
        env = SECRETS | {
            "ANTHROPIC_BASE_URL": "https://models.example",
            "https_proxy": network.url.replace("//", "//ana:hunter2@"),
            "NODE_EXTRA_CA_CERTS": str(authority.file),
        }
        with helper(env) as ask:
            url = ask("route", project=str(tmp_path), session="one")["env"]["ANTHROPIC_BASE_URL"]
            assert send(url).is_success
            crash()
            client.ensure()
            assert send(url, steps=2).is_success
    login = f"Basic {base64.b64encode(b'ana:hunter2').decode()}"
    assert [tunnel.headers["proxy-authorization"] for tunnel in network.tunnels] == [login, login]
    stored = b"".join(file.read_bytes() for file in scratch_home.rglob("*") if file.is_file())
    assert b"models.example" in stored
    assert [secret for secret in ("hunter2", *SECRETS.values()) if secret.encode() in stored] == []


def test_a_restarted_process_does_not_guess_a_lost_environment():
    claude = host_named("claude")
    before = Notes()
    before.keep(claude, "/work", "proxied", None, {"HTTPS_PROXY": "http://proxy.example"}, False)
    before.keep(claude, "/work", "plain", 9000, {"EDITOR": "vi"}, True)

    after = Notes()
    proxied = after.find(claude, "session", "proxied")
    plain = after.find(claude, "session", "plain")
    assert plain == Note("/work", 9000, True)
    assert "HTTPS_PROXY" not in after.environment(claude, plain, "/work")
    assert after.environment(claude, proxied, "/work") is None
    after.keep(claude, "/work", None, None, {}, False)
    assert after.environment(claude, proxied, "/work") is None
    after.keep(claude, "/work", None, None, {"HTTPS_PROXY": "http://proxy.example"}, False)
    assert after.environment(claude, proxied, "/work") == {"HTTPS_PROXY": "http://proxy.example"}


def test_a_base_url_with_a_login_is_not_stored(mod_file, tmp_path):
    url = "https://ana:hunter2@models.example"
    with helper({"ANTHROPIC_BASE_URL": url}) as ask:
        answer = ask("route", project=str(tmp_path), session="one")
    assert "holds a login" in answer["error"]
    assert answer["direct"] == {"ANTHROPIC_BASE_URL": url}
    assert not state.destinations()


def test_after_an_uninstall_open_sessions_go_on_unpruned(mod_file, provider, tmp_path):
    with helper({"ANTHROPIC_BASE_URL": provider.url}) as ask:
        url = ask("route", project=str(tmp_path), session="one")["env"]["ANTHROPIC_BASE_URL"]
        state.disable_project_urls("claude")
        mod_file.unlink()
        assert ask("route", project=str(tmp_path), session="one")["direct"] == {
            "ANTHROPIC_BASE_URL": provider.url
        }
    assert send(url, steps=3).is_success
    assert provider.requests[-1].body == history("messages", 3)
    assert Dost().status("one").latest is None
    assert (state.destinations(), state.behind(url)) == ([], provider.url)

    assert state.destination_of(url).url() == url  # This is what a new install does.
    assert send(url, steps=4).is_success
    assert Dost().status("one").latest


def test_it_exits_once_it_is_uninstalled_and_idle(monkeypatch):
    state.write("address", {"key": "made-up", "port": 1})
    url = state.Destination("codex", "").url()
    daemon = server.Daemon(all_hosts())
    monkeypatch.setattr(server, "_IDLE_SECONDS", -1)
    assert daemon._is_needed()
    state.disable_url(url)
    assert not daemon._is_needed()
    monkeypatch.setattr(server, "_IDLE_SECONDS", 3600)
    assert daemon._is_needed()


START_WITH_NO_ROOM = """
import resource, sys
from dost_plugin.transport.daemon.notes import announce, follow
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
follow("claude", None, sys.argv[1], "one")
announce("claude", sys.argv[1], "one")
"""


@pytest.mark.parametrize("disabled", ["", "1"])
def test_it_starts_and_serves_when_nothing_can_be_written(provider, tmp_path, disabled):
    announce("claude", str(tmp_path))
    url = state.Destination("claude", provider.url).url()
    client.stop()
    command = [sys.executable, "-c", START_WITH_NO_ROOM, tmp_path]
    subprocess.run(command, env=os.environ | {"DOST_DISABLED": disabled}, check=True, timeout=120)
    assert not state.note("claude", "session", "one")
    assert send(url).is_success
    assert state.recorded_pid() == client.hello()["pid"]
    if disabled:
        assert provider.requests[-1].body == history("messages", 1)
