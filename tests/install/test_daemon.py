"""The real background process, with requests and hooks as a host would send them."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import psutil
import pytest

from dost_plugin.hosts.claude import route as claude_route
from dost_plugin.transport.daemon import client, state
from dost_plugin.transport.daemon.server import Project
from tests.install.real import crash
from tests.proxy.serving import history
from tests.support.live import dost
from tests.support.provider import Reply

pytestmark = pytest.mark.slow


@pytest.fixture
def url(scratch_home, provider, folder, monkeypatch):
    """The base URL in the config of a Codex that has DOST installed."""
    monkeypatch.chdir(folder)
    (scratch_home / ".codex").mkdir()
    (scratch_home / ".codex" / "config.toml").write_text(f'openai_base_url = "{provider.url}/v1"\n')
    (scratch_home / ".codex" / "models_cache.json").write_text(
        '{"models": [{"slug": "gpt-5.5", "context_window": 100000}]}'
    )
    dost("install", "codex")
    return state.destinations()[0].url()


@pytest.fixture
def hook(scratch_home, folder):
    def hook(event, session="one", env=None, **told):
        told = json.dumps({"session_id": session, "cwd": str(folder), **told})
        command = ["sh", scratch_home / ".codex" / "dost.sh", event]
        return json.loads(
            subprocess.check_output(command, input=told, text=True, env=os.environ | (env or {}))
        )

    return hook


def send(url, folder, session="one", steps=1, **more):
    body = history("responses", steps) | more
    body["input"].insert(
        0, {"role": "user", "content": f"<environment_context>\n<cwd>{folder}</cwd></environment_context>"}
    )
    return httpx.post(
        f"{url}/responses",
        json=body,
        headers={"thread-id": session} if session else {},
        timeout=120,
        trust_env=False,
    )


def test_hooks_serve_commands_the_window_and_pins_after_clear(url, hook, folder, provider):
    assert hook("start", source="startup") == hook("prompt", prompt="dost is slow here") == {}
    assert "1. use metres" in hook("prompt", prompt="dost pin use metres")["reason"]
    send(url, folder)
    assert dost("status", "--json")["window"] == 95_000
    assert hook("stop")["systemMessage"].endswith("1 pin")
    hook("start", "two", source="clear")
    send(url, folder, "two")
    assert "use metres" in provider.requests[-1].text

    hook("start", "three", source="startup")
    assert "cannot tell which" in hook("start", "four", source="clear")["systemMessage"]
    (folder / ".dost.yaml").write_text("model: {window: 50000}")
    send(url, folder, "four", steps=0)
    assert "use metres" not in provider.requests[-1].text
    assert dost("status", "--session", "four", "--json")["window"] == 50_000

    hook("prompt", "five", {"DOST_DISABLED": "1"}, prompt="Hello")
    assert send(url, folder, "five").is_success and send(url, folder, session=None).is_success
    assert "five" not in (stored := dost("stats", "--all")) and "chat-" not in stored


def test_only_its_own_user_with_the_secret_is_served(url, folder, provider):
    origin = url.rpartition("/")[0]
    assert state.folder().stat().st_mode & 0o077 == 0
    assert send(f"{origin}/dost-{'0' * 32}", folder).status_code == send(origin, folder).status_code == 403
    asked = {"project": str(folder), "session": "one"}
    assert httpx.post(f"{origin}/control/news", json=asked, trust_env=False).status_code == 403
    if sys.platform == "linux" and os.getuid() == 0:
        as_nobody = (
            "import http.client, os, sys; import encodings.idna; os.setuid(65534)\n"
            "c = http.client.HTTPConnection(sys.argv[2]); c.request('GET', f'/{sys.argv[3]}/models')\n"
            "print(c.getresponse().read())"
        )
        said = subprocess.check_output([sys.executable, "-c", as_nobody, *url.split("/")[1:]], text=True)
        assert "only the user who started it" in said
    assert not provider.requests
    assert send(url, folder).is_success


def test_another_program_on_its_port_stops_the_prompt_and_gets_no_secret(url, hook, folder, scratch_home):
    heard = []

    class Squatter(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            heard.append(f"{self.path} {self.headers} {self.rfile.read(int(self.headers['Content-Length']))}")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"proof": "x", "pid": 0, "installed": 2**62}).encode())

    address = state.read("address")
    assert "has stopped" in dost("daemon", "stop")
    with HTTPServer(("127.0.0.1", address["port"]), Squatter) as squatter:
        threading.Thread(target=squatter.serve_forever, daemon=True).start()
        assert "Another program has DOST's port" in dost("doctor", fails=True)
        blocked = hook("prompt", prompt="Hello")
        assert blocked["decision"] == "block" and "`dost install codex`" in blocked["reason"]
        dost("install", "codex")
        assert hook("prompt", prompt="Hello") == {}
        squatter.shutdown()
    assert heard and not any(secret in "".join(heard) for secret in (address["key"], url[-32:], str(folder)))


def test_it_gives_way_to_a_newer_version_and_finishes_its_replies(url, folder, provider, monkeypatch):
    old, asked, replaced = psutil.Process(client.hello()["pid"]), threading.Event(), threading.Event()
    provider.script = lambda request: (asked.set(), replaced.wait(120), Reply("Late."))[-1]
    with ThreadPoolExecutor() as pool:
        late = pool.submit(send, url, folder)
        assert asked.wait(120)
        monkeypatch.setattr(state, "INSTALLED", state.INSTALLED - 1)
        client.ensure()
        assert client.hello()["pid"] == old.pid
        monkeypatch.setattr(state, "INSTALLED", state.INSTALLED + 2)
        client.ensure()
        replaced.set()
        assert "Late." in late.result().text
    assert client.hello()["pid"] != old.pid
    assert send(url, folder).is_success
    while old.is_running() and old.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.1)


def test_hosts_that_start_at_once_share_one_process(url):
    crash()
    command = [sys.executable, "-m", "dost_plugin", "daemon", "start"]
    with ThreadPoolExecutor() as pool:
        [said] = set(pool.map(lambda _: subprocess.check_output(command, text=True), range(3)))
    assert url.split("/")[2] in said
    dost("daemon", "stop")
    assert "not running" in dost("daemon")
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", state.read("address")["port"]))


def test_after_an_uninstall_an_open_session_goes_on_unpruned(url, folder, provider, scratch_home):
    config = tomllib.loads((scratch_home / ".codex" / "config.toml").read_text())
    [prompt_hook] = config["hooks"]["UserPromptSubmit"][0]["hooks"]
    send(url, folder)
    dost("pin", "use metres")
    dost("uninstall", "codex")
    assert subprocess.run(prompt_hook["command"], shell=True, input=b"{}").returncode == 0
    assert send(url, folder, steps=2).is_success
    assert "use metres" not in provider.requests[-1].text


def test_codex_is_told_what_mends_a_deleted_launcher(url, scratch_home):
    server = tomllib.loads((scratch_home / ".codex" / "config.toml").read_text())["mcp_servers"]["dost"]
    (scratch_home / ".codex" / "dost.sh").unlink()
    answer = subprocess.check_output([server["command"], *server["args"]], input=b"{}\n")
    assert "Run dost install codex" in json.loads(answer)["error"]["message"]


@pytest.mark.parametrize("module", ["claude.mod", "daemon.attached"])
def test_what_runs_on_each_prompt_imports_nothing_heavy(module):
    code = f"import sys, dost_plugin.hosts.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "dost_plugin.transport.daemon.client" in loaded
    assert not {"asyncio", "click", "pydantic", "aiohttp", "yaml", "http.client"} & set(loaded)


@pytest.mark.parametrize(
    ("model", "headers", "env", "window"),
    [
        ("claude-opus-5-5", {}, {}, 1_000_000),
        ("claude-opus-4-7", {}, {}, 1_000_000),
        ("claude-opus-4-20250514", {}, {}, 200_000),
        ("eu.anthropic.claude-sonnet-4-5-20250929-v1:0", {}, {}, 200_000),
        ("claude-sonnet-4-6", {"anthropic-beta": "a,context-1m-2025-08-07"}, {}, 1_000_000),
        ("claude-opus-5-5", {}, {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}, 200_000),
        ("deepseek-chat", {}, {}, None),
    ],
)
def test_claude_codes_window(model, headers, env, window):
    assert claude_route.window(model, headers, env, None) == window


def test_a_host_waits_for_the_encoders_before_its_first_request(folder, monkeypatch):
    warm = []
    monkeypatch.setattr("dost_plugin.Dost.warm_up", lambda self: (time.sleep(0.2), warm.append(True)))
    Project(str(folder)).warming.wait()
    assert warm


def test_the_process_is_said_to_start_again_only_while_a_host_is_attached(no_programs, monkeypatch):
    monkeypatch.setattr("dost_plugin.transport.daemon.client.hello", lambda: {"pid": 1, "installed": 0})
    monkeypatch.setattr("dost_plugin.transport.daemon.client.stop", lambda: True)
    dost("install", "codex")
    assert "starts it again" in dost("daemon", "stop")
    assert "dost daemon stop" not in dost("uninstall", "pi")
    assert "`dost daemon stop` ends it" in dost("uninstall", "codex")
    assert "starts it again" not in dost("daemon", "stop")
