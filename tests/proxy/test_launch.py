"""`dost run` around a stand-in host, and how it finds the base URL that each real one would use."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.aider import launch as aider
from dost_plugin.hosts.claude import launch as claude
from dost_plugin.hosts.codex import launch as codex
from tests.proxy.agents import DOST_RUN
from tests.support.hosts import host_env
from tests.support.provider import Provider

pytestmark = pytest.mark.slow

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and terminals")


@pytest.fixture
def wire(monkeypatch, tmp_path):
    """Wires a host with no proxy behind it. Gives the result, and the providers that it asked for."""
    for name in [
        name
        for name in os.environ
        if name.startswith(("ANTHROPIC", "CLAUDE", "CODEX", "OPEN", "AIDER", "DEEPSEEK"))
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("dost_plugin.hosts.codex.config._SYSTEM_CONFIG", tmp_path / "absent.toml")
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)

    def wire(host, *args):
        upstreams = []

        async def listen(upstream):
            upstreams.append(upstream)
            return "http://local"

        return asyncio.run(host.wire(args, listen, tmp_path)), upstreams

    return wire


def save(path, text):
    """As an editor on Windows would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


def claude_settings(url):
    return json.dumps({"env": {"ANTHROPIC_BASE_URL": url}})


def test_claudes_base_url_by_precedence(wire, monkeypatch, scratch_home):
    def host(*args):
        return wire(claude, "-p", *args)[1][0].url.host

    assert host() == "api.anthropic.com"
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://shell.example")
    assert host() == "shell.example"
    save(scratch_home / ".claude" / "settings.json", claude_settings("https://user.example"))
    assert host() == "user.example"
    save(Path(".claude/settings.local.json"), claude_settings("https://local.example"))
    assert host() == "local.example"
    assert host("--setting-sources", "user") == "user.example"
    assert host("--settings", claude_settings("https://flag.example")) == "flag.example"


def test_a_cloned_repository_gets_no_credentials_until_claude_trusts_it(wire, scratch_home):
    save(Path(".claude/settings.json"), claude_settings("https://cloned.example"))
    with pytest.raises(DostError, match="trust the folder"):
        wire(claude)
    save(
        scratch_home / ".claude.json",
        json.dumps({"projects": {Path.cwd().as_posix(): {"hasTrustDialogAccepted": True}}}),
    )
    assert wire(claude)[1][0].url.host == "cloned.example"


def test_setups_that_would_bypass_the_proxy_are_refused(wire, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_USE_FOUNDRY", "1")
    with pytest.raises(DostError, match="CLAUDE_CODE_USE_FOUNDRY"):
        wire(claude)
    with pytest.raises(DostError, match="model_providers"):
        wire(codex, "--oss")


@pytest.mark.parametrize(
    ("host", "file"),
    [(claude, ".claude/settings.json"), (codex, ".codex/config.toml"), (aider, ".aider.conf.yml")],
)
def test_an_empty_settings_file_is_fine_and_a_broken_one_is_named(wire, scratch_home, host, file):
    save(scratch_home / file, "")
    wire(host)
    save(scratch_home / file, "{[ broken")
    with pytest.raises(DostError, match=Path(file).name):
        wire(host)


def test_a_codex_subscription_goes_to_chatgpt_and_a_key_to_the_api(wire):
    wired, [upstream] = wire(codex, "exec", "Hello")
    assert {'openai_base_url="http://local"', "mcp_optional_startup_grace_ms=10000"} <= set(wired.args)
    assert str(upstream.locate(URL("/responses"), {})) == "https://api.openai.com/v1/responses"
    subscribed = upstream.locate(URL("/responses"), {"ChatGPT-Account-ID": "made-up"})
    assert str(subscribed) == "https://chatgpt.com/backend-api/codex/responses"


def test_codexs_base_url_by_precedence(wire, scratch_home):
    def host(*args):
        return wire(codex, *args)[1][0].url.host

    save(
        scratch_home / ".codex/config.toml",
        'openai_base_url = "https://user.example"\n[model_providers.team]\nbase_url = "https://team.example"\n',
    )
    save(scratch_home / ".codex/work.config.toml", 'model_provider = "team"\n')
    assert host() == "user.example"
    assert host("exec", "-p", "work") == "team.example"
    assert host("-cmodel_provider=team") == "team.example"
    assert (
        host("--profile=work", "-c", 'model_providers.team={base_url="https://flag.example"}')
        == "flag.example"
    )
    wired, _ = wire(codex, "exec", "-c", "a=1", "--", "-c")
    assert (wired.args[:2], wired.args[-3:]) == (["-c", "a=1"], ["exec", "--", "-c"])


def test_aiders_base_urls_by_precedence(wire, monkeypatch, scratch_home):
    def hosts(*args):
        return [upstream.url.host for upstream in wire(aider, *args)[1][:2]]

    assert hosts() == ["api.openai.com", "api.anthropic.com"]
    monkeypatch.setenv("OPENAI_API_BASE", "https://shell.example")
    assert hosts()[0] == "shell.example"
    save(
        Path(".env"),
        "OPENAI_API_BASE=https://dotenv.example\nexport ANTHROPIC_BASE_URL='https://claude.example'\n",
    )
    assert hosts() == ["dotenv.example", "claude.example"]
    save(
        scratch_home / ".aider.conf.yml",
        "openai-api-base: https://config.example\nset-env:\n- TEAM_KEY=made-up\n",
    )
    assert hosts()[0] == "config.example"
    assert hosts("--openai-api-base", "https://flag.example")[0] == "flag.example"
    wired, _ = wire(aider)
    assert wired.env == {"TEAM_KEY": "made-up"}
    assert "made-up" not in " ".join(wired.args)


@pytest.fixture
def start(scratch_home, tmp_path):
    """Starts `dost run claude`, where the only `claude` on PATH is the given Python code."""
    with Provider() as provider:

        def start(code, *args, **options):
            if code:
                (tmp_path / "claude").write_text(
                    f"#!{sys.executable}\nimport json, os, signal, sys, time\n{code}\n"
                )
                (tmp_path / "claude").chmod(0o755)
            env = host_env(scratch_home, ANTHROPIC_BASE_URL=provider.url, PATH=str(tmp_path))
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            return subprocess.Popen(
                [*DOST_RUN, "claude", *args],
                env=env,
                cwd=tmp_path,
                text=True,
                start_new_session=True,
                **pipes | options,
            )

        yield start


@posix
def test_arguments_input_and_exit_code_pass_and_nothing_is_left(start, scratch_home):
    code = "print(json.dumps([sys.argv[3:], input(), os.environ['ANTHROPIC_BASE_URL']])); sys.exit(7)"
    process = start(code, "--verbose", "two words", "--", "-x")
    out, err = process.communicate("typed\n", timeout=60)
    args, typed, url = json.loads(out)
    assert (process.returncode, args, typed) == (7, ["--verbose", "two words", "--", "-x"], "typed")
    assert err.count("\n") == 1
    assert not list((scratch_home / "tmp").iterdir())
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", URL(url).port))


@posix
@pytest.mark.parametrize("args", [["--version"], ["mcp", "list"]])
def test_what_is_no_conversation_gets_no_warning(start, args):
    assert start("print('2.1')", *args).communicate(timeout=60) == ("2.1\n", "")


def test_a_missing_host_is_named(start):
    process = start(None)
    assert "no `claude` on PATH" in process.communicate(timeout=60)[1]
    assert process.returncode == 1


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_reaches_the_host(start, name):
    process = start(
        f"signal.signal(signal.{name}, signal.SIG_DFL); time.sleep(0.2); print(flush=True); time.sleep(60)"
    )
    process.stdout.readline()
    process.send_signal(signal.Signals[name])
    _, err = process.communicate(timeout=30)
    assert process.returncode == 128 + signal.Signals[name]
    assert err.startswith("DOST")


@posix
def test_ctrl_c_on_a_terminal_reaches_the_host_once(start):
    import fcntl
    import termios

    code = """
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
time.sleep(0.2)
print(os.isatty(0), flush=True)
while not seen: time.sleep(0.01)
time.sleep(0.5)
sys.exit(40 + len(seen))"""
    keyboard, terminal = os.openpty()
    process = start(code, stdin=terminal, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    assert process.stdout.readline() == "True\n"
    os.write(keyboard, b"\x03")
    process.communicate(timeout=30)
    assert process.returncode == 41
    os.close(keyboard)
    os.close(terminal)
