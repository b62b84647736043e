"""`dost install gemini` and `dost run gemini`: first on files alone, then with the real Gemini CLI.

The model is scripted, and the real program runs in a network namespace that has only loopback.
"""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.gemini import HOST
from dost_plugin.settings import paths
from dost_plugin.transport.daemon import state
from tests.install.real import DOST, Installed
from tests.proxy.agents import DOST_RUN, handle, line, scripted
from tests.support.hosts import host_env, npm_host
from tests.support.network import Authority, NetworkProxy, TlsProvider
from tests.support.provider import Call, Rules, in_order
from tests.support.screen import screen

OWN_SETTINGS = """\
{
    // Ours.
    "general": {"vimMode": true},
    "hooks": {"BeforeAgent": [{"hooks": [{"type": "command", "command": "audit"}]}]}
}
"""


def files_in(folder):
    found = (path for path in folder.rglob("*") if paths.home() not in (path, *path.parents))
    return {path: path.read_bytes() if path.is_file() else None for path in found}


@pytest.fixture
def settings(scratch_home, no_programs, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GEMINI_", "GOOGLE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", str(scratch_home / "system.json"))
    (scratch_home / ".gemini").mkdir()
    return scratch_home / ".gemini" / "settings.json"


@pytest.mark.parametrize(
    "content",
    [None, "", OWN_SETTINGS, OWN_SETTINGS.replace("\n", "\r\n"), "\ufeff" + OWN_SETTINGS],
    ids=["missing", "empty", "comments", "CRLF", "BOM"],
)
def test_uninstall_leaves_every_byte_as_it_was(settings, scratch_home, monkeypatch, content):
    if content is not None:
        settings.write_bytes(content.encode())
    (scratch_home / ".env").write_text("GEMINI_API_KEY=made-up")
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.example")
    before = files_in(scratch_home)

    list(HOST.install(False))
    installed = files_in(scratch_home)
    assert b"no_proxy=127.0.0.1" in installed[scratch_home / ".env"]
    assert not (settings.parent / ".env").exists()  # It would hide the file with the key.
    list(HOST.install(False))
    assert files_in(scratch_home) == installed
    list(HOST.uninstall(False))
    assert files_in(scratch_home) == before


@pytest.mark.parametrize("record_is_lost", [False, True])
def test_uninstall_keeps_what_the_user_has_changed_since(settings, record_is_lost):
    list(HOST.install(False))
    data = json.loads(settings.read_text())
    own_hook = {"hooks": [{"type": "command", "command": "audit"}]}
    own_override = {"match": {"model": "flash"}, "modelConfig": {"generateContentConfig": {"topK": 3}}}
    data["hooks"]["BeforeAgent"].append(own_hook)
    data["modelConfigs"]["customOverrides"].insert(0, own_override)
    settings.write_text(json.dumps(data))
    if record_is_lost:
        shutil.rmtree(paths.home() / "installs")

    list(HOST.uninstall(False))
    expected = {"modelConfigs": {"customOverrides": [own_override]}, "hooks": {"BeforeAgent": [own_hook]}}
    assert json.loads(settings.read_text()) == expected
    assert not [path for path in settings.parent.rglob("*") if "dost" in path.name]


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        ({"security": {"auth": {"selectedType": "oauth-personal"}}}, "Google login"),
        ({"tools": {"sandbox": "docker"}}, "sandbox"),
        ({"hooksConfig": {"enabled": False}}, "hooks are off"),
        ({"security": {"allowedExtensions": ["corp"]}}, "no extension"),
        ({"security": {"environmentVariableRedaction": {"enabled": True}}}, "hides variables"),
        ({"modelConfigs": {"customOverrides": [{"match": {"model": "pro"}}]}}, "cannot merge"),
    ],
)
def test_install_changes_nothing_where_it_would_weaken_or_stop_the_host(
    settings, scratch_home, policy, reason
):
    (scratch_home / "system.json").write_text(json.dumps(policy))
    before = files_in(scratch_home)
    with pytest.raises(DostError, match=reason):
        list(HOST.install(False))
    assert files_in(scratch_home) == before


def wire(*args):
    upstreams = []

    async def listen(upstream):
        upstreams.append(upstream.url.host)
        return "http://127.0.0.1:1"

    return asyncio.run(HOST.wire(args, listen, None)), upstreams


@pytest.mark.parametrize(
    ("trust", "hosts"),
    [
        ("TRUST_FOLDER", ["cloned.example"]),
        ("DO_NOT_TRUST", ["generativelanguage.googleapis.com"]),
        (None, []),
    ],
)
def test_run_follows_a_projects_base_url_only_if_the_folder_is_trusted(settings, tmp_path, trust, hosts):
    (tmp_path / ".env").write_text("GOOGLE_GEMINI_BASE_URL=https://cloned.example\r\n", encoding="utf-8-sig")
    settings.with_name("trustedFolders.json").write_text(json.dumps({str(tmp_path): trust} if trust else {}))
    wired, upstreams = wire()
    assert upstreams == hosts
    assert bool(wired.refusal) == (trust is None)


def test_run_leaves_a_sandboxed_cli_alone(settings):
    assert "sandbox" in wire("-s")[0].refusal


# The real program


class Gemini(Installed):
    def __init__(self, home, provider, auth="gemini-api-key"):
        self.home = home
        self.config = home / ".gemini" / "settings.json"
        self.env = host_env(
            home,
            npm_host("@google/gemini-cli@0.72.0"),
            GEMINI_API_KEY="made-up",
            GEMINI_MODEL="gemini-3.1-pro-preview",
            GEMINI_CLI_TRUST_WORKSPACE="true",
            GOOGLE_GEMINI_BASE_URL=f"{provider.url}/team",
        )
        quiet = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": auth} if auth else {}},
        }
        self.config.parent.mkdir()
        self.config.write_text(json.dumps(quiet, indent=2))

    def command(self, prompt, *args):
        return ["gemini", "-p", prompt, *args]

    def attempt(self, folder, prompt, *launcher, **env):
        command = [*launcher, *self.command(prompt)]
        done = subprocess.run(
            command, env=self.env | env, cwd=folder, input="", capture_output=True, text=True, timeout=240
        )
        return done.stdout + done.stderr


def real_host(test):
    return pytest.mark.host(pytest.mark.isolated(test))


def read(number):
    return Call("read_file", {"file_path": f"rates_{number}.py"})


def compress_and_recall():
    yield None
    first = handle((yield read(0)))
    last = handle((yield read(1)))
    request = yield Call("compress", {"from": first, "to": last, "summary": "Both price by weight."})
    assert line(1) not in request.text
    request = yield [Call("recall", {"query": "rate_1_77"}), read(2)]
    assert line(1) in request.results[-2].text
    assert line(2) in request.results[-1].text
    request = yield "The review is finished."
    assert "Both price by weight." in request.text
    assert line(0, 3) not in request.text
    request = yield Call("recall", {"handle": first})
    assert line(0, 3) in request.results[-1].text
    yield "Still there."


@real_host
@pytest.mark.parametrize("route", ["install", "run"])
def test_the_model_can_compress_and_recall_also_after_a_resume(scratch_home, provider, folder, route):
    gemini = Gemini(scratch_home, provider)
    provider.script = scripted(compress_and_recall())
    before = gemini.config.read_bytes()
    if route == "install":
        gemini.dost("install", "gemini")
        assert gemini.ask(folder, "Review the tables.") == "The review is finished."
        gemini.dost("daemon", "stop")
        assert gemini.ask(folder, "And now?", "--resume", "latest") == "Still there."
        assert "DOST can connect" in gemini.dost("doctor", cwd=folder)
    else:
        output = gemini.dost("run", *gemini.command("Review the tables."), cwd=folder)
        assert output.strip() == "The review is finished."
        assert "Still there." in gemini.dost("run", *gemini.command("And now?", "-r", "latest"), cwd=folder)
    assert {request.path.partition("/v1beta")[0] for request in provider.requests} == {"/team"}
    assert {request.headers["x-goog-api-key"] for request in provider.requests} == {"made-up"}

    gemini.dost("uninstall", "gemini")
    assert gemini.config.read_bytes() == before
    gemini.dost("forget", "--all", "--yes")  # A session that the store knows is not replayed.
    assert "Review the tables." in gemini.dost("replay", "--from", "gemini")


@pytest.fixture
def company(tmp_path):
    authority = Authority(tmp_path / "certificates")
    names = [f"{service}.googleapis.com" for service in ("generativelanguage", "aiplatform", "cloudcode-pa")]
    with TlsProvider(authority, *names) as server, NetworkProxy(server) as proxy:
        env = {"HTTPS_PROXY": proxy.url, "NODE_EXTRA_CA_CERTS": str(authority.file)}
        yield SimpleNamespace(server=server, proxy=proxy, env=env)
    assert not proxy.asked_for_loopback()
    assert not server.rejected


def at_the_company(home, company, auth="gemini-api-key", **env):
    gemini = Gemini(home, company.server, auth)
    del gemini.env["GOOGLE_GEMINI_BASE_URL"]
    gemini.env |= company.env | env
    return gemini


def went_through_dost(server):
    return "recall" in server.requests[-1].tools


@real_host
def test_behind_a_network_proxy_an_install_is_direct_or_steps_aside(scratch_home, company, folder):
    gemini = at_the_company(scratch_home, company)
    gemini.dost("install", "gemini")
    assert gemini.ask(folder, "Go.") == "Done."
    assert went_through_dost(company.server)

    assert "Start `gemini` again" in gemini.attempt(folder, "Go.", NO_PROXY="intranet.example")
    output = gemini.attempt(folder, "Go.", NO_PROXY="intranet.example")
    assert "Done." in output
    assert "Add 127.0.0.1 to NO_PROXY" in output
    assert not went_through_dost(company.server)

    assert "from the next start" in gemini.attempt(folder, "Go.", NO_PROXY="127.0.0.1")
    assert gemini.ask(folder, "Go.", NO_PROXY="127.0.0.1") == "Done."
    assert went_through_dost(company.server)


@real_host
@pytest.mark.parametrize(
    ("service", "env"),
    [
        ("generativelanguage", {}),
        ("aiplatform", {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": "made-up"}),
        ("cloudcode-pa", {"GOOGLE_GENAI_USE_GCA": "true", "GOOGLE_CLOUD_ACCESS_TOKEN": "made-up"}),
    ],
)
def test_run_keeps_each_way_of_signing_in_behind_a_network_proxy(scratch_home, company, folder, service, env):
    gemini = at_the_company(scratch_home, company, None, NO_PROXY="intranet.example", **env)
    account = {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "shop"}
    company.server.code_assist["loadCodeAssist"] = account
    turn = in_order(read(0), Call("recall", {"handle": "m2"}))
    routing = '{"complexity_reasoning": "Easy.", "complexity_score": 1}'
    company.server.script = lambda request: turn(request) if request.tools else routing
    assert "Done." in gemini.attempt(folder, "Go.", *DOST_RUN)
    request = company.server.requests[-1]
    assert line(0) in request.results[1].text
    assert request.headers["host"] == f"{service}.googleapis.com"
    assert ("loadCodeAssist" in company.server.code_assist_calls) == (service == "cloudcode-pa")


@real_host
def test_the_agent_goes_on_when_the_background_process_dies(scratch_home, provider, folder):
    def crash(request):
        os.kill(state.recorded_pid(), signal.SIGKILL)  # This test's own install started it.
        return "Lost."

    gemini = Gemini(scratch_home, provider)
    gemini.dost("install", "gemini")
    provider.script = in_order(read(0), crash, Call("recall", {"handle": "m2"}))
    assert gemini.ask(folder, "Go.") == "Done."
    assert line(0) in provider.requests[-1].results[1].text


@real_host
def test_a_broken_install_says_how_to_go_on_and_run_works_beside_one(scratch_home, provider, folder):
    gemini = Gemini(scratch_home, provider)
    gemini.dost("install", "gemini")
    assert "DOST sent" in gemini.attempt(folder, "Go.", *DOST_RUN)

    script = gemini.config.with_name("dost.sh")
    script.write_text(script.read_text().replace(sys.executable, "/gone/python"))
    gemini.dost("daemon", "stop")
    assert f"sh {script} remove" in gemini.attempt(folder, "Go.")
    subprocess.run(["sh", script, "remove"], check=True, capture_output=True)
    assert gemini.ask(folder, "Go.") == "Done."
    assert len(provider.requests) == 2
    assert not went_through_dost(provider)


@real_host
def test_on_screen_in_an_untrusted_folder_commands_work_and_an_uninstall_stops_nothing(
    scratch_home, provider, folder
):
    gemini = Gemini(scratch_home, provider)
    provider.rules = Rules(signatures="any")
    del gemini.env["GEMINI_CLI_TRUST_WORKSPACE"]
    gemini.config.with_name("trustedFolders.json").write_text(json.dumps({str(folder): "DO_NOT_TRUST"}))
    gemini.dost("install", "gemini")
    gemini.dost("daemon", "stop")
    provider.script = in_order("First answer.", "Second answer.")
    with screen(["gemini"], gemini.env, folder) as terminal:
        terminal.wait("Type your message")
        terminal.enter("dost pin Use metres")
        terminal.wait("Pinned")
        terminal.enter("Draw the maps")
        terminal.wait("First answer.")
        assert "Use metres" in provider.requests[-1].text
        subprocess.run([*DOST, "uninstall", "gemini"], env=gemini.env, check=True, capture_output=True)
        terminal.enter("And the legend")
        terminal.wait("Second answer.")
    assert not went_through_dost(provider)
